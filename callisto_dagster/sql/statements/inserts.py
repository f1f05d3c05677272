"""INSERT in all its forms, and COPY in both directions."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.binding import bind_all, bind_expression
from callisto_dagster.sql.expressions.tracing import tables_behind
from callisto_dagster.sql.expressions.values import FILTER, Rel, Value
from callisto_dagster.sql.objects.files import FILE_FORMAT, format_digest, through_stage
from callisto_dagster.sql.parser.leftovers import tree_digest
from callisto_dagster.sql.queries.conditions import bind_tests
from callisto_dagster.sql.queries.inputs import read_files
from callisto_dagster.sql.queries.joins import FromClause
from callisto_dagster.sql.queries.query import with_ctes
from callisto_dagster.sql.queries.renaming import by_position
from callisto_dagster.sql.queries.scope import BindContext, Input, Scope
from callisto_dagster.sql.queries.select import bind_select
from callisto_dagster.sql.queries.table_names import location_of
from callisto_dagster.sql.records import Location, WriteKind
from callisto_dagster.sql.session import BindSession
from callisto_dagster.sql.statements.alter import target_of
from callisto_dagster.sql.statements.constraints import check_filled
from callisto_dagster.sql.statements.updates import TableChanges, assignments
from callisto_dagster.sql.statements.writing import is_temporary, store

# These fill the remaining columns with their defaults.
_SHORT_ROWS = ("postgres", "redshift")
# The options of COPY whose value is a keyword, with or without quotes.
_KEYWORD_OPTIONS = ("ON_ERROR", "MATCH_BY_COLUMN_NAME")


def paired(
    changes: TableChanges, listed: Sequence[str], rel: Rel, node: exp.Expr, skip: Sequence[str] = ()
) -> dict[str, Value]:
    """Which value goes to which column of the target, by position."""
    session, target = changes.session, changes.before
    if not listed and target.unlisted:
        message = f"the column order of {changes.name} is not known, so columns are matched by name"
        session.note("unresolved", changes.name, message, node, (changes.name,))
        changes.pass_on(rel)
        changes.steps.append(rel.layout())
        return dict(zip(rel.names, rel.values, strict=True))
    if len(set(listed)) < len(listed):
        twice = Counter(listed).most_common(1)[0][0]
        session.error("duplicate_column", twice, f"column {twice} is listed twice", node, (changes.name,))
    if listed:
        check_filled(changes.name, {*listed, *skip}, node, session)
    names = list(listed) or [name for name in target.names if name not in skip]
    if rel.unlisted:
        return dict(zip(names, by_position(rel, names, session, node), strict=True))
    # T-SQL leaves out identity and computed columns, which a schema does not tell apart.
    may_be_short = not listed and session.dialect in (*_SHORT_ROWS, "tsql", "fabric")
    if session.evolves and not listed:
        names += rel.names[len(names) :]
    if len(rel.names) > len(names) or (len(rel.names) < len(names) and not may_be_short):
        message = f"{len(rel.names)} values are inserted into {len(names)} columns of {changes.name}"
        tables = (*tables_behind(rel.control, session), changes.name)
        is_short = not listed and len(rel.names) < len(names)
        session.error("arity", changes.name, message, node, tables, "dialect" if is_short else "")
    return dict(zip(names, rel.values, strict=False))


def _target(node: exp.Expr, session: BindSession) -> tuple[exp.Expr, list[str]]:
    table = node.this if isinstance(node, exp.Schema) else node
    alias = table.args.get("alias")
    columns = node.expressions if isinstance(node, exp.Schema) else alias.columns if alias else []
    return table, [session.name(column) for column in columns]


def _options(copy: exp.Expr) -> list[str]:
    return sorted(map(_option_digest, [*(copy.args.get("params") or ()), *copy.args["files"][1:]]))


def _option_digest(option: exp.Expr) -> str:
    name, value = option.name.upper(), option.text("expression").upper()
    return digest(name, value) if name in _KEYWORD_OPTIONS and value else tree_digest(option)


def _unload(location: Location, rel: Rel, session: BindSession, options: Sequence[str] = ()) -> None:
    options = [*options, *filter(None, [through_stage(location, session, session.file_format)])]
    rel = replace(rel, rows=digest(rel.rows, *options)) if options else rel
    store(location.name, "unload", rel, session, location=location, star_over=rel.stars)


def insert_rows(node: exp.Expr, rel: Rel, frame: BindContext, overwrite: bool = False) -> None:
    session = frame.session
    table, listed = _target(node.this, session)
    if isinstance(table, exp.Directory) and (location := location_of(table, session)):
        _unload(location, rel, session)
        return
    name = target_of(table, session)
    if name is None:
        return
    is_upsert = any(map(node.args.get, ("conflict", "alternative", "ignore")))
    if session.study and not (is_upsert or is_temporary(name, session)):
        rel = session.study.inserted(rel, len(session.bound.writes))
    changes = TableChanges(name, session, table)
    partition = table.args.get("partition") or node.args.get("partition")
    keys = partition.expressions if partition else []
    static = [key for key in keys if isinstance(key, exp.EQ)]
    fixed = {session.name(key.this): bind_expression(key.expression, Scope(frame)) for key in static}
    dynamic = [session.name(key) for key in keys if not isinstance(key, exp.EQ)]
    if node.args.get("by_name"):
        values = dict(zip(rel.names, rel.values, strict=True))
        changes.pass_on(rel)
    elif changes.before.unlisted and not listed:
        values = paired(changes, (), rel, node)
    else:
        names = listed or [n for n in changes.before.names if n not in fixed and n not in dynamic]
        given = [*names, *(key for key in dynamic if key not in names)] if listed or dynamic else []
        values = paired(changes, given, rel, node, skip=list(fixed))
    kind: WriteKind = "overwrite" if overwrite or node.args.get("overwrite") else "insert"
    changes.add_rows(rel, values | fixed, node.this)
    changes.steps.append(kind)
    changes.steps += [tree_digest(node.args.get(key) or "") for key in ("where", "alternative", "ignore")]
    if conflict := node.args.get("conflict"):
        _on_conflict(conflict, table, changes, values, frame)
    changes.store(kind, star_over=rel.stars)


def _on_conflict(
    node: exp.Expr, table: exp.Expr, changes: TableChanges, new: dict[str, Value], frame: BindContext
) -> None:
    """An upsert: `excluded.x`, or MySQL's `VALUES(x)`, is the row that was to be inserted."""
    source = node.parent.expression if node.parent else None
    if node.args.get("duplicate") and isinstance(source, exp.Select) and source.args.get("from_"):
        selected = Scope(with_ctes(source, frame))  # MySQL also lets it read the query's own tables
        FromClause(selected).bind(source.args["from_"].this, source.args.get("joins") or ())
        frame = frame.inside(selected)
    scope = Scope(frame)
    target = changes.as_input(table)
    FromClause(scope).start(target)
    row = {name: Value(digest("default")) for name in target.rel.names} | new
    upsert_row = Rel(list(row), list(row.values()), "", Value(""), unlisted=target.rel.unlisted)
    for alias in ("excluded", source.alias.lower() if source else ""):
        scope.by_alias[alias] = [Input(upsert_row, alias)]
    keys = [key.this if isinstance(key, exp.Ordered) else key for key in node.args.get("conflict_keys") or ()]
    tests = bind_all(keys, scope) + [new[name] for name in map(frame.session.name, keys) if name in new]
    tests += bind_tests(node.args["where"].this, scope) if node.args.get("where") else []
    when = changes.decide("conflict " + str(node.args.get("action")).upper(), tests)
    scope.upsert_row = row
    changes.assign(assignments(node.expressions, scope), when, node)


