"""What a column's expression says about rows: whether it counts each of them, and where NULL can enter."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from callisto_dagster.model.traversal import postorder, reachable
from callisto_dagster.sql.expressions.functions import classes
from callisto_dagster.sql.expressions.values import JOIN, Value

_COUNTS_EACH_ROW = classes("Sum Avg Count CountIf")
_NEVER_NULL = classes(
    "Literal Boolean Count CountIf Is Exists RowNumber Rank DenseRank NullSafeEQ NullSafeNEQ"
)
_GIVES_NULL: dict[type, str] = {
    exp.Null: "NULL", exp.Nullif: "NULLIF", exp.TryCast: "TRY_CAST", exp.SafeDivide: "SAFE_DIVIDE",
}  # fmt: skip
_NO_ELSE = "CASE without ELSE"
_BY_EXPRESSION = {*_GIVES_NULL.values(), _NO_ELSE}
# The reason for a value that is NULL only where a table's own column is.
INHERITED = ""


def _operands(value: Value) -> Sequence[Value]:
    return [part for part in value.inputs if part.role < JOIN]


def is_total(value: Value) -> bool:
    """Whether it is made from a sum, a count or an average, which a repeated row would distort."""
    return any(
        type(call) in _COUNTS_EACH_ROW and not isinstance(call.this, exp.Distinct)
        for part in reachable([value], _operands)
        if (call := part.node.this if isinstance(part.node, exp.Window) else part.node) is not None
    )


class NullReasons:
    """Why each value may be NULL: an outer join, a function, or `INHERITED`."""

    def __init__(self, outer: Mapping[Value, str]) -> None:
        """`outer` has the columns that stand on an outer join's NULL side, each with that join."""
        self._outer = outer
        self._known: dict[Value, frozenset[str]] = {}

    def of(self, value: Value) -> frozenset[str]:
        for part in postorder([value], lambda one: () if one in self._known else _operands(one)):
            if part not in self._known:
                joins = [self._outer[part]] if part in self._outer else []
                self._known[part] = self._own(part).union(joins)
        return self._known[value]

    def _own(self, value: Value) -> frozenset[str]:
        node = value.node
        parts = [self._known.get(part, frozenset()) for part in _operands(value)]
        if value.origin is not None:
            return frozenset([INHERITED])
        if type(node) in _NEVER_NULL or (type(node) is exp.Coalesce and not (parts and all(parts))):
            return frozenset()
        if type(node) is exp.Coalesce:
            return frozenset.intersection(*parts) or frozenset([INHERITED])
        reasons = frozenset[str]().union(*parts)
        if type(node) is exp.Case and not _is_filled(node.args.get("default")):
            return reasons | {_NO_ELSE}
        return reasons | {_GIVES_NULL[type(node)]} if type(node) in _GIVES_NULL else reasons


def new_reason(old: frozenset[str], new: frozenset[str]) -> str | None:
    """Why a column may newly be NULL. One outer join or function in place of another does not count."""
    if not old:
        return max(new, default=None)
    replaced = {reason in _BY_EXPRESSION for reason in old - new - {INHERITED}}
    gained = new - old - {INHERITED}
    return max((reason for reason in gained if (reason in _BY_EXPRESSION) not in replaced), default=None)


def _is_filled(otherwise: exp.Expr | None) -> bool:
    return otherwise is not None and type(otherwise) is not exp.Null
