"""Binds blocks, branches, loops and the statements that leave them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sqlglot import exp

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.binding import negated
from callisto_dagster.sql.expressions.values import CARRY, COMPUTE, CONDITIONAL, Rel, Value, opaque, tagged
from callisto_dagster.sql.objects.statement import ObjectStatement
from callisto_dagster.sql.queries.scope import BindContext
from callisto_dagster.sql.records import SqlProblem
from callisto_dagster.sql.routines.scripting.choices import chosen_by_argument
from callisto_dagster.sql.routines.scripting.state import NEVER, OpenBlock, all_of
from callisto_dagster.sql.routines.scripting.variables import as_value, evaluate, result_of, rows_named
from callisto_dagster.sql.session import BindSession
from callisto_dagster.sql.statements.writing import amend

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import Statement

Body = Sequence["Statement"]
_CHOICE = exp.Case()


def _not(condition: Value) -> Value:
    return Value(negated(condition.fp), (condition,), COMPUTE)


def either(condition: Value, one: Value, other: Value) -> Value:
    """What a variable holds after a branch, laid out as the value of a CASE is."""
    if one.fp == other.fp:
        return one
    inputs = (one, other, Value("", (condition,), CONDITIONAL))
    kind = one.type if one.type == other.type else "unknown"
    return Value(digest("case", condition.fp, one.fp, other.fp), inputs, CARRY, kind, _CHOICE)


def _either_rows(condition: Value, one: Rel, other: Rel) -> Rel:
    if one is other:
        return one
    value = either(condition, as_value(one), as_value(other))
    return opaque(value.fp, value)


@contextmanager
def only_if(conditions: list[Value], session: BindSession) -> Iterator[None]:
    flow = session.flow
    around, flow.conditions = flow.conditions, [*flow.conditions, *conditions]
    try:
        yield
    finally:
        flow.conditions = around


def bind_arms(
    arms: Sequence[tuple[Value | None, Body]], session: BindSession, exclusive: bool = False
) -> None:
    """Binds each arm from the same state, then joins their variables. The last may have no condition.

    `exclusive` says that each condition already rules out the earlier ones.
    """
    flow = session.flow
    variables, rows, passed = session.variables, flow.rows, flow.passed
    failed: list[Value] = []
    ends = []
    passed_any: list[Value] = []
    for test, body in arms:
        session.variables, flow.rows, flow.passed = dict(variables), dict(rows), list(passed)
        with only_if([*failed, *filter(None, [test])], session):
            session.run(body)
        ends.append((test, session.variables, flow.rows))
        passed_any += flow.passed[len(passed) :]
        failed += [_not(test)] if test and not exclusive else []
    for test, assigned, filled in reversed(ends):
        if test:
            assigned = {name: either(test, one, variables.get(name, one)) for name, one in assigned.items()}
            filled = {name: _either_rows(test, one, rows.get(name, one)) for name, one in filled.items()}
        variables, rows = variables | assigned, rows | filled
    session.variables, flow.rows, flow.passed = variables, rows, [*passed, *passed_any]


class ScriptBranch(ObjectStatement):
    def __init__(self, arms: list[tuple[exp.Expr | None, Body]]) -> None:
        self._arms = arms

    def bind(self, frame: BindContext) -> None:
        tests = [test for test, _ in self._arms]
        chosen = chosen_by_argument(tests, frame)
        conditions = chosen or [evaluate(test, frame) if test else None for test in tests]
        bodies = (body for _, body in self._arms)
        bind_arms(list(zip(conditions, bodies, strict=True)), frame.session, exclusive=bool(chosen))


class BeginBlock(ObjectStatement):
    """A block's statements follow this one, so that a script's own order and tables stay in plain view."""

    def __init__(self, declared: list[str]) -> None:
        self._declared = declared

    def bind(self, frame: BindContext) -> None:
        variables, flow = frame.session.variables, frame.session.flow
        shadowed = {name: variables[name] for name in self._declared if name in variables}
        flow.blocks.append(OpenBlock(shadowed, list(flow.passed)))


class EndBlock(ObjectStatement):
    """`handlers` has the names of the errors that each exception handler takes, and its statements."""

    def __init__(self, handlers: list[tuple[str, Body]]) -> None:
        self._handlers = handlers

    def bind(self, frame: BindContext) -> None:
        session, flow = frame.session, frame.session.flow
        block, passed = flow.blocks.pop(), flow.passed
        if self._handlers:
            was_handling, flow.handles_error, flow.passed = flow.handles_error, True, block.passed
            needed, flow.needed = flow.needed, None  # A handler is what runs if those fail.
            bind_arms([(Value(digest("error", errors)), body) for errors, body in self._handlers], session)
            flow.handles_error, flow.needed = was_handling, needed
        session.variables.update(block.shadowed)
        is_over = not flow.blocks and not flow.is_routine
        flow.passed = block.passed if is_over else passed
        if is_over:
            flow.needed = None


class Loop(ObjectStatement):
    """A loop is bound once. What it writes also depends on how its variables move from round to round.

    `bounds` are its condition or range; `source` is the query, the cursor or the RESULTSET that it goes over.
    """

    def __init__(
        self, kind: str, variable: str | None, bounds: list[exp.Expr], source: Body | str | None, body: Body
    ) -> None:
        self._kind, self._variable, self._bounds = kind, variable, bounds
        self._source, self._body = source, body
        self.assigned: list[str] = []

    def bind(self, frame: BindContext) -> None:
        session, flow = frame.session, frame.session.flow
        seeds = {
            name: tagged(session.variables[name], f"so far {at}")
            for at, name in enumerate(self.assigned)
            if name in session.variables
        }
        session.variables.update(seeds)
        rounds = self._rounds(frame)
        exits, flow.exits, written = flow.exits, [], len(session.all_written)
        with only_if([rounds], session):
            session.run(self._body)
        steps = [session.variables[name] for name in seeds]
        moves = digest(rounds.fp, *[value.fp for value in (*steps, *flow.exits)])
        for name in filter(session.variables.__contains__, self.assigned):
            last = session.variables[name]
            session.variables[name] = Value(
                digest(moves, last.fp), (last, *steps, rounds), COMPUTE, last.type
            )
        if steps or flow.exits:
            for table in dict.fromkeys(session.all_written[written:]):
                amend(table, moves, session)
        flow.exits = exits

    def _rounds(self, frame: BindContext) -> Value:
        """What decides how often it runs. Also gives the loop's own variable its value."""
        session, source = frame.session, self._source
        if source is None:
            bounds = [evaluate(one, frame) for one in self._bounds]
            rounds = Value(digest(self._kind, *[value.fp for value in bounds]), bounds, COMPUTE)
            if self._variable:
                session.variables[self._variable] = tagged(rounds, "round")
            return rounds
        rel = rows_named(source, session) if isinstance(source, str) else result_of(source, session)
        rounds = Value(digest("each row", rel.rows, rel.order), (rel.control,), COMPUTE)
        row = rel.with_columns(rel.names, [tagged(value, rounds.fp) for value in rel.values])
        session.flow.rows[self._variable or ""] = row
        session.variables[self._variable or ""] = as_value(row)
        return rounds


