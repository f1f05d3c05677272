"""What Snowflake and Avro files say: the datasets that exist, their columns, and views and loads."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import NamedTuple

import polars as pl

from callisto_dagster.catalog.build.account_sql import own_sql, under_own_name
from callisto_dagster.catalog.build.draft import CatalogDraft, earliest, latest
from callisto_dagster.catalog.build.job_spec import ALWAYS, ColumnLink, JobSpec
from callisto_dagster.catalog.build.schemas import Schema, SchemaField
from callisto_dagster.catalog.lineage.resolver import Resolver, is_location
from callisto_dagster.model.fingerprint import packed_digest
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.spelling import split_name
from callisto_dagster.model.tables import snowflake
from callisto_dagster.model.tables.avro import AvroDatasetRow
from callisto_dagster.model.tables.catalog import SchemaSource, TagRow
from callisto_dagster.model.tables.schema_history import SchemaHistoryRow

_HISTORY = "Snowflake's access history"
_HOLDS_NO_DATA = (
    "task",
    "function",
    "procedure",
    "policy",
    "integration",
    "format",
    "sequence",
    "pipe",
    "alert",
    "service",
    "tag",
)


class Loads(NamedTuple):
    """The successful loads of one table from one folder, from COPY_HISTORY."""

    namespace: str
    name: str
    pipe: str | None
    location: str
    first_seen: datetime | None
    last_seen: datetime | None


class Accesses(NamedTuple):
    """The queries that read and wrote the same columns, with the latest one's record."""

    record: snowflake.AccessRow
    first_seen: datetime | None


@dataclass(frozen=True)
class WarehouseObjects:
    tables: Sequence[snowflake.TableRow]
    columns: pl.DataFrame
    views: Sequence[snowflake.ViewRow]
    dependencies: Sequence[snowflake.DependencyRow]
    stages: Sequence[snowflake.StageRow]
    pipes: Sequence[snowflake.PipeRow]
    external_tables: Sequence[snowflake.ExternalTableRow]
    tags: Sequence[snowflake.SnowflakeTagRow]
    loads: Sequence[Loads]
    # Writes in ACCESS_HISTORY that match no run and no row of QUERY_HISTORY.
    unclaimed_writes: Sequence[Accesses]
    # By query id, for the queries whose SQL is read.
    accesses: dict[str, snowflake.AccessRow]


def listed(draft: CatalogDraft, namespace: str, name: str) -> Dataset:
    return draft.identities.merged(Dataset(draft.identities.namespace(namespace), name))


def add_tables(draft: CatalogDraft, warehouse: WarehouseObjects) -> None:
    for table in warehouse.tables:
        facts = draft.datasets[listed(draft, table.namespace, table.name)]
        is_view = table.kind.endswith("view")
        facts.kind, facts.exists, facts.platform_owner = "view" if is_view else "table", True, table.owner
        facts.description = table.comment or facts.description
        # The list lags by an hour or two, so a drop in an event counts unless the table was made again.
        made = latest(table.created_at, table.ddl_at)
        facts.listed = not table.dropped_at and not (facts.dropped_at and made and made < facts.dropped_at)
        facts.dropped_at = latest(facts.dropped_at, table.dropped_at)
    _add_columns(draft, warehouse.columns)
    for view in warehouse.views:
        facts = draft.datasets[listed(draft, view.namespace, view.name)]
        facts.kind, facts.exists = "table" if view.dynamic else "view", True
    _add_tags(draft, warehouse.tags)


def date_writes(draft: CatalogDraft, tables: Iterable[snowflake.TableRow]) -> None:
    """LAST_ALTERED also moves on upkeep. So runs and loads date a table, unless its row count moved later."""
    for table in tables:
        facts = draft.datasets[listed(draft, table.namespace, table.name)]
        if table.kind.endswith("view") or table.dropped_at:
            continue
        if table.write_seen or not facts.last_written_at:
            # Release 0.1.0 stored only LAST_ALTERED.
            written = table.altered_at if table.write_seen is None else table.written_at
            facts.last_written_at = latest(facts.last_written_at, written)


def _add_columns(draft: CatalogDraft, columns: pl.DataFrame) -> None:
    ordered = columns.sort("namespace", "name", "position", "column")
    text = pl.concat_str(pl.col("column", "type", "comment").fill_null(""), separator="\0").str.join("\0")
    tables = ordered.group_by("namespace", "name", maintain_order=True).agg(pl.len(), text=text)
    fields, start = ordered.select("column", "type", "comment"), 0
    for namespace, name, count, content in tables.iter_rows():
        dataset = listed(draft, namespace, name)
        draft.datasets[dataset].exists = True
        load = partial(_sliced_fields, fields, start, count)
        draft.schemas.offer(
            dataset, Schema(packed_digest(content), "snowflake", True, load, last_seen=ALWAYS)
        )
        start += count


