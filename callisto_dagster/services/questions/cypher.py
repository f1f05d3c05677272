"""Cypher over the production graph."""

import time
from pathlib import Path

from filelock import FileLock

from callisto_dagster.catalog.graph.edge_frames import alive
from callisto_dagster.catalog.graph.property_graph import CatalogFrames, property_graph
from callisto_dagster.model.code_version import code_version
from callisto_dagster.model.property_graph import QueryResult
from callisto_dagster.model.tables.catalog import COLUMN_LINEAGE, COLUMNS, DATASETS, JOBS, TABLE_LINEAGE, TAGS
from callisto_dagster.services.questions.sql_names import RenamedSnapshot
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.cypher.guard import reading_query
from callisto_dagster.store.cypher.run import run_query
from callisto_dagster.store.failures import store_errors
from callisto_dagster.store.reader import Snapshot

# An earlier snapshot's file stays this long after its last use, for the queries that are starting on it.
_KEPT_SECONDS = 120


def cypher(workspace: Workspace, query: str, snapshot: Snapshot | None = None) -> QueryResult:
    """By default, of the store's latest snapshot."""
    checked = reading_query(query)
    return run_query(_graph_file(workspace, snapshot or workspace.store.snapshot()), checked)


def _graph_file(workspace: Workspace, snapshot: Snapshot) -> Path:
    """Built by the first query after each refresh."""
    from callisto_dagster.store.cypher.build import build_file, ladybug

    folder = workspace.store.folder / "cypher"
    made = f"{snapshot.row.created_at:%Y%m%d%H%M%S%f}" if snapshot.row else "empty"
    made += "-renamed" if isinstance(snapshot, RenamedSnapshot) else ""
    file = folder / f"{made}-{code_version()}-{ladybug.__version__}.graph"
    with store_errors(str(folder)), FileLock(folder / "build.lock"):
        if not file.exists():
            workspace.progress("building the graph file")
            now = alive(None)
            frames = CatalogFrames(
                datasets=snapshot.frame(DATASETS, now),
                columns=snapshot.frame(COLUMNS),
                jobs=snapshot.frame(JOBS, now),
                tags=snapshot.frame(TAGS),
                table_edges=snapshot.frame(TABLE_LINEAGE, now),
                column_edges=snapshot.frame(COLUMN_LINEAGE, now),
            )
            build_file(file, *property_graph(frames))
        file.touch()
        for old in folder.glob("*.graph"):
            if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                old.unlink()
    return file
