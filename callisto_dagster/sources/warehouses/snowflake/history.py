"""From the history views to the rows of our tables. A value that a view does not give stays null."""

from collections import defaultdict
from typing import Any

import msgspec
import polars as pl

from callisto_dagster.model.tables.snowflake import Scan
from callisto_dagster.sources.warehouses.snowflake.names import (
    dotted_name,
    each_distinct,
    full_name,
    hashed,
    location,
    part,
    scrubbed,
)
from callisto_dagster.sources.warehouses.snowflake.session import QUERY_TAG
from callisto_dagster.sources.warehouses.snowflake.views import TABLE

QUERY_ID = pl.col("query_id").str.to_lowercase()
TEXT_ID = (
    pl.when(pl.col("query_text").is_not_null())
    .then(hashed(*map(pl.col, ("query_text", "database", "schema"))))
    .alias("text_id")
)
LOAD_ID = hashed(*map(pl.col, ("name", "location", "file_name")), pl.col("loaded_at").dt.epoch("ms")).alias(
    "load_id"
)

_SNOWFLAKE_CUT = 100_000
_SPREADSHEET_CUT = 32_767
_UNFINISHED = ["running", "queued", "blocked", "resuming_warehouse"]
_SCANS = pl.List(pl.Struct({"name": pl.String, "row_count": pl.Int64, "size_bytes": pl.Int64}))


def _total(*columns: str) -> pl.Expr:
    return pl.when(pl.any_horizontal(pl.col(columns).is_not_null())).then(pl.sum_horizontal(columns))


def queries(view: pl.DataFrame) -> pl.DataFrame:
    status = pl.col("execution_status").str.to_lowercase()
    # INFORMATION_SCHEMA gives a query that is still running an end in 1970.
    running = status.is_in(_UNFINISHED) | (pl.col("end_time").dt.year() <= 1970)
    failed = pl.coalesce(
        ~status.str.starts_with("succe"), pl.when(pl.col("error_message").is_not_null()).then(True)
    )
    text = pl.col("query_text")
    length = text.str.len_chars()
    elapsed = pl.duration(milliseconds=pl.col("total_elapsed_time"))
    rows = view.filter(~running.fill_null(False), pl.col("query_tag").ne_missing(QUERY_TAG)).with_columns(
        QUERY_ID,
        status=pl.when(failed).then(pl.lit("fail")).when(~failed).then(pl.lit("success")),
        started_at=pl.coalesce("start_time", pl.col("end_time") - elapsed),
        ended_at=pl.coalesce("end_time", pl.col("start_time") + elapsed),
        query_text=scrubbed("query_text").replace("<redacted>", None),
        # Trimming and line ends make a text that was cut a little shorter than the limit.
        truncated=(length > _SNOWFLAKE_CUT * 0.98)
        | length.is_between(_SPREADSHEET_CUT - 8, _SPREADSHEET_CUT),
        query_type=pl.col("query_type").str.to_uppercase(),
        query_tag=scrubbed("query_tag"),
        parameterized_hash="query_parameterized_hash",
        database=part("database_name"),
        schema=part("schema_name"),
        user="user_name",
        role="role_name",
        warehouse="warehouse_name",
        error=scrubbed("error_message"),
        elapsed_ms=pl.coalesce(
            "total_elapsed_time", (pl.col("end_time") - pl.col("start_time")).dt.total_milliseconds()
        ),
        compilation_ms="compilation_time",
        execution_ms="execution_time",
        waiting_ms=_total(
            "queued_provisioning_time",
            "queued_repair_time",
            "queued_overload_time",
            "transaction_blocked_time",
        ),
        cached_share="percentage_scanned_from_cache",
        bytes_spilled=_total("bytes_spilled_to_local_storage", "bytes_spilled_to_remote_storage"),
    )
    return rows.with_columns(TEXT_ID)


def credits(view: pl.DataFrame) -> pl.DataFrame:
    return view.select(
        QUERY_ID, credits=_total("credits_attributed_compute", "credits_used_query_acceleration")
    )


