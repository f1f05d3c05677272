"""Snowflake ties a stream to its table, and a pipe or an external table to its stage, by identity.

So replacing the one breaks the other until that is created again too, though every name still binds.
"""

from collections.abc import Iterator

from callisto_dagster.impact.propagate.relation_diff import by_name
from callisto_dagster.impact.propagate.side import Side
from callisto_dagster.impact.units.definitions import DefinedUnit
from callisto_dagster.impact.units.models import ModelUnit
from callisto_dagster.impact.units.unit import Fault, Output, TableState
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.names import Evidence
from callisto_dagster.model.objects import object_kind, plain_name
from callisto_dagster.model.traversal import reachable


def replacement(base: TableState, head: TableState) -> Output | None:
    """The edited statement that puts a new object in the place of an earlier one."""
    if base.relation.gone or head.relation.gone:
        return None
    edited = (one for one in reversed(head.outputs) if one.unit.differs)
    return next((one for one in edited if one.recreates or _is_built_another_way(one, base)), None)


def _is_built_another_way(model: Output, base: TableState) -> bool:
    """A model with another materialization is created anew, unless a table only becomes incremental."""
    if not isinstance(model.unit, ModelUnit) or model.unit.definition.dialect != "snowflake":
        return False
    now = model.unit.definition.materialization
    before = (one.unit.definition.materialization for one in base.outputs if isinstance(one.unit, ModelUnit))
    return any(was != now and (was, now) != ("table", "incremental") for was in before)


def refused_policies(table: str, base: Side, head: Side) -> Iterator[tuple[Output, Fault]]:
    """Snowflake refuses CREATE OR REPLACE of a policy that is set on a table or a tag.

    Only a migration shows that it is set by then. Other files may be deployed to an empty schema.
    """
    state = head.state(table)
    if not state.relation.constraints.policies or any(one.unit.differs for one in state.outputs):
        return
    for policy in sorted({one.name for one in state.relation.constraints.policies if one.kind != "tag"}):
        setter = next((one for one in state.outputs if policy in one.reads), None)
        replacer = replacement(base.state(policy), head.state(policy)) if setter else None
        if not (setter and replacer and replacer.replaces):
            continue
        if _migration_of(setter) is not None or _migration_of(replacer) is not None:
            message = (
                f"has the policy {code(plain_name(policy))}, which Snowflake refuses to replace while it is "
                "set: use ALTER ... SET BODY"
            )
            yield setter, Fault("stale", policy, message, None, (policy,))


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
