"""Tells whether a join may give a row of either side more than once."""

from collections.abc import Sequence

from sqlglot import exp

from callisto_dagster.sql.expressions.values import ONE_ROW, Key, Value
from callisto_dagster.sql.queries.conditions import pinned_by_join
from callisto_dagster.sql.queries.scope import Input, Scope


class JoinFacts:
    def __init__(
        self,
        shape: str,
        left: Sequence[Input],
        left_keys: Sequence[Key],
        right: Sequence[Input],
        right_rows: str,
        tests: Sequence[Value],
        scope: Scope,
    ) -> None:
        """`shape` is INNER, LEFT and so on. `tests` are those of ON or USING."""
        self.shape, self.right_rows = shape, right_rows
        self.left, self.right = frozenset(scope.tables(left)), frozenset(scope.tables(right))
        self.null_side = {"LEFT": right, "RIGHT": left, "FULL": [*left, *right]}.get(shape, [])
        self._left, self._right = left, right
        # The text of each test, with its literals, which is only for comparing.
        self.conditions = frozenset(_text(test, scope) for test in tests)
        # The fingerprint of the rows of its SELECT after WHERE.
        self.rows = ""
        # For each unique key of the right side, the columns that no test has fixed.
        self._free = list(right[0].rel.keys) if len(right) == 1 else []
        self._fix(pinned_by_join(tests, scope, right))
        sides = (side for test in tests if type(test.node) is exp.EQ or not test.node for side in test.inputs)
        self._matched = {self._right_column(side, scope) for side in sides} - {None}
        self._picks_one = shape in ("SEMI", "ANTI") or "ASOF" in shape or "POSITIONAL" in shape
        pinned = pinned_by_join(tests, scope, left)
        self.repeats_right = not (self._picks_one or any(key <= pinned for key in left_keys))

    @property
    def repeats_left(self) -> bool:
        return not (self._picks_one or self.right_rows == ONE_ROW or frozenset() in self._free)

    def filtered(self, tests: Sequence[Value], scope: Scope) -> None:
        """Takes in WHERE, which may hold the rest of a key, or keep only the rows that found no match."""
        self.rows = scope.rows
        self._fix(pinned_by_join(tests, scope, [one for one in scope.inputs if one not in self._left]))
        if not self.conditions:
            self.conditions = frozenset(_text(test, scope) for test in tests if self._links(test, scope))
        for test in tests if self.shape == "LEFT" else ():
            if _asks_for_null(test.node) and self._right_column(test.inputs[0], scope) in self._matched:
                self._picks_one = True

    def _fix(self, pinned: set[str]) -> None:
        source = self._right[0]
        self._free = [
            frozenset(fp for fp in key if source.with_tags(Value(fp)).fp not in pinned) for key in self._free
        ]

    def _right_column(self, value: Value, scope: Scope) -> str | None:
        source, node = scope.owners.get(value, (None, None))
        return scope.session.name(node) if node and source in self._right else None

    def _links(self, test: Value, scope: Scope) -> bool:
        """Whether it compares a column of each side."""
        sources = {scope.owners[side][0] for side in test.inputs if side in scope.owners}
        return not (sources.isdisjoint(self._left) or sources.isdisjoint(self._right))


def _asks_for_null(node: exp.Expr | None) -> bool:
    return isinstance(node, exp.Is) and type(node.expression) is exp.Null and not node.args.get("negate")


def _text(test: Value, scope: Scope) -> str:
    """The same whichever side of `=` comes first. A column of USING reads as an equality."""
    if test.node:
        return " = ".join(sorted(scope.session.words.both(test.node)[1].split(" = ")))
    _, node = scope.owners.get(test.inputs[-1], (None, None))
    return " = ".join([scope.session.name(node) if node else ""] * 2)
