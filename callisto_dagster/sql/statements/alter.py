"""ALTER TABLE, DROP and TRUNCATE, applied to the relation as it is known."""

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.values import Rel, Value
from callisto_dagster.sql.parser.leftovers import tree_digest
from callisto_dagster.sql.queries.scope import BindContext
from callisto_dagster.sql.queries.table_names import name_parts, table_named
from callisto_dagster.sql.session import BindSession
from callisto_dagster.sql.statements.constraints import (
    check_change,
    renamed,
    with_altered,
    with_columns,
    with_keys,
)
from callisto_dagster.sql.statements.definitions import define, new_column, retyped, with_listed, with_rules
from callisto_dagster.sql.statements.wide_tables import UntouchedColumns
from callisto_dagster.sql.statements.writing import (
    already_traced,
    contents,
    is_temporary,
    permanent_contents,
    remove,
    revise_write,
    store,
)


def target_of(table: exp.Expr, session: BindSession) -> str | None:
    name = table_named(table, session)
    return session.canonical(name) if name else None


def bind_drop(node: exp.Expr, frame: BindContext) -> None:
    for table in node.args.get("tables") or ():
        if name := target_of(table, frame.session):
            remove(name, frame.session)


def bind_truncate(node: exp.Expr, frame: BindContext) -> None:
    session = frame.session
    for table in node.expressions:
        if name := target_of(table, session):
            rel = contents(name, session, table, missing_ok=bool(node.args.get("exists")))
            partition = node.args.get("partition") or table.args.get("partition") or table.args.get("only")
            values = rel.values if partition else [emptied(value) for value in rel.values]
            rows = digest("truncate", rel.rows, tree_digest(partition or ""))
            store(name, "truncate", Rel(rel.names, values, rows, Value(""), (), rel.unlisted), session)


def emptied(value: Value) -> Value:
    return Value(value.fp, type=value.type, declared=value.declared)


def bind_alter(node: exp.Expr, frame: BindContext) -> None:
    session = frame.session
    name = target_of(node.this, session)
    actions = node.args.get("actions") or []
    if name is None or not (actions or session.evolves):
        session.written += filter(None, [name])
        return
    first = next(iter(actions), None)
    known = session.known_as.get(name)
    if node.args.get("exists") and known and known.gone and name not in session.stored:
        return
    if isinstance(first, exp.Query):
        rel = with_listed(frame.query(first, frame), node.this.expressions, session)
        define(name, "view", rel, session, node)
    elif isinstance(first, exp.AlterRename):
        _rename(name, first.this, node, session)
    elif isinstance(first, exp.SwapTable):
        _swap(name, first.this, node, session)
    else:
        _alter_columns(name, node, session)


def _alter_columns(name: str, node: exp.Expr, session: BindSession) -> None:
    actions = node.args.get("actions") or []
    if is_temporary(name, session) or session.evolves:
        untouched, rel = None, contents(name, session, node)
    else:
        untouched = UntouchedColumns(actions, session)
        rel = already_traced(untouched.taken_from(permanent_contents(name, session, node)))
    change = _ColumnChanges(name, rel, session)
    for action in actions:
        change.apply(action)
    store(name, "alter", change.result(), session, None, change.constraints, renamed=tuple(change.renamed))
    if untouched:
        revise_write(session, -1, relation=untouched.put_back(session.bound.writes[-1].relation))


def _rename(name: str, table: exp.Expr, node: exp.Expr, session: BindSession) -> None:
    parts = name_parts(table, session)
    in_place = parts and len(parts) == 1 and session.rules.rename_keeps_schema and "." in name
    new = f"{name.rpartition('.')[0]}.{parts[0]}" if parts and in_place else table_named(table, session)
    if new is None:
        return
    rel, constraints = session.read(name, node), session.constraints(name)
    options = session.options(name)
    remove(name, session, renamed_to=new)
    store(session.canonical(new), "rename", rel, session, False, constraints, options, other=rel.table)


def _swap(name: str, table: exp.Expr, node: exp.Expr, session: BindSession) -> None:
    other = target_of(table, session)
    if other is None:
        return
    ours, theirs = session.read(name, node), session.read(other, table)
    temporary = is_temporary(name, session), is_temporary(other, session)
    constraints = session.constraints(name), session.constraints(other)
    store(name, "swap", theirs, session, temporary[0], constraints[1], other=theirs.table)
    store(other, "swap", ours, session, temporary[1], constraints[0], other=ours.table)


