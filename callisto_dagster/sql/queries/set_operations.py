"""UNION, INTERSECT and EXCEPT, by position and by name, and VALUES."""

from collections.abc import Sequence
from functools import partial

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.binding import bind_all
from callisto_dagster.sql.expressions.tracing import tables_behind
from callisto_dagster.sql.expressions.type_errors import check_union
from callisto_dagster.sql.expressions.values import (
    COMPUTE,
    FILTER,
    GROUP_BY,
    ONE_ROW,
    Rel,
    Value,
    united,
)
from callisto_dagster.sql.queries.conditions import describe
from callisto_dagster.sql.queries.renaming import by_position
from callisto_dagster.sql.queries.scope import BindContext, Scope
from callisto_dagster.sql.queries.stars import check_width
from callisto_dagster.sql.queries.unions import bind_union, distinct_rows, union_branches
from callisto_dagster.sql.records import BORROWED_NAMES, CoarseType
from callisto_dagster.sql.records.scans import split_scans, with_scans
from callisto_dagster.sql.rows.branches import Branch, studied_union
from callisto_dagster.sql.session import BindSession

_NULL = Value(digest("null"), (), COMPUTE, node=exp.Null())
_MODIFIERS = ("with_", "order", "limit", "offset")


def _operator(node: exp.Expr) -> str:
    args = node.args
    words = [str(args.get(key) or "") for key in ("side", "kind")]
    words += [node.key, "" if args.get("distinct") else "all", "by name" if args.get("by_name") else ""]
    return " ".join(filter(None, words)).upper()


def _continued(node: exp.Expr) -> exp.Expr:
    """An operation's left side, without the parentheses that make no difference."""
    left: exp.Expr = node.args["this"]
    while type(node) is not exp.Intersect and type(left) is exp.Subquery and not _is_modified(left):
        left = left.args["this"]
    return left


def _is_modified(node: exp.Expr) -> bool:
    return any(map(node.args.get, _MODIFIERS))


def bind_set_operation(node: exp.Expr, frame: BindContext) -> Rel:
    """Loops instead of recursing, and combines a run of equal unions at once, as there may be thousands."""
    steps = [node]
    left = _continued(node)
    while isinstance(left, exp.SetOperation) and not _is_modified(left):
        steps.append(left)
        left = _continued(left)
    branches: list[Branch] = [(frame.query(left, frame), left)]
    waiting: exp.Expr | None = None  # the operator that is to combine the branches
    for step in reversed(steps):
        right = (frame.query(step.args["expression"], frame), step.args["expression"])
        # sqlglot reads from left to right, but INTERSECT binds tighter in all but these engines.
        if type(step) is exp.Intersect and frame.session.dialect not in ("oracle", "sqlite"):
            branches[-1] = (combine(step, [branches[-1], right], frame.session), step)
            continue
        if waiting and not (type(step) is exp.Union and _operator(waiting) == _operator(step)):
            branches = [(combine(waiting, branches, frame.session), waiting)]
        branches.append(right)
        waiting = step
    return combine(waiting, branches, frame.session) if waiting else branches[0][0]


def combine(node: exp.Expr, branches: Sequence[Branch], session: BindSession) -> Rel:
    if session.study and type(node) is exp.Union:
        return studied_union(node, branches, session.study, partial(_combined, node, session))
    return _combined(node, session, branches, bool(node.args.get("distinct")))


