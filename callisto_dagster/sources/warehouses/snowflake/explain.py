"""Snowflake's own estimate of what a query would scan. EXPLAIN compiles it and runs nothing."""

import msgspec
import sqlglot
from sqlglot import exp

from callisto_dagster.sources.warehouses.snowflake.session import SnowflakeSession

MAX_CHARACTERS = 1_000_000


class _Totals(msgspec.Struct, rename="camel"):
    bytes_assigned: int | None = None


class _Plan(msgspec.Struct, rename="pascal"):
    global_stats: _Totals


def explainable(sql: str) -> str | None:
    """The one query in the SQL, written anew from its tree; None if there is anything else in it.

    The SQL comes from a pull request, and Snowflake may evaluate a system function while it compiles.
    """
    if len(sql) > MAX_CHARACTERS:
        return None
    try:
        statements = [
            tree for tree in sqlglot.parse(sql, "snowflake") if tree and not isinstance(tree, exp.Semicolon)
        ]
        if len(statements) != 1:
            return None
        query = (
            statements[0].expression if isinstance(statements[0], exp.Create | exp.Insert) else statements[0]
        )
        if not isinstance(query, exp.Query) or query.find(exp.Into, exp.DML, exp.Command):
            return None
        text = query.sql("snowflake", comments=False)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    return None if any(word in text.lower() for word in ("system$", "identifier(")) else text


def bytes_assigned(session: SnowflakeSession, query: str) -> int | None:
    """The bytes that the query would scan at most. Pruning at run time may lower it."""
    (content,) = session.first_page(f"explain using json {query}")["content"]
    try:
        return msgspec.json.decode(content, type=_Plan).global_stats.bytes_assigned
    except msgspec.DecodeError:
        return None
