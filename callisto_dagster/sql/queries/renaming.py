"""Gives a relation's columns other names, by position."""

from collections.abc import Sequence

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.tracing import tables_behind
from callisto_dagster.sql.expressions.values import Rel, Value
from callisto_dagster.sql.session import BindSession


def by_position(rel: Rel, names: Sequence[str], session: BindSession, node: exp.Expr | None) -> list[Value]:
    """The first columns of an open relation, which are to get these names."""
    placed = rel.placed()
    if placed < len(names):
        tables = tables_behind(rel.control, session)
        where = ", ".join(tables) or "the query"
        message = f"columns are matched by position, but their order in {where} is not known"
        session.note("unresolved", "", message, node, tables)
    layout = rel.layout()
    values = rel.values[: min(placed, len(names))]
    for at in range(len(values), len(names)):
        # The column of the same name is the likeliest, and is marked as a guess.
        likely = rel.unlisted_value(names[at], guessed=True)
        values.append(Value(digest(layout, str(at)), [likely] if likely else []))
    return values


def alias_columns(rel: Rel, columns: Sequence[exp.Expr], session: BindSession, exact: bool = False) -> Rel:
    """Applies `name (a, b)`. With `exact`, as in a view, the list must cover every column."""
    names = [session.name(column) for column in columns]
    if rel.unlisted:
        renamed = rel.with_columns(names, by_position(rel, names, session, columns[0]))
        renamed.unlisted = () if exact else [part.changed(position=len(names)) for part in rel.unlisted]
        renamed.table = None
        return renamed
    width = len(rel.names)
    needs_all = exact or session.dialect in ("snowflake", "trino", "tsql", "mysql", "spark")
    too_few = len(names) < width and needs_all
    lenient = session.dialect == "duckdb" and type(columns[0].find_ancestor(exp.CTE, exp.Query)) is exp.CTE
    if (len(names) > width and not lenient) or (too_few and session.dialect not in ("duckdb", "postgres")):
        message = f"{len(names)} column names are given for {width} columns"
        tables = tables_behind(rel.control, session)
        session.error("arity", "", message, columns[0], tables, "dialect" if too_few else "")
    renamed = rel.with_columns([*names[:width], *rel.names[len(names) :]], rel.values)
    renamed.table = None
    return renamed


def numbered_duplicates(rel: Rel, session: BindSession) -> Rel:
    """DuckDB calls the second `id` of a subquery or a table `id_1`."""
    if not session.rules.numbers_duplicates or len(rel.index()) == len(rel.names):
        return rel
    names: dict[str, None] = {}
    counts: dict[str, int] = {}
    for name in rel.names:
        fresh = name
        while fresh in names:
            counts[name] = counts.get(name, 0) + 1
            fresh = f"{name}_{counts[name]}"
        names[fresh] = None
    return rel.with_columns(list(names), rel.values)
