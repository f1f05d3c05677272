"""CREATE TABLE and CREATE VIEW in all their forms, and SELECT INTO."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.functions import type_of
from callisto_dagster.sql.expressions.tracing import tables_behind
from callisto_dagster.sql.expressions.values import AMBIGUOUS, COPY, Rel, Unlisted, Value
from callisto_dagster.sql.objects.sequences import next_value
from callisto_dagster.sql.parser.leftovers import VALUE_RULES, rules_of_column, tree_digest
from callisto_dagster.sql.parser.options import COPY_GRANTS, OR_ALTER
from callisto_dagster.sql.queries.inputs import with_row_options
from callisto_dagster.sql.queries.renaming import alias_columns, numbered_duplicates
from callisto_dagster.sql.queries.scope import BindContext, Scope
from callisto_dagster.sql.queries.table_names import location_at, table_named
from callisto_dagster.sql.records import Constraints, Location, UnlistedColumns, WriteKind
from callisto_dagster.sql.records.declare import declare
from callisto_dagster.sql.session import BindSession
from callisto_dagster.sql.statements.constraints import with_columns, with_keys
from callisto_dagster.sql.statements.writing import contents, store


def with_rules(fp: str, column: exp.Expr) -> str:
    """A column's fingerprint with its default, formula or masking policy, and its constraints, mixed in."""
    if not column.find(*VALUE_RULES):
        return fp
    return digest(fp, *sorted(map(tree_digest, rules_of_column(column))))


def _properties(node: exp.Expr) -> dict[type, exp.Expr]:
    properties = node.args.get("properties")
    return {type(each): each for each in properties.expressions} if properties else {}


def kind_of(node: exp.Expr) -> WriteKind:
    properties = _properties(node)
    if exp.DynamicProperty in properties:
        return "dynamic_table"
    if str(node.args.get("kind")).upper() == "VIEW":
        return "materialized_view" if exp.MaterializedProperty in properties else "view"
    return "clone" if node.args.get("clone") else "table"


def define(
    name: str, kind: WriteKind, rel: Rel, session: BindSession, node: exp.Expr, temporary: bool = False
) -> None:
    """Stores a query's result as a whole relation."""
    rel = numbered_duplicates(rel, session)
    for column in (column for column, at in rel.index().items() if at == AMBIGUOUS):
        message = f"the result has more than one column named {column}"
        session.error(
            "duplicate_column", column, message, node, tables_behind(rel.control, session), "dialect"
        )
    constraints = with_keys(Constraints(), _properties(node).values(), name, rel, session)
    store(name, kind, rel, session, temporary, constraints, star_over=rel.stars, **_creation(node))


def _creation(node: exp.Expr) -> dict[str, Any]:
    """The fields of a `Write` that tell what becomes of an earlier table of that name."""
    is_alter = isinstance(node, exp.Alter)
    return {
        "replaces": is_alter or bool(node.args.get("replace")),
        "in_place": is_alter or bool(node.args.get("exists") or node.meta_get(OR_ALTER)),
        "copies_grants": bool(node.meta_get(COPY_GRANTS)),
    }


def retyped(value: Value, kind: exp.Expr | None) -> Value:
    if kind is None:
        return value
    coarse, declared = type_of(kind)
    if declared == value.declared:
        return value
    return Value(digest("cast", value.fp, declared or ""), (value,), COPY, coarse, None, declared)


def new_column(table: str, column: exp.Expr, session: BindSession) -> Value:
    """An empty column, with the fingerprint that `declare` would give it, unless it has a default."""
    kind = column.args.get("kind")
    made = declare(table, {session.name(column): type_of(kind)[1] if kind else None}).columns[0]
    fp = with_rules(made.value, column)
    for node in column.find_all(exp.Column) if column.args.get("constraints") else ():
        if node.name.lower() == "nextval":
            fp = digest(fp, next_value([session.name(part) for part in node.parts], node, session).fp)
    return Value(fp, type=made.type, declared=made.declared)


def empty_table(name: str, parts: Sequence[exp.Expr], session: BindSession) -> Rel:
    rel = Rel([], [], declare(name).rows, Value(""))
    for part in parts:
        if isinstance(part, exp.ColumnDef | exp.Identifier):
            rel.names.append(session.name(part))
            rel.values.append(new_column(name, part, session))
        elif isinstance(part, exp.LikeProperty) and (other := table_named(part.this, session)):
            model = session.read(other, part)
            like = declare(name, [(n, v.declared) for n, v in zip(model.names, model.values, strict=True)])
            rel.names += model.names
            rel.values += [
                Value(c.value, type=v.type, declared=c.declared)
                for c, v in zip(like.columns, model.values, strict=True)
            ]
            rel.unlisted = [
                Unlisted(UnlistedColumns(None, digest(name, each.spec.seed))) for each in model.unlisted
            ]
    rel.unlisted = rel.unlisted if rel.names or rel.unlisted else _unknown_columns(name)
    return rel


