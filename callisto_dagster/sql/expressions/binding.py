"""Binds one expression to a value: its inputs, its type, and a fingerprint that ignores layout."""

from collections.abc import Callable, Sequence
from functools import reduce

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest, marked, narrowed
from callisto_dagster.sql.expressions import functions, treatments
from callisto_dagster.sql.expressions.columns import (
    bind_column,
    find,
    plain_column,
    read_field,
    record,
    resolve,
    resolve_dotted,
    whole_row,
)
from callisto_dagster.sql.expressions.fetched import fetched_text, is_fetched
from callisto_dagster.sql.expressions.members import as_members, members_of
from callisto_dagster.sql.expressions.python_steps import in_python_step
from callisto_dagster.sql.expressions.type_errors import CHECKED, check_types
from callisto_dagster.sql.expressions.values import AGGREGATE, ANY_FIELD, CARRY, COMPUTE, Value, tagged
from callisto_dagster.sql.queries.scope import Scope
from callisto_dagster.sql.queries.stars import expand_star
from callisto_dagster.sql.records.datatypes import plainest_name
from callisto_dagster.sql.routines.calls import bind_function

Handler = Callable[[exp.Expr, Scope], Value]

HANDLERS: dict[type, Handler] = {}
# Flags that only record which of two equal spellings was used.
_SPELLING_FLAGS = frozenset({"is_nvl", "big_int", "requires_json", "is_string_literal"})
_SWAPPED: dict[type, str] = {exp.GT: "lt", exp.GTE: "lte"}
_SYMMETRIC = frozenset({exp.NullSafeEQ, exp.NullSafeNEQ})
# Elsewhere CONCAT skips a NULL, or `||` means OR.
_CONCAT_IS_PIPES = ("snowflake", "bigquery", "spark", "databricks", "trino")


def bind_expression(node: exp.Expr, scope: Scope) -> Value:
    cls = type(node)
    if cls is exp.Column and (value := plain_column(node, scope)) is not None:
        return value
    handler = HANDLERS.get(cls)
    if handler is None:
        handler = HANDLERS[cls] = _handler_for(cls)
    return handler(node, scope)


def bind_all(nodes: Sequence[exp.Expr], scope: Scope) -> list[Value]:
    return [bind_expression(node, scope) for node in nodes]


def handles(*classes: type) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(classes, handler))
        return handler

    return register


def _handler_for(cls: type) -> Handler:
    if issubclass(cls, exp.AggFunc):
        return bind_aggregate
    return HANDLERS[exp.Select] if issubclass(cls, exp.Query) else bind_call


def conjuncts(node: exp.Expr, joiner: type = exp.And) -> list[exp.Expr]:
    found, pending = [], [node]
    while pending:
        part = pending.pop()
        cls = type(part)
        if cls is joiner:
            args = part.args
            pending += (args["expression"], args["this"])
        elif cls is exp.Paren:
            pending.append(part.args["this"])
        else:
            found.append(part)
    return found


def bind_call(node: exp.Expr, scope: Scope) -> Value:
    """Any function or operator that has no rule of its own."""
    cls = type(node)
    if cls is exp.Anonymous and (result := bind_function(node, scope, bind_expression)):
        return result
    parts = [node.key]
    inputs = []
    args = node.args
    for key in sorted(args) if len(args) > 1 else args:
        arg = args[key]
        if arg is None or arg is False or key in _SPELLING_FLAGS:
            continue
        for item in arg if type(arg) is list else (arg,):
            if isinstance(item, exp.Expr):
                value = bind_expression(item, scope)
                inputs.append(value)
                parts += (key, value.fp)
            else:
                parts += (key, repr(item).lower())
    name = node.name.lower() if cls is exp.Anonymous else ""
    if name:
        parts.append("")  # Stored fingerprints were made with this part.
    role = CARRY if cls in functions.KEEP_FIELDS else COMPUTE
    value = Value(digest(*parts), inputs, role, functions.result_type(node, inputs), node)
    if cls in functions.NOTABLE or name:
        _mark(value, cls, name, scope)
    if cls in CHECKED:
        check_types(node, inputs, scope)
    return value


def _mark(value: Value, cls: type, name: str, scope: Scope) -> None:
    value.treatment = treatments.by_name(name) if name else treatments.BY_CLASS.get(cls, "plain")
    if cls in functions.GENERATORS or (name and functions.GENERATOR_NAMES.fullmatch(name)):
        scope.generators.append(value)


