"""The figures of one execution. Each source overrides the one before it, so Snowflake's win."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import timedelta

from callisto_dagster.model.tables.events import RunDataset, RunRow
from callisto_dagster.model.tables.runtime import FoldedRunRow, Measures, SourceRead
from callisto_dagster.model.tables.snowflake import QueryRow
from callisto_dagster.openlineage.decoding import Facets
from callisto_dagster.openlineage.facets import BIGQUERY_JOB, OLD_BIGQUERY_JOB, TRINO_STATISTICS
from callisto_dagster.openlineage.facts import dataset_facts, spark_metrics
from callisto_dagster.runtime.executions.execution import Context, ExecutedQuery, Execution
from callisto_dagster.runtime.executions.queries import work_of
from callisto_dagster.runtime.versions.volatile_literals import stable_name

EVENT_TIMES = "event times"
STATISTICS = "dataset statistics"
DBT_SIZE = "dbt (table size or bytes processed)"
# Recorded as the source of a figure that was left out, so that a comparison can explain the gap.
DBT_CATALOG = "dbt's catalog.json"
ICEBERG = "Iceberg reports"
TRINO = "Trino query statistics"
BIGQUERY = "BigQuery job"
SPARK_PLUGIN = "Spark task metrics"
HISTORY = "Snowflake query history"
OPERATORS = "Snowflake operator statistics"
ATTRIBUTION = "Snowflake query attribution"

# The dataset name used when a producer counts the records read only in total.
ALL_SOURCES = "(all sources)"
# A query that scanned nothing and ran for less than this reused a result; a slower one read a secure view.
_REUSE_MS = 1000
MAX_TOTAL = 2**63 - 1
# The dialects for which dbt's catalog holds the sizes of tables.
_CATALOG_SIZES = ("snowflake", "bigquery", "redshift", "spark", "databricks")


def total(numbers: Iterable[int | None]) -> int | None:
    found = None
    for number in numbers:
        if number is not None:
            found = min((found or 0) + number, MAX_TOTAL)
    return found


def _report(
    row: Measures,
    source: str,
    duration_ms: int | None = None,
    rows: int | None = None,
    size: int | None = None,
    scanned: int | None = None,
    records: Sequence[tuple[str, int | None]] = (),
) -> None:
    if duration_ms is not None:
        row.duration_ms, row.duration_source = duration_ms, source
    if rows is not None:
        row.rows_returned, row.rows_source = rows, source
    if size is not None:
        row.bytes_returned, row.bytes_source = size, source
    if scanned is not None:
        row.bytes_scanned, row.scanned_source = scanned, source
    if records and (known := [(name, number) for name, number in records if number is not None]):
        counts: Counter[str] = Counter()
        for name, number in known:
            counts[stable_name(name)] += number
        row.records_read = [SourceRead(name, min(n, MAX_TOTAL)) for name, n in sorted(counts.items())]
        row.records_source = source


def measure_events(
    row: FoldedRunRow, execution: Execution, facets: Sequence[Facets], context: Context
) -> None:
    row.wall_ms = _wall_ms(execution.runs)
    _report(row, EVENT_TIMES, duration_ms=row.wall_ms)
    if any(output.io_facets_id for output in row.outputs):
        commits = [dataset_facts(context.facets.get(output.io_facets_id)) for output in row.outputs]
        rows, size = total(c.added_records for c in commits), total(c.added_bytes for c in commits)
        _report(row, ICEBERG, rows=rows, size=size)
    if any(map(_is_measured, row.outputs)):
        _report_written(row, context)
    if any(map(_is_measured, row.inputs)):
        _report_read(row, context)
    for run_facets in facets:
        _report_producer(row, run_facets)


def _wall_ms(runs: Sequence[RunRow]) -> int | None:
    if len(runs) < 2:
        return runs[0].duration_ms if runs else None
    starts, ends = [r.started_at for r in runs if r.started_at], [r.ended_at for r in runs if r.ended_at]
    if not (starts and ends) or max(ends) < min(starts):
        return None
    return round((max(ends) - min(starts)) / timedelta(milliseconds=1))


def _is_measured(dataset: RunDataset) -> bool:
    return dataset.row_count is not None or dataset.size_bytes is not None or bool(dataset.io_facets_id)


def _report_written(row: FoldedRunRow, context: Context) -> None:
    rows, size = total([d.row_count for d in row.outputs]), total([d.size_bytes for d in row.outputs])
    if row.integration == "dbt" or row.dbt_unique_id:
        if any(_is_from_catalog(output, context) for output in row.outputs):
            row.rows_source = DBT_CATALOG if rows is not None else row.rows_source
            row.bytes_source = DBT_CATALOG if size is not None else row.bytes_source
            return
        # dbt copies the 1 of Snowflake's `SUCCESS 1`, and building a view writes no rows.
        copied = rows == 1 and any(context.dialect_of(one.namespace) == "snowflake" for one in row.outputs)
        rows = None if copied or row.mode == "view" else rows
        _report(row, DBT_SIZE, size=size)
        size = None
    _report(row, STATISTICS, rows=rows, size=size)


def _is_from_catalog(output: RunDataset, context: Context) -> bool:
    """Whether openlineage-dbt sent the size that the table had at the last `dbt docs generate`.

    It then takes the columns, with their types, from there too. Only BigQuery's adapter reports bytes itself.
    """
    dialect = context.dialect_of(output.namespace)
    sized = output.size_bytes is not None and dialect != "bigquery"
    return dialect in _CATALOG_SIZES and (sized or dataset_facts(context.facets.get(output.facets_id)).typed)


def _report_read(row: FoldedRunRow, context: Context) -> None:
    scans = [_scanned(dataset, context) for dataset in row.inputs]
    _report(row, STATISTICS, records=[(d.name, d.row_count) for d in row.inputs])
    source = ICEBERG if any(source == ICEBERG for source, _ in scans) else STATISTICS
    _report(row, source, scanned=total(size for _, size in scans))


def _scanned(dataset: RunDataset, context: Context) -> tuple[str, int | None]:
    report = dataset.io_facets_id and dataset_facts(context.facets.get(dataset.io_facets_id))
    if report and report.scanned_bytes is not None:
        return ICEBERG, report.scanned_bytes
    return STATISTICS, dataset.size_bytes


def _report_producer(row: FoldedRunRow, facets: Facets) -> None:
    if trino := TRINO_STATISTICS.of(facets):
        rows = trino.written_rows if row.outputs else trino.output_rows
        size = trino.written_bytes if row.outputs else trino.output_bytes
        records = _in_total(row, trino.physical_input_rows)
        _report(row, TRINO, None, rows, size, trino.physical_input_bytes, records)
    if bigquery := BIGQUERY_JOB.of(facets) or OLD_BIGQUERY_JOB.of(facets):
        _report(row, BIGQUERY, scanned=bigquery.scanned_bytes)
        row.cached = bigquery.cached
    if spark := spark_metrics(facets):
        # This plugin sends START when the query has already ended.
        duration_ms = None if spark.duration_ns is None else round(spark.duration_ns / 1e6)
        row.wall_ms = row.wall_ms if duration_ms is None else duration_ms
        rows, size, records = spark.records_written, spark.bytes_written, _in_total(row, spark.records_read)
        _report(row, SPARK_PLUGIN, duration_ms, rows, size, spark.bytes_read, records)


def _in_total(row: FoldedRunRow, records: int | None) -> list[tuple[str, int | None]]:
    if row.records_read:
        return []
    return [(row.inputs[0].name if len(row.inputs) == 1 else ALL_SOURCES, records)]


def measure_members(row: FoldedRunRow, members: Sequence[FoldedRunRow]) -> None:
    """A Spark application's figures are those of its actions together."""
    _report(
        row,
        STATISTICS,
        rows=total(member.rows_returned for member in members),
        size=total(member.bytes_returned for member in members),
        scanned=total(member.bytes_scanned for member in members),
        records=[(read.dataset, read.records) for member in members for read in member.records_read],
    )


