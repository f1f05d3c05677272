"""Sorts the files that may be jobs into groups that share no code, so that each can be read by itself."""

import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache, partial

from msgspec import Struct

from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.dataframe.jobs.candidates import Candidates
from callisto_dagster.readers.dataframe.libraries import LIBRARIES
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.part import WORD

_IMPORT = re.compile(
    r"(?:from[ \t]++([\w.]++)[ \t\\\n]++import|import)[ \t]*+(\((?:[^)#]|#.*+)*+\)|(?:\\\n|[^\n#;])*+)"
)
_DOTTED = re.compile(r"[\w.]+")
_RUN = re.compile(r"%run\b(?:\s|# MAGIC|[\",])*+([^\n]*+)")


class JobGroup(Struct, frozen=True):
    # As in `Candidates`.
    moving: list[str]
    callers: list[str]
    # For each of those, the first and last line of each block that may read or write data.
    active_lines: dict[str, list[tuple[int, int]]]
    # Those files and all that they may import, each with what it may import itself.
    imports: dict[str, list[str]]

    def may_move_data(self, path: str, line: int) -> bool:
        return any(first <= line <= last for first, last in self.active_lines.get(path, ()))


def job_groups(sources: PythonSources, paths: Collection[str], with_frames: list[str]) -> list[JobGroup]:
    """`with_frames` are those of the paths that name a library for frames."""
    candidates = Candidates(sources, paths, with_frames)
    entries = [*candidates.moving, *candidates.callers]
    imported = cache(partial(_imported, sources))
    linked = defaultdict(list)
    for path in reachable(entries, imported):
        for other in imported(path):
            linked[path].append(other)
            linked[other].append(path)
    groups: list[JobGroup] = []
    group_of: dict[str, JobGroup] = {}
    moving = set(candidates.moving)
    for entry in entries:
        if entry not in group_of:
            files = sorted(reachable([entry], linked.__getitem__))
            groups.append(JobGroup([], [], {}, {path: imported(path) for path in files}))
            group_of |= dict.fromkeys(files, groups[-1])
        group = group_of[entry]
        (group.moving if entry in moving else group.callers).append(entry)
        group.active_lines[entry] = candidates.active_lines(entry)
    return groups


def _imported(sources: PythonSources, path: str) -> list[str]:
    """Every file that the evaluator may run for this one, and some that it will not."""
    text = sources.text(path).replace("\\n", "\n") if path.endswith(".ipynb") else sources.text(path)
    found: set[str | None] = set()
    for module, names in _IMPORT.findall(text):
        prefix = module if module.endswith(".") or not module else f"{module}."
        written = _DOTTED.findall(names)
        found.update(
            sources.find_module(dotted, path) for dotted in _own(module, *(prefix + n for n in written))
        )
        # Through the name of a package, code can reach all that is in it.
        packages = (prefix + name if module else name.partition(".")[0] for name in written)
        found.update(file for package in _own(*packages) for file in sources.files_in_package(package))
    for name in _names_run(text):
        found.update(sources.code_called(name))
    return sorted(filter(None, found - {path}))


def _own(*modules: str) -> Iterator[str]:
    """A folder that is named after a library, such as `airflow/`, does not hide it."""
    return (one for one in modules if one and not (one in sys.stdlib_module_names or _is_library(one)))


def _is_library(module: str) -> bool:
    return "." not in module and LIBRARIES.covers(module)


def _names_run(text: str) -> set[str]:
    """What may be the name of a notebook that it runs, or of a module that it imports by a string."""
    names = set(WORD.findall(text)) if "import_module" in text else set()
    for line in _RUN.findall(text):
        pieces = (*re.split(r"""[/"'\\]""", line), *re.split(r"[/\s]", line))
        names.update(piece.strip().removesuffix(".py").removesuffix(".ipynb") for piece in pieces)
    return names
