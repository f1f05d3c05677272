"""Stand-ins for values that a template fetches from the warehouse to write into its SQL.

The query that would fetch it takes the literal's place, so the model's columns and lineage are known.
"""

import re
from collections.abc import Iterator
from typing import NoReturn

from callisto_dagster.readers.sandbox.dbt_objects import quote
from callisto_dagster.readers.sandbox.messages import HOLE_END, HOLE_START, SAMPLE, RenderResult
from callisto_dagster.readers.sandbox.opaque import opaque_function
from callisto_dagster.readers.sandbox.templates import StopError

_MACRO = "dbt_utils.get_column_values"
_SAMPLE_AS_ALIAS = re.compile(rf"(?i)\bas\s+[\"`\[]?\w*{SAMPLE}")


def needs_warehouse(what: str) -> NoReturn:
    raise StopError(f"it queries the warehouse while it compiles (`{what}`)")


class _Fetched:
    def __init__(self, query: str, reply: RenderResult) -> None:
        self._query, self._reply = query, reply

    def _refuse(self, *_: object) -> NoReturn:
        needs_warehouse(_MACRO)

    def __bool__(self) -> bool:
        """Production's tables have rows."""
        return True

    __iter__ = __len__ = __contains__ = __eq__ = __lt__ = __gt__ = __int__ = __add__ = __sub__ = _refuse


class Cell(_Fetched):
    def __str__(self) -> str:
        return f"{HOLE_START}{self._query.encode().hex()}{HOLE_END}"

    def _as_text(self, *_: object) -> "Cell":
        return self

    strftime = isoformat = date = _as_text
    __getitem__ = _Fetched._refuse


class _Sample(str):
    """A made-up value for a loop. Comparing it stops the rendering, since the real value is unknown."""

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        needs_warehouse(_MACRO)

    __ne__ = __eq__


class Cells(_Fetched):
    def __getitem__(self, index: object) -> Cell:
        return Cell(self._query, self._reply) if index == 0 else self._refuse()

    def __iter__(self) -> Iterator[str]:  # type: ignore[override]
        return (_Sample(f"{SAMPLE}{place}") for place in range(len(self)))

    def __len__(self) -> int:  # type: ignore[override]
        """Two, so that the separator which a loop writes between items is rendered."""
        self._reply.sampled.append(self._query)
        return 2

    __str__ = _Fetched._refuse


def put_queries_in(reply: RenderResult, logic: str, dialect: str) -> None:
    """Replaces each stand-in with a call that holds its query, so that its lineage is known.

    The hash `logic` goes into the call, so that an edit to a branch for an empty table counts as a change.
    """
    if reply.sampled:
        _put_queries_for_samples(reply)
    if HOLE_START not in reply.text:
        return
    marks = "'" if '"' in quote("", dialect) else "'\""
    literal = rf"(?i)(?:\b(?:date|datetime|time|timestamp) +)?([{marks}])\s*{HOLE_START}(\w*){HOLE_END}\s*\1"

    def call(found: re.Match[str]) -> str:
        query = bytes.fromhex(found[2]).decode()
        return f"{opaque_function(_MACRO)}(({query}), '{logic}')" + "\n" * found[0].count("\n")

    reply.text = re.sub(literal, call, reply.text)
    if HOLE_START in reply.text:  # outside quotes it could be a name or a clause
        needs_warehouse(_MACRO)
    reply.opaque.append(_MACRO)


def _put_queries_for_samples(reply: RenderResult) -> None:
    queries = ", ".join(f"({query})" for query in dict.fromkeys(reply.sampled))

    def call(found: re.Match[str]) -> str:
        return f"{opaque_function(_MACRO)}({queries}, {found[0]})"

    literal = re.compile(rf"(?i)'[\w %]*{SAMPLE}[\w %]*'")
    if SAMPLE in _SAMPLE_AS_ALIAS.sub("", literal.sub("", reply.text)).lower():
        needs_warehouse(_MACRO)
    reply.text = literal.sub(call, reply.text)
