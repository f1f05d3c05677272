"""Binds GROUP BY and DISTINCT, whose keys decide which rows exist."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.binding import bind_expression
from callisto_dagster.sql.expressions.fetched import is_placeholder
from callisto_dagster.sql.expressions.functions import classes
from callisto_dagster.sql.expressions.values import AGGREGATE, GROUP_BY, OUTER, Value
from callisto_dagster.sql.queries.conditions import describe, is_computed_later, is_constant, is_deterministic
from callisto_dagster.sql.queries.scope import Input, Scope
from callisto_dagster.sql.queries.select_list import SelectList
from callisto_dagster.sql.records.scans import GROUPED

_SETS = (exp.Rollup, exp.Cube, exp.GroupingSets, exp.Tuple)
_OPAQUE = classes("Anonymous Any Dot Grouping Exists Subquery Select Union Except Intersect")
Keyed = tuple[Value, exp.Expr]


def bind_key(node: exp.Expr, items: SelectList) -> Keyed:
    """A key of GROUP BY or ORDER BY, where a number is a position in the select list."""
    scope = items.scope
    if type(node) is exp.Literal and not node.args["is_string"] and node.name.isdecimal():
        if found := items.at_position(int(node.name)):
            return found
        message = f"the select list has no column number {node.name}"
        scope.session.error("arity", "", message, node, scope.tables(scope.inputs))
    value = bind_expression(node, scope)
    if scope.session.explain and type(node) is exp.Column:
        node = next((item.node.unalias() for item in items.items if item.value is value), node)
    return value, node


def _essential(keys: Sequence[Value], given: frozenset[str], scope: Scope) -> frozenset[str]:
    """The keys that do not follow from the others, as a constant does, or a customer's name from its id."""
    scope.index_stars()
    identified: dict[Input, frozenset[str]] = {}
    for source in scope.inputs:
        if source.rel.keys and not source.partial_keys:
            covered = [key for key in source.unique_keys() if key <= given]
            identified.update({source: covered[0]} if covered else {})
    anchors = {fp for key in identified.values() for fp in key}

    def follows(key: Value) -> bool:
        pending, seen = [key], set()
        while pending:
            part = pending.pop()
            owner = scope.owners.get(part)
            if (
                part in seen
                or (owner and owner[0] in identified)
                or (part.fp in given and part.fp != key.fp and owner)
            ):
                continue
            if (owner and not is_constant(part)) or not is_deterministic(part):
                return False
            seen.add(part)
            pending += part.inputs
        return True

    return frozenset([key.fp for key in keys if key.fp in anchors or not follows(key)])


def collapse(scope: Scope, keys: Sequence[Value]) -> None:
    """Leaves one row for each combination of the keys. Rows that they already tell apart stay as they are."""
    scope.controls.append(Value("", keys, GROUP_BY))
    given = frozenset([key.fp for key in keys])
    if not any(key <= given for key in scope.keys):
        fps = _essential(keys, given, scope)
        with scope.session.study.carrying_mark(scope) if scope.session.study else nullcontext():
            scope.rows, scope.keys = digest("group", scope.rows, *sorted(fps)), [fps]
            scope.add_scans(GROUPED)


def _structure(node: exp.Expr, items: SelectList, keys: list[Keyed]) -> str:
    """Fingerprint of ROLLUP, CUBE or GROUPING SETS; their keys are added to `keys`."""
    if type(node) in _SETS:
        return digest(node.key, *[_structure(part, items, keys) for part in node.expressions])
    keys.append(bind_key(node.unnest(), items))
    return keys[-1][0].fp


def _refuse_aggregates(keys: Sequence[Keyed], scope: Scope) -> None:
    scope.index_stars()
    for value, node in keys:
        if is_computed_later(value, scope):
            message = f"an aggregate or a window cannot be a grouping key: {scope.session.words.of(node)}"
            scope.session.error("misplaced_aggregate", "", message, node, scope.tables(scope.inputs))


def apply_grouping(group: exp.Expr, items: SelectList) -> bool:
    """Returns whether there are subtotals, which blank the keys in some rows."""
    scope = items.scope
    items.stage, scope.rows_aggregated = "group", scope.rows
    nodes = [
        *group.expressions,
        *(n for key in ("grouping_sets", "cube", "rollup") for n in group.args.get(key) or ()),
    ]
    if len(nodes) == 1 and type(nodes[0]) is exp.Tuple and nodes[0].expressions:
        nodes = nodes[0].expressions
    keys: list[Keyed] = []
    shapes = [_structure(node, items, keys) for node in nodes]
    if (scope.aggregates or scope.windowed) and items.has_known_places:
        _refuse_aggregates(keys, scope)
    if group.args.get("all") and not nodes:
        selected = list(items.each())
        scope.index_stars()
        keys = [(value, node) for value, node in selected if not is_computed_later(value, scope)]
        items.forget()  # a window was bound against the rows before grouping
        scope.ranks, scope.generators = [], []
        if all(is_constant(value) for value, _ in keys):
            scope.rows_aggregated = None
            return False
    values = [value for value, _ in keys]
    subtotals = any(type(node) in _SETS for node in nodes) or bool(group.args.get("totals"))
    if subtotals:
        scope.rows, scope.keys = digest("sets", scope.rows, str(group.args.get("all") is False), *shapes), []
        scope.controls.append(Value("", values, GROUP_BY))
    else:
        collapse(scope, values)
    # Where grouping changes no rows, an aggregate must still differ from one over all of them.
    scope.rows_aggregated = digest(scope.rows_aggregated, scope.rows)
    items.grouped_by = {value.fp for value in values}
    if scope.session.study:
        scope.session.study.grouped(group, [node for _, node in keys], scope)
    if scope.session.explain:
        describe(scope.session, "grouping", "GROUP BY", [node for _, node in keys], values, group)
    return subtotals


def check_grouped(values: Iterable[Value], items: SelectList) -> None:
    """Reports columns that are selected next to aggregates without being grouped."""
    scope, session = items.scope, items.scope.session
    if any(source.rel.unlisted for source in scope.inputs) and len(scope.inputs) > 1:
        return  # two spellings of one column may have bound differently
    keys = items.grouped_by or set()
    scope.index_stars()
    columns = scope.owners
    # Postgres accepts any column of a table whose primary key is grouped, and we do not know the keys.
    grouped = (columns[value][0] for value in columns if value.fp in keys)
    excused = {source for source in grouped if source.rel.table} if session.dialect == "postgres" else set()
    pending, seen = [value for value in values if value.fp not in keys], set()
    while pending:
        value = pending.pop()
        if value.fp in keys or value in seen:
            continue
        seen.add(value)
        if value not in columns:
            if not (_may_aggregate(value) or _is_from_outside(value) or is_placeholder(value, session)):
                pending += value.inputs
            continue
        source, node = columns[value]
        if source in excused:
            continue
        name = session.name(node) if type(node) is exp.Column else ""
        if session.dialect == "duckdb" or not (is_constant(value) or items.is_alias(name)):
            message = f"column {name or 'of *'} is neither grouped nor aggregated"
            session.error("ungrouped_column", name, message, node, scope.tables([source]))


def _is_from_outside(value: Value) -> bool:
    """A column of an outer query is a constant here, even where this query reads the same table."""
    return len(value.inputs) == 1 and value.node is None and value.fp == digest(OUTER, value.inputs[0].fp)


def _may_aggregate(value: Value) -> bool:
    cls = type(value.node)
    return cls in _OPAQUE or (value.role == AGGREGATE and cls is not exp.Window)
