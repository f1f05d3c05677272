"""The select items that only pandas and polars need, beside those in `frame_stars`."""

from collections import Counter
from collections.abc import Callable

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.binding import bind_all, bind_expression
from callisto_dagster.sql.expressions.tracing import tables_behind
from callisto_dagster.sql.expressions.values import COMPUTE, SORT, Rel, Value
from callisto_dagster.sql.queries.frame_stars import FRAME_STARS, names_read_later, no_columns
from callisto_dagster.sql.queries.renaming import by_position
from callisto_dagster.sql.queries.scope import Scope
from callisto_dagster.sql.queries.stars import expand_star, gather, is_star


def _item(node: exp.Expr, scope: Scope) -> Rel:
    """A star of any kind, or `__as(name, value)`."""
    if is_star(node):
        return expand_star(node, scope, bind_expression)
    if node.name != "__as":
        return ALL_STARS[node.name](node, scope)
    name, value = node.expressions
    if scope.session.explain:
        scope.session.selected_at[scope.session.name(name)] = scope.session.place(name)[0]
    return no_columns().with_columns([scope.session.name(name)], [bind_expression(value, scope)])


def _unique(node: exp.Expr, scope: Scope) -> Rel:
    """The columns of its items, which fail at once if a name is repeated."""
    result, unlisted = no_columns(), []
    for item in (_item(one, scope) for one in node.expressions):
        at = len(result.names)
        unlisted += [part.changed(position=at + part.spec.position) for part in item.unlisted]
        result.names += item.names
        result.values += item.values
        result.stars += item.stars
    result.unlisted = unlisted
    for name in (name for name, count in Counter(result.names).items() if count > 1):
        message = f"the frame would have two columns named {name}"
        scope.session.error("duplicate_column", name, message, node, scope.tables(scope.inputs))
    return result


def _overlay(node: exp.Expr, scope: Scope) -> Rel:
    """Like `__with`, for items that may each give many columns."""
    rel, new = gather(scope.inputs, scope, node), _unique(node, scope)
    given = dict(zip(new.names, new.values, strict=True))
    added = [name for name in given if name not in rel.index()]
    values = [given.get(name, value) for name, value in zip(rel.names, rel.values, strict=True)]
    result = rel.with_columns([*rel.names, *added], [*values, *(given[name] for name in added)])
    tags = tuple(part.all().fp for part in new.unlisted)
    read = scope.session.unlisted_names.intersection(added)
    result.unlisted = [
        part.changed(tags=(*part.spec.tags, *tags), lacks=part.spec.lacks | read, position=0)
        for part in rel.unlisted
    ]
    return result


def _with_existing(node: exp.Expr, scope: Scope) -> Rel:
    """Like `__with`, but it passes over a name that the frame lacks."""
    rel, name_of = gather(scope.inputs, scope, node), scope.session.name
    pairs = zip(node.expressions[::2], node.expressions[1::2], strict=True)
    given = {name_of(name): bind_expression(value, scope) for name, value in pairs if rel.get(name_of(name))}
    columns = {name: value for name, value in given.items() if name not in rel.index()}
    values = [given.get(name, value) for name, value in zip(rel.names, rel.values, strict=True)]
    result = rel.without(set(columns)) if columns else rel
    return result.with_columns([*rel.names, *columns], [*values, *columns.values()])


def _or_null(node: exp.Expr, scope: Scope) -> Rel:
    """All columns, and an empty one for each of these names that the frame lacks."""
    rel = gather(scope.inputs, scope, node)
    missing = [name for name in map(scope.session.name, node.expressions) if rel.get(name) is None]
    null = Value(digest("null"), (), COMPUTE, node=exp.Null())
    return rel.with_columns([*rel.names, *missing], [*rel.values, *[null] * len(missing)])


def _first_free(node: exp.Expr, scope: Scope) -> Rel:
    """A value under the first of the given names that the frame lacks, as pandas names an unnamed index."""
    value, *names = node.expressions
    taken = gather(scope.inputs, scope).index()
    name = next(
        (name for name in map(scope.session.name, names) if name not in taken), scope.session.name(names[-1])
    )
    return no_columns().with_columns([name], [bind_expression(value, scope)])


