"""Binds a union for a `RowStudy`, and tells which of its branches may give the same rows as another."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.traversal import reachable
from callisto_dagster.sql.expressions.values import COPY, FILTER, Rel, opaque
from callisto_dagster.sql.rows.study import RowStep, RowStudy

Branch = tuple[Rel, exp.Expr]


def studied_union(
    node: exp.Expr,
    branches: Sequence[Branch],
    study: RowStudy,
    unite: Callable[[Sequence[Branch], bool], Rel],
) -> Rel:
    """A union gives fewer rows without a branch, with fewer rows in a branch, and with DISTINCT."""
    relaxation, place = study.relaxation, branches[1][1]
    was_distinct = bool(node.args.get("distinct"))
    kept = []
    for (rel, own), overlaps in zip(branches, _overlapping([rel for rel, _ in branches]), strict=True):
        if not study.add(RowStep("branch", own, rel.rows, place, copies_rows=overlaps)):
            kept.append((rel, own))
    kept = kept or list(branches)
    is_distinct = was_distinct and not study.add(RowStep("distinct", node, "union", place, grain=frozenset()))
    is_marked = any(relaxation.is_marked(rel.rows) for rel, _ in kept)
    plain = [(replace(rel, rows=relaxation.unmarked(rel.rows)), own) for rel, own in kept]
    result = unite(plain, is_distinct) if plain[1:] else plain[0][0]
    first = branches[0][0]
    is_renamed = kept[0][0] is not first and not node.args.get("by_name") and result.names != first.names
    if is_renamed or (is_distinct and not plain[1:]):
        return opaque(relaxation.mark)
    if is_marked or len(kept) < len(branches) or is_distinct != was_distinct:
        return replace(result, rows=relaxation.marked(result.rows))
    return result


def _overlapping(branches: Sequence[Rel]) -> list[bool]:
    """For each, whether another passes on the same column of the same table, with no constant to differ."""
    required = list(map(_required_values, branches))
    shared = sorted(set(required[0]).intersection(*required))
    copied = [
        _copied_columns(rel, [values[column] for column in shared])
        for rel, values in zip(branches, required, strict=True)
    ]
    uses = Counter(column for columns in copied for column in columns)
    return [any(uses[column] > 1 for column in columns) for columns in copied]


def _required_values(rel: Rel) -> dict[str, str]:
    """The fingerprints in each filter of the form `column = literal`."""
    tests = (test for control in rel.control.inputs if control.role == FILTER for test in control.inputs)
    equalities = (test.inputs for test in tests if type(test.node) is exp.EQ)
    return {sides[0].fp: sides[-1].fp for sides in equalities if type(sides[-1].node) is exp.Literal}


def _copied_columns(rel: Rel, required: Sequence[str]) -> set[tuple[object, ...]]:
    """Each table column that the branch passes on, with its position and with the branch's constants."""
    values = rel.everything()
    constants = (*required, *(value.fp for value in values if type(value.node) is exp.Literal))
    return {
        (constants, place, part.origin)
        for place, value in enumerate(values)
        for part in reachable([value], lambda one: one.inputs if one.role == COPY else ())
        if part.origin
    }
