"""Matches a repository's files to the jobs that run them: by dbt's id, by path, by name or by output."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from callisto_dagster.model.code import KnownFile
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.spelling import last_part
from callisto_dagster.model.tables.catalog import JobRow
from callisto_dagster.model.tree import Tree, changed_paths

Key = TypeVar("Key")


class CodeLocation(Protocol):
    """What a job reports about its code."""

    unique_id: str | None
    repository: str | None
    code_path: str | None


@dataclass
class JobMatches:
    # By path: the jobs that run a file, and what they tell its reader. `models` is by dbt's id.
    jobs: dict[str, list[JobRow]]
    files: dict[str, KnownFile]
    models: dict[str, KnownFile] = field(default_factory=dict)
    # The namespaces that the repository builds in, the main one first.
    namespaces: list[str] = field(default_factory=list)


def jobs_by_code(
    jobs: Iterable[tuple[Key, CodeLocation]], files: Iterable[str], repository: str | None
) -> tuple[dict[str, list[Key]], dict[str, list[Key]]]:
    """The jobs by dbt's id, and by file. A job that names another repository matches no file."""
    paths: dict[str, list[str]] = defaultdict(list)
    for path in set(files):
        paths[path.rpartition("/")[2]].append(path)
    by_id, by_file = defaultdict(list), defaultdict(list)
    for job, code in jobs:
        if code.unique_id:
            by_id[code.unique_id].append(job)
        if code.code_path and _may_be_same(code.repository, repository):
            by_file[_file_at(code.code_path, paths)].append(job)
    return dict(by_id), {file: found for file, found in by_file.items() if file}


def jobs_by_output(jobs: Iterable[tuple[Job, Collection[Dataset]]]) -> dict[frozenset[Dataset], Job]:
    """For each set of tables, the job that writes exactly those, unless several do."""
    writers = defaultdict(set)
    for job, outputs in jobs:
        writers[frozenset(outputs)].add(job)
    return {outputs: found.pop() for outputs, found in writers.items() if outputs and len(found) == 1}


def home_namespaces(*clues: Iterable[str]) -> list[str]:
    """Where a repository builds: the namespaces of the first clue that has any, the commonest first."""
    counts = next(filter(None, map(Counter, clues)), Counter())
    return sorted(counts, key=lambda namespace: (-counts[namespace], namespace))


def match_jobs(
    jobs: Sequence[JobRow],
    base: Tree,
    head: Tree,
    repository: str | None,
    written_names: Callable[[str], Iterable[str]],
) -> JobMatches:
    """For a review. `repository` is a URL or OWNER/REPO; `written_names` lists what a script writes."""
    files = base.files.keys() | head.files.keys()
    by_id, by_file = jobs_by_code(((job, job) for job in jobs if job.kind != "test"), files, repository)
    matches = JobMatches(by_file, {file: _as_known(found) for file, found in by_file.items()})
    matches.models = {unique_id: _as_known(found) for unique_id, found in by_id.items()}
    scripts = sorted(path for path in files if path.lower().endswith(".sql") and path not in by_file)
    if scripts and jobs:
        written = {}
        for path in set(scripts).intersection(changed_paths(base, head)):
            with suppress(InputError):  # A file that is too large is reported when it is read as code.
                text = (base if path in base.files else head).read(path).decode(errors="replace")
                written[path] = set(map(last_part, written_names(text)))
        _match_by_name(matches, jobs, scripts, written)
    sql_jobs = (job for found in matches.jobs.values() for job in found if job.dialect)
    matches.namespaces = home_namespaces(output.namespace for job in sql_jobs for output in job.outputs)
    return matches


def repository_name(url: str) -> str:
    """
    >>> repository_name("git@github.com:Acme/warehouse.git"), repository_name("https://git.example/acme/dbt/")
    ('Acme/warehouse', 'acme/dbt')
    """
    return "/".join(url.rstrip("/").removesuffix(".git").replace(":", "/").split("/")[-2:])


def _may_be_same(one: str | None, other: str | None) -> bool:
    """Compares repositories by name alone, since a fork has another owner."""
    names = {repository_name(url).rpartition("/")[2].lower() for url in (one, other) if url}
    return len(names) < 2


def _file_at(reported: str, paths: dict[str, list[str]]) -> str | None:
    """A reported path may start at the repository, at a project inside it, or at a machine's root."""
    reported = reported.replace("\\", "/").removeprefix("./")
    candidates = paths.get(reported.rpartition("/")[2], ())
    if reported in candidates:
        return reported
    inside = [path for path in candidates if path.endswith("/" + reported)]
    around = [path for path in candidates if reported.endswith("/" + path)]
    return inside[0] if len(inside) == 1 else max(around, key=len, default=None)


def _as_known(jobs: list[JobRow]) -> KnownFile:
    """Prefers jobs that have run to those that are only in code, then active jobs to stale ones."""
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


def _match_by_name(
    matches: JobMatches, jobs: Sequence[JobRow], scripts: list[str], written: dict[str, set[str]]
) -> None:
    """Matches a script to the SQL job of its name. Else it takes the dialect of its table, or its folder."""
    named: dict[str, list[JobRow]] = defaultdict(list)
    # A table's dialect is that of its writer, else that of a reader on the same platform.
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
            matches.jobs[path], matches.files[path] = named[stem], _as_known(named[stem])
        elif dialect := next(
            (dialects[n] for n in (*sorted(written.get(path, ())), stem) if n in dialects), None
        ):
            matches.files[path] = KnownFile(dialect=dialect)
    counts = Counter(
        (_top_folder(path), known.dialect)
        for path, known in matches.files.items()
        if known.dialect and path.endswith(".sql")
    )
    usual = dict(pair for pair, _ in reversed(counts.most_common()))
    for path in scripts:
        if path not in matches.files and (dialect := usual.get(_top_folder(path))):
            matches.files[path] = KnownFile(dialect=dialect)


def _top_folder(path: str) -> str:
    return path.partition("/")[0] if "/" in path else ""
