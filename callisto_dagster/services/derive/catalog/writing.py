"""Turns a draft into the tables of the graph. In the large tables, only changed parts are rewritten."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import polars as pl
from msgspec.structs import astuple

from callisto_dagster.catalog.build import edge_rows, node_rows
from callisto_dagster.catalog.build.dependencies import graph_datasets, graph_jobs
from callisto_dagster.catalog.build.draft import CatalogDraft
from callisto_dagster.catalog.build.edge_rows import RowGroup
from callisto_dagster.catalog.build.schemas import Schema
from callisto_dagster.catalog.lineage.cache import LineageCache
from callisto_dagster.model.fingerprint import packed_digest
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.tables import catalog as tables
from callisto_dagster.model.tables.catalog import JobRow, TableEdgeRow
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.summaries import GRAPH_DATASETS, GRAPH_JOBS
from callisto_dagster.store.frames import frame_of_columns, schema_of, to_frame
from callisto_dagster.store.store import Store

Rows = Callable[[], Iterable[RowGroup]]
Frames = dict[Table[Any], pl.DataFrame]

# An edit to one job rewrites the file that holds its rows.
_ROWS_PER_FILE = 50_000
# More parts than this are deleted by rewriting the table, and not by a SQL condition that names them.
_MOST_PARTS_DELETED = 500
_NAME = ("namespace", "name")
_JOB = ("job_namespace", "job_name")
# The tables whose rows belong to a job and not to a dataset, with the columns that name it.
_OF_JOBS: dict[Table[Any], tuple[str, str]] = {
    tables.JOBS: _NAME,
    GRAPH_JOBS: _NAME,
    tables.JOB_SCRIPTS: _JOB,
    tables.TABLE_LINEAGE: _JOB,
    tables.COLUMN_LINEAGE: _JOB,
}


def among(named: Collection[Job] | Collection[Dataset], columns: tuple[str, str] = _NAME) -> pl.Expr:
    """A filter for the rows of these jobs or datasets."""
    names: dict[str, list[str]] = {}
    for one in named:
        names.setdefault(one.namespace, []).append(one.name)
    namespace, name = map(pl.col, columns)
    return pl.any_horizontal(False, *((namespace == key) & name.is_in(own) for key, own in names.items()))


@dataclass(frozen=True)
class WriteScope:
    """The jobs and datasets whose rows a draft of a part of the graph gives."""

    jobs: set[Job]
    datasets: set[Dataset]

    def holds(self, table: Table[Any]) -> pl.Expr:
        return among(self.jobs, _OF_JOBS[table]) if table in _OF_JOBS else among(self.datasets)


class DraftWriter:
    """With no `scope` the draft is the whole graph. `anew` makes it trust no stored part."""

    def __init__(
        self,
        store: Store,
        draft: CatalogDraft,
        contents: LineageCache,
        scope: WriteScope | None,
        *,
        anew: bool,
    ) -> None:
        self._store, self._draft, self._contents, self._scope, self._anew = (
            store,
            draft,
            contents,
            scope,
            anew,
        )

    def write(self) -> Frames:
        """Writes columns, their edges and their history. Returns the other tables' rows, not yet dated."""
        draft, frames = self._draft, Frames()
        by_job = draft.by_job()
        jobs, edges, scripts = self._write_lineage(by_job)
        counts, writers = self._write_schemas(), node_rows.writers_of(jobs)
        datasets = list(node_rows.dataset_rows(draft, self._datasets(), writers, counts))
        present = {dataset for dataset, facts in draft.datasets.items() if not facts.ended_at}
        rows: dict[Table[Any], list[Any]] = {
            tables.JOBS: jobs,
            tables.TABLE_LINEAGE: edges,
            tables.JOB_SCRIPTS: scripts,
            tables.DATASETS: datasets,
            tables.CONSUMERS: list(node_rows.consumer_rows(draft, datasets)),
            tables.TAGS: sorted(
                (tag for tag in draft.tags if Dataset(tag.namespace, tag.name) in present), key=str
            ),
            GRAPH_JOBS: list(graph_jobs(draft, by_job)),
            GRAPH_DATASETS: list(graph_datasets(draft)),
        }
        for table, own in rows.items():
            frames[table] = to_frame(table, own).filter(self._holds(table))
        return frames

    def _datasets(self) -> list[Dataset]:
        datasets = self._draft.datasets.keys()
        return sorted(datasets & self._scope.datasets if self._scope else datasets)

    def _holds(self, table: Table[Any]) -> pl.Expr:
        return self._scope.holds(table) if self._scope else pl.lit(True)

    def _write_lineage(
        self, by_job: Mapping[Job, edge_rows.JobLineages]
    ) -> tuple[list[JobRow], list[TableEdgeRow], list[tables.ScriptRow]]:
        draft = self._draft
        ended = {dataset: facts.ended_at for dataset, facts in draft.datasets.items() if facts.ended_at}
        jobs, edges, scripts = [], list[TableEdgeRow](), list[tables.ScriptRow]()
        parts: dict[str, Rows] = {}
        for job, lineages in by_job.items():
            if self._scope and job not in self._scope.jobs:
                continue
            row = node_rows.job_row(draft, job, lineages)
            if row.inputs or row.outputs or row.problem:
                jobs.append(row)
                scripts += node_rows.script_rows(job, lineages)
                edges += edge_rows.table_edges(job, lineages, ended)
                if any(one.has_links for _, one in lineages):
                    joined = edge_rows.with_versions_joined(lineages, ended)
                    lineage_id = edge_rows.lineage_id(job, joined, ended)
                    parts[lineage_id] = partial(
                        edge_rows.column_edges, job, joined, ended, self._contents, lineage_id
                    )
        self._write_parts(tables.COLUMN_LINEAGE, "lineage_id", parts, ("from_column", "to_column"))
        return jobs, edges, scripts

    def _write_schemas(self) -> dict[Dataset, int]:
        """Returns how many columns each dataset has."""
        draft, scope = self._draft, self._scope
        columns: dict[str, Rows] = {}
        for dataset in self._datasets():
            if schema := draft.schemas.at(dataset):
                schema_id = packed_digest(dataset, schema.id)
                columns[schema_id] = partial(_column_rows, dataset, schema, schema_id)
        self._write_parts(
            tables.COLUMNS, "schema_id", columns, ("column", "position", "type", "description", "nested")
        )
        versions: dict[str, Rows] = {}
        for dataset, schema in draft.schemas.history():
            if not scope or dataset in scope.datasets:
                schema_id = packed_digest(dataset, schema.source, schema.first_seen, schema.closed, schema.id)
                versions[schema_id] = partial(_version_rows, dataset, schema, schema_id)
        self._write_parts(tables.SCHEMA_VERSIONS, "schema_id", versions, ("closed",))
        counts = self._store.scan(tables.COLUMNS).filter(self._holds(tables.COLUMNS)).group_by(_NAME).len()
        return {Dataset(namespace, name): count for namespace, name, count in counts.collect().iter_rows()}

    def _write_parts(
        self, table: Table[Any], column: str, parts: Mapping[str, Rows], own: Sequence[str]
    ) -> None:
        """Makes the scope hold exactly `parts`, by the hash in `column`. Stored ones are reused.

        `own` names the columns in which the rows of a group differ.
        """
        store = self._store
        stored = set(store.scan(table).filter(self._holds(table)).select(column).unique().collect()[column])
        kept = set() if self._anew else stored & parts.keys()
        if len(gone := sorted(stored - kept)) > _MOST_PARTS_DELETED:
            store.replace(table, [], pl.col(column).is_in(gone))
        elif gone:
            store.delete(table, f"{column} in ({', '.join(map(repr, gone))})")
        for groups in _in_files(make for key, make in parts.items() if key not in kept):
            store.append(table, _frame(table, groups, own))


