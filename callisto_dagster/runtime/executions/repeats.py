"""Folds a job's repeated runs in columns.

Most runs are an execution by themselves, and differ from other runs of their job only in ids, times, the
dates in their SQL, and counts. One of each such group is folded as usual, unless an earlier one has been, and
the others copy its row. Whatever else `fold` reads of a run must be in `_traits`, which a test checks.
"""

from collections.abc import Mapping, Sequence

import polars as pl

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.openlineage.facts import RUN_FACT_HOLDERS, RUN_FACTS, RUN_FIGURES
from callisto_dagster.runtime.executions.execution import ExecutedSql
from callisto_dagster.runtime.executions.fold import STARTING_UP
from callisto_dagster.runtime.executions.measures import DBT_SIZE, MAX_TOTAL, STATISTICS
from callisto_dagster.runtime.versions.logic import SEPARATOR
from callisto_dagster.runtime.versions.volatile_literals import stable_name

_IDENTITY = "family", "job_namespace", "job_name"
_STARTED_AT = pl.coalesce("started_at", "first_event_at")


def with_facts(runs: pl.DataFrame) -> pl.DataFrame:
    """Adds `facts`: all that `fold` reads of a run's facets. Facets that hold none of it are left out."""
    facets, read = pl.col("run_facets_json"), f"{RUN_FACTS}|{RUN_FIGURES}"
    runs = runs.with_columns(facts=facets.str.extract_all(f"{read}|{RUN_FACT_HOLDERS}").list.join("\n"))
    return runs.with_columns(pl.when(pl.col("facts").str.contains(read)).then(facets))


def with_groups(runs: pl.DataFrame, sql: Mapping[str | None, ExecutedSql]) -> pl.DataFrame:
    """Replaces `facts` by `group`, the same for runs that fold alike, and null for one like no other."""
    texts = {sql_id: digest(text.template, text.statement.dialect or "") for sql_id, text in sql.items()}
    traits = pl.struct(*_traits(), "facts", sql=pl.col("sql_id").replace(texts))
    is_alone = (pl.col("family") == pl.col("run_id")) & pl.col("family").is_unique()
    has_figures = pl.col("facts").str.contains(RUN_FIGURES).fill_null(False)
    return runs.with_columns(group=pl.when(is_alone & ~has_figures).then(traits.hash())).drop("facts")


def _traits() -> list[pl.Expr]:
    field = pl.element().struct.field
    names = field("namespace"), field("name"), field("io_facets_id")
    counted = field("row_count") > 0, field("size_bytes").is_null()
    has_reports = pl.col("inputs").list.eval(field("io_facets_id").is_not_null()).list.any()
    return [
        pl.col("job_namespace", "job_name", "state", "producer", "job_facets_id", "query_source"),
        pl.col("query_id", "duration_ms").is_null(),
        (pl.col("last_event_at") - _STARTED_AT >= STARTING_UP).alias("lasted"),
        pl.col("inputs").list.eval(pl.struct(*names, *counted).hash()),
        pl.col("outputs").list.eval(pl.struct(*names, *counted, field("facets_id")).hash()),
        # dbt reports one row where it knows of none.
        (_total("outputs", "row_count") == 1).alias("one_row"),
        # The bytes scanned are then a sum of reports and of sizes.
        pl.when(has_reports).then(pl.col("inputs").list.eval(field("size_bytes"))).alias("sizes"),
    ]


def copied_rows(
    runs: pl.DataFrame,
    folded: pl.DataFrame,
    holes: Mapping[int, Sequence[int]],
    sql: Mapping[str | None, ExecutedSql],
) -> pl.DataFrame:
    """The row of each run, given for each `group` one folded row and the holes of its SQL that count."""
    own = runs.select(
        "group",
        "family",
        "run_id",
        "sql_id",
        "ended_at",
        "last_event_at",
        "error",
        "duration_ms",
        "inputs",
        "outputs",
        started_at=_STARTED_AT,
        wall_ms="duration_ms",
        query_ids=pl.concat_list(pl.col("query_id").str.to_lowercase()).list.drop_nulls(),
        execution_id=pl.Series(list(map(digest, *(runs[name].to_list() for name in _IDENTITY)))),
        records_read=_records_read(runs["inputs"]),
    )
    shared = folded.drop(set(own.columns) - {"group", "sql_id"})
    sent = pl.col("statements").list.first()
    statements = pl.concat_list(sent.struct.with_fields(pl.col("sql_id")))
    rows = own.join(shared, on="group", maintain_order="left").with_columns(
        statements=pl.when(sent.is_not_null()).then(statements).otherwise("statements"),
        rows_returned=_measured("rows_returned", "rows_source", _total("outputs", "row_count")),
        bytes_returned=_measured("bytes_returned", "bytes_source", _total("outputs", "size_bytes")),
        bytes_scanned=_measured("bytes_scanned", "scanned_source", _total("inputs", "size_bytes")),
    )
    dated = rows.filter(pl.col("dates") != "").select("group", "sql_id").unique()
    dates = [SEPARATOR.join([sql[text].values[at] for at in holes[group]]) for group, text in dated.rows()]
    dated = dated.with_columns(own_dates=pl.Series(dates, dtype=pl.String))
    rows = rows.join(dated, on=["group", "sql_id"], how="left", maintain_order="left")
    return rows.with_columns(dates=pl.coalesce("own_dates", "dates"))


def _total(side: str, figure: str) -> pl.Expr:
    """Null if no dataset reports the figure."""
    figures = pl.col(side).list.eval(pl.element().struct.field(figure).cast(pl.Int128)).list.drop_nulls()
    return pl.when(figures.list.len() > 0).then(figures.list.sum().clip(upper_bound=MAX_TOTAL).cast(pl.Int64))


def _measured(column: str, source: str, total: pl.Expr) -> pl.Expr:
    """A figure that came from the datasets' statistics is the run's own. Any other is the group's."""
    return pl.when(pl.col(source).is_in([STATISTICS, DBT_SIZE])).then(total).otherwise(column)


def _records_read(inputs: pl.Series) -> pl.Series:
    runs = inputs.to_frame().with_row_index("run")
    reads = runs.explode("inputs").unnest("inputs").drop_nulls("row_count")
    names = {name: stable_name(name) for name in reads["name"].unique()}
    records = pl.col("row_count").cast(pl.Int128).sum().clip(upper_bound=MAX_TOTAL).cast(pl.Int64)
    sums = reads.group_by("run", dataset=pl.col("name").replace(names)).agg(records=records)
    lists = sums.sort("dataset").group_by("run").agg(read=pl.struct("dataset", "records"))
    return runs.join(lists, on="run", how="left", maintain_order="left")["read"].fill_null([])
