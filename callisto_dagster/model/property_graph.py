"""The graph as Cypher sees it, and the answer to a query."""

from typing import Any, NamedTuple

from msgspec import Struct


class RelationshipType(NamedTuple):
    name: str
    source: str
    target: str


class QueryResult(Struct):
    columns: list[str]
    rows: list[list[Any]]
    # There were more rows than the limit.
    truncated: bool
