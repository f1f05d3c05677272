"""Applies what people say in the registry: confirmed and silenced edges, and tags."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from callisto_dagster.catalog.build.consumers import REGISTRY, find_node
from callisto_dagster.catalog.build.draft import CatalogDraft
from callisto_dagster.catalog.build.job_spec import ColumnLink, JobLineage, JobSpec, TableLink
from callisto_dagster.catalog.build.registry import Correction, Registry, listed
from callisto_dagster.catalog.lineage.cache import LineageCache
from callisto_dagster.catalog.lineage.job_lineage import best_evidence
from callisto_dagster.catalog.lineage.link_groups import LinkGroup, grouped, ungrouped
from callisto_dagster.identity.search import NameIndex
from callisto_dagster.model.names import Dataset, Job, Node
from callisto_dagster.model.tables.catalog import TagRow

_CONFIRMED = "confirmed in the registry"


def apply_registry(
    draft: CatalogDraft, registry: Registry, names: NameIndex[Dataset], contents: LineageCache
) -> None:
    for tag, texts in registry.tags.items():
        for node in filter(None, (find_node(draft, names, text) for text in listed(texts))):
            draft.tags.add(TagRow(node.namespace, node.name, node.column, tag, None, REGISTRY))
    places: dict[tuple[Dataset, Dataset], list[int]] = defaultdict(list)
    for place, (_, lineage) in enumerate(draft.lineages):
        for pair in lineage.pairs:
            places[pair.source, pair.target].append(place)
    for source, target in _resolved(draft, names, registry.confirm):
        if not (found := places[source.dataset, target.dataset]):
            found.append(len(draft.lineages))
            draft.lineages.append(_new_edge(source.dataset, target.dataset, contents))
        for place in found:
            spec, lineage = draft.lineages[place]
            draft.lineages[place] = spec, _confirmed(lineage, source, target, contents)
    for source, target in _resolved(draft, names, registry.silence):
        changed = False
        for place in places[source.dataset, target.dataset]:
            spec, lineage = draft.lineages[place]
            draft.lineages[place] = spec, (silenced := _silenced(lineage, source, target, contents))
            changed |= silenced != lineage
        if not changed:
            ends = " to ".join(".".join(filter(None, (node.name, node.column))) for node in (source, target))
            draft.notes.append(f"the registry silences {ends}, but there is no such edge, or SQL proves it")


def _resolved(
    draft: CatalogDraft, names: NameIndex[Dataset], edges: Iterable[Correction]
) -> list[tuple[Node, Node]]:
    ends = [(find_node(draft, names, edge.source), find_node(draft, names, edge.target)) for edge in edges]
    return [(source, target) for source, target in ends if source and target]


def _new_edge(source: Dataset, target: Dataset, contents: LineageCache) -> tuple[JobSpec, JobLineage]:
    spec = JobSpec(job=Job(REGISTRY, f"into {target.name}"), kind="link", reason=_CONFIRMED)
    pair = TableLink(source, target, "DIRECT", "declared", None, False, _CONFIRMED)
    return spec, JobLineage((pair,), contents.keep([]), (source,), (target,), (), (), {}, None, None)


def _covers(source: Node, target: Node, link: ColumnLink) -> bool:
    """Whether a correction applies to this edge. An end with no column means all of the dataset's columns."""
    same_datasets = (link.source, link.target) == (source.dataset, target.dataset)
    return same_datasets and source.column in (None, link.column) and target.column in (None, link.to_column)


def _confirmed(lineage: JobLineage, source: Node, target: Node, contents: LineageCache) -> JobLineage:
    links = ungrouped(contents.load(lineage.links_id, list[LinkGroup]))
    if source.column and not any(_covers(source, target, link) for link in links):
        links.append(
            ColumnLink(source.dataset, source.column, target.dataset, target.column, "declared", _CONFIRMED)
        )
    links = [
        replace(link, evidence="declared", reason=_CONFIRMED)
        if link.evidence == "inferred" and _covers(source, target, link)
        else link
        for link in links
    ]
    return _with_links(lineage, links, (source.dataset, target.dataset), contents)


def _silenced(lineage: JobLineage, source: Node, target: Node, contents: LineageCache) -> JobLineage:
    ends = (source.dataset, target.dataset)
    links = ungrouped(contents.load(lineage.links_id, list[LinkGroup]))
    kept = [link for link in links if link.evidence == "parsed" or not _covers(source, target, link)]
    if not (source.column or target.column):
        pairs = tuple(
            pair for pair in lineage.pairs if (pair.source, pair.target) != ends or pair.evidence == "parsed"
        )
        lineage = replace(lineage, pairs=pairs)
    return lineage if kept == links else _with_links(lineage, kept, ends, contents)


def _with_links(
    lineage: JobLineage, links: list[ColumnLink], ends: tuple[Dataset, Dataset], contents: LineageCache
) -> JobLineage:
    best = best_evidence(link.evidence for link in links if (link.source, link.target) == ends)
    pairs = tuple(
        replace(pair, column_evidence=best or pair.column_evidence)
        if (pair.source, pair.target) == ends
        else pair
        for pair in lineage.pairs
    )
    return replace(lineage, links_id=contents.keep(grouped(links)), pairs=pairs)
