"""Binds one SELECT, clause by clause in the order in which an engine applies them."""

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.binding import bind_expression
from callisto_dagster.sql.expressions.columns import field_of, whole_row
from callisto_dagster.sql.expressions.constructs import sort_key
from callisto_dagster.sql.expressions.structs import field_names
from callisto_dagster.sql.expressions.values import (
    COMPUTE,
    FILTER,
    GROUP_BY,
    JOIN,
    MAX_KEYS,
    ONE_ROW,
    SORT,
    Rel,
    Unlisted,
    Value,
    tagged,
)
from callisto_dagster.sql.parser.leftovers import tree_digest
from callisto_dagster.sql.queries.conditions import (
    apply_filter,
    bind_tests,
    describe,
    filter_by,
    passed_tests,
)
from callisto_dagster.sql.queries.earlier_steps import visible_inputs
from callisto_dagster.sql.queries.grouping import apply_grouping, bind_key, check_grouped, collapse
from callisto_dagster.sql.queries.joins import FromClause, rel_of_scope
from callisto_dagster.sql.queries.pivots import match_recognize
from callisto_dagster.sql.queries.scope import BindContext, Input, Scope
from callisto_dagster.sql.queries.select_list import SelectList
from callisto_dagster.sql.queries.stars import check_named
from callisto_dagster.sql.records import UnlistedColumns

_SHARES = ("percent", "with_ties")


def bind_select(node: exp.Expr, frame: BindContext, source: exp.Expr | None = None) -> Rel:
    """`source` stands in for a missing FROM clause."""
    args = node.args
    scope = Scope(frame)
    items = SelectList(args.get("expressions") or [], scope)
    for window in args.get("windows") or ():
        scope.windows[scope.session.name(window.this)] = window
    _bind_from(node, scope, args["from_"].args["this"] if args.get("from_") else source)
    items.stage = "where"
    for key in ("prewhere", "where"):
        if key in args:
            apply_filter(args[key], scope)
    if scope.session.study:
        scope.session.study.filtered(node, scope)
    if (scope.aggregates or scope.windowed) and scope.frame.outer is None and scope.session.rules.family:
        message = "an aggregate or a window cannot stand in WHERE or ON"
        scope.session.error(
            "misplaced_aggregate", "", message, args.get("where") or node, scope.tables(scope.inputs)
        )
    subtotals = apply_grouping(args["group"], items) if args.get("group") else False
    rel, order = _project(node, items)
    if subtotals:
        # Subtotal rows have NULL for their keys, so each column differs from its input.
        rel.values = [tagged(value, scope.rows) for value in rel.values]
    _finish(node, items, rel, order)
    rel.inputs = visible_inputs(node, scope)
    if scope.session.study:
        scope.session.study.selected(scope)
    scope.aliases = None  # or the two would keep each other alive
    return rel


def _bind_from(node: exp.Expr, scope: Scope, first: exp.Expr | None) -> None:
    args = node.args
    clause = FromClause(scope)
    joins = args.get("joins") or []
    laterals = args.get("laterals") or []
    if first is None and laterals:
        first, *laterals = laterals
    if first is not None:
        # sqlglot lists LATERAL VIEWs apart from joins, and a join's condition may use one.
        later = (
            sorted([*joins, *laterals], key=scope.session.place) if joins and laterals else joins or laterals
        )
        clause.bind(first, later)
    if args.get("match"):
        alias = scope.inputs[0].alias if scope.inputs else None
        clause.replace_all(match_recognize(args["match"], Input(rel_of_scope(scope), alias), scope))
    for key in ("connect", "sample"):
        if args.get(key):
            value = bind_expression(args[key], scope)
            scope.rows, scope.keys = digest(scope.rows, value.fp), []
            scope.controls.append(Value("", (value,), JOIN))


def _project(node: exp.Expr, items: SelectList) -> tuple[Rel, list[Value]]:
    """HAVING, the select list and QUALIFY. Also binds the keys of ORDER BY."""
    scope, args = items.scope, node.args
    items.stage = "late"
    rel = items.result() if items.grouped_by is None else None
    if rel and scope.aggregates:
        items.grouped_by = set()
    having = bind_tests(args["having"].this, scope) if args.get("having") else []
    if rel and scope.aggregates:  # one group of all the rows
        items.grouped_by, scope.rows_aggregated = set(), scope.rows
        scope.rows, scope.scans, scope.keys = ONE_ROW, frozenset(), [frozenset()]
    if having:
        filter_by(having, scope, "having")
    rel = rel or items.result()
    tests = bind_tests(args["qualify"].this, scope) if args.get("qualify") else []
    order = bind_order(args["order"], items, rel) if args.get("order") else []
    if items.grouped_by is not None and items.has_known_places and scope.session.rules.checks_grouping:
        check_grouped([*rel.values, *having, *tests, *order], items)
    scope.keys = [*scope.keys, *scope.ranks][:MAX_KEYS] if scope.ranks else scope.keys
    if tests:
        filter_by(tests, scope, "qualify")
    if scope.generators:
        scope.rows, scope.keys = digest(scope.rows, *sorted({value.fp for value in scope.generators})), []
        scope.add_scans(*[digest(value.fp) for value in scope.generators])
        scope.controls.append(Value("", scope.generators, JOIN))
    return rel, order