def bind_aggregate(node: exp.Expr, scope: Scope) -> Value:
    if scope.session.dialect == "sqlite" and type(node) in (exp.Max, exp.Min) and node.expressions:
        return bind_call(node, scope)
    was_inside, scope.in_aggregate = scope.in_aggregate, True
    if type(node) is exp.Count and type(node.this) in (exp.Star, exp.Literal, type(None)):
        value = Value("count", (), AGGREGATE, "number", node)
    else:
        value = bind_call(node, scope)
    scope.in_aggregate = was_inside
    scope.aggregates = True
    order = "" if type(node) in functions.ORDER_BLIND else scope.order
    value.fp = digest(value.fp, scope.rows_aggregated or scope.rows, order)
    value.role = AGGREGATE
    if type(node) is exp.ArrayAgg:
        value.field = ANY_FIELD
    return value


@handles(exp.Column)
def _column(node: exp.Expr, scope: Scope) -> Value:
    this = node.args["this"]
    if type(this) is exp.Identifier:
        return bind_column(node, scope)
    if type(this) is exp.Star:
        return _star(node, scope)
    if isinstance(this, exp.Parameter) and this.name.isdecimal():
        return _positional(int(this.name), scope, node, node.args.get("table"))
    return bind_expression(this, scope)


@handles(exp.Star, exp.Columns)
def _star(node: exp.Expr, scope: Scope) -> Value:
    if type(node) is exp.Columns and scope.each_column is not None:
        return scope.each_column
    rel = expand_star(node, scope, bind_expression)
    return whole_row(rel.names, rel.everything(), node)


def _positional(number: int, scope: Scope, node: exp.Expr, table: exp.Expr | None = None) -> Value:
    """`$2` or `#2`: a file's field, or a table's second column."""
    inputs = scope.by_alias.get(scope.session.name(table), []) if table else scope.inputs
    ahead = number
    for source in inputs:
        if ahead <= source.rel.placed():
            return source.with_tags(source.rel.values[ahead - 1])
        if value := source.rel.unlisted_value(f"${ahead}"):
            value.fp = digest(value.fp, source.rel.layout())
            return source.with_tags(value)
        ahead -= len(source.rel.names)
    if not inputs and scope.frame.outer:
        return _positional(number, scope.frame.outer, node, table)
    if inputs:
        message = f"there is no column number {number}"
        scope.session.error("unknown_column", f"${number}", message, node, scope.tables(inputs))
    return Value(digest("position", str(number)))


@handles(exp.PositionalColumn)
def _numbered(node: exp.Expr, scope: Scope) -> Value:
    return _positional(int(node.name), scope, node)


@handles(exp.Parameter, exp.Placeholder, exp.SessionParameter)
def _parameter(node: exp.Expr, scope: Scope) -> Value:
    name = node.name.lower()
    if name.isdecimal() and type(node) is exp.Parameter and scope.session.dialect == "snowflake":
        return _positional(int(name), scope, node)
    if type(node) is exp.Placeholder and name == "?":
        name = f"? {scope.session.marker_number(node)}"
    elif node.expression:  # Hive's ${namespace:name}
        name = node.expression.name.lower()
    value = scope.session.variable(name)
    if value is None and _must_be_declared(name, node, scope):
        scope.session.error("unknown_column", f":{name}", f"variable {name} is not declared", node)
    return value or Value(digest("marker", name), (), COMPUTE, node=node)


def _must_be_declared(name: str, node: exp.Expr, scope: Scope) -> bool:
    session = scope.session
    is_named = type(node) is exp.Placeholder and name[:1].isalpha() and not name.startswith("sql")
    is_scripted = session.dialect == "snowflake" and session.flow.is_routine and len(session.calling) == 1
    return is_named and is_scripted


@handles(exp.Literal)
def _literal(node: exp.Expr, scope: Scope) -> Value:
    args = node.args
    if args["is_string"]:
        if scope.session.fetched and is_fetched(args["this"], scope.session):
            return fetched_text(args["this"], node, scope.session)
        return Value(marked("text", repr(args["this"])), (), COMPUTE, "text", node)
    return Value(marked("number", args["this"]), (), COMPUTE, "number", node)


@handles(exp.National, exp.RawString, exp.ByteString, exp.UnicodeString, exp.Heredoc, exp.JSONPathKey)
def _other_string(node: exp.Expr, scope: Scope) -> Value:
    if type(node) is exp.RawString:
        return Value(marked("text", repr(node.this)), (), COMPUTE, node=node)
    text = repr([str(arg) for arg in node.args.values() if arg])
    return Value(digest(node.key, text), (), COMPUTE, node=node)


