"""UPDATE and DELETE, and the record of changes that they share with INSERT and MERGE."""

from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.binding import bind_all, bind_expression
from callisto_dagster.sql.expressions.members import merged_members
from callisto_dagster.sql.expressions.tracing import copied_column
from callisto_dagster.sql.expressions.values import COPY, FILTER, Rel, Value
from callisto_dagster.sql.queries.conditions import apply_filter
from callisto_dagster.sql.queries.joins import FromClause
from callisto_dagster.sql.queries.query import with_ctes
from callisto_dagster.sql.queries.scope import BindContext, Input, Scope
from callisto_dagster.sql.queries.select import apply_limit
from callisto_dagster.sql.queries.table_names import name_parts
from callisto_dagster.sql.records import WriteKind
from callisto_dagster.sql.session import BindSession
from callisto_dagster.sql.statements.alter import target_of
from callisto_dagster.sql.statements.writing import contents, store


class TableChanges:
    """What one statement does to a table that exists."""

    def __init__(self, name: str, session: BindSession, node: exp.Expr) -> None:
        self.name, self.session = name, session
        self.before = contents(name, session, node)
        self.steps: list[str] = []
        """Fingerprints of all that adds or removes rows."""
        self.controls = [self.before.control]
        self._columns = dict(zip(self.before.names, self.before.values, strict=True))
        self._unlisted = list(self.before.unlisted)

    def as_input(self, table: exp.Expr) -> Input:
        """The table as the statement's own expressions read it. That does not make it one of its reads."""
        session = self.session
        reads = len(session.found.reads)
        rel = session.read(self.name, table)
        del session.found.reads[reads:]
        alias = table.args.get("alias")
        return Input(rel, session.name(alias.this if alias and alias.this else table))

    def decide(self, label: str, tests: Sequence[Value]) -> str:
        self.controls.append(Value("", tests, FILTER))
        self.steps.append(digest(label, *[test.fp for test in tests]))
        return self.steps[-1]

    def assign(self, values: dict[str, Value], when: str, node: exp.Expr) -> None:
        for name, value in values.items():
            old = self._columns.get(name) or self.before.unlisted_value(name)
            if old is None and self.session.evolves:
                old = Value(digest("new column"))
            if old is None:
                message = f"column {name} does not exist in {self.name}"
                place = next((n for n in node.find_all(exp.Identifier) if self.session.name(n) == name), node)
                self.session.error("unknown_column", name, message, place, (self.name,))
                continue
            fp = digest("set", old.fp, when, value.fp)
            is_object = self.session.dialect == "snowflake"
            members = merged_members(fp, (old, value), when) if is_object else None
            self._columns[name] = Value(fp, (value, old), COPY, old.type, None, old.declared, members=members)

    def add_rows(self, rel: Rel, values: dict[str, Value], node: exp.Expr) -> None:
        self.assign(values, "", node)
        self.steps.append(rel.rows)
        self.controls.append(rel.control)

    def pass_on(self, rel: Rel) -> None:
        """Adds an open source's unlisted columns to an open target, under their own names."""
        if self._unlisted:
            self._unlisted += rel.unlisted
            self._unlisted = [part.changed(united=True, position=0) for part in self._unlisted]

    def store(self, kind: WriteKind, **details: Any) -> None:
        rows = digest(self.before.rows, *self.steps) if self.steps else self.before.rows
        names, values = list(self._columns), list(self._columns.values())
        rel = Rel(names, values, rows, Value("", self.controls), (), self._unlisted)
        store(self.name, kind, rel, self.session, **details)


def assignments(nodes: Sequence[exp.Expr], scope: Scope) -> dict[str, Value]:
    """The columns and values of a SET list."""
    values: dict[str, Value] = {}
    for node in nodes:
        target, source = node.this, node.expression
        if not isinstance(node, exp.EQ):
            scope.session.unsupported("set", "this assignment is not understood", node)
        elif isinstance(target, exp.Tuple):
            names = [scope.session.name(column) for column in target.expressions]
            values |= dict(zip(names, _row(source, len(names), scope), strict=False))
        else:
            values[_assigned(target, scope)] = bind_expression(source, scope)
    return values


def _assigned(target: exp.Expr, scope: Scope) -> str:
    """The column that `t.a`, `a.field` or `a[1]` assigns to."""
    column = target.find(exp.Column) or target
    parts = [scope.session.name(part) for part in column.parts] if isinstance(column, exp.Column) else []
    if len(parts) > 1 and parts[0] not in scope.by_alias and scope.holders(parts[0]):
        return parts[0]
    return parts[1] if len(parts) > 2 and parts[0] in scope.by_alias else scope.session.name(column)


def _row(source: exp.Expr, width: int, scope: Scope) -> list[Value]:
    if not isinstance(source, exp.Query):
        return bind_all(source.expressions, scope)
    rel = scope.frame.query(source, scope.frame.inside(scope))
    return [Value(digest(rel.rows, value.fp), (value, rel.control)) for value in rel.values[:width]]


