"""Binds any query, with its CTEs."""

from collections import Counter

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fetched import FetchedQuery
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.traversal import reachable
from callisto_dagster.sql.expressions.fetched import with_fetched_rows
from callisto_dagster.sql.expressions.python_steps import is_python_step
from callisto_dagster.sql.expressions.values import COPY, Rel, Value, opaque
from callisto_dagster.sql.queries.conditions import apply_filter
from callisto_dagster.sql.queries.inputs import bind_input
from callisto_dagster.sql.queries.joins import FromClause, rel_of_scope
from callisto_dagster.sql.queries.pivots import apply_pivots
from callisto_dagster.sql.queries.renaming import alias_columns, numbered_duplicates
from callisto_dagster.sql.queries.scope import BindContext, Cte, Input, Scope
from callisto_dagster.sql.queries.select import apply_limit, bind_order, bind_select
from callisto_dagster.sql.queries.select_list import SelectList
from callisto_dagster.sql.queries.set_operations import bind_set_operation, bind_values, combine
from callisto_dagster.sql.session import Findings


def bind_query(node: exp.Expr, frame: BindContext, *, has_ctes_bound: bool = False) -> Rel:
    if not has_ctes_bound:
        is_outermost = not frame.session.fetched
        frame = with_ctes(node, frame)
        if is_outermost and frame.session.fetched:
            return with_fetched_rows(bind_query(node, frame, has_ctes_bound=True), node, frame.session)
    if type(node) is exp.Select:
        return bind_select(node, frame)
    if isinstance(node, exp.SetOperation):
        rel = bind_set_operation(node, frame)
    elif isinstance(node, exp.Values):
        rel = bind_values(node, frame)
    elif isinstance(node, exp.Subquery | exp.Paren | exp.Stream):
        rel = frame.query(node.this, frame)
    elif isinstance(node, exp.Pivot) and node.this:
        scope = Scope(frame)
        rel = apply_pivots(bind_input(node.this, scope), [node], scope).rel
    elif isinstance(node, exp.Table | exp.Unnest | exp.Lateral | exp.TableFromRows):
        scope = Scope(frame)
        FromClause(scope).bind(node)
        return rel_of_scope(scope)
    else:
        frame.session.unsupported(node.key, f"{node.key.upper()} is not understood as a query", node)
        return opaque(digest(node.key))
    return _modified(node, rel, frame)


def _modified(node: exp.Expr, rel: Rel, frame: BindContext) -> Rel:
    """ORDER BY and LIMIT after a set operation or a query in parentheses."""
    args = node.args
    if not any(args.get(key) for key in ("order", "limit", "offset", "where")):
        return rel
    scope = Scope(frame)
    FromClause(scope).start(Input(rel))
    apply_filter(args.get("where"), scope)
    order = []
    if args.get("order"):
        # Some engines also take the names and qualifiers of the branches here.
        findings, frame.session.found = frame.session.found, Findings()
        order = bind_order(args["order"], SelectList([exp.Star()], scope), rel)
        unsure, frame.session.found = frame.session.found.errors, findings
        scope.order = digest(rel.layout() if unsure else "", *[key.fp for key in order])
        named = [e for e in unsure if e.kind == "unknown_column" and not _in_a_branch(e.name, node, frame)]
        findings.errors += named
    apply_limit(node, scope, order)
    return replace(
        rel, rows=scope.scanned_rows(), keys=scope.keys, order=scope.order, control=Value("", scope.controls)
    )


def _in_a_branch(name: str, node: exp.Expr, frame: BindContext) -> bool:
    branches = (part for key in ("this", "expression") if (part := node.args.get(key)))
    wanted = name.rpartition(".")[2]
    return any(frame.session.name(found) == wanted for b in branches for found in b.find_all(exp.Identifier))


def with_ctes(node: exp.Expr, frame: BindContext) -> BindContext:
    clause = node.args.get("with_")
    if not clause:
        return frame
    session = frame.session
    frame = replace(frame, ctes=dict(frame.ctes))
    recursive = clause.args.get("recursive") or session.rules.implicit_recursion
    around = session.found
    try:
        for cte in clause.expressions:
            name = session.name(cte.args["alias"])
            findings = session.found = Findings()
            if recursive and _is_recursive(cte.this, name, frame, clause):
                rel = _bind_recursive(cte, name, frame)
            else:
                rel = _named(frame.query(cte.this, frame), cte, frame)
            frame.ctes[name] = Cte(rel, findings)
            if fetched := FetchedQuery.named(name):
                session.fetched[fetched.number] = (fetched, rel)
            if fetched or session.rules.checks_unused_ctes or not isinstance(cte.this, exp.Query):
                around.used.append(findings)
    finally:
        session.found = around
    return frame


def _named(rel: Rel, cte: exp.Expr, frame: BindContext) -> Rel:
    columns = cte.args["alias"].args.get("columns")
    rel = alias_columns(rel, columns, frame.session) if columns else rel
    return rel if is_python_step(cte.this) else numbered_duplicates(rel, frame.session)


def _mentions(node: exp.Expr, name: str, frame: BindContext) -> bool:
    tables = node.find_all(exp.Table)
    return any(not table.args.get("db") and frame.session.name(table) == name for table in tables)


def _branches(body: exp.Expr) -> list[exp.Expr]:
    branches = []
    while isinstance(body, exp.Union):
        branches.append(body.expression)
        body = body.this
    return [body, *reversed(branches)]


def _is_recursive(body: exp.Expr, name: str, frame: BindContext, clause: exp.Expr) -> bool:
    """Without RECURSIVE, a first branch that uses the name means a table that this CTE shadows."""
    body = body.unnest()
    if not isinstance(body, exp.Union):
        return False
    first, *others = _branches(body)
    shadows = not clause.args.get("recursive") and _mentions(first, name, frame)
    return not shadows and any(_mentions(branch, name, frame) for branch in others)


def _bind_recursive(cte: exp.Expr, name: str, frame: BindContext) -> Rel:
    """Binds each branch once, then feeds the result back in as a cycle that tracing follows."""
    body = cte.this.unnest()
    inner = with_ctes(body, frame)
    first, *others = _branches(body)
    anchor = _named(frame.query(first, inner), cte, frame)
    uses: Counter[str] = Counter()
    seeds = []
    for value in anchor.values:
        uses[value.fp] += 1
        seeds.append(Value(digest("so far", value.fp, str(uses[value.fp])), (), COPY, value.type))
    control = Value("")
    so_far = Rel(anchor.names, seeds, digest("so far", anchor.rows), control, unlisted=anchor.unlisted)
    inner = replace(inner, ctes={**inner.ctes, name: Cte(so_far, Findings())})
    branches = [(anchor, first), *((frame.query(branch, inner), branch) for branch in others)]
    rel = _modified(body, combine(body, branches, frame.session), inner)
    next_round = dict(zip(seeds, rel.values, strict=False))
    control.inputs = [rel.control]
    for seed, value in next_round.items():
        seed.inputs = [value]

    def over_all_rounds(fp: str, value: Value) -> str:
        fed_by = (seed for seed in _behind(value, frame) if seed in next_round)
        return digest(fp, *sorted(seed.fp + next_round[seed].fp for seed in fed_by))

    values = [Value(over_all_rounds(v.fp, v), (v,), COPY, v.type) for v in rel.values]
    return replace(rel, values=values, rows=over_all_rounds(rel.rows, rel.control), keys=())


def _behind(value: Value, frame: BindContext) -> set[Value]:
    found = set(reachable([value], lambda part: part.inputs))
    frame.session.spend(len(found))
    return found
