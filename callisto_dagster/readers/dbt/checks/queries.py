"""Renders a `ColumnCheck` as a small query that binds only if the columns exist."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from callisto_dagster.model.code import ColumnsOf, DeclaredColumn, Rendering, Variant
from callisto_dagster.model.spelling import column_name
from callisto_dagster.readers.dbt.checks.generic_tests import ColumnCheck
from callisto_dagster.readers.dbt.project.graph import RefGraph
from callisto_dagster.readers.sandbox.dbt_objects import DbtColumn, relation_sql
from callisto_dagster.readers.sandbox.messages import RenderResult, opaque_function
from callisto_dagster.sql import bind, parse

NAME = re.compile(r"""[^\W\d][\w$]*+|"[^"]+"|`[^`]+`""")
# Guessed columns are wrapped in this unknown macro, so that losing one is only an inferred failure.
_GUESS = opaque_function("setting")


def select(expressions: Iterable[str], table: str) -> str:
    return "select " + "\n, ".join(list(expressions) or ["1"]) + f"\nfrom {table}"


def quoted(spelled: str, dialect: str) -> str:
    """The column as a quoted identifier, since its name may be a reserved word."""
    return DbtColumn.of(DeclaredColumn(spelled), dialect).quoted


@lru_cache(maxsize=4096)
def is_parsable(expression: str, dialect: str) -> bool:
    """Whether a setting's expression parses. One that does not is skipped, since it proves no fault."""
    if not expression.strip() or "{{" in expression or "{%" in expression:
        return False
    bound = bind(parse(select([expression], "t"), dialect), lambda _: None)
    return bool(bound.results) and not (bound.errors or bound.blind_spots)


class CheckRenderer:
    __slots__ = ("_check", "_graph", "_guessed", "_run_template")

    def __init__(
        self, check: ColumnCheck, graph: RefGraph, run_template: Callable[[ColumnsOf], RenderResult]
    ) -> None:
        self._check = check
        self._graph = graph
        self._run_template = run_template
        self._guessed: tuple[str, ...] = ()

    def __call__(self, columns_of: ColumnsOf) -> Rendering:
        check, dialect = self._check, self._graph.project.dialect
        reply = self._run_template(columns_of) if check.template else None
        if reply and not (reply.failure or reply.opaque or reply.queries):
            return Rendering((Variant("full", reply.text, (check.line,)),))
        assert check.subject.relation
        known = columns_of(check.subject.relation.spelled(dialect)) if check.names or check.guesses else None
        columns = {column.name.strip('"').lower(): column.name for column in known or ()}
        # The base is rendered first, so a word that was a column there is still asked for at the head.
        guessed = (columns[word] for word in check.guesses if word in columns)
        self._guessed = tuple(dict.fromkeys((*self._guessed, *guessed)))
        names = (columns.get(name.lower()) or column_name(name, False, dialect) for name in check.names)
        reads = [*self._readable(check.reads), *(quoted(name, dialect) for name in names)]
        reads += [f"{_GUESS}({quoted(name, dialect)})" for name in self._guessed]
        queries = [select(reads, relation_sql(check.subject.relation, dialect))]
        if other := check.other and self._graph.relation(check.other):
            queries.append(select(self._readable(check.other_reads), relation_sql(other, dialect)))
        variant = Variant("full", ";\n".join(queries), (check.line,))
        return Rendering((variant,), opaque=(_GUESS,) if self._guessed else ())

    def _readable(self, expressions: tuple[str, ...]) -> list[str]:
        """Drops templated expressions, and quotes a plain name that does not parse: it is a reserved word."""
        dialect = self._graph.project.dialect
        return [
            text if is_parsable(text, dialect) or not NAME.fullmatch(text) else quoted(text.lower(), dialect)
            for text in expressions
            if "{{" not in text
        ]