def _finish(node: exp.Expr, items: SelectList, rel: Rel, order: list[Value]) -> None:
    """DISTINCT, ORDER BY and LIMIT."""
    scope, args = items.scope, node.args
    if args.get("exclude"):
        _exclude(args["exclude"], rel, scope)
    if order:
        scope.order = digest(*[key.fp for key in order])
    if distinct := args.get("distinct"):
        _apply_distinct(distinct, items, rel, order)
    if order or args.get("limit") or args.get("offset"):
        apply_limit(node, scope, order)
    rel.rows, rel.join_chain = scope.scanned_rows(), scope.join_chain
    rel.keys, rel.order, rel.passed = scope.keys, scope.order, passed_tests(node, scope)
    rel.control = Value("", scope.controls)
    if args.get("for_") or args.get("kind") == "STRUCT":
        _pack(node, rel)
    elif args.get("kind") == "VALUE" and len(rel.values) == 1 and _is_a_table(node):
        _unpack(rel)


def _exclude(nodes: list[exp.Expr], rel: Rel, scope: Scope) -> None:
    """Redshift's EXCLUDE applies to the whole select list."""
    names = {scope.session.name(node): node for node in nodes}
    for name, node in names.items():
        check_named(name, node, rel, scope, scope.inputs)
    kept = rel.without(set(names))
    rel.names, rel.values, rel.unlisted, rel.positions = kept.names, kept.values, kept.unlisted, None


def _is_a_table(node: exp.Expr) -> bool:
    parent = node.parent
    if isinstance(parent, exp.Subquery):
        return isinstance(parent.parent, exp.From | exp.Join | exp.Create)
    return not isinstance(parent, exp.Array)


def _unpack(rel: Rel) -> None:
    """BigQuery's SELECT AS VALUE of a struct gives its fields as columns."""
    (row,) = rel.values
    names = field_names(row)
    rel.names, rel.values, rel.positions = names, [field_of(row, [name]) for name in names], None
    rel.unlisted = () if names else (Unlisted(UnlistedColumns(None, row.fp), row),)
    rel.element = row


def _pack(node: exp.Expr, rel: Rel) -> None:
    """BigQuery's SELECT AS STRUCT in an expression, and T-SQL's FOR XML and FOR JSON, give one column."""
    if not node.args.get("for_") and _is_a_table(node):
        return
    row = whole_row(rel.names, rel.everything(), None)
    if clause := node.args.get("for_"):
        row = Value(digest(row.fp, rel.rows, rel.order, tree_digest(clause)), (row,), COMPUTE, "text")
    rel.names, rel.values, rel.unlisted, rel.positions = ["_col0"], [row], (), None


def _output_key(node: exp.Expr, items: SelectList, rel: Rel) -> Value:
    """In ORDER BY and DISTINCT ON, a bare name means the result's column before any other."""
    if type(node) is exp.Column and not node.args.get("table"):
        name = items.scope.session.name(node)
        if name in rel.index():
            return rel.values[rel.names.index(name)]
    return bind_key(node, items)[0]


def bind_order(order: exp.Expr, items: SelectList, rel: Rel) -> list[Value]:
    keys = []
    for ordered in order.expressions:
        this = ordered.args["this"]
        by_all = (
            type(this) in (exp.Var, exp.Column) and this.name.upper() == "ALL" and "all" not in rel.index()
        )
        values = rel.everything() if by_all else [_output_key(this, items, rel)]
        keys += [sort_key(value, ordered) for value in values]
    return keys


def _apply_distinct(distinct: exp.Expr, items: SelectList, rel: Rel, order: list[Value]) -> None:
    scope = items.scope
    on = distinct.args.get("on")
    nodes = (on.expressions if isinstance(on, exp.Tuple) else [on.unnest()]) if on else []
    keys = [_output_key(key, items, rel) for key in nodes] if on else rel.everything()
    if scope.session.study and scope.session.study.skips("distinct", distinct, nodes, scope):
        return
    if on:
        fps = frozenset(key.fp for key in keys)
        scope.rows, scope.keys = digest("first of", scope.rows, scope.order, *sorted(fps)), [fps]
        scope.controls += [Value("", keys, GROUP_BY), Value("", order, SORT)]
    else:
        collapse(scope, keys)
    if scope.session.explain:
        describe(scope.session, "distinct", "DISTINCT ON" if on else "DISTINCT", nodes, keys, distinct)


def _count_of(bound: exp.Expr) -> exp.Expr:
    """The number in LIMIT, TOP, FETCH or OFFSET; the whole clause where it says more than that."""
    args = bound.args
    options = args.get("limit_options")
    if args.get("expressions") or args.get("offset") or (options and any(map(options.args.get, _SHARES))):
        return bound
    return args.get("expression") or args.get("count") or bound


def apply_limit(node: exp.Expr, scope: Scope, order: list[Value]) -> None:
    """ORDER BY decides rows only with a limit. Without one it is a source of the statement's own result."""
    limit, offset = node.args.get("limit"), node.args.get("offset")
    if not (limit or offset):
        if order and not node.find_ancestor(exp.CTE, exp.From, exp.Join, exp.Where, exp.Condition):
            scope.controls.append(Value("", order, SORT))
        return
    bounds = [bound for bound in (limit, offset) if bound]
    if scope.session.study and scope.session.study.skips("limit", bounds[0], bounds, scope):
        return
    values = [bind_expression(_count_of(bound), scope) for bound in bounds]
    fps = [value.fp for value in values]
    scope.rows = digest("limit" if limit else "offset", scope.rows, scope.order, *fps)
    scope.controls += [Value("", order, SORT), Value("", values, FILTER)]
    if limit and type(values[0].node) is exp.Literal and values[0].node.name == "1":
        scope.keys = [frozenset()]
    if scope.session.explain:
        nodes = [*([node.args["order"]] if order else []), *bounds]
        describe(scope.session, "limit", "", nodes, order, bounds[0])
