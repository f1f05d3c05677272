"""Jupyter's notebooks, whose code stands in JSON strings."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from dataclasses import replace as changed

from callisto_dagster.fix.columns.sites import ReferenceSite, sql_sites
from callisto_dagster.fix.formats.python import python_sites, renamed_after_reading
from callisto_dagster.fix.patch import TextEdit
from callisto_dagster.fix.text import NewName

_STRING = r'"(?:[^"\\]|\\.)*+"'
_SOURCE = re.compile(rf'"source"\s*:\s*({_STRING}|\[(?:\s*{_STRING}\s*,?)*+\s*\])|{_STRING}')
_CHARACTER = re.compile(r"\\u.{4}|\\.|.")
_SQL_CELL = re.compile(r"\s*%%?sql\b")


@dataclass(frozen=True)
class _Cell:
    code: str
    # Where each of its characters starts and ends in the file.
    spans: list[tuple[int, int]]


def _code_cells(text: str) -> Iterator[_Cell]:
    try:
        kinds = [cell["cell_type"] for cell in json.loads(text.removeprefix("\ufeff"))["cells"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        return
    sources = [found for found in _SOURCE.finditer(text) if found[1]]
    for kind, source in zip(kinds, sources, strict=True) if len(kinds) == len(sources) else ():
        strings = re.compile(_STRING).finditer(text, *source.span(1))
        parts = [
            one for found in strings for one in _CHARACTER.finditer(text, found.start() + 1, found.end() - 1)
        ]
        if kind == "code":
            code = "".join(one[0] if len(one[0]) == 1 else json.loads(f'"{one[0]}"') for one in parts)
            yield _Cell(code, [one.span() for one in parts])


def only_code(text: str) -> str:
    """The text with spaces in place of all but its cells of code."""
    kept = [" "] * len(text)
    for start, end in (span for cell in _code_cells(text) for span in cell.spans):
        kept[start:end] = text[start:end]
    return "".join(kept)


def notebook_sites(file: str, text: str, words: Collection[str]) -> Iterator[ReferenceSite]:
    for cell in _code_cells(text):
        find = sql_sites if _SQL_CELL.match(cell.code) else python_sites
        for site in find(file, cell.code, words):
            yield changed(
                site, start=cell.spans[site.start][0], end=cell.spans[site.end - 1][1], is_in_json=True
            )


def renamed_in_cells(file: str, text: str, table: str, names: Sequence[NewName]) -> list[list[TextEdit]]:
    """The best way of `renamed_after_reading`, in each cell."""
    edits = []
    for cell in _code_cells(text):
        for edit in next(iter(renamed_after_reading(file, cell.code, table, names)), []):
            end = cell.spans[edit.start - 1][1]
            edits.append(TextEdit(file, end, end, json.dumps(edit.text, ensure_ascii=False)[1:-1]))
    return [edits]
