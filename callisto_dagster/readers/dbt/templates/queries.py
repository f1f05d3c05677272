"""Gives a template the columns that it asks for, and puts the queries that it ran before its SQL."""

import re
from collections.abc import Callable, Sequence

from callisto_dagster.model.code import ColumnsOf, DeclaredColumn, Mode, Variant
from callisto_dagster.model.fetched import PLACEHOLDER
from callisto_dagster.readers.sandbox.messages import USE_MANIFEST, Failure, RenderResult, TableShape
from callisto_dagster.sql import Relation, bind, declare, parse

_WITH = re.compile(r"(?is)(?:\s|--[^\n]*+|/\*.*?\*/)*+with\b(?:\s+recursive\b)?")
# A string, or a name after AS: whatever the value, the SQL around it stays the same.
_STRING_OR_ALIAS = re.compile(r"""(?i)'[^'\n]*+'|\bas\s++["`\[]?\w++""")


class TableShapes:
    """A `ColumnsOf` that can also tell what is known of a table whose columns are not all known."""

    def __init__(self, relation: Callable[[str], Relation | None]) -> None:
        self.relation = relation

    @classmethod
    def of(cls, columns_of: ColumnsOf) -> "TableShapes":
        def relation(name: str) -> Relation | None:
            columns = columns_of(name)
            return None if columns is None else declare(name, [(one.name, one.type) for one in columns])

        return columns_of if isinstance(columns_of, TableShapes) else cls(relation)

    def __call__(self, name: str) -> Sequence[DeclaredColumn] | None:
        shape = self.shape(name)
        return None if shape.is_open else shape.columns

    def shape(self, name: str) -> TableShape:
        found = self.relation(name)
        if found is None or found.gone:
            return TableShape()
        columns = [DeclaredColumn(column.name, column.declared) for column in found.columns]
        return TableShape(columns, sorted({part.affixes for part in found.unlisted}), sorted(found.lacks))

    def result(self, sql: str, dialect: str, database: str | None, schema: str | None) -> Relation | None:
        bound = bind(parse(sql, dialect), self.relation, database=database, schema=schema)
        return bound.results[-1] if bound.results and not bound.blind_spots else None


def with_queries(mode: Mode, reply: RenderResult) -> Variant:
    """The rendered SQL, with each query that the template ran as one of its first CTEs."""
    if not reply.queries:
        return Variant(mode, reply.text, tuple(reply.lines))
    own = _WITH.match(reply.text)
    start = own[0] if own else "with"
    ctes = [f"{query.name} as ({query.sql}\n)" for query in reply.queries]
    sql = (
        f"{start}\n" + ",\n".join(ctes) + ("," if own else "") + "\n" + reply.text[own.end() if own else 0 :]
    )
    before = start.count("\n")
    lines = reply.lines[: before + 1]
    for query, cte in zip(reply.queries, ctes, strict=True):
        lines += [query.line or 1] * (cte.count("\n") + 1)
    return Variant(mode, sql, (*lines, *reply.lines[before:]))


def needs_real_values(reply: RenderResult, dialect: str) -> Failure | None:
    """SQL that is not valid with placeholders, and that may be with what the warehouse gives."""
    if not reply.queries:
        return None
    is_bare = PLACEHOLDER.search(_STRING_OR_ALIAS.sub("", reply.text))
    if not (is_bare or any(query.is_tested for query in reply.queries)):
        return None
    bound = bind(parse(with_queries("full", reply).sql, dialect), lambda _: None)
    if bound.results and all(error.kind != "syntax" for error in bound.errors):
        return None
    reason = "it queries the warehouse while it compiles, and writes more than values and names from it"
    return Failure(reason, USE_MANIFEST, reply.queries[0].line)