def _sliced_fields(fields: pl.DataFrame, start: int, count: int) -> list[SchemaField]:
    return [SchemaField(*row) for row in fields.slice(start, count).rows()]


def _add_tags(draft: CatalogDraft, tags: Iterable[snowflake.SnowflakeTagRow]) -> None:
    """A table inherits the tags of its schema and its database."""

    def add(dataset: Dataset, column: str | None, tag: snowflake.SnowflakeTagRow) -> None:
        draft.tags.add(TagRow(dataset.namespace, dataset.name, column, tag.tag, tag.value, "snowflake"))

    inherited: dict[Dataset, list[snowflake.SnowflakeTagRow]] = defaultdict(list)
    for tag in tags:
        dataset = listed(draft, tag.namespace, tag.name)
        if len(split_name(tag.name)) < 3:
            inherited[dataset].append(tag)
        else:
            add(dataset, tag.column, tag)
    for dataset in draft.datasets if inherited else ():
        for parent in (dataset.name.rpartition(".")[0], dataset.name.partition(".")[0]):
            for tag in inherited.get(Dataset(dataset.namespace, parent), ()):
                add(dataset, None, tag)


def add_avro(draft: CatalogDraft, rows: Iterable[AvroDatasetRow]) -> None:
    for row in sorted(rows, key=lambda row: (row.modified_at, row.name)):
        dataset = draft.identities.dataset(row.namespace, row.name)
        facts = draft.datasets[dataset]
        facts.exists = True
        facts.schema_file = next((file for file in row.files if file.endswith(".avsc")), None)
        if row.kind == "files" and not facts.schema_file:
            facts.last_written_at = latest(facts.last_written_at, row.modified_at)
        fields = {
            one.name: SchemaField(one.name, one.sql_type, one.doc, "." in one.name) for one in row.fields
        }
        fields |= {key: SchemaField(key) for key in row.partition_keys if key not in fields}
        load = partial(list[SchemaField], fields.values())
        draft.schemas.offer(
            dataset, Schema(packed_digest(fields), "avro", row.complete, load, last_seen=ALWAYS)
        )


def add_earlier_schemas(draft: CatalogDraft, rows: Iterable[SchemaHistoryRow], source: SchemaSource) -> None:
    """Sets when the current schema began, and adds the earlier ones."""
    by_dataset: dict[Dataset, list[SchemaHistoryRow]] = defaultdict(list)
    identify = partial(listed, draft) if source == "snowflake" else draft.identities.dataset
    for row in sorted(rows, key=lambda row: row.version):
        by_dataset[identify(row.namespace, row.name)].append(row)
    for dataset, (*earlier, last) in by_dataset.items():
        if (current := draft.schemas.at(dataset)) and current.source == source:
            current.first_seen = last.changed_at
            for row in earlier:
                fields = [SchemaField(one.name, one.type) for one in row.columns]
                seen = (row.changed_at, row.changed_at)
                draft.schemas.offer(dataset, Schema(packed_digest(fields), source, True, fields.copy, *seen))


def stage_urls(draft: CatalogDraft, warehouse: WarehouseObjects) -> dict[Dataset, str]:
    return {listed(draft, one.namespace, one.name): one.url for one in warehouse.stages if one.url}


def stated_links(
    draft: CatalogDraft, warehouse: WarehouseObjects, query_ids: Iterable[str]
) -> tuple[ColumnLink, ...]:
    records = filter(None, map(warehouse.accesses.get, query_ids))
    return tuple(link for record in records for link in _written_links(draft, record))


def _written_links(draft: CatalogDraft, record: snowflake.AccessRow) -> list[ColumnLink]:
    """Columns that are read and feed no written column decide the rows: Snowflake lists no filters."""
    name = partial(listed, draft, record.namespace)
    links = []
    for target in (one for one in record.writes if not is_location(one.name)):
        fed = [
            ColumnLink(name(source.name), source.column, name(target.name), column.name, "declared", _HISTORY)
            for column in target.columns
            for source in column.sources
        ]
        used = {(link.source, link.column) for link in fed}
        others = read_links(draft, record, name(target.name)) if fed else ()
        links += fed + [link for link in others if (link.source, link.column) not in used]
    return links


def read_links(draft: CatalogDraft, record: snowflake.AccessRow, reader: Dataset) -> tuple[ColumnLink, ...]:
    name = partial(listed, draft, record.namespace)
    return tuple(
        ColumnLink(name(one.name), column.name, reader, None, "declared", _HISTORY, "INDIRECT")
        for one in record.reads
        for column in one.columns
    )


def tables_read(draft: CatalogDraft, record: snowflake.AccessRow) -> set[Dataset]:
    return {listed(draft, record.namespace, one.name) for one in record.reads if not is_location(one.name)}


