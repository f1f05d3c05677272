"""The use of a sequence in an expression."""

from collections.abc import Sequence

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.objects import object_name
from callisto_dagster.sql.expressions.values import Value
from callisto_dagster.sql.objects.statement import use_object
from callisto_dagster.sql.session import BindSession


def next_value(parts: Sequence[str], node: exp.Expr, session: BindSession) -> Value:
    """`parts` are those of `db.schema.sequence.NEXTVAL`."""
    name = object_name("sequence", session.qualified(parts[:-1])) if parts[1:] else None
    known = use_object(name, session, node) if name and session.dialect == "snowflake" else None
    return Value(digest("sequence", *([known.rows, parts[-1]] if known else parts)))
