"""Everywhere that tagged data flows."""

from collections.abc import Iterator, Sequence

import polars as pl
from msgspec.structs import replace

from callisto_dagster.catalog.graph.edge_frames import as_edges
from callisto_dagster.catalog.graph.trace import GraphTrace, TracePosition
from callisto_dagster.catalog.questions.exposure import (
    EdgesFrom,
    follow,
    masking_policies,
    most_exposed,
    step,
)
from callisto_dagster.model.account_scripts import MASKING_TAG
from callisto_dagster.model.answers import MaskedColumn, Reached, Tagged
from callisto_dagster.model.errors import InputError, did_you_mean
from callisto_dagster.model.graph import Edge, Graph, is_consumer
from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.tables.catalog import TAGS, TagRow
from callisto_dagster.services.catalog import Catalog

SWITCHED_OFF = ("false", "no", "none")


def tagged(catalog: Catalog, tag: str) -> Tagged:
    """`tag` is a tag's name, its value, or `name=value`, in any letter case."""
    sources = _sources(catalog, tag)
    walk = GraphTrace(
        catalog.table_lineage,
        lambda some: catalog.column_lineage(out_of=some),
        upstream=False,
        direct=True,
        possible=True,
    )
    taken, _ = walk.edges([TracePosition(source.dataset, source.column) for source in sources], None)
    edges, places = dict.fromkeys(taken), follow(sources, taken)
    # A filter or a join on the value does not pass it on, so it is reported but not followed.
    for place, edge in list(_row_selections(catalog, places)):
        edges[replace(edge, depth=place.hops + 1)] = None
        places.append(step(place, edge))
    reached = [place for place in most_exposed(places) if place.hops]
    datasets = catalog.described({node.dataset for node in (*sources, *(place.node for place in reached))})
    masks = masking_policies(_masked_columns(catalog), edges, {one.dataset: one.kind for one in datasets})
    return Tagged(
        tag=tag,
        sources=sources,
        reached=[replace(place, masked_by=masks.get(place.node)) for place in reached],
        masked=[MaskedColumn(node, masks[node]) for node in sources if node in masks],
        consumers=[dataset for dataset in datasets if is_consumer(dataset.kind)],
        graph=Graph(
            roots=tuple(sources), edges=tuple(sorted(edges, key=lambda e: e.depth)), datasets=datasets
        ),
    )


def _masked_columns(catalog: Catalog) -> dict[Node, str]:
    rows = catalog.snapshot.rows(TAGS, pl.col("tag") == MASKING_TAG)
    return {Node(row.namespace, row.name, row.column): row.value for row in rows if row.value}


def _sources(catalog: Catalog, tag: str) -> list[Node]:
    rows = catalog.snapshot.rows(TAGS)
    present = {one.dataset for one in catalog.described({Dataset(row.namespace, row.name) for row in rows})}
    rows = [row for row in rows if Dataset(row.namespace, row.name) in present]
    wanted = "=".join(part.strip() for part in tag.casefold().split("="))
    nodes: set[Node] = set()
    for row in (row for row in rows if wanted in _spellings(row)):
        listed = [] if row.column else catalog.columns(Dataset(row.namespace, row.name))
        columns = {Node(row.namespace, row.name, one.column) for one in listed if not one.nested}
        nodes |= columns or {Node(row.namespace, row.name, row.column)}
    if not nodes:
        known = sorted({row.tag for row in rows})
        advice = f"The tags are: {', '.join(known[:30])}." if known else _NO_TAGS
        raise InputError(f"nothing is tagged `{tag}`", next_step=did_you_mean(tag, known) or advice)
    return sorted(nodes, key=lambda node: (node.dataset, node.column or ""))


_NO_TAGS = "Tags come from Snowflake's TAG_REFERENCES, from the `tags` facet and from the registry file."


def _spellings(row: TagRow) -> set[str]:
    name, value = row.tag.casefold(), (row.value or "").casefold()
    return {f"{name}={value}"} | (set() if value in SWITCHED_OFF else {name, value} - {""})


def _row_selections(catalog: Catalog, places: Sequence[Reached]) -> Iterator[tuple[Reached, Edge]]:
    leaving = catalog.column_lineage(out_of={place.node.dataset for place in places})
    index = EdgesFrom(as_edges(leaving.filter(type="INDIRECT")))
    return ((place, edge) for place in places for edge in index.leaving(place.node))
