"""Binds expressions whose parts play different roles: CASE, windows, subqueries and lambdas."""

from collections.abc import Sequence

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.spelling import column_name, split_name
from callisto_dagster.sql.expressions import functions, objects  # noqa: F401  (`objects` registers handlers)
from callisto_dagster.sql.expressions.binding import (
    bind_all,
    bind_call,
    bind_expression,
    bind_named,
    equality,
    first_filled,
    handles,
    is_null,
    negated,
)
from callisto_dagster.sql.expressions.python_steps import SAME_ROWS, step_read_by
from callisto_dagster.sql.expressions.type_errors import check_types
from callisto_dagster.sql.expressions.values import (
    AGGREGATE,
    ANY_FIELD,
    CARRY,
    COMPUTE,
    CONDITIONAL,
    COPY,
    FILTER,
    SORT,
    WINDOW,
    Value,
    with_role,
)
from callisto_dagster.sql.queries.scope import Scope
from callisto_dagster.sql.queries.table_names import text_of


def _choice(node: exp.Expr, tests: Sequence[Value], results: Sequence[Value], scope: Scope) -> Value:
    check_types(node, results, scope)
    if type(node) in (exp.Case, exp.If):
        fp = results[-1].fp if len(results) > len(tests) else ""
        for test, result in reversed([*zip(tests, results, strict=False)]):
            fp = _branch(test, result.fp, fp)
    else:
        fp = digest(node.key, str(len(tests)), *[value.fp for value in (*tests, *results)])
    return Value(fp, (*results, Value("", tests, CONDITIONAL)), CARRY, functions.common_type(results), node)


def _branch(test: Value, result: str, otherwise: str) -> str:
    """The fingerprint of one WHEN and all after it. One that only replaces a NULL is a COALESCE."""
    if test.fp == is_null(otherwise):
        return first_filled([otherwise, result])
    if test.fp == negated(is_null(result)):
        return first_filled([result, otherwise])
    return digest("case", test.fp, result, otherwise)


def _otherwise(node: exp.Expr | None) -> list[exp.Expr]:
    return [] if node is None or type(node) is exp.Null else [node]


@handles(exp.Case)
def _case(node: exp.Expr, scope: Scope) -> Value:
    branches = node.args["ifs"]
    tests = bind_all([branch.args["this"] for branch in branches], scope)
    if node.args.get("this"):
        subject = bind_expression(node.args["this"], scope)
        tests = [equality(subject, test, None) for test in tests]
    results = [branch.args["true"] for branch in branches] + _otherwise(node.args.get("default"))
    return _choice(node, tests, bind_all(results, scope), scope)


@handles(exp.If, exp.Nvl2)
def _if(node: exp.Expr, scope: Scope) -> Value:
    results = bind_all([node.args["true"], *_otherwise(node.args.get("false"))], scope)
    return _choice(node, [bind_expression(node.this, scope)], results, scope)


@handles(exp.DecodeCase)
def _decode(node: exp.Expr, scope: Scope) -> Value:
    subject, *rest = bind_all(node.expressions, scope)
    default = [rest.pop()] if len(rest) % 2 else []
    return _choice(node, [subject, *rest[::2]], [*rest[1::2], *default], scope)


def _with_modifier(value: Value, steering: Value, node: exp.Expr) -> Value:
    """An aggregate call together with its FILTER, WITHIN GROUP or ORDER BY."""
    role = CARRY if type(node) is exp.Order else AGGREGATE
    return Value(digest(node.key, value.fp, steering.fp), (value, steering), role, value.type, node)


def _within_aggregate(nodes: Sequence[exp.Expr], scope: Scope) -> list[Value]:
    was_inside, scope.in_aggregate = scope.in_aggregate, True
    values = bind_all(nodes, scope)
    scope.in_aggregate = was_inside
    return values


@handles(exp.Filter)
def _filtered(node: exp.Expr, scope: Scope) -> Value:
    test = with_role(CONDITIONAL, _within_aggregate([node.expression], scope))
    return _with_modifier(bind_expression(node.this, scope), test, node)