@handles(exp.Identifier)
def _identifier(node: exp.Expr, scope: Scope) -> Value:
    """sqlglot leaves a lambda's parameters as bare identifiers."""
    name = scope.session.name(node)
    if scope.upsert_row and isinstance(node.parent, exp.Anonymous) and name in scope.upsert_row:
        return scope.upsert_row[name]
    return scope.parameters.get(name) or Value(digest("name", name), (), COMPUTE, node=node)


@handles(exp.Alias)
def _alias(node: exp.Expr, scope: Scope) -> Value:
    """As a function's argument, the name may end up in the result, as with XMLFOREST."""
    value = bind_expression(node.args["this"], scope)
    is_argument = isinstance(node.parent, exp.Func) and type(node.parent) is not exp.Struct
    return tagged(value, scope.session.name(node.args["alias"])) if is_argument else value


@handles(exp.Paren, exp.Where)
def _wrapper(node: exp.Expr, scope: Scope) -> Value:
    return bind_expression(node.args["this"], scope)


@handles(exp.And, exp.Or)
def _connector(node: exp.Expr, scope: Scope) -> Value:
    inputs = [bind_expression(part, scope) for part in conjuncts(node, type(node))]
    fps = [value.fp for value in inputs]
    return Value(narrowed(*fps) if type(node) is exp.And else _any_of(fps), inputs, COMPUTE, "boolean", node)


def _any_of(fps: list[str]) -> str:
    return digest("or", *sorted(fps)) if len(fps) > 1 else fps[0]


def _either_way(key: str, left: str, right: str) -> str:
    return marked(key, left + right if left < right else right + left)


def equality(left: Value, right: Value, node: exp.Expr | None) -> Value:
    return Value(_either_way("eq", left.fp, right.fp), (left, right), COMPUTE, "boolean", node)


@handles(exp.Between)
def _between(node: exp.Expr, scope: Scope) -> Value:
    if node.args.get("symmetric"):
        return bind_call(node, scope)
    high, low, value = inputs = [bind_expression(node.args[key], scope) for key in ("high", "low", "this")]
    check_types(node, inputs, scope)
    fp = narrowed(digest("lte", low.fp, value.fp), digest("lte", value.fp, high.fp))
    return Value(fp, inputs, COMPUTE, "boolean", node)


@handles(exp.Not)
def _negation(node: exp.Expr, scope: Scope) -> Value:
    test = bind_expression(node.args["this"], scope)
    return Value(negated(test.fp), (test,), COMPUTE, "boolean", node)


def negated(fp: str) -> str:
    return marked("not", fp)


def is_null(fp: str) -> str:
    return marked("is null", fp)


@handles(exp.Is)
def _is(node: exp.Expr, scope: Scope) -> Value:
    if type(node.args["expression"]) is not exp.Null:
        return bind_call(node, scope)
    value = bind_expression(node.args["this"], scope)
    fp = is_null(value.fp)
    return Value(negated(fp) if node.args.get("negate") else fp, (value,), COMPUTE, "boolean", node)


def first_filled(fps: Sequence[str]) -> str:
    """The fingerprint of COALESCE, the same however it is nested to the right."""
    return reduce(lambda later, fp: digest("coalesce", fp, later), reversed(fps))


@handles(exp.Coalesce)
def _coalesce(node: exp.Expr, scope: Scope) -> Value:
    value = bind_call(node, scope)
    if not node.args.get("is_null"):  # T-SQL's ISNULL cuts its result to the first argument's type
        *later, first = [part.fp for part in value.inputs]
        value.fp = first_filled([first, *later])
    return value


@handles(exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.GT, exp.GTE, exp.LT, exp.LTE)
def _comparison(node: exp.Expr, scope: Scope) -> Value:
    cls = type(node)
    args = node.args
    left = bind_expression(args["this"], scope)
    right = bind_expression(args["expression"], scope)
    if left.type != right.type:
        check_types(node, (left, right), scope)
    if cls is exp.EQ:
        fp = _either_way("eq", left.fp, right.fp)
    elif cls is exp.NEQ:
        fp = negated(_either_way("eq", left.fp, right.fp))
    elif cls in _SYMMETRIC:
        fp = _either_way(node.key, left.fp, right.fp)
    elif cls in _SWAPPED:
        fp = digest(_SWAPPED[cls], right.fp, left.fp)
    else:
        fp = digest(node.key, left.fp, right.fp)
    return Value(fp, (left, right), COMPUTE, "boolean", node)


_ARITHMETIC = functions.classes("Add Sub Mul Div Mod DPipe BitwiseOr BitwiseAnd")


