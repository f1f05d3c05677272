"""What one more write makes of a table that other units have written before."""

from functools import reduce

from msgspec.structs import replace

from callisto_dagster.impact.propagate.dependency_index import DependencyIndex
from callisto_dagster.impact.propagate.relation_diff import by_name
from callisto_dagster.impact.propagate.writer_index import BASE
from callisto_dagster.impact.units.script_units import MigrationView
from callisto_dagster.impact.units.unit import (
    CREATING_KINDS,
    Output,
    TableState,
    combined,
    with_other_definition,
)
from callisto_dagster.model.objects import CONFIGURED_KINDS, object_kind
from callisto_dagster.sql import Relation


def bound_again(state: TableState, output: Output) -> list[Output]:
    unit = output.unit
    if not (isinstance(unit, MigrationView) and unit.takes_over):
        return []
    return [earlier for earlier in state.outputs if earlier.unit.id == unit.definition.id]


def _rivals(state: TableState, output: Output) -> list[Relation]:
    """What other scripts, or other variants of its own, make of the object. Any of them may be in force."""
    is_script = output.unit.sequence is None
    created = (found for found in state.outputs if "object" in found.kinds)
    return [
        one.relation
        for one in created
        if one.unit is output.unit or (is_script and one.unit.sequence is None)
    ]


def _is_new_drop(state: TableState, output: Output, index: DependencyIndex) -> bool:
    """Whether the change adds the DROP: in a new script, or in any if what goes is no staging table."""
    if index.repository.is_added(output.unit):
        return True
    is_table = not (object_kind(output.table) or any("stream" in found.kinds for found in state.outputs))
    at_base = {unit.id for unit in index.repository.writers(BASE, output.table)}
    return not is_table and output.unit.differs and output.unit.id not in at_base


def followed_by(state: TableState, output: Output, relation: Relation, index: DependencyIndex) -> TableState:
    """The table's state after one more write."""
    unit = output.unit
    creates = not output.kinds.isdisjoint(CREATING_KINDS)
    if creates and object_kind(output.table) in CONFIGURED_KINDS:
        relation = reduce(with_other_definition, _rivals(state, output), relation)
    # While the policies stay the same, only the latest of what may be thousands of outputs needs a look.
    has_other_policies = state.relation.constraints.policies != relation.constraints.policies
    if has_other_policies or any(_is_taken_off(one, relation) for one in state.outputs[-1:]):
        kept_on = (one for one in state.outputs if not _is_taken_off(one, relation))
        state = TableState(state.relation, tuple(kept_on))
    if unit.sequence is not None:
        return TableState(relation, (output,) if creates or relation.gone else (*state.outputs, output))
    earlier = [found for found in state.outputs if found.unit.sequence is None]
    filled = any(_reads_tables(found) or (creates and found.unit.differs) for found in earlier)
    is_teardown = not unit.differs and any(not found.kinds.isdisjoint(CREATING_KINDS) for found in earlier)
    if (filled or is_teardown) and output.kinds and relation.gone and not _is_new_drop(state, output, index):
        # An existing job that drops its staging table at the end does not break the table's other readers.
        relation = state.relation
    elif filled and output.kinds and not relation.gone:
        own = by_name(relation)
        others = [column for column in state.relation.columns if creates and column.name not in own]
        relation = combined(state.relation, replace(relation, columns=(*relation.columns, *others)))
    # A script that runs after the migrations, such as a repeatable one, replaces the view that they made.
    kept = (found for found in state.outputs if not (creates and isinstance(found.unit, MigrationView)))
    return TableState(relation, (*kept, output))


def _reads_tables(output: Output) -> bool:
    return any(object_kind(name) not in ("policy", "tag") for name in output.reads)


def _is_taken_off(output: Output, relation: Relation) -> bool:
    """Whether an applied migration set a policy that the table no longer has, and so no longer needs."""
    policies = [name for name in output.reads if object_kind(name) == "policy"]
    if not (policies and isinstance(output.unit, MigrationView) and output.kinds == {"alter"}):
        return False
    return all(one.name not in policies for one in relation.constraints.policies)
