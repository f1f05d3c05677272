"""PIVOT, UNPIVOT and MATCH_RECOGNIZE: operators that make a new relation of one input."""

import re
from collections.abc import Sequence
from itertools import product

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.spelling import column_name
from callisto_dagster.sql.expressions.binding import bind_all, bind_expression, bind_named
from callisto_dagster.sql.expressions.fetched import is_fetched
from callisto_dagster.sql.expressions.values import (
    AGGREGATE,
    CARRY,
    COMPUTE,
    CONDITIONAL,
    FILTER,
    GROUP_BY,
    WINDOW,
    Rel,
    Unlisted,
    Value,
    united,
    with_role,
)
from callisto_dagster.sql.parser.leftovers import tree_digest
from callisto_dagster.sql.queries.renaming import alias_columns
from callisto_dagster.sql.queries.scope import Input, Scope
from callisto_dagster.sql.queries.stars import check_width, expand_star, is_star
from callisto_dagster.sql.records import UnlistedColumns


def _scope_over(source: Input, outer: Scope) -> Scope:
    scope = Scope(outer.frame)
    scope.add(source)
    scope.rows, scope.order = source.rel.rows, source.rel.order
    return scope


def apply_pivots(source: Input, pivots: Sequence[exp.Expr], outer: Scope) -> Input:
    session = outer.session
    for pivot in pivots:
        scope = _scope_over(source, outer)
        if source.alias is None:
            scope.by_alias.update({alias: [source] for alias in outer.by_alias})
        rel = (_unpivot if pivot.args.get("unpivot") else _pivot)(pivot, scope, source.rel)
        alias = pivot.args.get("alias")
        if alias and alias.columns:
            rel = alias_columns(rel, alias.columns, session)
        source = Input(rel, session.name(alias.this) if alias and alias.this else source.alias)
    return source


def _bind(node: exp.Expr, scope: Scope) -> Value:
    if isinstance(node, exp.Identifier):
        return bind_named([scope.session.name(node)], scope, node)
    return bind_expression(node, scope)


def _untouched(rel: Rel, nodes: Sequence[exp.Expr], scope: Scope) -> Rel:
    """The input's columns that these nodes do not name."""
    named = (part for node in nodes for part in node.find_all(exp.Column))
    used = {
        scope.session.name(part) for part in (*named, *nodes) if isinstance(part, exp.Column | exp.Identifier)
    }
    return rel.without(used)


def _members(node: exp.Expr) -> list[exp.Expr]:
    node = node.this if isinstance(node, exp.Alias) else node
    return list(node.expressions) if isinstance(node, exp.Tuple) else [node.unnest()]


def _label(choice: exp.Expr, scope: Scope) -> str:
    session = scope.session
    if isinstance(choice, exp.Alias):
        return session.name(choice.args["alias"])
    if isinstance(choice, exp.Column | exp.Identifier):
        return session.name(choice)
    text = "_".join(member.name if member.is_string else member.sql() for member in _members(choice))
    if session.dialect in ("snowflake", "oracle") and choice.is_string:
        text = f"'{text}'"
    elif session.dialect == "bigquery" and choice.is_number:
        text = text.replace("-", "minus_").replace(".", "_point_")
    return column_name(text, True, session.dialect)


def _cell_name(labels: Sequence[str], aggregate: exp.Expr, several: bool, scope: Scope) -> str:
    own = scope.session.name(aggregate.args["alias"]) if aggregate.alias else ""
    dialect = scope.session.dialect
    if several and not own:
        own = aggregate.sql(dialect if dialect != "ansi" else None).lower()
    if not several and dialect in ("spark", "spark2", "databricks"):
        own = ""
    if dialect == "bigquery":
        name = "_".join(filter(None, [own, *labels]))
        return f"_{name}" if name[:1].isdigit() else name
    return "_".join(filter(None, [*labels, own]))


def _pivot(pivot: exp.Expr, scope: Scope, rel: Rel) -> Rel:
    simplified = pivot.args.get("this") is not None
    fields = pivot.expressions if simplified else pivot.args.get("fields") or []
    calls = (pivot.args.get("using") or [exp.Count(this=exp.Star())]) if simplified else pivot.expressions
    subjects = [m for field in fields for m in _members(field.this if isinstance(field, exp.In) else field)]
    chooser = with_role(CONDITIONAL, [_bind(subject, scope) for subject in subjects])
    aggregates = bind_all(calls, scope)
    if group := pivot.args.get("group"):
        names = [scope.session.name(key) for key in group.expressions]
        result = Rel(names, bind_all(group.expressions, scope), "", rel.control)
    else:
        result = _untouched(rel, [*subjects, *calls], scope)
    keys = result.everything()
    result.rows = digest("pivot", rel.rows, *sorted(key.fp for key in keys))
    result.control = Value("", [rel.control, with_role(GROUP_BY, list(keys), pivot)])
    result.keys = [frozenset(key.fp for key in keys)]
    default = bind_all([pivot.args["default_on_null"]], scope) if pivot.args.get("default_on_null") else []
    how = digest(chooser.fp, *[value.fp for value in default])
    choices = [field.expressions if isinstance(field, exp.In) else [] for field in fields]
    fetched = [
        part
        for field in (fields if scope.session.fetched else ())
        for part in field.find_all(exp.Literal)
        if is_fetched(part.name, scope.session)
    ]
    if (
        fetched
        or not all(choices)
        or any(isinstance(c, exp.PivotAny | exp.Query) for each in choices for c in each)
    ):
        scope.session.note("unresolved", "", "the columns of this PIVOT depend on the data", pivot)
        asked = [*fetched, *(c for field in fields for c in field.find_all(exp.Select))]
        enums = tree_digest([field.args.get("field") for field in fields])
        fp = digest(how, enums, *[value.fp for value in (*aggregates, *bind_all(asked, scope))])
        cells = Value(fp, [*aggregates, chooser], AGGREGATE, node=calls[0])
        by_value = Unlisted(UnlistedColumns(None, fp, position=result.placed()), cells)
        result.unlisted = [*result.unlisted, by_value]
        return result
    for combination in product(*choices):
        labels = [_label(choice, scope) for choice in combination]
        picked = tree_digest([choice.unalias() for choice in combination])
        for call, value in zip(calls, aggregates, strict=True):
            result.names.append(_cell_name(labels, call, len(calls) > 1, scope))
            cell = Value(
                digest(how, value.fp, picked), [value, chooser, *default], AGGREGATE, value.type, call
            )
            result.values.append(cell)
        check_width(len(result.names))
    return result


