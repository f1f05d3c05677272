"""Reads the PRIMARY KEY and UNIQUE constraints of a CREATE TABLE."""

from collections.abc import Iterator

from sqlglot import exp

from callisto_dagster.sql.session import BindSession


def declared_keys(statement: exp.Expr, session: BindSession) -> Iterator[tuple[str, ...]]:
    for rule in statement.find_all(
        exp.PrimaryKey, exp.PrimaryKeyColumnConstraint, exp.UniqueColumnConstraint
    ):
        if column := rule.find_ancestor(exp.ColumnDef):
            yield (session.name(column),)
            continue
        listed = rule.this.expressions if isinstance(rule.this, exp.Schema) else rule.expressions
        names = [item.find(exp.Identifier) for item in listed]
        if names and all(names):
            yield tuple(map(session.name, filter(None, names)))
