"""Applies conditions to a query's row fingerprint and unique keys, and records them for explanations."""

import re
from collections.abc import Iterable, Iterator, Sequence

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest, narrowed
from callisto_dagster.model.traversal import reachable
from callisto_dagster.sql.expressions.binding import bind_expression, conjuncts
from callisto_dagster.sql.expressions.excerpts import ClauseNodes
from callisto_dagster.sql.expressions.functions import GENERATORS, classes
from callisto_dagster.sql.expressions.tracing import copied_column, sources_of
from callisto_dagster.sql.expressions.values import (
    AGGREGATE,
    CARRY,
    COMPUTE,
    FILTER,
    GROUP_BY,
    JOIN,
    SORT,
    Value,
)
from callisto_dagster.sql.queries.scope import Input, Scope
from callisto_dagster.sql.records import Clause, ClauseKind
from callisto_dagster.sql.session import BindSession

_NONDETERMINISTIC = classes(
    "Anonymous Rand Randn Uuid Window NextValueFor Seq1 Seq2 Seq4 Seq8 Uniform Normal Randstr Zipf"
)


def parts_of(value: Value, scope: Scope, into_queries: bool = True) -> Iterator[Value]:
    """The parts of an expression, down to the columns that it reads and no further."""

    def below(part: Value) -> Sequence[Value]:
        is_query = not into_queries and isinstance(part.node, exp.Query | exp.Exists)
        return () if is_query or part in scope.owners else part.inputs

    return reachable([value], below)


def is_computed_later(value: Value, scope: Scope) -> bool:
    """Whether it holds an aggregate or a window of this query, which filters and keys come before."""
    return any(
        part not in scope.owners and (part.role == AGGREGATE or type(part.node) is exp.Window)
        for part in parts_of(value, scope, into_queries=False)
    )


def is_deterministic(value: Value) -> bool:
    """Whether it is a plain function, which gives the same result for the same inputs."""
    cls = type(value.node)
    if value.node is None or value.role not in (CARRY, COMPUTE) or value.generated:
        return False
    return cls not in _NONDETERMINISTIC and cls not in GENERATORS


def is_constant(value: Value) -> bool:
    return all(map(is_deterministic, reachable([value], lambda part: part.inputs)))


def _equal_sides(test: Value) -> list[tuple[Value, Value]]:
    """An equality's operands in both orders. None across types, since 1 equals both '1' and '01'."""
    if len(test.inputs) != 2 or not (type(test.node) is exp.EQ or test.node is None) or test.role != COMPUTE:
        return []
    left, right = test.inputs
    if left.type != right.type and "unknown" not in (left.type, right.type):
        return []
    return [(left, right), (right, left)]


def pinned_by_join(tests: Iterable[Value], scope: Scope, side: Sequence[Input]) -> set[str]:
    """The columns of one side that the tests equate with something from the other."""
    inputs = set(side)

    def belongs(value: Value) -> bool:
        return value in scope.owners and scope.owners[value][0] in inputs

    def is_foreign(value: Value) -> bool:
        return not any(
            belongs(part) or isinstance(part.node, exp.Query) or (part.origin and part not in scope.owners)
            for part in parts_of(value, scope)
        )

    return {
        own.fp for test in tests for own, other in _equal_sides(test) if belongs(own) and is_foreign(other)
    }


def _pinned_to_constant(test: Value) -> Iterator[str]:
    yield from (own.fp for own, other in _equal_sides(test) if is_constant(other))
    bound = {exp.LTE: "1", exp.LT: "2"}.get(type(test.node))  # type: ignore[arg-type]
    if bound and isinstance(test.inputs[1].node, exp.Literal) and test.inputs[1].node.name == bound:
        rank = test.inputs[0]
        while rank.node is None and len(rank.inputs) == 1:
            rank = rank.inputs[0]
        if isinstance(rank.node, exp.Window) and isinstance(rank.node.this, exp.RowNumber):
            yield test.inputs[0].fp


