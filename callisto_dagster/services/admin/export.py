"""Hands the catalog to other tools: as OpenLineage events, and as Iceberg tables."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from callisto_dagster.catalog.graph.export import Json, job_event
from callisto_dagster.model.graph import Edge
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.catalog import CacheRow, ColumnRow
from callisto_dagster.services.catalog import open_catalog
from callisto_dagster.services.derive.refresh import snapshot_tables
from callisto_dagster.services.workspace import Workspace

_JOBS_PER_SCAN = 500


def lineage_events(workspace: Workspace, *, inferred: bool = False) -> Iterator[Json]:
    """Inferred edges are left out unless asked for: OpenLineage has no way to mark a guess."""
    catalog = open_catalog(workspace)

    def columns(dataset: Dataset) -> list[ColumnRow]:
        row = catalog.dataset(dataset)
        return catalog.columns(dataset) if row and row.schema_closed else []

    jobs = [job for job in catalog.jobs() if job.outputs]
    at = catalog.newest_event or datetime.now(UTC)
    for first in range(0, len(jobs), _JOBS_PER_SCAN):
        some = jobs[first : first + _JOBS_PER_SCAN]
        edges: dict[Job | None, list[Edge]] = defaultdict(list)
        for edge in catalog.column_edges(into={dataset for job in some for dataset in job.outputs}):
            if inferred or edge.evidence != "inferred":
                edges[edge.job].append(edge)
        yield from (job_event(job, edges[job.job], columns, at) for job in some)


def publish_iceberg(workspace: Workspace) -> Outcome:
    """Copies the snapshot's derived tables, except those already published at this Delta version."""
    if not (settings := workspace.config.iceberg):
        return Outcome(skipped="[iceberg] is not configured")
    from callisto_dagster.sources.iceberg import IcebergTarget

    snapshot, target = workspace.store.snapshot(), IcebergTarget(settings)
    tables = [table for table in snapshot_tables() if not table.raw and table.row is not CacheRow]
    marks = {table: f"{snapshot.url} at {snapshot.version(table)}" for table in tables}
    behind = [table for table in tables if target.mark_of(table.name) != marks[table]]
    for table in behind:
        target.overwrite(table.name, snapshot.frame(table), marks[table])
    return Outcome({"tables published": len(behind), "tables unchanged": len(tables) - len(behind)})
