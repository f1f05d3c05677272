"""Failures that rest on what a template fetches from the warehouse, and so are not facts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from callisto_dagster.impact.units.unit import Fault, Output, TableLookup
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fetched import PLACEHOLDER, shown
from callisto_dagster.readers.sandbox.messages import FETCHED_VALUE, USE_MANIFEST
from callisto_dagster.sql import SqlProblem
from callisto_dagster.sql.expressions.fetched import CHOSEN_BY_DATA

# These can come from how often a loop runs.
_OF_REPETITION = ("duplicate_column", "uneven_set_operation")


def columns_named_by_data(notes: Sequence[SqlProblem], lookup: TableLookup) -> Iterator[Fault]:
    """A removed column may be among those whose names the template reads from a table."""
    tables = dict.fromkeys(table for note in notes if note.name == CHOSEN_BY_DATA for table in note.tables)
    for table in tables:
        for name in lookup.diff(table).removed:
            fault = Fault("unknown_column", name, f"unknown column {code(name)}", None, (table,))
            yield fault.doubted(
                "it fails if the column names that it fetches include one that goes", USE_MANIFEST
            )


def with_doubts(output: Output) -> Output:
    """Doubts each fault that another result of a query would avoid, or that is about a placeholder."""
    rendered = output.rendered
    if not (output.faults and rendered):
        return output
    certain = {fault.key for fault in output.faults if shown(fault.name) == fault.name}
    if any(PLACEHOLDER.search(variant.sql) for variant in rendered.rendering.variants):
        certain -= {fault.key for fault in output.faults if fault.kind in _OF_REPETITION}
    for branch in rendered.rendering.branches:
        if FETCHED_VALUE in branch.settings and branch.can_force and rendered.rendering.force:
            other = rendered.build(rendered.rendering.force((branch,)))
            certain &= {fault.key for fault in other.faults} if other.kinds else certain
    doubt = "it fails only for some results of the queries that it runs while it compiles", USE_MANIFEST
    faults = (
        fault if fault.key in certain else replace(fault, message=shown(fault.message)).doubted(*doubt)
        for fault in output.faults
    )
    return replace(output, faults=tuple(faults))
