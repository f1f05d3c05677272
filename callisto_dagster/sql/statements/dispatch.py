"""Sends each statement to the code that binds it, and keeps the settings that statements change."""

from collections.abc import Callable

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.spelling import respell
from callisto_dagster.sql.expressions.binding import bind_expression
from callisto_dagster.sql.expressions.functions import type_of
from callisto_dagster.sql.expressions.tracing import export
from callisto_dagster.sql.expressions.values import Rel, Value, opaque, tagged
from callisto_dagster.sql.parser.blocks import PLAIN_TYPES
from callisto_dagster.sql.parser.leftovers import tree_digest
from callisto_dagster.sql.queries.query import bind_query
from callisto_dagster.sql.queries.scope import BindContext, Scope
from callisto_dagster.sql.queries.table_names import location_at, name_parts, table_named, text_of
from callisto_dagster.sql.session import SETTINGS, BindSession
from callisto_dagster.sql.statements.alter import bind_alter, bind_drop, bind_truncate
from callisto_dagster.sql.statements.definitions import bind_create, define, empty_table, retyped
from callisto_dagster.sql.statements.inserts import bind_copy, bind_insert, bind_multi_insert
from callisto_dagster.sql.statements.merge import bind_merge
from callisto_dagster.sql.statements.updates import bind_delete, bind_update, changed_rows
from callisto_dagster.sql.statements.writing import store

_CHANGES: dict[type, Callable[[exp.Expr, BindContext], None]] = {
    exp.Insert: bind_insert,
    exp.MultitableInserts: bind_multi_insert,
    exp.Update: bind_update,
    exp.Delete: bind_delete,
    exp.Merge: bind_merge,
    exp.Copy: bind_copy,
    exp.TruncateTable: bind_truncate,
}
_HARMLESS = (exp.Transaction, exp.Commit, exp.Rollback, exp.Semicolon, exp.EndStatement)
_RELATIONS = ("TABLE", "VIEW")


def _query(node: exp.Expr, frame: BindContext) -> Rel:
    """A query, or a change with RETURNING in the place of one."""
    if type(node) is exp.Command:  # A query that the engine refuses. The parser has made its note.
        return opaque(digest("refused"))
    if type(node) not in _CHANGES:
        return bind_query(node, frame)
    _CHANGES[type(node)](node, frame)
    name = table_named(node.this, frame.session)
    returning = node.args.get("returning")
    if name is None or returning is None:
        return opaque(digest(node.key))
    table = node.this.this if isinstance(node.this, exp.Schema) else node.this
    if frame.session.dialect in ("tsql", "fabric"):
        frame.session.unsupported("output", "reading the OUTPUT of a change is not understood", returning)
        return opaque(digest(node.key))
    select = exp.Select(
        expressions=[n.copy() for n in returning.expressions], from_=exp.From(this=table.copy())
    )
    rel = bind_query(select, frame)
    if isinstance(node, exp.Delete | exp.Update):
        rel.control = Value("", [rel.control, *changed_rows(node, frame).controls])
    return rel


def frame_of(session: BindSession) -> BindContext:
    return BindContext(session, _query, {})


def bind_statement(node: exp.Expr, session: BindSession, target: str | None, scratch: bool) -> None:
    frame = frame_of(session)
    kind = str(node.args.get("kind") or "").upper()
    if type(node) in _CHANGES:
        _CHANGES[type(node)](node, frame)
    elif is_query(node):
        _bind_result(node, frame, target, scratch)
    elif isinstance(node, exp.Create) and kind in _RELATIONS:
        bind_create(node, frame, scratch)
    elif isinstance(node, exp.Alter) and kind in _RELATIONS:
        bind_alter(node, frame)
    elif isinstance(node, exp.Drop) and kind in _RELATIONS:
        bind_drop(node, frame)
    elif isinstance(node, exp.Cache):
        if node.expression and (name := table_named(node.this, session)):
            define(name, "view", frame.query(node.expression, frame), session, node, temporary=True)
    elif isinstance(node, exp.Export):
        _bind_export(node, frame)
    elif not (_changes_settings(node, kind, frame) or isinstance(node, _HARMLESS)):
        known = isinstance(node, exp.Create | exp.Alter | exp.Drop)
        words = f"this {node.key.upper()} {kind} statement is" if known else "this statement is"
        session.unsupported(node.key, f"{words} not understood", node)


def is_query(node: exp.Expr) -> bool:
    return type(node) is exp.Select or isinstance(node, exp.Query | exp.Values | exp.Pivot)


def into_of(node: exp.Expr) -> exp.Expr | None:
    while type(node) is not exp.Select and isinstance(node, exp.SetOperation | exp.Subquery):
        node = node.this
    return node.args.get("into") if isinstance(node, exp.Select) else None