def measure_queries(row: FoldedRunRow, queries: Sequence[ExecutedQuery], scratch: Collection[str]) -> None:
    queries = [query for query in queries if query.row.status == "success"]
    rows = [query.row for query in queries]
    results = _result_queries(queries, row)
    reading = bool(results) and work_of(results[0]).kind == "read"
    returned = total(_rows_read(q.row) if reading else _rows_written(q.row) for q in results)
    scanned = total(query.bytes_scanned for query in rows)
    if scanned == 0 and returned and all(work_of(query).reads_tables for query in results):
        spent = total(q.row.elapsed_ms if q.row.execution_ms is None else q.row.execution_ms for q in results)
        row.cached, scanned = (spent or 0) < _REUSE_MS, None
    size = total(q.row.bytes_written_to_result if reading else q.row.bytes_written for q in results)
    _report(row, HISTORY, total(query.elapsed_ms for query in rows), returned, size, scanned)
    if not queries:
        return
    row.queued_ms = total(query.waiting_ms for query in rows)
    row.warehouse_size = _most(queries, lambda query: query.elapsed_ms).row.warehouse_size
    credits = [query.credits for query in queries if query.credits is not None]
    row.credits = sum(credits) if credits else None
    # Only some queries' operator statistics are fetched, and they mislead without the largest scan's.
    if _most(queries, lambda query: query.bytes_scanned).scans is not None:
        scans = [scan for query in queries for scan in query.scans or ()]
        _report(
            row, OPERATORS, records=[(s.name, s.row_count) for s in scans if not is_scratch(s.name, scratch)]
        )


