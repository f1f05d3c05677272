"""Follows a change through a model that has a column for each value that it finds in the warehouse."""

from dataclasses import replace as changed

from msgspec.structs import replace

from callisto_dagster.impact.units.unit import Output, TableLookup
from callisto_dagster.model.code import Rendering
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.readers.part import WORD
from callisto_dagster.readers.sandbox.messages import SAMPLE
from callisto_dagster.sql import Relation, UnlistedColumns


def for_any_values(sampled: Output, rendering: Rendering, view: TableLookup, template: str) -> Output:
    """`sampled` was bound with made-up values, and is unanalysed where real ones could matter."""
    deltas = [view.delta(table) for table in sampled.reads]
    lost = {name.lower() for delta in deltas for name in delta.removed}
    is_gone = any(delta.gone for delta in deltas)
    faults = tuple(one for one in sampled.faults if is_gone or one.name.rpartition(".")[2].lower() in lost)
    is_sure = bool(faults) or not (sampled.faults or lost & set(WORD.findall(template.lower())))
    blind = sampled.blind if is_sure else rendering.unreadable
    return changed(sampled, relation=_opened(sampled.relation), faults=faults, blind=blind)


def _opened(relation: Relation) -> Relation:
    made_up = [column.value for column in relation.columns if SAMPLE in column.name.lower()]
    listed = tuple(column for column in relation.columns if SAMPLE not in column.name.lower())
    rest = (UnlistedColumns(None, digest(*made_up)),) if made_up else ()
    return replace(relation, columns=listed, rest=(*relation.rest, *rest))
