"""MERGE."""

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.binding import bind_all
from callisto_dagster.sql.expressions.values import Rel, Value
from callisto_dagster.sql.queries.conditions import bind_tests
from callisto_dagster.sql.queries.joins import FromClause
from callisto_dagster.sql.queries.query import with_ctes
from callisto_dagster.sql.queries.scope import BindContext, Input, Scope
from callisto_dagster.sql.queries.stars import gather
from callisto_dagster.sql.statements.alter import target_of
from callisto_dagster.sql.statements.inserts import paired
from callisto_dagster.sql.statements.updates import TableChanges, assignments


def bind_merge(node: exp.Expr, frame: BindContext) -> None:
    frame = with_ctes(node, frame)
    session = frame.session
    name = target_of(node.this, session)
    if name is None:
        return
    changes = TableChanges(name, session, node.this)
    scope = Scope(frame)
    clause = FromClause(scope)
    target = changes.as_input(node.this)
    clause.start(target)
    clause.join_on(node.args["using"], node.args.get("on") or None, node.args.get("using_cond") or None)
    sources = [source for source in scope.inputs if source is not target and source.rel.rows]
    changes.controls += scope.controls
    changes.steps.append(scope.rows)
    for when in node.args["whens"].expressions:
        # Where a row has no match, only its own side is there to read.
        side = scope.inputs if when.args.get("matched") else [target] if when.args.get("source") else sources
        _bind_when(when, changes, _scope_over(side, scope), sources)
    changes.store("merge")


def _scope_over(inputs: list[Input], whole: Scope) -> Scope:
    scope = Scope(whole.frame)
    scope.rows, scope.inputs, scope.by_alias = whole.rows, list(inputs), whole.by_alias
    return scope


def _bind_when(when: exp.Expr, changes: TableChanges, scope: Scope, sources: list[Input]) -> None:
    action = when.args["then"]
    tests: list[Value] = []
    for condition in (when.args.get("condition"), action.args.get("where")):
        tests += bind_tests(condition, scope) if condition else []
    label = f"{when.args.get('matched')} {when.args.get('source')} {action.key}"
    step = changes.decide(label + (action.name.upper() if isinstance(action, exp.Var) else ""), tests)
    if not isinstance(action, exp.Insert | exp.Update):
        return
    whole = (action.expressions or [None])[0] if isinstance(action, exp.Update) else action.this
    if isinstance(whole, exp.Star):
        values = _by_name(changes, gather(sources, scope, whole), whole, scope)
    elif isinstance(action, exp.Update) and action.expressions:
        values = assignments(action.expressions, scope)
    elif action.expression:
        given = action.expression.expressions or [action.expression.this]
        row = Rel([scope.session.name(node) for node in given], bind_all(given, scope), "", Value(""))
        listed = [scope.session.name(column) for column in whole.expressions] if whole else []
        values = paired(changes, listed, row, action)
    else:
        values = paired(changes, [], gather(sources, scope, action), when)
    changes.assign(values, digest(step, str(len(changes.steps))), action)


def _by_name(changes: TableChanges, source: Rel, star: exp.Expr, scope: Scope) -> dict[str, Value]:
    """`UPDATE SET *` and `INSERT *`."""
    left_out = {scope.session.name(column) for column in star.args.get("except_") or ()}
    may_grow = changes.before.unlisted or scope.session.evolves
    names = [*changes.before.names, *(source.names if may_grow else ())]
    changes.pass_on(source)
    values = {}
    for name in (name for name in names if name not in left_out):
        if value := source.get(name):
            values[name] = value
        elif not scope.session.evolves:
            message = f"column {name} of {changes.name} is missing from the source of the MERGE"
            scope.session.error("unknown_column", name, message, star, scope.tables(scope.inputs))
    return values
