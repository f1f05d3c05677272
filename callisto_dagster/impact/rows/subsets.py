"""Proves that one version of a query gives only rows that the other gives too. See `sql.rows.relaxation`."""

from collections.abc import Iterator, Sequence

from callisto_dagster.impact.propagate.relation_diff import by_name, compare
from callisto_dagster.impact.rows.versions import StudiedScript, only_in
from callisto_dagster.sql.rows.conditions import implies
from callisto_dagster.sql.rows.relaxation import Relaxation
from callisto_dagster.sql.rows.study import RowStep

_DROP_ROWS = ("condition", "distinct", "limit")
# For each kind of join, those that give all of its rows and more.
_KEEPS_MORE = {"INNER": ("LEFT", "RIGHT", "FULL"), "LEFT": ("FULL",), "RIGHT": ("FULL",)}
# Comparing each changed step with each other one is quadratic.
_MOST_STEPS = 100


def has_only_rows_of(fewer: StudiedScript, more: StudiedScript) -> bool:
    """True only if each row of `fewer` is in `more` at least as often, in all the columns that both have."""
    gained, lost = only_in(fewer.steps, more.steps), only_in(more.steps, fewer.steps)
    if len(gained) + len(lost) > _MOST_STEPS:
        return False
    # A new join's table may owe its unique key to a new DISTINCT or ranking, which must then stay.
    keeping_keys = [step for step in gained if step.grain is None]
    has_new_key = len(keeping_keys) < len(gained) and any(step.join for step in gained)
    for undone in (gained, keeping_keys) if has_new_key else (gained,):
        widened = fewer.relaxed(relaxation_of(undone, lost))
        if any(_agree(widened, narrowed) for narrowed in _without_branches(more, gained, lost)):
            return True
    return False


def relaxation_of(gained: Sequence[RowStep], lost: Sequence[RowStep]) -> Relaxation:
    """Undoes the gained steps that drop rows, or takes them back to the lost steps that were looser."""
    loosened = {id(step.node): looser for step in gained if (looser := _looser(step, lost))}
    left_out = {id(step.node) for step in gained if step.kind in _DROP_ROWS}
    return Relaxation("fewer", left_out - loosened.keys(), loosened)


def _looser(step: RowStep, lost: Sequence[RowStep]) -> str | None:
    if step.test:
        return next((one.test.fp for one in lost if one.test and implies(step.test, one.test)), None)
    if step.join is None:
        return None
    earlier = [one.join.shape for one in lost if one.join and one.join.right == step.join.right]
    # A new inner join on a unique key only drops rows: as a left join it would keep each of them once.
    shapes = earlier or ["LEFT"]
    return next((shape for shape in shapes if shape in _KEEPS_MORE.get(step.join.shape, ())), None)


def _without_branches(
    more: StudiedScript, gained: Sequence[RowStep], lost: Sequence[RowStep]
) -> Iterator[StudiedScript]:
    """The version as it is, then without the branches of unions that the other one lacks."""
    yield more
    branches = [step for step in lost if step.kind == "branch"]
    if len(branches) <= sum(step.kind == "branch" for step in gained):
        return
    if len(branches) < sum(step.kind == "branch" for step in more.steps):
        yield more.relaxed(Relaxation("more", {id(step.node) for step in branches}))
    # Where the other version has no union in this place, it is most likely the first branch or the last.
    for kept in (branches[0], branches[-1]) if branches[1:] else ():
        yield more.relaxed(Relaxation("more", {id(step.node) for step in branches if step is not kept}))


def _agree(one: StudiedScript, other: StudiedScript) -> bool:
    if one.relation is None or other.relation is None:
        return False
    diff = compare(one.relation, other.relation)
    both_open = one.relation.open and other.relation.open
    shares_columns = both_open or not by_name(one.relation).keys().isdisjoint(by_name(other.relation))
    # Over unknown columns, a name beside the `*` may be one that the other version has with other values.
    may_hide_a_change = (one.relation.open or other.relation.open) and (diff.added or diff.removed)
    return shares_columns and not (diff.rows or diff.changed or diff.unlisted or may_hide_a_change)
