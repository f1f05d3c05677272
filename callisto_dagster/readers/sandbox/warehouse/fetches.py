"""The queries that one rendering runs, and what the template asks about their results.

A loop gets placeholders for a few rows. The first and the last row fail every test that the loop makes. The
second passes them all, and each further row passes one, so that every branch is written out.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NoReturn

from msgspec.structs import replace

from callisto_dagster.model.fetched import (
    PLACEHOLDER,
    SINGLE,
    TYPE_NAME,
    FetchedQuery,
    Placeholder,
)
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.readers.sandbox.branches import Branches
from callisto_dagster.readers.sandbox.environment import StopError
from callisto_dagster.readers.sandbox.messages import FETCHED_VALUE, HAS_ROWS, Query
from callisto_dagster.readers.sandbox.templates import running_line

MAX_QUERIES = 500
_MAX_TESTS = 8
_OF_CATALOG = re.compile(r"(?i)information_schema|^(?:show|desc)")
_ADDRESS = re.compile(r" at 0x\w+")


def needs_warehouse(what: str) -> NoReturn:
    raise StopError(f"it queries the warehouse while it compiles (`{what}`)")


@dataclass
class Assumptions:
    """What one pass over a template teaches the next. Both mappings go by `Fetch.key`."""

    tests: dict[str, list[str]] = field(default_factory=dict)
    # The names that it looked for among unknown columns. The table is taken to have them.
    columns: dict[str, list[str]] = field(default_factory=dict)
    # Tests on single values get the other answer, since the usual one made the template raise an error.
    is_inverted: bool = False
    has_grown: bool = False
    has_guessed: bool = False


@dataclass(eq=False)
class Fetch:
    number: int
    key: str
    sql: str
    line: int | None
    row_count: int
    lists_columns: bool
    uses: set[str] = field(default_factory=set)
    is_looped: bool = False
    decides_rows: bool = False

    def placeholder(self, column: object, row: object) -> Placeholder:
        return Placeholder(self.number, str(column), str(row))

    def use(self, *how: object) -> None:
        """Records something that the template does with the result, and that placeholders do not show."""
        self.uses.add(described(how))
        self.decides_rows |= not self.lists_columns

    @property
    def query(self) -> Query:
        uses = digest(*sorted(self.uses))[:10] if self.uses else ""
        name = FetchedQuery(self.number, uses, self.is_looped, self.decides_rows, self.lists_columns)
        return Query(str(name), self.sql, self.line, bool(uses))


def described(value: object) -> str:
    """A value as text that is the same for each row of a loop, and however the queries are numbered."""
    return _ADDRESS.sub("", PLACEHOLDER.sub(r"<\2 \4>", repr(value)))


def derived(text: str, *step: object) -> str:
    """The text, with its placeholders marked as having gone through one more step."""

    def marked(match: re.Match[str]) -> str:
        one = Placeholder.of(match)
        return str(replace(one, steps=digest(one.steps, described(step))[:8] if step else one.steps))

    return PLACEHOLDER.sub(marked, text)


class Fetches:
    def __init__(self, assumptions: Assumptions, branches: Branches) -> None:
        self.assumptions, self.branches = assumptions, branches
        self.all: list[Fetch] = []
        self._by_key: dict[str, Fetch] = {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = CURRENT.set(self)
        try:
            yield
        finally:
            CURRENT.reset(token)

    def run(self, sql: str, *, key: str = "", lists_columns: bool = False) -> Fetch:
        key = key or " ".join(sql.split())
        if key not in self._by_key:
            if len(self.all) == MAX_QUERIES:
                raise StopError(f"it runs more than {MAX_QUERIES} queries while it compiles")
            tests = len(self.assumptions.tests.get(key, ()))
            rows = 2 + tests + (tests > 1)
            self._by_key[key] = Fetch(len(self.all), key, sql, running_line(), rows, lists_columns)
            self.all.append(self._by_key[key])
        return self._by_key[key]

    def of(self, one: Placeholder) -> Fetch:
        return self.all[one.query]

    def look_for(self, fetch: Fetch, names: list[str]) -> None:
        assumed = self.assumptions.columns.setdefault(fetch.key, [])
        new = [name for name in dict.fromkeys(names) if name not in assumed]
        assumed += new
        self.assumptions.has_grown |= bool(new)

    def has_rows(self, fetch: Fetch, question: str) -> None:
        """Production's tables have rows, but its catalog may well lack what is looked up in it."""
        if not fetch.lists_columns:
            fetch.decides_rows = True
            setting = FETCHED_VALUE if _OF_CATALOG.search(fetch.key) else HAS_ROWS
            self.branches.decide(setting, question)

    def answer(self, one: Placeholder, *test: object, usually: bool = False) -> bool:
        """The result of a test on a placeholder. `usually` is that for a value outside a loop."""
        fetch, question = self.of(one), described((one.column, one.steps, test))
        fetch.use(question)
        self.branches.decide(FETCHED_VALUE, question, can_force=one.row == SINGLE)
        if one.row == SINGLE:
            fetch.decides_rows |= one.column == TYPE_NAME
            self.assumptions.has_guessed = True
            return usually != self.assumptions.is_inverted
        tests, row = self.assumptions.tests.setdefault(fetch.key, []), int(one.row)
        if question not in tests and len(tests) < _MAX_TESTS:
            tests.append(question)
            self.assumptions.has_grown = True
        if row == 1:  # a value cannot equal several others
            return fetch.row_count == 3 or (fetch.row_count > 3 and test[0] != "in")
        return 0 < row < fetch.row_count - 1 and tests[row - 2] == question


CURRENT: ContextVar[Fetches] = ContextVar("fetches")
