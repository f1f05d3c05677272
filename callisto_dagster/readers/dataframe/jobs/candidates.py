"""Tells from their text which files may be jobs, so that an application beside them is never parsed."""

import re
from collections.abc import Callable, Collection, Container, Iterable
from dataclasses import dataclass
from functools import cache, cached_property, partial

from callisto_dagster.readers.dataframe.libraries import READS_OR_WRITES
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.part import WORD
from callisto_dagster.readers.unread.python_jobs import ImportIndex
from callisto_dagster.readers.unread.signs import python_library

# How many imports may lie between a job and the module that has its session, or that writes for it.
MAX_IMPORT_HOPS = 6
_MOST_CALLS_IN_A_FILE = 30

_BLOCK = re.compile(r"(?m)^(?:(?:@.*\n(?:[ \t)].*\n)*)*+(?:async +)?(?:def|class) +(\w+)|(\w+) *[:=]|if )")
_IMPORT = re.compile(
    r"(?m)^[ \t]*+(?:from[ \t]++([\w.]++)[ \t]++)?import[ \t]++(\((?:[^)#]|#.*+)*+\)|[^\n#]*+)"
)
_OF_FRAMES = re.compile(r"[Ss]park|[Ss]ession|\b(?:pd|pl|pandas|polars)\.|DataFrame|_df\b")
_STARTS_ITSELF = re.compile(r"__main__|^[A-Za-z_][\w.]*\(|Databricks notebook source", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class _Block:
    """A top-level function, class or assignment, with whatever follows it up to the next."""

    name: str
    line: int
    text: str

    @cached_property
    def words(self) -> set[str]:
        return set(WORD.findall(self.text))


class Candidates:
    def __init__(self, sources: PythonSources, paths: Collection[str], with_frames: list[str]) -> None:
        """`with_frames` are those of the paths that name a library for frames."""
        self._text, self._imports = sources.text, ImportIndex(paths, sources.text)
        self._imported = cache(partial(_imported, sources))
        self._blocks = cache(lambda path: _blocks(sources.text(path)))
        near = self._spread(with_frames, lambda block: _OF_FRAMES.search(block.text), hops=2)
        moving = dict.fromkeys(sorted(path for path in near if READS_OR_WRITES.search(self._text(path))))
        # By file, the blocks that read or write data, themselves or through what they name.
        self._active = self._spread(moving, lambda block: READS_OR_WRITES.search(block.text), MAX_IMPORT_HOPS)
        self.moving = list(moving)
        # The scripts and data code that call those, the nearest first.
        others = (path for path in self._active if path not in moving)
        self.callers = [
            p for p in others if python_library(self._text(p)) or _STARTS_ITSELF.search(self._text(p))
        ]

    def active_lines(self, path: str) -> list[tuple[int, int]]:
        """The first and last line of each block of the file that may read or write data."""
        blocks = (block for block in self._blocks(path) if block in self._active.get(path, ()))
        return [(one.line, one.line + one.text.removesuffix("\n").count("\n")) for one in blocks if one.text]

    def _spread(
        self, starts: Iterable[str], is_active: Callable[[_Block], object], hops: int
    ) -> dict[str, set[_Block]]:
        """The active blocks of these files, and the blocks in any importer that name an active one."""
        active = {path: self._naming(path, set(), filter(is_active, self._blocks(path))) for path in starts}
        changed = list(active)
        for _ in range(hops):
            offered: dict[str, set[str]] = {}
            for path in changed:
                for importer in self._imports.importers(path):
                    if importer.endswith(".py") and path not in self._imported(importer):
                        continue
                    offered.setdefault(importer, set()).update(block.name for block in active[path])
            changed = []
            for path, names in offered.items():
                found = self._naming(path, names, active.get(path, ()))
                if len(found) > len(active.get(path, ())):
                    active[path] = found
                    changed.append(path)
        return active

    def _naming(self, path: str, names: set[str], known: Iterable[_Block]) -> set[_Block]:
        """The known blocks, and those that use one of `names` or, in turn, the name of such a block."""
        found = set(known)
        new = (names | {block.name for block in found}) - {""}
        others = [block for block in self._blocks(path) if block not in found]
        if others and path.endswith("__init__.py"):  # it passes on what it imports
            passed = (new & others[0].words) - {block.name for block in found}
            found.update(_Block(name, 0, "") for name in passed)
        for _ in range(_MOST_CALLS_IN_A_FILE):
            added = [block for block in others if block not in found and not new.isdisjoint(block.words)]
            found.update(added)
            if not (new := {block.name for block in added} - {""}):
                break
        return found


def _imported(sources: PythonSources, path: str) -> Container[str | None]:
    """The files that this one imports. One that runs notebooks may use any."""
    text = sources.text(path)
    if "%run" in text:
        return sources.tree.files
    modules = set()
    for module, names in _IMPORT.findall(text):
        prefix = module if module.endswith(".") or not module else f"{module}."
        modules |= {module, *(prefix + name for name in re.findall(r"[\w.]+", names))} - {""}
    return {sources.find_module(module, path) for module in modules}


def _blocks(text: str) -> list[_Block]:
    found = list(_BLOCK.finditer(text))
    starts = [0, *(one.start() for one in found), len(text)]
    names = ["", *(one[1] or one[2] or "" for one in found)]
    blocks, line = [], 1
    for name, start, end in zip(names, starts, starts[1:], strict=False):
        blocks.append(_Block(name, line, text[start:end]))
        line += text.count("\n", start, end)
    return blocks
