"""Finds where a tree's jobs start: in a script's own statements, and in the functions that nothing calls."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

from msgspec import structs

from callisto_dagster.model.code_spans import code
from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.dataframe.job import Job, read_job
from callisto_dagster.readers.dataframe.libraries import READS_OR_WRITES
from callisto_dagster.readers.dataframe.python.evaluator import Environment, Evaluator
from callisto_dagster.readers.dataframe.python.marks import Place
from callisto_dagster.readers.dataframe.python.outside_calls import call_from_outside
from callisto_dagster.readers.dataframe.python.sources import Sources
from callisto_dagster.readers.dataframe.python.values import describe
from callisto_dagster.readers.dataframe.runs import Entry
from callisto_dagster.readers.unread.python_jobs import ImportIndex
from callisto_dagster.readers.unread.signs import python_library

FunctionDef = ast.FunctionDef | ast.AsyncFunctionDef
# The file, and the line of the function or 0.
JobKey = tuple[str, int]

_STARTS_ITSELF = re.compile(r"__main__|^[A-Za-z_][\w.]*\(|Databricks notebook source", re.MULTILINE)


class JobFinder:
    """`known` has the jobs of the other side that nothing which differs can affect."""

    def __init__(
        self, sources: Sources, environment: Callable[[str], Environment], known: Mapping[JobKey, Job]
    ) -> None:
        self._sources, self._environment, self._known = sources, environment, known
        self.tried: dict[JobKey, Job] = {}

    def find(self, paths: Collection[str], with_frames: list[str]) -> list[Job]:
        """`with_frames` are those of the paths that name a library for frames."""
        candidates = self._candidates(paths, with_frames)
        jobs = [self._job(path, 0, "", _module_entry(path)) for path in candidates]
        called = {place for job in jobs for place in job.called}
        refused = {path for job in jobs if job.refusal for path in job.files}
        hashed = {place for job in jobs for place in job.covered}
        touched = {path for job in jobs for path in job.files if path in paths}
        files = sorted(
            path for path in touched if path in candidates or python_library(self._sources.text(path))
        )
        for path, name, node in self._uncalled(files, called):
            if Place(path, node.lineno) not in called and path not in refused:
                job = self._job(path, node.lineno, name, _function_entry(Place(path, node.lineno)))
                if job.uses_frames or job.refusal:
                    called |= job.called
                    refused |= job.files if job.refusal else set()
                    jobs.append(job)
                elif job.calls_out and Place(path, node.lineno) not in hashed:
                    skipped = [structs.replace(one, only_if_lost=True) for one in job.skipped]
                    jobs.append(replace(job, skipped=skipped, sql=[], covered=set(), order=[]))
        # A file that turns out to do nothing with frames is left to the rules for other Python.
        in_use = {path for job in jobs if job.uses_frames or job.refusal for path in job.files}
        return [job for job in jobs if not job.files.isdisjoint(in_use)]

    def _job(self, path: str, line: int, name: str, entry: Entry) -> Job:
        job = self._known.get((path, line)) or read_job(self._environment(path), path, name, entry)
        self.tried[path, line] = job
        return job

    def _candidates(self, paths: Collection[str], with_frames: list[str]) -> list[str]:
        text = self._sources.text
        if not with_frames:
            return []
        imports = ImportIndex(paths, text)
        near_frames = set(reachable(with_frames, imports.importers))
        moving = [path for path in near_frames if READS_OR_WRITES.search(text(path))]
        return sorted(
            path
            for path in reachable(moving, imports.importers)
            if (python_library(text(path)) or _STARTS_ITSELF.search(text(path)) or path in moving)
            and self._sources.module(path)
        )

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
    return {getattr(one, "id", None) or getattr(one, "attr", "") for one in ast.walk(node)}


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
