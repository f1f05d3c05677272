"""Finds where a tree's jobs start: in a script's own statements, and in the functions that nothing calls."""

import ast
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

from msgspec import structs

from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.dataframe.jobs.candidates import Candidates
from callisto_dagster.readers.dataframe.jobs.job import FrameJob, read_job
from callisto_dagster.readers.dataframe.jobs.runs import Entry
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator, JobEnvironment
from callisto_dagster.readers.dataframe.python.limits import MAX_STEPS_IN_ALL, MAX_STEPS_OF_CALLERS
from callisto_dagster.readers.dataframe.python.marks import Place
from callisto_dagster.readers.dataframe.python.outside_calls import call_from_outside
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.dataframe.python.values import describe
from callisto_dagster.readers.unread.signs import python_library

FunctionDef = ast.FunctionDef | ast.AsyncFunctionDef
# The file, and the line of the function or 0.
JobKey = tuple[str, int]


class JobFinder:
    """`known` has the jobs of the other side that nothing which differs can affect."""

    def __init__(
        self,
        sources: PythonSources,
        environment: Callable[[str], JobEnvironment],
        known: Mapping[JobKey, FrameJob],
    ) -> None:
        self._sources, self._environment, self._known = sources, environment, known
        self.tried: dict[JobKey, FrameJob] = {}
        self._steps = 0

    def find(
        self, paths: Collection[str], with_frames: list[str], changed: Collection[str]
    ) -> list[FrameJob]:
        """`with_frames` are those of the paths that name a library for frames."""
        if not with_frames:
            return []
        candidates = Candidates(self._sources, paths, with_frames)
        own = (path for path in candidates.moving if self._sources.module(path))
        jobs = [self._job(path, 0, "", _module_entry(path)) for path in own]
        jobs += self._callers(candidates.callers)
        parsed = sorted(job.path for job in jobs)
        found = self._functions(jobs, parsed, candidates.may_move_data)
        jobs += [job for job in found if not job.refusal or job.path in candidates.moving]
        # A file that turns out to do nothing with frames is left to the rules for other Python.
        in_use = {path for job in jobs if job.uses_frames or job.refusal for path in job.files}
        jobs = [job for job in jobs if not job.files.isdisjoint(in_use)]
        if all(job.files.isdisjoint(changed) for job in jobs):
            return jobs
        # The other functions of a job's files may use an edited constant that it shares with them.
        files = {path for job in jobs for path in job.files if path in paths}
        of_data = sorted(path for path in files if path in parsed or python_library(self._sources.text(path)))
        found = self._functions(jobs, of_data, lambda path, line: self._steps < MAX_STEPS_IN_ALL)
        return jobs + [replace(job, files={job.path}) if job.refusal else job for job in found]

    def _callers(self, paths: list[str]) -> Iterator[FrameJob]:
        """In an application, much code may lead to one frame. What is too far or too large is left out."""
        limit = self._steps + MAX_STEPS_OF_CALLERS
        for path in paths:
            if self._steps < limit and self._sources.module(path):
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
        for path, name, node in self._uncalled(files, called):
            place = Place(path, node.lineno)
            if place in called or path in refused or (path, name) in names or not is_wanted(*place):
                continue
            job = self._job(path, node.lineno, name, _function_entry(place))
            if job.uses_frames or job.refusal:
                called |= job.called
                refused |= job.files if job.refusal else set()
                found.append(job)
            elif job.calls_out and place not in covered:
                skipped = [structs.replace(one, only_if_lost=True) for one in job.skipped]
                found.append(replace(job, skipped=skipped, sql=[], covered=set(), called=set(), order=[]))
        return found

    def _job(self, path: str, line: int, name: str, entry: Entry) -> FrameJob:
        if (path, line) in self.tried:
            return self.tried[path, line]
        job = self._known.get((path, line))
        if job is None and self._steps > MAX_STEPS_IN_ALL:
            job = FrameJob(
                path, name, files={path}, refusal=f"comes after {MAX_STEPS_IN_ALL:,} steps of other jobs"
            )
        elif job is None:
            job = read_job(self._environment(path), path, name, entry)
        # A job that is known counts too, so that both sides of a change stop at the same one.
        self._steps += job.steps
        self.tried[path, line] = job
        return job

    def _uncalled(self, files: list[str], called: set[Place]) -> list[tuple[str, str, FunctionDef]]:
        """Those that no other of them names come first, since they may call the rest."""
        found = [
            (path, name, node)
            for path in files
            for name, node in functions_in(self._sources.module(path))
            if Place(path, node.lineno) not in called and not node.name.startswith("__")
        ]
        named = Counter(word for _, _, node in found for word in _words(node) - {node.name})
        return sorted(found, key=lambda one: named[one[2].name] > 0)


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