@handles(exp.WithinGroup)
def _within_group(node: exp.Expr, scope: Scope) -> Value:
    call = bind_expression(node.this, scope)
    keys = _within_aggregate(node.expression.expressions, scope)
    # A percentile is computed from its sort key; a list is only ordered by it.
    ranks = isinstance(node.this, exp.PercentileCont | exp.PercentileDisc | exp.Mode) or not any(
        part.inputs or part.origin for part in call.inputs
    )
    value = _with_modifier(call, with_role(COMPUTE if ranks else SORT, keys), node)
    value.type = "unknown" if ranks else call.type
    scope.aggregates = True
    return value


@handles(exp.Order)
def _ordered_argument(node: exp.Expr, scope: Scope) -> Value:
    keys = with_role(SORT, bind_all(node.expressions, scope))
    return _with_modifier(bind_expression(node.this, scope), keys, node) if node.this else keys


def sort_key(value: Value, ordered: exp.Expr) -> Value:
    flags = [key for key in ("desc", "nulls_first") if ordered.args.get(key)]
    return Value(digest("sort", value.fp, *flags), (value,), COMPUTE, node=ordered)


@handles(exp.Ordered)
def _ordered(node: exp.Expr, scope: Scope) -> Value:
    return sort_key(bind_expression(node.args["this"], scope), node)


def _window_part(node: exp.Expr, key: str, scope: Scope) -> object:
    """A part of a window, which it may inherit from a named one."""
    for _ in range(len(scope.windows) + 1):
        base = node.args.get("alias")
        if node.args.get(key) or base is None or scope.session.name(base) not in scope.windows:
            break
        node = scope.windows[scope.session.name(base)]
    return node.args.get(key)


@handles(exp.Window)
def _window(node: exp.Expr, scope: Scope) -> Value:
    wrappers, call = [], node.args["this"]
    while type(call) in (exp.IgnoreNulls, exp.RespectNulls, exp.Filter, exp.WithinGroup):
        wrappers.append(call)
        call = call.args["this"]
    counts_rows = type(call) is exp.Count and type(call.this) in (exp.Star, exp.Literal)
    value = Value("count", (), type="number") if counts_rows else bind_call(call, scope)
    inputs = [value]
    for wrapper in wrappers:
        extra = bind_all([wrapper.expression], scope) if wrapper.expression else []
        if isinstance(call, exp.PercentileCont | exp.PercentileDisc) and extra:
            extra = [with_role(COMPUTE, extra[0].inputs)]
            inputs.append(extra[0])
        else:
            inputs.append(with_role(CONDITIONAL, extra))
    by, order, frame = (_window_part(node, key, scope) for key in ("partition_by", "order", "spec"))
    partition = bind_all(by, scope) if isinstance(by, list) else []
    sort = bind_all(order.expressions, scope) if isinstance(order, exp.Expr) else []
    sort += [bind_call(frame, scope)] if isinstance(frame, exp.Expr) else []
    fp = digest(
        "window",
        scope.rows,
        "" if order or type(call) in functions.ORDER_BLIND else scope.order,
        str(node.args.get("first")),
        *[wrapper.key for wrapper in wrappers],
        *[part.fp for part in inputs],
        digest(*sorted({part.fp for part in partition})),
        *[part.fp for part in sort],
    )
    scope.windowed = True
    if type(call) is exp.RowNumber:
        scope.ranks.append(frozenset([fp, *(part.fp for part in partition)]))
    role = AGGREGATE if isinstance(call, exp.AggFunc) and type(call) not in functions.PICKS_A_ROW else COMPUTE
    return Value(fp, [*inputs, with_role(WINDOW, [*partition, *sort])], role, value.type, node)


@handles(exp.Select, exp.Subquery)
def _subquery(node: exp.Expr, scope: Scope) -> Value:
    step = step_read_by(node)
    rel = scope.frame.query(node, scope.frame if step else scope.frame.inside(scope))
    values = rel.everything()
    if step and step.alias == SAME_ROWS:
        return Value(values[0].fp, values, COPY, values[0].type, None, values[0].declared)
    # The names count where the row becomes a struct, and the order where the rows become an array.
    names = rel.names if values[1:] else ()
    order = rel.order if isinstance(node.parent, exp.Array) or node.args.get("for_") else ""
    fp = digest("subquery", rel.rows, order, *names, *[value.fp for value in values])
    coarse = values[0].type if len(values) == 1 else "unknown"
    _check_width(node, 0 if rel.unlisted else len(rel.names), scope)
    return Value(fp, [*values, Value("", (rel.control,))], COPY, coarse, node)


