"""Follows one binding: records each step that decides rows, and leaves out those that it is told to."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.values import FILTER, Rel, Value
from callisto_dagster.sql.queries.scope import Input, Scope
from callisto_dagster.sql.records import Clause
from callisto_dagster.sql.records.scans import split_scans, with_scans
from callisto_dagster.sql.rows.joins import JoinFacts
from callisto_dagster.sql.rows.keys import declared_keys
from callisto_dagster.sql.rows.relaxation import Relaxation, may_read_other_rows
from callisto_dagster.sql.session import BindSession

StepKind = Literal["condition", "distinct", "limit", "grouping", "join", "branch", "generator"]


@dataclass(frozen=True, eq=False)
class RowStep:
    kind: StepKind
    node: exp.Expr
    # The same for the same step in another version of the query. It may hold literals.
    key: str
    # Where `RowStudy.clauses` has its description.
    place: exp.Expr
    test: Value | None = None
    join: JoinFacts | None = None
    # If it leaves one row for each value of some expressions: their text. Empty stands for all columns.
    grain: frozenset[str] | None = None
    # It makes further rows out of the same ones: a generator, or a branch that selects what another does.
    copies_rows: bool = False

    @property
    def is_in_join(self) -> bool:
        return isinstance(self.node.find_ancestor(exp.Join, exp.Select), exp.Join)


class RowStudy:
    """Give one to `bind`, with `explain`."""

    def __init__(self, relaxation: Relaxation | None = None) -> None:
        self.relaxation = relaxation or Relaxation()
        self._steps: dict[int, RowStep] = {}
        # By the `id` of the node at which each is placed.
        self.clauses: dict[int, Clause] = {}
        # Each column that is read from an outer join's NULL side, with that side's tables.
        self.outer: dict[Value, str] = {}
        self._outer_inputs: dict[Input, str] = {}
        self._joins: dict[Scope, list[JoinFacts]] = {}
        # The fingerprint of each SELECT's rows after WHERE; and of those that an aggregate or a window reads.
        self.filtered_rows: dict[Scope, str] = {}
        self.aggregated_rows: set[str] = set()
        # The PRIMARY KEY and UNIQUE constraints of each table.
        self.declared_keys: dict[str, list[tuple[str, ...]]] = {}
        # The columns of each table that is written.
        self.written: dict[str, Rel] = {}
        # How many writes came before each INSERT whose rows carried the mark.
        self.marked_inserts: list[int] = []

    @property
    def steps(self) -> list[RowStep]:
        return list(self._steps.values())

    def add(self, step: RowStep) -> bool:
        """Records the step. Returns whether it is to be left out."""
        self._steps[id(step.node)] = step
        return id(step.node) in self.relaxation.left_out

    def mark(self, scope: Scope) -> None:
        scope.rows, scope.scans = split_scans(self.relaxation.marked(with_scans(scope.rows, scope.scans)))

    @contextmanager
    def carrying_mark(self, scope: Scope) -> Iterator[None]:
        """For a step that hashes the rows, and that gives fewer rows when it is given fewer."""
        rows = with_scans(scope.rows, scope.scans)
        if not self.relaxation.is_marked(rows):
            yield
            return
        scope.rows, scans = split_scans(self.relaxation.unmarked(rows))
        scope.scans = scans or frozenset()
        yield
        self.mark(scope)

    def skips(self, kind: StepKind, node: exp.Expr, keys: Sequence[exp.Expr], scope: Scope) -> bool:
        """For a DISTINCT or a limit, with the expressions that it goes by."""
        texts = frozenset(scope.session.words.both(key)[1] for key in keys)
        grain = None if kind == "limit" else texts
        is_left_out = self.add(RowStep(kind, node, repr(sorted(texts)), node, grain=grain))
        if is_left_out:
            self.mark(scope)
        return is_left_out

    def grouped(self, node: exp.Expr, keys: Sequence[exp.Expr], scope: Scope) -> None:
        texts = frozenset(scope.session.words.both(key)[1] for key in keys)
        self.add(RowStep("grouping", node, repr(sorted(texts)), node, grain=texts))

    def conditions(self, tests: Sequence[Value], scope: Scope) -> list[Value]:
        """The tests that are to be applied in place of these."""
        kept = []
        for test in tests:
            if test.node is None:
                kept.append(test)
                continue
            text = scope.session.words.both(test.node)[1]
            step = RowStep("condition", test.node, text, test.node, test, grain=_ranked_within(test, scope))
            looser = self.relaxation.loosened.get(id(test.node))
            if self.add(step) or looser:
                self.mark(scope)
                kept += [Value(looser, (test,))] if looser else []
            else:
                kept.append(test)
        return kept

    def joined(self, node: exp.Expr, facts: JoinFacts, scope: Scope) -> None:
        if node.parent is None:  # MERGE and UPDATE pair rows as a join does, but give no more of them.
            return
        self.add(RowStep("join", node, f"{facts.shape} {sorted(facts.right)}", node, join=facts))
        self._joins.setdefault(scope, []).append(facts)
        for source in facts.null_side:
            self._outer_inputs.setdefault(source, f"an outer join to {', '.join(scope.tables([source]))}")
        if id(node) in self.relaxation.loosened:
            self.mark(scope)

    def filtered(self, select: exp.Expr, scope: Scope) -> None:
        """Called when FROM and WHERE have been bound."""
        tests = [test for control in scope.controls if control.role == FILTER for test in control.inputs]
        for join in self._joins.pop(scope, ()):
            join.filtered(tests, scope)
        self.filtered_rows[scope] = scope.rows
        is_marked = self.relaxation.is_marked(with_scans(scope.rows, scope.scans))
        if is_marked and may_read_other_rows(select, scope.session.dialect):
            scope.rows = digest(scope.rows)

    def selected(self, scope: Scope) -> None:
        """Called when a SELECT has been bound."""
        if scope.aggregates or scope.windowed:
            self.aggregated_rows.add(self.filtered_rows[scope])
        scope.index_stars()
        for value, (source, _) in scope.owners.items():
            if source in self._outer_inputs:
                self.outer[value] = self._outer_inputs[source]
        for node in filter(None, (value.node for value in scope.generators)):
            self.add(RowStep("generator", node, scope.session.words.both(node)[1], node, copies_rows=True))

    def defined(self, table: str, statement: exp.Expr, session: BindSession) -> None:
        self.declared_keys.setdefault(table, []).extend(declared_keys(statement, session))

    def inserted(self, rel: Rel, writes_before: int) -> Rel:
        """The rows without the mark, which an INSERT would hash."""
        if self.relaxation.is_marked(rel.rows):
            self.marked_inserts.append(writes_before)
        return replace(rel, rows=self.relaxation.unmarked(rel.rows))


def _ranked_within(test: Value, scope: Scope) -> frozenset[str] | None:
    """The keys of the partition, for a test such as `row_number() over (partition by id ...) = 1`."""
    if type(test.node) not in (exp.EQ, exp.LTE, exp.LT):
        return None
    for side in test.inputs:
        while side.node is None and len(side.inputs) == 1:
            side = side.inputs[0]
        if isinstance(side.node, exp.Window):
            keys = side.node.args.get("partition_by") or [exp.true()]
            return frozenset(scope.session.words.both(key)[1] for key in keys)
    return None