def _bind_result(node: exp.Expr, frame: BindContext, target: str | None, scratch: bool) -> None:
    session = frame.session
    if _assigns_variables(node, frame):
        return
    rel = frame.query(node, frame)
    into = into_of(node)
    if into is not None and into.this is not None:
        if name := table_named(into.this, session):
            temporary = scratch or bool(into.args.get("temporary"))
            define(name if temporary else session.canonical(name), "table", rel, session, node, temporary)
    elif target is not None:
        define(target, "table", rel, session, node)
    else:
        session.bound.results.append(export("", rel, session))


def _assigns_variables(node: exp.Expr, frame: BindContext) -> bool:
    """T-SQL's `SELECT @a = x FROM t`."""
    is_tsql = frame.session.dialect in ("tsql", "fabric")
    items = node.expressions if is_tsql and isinstance(node, exp.Select) else []
    if not items or not all(isinstance(n, exp.EQ) and isinstance(n.this, exp.Parameter) for n in items):
        return False
    rel = frame.query(node, frame)
    for item, value in zip(items, rel.values, strict=True):
        _assign(
            item.this.name.lower(), Value(digest(rel.rows, value.fp), (value, rel.control)), frame.session
        )
    return True


def _bind_export(node: exp.Expr, frame: BindContext) -> None:
    """BigQuery's EXPORT DATA."""
    uris = [option for option in node.find_all(exp.Property) if option.name.lower() == "uri"]
    location = location_at(uris[0].text("value") if uris else "export", frame.session)
    store(location.name, "unload", frame.query(node.this, frame), frame.session, location=location)


def _changes_settings(node: exp.Expr, kind: str, frame: BindContext) -> bool:
    session = frame.session
    if isinstance(node, exp.Use):
        _use(node, kind, session)
    elif isinstance(node, exp.Set):
        for item in node.expressions:
            if isinstance(item.this, exp.EQ):
                _set(item.this.this, item.this.expression, frame)
            else:
                session.mark_unused("", "a setting of the session", tree_digest(item))
    elif isinstance(node, exp.SessionParameter):
        session.settings = digest(session.settings, node.name)
        session.unread.pop(SETTINGS, None)
        session.mark_unused(SETTINGS, "a setting of the session", session.settings)
    elif isinstance(node, exp.Declare):
        for item in node.expressions:
            _declare(item, frame)
    else:
        return False
    return True


def _use(node: exp.Expr, kind: str, session: BindSession) -> None:
    parts = name_parts(node.this, session) if node.this else None
    if parts is None:
        session.unsupported("use", "the name in USE is only known when the statement runs", node)
    elif len(parts) > 1:
        session.use(parts[-2], parts[-1])
    elif kind in ("DATABASE", "CATALOG", "") and session.dialect == "snowflake":
        session.use(parts[0], "public")
    elif kind == "CATALOG":
        session.use(parts[0], "default")
    elif session.dialect in ("tsql", "fabric"):
        session.use(parts[0], session.schema)
    elif session.rules.name_parts == 2 and not session.schema:
        session.use(None, parts[0])
    else:
        session.use(session.database, parts[0])


def _set(target: exp.Expr, source: exp.Expr, frame: BindContext) -> None:
    session = frame.session
    if isinstance(target, exp.Tuple) and isinstance(source, exp.Tuple):
        for pair in zip(target.expressions, source.expressions, strict=False):
            _set(*pair, frame)
    elif target.name.lower() in ("search_path", "schema"):
        first = respell(source.name.split(",")[0].strip(), session.dialect)
        session.use(session.database, first or session.schema)
    else:
        is_word = isinstance(source, exp.Column) and source.name.lower() not in session.variables
        value = Value(tree_digest(source)) if is_word else bind_expression(source, Scope(frame))
        if isinstance(source, exp.DPipe | exp.Concat) and (text := text_of(source, session)) is not None:
            value = replace(value, node=exp.Literal.string(text))  # so that IDENTIFIER can use it
        for at, name in enumerate(each.name.lower() for each in target.expressions or [target]):
            _assign(name, tagged(value, str(at)) if target.expressions else value, session)


def _assign(name: str, value: Value, session: BindSession) -> None:
    session.variables[name] = retyped(value, session.variable_types.get(name))
    session.mark_unused(name, f"the variable or setting `{name}`", session.variables[name].fp)


def _declare(item: exp.Expr, frame: BindContext) -> None:
    session, kind = frame.session, item.args.get("kind")
    for name in item.this if isinstance(item.this, list) else [item.this]:
        if isinstance(kind, exp.DataType) and (type_of(kind)[1] or "").upper() not in PLAIN_TYPES:
            session.variable_types[name.name.lower()] = kind
        if isinstance(kind, exp.Schema):
            table = f"#@{name.name.lower()}"
            store(table, "table", empty_table(table, kind.expressions, session), session, temporary=True)
        elif item.args.get("default"):
            _set(name, item.args["default"], frame)
        else:
            session.variables[name.name.lower()] = Value(
                digest("variable", name.name.lower(), tree_digest(kind))
            )
