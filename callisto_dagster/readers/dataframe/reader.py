"""Reads the jobs that use DataFrames. The SQL in other Python, and SQL files, go to the reader of scripts."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from posixpath import dirname

from msgspec import structs

from callisto_dagster.model.code import ChosenDialect, Definition, KnownFile, ReadOptions, Rendering
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.spelling import last_part, respell
from callisto_dagster.model.tree import Tree, changed_paths
from callisto_dagster.readers.dataframe.jobs.comparison import (
    doubtful_writes,
    failing_writes,
    no_longer_called,
    unread_differences,
)
from callisto_dagster.readers.dataframe.jobs.entry_points import JobFinder, JobKey
from callisto_dagster.readers.dataframe.jobs.job import FrameJob, FrameSql
from callisto_dagster.readers.dataframe.libraries import LIBRARIES, names_a_library, runs_on_spark
from callisto_dagster.readers.dataframe.python.evaluator import JobEnvironment
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.dialects import Dialects
from callisto_dagster.readers.part import Evaluated, Item, Part, prerendered, skim
from callisto_dagster.readers.patterns import PathFilter, module_path
from callisto_dagster.readers.scripts.python_code import python_logic
from callisto_dagster.readers.scripts.reader import ScriptReader
from callisto_dagster.readers.unread import kinds, signs

_CODE = (".py", ".ipynb")
_MAY_NAME_FILES = (".py", ".ipynb", ".scala", ".java", ".sh", ".tf", ".sql", ".r")


@dataclass
class _Jobs(Part):
    """What the head of a change needs to know of its base."""

    scripts: Part | None = None
    sources: PythonSources | None = None
    jobs: list[FrameJob] = field(default_factory=list)
    tried: dict[JobKey, FrameJob] = field(default_factory=dict)


class DataFrameReader:
    """It wraps the reader of scripts, since one file can hold both a frame and a task's SQL."""

    def __init__(
        self, options: ReadOptions, dialects: Dialects, scripts: ScriptReader, sides: Sequence[Tree]
    ) -> None:
        self._options, self._dialects, self._scripts = options, dialects, scripts
        self._selection = PathFilter(options.include, options.exclude)
        # When one tree is read by itself, all of it counts as changed.
        self._changed = set(changed_paths(sides[0], sides[1]) if sides[1:] else sides[0].files)
        self._with_frames: dict[str, bool] = {}  # by content id

    def claims(self, tree: Tree) -> Collection[str]:
        return self._scripts.claims(tree)

    def read(self, tree: Tree, paths: Collection[str], base: Part | None) -> Part:
        before = base if isinstance(base, _Jobs) else _Jobs()
        changed = self._changed if before.sources else set()
        notebooks = [path for path in tree.files if path.endswith(".ipynb") and self._selection(path)]
        code = [path for path in paths if path.endswith(".py")] + notebooks
        sources = PythonSources(tree, before.sources)
        code = [path for path in code if not self._scripts.why_ignored(tree, path)]
        with_frames = [path for path in code if self._names_a_library(sources, path)]
        if runs_on_spark([sources.text(path) for path in with_frames]):
            self._dialects.expect("databricks")
        self._scripts.look_at(tree, paths)
        finder = JobFinder(
            sources, lambda path: self._environment(sources, path), _unaffected(before, tree, changed)
        )
        jobs = finder.find(set(code), with_frames, self._changed)
        jobs = [job for job in jobs if not self._hides_its_writes(job.path, jobs)]
        taken = {place for job in jobs for place in job.sql_lines}
        scripts = self._scripts.read(tree, paths, before.scripts, taken)
        part = _Jobs(scripts=scripts, sources=sources, jobs=jobs, tried=finder.tried)
        for name in Part.__dataclass_fields__:
            setattr(part, name, getattr(scripts, name))
        part.items += self._items(before.jobs, jobs, sources)
        part.evaluated = _evaluated(jobs)
        part.files.update(path for path in part.evaluated if path.endswith(_CODE))
        part.files.update(_settings_files(jobs, sources, changed))
        for path in (path for path in part.evaluated if path.endswith(".py")):
            was = before.sources.text(path) if before.sources and path in changed else None
            is_edited = was is not None and python_logic(was) != python_logic(sources.text(path))
            part.programs[path] = part.programs.get(path, "") + "edited" * is_edited
        if base is not None:
            part.problems += unread_differences(before.jobs, jobs, changed)
        if before.sources:
            part.problems += no_longer_called(before.jobs, jobs, before.sources, changed)
        return part

    def _names_a_library(self, sources: PythonSources, path: str) -> bool:
        content = sources.tree.files[path]
        if content not in self._with_frames:
            self._with_frames[content] = names_a_library(sources.text(path))
        return self._with_frames[content]

    def _hides_its_writes(self, path: str, jobs: Sequence[FrameJob]) -> bool:
        """Whether the catalog says that the file is a job, and nothing in it shows what it writes."""
        own = (sql for job in jobs if path in job.files for sql in job.sql)
        return path in self._options.known_files and all(sql.kind == "check" for sql in own)

    def _items(
        self, base: Sequence[FrameJob], jobs: Sequence[FrameJob], sources: PythonSources
    ) -> Iterable[Item]:
        """Of two items with one id, the later counts."""
        built = {sql.target: sql for job in base for sql in job.sql if sql.created}
        items = [self._item(job, _still_there(sql, built)) for job in jobs for sql in job.sql]
        for job, sql, rendering in (*doubtful_writes(base, jobs, sources), *failing_writes(base, jobs)):
            definition = self._item(job, sql).definition
            definition = structs.replace(definition, target=sql.target, fingerprint=repr_digest(rendering))
            items.append(Item(definition, prerendered(rendering)))
        return {item.definition.id: item for item in items}.values()

    def _environment(self, sources: PythonSources, path: str) -> JobEnvironment:
        settings = {**self._options.env, **self._options.variables}
        return JobEnvironment(sources, LIBRARIES, settings, self._dialects.of(path).dialect)

    def _item(self, job: FrameJob, sql: FrameSql) -> Item:
        options, known = self._options, self._options.known_files.get(job.path, KnownFile())
        chosen = self._dialects.of(job.path)
        if chosen.dialect != sql.dialect or "WITH __frame" in sql.variants[0].sql:
            chosen = ChosenDialect(sql.dialect, "sql")  # the library states it
        name = job.function or job.path.rpartition("/")[2].rpartition(".")[0]
        if sql.kind == "result" and sql.target != "0":
            name += f"_{int(sql.target) + 1}"
        definition = Definition(
            id=f"{job.path}::{job.function}::{sql.kind} {sql.target}",
            kind="test" if sql.kind == "check" else "script",
            name=name.replace(".", "_"),
            file=job.path,
            line=sql.place.line,
            fingerprint=repr_digest([variant.sql for variant in sql.variants]),
            dialect=sql.dialect,
            dialect_source=chosen.source,
            default_db=respell(options.default_db, sql.dialect) if options.default_db else known.default_db,
            default_schema=respell(options.default_schema, sql.dialect)
            if options.default_schema
            else known.default_schema,
            enabled_by="a parameter" if sql.kind == "check" and sql.is_conditional else None,
        )
        text = " ".join(variant.sql for variant in sql.variants)
        if sql.kind == "write" and "/" in sql.target:
            text += f' into "{last_part(sql.target)}"'
        return Item(definition, prerendered(Rendering(sql.variants, guessed_reads=sql.guessed_reads)), text)


