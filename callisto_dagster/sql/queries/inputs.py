"""Binds one item of a FROM clause: a table, a CTE, a subquery, files or a table function."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest, narrowed
from callisto_dagster.model.spelling import table_part
from callisto_dagster.sql.expressions.binding import bind_all
from callisto_dagster.sql.expressions.columns import resolve_dotted
from callisto_dagster.sql.expressions.fetched import fetched_text, is_fetched
from callisto_dagster.sql.expressions.values import ONE_ROW, Rel, Value, opaque, rel_of
from callisto_dagster.sql.objects.files import format_digest, through_stage
from callisto_dagster.sql.parser.leftovers import tree_digest
from callisto_dagster.sql.queries.pivots import apply_pivots
from callisto_dagster.sql.queries.renaming import alias_columns, numbered_duplicates
from callisto_dagster.sql.queries.scope import Input, Scope
from callisto_dagster.sql.queries.semantic import bind_semantic_query
from callisto_dagster.sql.queries.table_functions import bind_table_function, elements
from callisto_dagster.sql.queries.table_names import location_of, name_parts
from callisto_dagster.sql.records import Location
from callisto_dagster.sql.session import BindSession

# What may follow a table's name and change which rows it gives.
_ROW_OPTIONS = frozenset(
    {"sample", "version", "when", "changes", "system_time", "partition", "pattern", "format", "only"}
)
_QUERIES = (exp.Query, exp.Values, exp.Stream, exp.Pivot)


def bind_input(node: exp.Expr, scope: Scope, rel: Rel | None = None) -> Input:
    """`rel` is the item's relation, where the caller has bound it already."""
    session = scope.session
    args = node.args
    alias = args.get("alias")
    is_bare = type(node) is exp.Table and len(args) == (2 if alias else 1)
    if is_bare and not session.fetched and (plain := _plain_table(args, scope, node)):
        return plain
    if alias is None and type(node) is exp.Lateral:
        alias = node.this.args.get("alias")
    columns = alias.args.get("columns") or () if alias else ()
    name = session.name(alias) or None if alias else None
    if rel is None:
        rel, own_name = _relation(node, scope, name, columns)
        name = name or own_name
    elif columns:
        rel = alias_columns(rel, columns, session)
    source = Input(with_row_options(rel, node, scope), name)
    return apply_pivots(source, args["pivots"], scope) if args.get("pivots") else source


def _plain_table(args: dict[str, Any], scope: Scope, node: exp.Expr) -> Input | None:
    """Fast path for an unquoted name of one part, with at most a plain alias."""
    this, alias, session = args.get("this"), args.get("alias"), scope.session
    if type(this) is not exp.Identifier or (alias and alias.args.get("columns")):
        return None
    spelling = this.args
    name = spelling["this"].lower()
    if len(spelling) > 2 or spelling.get("quoted") or name == "dual":
        return None
    if cte := scope.frame.ctes.get(name):
        session.found.used.append(cte.findings)
        rel = cte.rel
    else:
        rel = session.read(session.qualified([table_part(spelling["this"], False, session.dialect)]), node)
    return Input(rel, (alias and session.name(alias)) or name)


def with_row_options(rel: Rel, node: exp.Expr, scope: Scope) -> Rel:
    args = node.args
    if _ROW_OPTIONS.isdisjoint(args):
        return rel
    given = [args[key] for key in sorted(_ROW_OPTIONS) if args.get(key)]
    trees = [option for option in given if isinstance(option, exp.Expr)]
    markers = [marker for tree in trees for marker in tree.find_all(exp.Parameter, exp.Placeholder)]
    parts = list(map(tree_digest, given))
    parts += [value.fp for value in bind_all(markers, scope)]
    return replace(rel, rows=narrowed(rel.rows, digest(*parts)), keys=()) if parts else rel


def _relation(
    node: exp.Expr, scope: Scope, alias: str | None, columns: Sequence[exp.Expr]
) -> tuple[Rel, str | None]:
    """The item's relation, and the name by which it goes without an alias."""
    session, frame = scope.session, scope.frame
    inner = node.this if type(node) is exp.Lateral else node
    name = None
    if type(inner) is exp.Table and type(inner.this) is exp.SemanticView:
        rel = bind_semantic_query(inner.this, scope)
    elif _names_a_table(inner):
        rel, name = _table(inner, scope, alias)
    elif isinstance(inner, _QUERIES) and type(inner.this) is not exp.AtIndex:
        lateral = inner is not node or (session.rules.implicit_lateral and scope.inputs)
        body = inner.this if type(inner) is exp.Subquery else inner
        rel = numbered_duplicates(frame.query(body, frame.inside(scope) if lateral else frame), session)
    else:
        return bind_table_function(inner, scope, alias, columns)
    return alias_columns(rel, columns, session) if columns else rel, name


def _names_a_table(node: exp.Expr) -> bool:
    this = node.args.get("this")
    if type(node) is exp.TableFromRows:
        return isinstance(this, exp.Literal | exp.Parameter | exp.Placeholder)
    if type(node) is not exp.Table or type(this) is exp.Identifier:
        return type(node) is exp.Table
    if isinstance(this, exp.Anonymous):
        return this.name.lower() == "identifier"
    return isinstance(this, exp.DynamicIdentifier) or not isinstance(this, exp.Func)


def read_files(location: Location, session: BindSession, file_format: str = "") -> Rel:
    """`file_format` is a hash of the one that the query gives."""
    relation = session.read_location(location)
    session.found.needs.append(relation.name)
    session.location = location
    rel = rel_of(relation)
    rel.rows = narrowed(rel.rows, digest(location.path)) if location.path else rel.rows
    if how := through_stage(location, session, file_format or session.file_format):
        rel.rows = narrowed(rel.rows, how)
    return rel


def _table(node: exp.Expr, scope: Scope, alias: str | None) -> tuple[Rel, str | None]:
    session = scope.session
    if type(node) is exp.Table and (location := location_of(node, session)):
        named = node.args.get("format") if session.dialect == "snowflake" else None
        return read_files(location, session, format_digest(named, session)), None
    parts = name_parts(node if type(node) is exp.Table else node.this, session)
    if parts is None:
        session.unsupported("", "a table's name is only known when the statement runs", node)
        return opaque(digest("dynamic", str(node.this))), None
    this = node.args["this"]
    name = session.name(this) if type(this) is exp.Identifier else parts[-1].lower()
    if len(parts) == 1 and name in scope.frame.ctes and not parts[0].startswith("#"):
        cte = scope.frame.ctes[name]
        session.found.used.append(cte.findings)
        return cte.rel, name
    if session.fetched and is_fetched(written := ".".join(parts), session):
        return opaque(fetched_text(written, this, session).fp), name
    if len(parts) == 1 and name == "dual" and session.find(session.qualified(parts)) is None:
        return Rel([], [], ONE_ROW, Value(""), [frozenset()]), name
    if parts[1:] and session.dialect in ("bigquery", "redshift") and _is_visible(parts[0].lower(), scope):
        array = resolve_dotted([part.lower() for part in parts], scope, node)
        scope.correlations += 1
        return elements(array, alias or name, with_fields=True), name
    return session.read(session.qualified(parts), node), name


def _is_visible(alias: str, scope: Scope) -> bool:
    """Whether a dotted name in FROM starts with a table in scope, and so is a path to an array."""
    inputs = [source for level in scope.outward() for source in level.by_alias.get(alias, ())]
    return any(f".{alias}." not in f".{source.rel.table}" for source in inputs)