def add_definitions(draft: CatalogDraft, warehouse: WarehouseObjects, resolver: Resolver) -> None:
    """Adds views, dynamic tables, pipes and external tables as jobs, and writes that only history shows."""
    upstream = _dependencies(draft, warehouse.dependencies)
    for external in warehouse.external_tables:
        if external.location:
            upstream[listed(draft, external.namespace, external.name)] = {external.location}
    for view in warehouse.views:
        dataset = listed(draft, view.namespace, view.name)
        inputs = _inputs(draft, resolver, dataset, upstream.pop(dataset, ()))
        spec = _defined(dataset, inputs, "Snowflake lists it as a dependency")
        spec.sql = own_sql(dataset, under_own_name(view.definition, view.name)) if view.definition else None
        spec.problem = None if view.definition else "Snowflake hides its definition from our role"
        draft.specs.append(spec)
    defined = {
        dataset for spec in draft.specs if spec.kind == "view" and spec.sql for dataset in spec.outputs
    }
    for dataset, names in sorted(item for item in upstream.items() if item[0] not in defined):
        external_table = any(map(is_location, names))
        reason = "the external table's location" if external_table else "Snowflake lists it as a dependency"
        spec = _defined(dataset, _inputs(draft, resolver, dataset, names), reason)
        spec.kind = "load" if external_table else "view"
        draft.specs.append(spec)
    _add_loads(draft, warehouse, resolver)
    _add_unclaimed_writes(draft, warehouse.unclaimed_writes, resolver)


def _dependencies(draft: CatalogDraft, rows: Sequence[snowflake.DependencyRow]) -> dict[Dataset, set[str]]:
    upstream: dict[Dataset, set[str]] = defaultdict(set)
    for row in rows:
        domains = (row.upstream_domain or "", row.downstream_domain or "")
        if not any(domain.endswith(_HOLDS_NO_DATA) for domain in domains) and domains[1] != "stage":
            name = f"@{row.upstream.lstrip('@')}" if domains[0] == "stage" else row.upstream
            upstream[listed(draft, row.namespace, row.downstream)].add(name)
    return upstream


def _inputs(
    draft: CatalogDraft, resolver: Resolver, dataset: Dataset, names: Collection[str]
) -> tuple[Dataset, ...]:
    found = {listed(draft, dataset.namespace, name) for name in names if not is_location(name)}
    located = (
        one for name in names if is_location(name) for one in resolver.location(name, dataset.namespace)
    )
    return tuple(sorted({*found, *located}))


def _defined(dataset: Dataset, inputs: tuple[Dataset, ...], reason: str) -> JobSpec:
    job = Job(dataset.namespace, dataset.name)
    return JobSpec(job=job, kind="view", reason=reason, inputs=inputs, outputs=(dataset,))


def _add_loads(draft: CatalogDraft, warehouse: WarehouseObjects, resolver: Resolver) -> None:
    pipes = {}
    for pipe in warehouse.pipes:
        if pipe.definition:
            owner = Dataset(draft.identities.namespace(pipe.namespace), pipe.name)
            job, sql = Job(owner.namespace, owner.name), own_sql(owner, pipe.definition)
            spec = JobSpec(job=job, kind="load", reason="loaded by a pipe", sql=sql)
            for name in (owner.name, owner.name.rpartition(".")[2]):
                pipes[owner.namespace, name] = spec
            draft.specs.append(spec)
    written = {dataset for spec in draft.specs if spec.sql for dataset in spec.outputs}
    loaders: dict[tuple[Job, tuple[Dataset, ...], Dataset], JobSpec] = {}
    for load in warehouse.loads:
        table = listed(draft, load.namespace, load.name)
        facts = draft.datasets[table]
        facts.last_written_at = latest(facts.last_written_at, load.last_seen)
        if defined := pipes.get((table.namespace, load.pipe or "")):
            defined.last_seen = latest(defined.last_seen, load.last_seen)
        elif load.pipe or table not in written:
            job = Job(table.namespace, load.pipe or f"copy into {table.name}")
            inputs = tuple(resolver.location(load.location, table.namespace))
            new = JobSpec(
                job=job, kind="load", reason="Snowflake's copy history", inputs=inputs, outputs=(table,)
            )
            spec = loaders.setdefault((job, inputs, table), new)
            spec.first_seen = earliest(spec.first_seen, load.first_seen)
            spec.last_seen = latest(spec.last_seen, load.last_seen)
    draft.specs += loaders.values()


def _add_unclaimed_writes(draft: CatalogDraft, writes: Iterable[Accesses], resolver: Resolver) -> None:
    written = {dataset for spec in draft.specs for dataset in spec.outputs}
    for record, first_seen in writes:
        for name in sorted({one.name for one in record.writes if not is_location(one.name)}):
            table = listed(draft, record.namespace, name)
            inputs = _inputs(draft, resolver, table, [one.name for one in record.reads])
            if inputs and table not in written:
                spec = _defined(table, inputs, _HISTORY)
                spec.kind, spec.stated = "job", tuple(_written_links(draft, record))
                spec.first_seen, spec.last_seen = first_seen, record.started_at
                draft.specs.append(spec)
