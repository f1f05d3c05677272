"""`SEMANTIC_VIEW(view METRICS ... DIMENSIONS ...)` in a FROM clause."""

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.objects import KEYS_OF, RELATIONSHIP
from callisto_dagster.sql.expressions.binding import bind_expression
from callisto_dagster.sql.expressions.values import FILTER, GROUP_BY, Rel, Value, opaque
from callisto_dagster.sql.queries.scope import Input, Scope
from callisto_dagster.sql.queries.table_names import table_named

_OF_JOINS = (RELATIONSHIP, KEYS_OF)


def bind_semantic_query(node: exp.Expr, outer: Scope) -> Rel:
    """One row for each combination of the dimensions, with the items in the order in which they are given."""
    session = outer.session
    name = table_named(node.this, session)
    if name is None:
        return opaque(digest("semantic view"))
    view = session.read(name, node.this)
    scope = _scope_over(view, node, outer)
    result = Rel([], [], "", Value(""))
    keys: list[Value] = []
    for clause, items in node.args.items():
        for item in items if isinstance(items, list) else ():
            if item.is_star:
                value = Value(digest(view.layout(), clause, item.table), view.everything())
                result.unlisted = (*result.unlisted, *opaque(value.fp, value).unlisted)
            else:
                value = bind_expression(item.unalias(), scope)
                result.names.append(session.name(item.args.get("alias") or item))
                result.values.append(value)
            keys += [] if clause == "metrics" else [value]
    tests = [bind_expression(node.args["where"], scope)] if node.args.get("where") else []
    joins = [value for key, value in session.options(view.table or name) if key.startswith(_OF_JOINS)]
    if len(scope.by_alias) == 1 and all(column.table for column in node.find_all(exp.Column)):
        joins = []
    result.rows = digest(view.rows, *sorted(key.fp for key in keys), "", *[test.fp for test in tests], *joins)
    result.control = Value("", [view.control, Value("", keys, GROUP_BY), Value("", tests, FILTER)])
    return result


def _scope_over(view: Rel, node: exp.Expr, outer: Scope) -> Scope:
    """Where two of its tables have a field of one name, the view's column is called `table.field`."""
    scope = Scope(outer.frame)
    scope.add(Input(view))
    for column in node.find_all(exp.Column):
        table = scope.session.name(column.args["table"]) if column.table else None
        if table and table not in scope.by_alias:
            names = [name.removeprefix(f"{table}.") for name in view.names]
            scope.by_alias[table] = [Input(view.with_columns(names, view.values), table)]
    return scope