def _still_there(sql: FrameSql, built: dict[str, FrameSql]) -> FrameSql:
    """A table that the base replaced on each run does not go when the head adds to it instead."""
    if sql.kind != "write" or sql.created or sql.target not in built:
        return sql
    opening = f"{built[sql.target].created}; "
    return replace(sql, variants=tuple(structs.replace(one, sql=opening + one.sql) for one in sql.variants))


def _settings_files(jobs: Sequence[FrameJob], sources: PythonSources, changed: set[str]) -> Iterator[str]:
    """The changed YAML, JSON and TOML files that jobs load, unless something else may use them too."""
    read = {path for job in jobs if not job.refusal for path in job.files}
    for path in (path for path in read & changed if path.endswith((".yml", ".yaml", ".json", ".toml"))):
        name = path.rpartition("/")[2]
        others = (one for one in sources.tree.files if one not in read and one.endswith(_MAY_NAME_FILES))
        users = (one for one in others if not kinds.why_ignored(one) and name in skim(sources.tree, one))
        if not (signs.data_tool(sources.text(path)) or next(users, None)):
            yield path


def _unaffected(before: _Jobs, tree: Tree, changed: set[str]) -> dict[JobKey, FrameJob]:
    """The base's jobs that read no changed file, and name none that was added or deleted."""
    if before.sources is None:
        return {}
    old = before.sources
    moved = {path for path in changed if (path in tree.files) != (path in old.tree.files)}
    stems = {module_path(path).rpartition("/")[2] for path in moved}
    # A job that picks one of a folder's files by a parameter may pick a new one.
    folders = {dirname(path) for path in moved if not path.endswith(_CODE)}
    changed = changed | {path for path in tree.files if dirname(path) in folders and not path.endswith(_CODE)}
    return {
        key: job
        for key, job in before.tried.items()
        if job.files.isdisjoint(changed) and not any(s in old.text(path) for path in job.files for s in stems)
    }


def _evaluated(jobs: Sequence[FrameJob]) -> dict[str, Evaluated]:
    """A file that a refused job reaches is left out, so that it counts as unread."""
    refused = {path for job in jobs if job.refusal for path in job.files}
    lines, users = defaultdict(set), defaultdict(list)
    for job in jobs:
        for place in job.covered:
            lines[place.file].add(place.line)
        for path in job.files - refused:
            users[path].append(job)
    return {
        path: Evaluated(frozenset(lines[path]), partial(_follows, using)) for path, using in users.items()
    }


def _follows(jobs: Sequence[FrameJob], table: str) -> bool:
    """False if these jobs may hand the table's name to code that is not followed."""
    if any(job.hands_on(table) for job in jobs):
        return False
    texts = (variant.sql for job in jobs for sql in job.sql for variant in sql.variants)
    return not any(job.calls_out for job in jobs) or any(table in text.lower() for text in texts)
