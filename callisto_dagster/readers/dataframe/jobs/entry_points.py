"""Finds where a tree's jobs start: in a script's own statements, and in the functions that nothing calls."""

import ast
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cached_property

from msgspec import Struct, structs

from callisto_dagster.model.cache import cache_key
from callisto_dagster.model.code import ReadOptions
from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.dataframe.jobs.groups import JobGroup, job_groups
from callisto_dagster.readers.dataframe.jobs.job import FrameJob
from callisto_dagster.readers.dataframe.jobs.job_cache import cached_job
from callisto_dagster.readers.dataframe.jobs.runs import Entry
from callisto_dagster.readers.dataframe.libraries import LIBRARIES, names_a_library
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator, JobEnvironment
from callisto_dagster.readers.dataframe.python.limits import MAX_STEPS_IN_ALL, MAX_STEPS_OF_CALLERS
from callisto_dagster.readers.dataframe.python.marks import Place
from callisto_dagster.readers.dataframe.python.outside_calls import call_from_outside
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.dataframe.python.values import describe
from callisto_dagster.readers.dialects import Dialects
from callisto_dagster.readers.unread.signs import python_library

FunctionDef = ast.FunctionDef | ast.AsyncFunctionDef


class JobFinder:
    def __init__(
        self, sources: PythonSources, paths: list[str], options: ReadOptions, dialects: Dialects
    ) -> None:
        """`paths` are the files that may be jobs."""
        self.sources, self._paths = sources, dict.fromkeys(paths)
        self._options, self._dialects = options, dialects
        self._tried: dict[tuple[str, int], FrameJob] = {}  # by file, and the line of the function or 0
        self._steps = 0

    @cached_property
    def with_frames(self) -> list[str]:
        """The files that name a library for frames."""

        def uses_frames(path: str) -> bool:
            key = cache_key("uses frames", self.sources.tree.files[path])
            return self._options.cache.remember(key, bool, lambda: names_a_library(self.sources.text(path)))

        return list(filter(uses_frames, self._paths))

    @cached_property
    def groups(self) -> list[JobGroup]:
        if not self.with_frames:
            return []
        code = [pair for pair in self.sources.tree.files.items() if pair[0].endswith((".py", ".ipynb"))]
        return self._options.cache.remember(
            cache_key("job groups", code, list(self._paths)),
            list[JobGroup],
            lambda: job_groups(self.sources, self._paths, self.with_frames),
        )

    def find(self, group: JobGroup, changed: set[str], affected: Collection[str]) -> list[FrameJob]:
        """`affected` are the changed files, and those that may import one."""
        own = (self._job(path, 0, "", _module_entry(path)) for path in group.moving if self._is_python(path))
        jobs = [*own, *self._callers(group.callers)]
        parsed = sorted(job.path for job in jobs)
        found = self._functions(jobs, parsed, group.may_move_data)
        jobs += [job for job in found if not job.refusal or job.path in group.moving]
        # A file that turns out to do nothing with frames is left to the rules for other Python.
        in_use = {path for job in jobs if job.uses_frames or job.refusal for path in job.files}
        jobs = [job for job in jobs if not job.files.isdisjoint(in_use)]
        files = {path for job in jobs for path in job.files}
        if files.isdisjoint(changed):
            return jobs
        # The other functions of a job's files may use an edited constant that it shares with them.
        if group.imports.keys() >= files & changed:  # Else a file that it opens has changed.
            files.intersection_update(affected)
        of_data = sorted(
            path
            for path in files
            if path in self._paths and (path in parsed or python_library(self.sources.text(path)))
        )
        found = self._functions(jobs, of_data, lambda path, line: self._steps < MAX_STEPS_IN_ALL)
        return jobs + [replace(job, files={job.path}) if job.refusal else job for job in found]

    def _is_python(self, path: str) -> bool:
        return self._outline(path).is_python

    def _outline(self, path: str) -> "_ModuleOutline":
        key = cache_key("functions", self.sources.tree.files[path], path.endswith(".ipynb"))
        return self._options.cache.remember(key, _ModuleOutline, lambda: _outline(self.sources.module(path)))

    def _callers(self, paths: list[str]) -> Iterator[FrameJob]:
        """In an application, much code may lead to one frame. What is too far or too large is left out."""
        limit = self._steps + MAX_STEPS_OF_CALLERS
        for path in paths:
            if self._steps < limit and self._is_python(path):
                job = self._job(path, 0, "", _module_entry(path))
                yield from () if job.refusal else (job,)

    def _functions(
        self, jobs: list[FrameJob], files: list[str], is_wanted: Callable[[str, int], bool]
    ) -> list[FrameJob]:
        """A job for each function that no job calls, if it uses frames or calls unknown code."""
        called = {place for job in jobs for place in job.called}
        covered = {place for job in jobs for place in job.covered}
        refused = {path for job in jobs if job.refusal for path in job.files}
        names, found = {(job.path, job.function) for job in jobs}, []
        for place, name in self._uncalled(files, called):
            path = place.file
            if place in called or path in refused or (path, name) in names or not is_wanted(*place):
                continue
            job = self._job(path, place.line, name, _function_entry(place))
            if job.uses_frames or job.refusal:
                called |= job.called
                refused |= job.files if job.refusal else set()
                found.append(job)
            elif job.calls_out and place not in covered:
                skipped = [structs.replace(one, only_if_lost=True) for one in job.skipped]
                found.append(replace(job, skipped=skipped, sql=[], covered=set(), called=set(), order=[]))
        return found

    def _job(self, path: str, line: int, name: str, entry: Entry) -> FrameJob:
        if (path, line) in self._tried:
            return self._tried[path, line]
        if self._steps > MAX_STEPS_IN_ALL:
            job = FrameJob(
                path, name, files={path}, refusal=f"comes after {MAX_STEPS_IN_ALL:,} steps of other jobs"
            )
        else:
            settings = {**self._options.env, **self._options.variables}
            environment = JobEnvironment(self.sources, LIBRARIES, settings, self._dialects.of(path).dialect)
            job = cached_job(self._options.cache, environment, Place(path, line), name, entry)
        # A job from the cache counts too, so that every review stops at the same one.
        self._steps += job.steps
        self._tried[path, line] = job
        return job

    def _uncalled(self, files: list[str], called: set[Place]) -> list[tuple[Place, str]]:
        """Those that no other of them names come first, since they may call the rest."""
        found = [
            (Place(path, one.line), one)
            for path in files
            for one in self._outline(path).functions
            if Place(path, one.line) not in called and not one.own_name.startswith("__")
        ]
        named = {word for _, one in found for word in one.words}
        return [(place, one.name) for place, one in sorted(found, key=lambda pair: pair[1].own_name in named)]


