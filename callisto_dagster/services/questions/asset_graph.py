"""The part of the lineage graph that Dagster shows as assets: filtered, capped and free of cycles."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from callisto_dagster.model.config.interfaces import Dagster
from callisto_dagster.model.graph import Edge
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.tables.catalog import DATASETS, ColumnRow, ConsumerRow, DatasetRow, TagRow
from callisto_dagster.model.traversal import postorder
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.services.workspace import Workspace


@dataclass(frozen=True)
class Member:
    row: DatasetRow
    consumer: ConsumerRow | None
    columns: list[ColumnRow]
    tags: list[TagRow]
    # The members that it is made from, less those whose edge would close a cycle.
    parents: list[Dataset]
    # The column edges into it and out of it, to any dataset.
    edges: list[Edge]
    mapped: bool
    # The jobs that write it, those that still run first.
    writers: list[Job]


@dataclass(frozen=True)
class AssetGraph:
    # The most connected first.
    members: list[Member]
    # Datasets that pass the filter and did not fit under the cap.
    left_out: int

    @property
    def shape(self) -> str:
        """A hash of the graph without its times and counts, which change with every run."""
        parts = [
            (
                replace(member.row, first_seen=None, last_written_at=None, last_read_at=None),
                member.consumer and member.consumer.url,
                [_drawn(edge) for edge in member.edges],
                (member.columns, member.tags, member.parents, member.mapped, member.writers[:1]),
            )
            for member in self.members
        ]
        return xxh3_64_hexdigest(msgspec.json.encode([parts, self.left_out]))


def read_asset_graph(workspace: Workspace) -> AssetGraph:
    settings, catalog = workspace.config.dagster, Catalog(workspace.store.snapshot())
    ends = catalog.table_lineage.select("from_namespace", "from_name", "to_namespace", "to_name").unique()
    pairs = sorted((Dataset(*row[:2]), Dataset(*row[2:])) for row in ends.iter_rows())
    degree = Counter(dataset for pair in pairs for dataset in pair)
    # Dagster goes on listing an asset that it has seen, so a dropped table stays, to be marked as such.
    every = catalog.snapshot.rows(DATASETS)
    wanted = [row for row in every if row.kind != "object" and _passes(row, settings)]
    wanted.sort(key=lambda row: (row.ended_at is not None, -degree[row.dataset], row.namespace, row.name))
    rows = wanted[: settings.estate_max_assets]
    chosen = {row.dataset for row in rows}
    parents = _without_cycles([pair for pair in pairs if chosen.issuperset(pair)])
    edges: dict[Dataset, list[Edge]] = defaultdict(list)
    for edge in sorted(catalog.column_edges(out_of=chosen, into=chosen), key=_drawn):
        for dataset in {edge.from_.dataset, edge.to.dataset}:
            edges[dataset].append(edge)
    unmapped = set(catalog.unmapped_namespaces)
    members = [
        Member(
            row,
            catalog.consumer(row.dataset),
            catalog.columns(row.dataset),
            sorted(catalog.tags(row.dataset), key=lambda tag: (tag.tag, tag.value or "", tag.column or "")),
            parents.get(row.dataset, []),
            edges[row.dataset],
            row.namespace not in unmapped,
            _running_writers(catalog, row.dataset),
        )
        for row in rows
    ]
    return AssetGraph(members, len(wanted) - len(rows))


def _running_writers(catalog: Catalog, dataset: Dataset) -> list[Job]:
    jobs = [job for job in catalog.writers(dataset) if job.kind == "job"]
    return [job.job for job in sorted(jobs, key=lambda job: (job.stale, job.name))]


def _passes(row: DatasetRow, settings: Dagster) -> bool:
    def fits(patterns: tuple[str, ...]) -> bool:
        return any(
            fnmatchcase(f"{row.namespace}/{row.name}".lower(), pattern.lower()) for pattern in patterns
        )

    return fits(settings.estate_include) and not fits(settings.estate_exclude)


def _drawn(edge: Edge) -> tuple[str, ...]:
    source, target = edge.from_, edge.to
    ends = (source.namespace, source.name, source.column, target.namespace, target.name, target.column)
    return *(part or "" for part in ends), edge.type, edge.evidence


def _without_cycles(pairs: list[tuple[Dataset, Dataset]]) -> dict[Dataset, list[Dataset]]:
    """Each dataset's parents. A walk down from the sources drops the edges that lead back to its own path."""
    children: dict[Dataset, list[Dataset]] = defaultdict(list)
    for parent, child in pairs:
        children[parent].append(child)
    made = {child for _, child in pairs}
    parents: dict[Dataset, list[Dataset]] = defaultdict(list)
    path: set[Dataset] = set()

    def descend(parent: Dataset) -> Iterator[Dataset]:
        path.add(parent)
        for child in children.get(parent, ()):
            if child not in path:
                parents[child].append(parent)
                yield child

    for finished in postorder(sorted(children, key=made.__contains__), descend):
        path.remove(finished)
    return parents