def bind_insert(node: exp.Expr, frame: BindContext) -> None:
    frame = with_ctes(node, frame)
    source = node.expression or node.args.get("source")
    if source:
        insert_rows(node, frame.query(source, frame), frame)
    elif node.args.get("default") and (name := target_of(node.this, frame.session)):
        changes = TableChanges(name, frame.session, node.this)
        changes.steps.append("default values")
        changes.store("insert")
    else:
        frame.session.unsupported("insert", "what this INSERT adds is not understood", node)


def bind_multi_insert(node: exp.Expr, frame: BindContext) -> None:
    frame = with_ctes(node, frame)
    source = node.args["source"]
    if not node.args.get("kind"):  # Hive: FROM t INSERT ... SELECT ... INSERT ... SELECT ...
        for insert in node.expressions:
            insert_rows(insert, bind_select(insert.expression, frame, source), frame)
        return
    rel = frame.query(source, frame)
    scope = Scope(frame)
    FromClause(scope).start(Input(rel))
    earlier: list[Value] = []
    tests: list[Value] = []
    label = "when"
    for branch in node.expressions:
        # A further INTO under one WHEN or ELSE has no mark of its own, and keeps the tests before it.
        if branch.expression is not None:
            earlier.append(bind_expression(branch.expression, scope))
            tests = list(earlier) if str(node.args["kind"]).upper() == "FIRST" else earlier[-1:]
        elif branch.args.get("else_"):
            tests, label = list(earlier), "else"
        rows = digest(rel.rows, label, *[test.fp for test in tests])
        chosen = replace(rel, rows=rows, control=Value("", [rel.control, Value("", tests, FILTER)]))
        if given := branch.this.expression:
            nodes = given.expressions[0].expressions
            chosen = Rel([frame.session.name(n) for n in nodes], bind_all(nodes, scope), rows, chosen.control)
        insert_rows(branch.this, chosen, frame, bool(node.args.get("overwrite")))


