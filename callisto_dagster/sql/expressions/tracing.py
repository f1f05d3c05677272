"""Turns bound values into `Relation`s, following each down to the table columns that it comes from."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.names import EdgeType
from callisto_dagster.model.treatment import MASKING, Treatment, combined
from callisto_dagster.sql.expressions.structs import paths_of, shape_of
from callisto_dagster.sql.expressions.values import ANY_FIELD, COMPUTE, COPY, JOIN, Rel, Value
from callisto_dagster.sql.records import Column, Relation, Source, Subtype
from callisto_dagster.sql.session import BindSession

_SUBTYPES: tuple[Subtype, ...] = (
    "IDENTITY", "TRANSFORMATION", "TRANSFORMATION", "AGGREGATION",
    "JOIN", "FILTER", "GROUP_BY", "SORT", "WINDOW", "CONDITIONAL",
)  # fmt: skip
# A recursive query can take a field of a field without end.
_MAX_PATH = 12

Path = tuple[str, ...]
Route = tuple[int, Path, Treatment]
"""The role, the field path and the treatment that have built up on the way down."""
_PLAIN: Route = (COPY, (), "plain")
_ONLY_ROLE: list[Route] = [(role, (), "plain") for role in range(len(_SUBTYPES))]
Leaf = tuple[Source, Route, exp.Expr | None]
"""A table column, the route to it, and the first expression on that route."""


def _fills(member: Value, field: str) -> bool:
    return member.field is None or ANY_FIELD in (field, member.field) or field.lower() == member.field.lower()


def _through(value: Value, route: Route) -> Route | None:
    """The route after passing through this value. None if it fills another field than the one wanted."""
    role, path, treatment = route
    if value.role >= COMPUTE and value.field is None:
        path = ()
    elif value.path:
        path = (*value.path, *path) if len(path) < _MAX_PATH else ()
    elif path and value.field is not None:
        if not _fills(value, path[0]):
            return None
        path = path[1:]
    elif (
        path and value.inputs and value.inputs[0].field and not any(_fills(v, path[0]) for v in value.inputs)
    ):
        path = ()  # a cast or a union has renamed the struct's fields, so any of them may be meant
    if role >= JOIN:
        return role, path, "plain"
    return max(role, value.role), path, combined(value.treatment, treatment) if value.role < JOIN else "plain"


def _leaves(start: Value, session: BindSession) -> list[Leaf]:
    """The table columns behind a value. Values with one route are visited together, which saves most work."""
    leaves: list[Leaf] = []
    visited: defaultdict[Route, set[Value]] = defaultdict(set)
    stretches: list[tuple[Sequence[Value], Route, exp.Expr | None]] = [((start,), _PLAIN, None)]
    wants_nodes = session.words_sources
    while stretches:
        values, route, node = stretches.pop()
        seen = visited[route]
        role, path, treatment = route
        lacks_node = wants_nodes and node is None
        pending = [*values]
        for value in pending:
            inputs = value.inputs
            if not inputs:
                if value.origin is not None:
                    leaves.append((value.origin, route, node))
                continue
            if value in seen:
                continue
            seen.add(value)
            rises = role < JOIN and value.role > role
            treats = role < JOIN and value.treatment != "plain"
            if path or value.path or treats or (treatment != "plain" and (rises or lacks_node)):
                if onward := _through(value, route):
                    stretches.append((inputs, onward, node or value.node))
            elif rises or lacks_node:
                stretches.append((inputs, _ONLY_ROLE[value.role] if rises else route, node or value.node))
            else:
                pending += inputs
    session.spend(len(leaves) + sum(map(len, visited.values())))
    return leaves


@lru_cache(maxsize=1024)
def _described(route: Route) -> tuple[EdgeType, Subtype, str, bool]:
    """The type, the subtype and the path of a source on this route, and whether it is masked."""
    role, path, treatment = route
    fields = ".".join([field for field in path if field != ANY_FIELD])
    return "INDIRECT" if role >= JOIN else "DIRECT", _SUBTYPES[role], fields, treatment in MASKING


def sources_of(value: Value, session: BindSession) -> tuple[Source, ...]:
    if origin := value.origin or copied_column(value):
        return (origin,) if origin.column else ()
    found: dict[Source, exp.Expr | None] = {}
    for origin, route, node in _leaves(value, session):
        if not origin.column:
            continue
        if route == _PLAIN:
            found.setdefault(origin, None)
        else:
            kind, subtype, path, masked = _described(route)
            source = Source(
                origin.table, origin.column, kind, subtype, path, masked, origin.guessed, "", route[2]
            )
            found.setdefault(source, node)
    if session.words_sources:
        words = session.words.of
        return tuple(sorted([replace(s, expression=words(node)) if node else s for s, node in found.items()]))
    return tuple(sorted(found))


def tables_behind(value: Value, session: BindSession) -> tuple[str, ...]:
    return tuple(sorted({origin.table for origin, _, _ in _leaves(value, session)}))


def copied_column(value: Value) -> Source | None:
    """The table column of which this is a plain copy."""
    while value.origin is None and value.role == COPY and len(value.inputs) == 1:
        value = value.inputs[0]
    return value.origin


def _computation(value: Value) -> exp.Expr | None:
    """The last expression behind a value, looking through copies."""
    seen = set()
    while value.node is None and value.role == COPY and value.inputs and value not in seen:
        seen.add(value)
        value = value.inputs[0]
    return value.node


def export(name: str, rel: Rel, session: BindSession) -> Relation:
    unlisted = tuple(part.spec for part in rel.unlisted)
    if not session.traces:
        return Relation(
            name, tuple(map(Column, rel.names, [v.fp for v in rel.values])), rel.rows, unlisted=unlisted
        )
    columns = [
        Column(
            column,
            v.fp,
            v.type,
            v.declared,
            sources_of(v, session),
            fields=_fields(v, session),
            members=v.members,
        )
        for column, v in zip(rel.names, rel.values, strict=True)
    ]
    if session.explain:
        columns = [_explained(*pair, session) for pair in zip(columns, rel.values, strict=True)]
    if session.excerpts:
        session.excerpts.values.update((value.fp, value) for value in rel.values)
        session.excerpts.controls[rel.rows] = rel.control
    row_sources = sources_of(rel.control, session)
    keys = _named_keys(rel, session)
    return Relation(name, tuple(columns), rel.rows, row_sources, keys, unlisted, join_chain=rel.join_chain)


def _fields(value: Value, session: BindSession) -> tuple[tuple[str, ...], ...]:
    may_have = session.rules.checks_fields and value.type in ("semi-structured", "unknown")
    return paths_of(shape_of(value)) if may_have and not value.declared else ()


def _explained(column: Column, value: Value, session: BindSession) -> Column:
    node = _computation(value)
    line = session.place(node)[0] if node else session.selected_at.get(column.name, session.line)
    return replace(column, expression=session.words.of(node) if node else "", line=line)


def _named_keys(rel: Rel, session: BindSession) -> tuple[tuple[str, ...], ...]:
    if not rel.keys:
        return ()
    names = {value.fp: name for name, value in zip(reversed(rel.names), reversed(rel.values), strict=True)}
    for name in session.unlisted_names - rel.index().keys() if rel.unlisted else ():
        if value := rel.unlisted_value(name):
            names.setdefault(value.fp, name)
    kept = {key for key in rel.keys if key <= names.keys()}
    smallest = (key for key in kept if not any(other < key for other in kept))
    return tuple(sorted(tuple(sorted(names[fp] for fp in key)) for key in smallest))
