"""Placeholders for what a dbt template fetches from the warehouse while it compiles.

The template is rendered with a placeholder for each value, and each query becomes a CTE before the model's
SQL. The binder ties the two together. A placeholder is one lower-case word, so it is valid in a string and
in a name.
"""

import re
from collections.abc import Iterator
from typing import Self

from msgspec import Struct

FETCHED = "fetched"
# In place of a column's position: a row number or a count; the name or the type of a table's column.
COUNT, COLUMN_NAME, TYPE_NAME = "k", "n", "t"
# In place of a loop's row: a value that the template picks by itself.
SINGLE = "s"
PLACEHOLDER = re.compile(rf"(?i){FETCHED}(\d{{1,4}})c(\d{{1,4}}|k|n|t)r(\d{{1,4}}|s)x([0-9a-f]*)z")
_CTE = re.compile(rf"{FETCHED}(\d{{1,4}})u([0-9a-f]*)_(l?)(r?)(n?)")


class Placeholder(Struct, frozen=True):
    query: int
    column: str
    row: str
    steps: str = ""  # a hash of what the template has done to the value

    def __str__(self) -> str:
        return f"{FETCHED}{self.query}c{self.column}r{self.row}x{self.steps}z"

    @classmethod
    def of(cls, match: re.Match[str]) -> Self:
        query, column, row, steps = (group.lower() for group in match.groups())
        return cls(int(query), column, row, steps)


class FetchedQuery(Struct, frozen=True):
    """What the template does with a query's result. It is written into the name of the query's CTE."""

    number: int
    uses: str = ""  # a hash of the tests, slices and the like
    is_looped: bool = False
    decides_rows: bool = False
    lists_columns: bool = False  # it stands for the unknown columns of a table, and not for its data

    def __str__(self) -> str:
        flags = "l" * self.is_looped + "r" * self.decides_rows + "n" * self.lists_columns
        return f"{FETCHED}{self.number}u{self.uses}_{flags}"

    @classmethod
    def named(cls, name: str) -> Self | None:
        match = _CTE.fullmatch(name)
        return cls(int(match[1]), match[2], *map(bool, match.groups()[2:])) if match else None


def placeholders(text: str) -> Iterator[Placeholder]:
    return map(Placeholder.of, PLACEHOLDER.finditer(text))


def affixes(name: str) -> tuple[str, str]:
    """The start and the end of every column that a name with placeholders can stand for.

    >>> affixes('"N_fetched0c0r1xz_kg"')
    ('n_', '_kg')
    """
    pieces = PLACEHOLDER.split(name.strip('"').lower())
    return pieces[0], pieces[-1]


def has_affixes(name: str, start: str, end: str) -> bool:
    plain = name.strip('"').lower()
    return plain.startswith(start) and plain[len(start) :].endswith(end)


def shown(text: str) -> str:
    return PLACEHOLDER.sub("<value>", text)