class _FunctionOutline(Struct, array_like=True):
    name: str  # with its class, if it is a method
    own_name: str
    line: int
    words: set[str]  # the other names and attributes in it


class _ModuleOutline(Struct):
    is_python: bool
    functions: list[_FunctionOutline]


def _outline(module: ast.Module | None) -> _ModuleOutline:
    functions = [
        _FunctionOutline(name, node.name, node.lineno, _words(node) - {node.name})
        for name, node in functions_in(module)
    ]
    return _ModuleOutline(module is not None, functions)


def functions_in(node: ast.AST | None, owner: str = "") -> Iterator[tuple[str, FunctionDef]]:
    """The functions and methods of a module, but not those inside other functions."""
    for child in ast.iter_child_nodes(node) if node else ():
        if isinstance(child, FunctionDef):
            yield owner + child.name, child
        elif isinstance(child, ast.stmt):
            yield from functions_in(child, f"{child.name}." if isinstance(child, ast.ClassDef) else owner)


def _words(node: ast.AST) -> set[str]:
    return {getattr(one, "id", "") or getattr(one, "attr", "") for one in ast.walk(node)}


def _module_entry(path: str) -> Entry:
    def run(py: Evaluator) -> None:
        py.run_module(path)

    return run


def _function_entry(place: Place) -> Entry:
    def run(py: Evaluator) -> None:
        py.run_module(place.file, as_main=False)
        py.trace.events.clear()
        py.trace.reads = 0
        function = next((one for one in py.functions if one.place == place), None)
        if function is not None:
            py.place = place
            result = call_from_outside(py, function)
            if not isinstance(result, str | bool | None):  # those only report how it went
                py.effect(f"what {code(function.name)} returns", describe(result), takes_rows=True)

    return run