def is_scratch(name: str, scratch: Collection[str]) -> bool:
    table = name.lower().rpartition(".")[2].strip('"')
    return "__dbt_tmp" in table or "__dbt_backup" in table or bool(scratch and stable_name(table) in scratch)


def _most(queries: Sequence[ExecutedQuery], figure: Callable[[QueryRow], int | None]) -> ExecutedQuery:
    return max(queries, key=lambda query: figure(query.row) or 0)


def _result_queries(queries: Sequence[ExecutedQuery], row: FoldedRunRow) -> list[ExecutedQuery]:
    """The queries whose rows are the job's result. Scratch tables and deletes would count rows twice."""
    of_kind = {kind: [q for q in queries if work_of(q).kind == kind] for kind in ("write", "delete", "read")}
    permanent = [query for query in of_kind["write"] if not work_of(query).scratch]
    if row.dbt_unique_id and row.target:  # A hook's insert into an audit table is not the model's result.
        table = row.target.rpartition(".")[2]
        own = [q for q in of_kind["write"] if table in (work_of(q).target or table).lower()]
        permanent = [query for query in own if query in permanent] or own
    if written := permanent or of_kind["write"][-1:] or of_kind["delete"]:
        return written
    # For a job that writes a table, a result of one row is a status line or a look-up.
    only_reads = not row.outputs or row.kind == "test"
    return [query for query in of_kind["read"] if only_reads or (_rows_read(query.row) or 0) > 1]


def _rows_read(query: QueryRow) -> int | None:
    return query.rows_produced if query.rows_written_to_result is None else query.rows_written_to_result


def _rows_written(query: QueryRow) -> int | None:
    counted = total([query.rows_inserted, query.rows_updated, query.rows_deleted, query.rows_unloaded])
    # An export may have only the older column, which also reports 1 for some writes.
    stands_in = counted is None or (counted == 0 and query.query_type == "CREATE_TABLE_AS_SELECT")
    return query.rows_produced if stands_in and (query.rows_produced or 0) > 1 else counted