def _check_width(node: exp.Expr, width: int, scope: Scope) -> None:
    parent = node.parent
    if width < 2 or scope.session.rules.family in ("", "bigquery", "trino"):
        return
    if isinstance(parent, exp.Alias):
        expected = 1
    elif isinstance(parent, exp.Predicate) and node.arg_key in ("query", "expression"):
        expected = {exp.Column: 1, exp.Tuple: len(parent.this.expressions)}.get(type(parent.this), width)
    else:
        return
    if width != expected:
        scope.session.error(
            "arity", "", f"a subquery gives {width} columns, not {expected}", node, (), "dialect"
        )


@handles(exp.Exists)
def _exists(node: exp.Expr, scope: Scope) -> Value:
    if not isinstance(node.this, exp.Query):
        return bind_call(node, scope)
    rel = scope.frame.query(node.this, scope.frame.inside(scope))
    return Value(digest("exists", rel.rows), (rel.control,), FILTER, "boolean", node)


@handles(*functions.classes("Rand Randn Uuid NextValueFor Seq1 Seq2 Seq4 Seq8 Uniform Normal Randstr Zipf"))
def _drawn(node: exp.Expr, scope: Scope) -> Value:
    value = bind_call(node, scope)
    value.fp = scope.per_row(value.fp)
    return value


@handles(exp.QueryTransform)
def _script_call(node: exp.Expr, scope: Scope) -> Value:
    scope.session.unsupported("transform", "what a TRANSFORM script does is not known", node)
    return bind_call(node, scope)


@handles(exp.PropertyEQ)
def _member(node: exp.Expr, scope: Scope) -> Value:
    inputs = bind_all([node.this, node.expression], scope)
    return Value(digest("member", inputs[0].fp, inputs[1].fp), inputs, COMPUTE, node=node)


@handles(exp.Array)
def _array(node: exp.Expr, scope: Scope) -> Value:
    value = bind_call(node, scope)
    value.role, value.field = CARRY, ANY_FIELD
    return value


def _with_parameters(names: Sequence[exp.Expr], body: Sequence[exp.Expr], scope: Scope) -> list[Value]:
    outer, outer_fps = scope.parameters, [value.fp for value in scope.parameters.values()]
    scope.parameters = outer | {
        scope.session.name(name): Value(digest("parameter", str(len(outer)), str(at), *outer_fps))
        for at, name in enumerate(names)
    }
    values = bind_all(body, scope)
    scope.parameters = outer
    return values


@handles(exp.Lambda)
def _lambda(node: exp.Expr, scope: Scope) -> Value:
    (body,) = _with_parameters(node.expressions, [node.this], scope)
    return Value(digest("lambda", body.fp), (body,), COMPUTE, node=node)


@handles(exp.Comprehension)
def _comprehension(node: exp.Expr, scope: Scope) -> Value:
    names, body = (
        [node.args[key] for key in keys if node.args.get(key)]
        for keys in (("expression", "position"), ("this", "condition"))
    )
    inputs = [bind_expression(node.args["iterator"], scope), *_with_parameters(names, body, scope)]
    return Value(digest("comprehension", *[value.fp for value in inputs]), inputs, COMPUTE, node=node)


def identifier_parts(node: exp.Expr, scope: Scope) -> list[str] | None:
    """The name inside IDENTIFIER(...), if it can be known."""
    argument = node.this if isinstance(node, exp.DynamicIdentifier) else next(iter(node.expressions), None)
    text = text_of(argument, scope.session) if argument else None
    return [column_name(*part, scope.session.dialect) for part in split_name(text or "")] or None


def is_identifier_call(node: exp.Expr) -> bool:
    if type(node) is exp.Anonymous:
        return node.name.lower() == "identifier"
    return type(node) is exp.DynamicIdentifier and not node.expressions


@handles(exp.DynamicIdentifier, exp.Anonymous)
def _maybe_identifier(node: exp.Expr, scope: Scope) -> Value:
    if not is_identifier_call(node):
        return bind_call(node, scope)
    if parts := identifier_parts(node, scope):
        return bind_named(parts, scope, node)
    scope.session.unsupported("", "a column's name is only known when the statement runs", node)
    return bind_call(node, scope)