def _in_files(parts: Iterable[Rows]) -> Iterator[list[RowGroup]]:
    """A part is never divided, so a kill leaves it stored whole or not at all."""
    groups, rows = list[RowGroup](), 0
    for make in parts:
        for group in make():
            groups.append(group)
            rows += len(group.own[0])
        if rows >= _ROWS_PER_FILE:
            yield groups
            groups, rows = [], 0
    if rows:
        yield groups


def _frame(table: Table[Any], groups: Sequence[RowGroup], own: Sequence[str]) -> pl.DataFrame:
    others = [name for name in schema_of(table) if name not in own]
    shared = zip(others, map(list, zip(*(group.shared for group in groups), strict=True)), strict=True)
    varying = [
        (name, list(chain.from_iterable(group.own[place] for group in groups)))
        for place, name in enumerate(own)
    ]
    sizes = pl.Series([len(group.own[0]) for group in groups])
    repeated = pl.int_range(len(groups), eager=True).repeat_by(sizes).explode().drop_nulls()
    return frame_of_columns(table.row, shared)[repeated].hstack(frame_of_columns(table.row, varying))


def _column_rows(dataset: Dataset, schema: Schema, schema_id: str) -> Iterator[RowGroup]:
    if distinct := {one.name: one for one in schema.load()}:
        names, *details = zip(*map(astuple, distinct.values()), strict=True)
        yield RowGroup((*astuple(dataset), schema_id), (names, range(1, len(names) + 1), *details))


def _version_rows(dataset: Dataset, schema: Schema, schema_id: str) -> Iterator[RowGroup]:
    fields = schema.load()
    names, types = [one.name for one in fields], [one.type or "" for one in fields]
    shared = (*astuple(dataset), schema.source, schema_id, schema.first_seen, names, types)
    yield RowGroup(shared, ([schema.closed],))