def loads(view: pl.DataFrame) -> pl.DataFrame:
    rows = view.select(
        name=full_name("table_catalog_name", "table_schema_name", "table_name"),
        location=each_distinct(pl.col("stage_location"), location),
        file_name=scrubbed("file_name"),
        pipe=pl.coalesce(full_name("pipe_catalog_name", "pipe_schema_name", "pipe_name"), part("pipe_name")),
        status=pl.col("status").str.to_lowercase().str.replace_all("_", " "),
        row_count="row_count",
        loaded_at="last_load_time",
    )
    return rows.drop_nulls("name").with_columns(LOAD_ID)


def sessions(view: pl.DataFrame) -> pl.DataFrame:
    """Only the program's name is kept of the client's environment."""
    application = each_distinct(
        pl.col("client_environment"), lambda text: _text(_json(text).get("APPLICATION"))
    )
    return view.select("session_id", application=application, driver="client_application_id")


def scans(view: pl.DataFrame) -> pl.DataFrame:
    """Sums the operators that read a table or a stage, by query."""
    numbered = pl.col("operator_id").is_not_null()
    operators = view.filter(~numbered | pl.struct("query_id", "step_id", "operator_id").is_first_distinct())
    found: dict[str, dict[str, Scan]] = defaultdict(dict)
    for query_id, *texts in operators.select(
        QUERY_ID, "operator_type", "operator_attributes", "operator_statistics"
    ).iter_rows():
        by_name = found[query_id]
        if scan := _scan(*texts):
            earlier = by_name.get(scan.name, Scan(scan.name, 0, 0))
            by_name[scan.name] = Scan(
                scan.name, _add(earlier.row_count, scan.row_count), _add(earlier.size_bytes, scan.size_bytes)
            )
    lists = [
        [msgspec.structs.asdict(by_name[name]) for name in sorted(by_name)] for by_name in found.values()
    ]
    return pl.DataFrame({"query_id": list(found), "scans": lists}, {"query_id": pl.String, "scans": _SCANS})


def _scan(kind: str | None, attributes_json: str | None, statistics_json: str | None) -> Scan | None:
    if kind and kind.lower() not in ("tablescan", "externalscan"):
        return None
    attributes, statistics = _json(attributes_json), _json(statistics_json)
    table, stage = _text(attributes.get("table_name")), _text(attributes.get("stage_name"))
    name = dotted_name(table) if table else location(stage) if stage else None
    io = statistics["io"] if isinstance(statistics.get("io"), dict) else {}
    size = io.get("bytes_scanned", io.get("external_bytes_scanned"))
    return Scan(name, _count(statistics.get("output_rows")), _count(size)) if name else None


def scans_from_pruning(view: pl.DataFrame, stored_queries: pl.LazyFrame) -> pl.DataFrame:
    """Scans from the pruning view. It sums by hour and query hash, so only a lone query can be used."""
    hours = (
        view.unique()
        .group_by(full_name(*TABLE).alias("name"), "query_hash", "interval_start_time")
        .agg(pl.col("num_queries").sum(), row_count=pl.col("rows_scanned").max())
    )
    start = pl.col("interval_start_time")
    in_hour = pl.col("started_at").is_between(start, start + pl.duration(hours=1), closed="left")
    near = stored_queries.filter(pl.col("status") == "success").select("query_id", "query_hash", "started_at")
    matched = near.sort("started_at").drop_nulls().join_asof(
        hours.lazy().select("query_hash", start).unique().drop_nulls().sort(start),
        left_on="started_at", right_on="interval_start_time", by="query_hash", check_sortedness=False,
    )  # fmt: skip
    alone = matched.filter(in_hour).filter(pl.len().over("query_hash", start) == 1)
    rows = alone.join(
        hours.lazy().filter(pl.col("num_queries") <= 1), on=["query_hash", "interval_start_time"]
    )
    scan = pl.struct("name", "row_count", size_bytes=pl.lit(None, pl.Int64))
    return rows.group_by("query_id").agg(scans=scan.sort_by("name")).collect()


def _json(text: str | None) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return {}


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def _count(value: object) -> int | None:
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**60 else None


def _add(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else first + second
