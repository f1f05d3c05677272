"""Propagates a change through a unit whose SQL we lack, along its declared and inferred edges."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from callisto_dagster.impact.propagate.relation_diff import RelationDiff, by_name
from callisto_dagster.impact.units.unit import Dependency, Fault, Output, TableLookup, Unit, rehashed
from callisto_dagster.model.names import Evidence


@dataclass(frozen=True)
class UnitInput:
    """A table that a unit reads, and what is known of the columns that it takes."""

    table: str
    evidence: Evidence
    # Pairs of an output column (None for the rows) and the input column that it comes from.
    edges: Sequence[tuple[str | None, Dependency]] = ()
    # Whether the edges cover all the columns that the unit reads.
    complete: bool = False
    # With no edges, the evidence that a changed input column affects the output.
    column_evidence: Evidence = "inferred"


@dataclass
class _Effect:
    links: dict[str | None, list[Dependency]] = field(default_factory=lambda: defaultdict(list))
    # None stands for the rows.
    changed: dict[str | None, None] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    unmatched: list[Dependency] = field(default_factory=list)


def follow_edges(
    unit: Unit, table: str, inputs: Sequence[UnitInput], lookup: TableLookup, *, loads: bool = False
) -> Output:
    """The stored table, with new fingerprints wherever an edge brings a difference from an input."""
    effect = _Effect()
    for source in inputs:
        diff = lookup.diff(source.table)
        if diff.gone:
            effect.faults.append(
                Fault("missing_table", source.table, "", None, (source.table,), source.evidence)
            )
        if diff.rows:
            effect.changed[None] = None
        if source.edges:
            _by_column(source, diff, by_name(lookup.relation(source.table)), effect, loads)
        elif not source.complete:
            _by_table(source, diff, effect, loads)
    relation = lookup.relation(table)
    if effect.changed:
        columns = (name for name in effect.changed if name is not None)
        relation = rehashed(relation, unit.id, columns, rows=None in effect.changed)
    return Output(
        unit,
        table,
        relation,
        reads={source.table: source.evidence for source in inputs},
        faults=tuple(effect.faults),
        links=effect.links,
        unmatched=tuple(effect.unmatched),
        loads=loads,
    )


def _by_column(
    source: UnitInput, diff: RelationDiff, listed: Mapping[str, object], effect: _Effect, loads: bool
) -> None:
    removed, changed = set(diff.removed), set(diff.changed)
    for column, link in _expand_stars(source.edges, diff):
        effect.links[column].append(link)
        if link.column in removed and not loads:
            effect.faults.append(_missing(link))
        elif (
            link.column in removed or link.column in changed or (diff.unlisted and link.column not in listed)
        ):
            effect.changed[column] = None
    nested = list(_nested_edges(source.edges, diff))
    for column, link in nested:
        effect.links[column].append(link)
        effect.changed[column] = None
    if not source.complete:
        followed = {link.column for _, link in (*_expand_stars(source.edges, diff), *nested)}
        effect.unmatched += [
            Dependency(source.table, n) for n in (*diff.removed, *diff.changed) if n not in followed
        ]


def _expand_stars(
    edges: Sequence[tuple[str | None, Dependency]], diff: RelationDiff
) -> Iterator[tuple[str | None, Dependency]]:
    """An edge from `*` passes every column under its own name; only those that differ matter."""
    for column, link in edges:
        for name in (*diff.changed, *diff.removed) if link.column == "*" else (link.column,):
            yield name if column == "*" else column, replace(link, column=name)


def _nested_edges(
    edges: Sequence[tuple[str | None, Dependency]], diff: RelationDiff
) -> Iterator[tuple[str | None, Dependency]]:
    """An edge from a record carries its nested fields, such as `buyer.city` with `buyer`."""
    for name in (name for name in (*diff.changed, *diff.removed) if "." in name):
        for column, link in edges:
            if name.startswith(f"{link.column}."):
                inner = name.removeprefix(f"{link.column}.")
                into = f"{link.into}.{inner}".lstrip(".") if link.copies else link.into
                yield column, replace(link, column=name, into=into)


def _by_table(source: UnitInput, diff: RelationDiff, effect: _Effect, loads: bool) -> None:
    altered = (*diff.changed, *(diff.removed if loads else ()))
    effect.links[None] += [
        Dependency(source.table, name, "INDIRECT", source.column_evidence) for name in altered
    ]
    if altered or diff.unlisted:
        effect.changed[None] = None
    if not loads:
        effect.faults += [
            _missing(Dependency(source.table, name, evidence="inferred")) for name in diff.removed
        ]


def _missing(link: Dependency) -> Fault:
    return Fault("unknown_column", link.column or "", "", None, (link.table,), link.evidence)