def _by_position(node: exp.Expr, scope: Scope) -> Rel:
    """All columns, under these names."""
    rel, session = gather(scope.inputs, scope, node), scope.session
    names = [session.name(one) for one in node.expressions]
    if rel.unlisted:
        return no_columns().with_columns(names, by_position(rel, names, session, node))
    if len(names) != len(rel.names):
        message = f"{len(names)} column names are given for {len(rel.names)} columns"
        session.error("arity", "", message, node, scope.tables(scope.inputs))
    return rel.with_columns(names[: len(rel.names)], rel.values[: len(names)])


def _bare(name: str) -> str:
    return name.strip('"').lower()


def _respelled(node: exp.Expr, scope: Scope) -> Rel:
    """Gives a name that was quoted to keep its case the spelling in which later steps read it."""
    rel = gather(scope.inputs, scope, node)
    if all(name.isidentifier() and name == name.lower() for name in rel.names):
        return rel
    # Of several spellings, the one without quotes or capitals sorts last.
    spellings = {_bare(name): name for name in sorted(names_read_later(node, scope.session))}
    names = [spellings.get(_bare(name), name) for name in rel.names]
    return rel.with_columns(names, rel.values) if len(set(names)) == len(set(rel.names)) else rel


def _restored(node: exp.Expr, scope: Scope) -> Rel:
    """Undoes `__respelled`. It is given names whose case is to be kept, and the steps that were read."""
    rel, name_of, steps = gather(scope.inputs, scope, node), scope.session.name, scope.frame.ctes
    given = [name_of(one) for one in node.expressions]
    names = [name for one in given for name in (steps[one].rel.names if one in steps else [one])]
    spellings = {_bare(name): name for name in names}
    restored = [spellings.get(_bare(name), name) for name in rel.names]
    return rel.with_columns(restored, rel.values) if len(set(restored)) == len(set(rel.names)) else rel


def _steps(node: exp.Expr, scope: Scope) -> list[Rel]:
    return [scope.frame.ctes[scope.session.name(one)].rel for one in node.expressions]


def _columns_of(node: exp.Expr, scope: Scope) -> Rel:
    """The columns of another step, which has the same rows."""
    other = scope.frame.ctes[scope.session.name(node.expressions[0])]
    scope.session.found.used.append(other.findings)
    return other.rel


def _same_layout(node: exp.Expr, scope: Scope) -> Rel:
    """polars stacks frames only if they have the same columns in the same order."""
    closed = [rel for rel in _steps(node, scope) if not rel.unlisted]
    if any(rel.names != closed[0].names for rel in closed):
        names = {name for rel in closed for name in rel.names}
        odd = min((name for name in names if any(name not in rel.index() for rel in closed)), default="")
        message = f"only some of the stacked frames have column {odd}"
        message = message if odd else "the stacked frames have their columns in different orders"
        tables = tables_behind(Value("", [rel.control for rel in closed]), scope.session)
        scope.session.error("unknown_column" if odd else "uneven_set_operation", odd, message, node, tables)
    return no_columns()


def _sorted(node: exp.Expr, scope: Scope) -> Rel:
    """Unlike ORDER BY, this leaves rows that tie in their earlier order."""
    keys = bind_all(node.expressions, scope)
    scope.order = digest(scope.order, *(key.fp for key in keys))
    scope.controls.append(Value("", keys, SORT))
    return no_columns()


def _stacked(node: exp.Expr, scope: Scope) -> Rel:
    """The rows come in the order of these steps, which a union does not record."""
    scope.order = digest(*(rel.rows + rel.order for rel in _steps(node, scope)))
    return no_columns()


def _joined(node: exp.Expr, scope: Scope) -> Rel:
    """The rows that one left row matches come in the right side's order."""
    left, right = _steps(node, scope)
    if right.order and scope.rows != left.rows:
        scope.order = digest(scope.order, right.order)
    return no_columns()


ALL_STARS: dict[str, Callable[[exp.Expr, Scope], Rel]] = {
    **FRAME_STARS,
    "__unique": _unique, "__overlay": _overlay, "__with_existing": _with_existing, "__or_null": _or_null,
    "__by_position": _by_position, "__columns_of": _columns_of, "__same_layout": _same_layout,
    "__sorted": _sorted, "__stacked": _stacked, "__joined": _joined, "__respelled": _respelled,
    "__restored": _restored, "__first_free": _first_free,
}  # fmt: skip
