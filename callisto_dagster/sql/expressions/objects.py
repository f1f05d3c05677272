"""Binds the expressions that build a struct or an OBJECT, change one, or take a member out of one."""

from collections.abc import Sequence
from functools import reduce

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.binding import bind_all, bind_call, bind_expression, handles
from callisto_dagster.sql.expressions.members import (
    Path,
    as_members,
    below,
    member,
    members_of,
    nested_under,
)
from callisto_dagster.sql.expressions.type_errors import check_types
from callisto_dagster.sql.expressions.values import ANY_FIELD, CARRY, COMPUTE, Value, with_role
from callisto_dagster.sql.queries.scope import Scope

_EXTRACTION_PARTS = frozenset({"this", "expression", "expressions", "requires_json"})


def _path_step(part: exp.Expr) -> str:
    is_key = isinstance(part, exp.JSONPathKey) or part.is_string
    return part.this if is_key and isinstance(part.this, str) else ANY_FIELD


@handles(exp.JSONExtract, exp.JSONExtractScalar, exp.JSONBExtract, exp.JSONBExtractScalar)
@handles(exp.Bracket, exp.GetExtract)
def _extraction(node: exp.Expr, scope: Scope) -> Value:
    base = bind_expression(node.this, scope)
    check_types(node, (base,), scope)
    selectors = [*([node.expression] if node.expression else []), *node.expressions]
    keys = bind_all(selectors, scope)
    steps = (
        selectors[0].expressions[1:] if selectors and isinstance(selectors[0], exp.JSONPath) else selectors
    )
    path = tuple(map(_path_step, steps)) if len(selectors) == 1 else ()
    if isinstance(node, exp.JSONBExtract | exp.JSONBExtractScalar) and len(path) == 1:
        path = tuple(path[0].strip("{}").split(","))
    taken = Value("", (base,), CARRY if len(selectors) == 1 else COMPUTE, path=path)
    value = Value("", (taken, with_role(COMPUTE, keys)), CARRY, node=node)
    if scope.session.dialect == "snowflake" and (fixed := _fixed_steps(node, steps)):
        value.fp, members = _follow(base, fixed)
        value.members = as_members(value.fp, members)
    else:
        others = sorted((k, str(arg)) for k, arg in node.args.items() if arg and k not in _EXTRACTION_PARTS)
        value.fp = digest(node.key, base.fp, repr(others), *[key.fp for key in keys])
    return value


def _fixed_steps(node: exp.Expr, steps: Sequence[exp.Expr]) -> list[str]:
    """The keys and indexes of a path. Snowflake's `a:b`, `a['b']` and GET(a, 'b') mean the same."""
    kinds = (exp.JSONPathKey, exp.JSONPathSubscript) if type(node) is exp.JSONExtract else (exp.Literal,)
    if type(node) is exp.JSONExtractScalar or not all(isinstance(step, kinds) for step in steps):
        return []
    return [f"{'key' if type(s) is exp.JSONPathKey or s.is_string else 'index'} {s.this}" for s in steps]


def _follow(base: Value, steps: Sequence[str]) -> tuple[str, dict[Path, str]]:
    """The fingerprint and the members of what a path leads to. A key that the object lacks gives NULL."""
    fp, members = base.fp, members_of(base)
    for at, step in enumerate(steps):
        kind, _, key = step.partition(" ")
        if not members or kind != "key":
            return reduce(digest, steps[at:], fp), {}
        fp, members = digest("variant", member(members, key)), below(members, key)
    return fp, members


def _named_member(node: exp.Expr, scope: Scope) -> Value:
    name: str | None = None
    is_pair = isinstance(node, exp.PropertyEQ | exp.JSONKeyValue)
    if is_pair and isinstance(node.this, exp.Identifier | exp.Literal):
        name, node = node.this.name, node.expression
    elif isinstance(node, exp.Alias | exp.Column) and not node.is_star:
        name = node.alias_or_name
    value = bind_expression(node, scope)
    return Value(digest(repr(name), value.fp), (value,), field=name)


@handles(exp.Struct, exp.JSONObject)
def _struct(node: exp.Expr, scope: Scope) -> Value:
    """On Snowflake these are OBJECT_CONSTRUCT and its KEEP_NULL form, whose keys have a case and no order."""
    is_object = scope.session.dialect == "snowflake"
    if type(node) is exp.JSONObject and not is_object:
        return bind_call(node, scope)
    parts = [_named_member(one, scope) for one in node.expressions]
    keys = [part.field if is_object else part.field and part.field.lower() for part in parts]
    is_known = all(keys) and len(set(keys)) == len(keys)
    if is_known and is_object:
        parts.sort(key=lambda part: part.field or "")
    value = Value(digest(node.key, *[part.fp for part in parts]), parts, CARRY, "semi-structured", node)
    members: dict[Path, str] = {}
    for part in parts if is_known else ():
        key = str(part.field) if is_object else str(part.field).lower()
        members |= nested_under(key, part.inputs[0])
        if type(node) is exp.JSONObject:
            members[(key,)] = digest("keeps null", members[(key,)])
    value.members = as_members(value.fp, members)
    return value


@handles(exp.ToVariant)
def _to_variant(node: exp.Expr, scope: Scope) -> Value:
    value = bind_call(node, scope)
    value.role, value.members = CARRY, as_members(value.fp, members_of(value.inputs[0]))
    return value


@handles(exp.ObjectInsert)
def _object_insert(node: exp.Expr, scope: Scope) -> Value:
    value = bind_call(node, scope)
    arguments = dict(zip(sorted(key for key, arg in node.args.items() if arg), value.inputs, strict=False))
    key, members = node.args["key"], members_of(arguments["this"])
    if (
        members
        and key.is_string
        and ((key.name,) not in members or node.args.get("update_flag") == exp.true())
    ):
        kept = {path: fp for path, fp in members.items() if path[0] != key.name}
        members = kept | nested_under(key.name, arguments["value"])
        value.members = as_members(value.fp, dict(sorted(members.items())))
    return value
