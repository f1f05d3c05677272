"""Tells which branches of a union may give the same rows as another."""

from collections import Counter
from collections.abc import Sequence

from sqlglot import exp

from callisto_dagster.model.traversal import reachable
from callisto_dagster.sql.expressions.values import COPY, Rel


def _copied_columns(rel: Rel) -> set[tuple[object, ...]]:
    """Each table column that the branch passes on, with its position and with the branch's constants."""
    values = rel.everything()
    constants = tuple(value.fp for value in values if type(value.node) is exp.Literal)
    return {
        (constants, place, part.origin)
        for place, value in enumerate(values)
        for part in reachable([value], lambda one: one.inputs if one.role == COPY else ())
        if part.origin
    }


def overlapping(branches: Sequence[Rel]) -> list[bool]:
    """For each, whether another passes on the same column of the same table, with no constant to differ."""
    copied = list(map(_copied_columns, branches))
    uses = Counter(column for columns in copied for column in columns)
    return [any(uses[column] > 1 for column in columns) for columns in copied]
