"""The fields of a struct, where its constructor or its declared type tells them."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from sqlglot import exp

from callisto_dagster.sql.expressions.values import ANY_FIELD, COPY, Value

Shape = dict[str, "Shape"]
"""Each field with its own fields. An array has the one field `*`. It is empty where they are not known."""

_AROUND_A_VALUE = (exp.Limit, exp.Order, exp.IgnoreNulls, exp.Distinct)
_EXPLODES = (exp.Explode, exp.ExplodeOuter)
_NESTED = re.compile(r"(struct|row|array) ?[<(](.*)[>)]|(.*)\[\]")
_MEMBER = re.compile(r"""\s*(?:"([^"]*)"|`([^`]*)`|([^\s:<(]+))[\s:]+(.+)""")
_MAX_DEPTH = 8
_MAX_BRANCHES = 50
# The columns of a recursive query copy each other without end.
_MAX_COPIES = 200


def _members(text: str) -> Iterator[str]:
    depth = start = 0
    for sign in re.finditer(r"""[<(>),]|"[^"]*"|'[^']*'""", text):
        depth += (sign.group() in "<(") - (sign.group() in ">)")
        if sign.group() == "," and not depth:
            yield text[start : sign.start()]
            start = sign.end()
    yield text[start:]


@lru_cache(maxsize=1024)
def _declared(text: str, depth: int = 0) -> Shape:
    found = _NESTED.fullmatch(text.removesuffix(" not null"))
    if found is None or depth > _MAX_DEPTH:
        return {}
    if found.group(1) in ("array", None):
        return _array_of(_declared(found.group(2) or found.group(3) or "", depth + 1))
    members = [_MEMBER.fullmatch(member) for member in _members(found.group(2))]
    if not all(members):
        return {}
    return {m[1] or m[2] or m[3]: _declared(m[4], depth + 1) for m in members if m}


def _array_of(element: Shape) -> Shape:
    return {ANY_FIELD: element} if element else {}


def _from_paths(paths: Sequence[Sequence[str]]) -> Shape:
    shape: Shape = {}
    for path in paths:
        level = shape
        for name in path:
            level = level.setdefault(name, {})
    return shape


def paths_of(shape: Shape) -> tuple[tuple[str, ...], ...]:
    return tuple((name, *path) for name, inner in shape.items() for path in paths_of(inner) or [()])


def _shared(values: Sequence[Value], depth: int) -> Shape:
    """The shape that all of these have, as the branches of a union or the elements of an array may."""
    given = [value for value in values if type(value.node) is not exp.Null]
    first = shape_of(given[0], depth + 1) if 0 < len(given) < _MAX_BRANCHES else {}
    return first if first and all(shape_of(value, depth + 3) == first for value in given[1:]) else {}


def shape_of(value: Value, depth: int = 0) -> Shape:
    for _ in range(_MAX_COPIES):
        if value.role != COPY or value.node or len(value.inputs) != 1 or value.declared or value.fields:
            break
        value = value.inputs[0]
    if value.fields or value.declared:
        return _from_paths(value.fields) or _declared(value.declared or "")
    if depth > _MAX_DEPTH or not value.inputs:
        return {}
    cls, first = type(value.node), value.inputs[0]
    if cls in _EXPLODES and not value.path:
        return shape_of(first, depth + 1).get(ANY_FIELD, {})
    if value.generated and value.path == (ANY_FIELD,) and type(first.node) in _EXPLODES:
        return shape_of(first, depth + 1)
    if value.path:
        shape = shape_of(first, depth + 1)
        for name in value.path:
            shape = shape.get(name, {})
        return shape
    if cls is exp.Struct or (first.field and not first.fp):
        names = [(member.field or "").lower() for member in value.inputs]
        members = zip(names, value.inputs, strict=True)
        return {name: shape_of(member.inputs[0], depth + 1) for name, member in members} if all(names) else {}
    if cls is exp.Array:
        return _array_of(_shared(value.inputs, depth))
    if cls is exp.ArrayAgg:
        return _array_of(shape_of(first, depth + 1))
    if cls in _AROUND_A_VALUE or (cls is exp.Bracket and first.path == (ANY_FIELD,)):
        return shape_of(value.inputs[-1] if cls is exp.Limit else first, depth + 1)
    return _shared(value.inputs, depth) if value.node is None and value.role == COPY else {}


def field_names(struct: Value, element: bool = False) -> list[str]:
    """The fields of a struct, or of an array's structs."""
    shape = shape_of(struct)
    shape = shape.get(ANY_FIELD, {}) if element else shape
    return [] if ANY_FIELD in shape else list(shape)
