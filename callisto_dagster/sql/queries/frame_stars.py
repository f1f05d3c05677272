"""The lenient stars that DataFrame operations lower to, such as `__with(a, x)` for `withColumn`.

A reader does not know a table's columns, so it cannot tell REPLACE from an added column, or leave out the
EXCLUDE of a name that is missing. Each of these select items decides that here, once the columns are known.
"""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.spelling import column_name
from callisto_dagster.sql.expressions.binding import bind_all, bind_expression
from callisto_dagster.sql.expressions.columns import resolve
from callisto_dagster.sql.expressions.tracing import sources_of, tables_behind
from callisto_dagster.sql.expressions.values import COMPUTE, COPY, FILTER, JOIN, Rel, Unlisted, Value
from callisto_dagster.sql.queries.scope import Scope
from callisto_dagster.sql.queries.stars import SAFE_PATTERN, check_width, gather
from callisto_dagster.sql.records import UnlistedColumns
from callisto_dagster.sql.records.datatypes import read_type
from callisto_dagster.sql.session import BindSession, Findings


def no_columns() -> Rel:
    return Rel([], [], "", Value(""))


def _lacking(rel: Rel, names: set[str]) -> Sequence[Unlisted]:
    if not names:
        return rel.unlisted
    return [part.changed(lacks=part.spec.lacks | names, position=0) for part in rel.unlisted]


def _pairs(node: exp.Expr) -> list[tuple[exp.Expr, exp.Expr]]:
    return list(zip(node.expressions[::2], node.expressions[1::2], strict=True))


def _with(node: exp.Expr, scope: Scope) -> Rel:
    """In an open table, a name counts as replaced if the job has read it, and as new otherwise."""
    session = scope.session
    given = {session.name(name): bind_expression(value, scope) for name, value in _pairs(node)}
    rel = gather(scope.inputs, scope, node)
    added = [name for name in given if name not in rel.index()]
    values = [given.get(name, value) for name, value in zip(rel.names, rel.values, strict=True)]
    result = rel.with_columns([*rel.names, *added], [*values, *(given[name] for name in added)])
    result.unlisted = _lacking(rel, session.unlisted_names.intersection(added))
    return result


def _quietly(node: exp.Expr, scope: Scope) -> Value:
    found, scope.session.found = scope.session.found, Findings()
    try:
        return bind_expression(node, scope)
    finally:
        scope.session.found = found


def _drop(node: exp.Expr, scope: Scope) -> Rel:
    """A qualified name drops only that frame's column, of several that share the name."""
    rel, name_of = gather(scope.inputs, scope, node), scope.session.name
    names = {name_of(one) for one in node.expressions if not one.args.get("table")}
    columns = [(name, value) for name, value in zip(rel.names, rel.values, strict=True) if name not in names]
    unlisted = list(_lacking(rel, names))
    for one in (one for one in node.expressions if one.args.get("table")):
        name, fp = name_of(one), _quietly(one, scope).fp
        columns = [(other, value) for other, value in columns if (other, value.fp) != (name, fp)]
        unlisted = [
            part.changed(lacks=part.spec.lacks | {name}, position=0) if part.value(name).fp == fp else part
            for part in unlisted
        ]
    result = rel.with_columns([name for name, _ in columns], [value for _, value in columns])
    result.unlisted = unlisted
    return result


def _rename(node: exp.Expr, scope: Scope) -> Rel:
    session, rel = scope.session, gather(scope.inputs, scope, node)
    renamed = {session.name(old): session.name(new) for old, new in _pairs(node)}
    columns = list(zip(rel.names, rel.values, strict=True))
    columns += [(old, value) for old in renamed if old not in rel.index() and (value := rel.get(old))]
    result = rel.with_columns(
        [renamed.get(name, name) for name, _ in columns], [value for _, value in columns]
    )
    result.unlisted = _lacking(rel, set(renamed))
    if session.explain:
        session.selected_at.update(dict.fromkeys(renamed.values(), session.place(node)[0]))
    return result


def _require(node: exp.Expr, scope: Scope) -> Rel:
    bind_all(node.expressions, scope)
    return no_columns()


def _fail(node: exp.Expr, scope: Scope) -> Rel:
    message, name = (one.name for one in node.expressions)
    kind: Any = "unknown_column" if name else "constraint"
    scope.session.error(kind, name.lower(), message, node, scope.tables(scope.inputs))
    return no_columns()


def _same_columns(node: exp.Expr, scope: Scope) -> Rel:
    """For a union by name that allows no missing column."""
    session, own = scope.session, scope.inputs[0].rel
    for other in (scope.frame.ctes[session.name(one)].rel for one in node.expressions):
        for holder, lacking in ((own, other), (other, own)):
            for name in (name for name in holder.names if lacking.get(name) is None):
                tables = tables_behind(Value("", [own.control, other.control]), session)
                session.error(
                    "unknown_column", name, f"only one side of a union has column {name}", node, tables
                )
    return no_columns()