@handles(*_ARITHMETIC)
def _arithmetic(node: exp.Expr, scope: Scope) -> Value:
    """Loops down the left operand instead of recursing, since generated SQL chains thousands of operators."""
    chain = []
    while type(node) in _ARITHMETIC:
        chain.append(node)
        node = node.args["this"]
    left = bind_expression(node, scope)
    for step in reversed(chain):
        right = bind_expression(step.args["expression"], scope)
        cls = type(step)
        numbers = left.type == right.type == "number"
        if not numbers:
            check_types(step, (left, right), scope)
        # `+` also joins strings in T-SQL, Redshift and Python, so there the order of its operands matters.
        commutes = cls is exp.Mul or (
            cls is exp.Add
            and scope.session.dialect not in ("tsql", "fabric", "redshift")
            and ("number" in (left.type, right.type) or not in_python_step(chain[0]))
        )
        fps = (right.fp, left.fp) if commutes and left.fp > right.fp else (left.fp, right.fp)
        coarse = "number" if numbers and cls is not exp.DPipe else functions.operator_type(cls, left, right)
        left = Value(digest(step.key, *fps), (left, right), COMPUTE, coarse, step)
    return left


@handles(exp.Concat)
def _concatenation(node: exp.Expr, scope: Scope) -> Value:
    value = bind_call(node, scope)
    if scope.session.dialect in _CONCAT_IS_PIPES and value.inputs[1:]:
        value.fp = reduce(lambda left, right: digest("dpipe", left, right), [v.fp for v in value.inputs])
    return value


@handles(exp.In)
def _membership(node: exp.Expr, scope: Scope) -> Value:
    if not node.args.get("expressions"):
        return bind_call(node, scope)
    value = bind_expression(node.args["this"], scope)
    items = bind_all(node.args["expressions"], scope)
    fp = _any_of([_either_way("eq", value.fp, item) for item in {item.fp for item in items}])
    return Value(fp, (value, *items), COMPUTE, "boolean", node)


@handles(exp.Table)
def _table_argument(node: exp.Expr, scope: Scope) -> Value:
    rel = scope.frame.query(node, scope.frame)
    return Value(rel.layout(), (*rel.everything(), rel.control), COMPUTE, node=node)


@handles(exp.DataType)
def _type_name(node: exp.Expr, scope: Scope) -> Value:
    return Value(digest("type", functions.type_of(node)[1] or ""), (), COMPUTE, node=node)


@handles(exp.Cast, exp.TryCast)
def _cast(node: exp.Expr, scope: Scope) -> Value:
    args = node.args
    value = bind_expression(args["this"], scope)
    coarse, written = functions.type_of(args["to"])
    declared = plainest_name(written, scope.session.dialect)
    extras = [bind_expression(args[key], scope) for key in ("format", "default") if args.get(key)]
    fp = digest(
        node.key + "?" * bool(args.get("safe")), value.fp, declared or "", *[extra.fp for extra in extras]
    )
    if not extras and functions.is_same_type(value.declared, written, scope.session.dialect):
        fp, declared = value.fp, value.declared
    members = as_members(fp, members_of(value)) if (declared or "").upper() in ("VARIANT", "OBJECT") else None
    return Value(fp, (value, *extras), CARRY, coarse, node, declared, members=members)


@handles(exp.Dot)
def _dot(node: exp.Expr, scope: Scope) -> Value:
    base, member = node.this, node.expression
    session = scope.session
    if isinstance(member, exp.Identifier):
        if type(base) is exp.Column and base.args.get("catalog"):
            return resolve_dotted([*map(session.name, base.parts), session.name(member)], scope, node)
        return read_field(bind_expression(base, scope), [session.name(member)], node, scope)
    if isinstance(member, exp.Star):
        return bind_expression(base, scope)
    if type(member) is exp.Anonymous and (result := bind_function(member, scope, bind_expression)):
        return result
    # DuckDB's `name.lower()`; elsewhere the name is a function's schema.
    receiver = None
    if session.dialect == "duckdb" and isinstance(base, exp.Identifier):
        receiver = find(session.name(base), scope, base)
    elif session.dialect == "duckdb" and all(type(part) is exp.Identifier for part in base.flatten()):
        parts = [session.name(part) for part in base.flatten()]
        receiver = resolve_dotted(parts, scope, base) if parts and parts[0] in scope.by_alias else None
    inputs = (receiver or bind_expression(base, scope), bind_expression(member, scope))
    return Value(digest("dot", inputs[0].fp, inputs[1].fp), inputs, COMPUTE, node=node)


def bind_named(parts: Sequence[str], scope: Scope, node: exp.Expr) -> Value:
    value = resolve_dotted(parts, scope, node) if parts[1:] else resolve(parts[0], scope, node)
    if scope.session.explain:
        record(value, scope, node)
    return value