def bind_tests(condition: exp.Expr, scope: Scope) -> list[Value]:
    """The conjuncts of a condition, less the `TRUE` and `1 = 1` that people pad it with."""
    tests = []
    for part in conjuncts(condition):
        if type(part) is exp.Boolean and part.this:
            continue
        if type(part) is exp.EQ and type(part.args["this"]) is exp.Literal and part.this == part.expression:
            continue
        test = bind_expression(part, scope)
        if test.node is not part and (scope.session.explain or scope.session.words_sources):
            test = Value(test.fp, (test,), COMPUTE, test.type, part)
        tests.append(test)
    return tests


def keep_rows(tests: Sequence[Value], scope: Scope, role: int = FILTER) -> None:
    if study := scope.session.study:
        tests = study.conditions(tests, scope)
    if not tests:
        return
    passed = scope.inputs[0].rel.passed if len(scope.inputs) == 1 else frozenset()
    scope.rows = narrowed(scope.rows, *{test.fp for test in tests} - passed)
    scope.controls.append(Value("", tests, role))
    if scope.keys:
        pinned = {fp for test in tests for fp in _pinned_to_constant(test)}
        scope.keys = [key - pinned for key in scope.keys]


def passed_tests(select: exp.Expr, scope: Scope) -> frozenset[str]:
    """For `Rel.passed`. It lets `a & b` be split into two filters when both hold the same test."""
    if not (
        type(select.parent) is exp.CTE and select.parent.alias.startswith("__") and len(scope.inputs) == 1
    ):
        return frozenset()
    tests = (test for control in scope.controls if control.role == FILTER for test in control.inputs)
    repeatable = {
        test.fp
        for test in tests
        if all(one in scope.owners or is_deterministic(one) for one in parts_of(test, scope))
    }
    return scope.inputs[0].rel.passed | repeatable


def apply_filter(clause: exp.Expr | None, scope: Scope, kind: ClauseKind = "filter") -> None:
    if clause is not None:
        filter_by(bind_tests(clause.args["this"], scope), scope, kind)


def filter_by(tests: Sequence[Value], scope: Scope, kind: ClauseKind) -> None:
    keep_rows(tests, scope)
    if scope.session.explain:
        for test in tests:
            describe(scope.session, kind, "", [test.node] if test.node else [], [test], test.node)


def describe(
    session: BindSession,
    kind: ClauseKind,
    lead: str,
    nodes: Sequence[exp.Expr],
    values: Sequence[Value],
    place: exp.Expr | None,
) -> None:
    """Records a clause in words: `lead`, then the nodes as a list or, in a join, as conjuncts."""

    def table_of(column: exp.Column) -> str | None:
        value = session.resolved.get(id(column))
        origin = copied_column(value) if value else None
        return origin.table.rpartition(".")[2] if origin else None

    worded = [session.words.both(node, table_of if kind == "join" else None) for node in nodes]
    keys = tuple(text for text, _ in worded)
    exact = [" = ".join(sorted(text.split(" = "))) for _, text in worded]
    joint = {"join": " AND ", "limit": " "}.get(kind, ", ")
    text = " ".join(filter(None, [lead, joint.join(keys)]))
    fp = digest(kind, lead, *(exact if kind == "limit" else sorted(exact)))
    if session.excerpts:
        joined = (column for node in nodes if kind == "join" for column in node.find_all(exp.Column))
        tables = {id(column): table_of(column) for column in joined}
        session.excerpts.clauses[fp] = ClauseNodes(lead, joint, nodes, tables, place)
    role = _ROLES.get(kind, FILTER)
    columns = sources_of(Value("", values, role), session)
    on_time = any(_is_about_time(value) for value in values)
    listed = keys if kind in ("join", "grouping", "distinct") else ()
    session.found.clauses.append(Clause(kind, text, fp, session.place(place)[0], columns, listed, on_time))
    if session.study:
        session.study.clauses[id(place)] = session.found.clauses[-1]


_ROLES = {"join": JOIN, "grouping": GROUP_BY, "distinct": GROUP_BY, "limit": SORT}
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def _is_about_time(test: Value) -> bool:
    if any(part.type == "time" for part in (test, *test.inputs)):
        return True
    parts = test.node.walk() if test.node else ()
    return any(
        isinstance(part, exp.Interval | exp.CurrentDate | exp.CurrentTimestamp | exp.DateAdd)
        or (isinstance(part, exp.Literal) and _DATE.match(part.name))
        for part in parts
    )
