"""Cortex search services, which index the result of a query."""

from typing import TYPE_CHECKING

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.sql.expressions.binding import bind_all
from callisto_dagster.sql.expressions.tracing import export
from callisto_dagster.sql.objects.header import OTHER_CLAUSES, ObjectHeader, hashed, position_of, read_options
from callisto_dagster.sql.objects.state import create_object, full_name, object_to_alter, with_options
from callisto_dagster.sql.objects.statement import ObjectStatement, define_object
from callisto_dagster.sql.parser import tokens as cut
from callisto_dagster.sql.parser.tokens import T, Tokens, word
from callisto_dagster.sql.queries.scope import BindContext, Input, Scope
from callisto_dagster.sql.statements.dispatch import is_query

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser

_HARMLESS = ("warehouse", "initialize")
_KEYWORDS = ("ON", "ATTRIBUTES", "PRIMARY KEY", "TEXT", "VECTOR", "INDEXES")


def read_search_service(header: ObjectHeader, parser: "ScriptParser") -> bool:
    rest = header.rest
    if header.verb == "ALTER":
        options = hashed(read_options(rest[word(rest, 0) == "SET" :]), _HARMLESS)
        parser.add(AlterSearchService(header, options), header.tokens)
        return True
    at = position_of(rest, "AS")
    if at is None or word(rest, at + 1) not in ("SELECT", "WITH", "("):
        return False
    statements = parser.statements_in(rest[at + 1 :])
    if len(statements) != 1 or not is_query(statements[0].tree):
        return False
    given = read_options(rest[:at])
    columns = [parser.expression(name) for name in _column_names(given.get(OTHER_CLAUSES, []))]
    options = hashed(given, _HARMLESS)
    options["columns to search"] = options.pop(OTHER_CLAUSES, "")
    parser.errors += statements[0].errors
    service = CreateSearchService(header, statements[0].tree, list(filter(None, columns)), options)
    parser.add(service, header.tokens, statements[0].skipped)
    return True


def _column_names(tokens: Tokens) -> list[Tokens]:
    """The columns after ON, ATTRIBUTES and the like. A keyword may also be a column's name."""
    names = []
    for at in cut.top_level(tokens):
        is_keyword = word(tokens, at) in _KEYWORDS and (
            word(tokens, at + 1) == "INDEXES" or word(tokens, at) not in ("TEXT", "VECTOR")
        )
        if word(tokens, at) == "(" and word(tokens, at - 1) == "PRIMARY KEY":
            names += cut.items(tokens[at + 1 : cut.after_group(tokens, at) - 1])
        elif not is_keyword and tokens[at].token_type is not T.L_PAREN:
            names.append([tokens[at]])
    return names


class CreateSearchService(ObjectStatement):
    lasts = True

    def __init__(
        self, header: ObjectHeader, query: exp.Expr, columns: list[exp.Expr], options: dict[str, str]
    ) -> None:
        self._header, self._query, self._columns, self._options = header, query, columns, options

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        if name := full_name(self._header.kind, self._header.name, session):
            rel, scope = frame.query(self._query, frame), Scope(frame)
            scope.add(Input(rel))
            bind_all(self._columns, scope)
            relation = replace(export(name, rel, session), options=tuple(sorted(self._options.items())))
            create_object(self._header, name, relation, session)


class AlterSearchService(ObjectStatement):
    def __init__(self, header: ObjectHeader, options: dict[str, str]) -> None:
        self._header, self._options = header, options

    def bind(self, frame: BindContext) -> None:
        if earlier := object_to_alter(self._header, frame.session):
            define_object(earlier.name, frame.session, with_options(earlier, self._options), "alter")