def _affixed(name: str, before: str, after: str, session: BindSession) -> str:
    if name.startswith('"'):
        return f'"{before}{name[1:-1]}{after}"'
    text = before + name + after
    return text.lower() if name == name.lower() else column_name(text, True, session.dialect)


def names_read_later(node: exp.Expr, session: BindSession) -> set[str]:
    """The names of columns in the steps after this node's."""
    step = node.find_ancestor(exp.CTE)
    later = step.parent.expressions[(step.index or 0) + 1 :] if step and step.parent else []
    session.spend(20 * len(later))  # about as many nodes as they have
    return {session.name(column) for one in later for column in one.find_all(exp.Column)}


def _listing(rel: Rel, names: Sequence[str]) -> Rel:
    added = {name: value for name in names if name not in rel.index() and (value := rel.get(name))}
    return rel.with_columns([*rel.names, *added], [*rel.values, *added.values()])


def _suffixed(node: exp.Expr, scope: Scope) -> Rel:
    session = scope.session
    left_suffix, right_suffix, count, *others = node.expressions
    names = [session.name(one) for one in others]
    merged, dropped = names[: int(count.name)], set(names)
    # A USING join puts its merged columns first. A semi join leaves only its left side.
    using = scope.inputs[:-2]
    if using and not merged:  # a natural join
        merged, dropped = using[0].rel.names, set(using[0].rel.names)
    sides = [gather([side], scope, node, merged=False) for side in scope.inputs[-2:]]
    sides += [no_columns()] * (2 - len(sides))
    sides[1] = sides[1].without(dropped)
    join = (node.parent_select or node).find(exp.Join)
    if join and join.method == "NATURAL" and not using and not (sides[0].unlisted or sides[1].unlisted):
        message = "the frames of a merge have no column in common"
        session.error("unknown_column", "", message, node, scope.tables(scope.inputs))
    clashes = {name for side in sides for name in side.names if all(name in one.index() for one in sides)}
    if sides[0].unlisted or sides[1].unlisted:
        # A name that the job reads with a suffix shows that both sides have it.
        endings = {suffix.name.lower() for suffix in (left_suffix, right_suffix)} - {""}
        later = names_read_later(node, session)
        stems = {name.removesuffix(end) for name in later for end in endings if name.endswith(end)}
        shared = sorted(name for name in stems - set(merged) if all(side.get(name) for side in sides))
        sides, clashes = [_listing(side, shared) for side in sides], clashes.union(shared)
    columns = [(name, using[0].get(name)) for name in merged if using and name not in sides[0].index()]
    for side, suffix in zip(sides, (left_suffix.name, right_suffix.name), strict=True):
        for name, value in zip(side.names, side.values, strict=True):
            shown = _affixed(name, "", suffix, session) if name in clashes else name
            columns.append((shown, using[0].get(name) if using and name in merged else value))
    result = sides[0].with_columns([name for name, _ in columns], [value for _, value in columns if value])
    result.unlisted = [
        part.changed(lacks=part.spec.lacks | clashes | set(merged), position=0, united=False)
        for side in sides
        for part in side.unlisted
    ]
    result.stars = sides[0].stars + sides[1].stars
    return result


def _renamed(name: str, steps: Sequence[Sequence[str]], session: BindSession) -> str:
    for step, *arguments in steps:
        if step == "affix":
            name = _affixed(name, arguments[0], arguments[1], session)
        elif step in ("lower", "upper"):
            name = name.strip('"').lower()
        else:
            name = name.strip() if step == "strip" else name.replace(arguments[0], arguments[1])
    return name


def _named_by(step: exp.Expr, rel: Rel, scope: Scope) -> Rel:
    """The columns of `rel` that another frame has, in that frame's order."""
    other = scope.frame.ctes[scope.session.name(step)]
    scope.session.found.used.append(other.findings)
    values = [resolve(name, scope, step) for name in other.rel.names]
    result = rel.with_columns(list(other.rel.names), values)
    result.unlisted = _lacking(rel, set(other.rel.names) - set(rel.names)) if other.rel.unlisted else ()
    return result


def _declared(node: exp.Expr, scope: Scope) -> Rel:
    """Files that are read with a schema: a field that they lack is NULL."""
    rel, result = gather(scope.inputs, scope), no_columns()
    for name, written in ((scope.session.name(name), kind.name) for name, kind in _pairs(node)):
        value, (coarse, declared) = rel.get(name) or Value(digest("null")), read_type(written)
        result.names.append(name)
        result.values.append(
            Value(digest("read as", value.fp, written), (value,), COPY, coarse, None, declared)
        )
    return result


