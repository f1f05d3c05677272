"""Reads the jobs that use DataFrames. Those that a change leaves alone wait until it reaches their tables."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from callisto_dagster.model.code import ReadOptions
from callisto_dagster.model.spelling import last_part
from callisto_dagster.model.traversal import reachable
from callisto_dagster.model.tree import Tree, changed_paths
from callisto_dagster.readers.dataframe.jobs.comparison import no_longer_called, unread_differences
from callisto_dagster.readers.dataframe.jobs.entry_points import JobFinder
from callisto_dagster.readers.dataframe.jobs.groups import JobGroup
from callisto_dagster.readers.dataframe.jobs.items import JobItems, evaluated_files
from callisto_dagster.readers.dataframe.jobs.job import FrameJob
from callisto_dagster.readers.dataframe.jobs.possible_names import PossibleNames, reaches_beyond
from callisto_dagster.readers.dataframe.libraries import runs_on_spark
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.dialects import Dialects
from callisto_dagster.readers.part import LaterPart, Part, grouped, skim
from callisto_dagster.readers.scripts.python_code import python_logic
from callisto_dagster.readers.scripts.selection import ScriptSelection
from callisto_dagster.readers.unread import kinds, signs

# So little code is quick to evaluate, and then nothing rests on what its text suggests.
CHARS_READ_AT_ONCE = 30_000

_CODE = (".py", ".ipynb")
_SETTINGS = (".yml", ".yaml", ".json", ".toml")
_MAY_NAME_FILES = (".py", ".ipynb", ".scala", ".java", ".sh", ".tf", ".sql", ".r")


@dataclass
class _Jobs(Part):
    """What the head of a change needs to know of its base."""

    jobs: list[FrameJob] = field(default_factory=list)
    # The groups that are the same on both sides and are not yet read.
    waiting: list[tuple[JobGroup, PossibleNames]] = field(default_factory=list)


class DataFrameReader:
    """It claims no file, since one can hold both a frame and a task's SQL. See `Part.taken_lines`."""

    def __init__(
        self,
        options: ReadOptions,
        dialects: Dialects,
        sides: Sequence[Tree],
        scripts_of: Callable[[Tree], Collection[str]],
    ) -> None:
        """`scripts_of` gives the paths that the reader of scripts owns."""
        self._options, self._dialects = options, dialects
        self._trees, self._scripts_of = sides, scripts_of
        self._selection, self._items = ScriptSelection(options), JobItems(options, dialects)
        # When one tree is read by itself, all of it counts as changed.
        self._changed = set(changed_paths(sides[0], sides[1]) if sides[1:] else sides[0].files)

    def claims(self, tree: Tree) -> Collection[str]:
        return ()

    def read(self, tree: Tree, paths: Collection[str], base: Part | None) -> Part:
        finder = self._finders[base is not None]
        if runs_on_spark([finder.sources.text(path) for path in finder.with_frames]):
            self._dialects.expect("databricks")
        self._dialects.look_at(tree, self._selection.sql_files(tree, self._scripts_of(tree)))
        return self._read_head(finder, base) if isinstance(base, _Jobs) else self._read_base(finder)

    @cached_property
    def _finders(self) -> list[JobFinder]:
        """One for each side."""
        finders: list[JobFinder] = []
        for tree in self._trees:
            sources = PythonSources(tree, finders[0].sources if finders else None)
            notebooks = (one for one in tree.files if one.endswith(".ipynb") and self._selection.selects(one))
            code = [*(path for path in self._scripts_of(tree) if path.endswith(".py")), *notebooks]
            code = [path for path in code if not self._selection.why_ignored(tree, path)]
            finders.append(JobFinder(sources, code, self._options, self._dialects))
        return finders

    def _read_base(self, finder: JobFinder) -> _Jobs:
        able = list(filter(self._can_wait, finder.groups))
        size = sum(len(finder.sources.text(path)) for group in able for path in group.imports)
        waiting = [(group, self._possible_names(group)) for group in able if size > CHARS_READ_AT_ONCE]
        jobs = self._jobs(finder, _other_than(waiting, finder.groups))
        # What becomes of a table that a changed job writes depends on its other writers too.
        edited = (job for job in jobs if not job.files.isdisjoint(self._changed))
        written = {last_part(sql.target) for job in edited for sql in job.sql if sql.kind == "write"}
        due = [(group, names) for group, names in waiting if any(map(names.may_name, written))]
        part = self._part(jobs + self._jobs(finder, [group for group, _ in due]), finder.sources)
        part.waiting = [pair for pair in waiting if pair not in due]
        return part

    def _read_head(self, finder: JobFinder, base: _Jobs) -> _Jobs:
        before, after, changed = self._finders[0].sources, finder.sources, self._changed
        jobs = self._jobs(finder, _other_than(base.waiting, finder.groups))
        part = self._part(jobs, after, [job for job in base.jobs if not job.files.isdisjoint(changed)])
        part.later = [
            LaterPart(
                group.imports.keys(), len(group.moving), names, partial(self._read_later, finder, group)
            )
            for group, names in base.waiting
        ]
        part.files.update(_settings_files(jobs, after, changed))
        for path in changed.intersection(part.programs):
            if python_logic(before.text(path)) != python_logic(after.text(path)):
                part.programs[path] = "edited"
        part.problems += unread_differences(base.jobs, jobs, changed)
        part.problems += no_longer_called(base.jobs, jobs, before, changed)
        return part

    def _read_later(self, finder: JobFinder, group: JobGroup) -> Part:
        return self._part(self._jobs(finder, [group]), finder.sources)

    def _part(self, jobs: list[FrameJob], sources: PythonSources, edited: Sequence[FrameJob] = ()) -> _Jobs:
        """`edited` are the base's versions of the jobs that the change touches."""
        evaluated = evaluated_files(jobs)
        return _Jobs(
            jobs=jobs,
            items=self._items.of(jobs, edited, sources),
            files={path for path in evaluated if path.endswith(_CODE)},
            programs={path: "" for path in evaluated if path.endswith(".py")},
            evaluated=evaluated,
            taken_lines={place for job in jobs for place in job.sql_lines},
        )

    def _jobs(self, finder: JobFinder, groups: list[JobGroup]) -> list[FrameJob]:
        # The changed ones come first, so that the others cannot use up the tree's steps.
        groups = sorted(groups, key=lambda group: self._changed.isdisjoint(group.imports))
        jobs = [job for group in groups for job in finder.find(group, self._changed, self._affected)]
        return [job for job in jobs if not self._hides_its_writes(job.path, jobs)]

    def _hides_its_writes(self, path: str, jobs: Sequence[FrameJob]) -> bool:
        """Whether the catalog says that the file is a job, and nothing in it shows what it writes."""
        own = (sql for job in jobs if path in job.files for sql in job.sql)
        return path in self._options.known_files and all(sql.kind == "check" for sql in own)

    @cached_property
    def _affected(self) -> set[str]:
        """The changed files, and the jobs' files that may import one on either side, directly or not."""
        imports = (pair for one in self._finders for group in one.groups for pair in group.imports.items())
        importers = grouped((module, path) for path, modules in imports for module in modules)
        return set(reachable(self._changed, lambda path: importers.get(path, ())))

    def _can_wait(self, group: JobGroup) -> bool:
        """Whether it is the same on both sides, and its text bounds the tables that it may name."""
        if self._options.reads_everything or not self._changed.isdisjoint(group.imports):
            return False
        if group not in self._finders[-1].groups or not all(path.endswith(".py") for path in group.imports):
            return False
        texts = map(self._finders[0].sources.text, group.imports)
        return not any(
            reaches_beyond(text) or any(name in text for name in self._other_files) for text in texts
        )

    @cached_property
    def _other_files(self) -> set[str]:
        """The names of the changed files that are judged by which jobs name them."""
        return {path.rpartition("/")[2] for path in self._changed if not path.endswith((".py", ".sql"))}

    def _possible_names(self, group: JobGroup) -> PossibleNames:
        options, paths = self._options, group.imports
        known = (options.known_files[path].target or "" for path in paths if path in options.known_files)
        settings = [*known, *options.env.values(), str([*options.variables.values()])]
        return PossibleNames(self._finders[0].sources, paths, settings)


def _other_than(waiting: list[tuple[JobGroup, PossibleNames]], groups: list[JobGroup]) -> list[JobGroup]:
    files = {path for group, _ in waiting for path in group.imports}
    return [group for group in groups if files.isdisjoint(group.imports)]


def _settings_files(jobs: Sequence[FrameJob], sources: PythonSources, changed: set[str]) -> Iterator[str]:
    """The changed YAML, JSON and TOML files that jobs load, unless something else may use them too."""
    read = {path for job in jobs if not job.refusal for path in job.files}
    for path in (path for path in read & changed if path.endswith(_SETTINGS)):
        name = path.rpartition("/")[2]
        others = (one for one in sources.tree.files if one not in read and one.endswith(_MAY_NAME_FILES))
        users = (one for one in others if not kinds.why_ignored(one) and name in skim(sources.tree, one))
        if not (signs.data_tool(sources.text(path)) or next(users, None)):
            yield path