def _tables_in(items: Sequence[exp.Expr]) -> list[exp.Expr]:
    joined = [join.this for item in items for join in item.args.get("joins") or ()]
    return [table for table in (*items, *joined) if isinstance(table, exp.Table)]


def _named_again(target: exp.Expr, items: Sequence[exp.Expr], session: BindSession) -> exp.Expr | None:
    """T-SQL and MySQL name the target by its alias or its name in the FROM clause."""
    if target.args.get("alias"):
        return None
    parts, tables = name_parts(target, session) or [], _tables_in(items)
    for table in tables if len(parts) == 1 else ():
        if table.alias and session.name(table.args["alias"]) == session.name(target):
            return table
    repeats = session.dialect in ("tsql", "fabric", "mysql")
    candidates = (table for table in tables if repeats or not table.alias)
    return next((t for t in candidates if (name_parts(t, session) or [])[-len(parts) :] == parts), None)


def _bind_tables(
    node: exp.Expr, target: exp.Expr, items: Sequence[exp.Expr], frame: BindContext
) -> tuple[Scope, exp.Expr]:
    """Binds the tables and the filter of an UPDATE or a DELETE. Also gives the table that is its target."""
    scope = Scope(frame)
    clause = FromClause(scope)
    again = _named_again(target, items, frame.session)
    reads = len(frame.session.found.reads)
    for item in items if again else (target, *items):
        clause.bind(item)
    name = target_of(again or target, frame.session)
    if name in frame.session.found.reads[reads:]:
        frame.session.found.reads.remove(name)
    apply_filter(node.args.get("where"), scope)
    order = bind_all(node.args["order"].expressions, scope) if node.args.get("order") else []
    scope.order = digest(*[key.fp for key in order])
    apply_limit(node, scope, order)
    return scope, again or target


def changed_rows(node: exp.Expr, frame: BindContext) -> Scope:
    """The rows that an UPDATE or a DELETE touches, as RETURNING gives them."""
    items = [node.args["from_"].this] if node.args.get("from_") else node.args.get("using") or []
    return _bind_tables(node, node.this, items, with_ctes(node, frame))[0]


def _changes(table: exp.Expr, scope: Scope) -> TableChanges | None:
    session = scope.session
    if not table.args.get("db") and session.name(table) in scope.frame.ctes:
        behind = scope.tables([Input(scope.frame.ctes[session.name(table)].rel)])
        if len(behind) != 1:
            session.unsupported("", "a change made through a CTE of several tables is not understood", table)
        name = behind[0] if len(behind) == 1 else None
    else:
        name = target_of(table, session)
    if name is None:
        return None
    changes = TableChanges(name, session, table)
    changes.controls += scope.controls
    return changes


def bind_update(node: exp.Expr, frame: BindContext) -> None:
    frame = with_ctes(node, frame)
    items = [node.args["from_"].this] if node.args.get("from_") else []
    scope, target = _bind_tables(node, node.this, items, frame)
    # MySQL may set columns of any of the joined tables.
    joined = _tables_in([node.this])[1:]
    groups: dict[int, tuple[exp.Expr, list[exp.Expr]]] = {}
    for assignment in node.expressions:
        table = _owner(assignment.this, joined, scope) or target
        groups.setdefault(id(table), (table, []))[1].append(assignment)
    for table, nodes in groups.values():
        if changes := _changes(table, scope):
            changes.assign(_in_the_table(assignments(nodes, scope), table, frame), scope.rows, node)
            changes.store("update")


def _in_the_table(values: dict[str, Value], table: exp.Expr, frame: BindContext) -> dict[str, Value]:
    """An UPDATE through a CTE sets the columns that the CTE has copied, whatever it calls them."""
    cte = None if table.args.get("db") else frame.ctes.get(frame.session.name(table))
    named = {}
    for name, value in values.items():
        column = cte.rel.get(name) if cte else None
        origin = copied_column(column) if column else None
        named[origin.column if origin else name] = value
    return named


def _owner(column: exp.Expr, tables: Sequence[exp.Expr], scope: Scope) -> exp.Expr | None:
    if not tables or not isinstance(column, exp.Column):
        return None
    holders = scope.holders(scope.session.name(column))
    alias = column.table.lower() or (holders[0].alias if holders else None)
    return next((table for table in tables if table.alias_or_name.lower() == alias), None)


def bind_delete(node: exp.Expr, frame: BindContext) -> None:
    frame = with_ctes(node, frame)
    named = node.args.get("tables") or []
    items = [*([node.this] if node.this and named else []), *(node.args.get("using") or ())]
    for target in named or [node.this]:
        scope, table = _bind_tables(node, target, items, frame)
        if changes := _changes(table, scope):
            changes.steps.append(digest("delete", scope.rows))
            changes.store("delete")
