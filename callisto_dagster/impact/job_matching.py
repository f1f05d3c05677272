"""Ties a repository's files to the catalog's jobs: by dbt's id, by path, then by name."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from callisto_dagster.impact.units.outlines import last_part
from callisto_dagster.model.code import KnownFile
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.tables.catalog import JobRow
from callisto_dagster.model.tree import Tree, changed_paths
from callisto_dagster.readers.sql_text import written_names


@dataclass
class JobMatches:
    jobs: dict[str, list[JobRow]] = field(default_factory=dict)
    files: dict[str, KnownFile] = field(default_factory=dict)
    models: dict[str, KnownFile] = field(default_factory=dict)
    # Where the repository builds, the main namespace first.
    namespaces: list[str] = field(default_factory=list)


def tie(jobs: Sequence[JobRow], base: Tree, head: Tree, repository: str | None) -> JobMatches:
    """`repository` is its URL or OWNER/REPO. A job that names another one is not tied by path."""
    paths: dict[str, list[str]] = defaultdict(list)
    for path in base.files.keys() | head.files.keys():
        paths[path.rpartition("/")[2]].append(path)
    by_file: dict[str, list[JobRow]] = defaultdict(list)
    by_id: dict[str, list[JobRow]] = defaultdict(list)
    for job in (job for job in jobs if job.kind != "test"):
        if job.unique_id:
            by_id[job.unique_id].append(job)
        if job.code_path and _may_be(job.repository, repository) and (file := _file_at(job.code_path, paths)):
            by_file[file].append(job)
    ties = JobMatches(dict(by_file), _known(by_file), _known(by_id))
    scripts = sorted(
        p for found in paths.values() for p in found if p.lower().endswith(".sql") and p not in by_file
    )
    if scripts and jobs:
        _by_name(ties, jobs, scripts, _written(base, head, set(scripts)))
    homes = Counter(
        output.namespace
        for found in ties.jobs.values()
        for job in found
        if job.dialect
        for output in job.outputs
    )
    ties.namespaces = [namespace for namespace, _ in homes.most_common()]
    return ties


def repository_name(url: str) -> str:
    """
    >>> repository_name("git@github.com:Acme/warehouse.git"), repository_name("https://git.example/acme/dbt/")
    ('Acme/warehouse', 'acme/dbt')
    """
    return "/".join(url.rstrip("/").removesuffix(".git").replace(":", "/").split("/")[-2:])


def _may_be(one: str | None, other: str | None) -> bool:
    """A fork has another owner, so only the names are compared."""
    return (
        not (one and other)
        or len({repository_name(url).rpartition("/")[2].lower() for url in (one, other)}) == 1
    )


def _file_at(reported: str, paths: dict[str, list[str]]) -> str | None:
    """A producer gives the path from the repository, from a project inside it, or from its machine's root."""
    reported = reported.replace("\\", "/").removeprefix("./")
    candidates = paths.get(reported.rpartition("/")[2], ())
    if reported in candidates:
        return reported
    inside = [path for path in candidates if path.endswith("/" + reported)]
    around = [path for path in candidates if reported.endswith("/" + path)]
    return inside[0] if len(inside) == 1 else max(around, key=len, default=None)


def _known(jobs: dict[str, list[JobRow]]) -> dict[str, KnownFile]:
    return {key: _as_known(found) for key, found in jobs.items()}


def _as_known(jobs: list[JobRow]) -> KnownFile:
    """What has really run counts before what is only in code, and what still runs before what is stale."""
    rank = min((job.kind == "code", job.stale) for job in jobs)
    jobs = [job for job in jobs if (job.kind == "code", job.stale) == rank]
    targets = {output.name for job in jobs for output in job.outputs}
    job = next((job for job in jobs if job.dialect), jobs[0])
    return KnownFile(
        target=targets.pop() if len(targets) == 1 else None,
        dialect=job.dialect,
        default_db=job.default_db,
        default_schema=job.default_schema,
    )


def _by_name(
    ties: JobMatches, jobs: Sequence[JobRow], scripts: list[str], written: dict[str, set[str]]
) -> None:
    """A SQL job that is named as a file is runs it. Failing that, the jobs around a file give its dialect."""
    named: dict[str, list[JobRow]] = defaultdict(list)
    # For a table that no job writes in SQL, its readers on the same platform tell.
    dialects = {
        last_part(read.name): job.dialect
        for job in jobs
        for read in job.inputs
        if job.dialect and read.namespace.startswith(job.dialect)
    }
    for job in jobs:
        if job.dialect and job.kind in ("job", "view", "load"):
            dialects |= {last_part(output.name): job.dialect for output in job.outputs}
            if job.kind == "job" and not (job.code_path or job.unique_id):
                named[last_part(job.name.removesuffix(".sql").rpartition("/")[2])].append(job)
    stems = {path: last_part(path.rpartition("/")[2][:-4]) for path in scripts}
    shared = Counter(stems.values())
    for path, stem in stems.items():
        if len(named.get(stem, ())) == 1 and shared[stem] == 1:
            ties.jobs[path], ties.files[path] = named[stem], _as_known(named[stem])
        elif dialect := next(
            (dialects[n] for n in (*sorted(written.get(path, ())), stem) if n in dialects), None
        ):
            ties.files[path] = KnownFile(dialect=dialect)
    usual = _usual_dialects((path, known.dialect) for path, known in ties.files.items())
    for path in scripts:
        if path not in ties.files and (dialect := usual.get(_top_folder(path))):
            ties.files[path] = KnownFile(dialect=dialect)


def _usual_dialects(files: Iterable[tuple[str, str | None]]) -> dict[str, str]:
    counts = Counter(
        (_top_folder(path), dialect) for path, dialect in files if dialect and path.endswith(".sql")
    )
    return dict(pair for pair, _ in reversed(counts.most_common()))


def _top_folder(path: str) -> str:
    return path.partition("/")[0] if "/" in path else ""


def _written(base: Tree, head: Tree, scripts: set[str]) -> dict[str, set[str]]:
    """The tables that each changed script seems to write."""
    written = {}
    for path in scripts.intersection(changed_paths(base, head)):
        with suppress(InputError):  # `repo` reports a file that is too large
            text = (base if path in base.files else head).read(path).decode(errors="replace")
            written[path] = set(map(last_part, written_names(text)))
    return written
