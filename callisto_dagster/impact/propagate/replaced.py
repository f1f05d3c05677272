"""Snowflake ties a stream to its table, and a pipe or an external table to its stage, by identity.

So replacing the one breaks the other until that is created again too, though every name still binds.
"""

from collections.abc import Iterator

from callisto_dagster.impact.propagate.relation_diff import by_name
from callisto_dagster.impact.propagate.side import Side
from callisto_dagster.impact.units.definitions import DefinedUnit
from callisto_dagster.impact.units.unit import Fault, Output, TableState
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.names import Evidence
from callisto_dagster.model.objects import object_kind, plain_name
from callisto_dagster.model.traversal import reachable


def replacement(base: TableState, head: TableState) -> Output | None:
    """The edited statement that puts a new object in the place of an earlier one."""
    if base.relation.gone or head.relation.gone:
        return None
    return next((one for one in reversed(head.outputs) if one.recreates and one.unit.differs), None)


def stale_holders(table: str, base: Side, head: Side) -> Iterator[tuple[Output, Fault]]:
    """A fault for each writer of the table that holds on to something which the change replaces."""

    def under_views(name: str) -> list[str]:
        return [read for one in head.state(name).outputs if "view" in one.kinds for read in one.reads]

    for holder in head.state(table).outputs:
        if not holder.holds or holder.unit.is_applied or not _existed(holder, base.state(table)):
            continue
        # A stream follows its table to a new name.
        earlier = {name for one in base.state(table).outputs for name in one.holds} or holder.holds
        for held in reachable((name for name in holder.holds if name in earlier), under_views):
            before, after = base.state(held), head.state(held)
            replacer = replacement(before, after)
            if replacer and (evidence := _evidence(holder, replacer, before, after)):
                what = "is stale" if "stream" in holder.kinds else "stops loading"
                message = (
                    f"{what} once {code(plain_name(held))} is replaced, unless it is created again after"
                )
                yield holder, Fault("stale", held, message, None, (held,), evidence)


def _existed(holder: Output, base: TableState) -> bool:
    return _migration_of(holder) is not None or any(one.holds for one in base.outputs)


def _migration_of(output: Output) -> int | None:
    return output.unit.definition.sequence if isinstance(output.unit, DefinedUnit) else None


def _evidence(holder: Output, replacer: Output, before: TableState, after: TableState) -> Evidence | None:
    """How sure it is that the holder is not created again after the replacement. None if it is."""
    made, replaced = _migration_of(holder), _migration_of(replacer)
    is_rerun = made is None and holder.recreates and holder.unit.file is not None
    if object_kind(replacer.table):
        return (
            "inferred"
            if replaced is not None and (made or 0) < replaced and not holder.unit.differs
            else None
        )
    # A swapped or renamed table lives on, and so does the stream, though no new rows reach it.
    is_sure = replacer.kinds.isdisjoint(("swap", "rename"))
    if replaced is not None:
        if is_rerun:  # A repeatable script may run only when it is edited.
            return None if holder.unit.differs else "inferred"
        is_later = made is not None and (made, holder.line or 0) >= (replaced, replacer.line or 0)
        return None if is_later and holder.recreates else "parsed" if is_sure else "inferred"
    if is_rerun or (made is not None and holder.unit.differs):
        return None
    if not any(one.recreates for one in before.outputs):
        return "parsed" if is_sure else "inferred"
    # Each run replaced it before, too. Only new columns show that this edit has to be run.
    return "inferred" if list(by_name(before.relation)) != list(by_name(after.relation)) else None
