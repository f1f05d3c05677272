"""What a report needs when it is about a merge result, which no commit holds."""

from collections.abc import Collection, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cache
from typing import TypeVar

from msgspec.structs import replace

from callisto_dagster.model.report import Caution, Edit, Impact, Report, Unanalysed
from callisto_dagster.model.tree import Tree
from callisto_dagster.render.blocks.document import code

_Placed = TypeVar("_Placed", Impact, Edit, Unanalysed)

_CONFLICT = (
    "{} conflicts with the target branch, so it is judged without the target's edits to it. "
    "Resolve the conflict to have those judged too."
)


def with_conflicts(report: Report, files: Sequence[str]) -> Report:
    cautions = [Caution(kind="conflict", words=_CONFLICT.format(code(file)), file=file) for file in files]
    return replace(report, warnings=(*report.warnings, *cautions))


def with_unmerged_lines(report: Report, merged: Tree, unmerged: Mapping[str, Tree]) -> Report:
    """Renumbers lines in merged files to match the version that people can open in a commit."""

    @cache
    def numbers(path: str) -> dict[int, int]:
        return _line_numbers(merged.read(path).splitlines(), unmerged[path].read(path).splitlines())

    def renumbered(items: tuple[_Placed, ...]) -> tuple[_Placed, ...]:
        return tuple(
            replace(item, line=numbers(item.file).get(item.line, item.line))
            if item.line and item.file and item.file in unmerged
            else item
            for item in items
        )

    return replace(
        report,
        impacts=renumbered(report.impacts),
        edits=renumbered(report.edits),
        unanalysed=renumbered(report.unanalysed),
    )


def with_target_files(report: Report, from_target: Collection[str]) -> Report:
    placed: list[Impact | Edit | Unanalysed] = [*report.impacts, *report.edits, *report.unanalysed]
    files = {item.file for item in placed if item.file and item.file in from_target}
    return replace(report, target_files=tuple(sorted(files)))


def _line_numbers(merged: list[bytes], unmerged: list[bytes]) -> dict[int, int]:
    """Maps merged line numbers to unmerged ones. A line that only the merge has maps to its neighbour."""
    numbers: dict[int, int] = {}
    for _, first, end, other_first, other_end in SequenceMatcher(None, merged, unmerged).get_opcodes():
        last = min(max(other_end, other_first + 1), len(unmerged))
        numbers |= {at + 1: min(other_first + at - first + 1, last) for at in range(first, end)}
    return numbers