class Exit(ObjectStatement):
    """BREAK or CONTINUE. `words` has its label too."""

    def __init__(self, words: str, when: exp.Expr | None) -> None:
        self._words, self._when = words, when

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        tests = [*session.flow.conditions, *([evaluate(self._when, frame)] if self._when else ())]
        # It matters which of the loop's writes come before it.
        fp = digest(self._words, *[test.fp for test in tests], *session.all_written[-1:])
        session.flow.exits.append(Value(fp))


def _leave(session: BindSession) -> None:
    flow = session.flow
    flow.passed = [*flow.passed, _not(all_of(flow.conditions)) if flow.conditions else NEVER]


class Return(ObjectStatement):
    """`value` is an expression, a query, or the name of a RESULTSET. PL/pgSQL's RETURN NEXT goes on."""

    def __init__(self, value: exp.Expr | Body | str | None, goes_on: bool = False) -> None:
        self._value, self._goes_on = value, goes_on

    def bind(self, frame: BindContext) -> None:
        session, value = frame.session, self._value
        if isinstance(value, exp.Expr):
            session.flow.returned.append((session.flow.guard, evaluate(value, frame)))
        elif value:
            rel = rows_named(value, session) if isinstance(value, str) else result_of(value, session)
            session.flow.returned.append((session.flow.guard, rel))
        if not self._goes_on:
            _leave(session)


class Raise(ObjectStatement):
    def bind(self, frame: BindContext) -> None:
        flow = frame.session.flow
        if not flow.handles_error:
            flow.raised.append(flow.guard or Value(digest("always")))
        _leave(frame.session)


class Rollback(ObjectStatement):
    """In a handler it undoes only a run that has failed."""

    def bind(self, frame: BindContext) -> None:
        session, guard = frame.session, frame.session.flow.guard
        if session.flow.handles_error:
            return
        if guard is None:
            session.unsupported("", "what this ROLLBACK undoes is not followed", None)
        else:
            content = digest("rollback", guard.fp, *session.all_written)
            session.bound.skipped.append(Skipped(what="a ROLLBACK", digest=content, line=session.line))


class Problems(ObjectStatement):
    """What could not be read in a body. It counts where the body runs, and not where it is created."""

    def __init__(
        self, notes: Sequence[SqlProblem], errors: Sequence[SqlProblem] = (), skipped: Sequence[Skipped] = ()
    ) -> None:
        self.notes, self._errors, self._skipped = notes, errors, skipped

    def bind(self, frame: BindContext) -> None:
        frame.session.found.notes += self.notes
        frame.session.found.errors += self._errors
        frame.session.bound.skipped += self._skipped