def _combined(node: exp.Expr, session: BindSession, branches: Sequence[Branch], is_distinct: bool) -> Rel:
    rels = [rel for rel, _ in branches]
    by_name = bool(node.args.get("by_name"))
    names = _names_by_name(node, rels, session) if by_name else _names_by_position(branches, session)
    check_width(len(names))
    session.spend(len(names) * len(rels))
    rows = [_aligned(rel, names, by_name, session, place) for rel, place in branches]
    is_open = all(rel.unlisted for rel in rels) or (by_name and any(rel.unlisted for rel in rels))
    # In an open branch any column may have moved, so its whole layout counts.
    marks = [rel.layout() if rel.unlisted and not by_name else rel.rows for rel in rels]
    controls = [rel.control for rel in rels]
    for name, column in zip(names, zip(*rows, strict=True), strict=True) if session.rules.family else ():
        check_union(name, column, branches[1][1], session)
    if type(node) is exp.Union:
        branches_of = union_branches(rels, marks, distinct=is_distinct)
        result = bind_union(names, rels, rows, branches_of, is_open)
        for value in result.values if session.dialect == "duckdb" else ():
            value.type = _widened(value)
    else:
        compared = [*(v for row in rows for v in row), *(p.all() for rel in rels for p in rel.unlisted)]
        fp = digest(_operator(node), *marks, *[value.fp for value in compared])
        fp = with_scans(fp, split_scans(rels[0].rows).scans)
        result = Rel(names, rows[0], fp, Value(""), unlisted=rels[0].unlisted if is_open else ())
        controls.append(Value("", compared, FILTER))
        if type(node) is exp.Intersect:
            pairs = zip(*rows, strict=True)
            result.values = [united(pair, digest("both", pair[0].fp)) for pair in pairs]
    if rels[0].unlisted and not is_open:
        # The real names are the first query's unknown ones, and each may hold any column of the others.
        tags = (BORROWED_NAMES, digest(*[value.fp for row in rows[1:] for value in row]))
        result.unlisted = [
            part.changed(tags=(*part.spec.tags, *tags), position=len(names)) for part in rels[0].unlisted
        ]
    if is_distinct:
        keys = result.everything()
        fps = frozenset(value.fp for value in keys)
        result.rows, result.keys = distinct_rows(result.rows, fps), [fps]
        controls.append(Value("", keys, GROUP_BY))
    result.control = Value("", controls)
    result.stars = tuple(dict.fromkeys(table for rel in rels for table in rel.stars))
    if session.explain:
        describe(
            session, "set_operation", f"{_operator(node)} of {len(rels)} queries", [], [], branches[1][1]
        )
    return result


def _widened(value: Value) -> CoarseType:
    """DuckDB turns a union of text and anything else into text."""
    types = {branch.type for branch in value.inputs}
    if "text" in types and "semi-structured" not in types:
        return "text"
    return "number" if types == {"number", "boolean"} else value.type


def _names_by_name(node: exp.Expr, rels: Sequence[Rel], session: BindSession) -> list[str]:
    if node.args.get("on"):
        return [session.name(column) for column in node.args["on"]]
    names = list(dict.fromkeys(name for rel in rels for name in rel.names))
    if node.args.get("side") == "LEFT":
        return list(rels[0].names)
    if node.args.get("kind") == "INNER":
        return [name for name in names if all(rel.get(name) for rel in rels)]
    return names


def _names_by_position(branches: Sequence[Branch], session: BindSession) -> list[str]:
    first = branches[0][0]
    closed = [(rel, node) for rel, node in branches if not rel.unlisted]
    for rel, node in closed[1:]:
        if len(rel.names) != len(closed[0][0].names):
            message = (
                f"the sides of a set operation have {len(closed[0][0].names)} and {len(rel.names)} columns"
            )
            tables = tables_behind(Value("", (closed[0][0].control, rel.control)), session)
            session.error("uneven_set_operation", "", message, node, tables)
            break
    if first.unlisted and closed:
        message = "the column names of a set operation's first query are not known"
        session.note("unresolved", "", message, branches[0][1])
        placed = first.placed()
        return [*first.names[:placed], *closed[0][0].names[placed:]]
    return list(first.names)


def _aligned(rel: Rel, names: list[str], by_name: bool, session: BindSession, node: exp.Expr) -> list[Value]:
    placed = 0 if by_name else rel.placed()
    if by_name or (rel.unlisted and names[placed:] and all(name in rel.index() for name in names[placed:])):
        return [*rel.values[:placed], *(rel.get(name) or _NULL for name in names[placed:])]
    if rel.unlisted:
        return by_position(rel, names, session, node)
    return [*rel.values[: len(names)], *[_NULL] * (len(names) - len(rel.values))]


def bind_values(node: exp.Expr, frame: BindContext) -> Rel:
    scope = Scope(frame)
    rows = [bind_all(row.expressions if type(row) is exp.Tuple else [row], scope) for row in node.expressions]
    width = len(rows[0]) if rows else 0
    if any(len(row) != width for row in rows):
        frame.session.error("arity", "", "the rows of VALUES differ in length", node)
        rows = [row for row in rows if len(row) == width]
    prefix, start = frame.session.rules.values_names
    names = [f"{prefix}{at + start}" for at in range(width)]
    if len(rows) == 1:
        return Rel(names, rows[0], ONE_ROW, Value(""), [frozenset()])
    values = [united(column, digest("values", *[v.fp for v in column])) for column in zip(*rows, strict=True)]
    return Rel(names, values, with_scans(digest("values", str(len(rows))), [digest("values")]), Value(""))