def _unknown_columns(name: str) -> list[Unlisted]:
    return [Unlisted(spec) for spec in declare(name).unlisted]


def bind_create(node: exp.Expr, frame: BindContext, scratch: bool) -> None:
    """`scratch` says that the script drops or renames this table later, so that it is traced through."""
    session = frame.session
    name = table_named(node.this, session)
    if name is None:
        return
    properties = _properties(node)
    temporary = scratch or exp.TemporaryProperty in properties or exp.VolatileProperty in properties
    name = name if temporary else session.canonical(name)
    listed = list(node.this.expressions) if isinstance(node.this, exp.Schema) else []
    creation = _creation(node)
    if clone := node.args.get("clone"):
        if other := table_named(clone.this, session):
            rel = with_row_options(session.read(other, clone), clone.this, Scope(frame))
            constraints = session.constraints(session.canonical(other))
            store(name, "clone", rel, session, temporary, constraints, other=rel.table, **creation)
    elif node.expression is not None:
        rel = with_listed(frame.query(node.expression, frame), listed, session)
        rules = (
            [tree_digest(properties[exp.RowAccessProperty])] if exp.RowAccessProperty in properties else []
        )
        if node.args.get("exists") and not temporary and kind_of(node) == "table":
            rules.append("built only once")
        rel = replace(rel, rows=digest(rel.rows, *rules)) if rules else rel
        define(name, kind_of(node), rel, session, node, temporary)
    elif node.args.get("exists") and _exists(name, session):
        session.written.append(name)
    else:
        rel = empty_table(name, [*listed, *_implied_columns(properties, listed, session)], session)
        if exp.InheritsProperty in properties:
            rel.unlisted = _unknown_columns(name)
        if session.dialect == "snowflake" and not temporary:
            rel = _over_earlier_table(name, rel, node, session)
        location = _location(properties, session)
        columns = [part for part in listed if isinstance(part, exp.ColumnDef)]
        if session.study:
            session.study.defined(name, node, session)
        constraints = with_columns(Constraints(), columns, name, rel, session)
        constraints = with_keys(constraints, properties.values(), name, rel, session)
        store(name, "table", rel, session, temporary, constraints, location=location, **creation)


def _over_earlier_table(name: str, rel: Rel, node: exp.Expr, session: BindSession) -> Rel:
    """CREATE OR ALTER keeps the rows, and the values of the columns that stay. OR REPLACE empties it."""
    if not _exists(name, session):
        before = rel
    elif node.meta_get(OR_ALTER) or node.args.get("replace"):
        before = contents(name, session, node)
    else:
        return rel
    if not node.meta_get(OR_ALTER):
        return replace(rel, rows=digest("emptied", before.rows)) if node.args.get("replace") else rel
    columns = [part for part in node.this.expressions if isinstance(part, exp.ColumnDef)]
    plain = {session.name(column) for column in columns if not column.find(*VALUE_RULES)}
    plain.intersection_update(session.constraints(name).no_default)
    values = []
    for column, new in zip(rel.names, rel.values, strict=True):
        old = before.get(column) if column in before.index() and column in plain else None
        values.append(old if old and old.declared == new.declared else new)
    return replace(rel, values=values, rows=before.rows, control=before.control)


def _exists(name: str, session: BindSession) -> bool:
    stored = session.stored.get(name)
    relation = stored.relation if stored else session.known_as.get(name)
    return bool(stored and stored.contents) or bool(relation and relation.columns)


def _implied_columns(
    properties: dict[type, exp.Expr], listed: list[exp.Expr], session: BindSession
) -> list[exp.Expr]:
    """LIKE, and Hive's partition columns, which follow the others."""
    implied = [properties[exp.LikeProperty]] if exp.LikeProperty in properties else []
    if exp.PartitionedByProperty in properties:
        names = {session.name(column) for column in listed}
        keys = properties[exp.PartitionedByProperty].find_all(exp.ColumnDef)
        implied += [key for key in keys if session.name(key) not in names]
    return implied


def _location(properties: dict[type, exp.Expr], session: BindSession) -> Location | None:
    given = properties.get(exp.LocationProperty)
    return location_at(given.name, session) if given and given.name else None


def with_listed(rel: Rel, listed: Sequence[exp.Expr], session: BindSession) -> Rel:
    """Applies the column list of a view or a CTAS."""
    columns = [part for part in listed if isinstance(part, exp.ColumnDef | exp.Identifier)]
    if not columns or (session.dialect == "mysql" and any(column.args.get("kind") for column in columns)):
        return rel
    rel = alias_columns(rel, columns, session, exact=True)
    typed = []
    for value, column in zip(rel.values, columns, strict=False):
        cast = retyped(value, column.args.get("kind"))
        has_rules = column.args.get("constraints")
        typed.append(replace(cast, fp=with_rules(cast.fp, column)) if has_rules else cast)
    return replace(rel, values=[*typed, *rel.values[len(typed) :]])