def _tagged(node: exp.Expr, scope: Scope) -> Rel:
    """Gives the rows another fingerprint, for an option that has no SQL of its own."""
    value = bind_expression(node.expressions[0], scope)
    scope.rows, scope.join_chain = digest(scope.rows, value.fp), ()
    scope.controls.append(Value("", (value,), FILTER))
    return no_columns()


def _evolves(node: exp.Expr, scope: Scope) -> Rel:
    scope.session.evolves = True
    return no_columns()


def _unlisted(node: exp.Expr, scope: Scope) -> Rel:
    """Columns whose names only the data tells, as after a pivot. Each is computed from this expression."""
    value = bind_expression(node.expressions[0], scope)
    return replace(no_columns(), unlisted=[Unlisted(UnlistedColumns(None, value.fp), value)])


def _each(node: exp.Expr, scope: Scope) -> Rel:
    session, rel = scope.session, gather(scope.inputs, scope, node)
    settings, template, *excluded = node.expressions
    options = json.loads(settings.name)
    named = _named_by(excluded.pop(0), rel, scope) if options["of_another"] else rel
    rel, skipped = rel if options["keeps_others"] else named, set(map(session.name, excluded))
    if not SAFE_PATTERN.fullmatch(options["pattern"]):
        session.unsupported("", "a pattern that selects columns is not understood", node)
        return rel
    pattern = re.compile(options["pattern"], re.IGNORECASE)

    def computed(value: Value) -> Value:
        each = column_name("each column", True, session.dialect)
        outer, scope.parameters = scope.parameters, {**scope.parameters, each: value}
        result = bind_expression(template, scope)
        scope.parameters = outer
        return result

    names, values = [], []
    unlisted = [name for name in skipped if name not in rel.index() and options["keeps_others"]]
    columns = [
        *zip(rel.names, rel.values, strict=True),
        *((name, rel.get(name)) for name in sorted(unlisted)),
    ]
    for name, value in ((name, value) for name, value in columns if value):
        fits_type = not options["types"] or value.type in (*options["types"], "unknown")
        is_chosen = (
            fits_type and name in named.index() and name not in skipped and pattern.search(name.strip('"'))
        )
        if is_chosen or options["keeps_others"]:
            names.append(_renamed(name, options["renaming"], session) if is_chosen else name)
            values.append(computed(value) if is_chosen else value)
    check_width(len(names))
    result = rel.with_columns(names, values)
    marker = Value(digest("each column"))
    how = computed(marker).fp if rel.unlisted else marker.fp
    selection = (options["pattern"], options["types"], options["renaming"])
    tags = () if how == marker.fp and not any(selection) else (digest(how, repr(selection)),)
    result.unlisted = [part.changed(tags=(*part.spec.tags, *tags)) for part in _lacking(rel, skipped)]
    if any(step[0] == "affix" for step in options["renaming"]):
        result.unlisted = [part.changed(table=None, lacks=frozenset()) for part in result.unlisted]
    return result


class _MatchedByName(Unlisted, frozen=True):
    """The columns that unknown code returns. Each is guessed to come from its input's of the same name."""

    given: Rel | None = None
    session: BindSession | None = None

    def value(self, name: str, guessed: bool = False) -> Value:
        same = self.given.get(name) if self.given else None
        return Value(self.spec.value_of(name), _guesses(same, self.session) if same and self.session else ())

    def changed(self, **changes: object) -> Unlisted:
        return replace(self, spec=replace(self.spec, **changes))


def _guesses(value: Value, session: BindSession) -> list[Value]:
    return [Value("", origin=replace(source, guessed=True)) for source in sources_of(value, session)]


def _opaque(node: exp.Expr, scope: Scope) -> Rel:
    """Code that we cannot follow may use any column for anything, so all of them decide its rows."""
    given = gather(scope.inputs, scope, node)
    values = sorted(
        zip([*given.names, *"*" * len(given.unlisted)], (v.fp for v in given.everything()), strict=True)
    )
    scope.rows = digest("opaque", node.expressions[0].name, scope.rows, repr(values))
    scope.keys, scope.join_chain = [], ()
    scope.controls.append(Value("", _guesses(Value("", given.everything(), COMPUTE), scope.session), JOIN))
    columns = _MatchedByName(UnlistedColumns(None, scope.rows), None, given, scope.session)
    return replace(no_columns(), unlisted=[columns])


FRAME_STARS: dict[str, Callable[[exp.Expr, Scope], Rel]] = {
    "__with": _with, "__drop": _drop, "__rename": _rename, "__require": _require, "__fail": _fail,
    "__same_columns": _same_columns, "__suffixed": _suffixed, "__each": _each, "__opaque": _opaque,
    "__declared": _declared, "__tagged": _tagged, "__unlisted": _unlisted, "__evolves": _evolves,
}  # fmt: skip