def bind_copy(node: exp.Expr, frame: BindContext) -> None:
    session = frame.session
    table, listed = _target(node.this, session)
    source = next(iter(node.args.get("files") or ()), None)
    session.file_format = format_digest(node.meta_get(FILE_FORMAT), session)
    if source is None:
        session.unsupported("copy", "this COPY names no source", node)
    elif location := location_of(table, session):
        _unload(location, frame.query(source, frame), session, _options(node))
    elif not node.args.get("kind"):
        rel = frame.query(table, frame)
        if listed:
            rel = Rel(listed, [rel.get(name) or Value(name) for name in listed], rel.rows, rel.control)
        _unload(location_of(source, session) or Location("stdout"), rel, session, _options(node))
    elif name := target_of(table, session):
        _load(node, source, TableChanges(name, session, table), listed, frame)


def _load(
    node: exp.Expr, source: exp.Expr, changes: TableChanges, listed: list[str], frame: BindContext
) -> None:
    session = frame.session
    options = {param.name.lower(): param for param in node.args.get("params") or ()}
    matching = options.get("match_by_column_name")
    by_name = matching is not None and matching.text("expression").lower() != "none"
    by_name |= session.dialect == "databricks" and not listed
    session.location = None
    if isinstance(source, exp.Subquery):
        rel = frame.query(source, frame)
    else:
        rel = read_files(location_of(source, session) or Location("stdin"), session)
    names = listed or changes.before.names
    if by_name:
        # A field that the files lack loads as NULL, with no error.
        values = {name: value for name in names or rel.names if (value := _field(rel, name))}
        changes.pass_on(rel)
    elif isinstance(source, exp.Subquery):
        values = paired(changes, listed, rel, node)
    else:
        if listed:
            check_filled(changes.name, listed, node, session)
        values = {name: _file_column(rel, at) for at, name in enumerate(names, 1)}
    changes.add_rows(rel, values, node.this)
    changes.steps += _options(node)
    location = replace(session.location, match_by_name=by_name) if session.location else None
    changes.store("copy", location=location)


def _field(rel: Rel, name: str) -> Value | None:
    return rel.get(name) or rel.get(next((n for n in rel.names if n.lower() == name.lower()), name))


def _file_column(rel: Rel, number: int) -> Value:
    field = rel.values[number - 1] if number <= rel.placed() else rel.unlisted_value(f"${number}")
    return Value(digest(rel.layout(), str(number)), [field] if field else [])