def _unpivoted(choices: Sequence[exp.Expr], scope: Scope) -> list[tuple[str, list[str], list[Value]]]:
    """For each row that an input row turns into: its label, and its columns' names and values."""
    rows = []
    for choice in choices:
        if is_star(choice):
            star = expand_star(choice, scope, bind_expression)
            rows += [(name, [name], [value]) for name, value in zip(star.names, star.values, strict=True)]
            rows += [("*", [], [part.all()]) for part in star.unlisted]
            continue
        members = _members(choice)
        names = [scope.session.name(part) for m in members for part in m.find_all(exp.Column, exp.Identifier)]
        label = (
            choice.args["alias"].name if isinstance(choice, exp.Alias) else "_".join(m.name for m in members)
        )
        rows.append((label, names, [_bind(member, scope) for member in members]))
    return rows


def _unpivot(pivot: exp.Expr, scope: Scope, rel: Rel) -> Rel:
    name_of = scope.session.name
    if pivot.args.get("this") is None:
        field = pivot.args["fields"][0]
        label, choices = name_of(field.this), field.expressions
        targets = [name_of(member) for node in pivot.expressions for member in _members(node)]
    else:
        into, choices = pivot.args.get("into"), pivot.expressions
        label = name_of(into.this) if into else "name"
        targets = [name_of(node) for node in into.expressions] if into else ["value"]
    rows = _unpivoted(choices, scope)
    result = rel.without({name for _, names, _ in rows for name in names})
    cells = [value for _, _, values in rows for value in values]
    labels = digest(*(repr(text) for text, _, _ in rows))
    keeps_nulls = bool(pivot.args.get("include_nulls"))
    result.rows = digest("unpivot", rel.rows, str(len(rows)), *([] if keeps_nulls else [c.fp for c in cells]))
    result.control = Value("", [rel.control, with_role(FILTER, [] if keeps_nulls else cells, pivot)])
    added = {label: Value(digest(labels, result.rows), (), COMPUTE, "text")}
    for at, target in enumerate(targets):
        values = [row[at] for _, _, row in rows if at < len(row)]
        added[target] = united(values, digest("unpivot", result.rows, *[value.fp for value in values]))
        added[target].role = CARRY
    if scope.session.dialect in ("bigquery", "tsql", "fabric"):
        added[label] = added.pop(label)
    return result.with_columns([*result.names, *added], [*result.values, *added.values()])


def match_recognize(node: exp.Expr, source: Input, outer: Scope) -> Input:
    """Row patterns: every measure depends on the partition, the order and the definitions."""
    session, rel = outer.session, source.rel
    scope = _scope_over(source, outer)
    definitions = node.args.get("define") or []
    variables = re.findall(r"\w+", node.text("pattern").lower())
    scope.by_alias.update({name: [source] for name in (*variables, *outer.by_alias)})
    by = node.args.get("partition_by") or []
    partition = bind_all(by, scope)
    order = bind_all(node.args["order"].expressions, scope) if node.args.get("order") else []
    tests = bind_all(definitions, scope)
    shape = [str(node.args.get(key) or "").lower() for key in ("rows", "after", "pattern")]
    steering = [with_role(WINDOW, [*partition, *order]), with_role(FILTER, tests)]
    named = [definition.alias.lower() for definition in definitions]
    rows = digest("match", rel.rows, *shape, *named, *[value.fp for value in steering])
    result = Rel([session.name(key) for key in by], partition, rows, Value("", [rel.control, *steering]))
    if "all rows" in shape[0]:
        result.names, result.values, result.unlisted = list(rel.names), list(rel.values), rel.unlisted
    for measure in node.args.get("measures") or ():
        value = bind_expression(measure.this, scope)
        result.names.append(session.name(measure.this.args.get("alias") or measure.this))
        result.values.append(
            Value(digest(rows, value.fp, tree_digest(measure)), (value,), COMPUTE, value.type)
        )
    alias = node.args.get("alias")
    return Input(result, session.name(alias.this) if alias and alias.this else source.alias)