class _ColumnChanges:
    def __init__(self, table: str, rel: Rel, session: BindSession) -> None:
        self._table, self._rel, self._session = table, rel, session
        self._columns = dict(zip(rel.names, rel.values, strict=True))
        self._lost: set[str] = set()
        self._rows = rel.rows
        self.constraints = session.constraints(table)
        self.renamed: list[tuple[str, str]] = []

    def result(self) -> Rel:
        unlisted = [
            part.changed(lacks=part.spec.lacks | self._lost, position=0) for part in self._rel.unlisted
        ]
        values = list(self._columns.values())
        return Rel(list(self._columns), values, self._rows, self._rel.control, self._rel.keys, unlisted)

    def apply(self, action: exp.Expr) -> None:
        session = self._session
        if isinstance(action, exp.Schema):
            for column in action.expressions:
                self.apply(column)
        elif isinstance(action, exp.ColumnDef):
            self._add(action)
        elif isinstance(action, exp.Drop) and str(action.args.get("kind") or "COLUMN").upper() == "COLUMN":
            self._drop(action)
        elif isinstance(action, exp.Cluster):
            self.constraints = with_keys(self.constraints, [action], self._table, self.result(), session)
        elif isinstance(action, exp.RenameColumn):
            self._change(action.this, action, session.name(action.args["to"]), None)
        elif isinstance(action, exp.AlterColumn):
            self._change(action.this, action, None, action.args.get("dtype"))
            self.constraints = with_altered(self.constraints, session.name(action.this), action)
        elif isinstance(action, exp.ModifyColumn):
            column = action.this
            self._change(
                action.args.get("rename_from") or column.this, action, session.name(column), column.kind
            )
            self._move(column)
            if value := self._columns.get(name := session.name(column)):
                self._columns[name] = replace(value, fp=with_rules(value.fp, column))
                self._constrain(column)
        elif isinstance(action, exp.AddPartition | exp.DropPartition):
            self._rows = digest(self._rows, tree_digest(action))
        else:
            session.unsupported(action.key, "this action of ALTER TABLE is not understood", action)

    def _drop(self, action: exp.Expr) -> None:
        found = [each for each in _dropped(action) if self._existing(each, bool(action.args.get("exists")))]
        names = {self._session.name(column): column for column in found}
        for name, column in names.items():
            rules = self.constraints
            for other in names.keys() - {name}:
                rules = renamed(rules, other, None)
            if not action.args.get("cascade"):
                check_change(rules, name, "dropped", self._table, column, self._session)
            self.constraints = renamed(self.constraints, name, None)
            del self._columns[name]
            self._lost.add(name)

    def _constrain(self, column: exp.Expr) -> None:
        self.constraints = with_columns(self.constraints, [column], self._table, self.result(), self._session)

    def _existing(self, column: exp.Expr, missing_ok: bool) -> Value | None:
        name = self._session.name(column)
        if name not in self._columns and name not in self._lost and (value := self._rel.unlisted_value(name)):
            self._columns[name] = value
        if name not in self._columns and not missing_ok:
            message = f"column {name} does not exist in {self._table}"
            self._session.error("unknown_column", name, message, column, (self._table,))
        return self._columns.get(name)

    def _add(self, column: exp.Expr) -> None:
        name = self._session.name(column)
        if name not in self._columns:
            self._columns[name] = new_column(self._table, column, self._session)
            self._move(column)
            self._constrain(column)
        elif not column.args.get("exists"):
            message = f"column {name} already exists in {self._table}"
            self._session.error("duplicate_column", name, message, column, (self._table,))

    def _move(self, column: exp.Expr) -> None:
        """FIRST and AFTER."""
        position, name = column.args.get("position"), self._session.name(column)
        if position and name in self._columns:
            names = [other for other in self._columns if other != name]
            after = self._session.name(position.this) if position.this else None
            names.insert(names.index(after) + 1 if after in names else 0, name)
            self._columns = {each: self._columns[each] for each in names}

    def _change(self, column: exp.Expr, action: exp.Expr, new: str | None, kind: exp.Expr | None) -> None:
        value = self._existing(column, bool(action.args.get("exists")))
        if value is None:
            return
        old = self._session.name(column)
        if (typed := retyped(value, kind)) is not value:
            check_change(self.constraints, old, "retyped", self._table, column, self._session)
        value = typed
        if rule := action.args.get("using") or action.args.get("default"):
            value = Value(
                digest(value.fp, tree_digest(rule)), (value,), type=value.type, declared=value.declared
            )
        self._columns[old] = value
        if new and new != old:
            self._columns = {new if name == old else name: each for name, each in self._columns.items()}
            self._lost.add(old)
            check_change(self.constraints, old, "renamed", self._table, column, self._session)
            self.constraints = renamed(self.constraints, old, new)
            self.renamed.append((old, new))


def _dropped(action: exp.Expr) -> list[exp.Expr]:
    named = [*(action.args.get("tables") or ()), *action.expressions]
    return [column for each in named for column in (each.expressions or [each])]
