"""The sample's Snowflake account, as CSV exports of its ACCOUNT_USAGE views."""

import csv
import json
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from pathlib import Path

from callisto_dagster.model.names import Dataset
from callisto_dagster.sample import account_objects, jobs
from callisto_dagster.sample.jobs import DATABASE, SampleCost, table
from callisto_dagster.sample.runs import DAYS, SampleQuery, SampleRun, stable_id

Row = dict[str, object]

_SUPPORT_VIEW = "create view mart.support_context as select customer_id, email, country from raw.customers"
_PIPES = {
    "ORDERS_PIPE": """\
copy into raw.orders
    (order_id, customer_id, amount, currency, status, channel, coupon, ordered_at, updated_at)
from (
    select $1:order_id::number, $1:customer_id::number, $1:amount::float, $1:currency::text,
        $1:status::text, $1:source.channel::text, $1:source.coupon::text,
        $1:ordered_at::timestamp_ntz, $1:updated_at::timestamp_ntz
    from @raw.lake/orders/
)
file_format = (type = avro)""",
    "CUSTOMERS_PIPE": """\
copy into raw.customers from @raw.lake/customers/
file_format = (type = avro) match_by_column_name = case_insensitive""",
}
_COMMENTS = {
    "RAW.ORDERS": "Every change of every order, loaded from the lake by a pipe.",
    "RAW.CUSTOMERS": "Customers, loaded from the lake by a pipe.",
    "STAGING.STG_ORDERS": "The last week's orders, each in its latest state.",
    "MART.REVENUE_DAILY": "Paid orders and their revenue in US dollars, by day.",
    "MART.CHANNEL_SALES": "Paid orders by channel, filled from a stream by a task.",
    "ML.CUSTOMER_FEATURES": "What the churn model is trained on.",
}
_METABASE = json.dumps({"client": "Metabase", "context": "dashboard", "cardId": 81, "dashboardId": 12})
_LOOKER = """\
select date_trunc('week', order_date) as "takings.order_week", sum(revenue) as "takings.dollars"
from mart.revenue_daily group by 1
-- Looker Query Context '{"user_id":7}'"""
# Users who only read: the user name, the hours between their queries, and the SQL.
_READERS = (
    ("METABASE", 8, f"select country, sum(orders) from mart.orders_by_country group by 1\n-- {_METABASE}"),
    ("LOOKER", 12, _LOOKER),
    ("SUPPORT_AGENT", 5, "select email, country from mart.support_context where customer_id = {number}"),
)
_QUERY_TYPES = {
    "create": "CREATE_TABLE_AS_SELECT",
    "insert": "INSERT",
    "delete": "DELETE",
    "select": "SELECT",
}
# A Small warehouse uses two credits an hour.
_CREDITS_PER_SECOND = 2 / 3600


def write_exports(folder: Path, runs: list[SampleRun], end: datetime) -> None:
    folder.mkdir()
    stored = [dataset for dataset in jobs.COLUMNS if dataset.namespace == jobs.ACCOUNT]
    ran = [(run, query) for run in runs for query in run.queries]
    views: dict[str, Iterable[Row]] = {
        "tables": (_table(dataset, runs, end) for dataset in stored),
        "columns": (row for dataset in stored for row in _columns(dataset)),
        "views": [_named("TABLE", jobs.SUPPORT_VIEW) | {"VIEW_DEFINITION": _SUPPORT_VIEW}],
        "stages": [_named("STAGE", table("raw.lake")) | {"STAGE_URL": f"{jobs.LAKE}/topics/"}],
        "pipes": (_named("PIPE", table(f"raw.{name}")) | {"DEFINITION": sql} for name, sql in _PIPES.items()),
        "tag_references": [_pii_tag()],
        "query_history": [*(_history(query, _user(run)) for run, query in ran), *_reads(end)],
        "query_attribution_history": (_credits(query) for _, query in ran),
        "operator_stats": (row for run, query in ran for row in _scans(run, query)),
        "copy_history": (_load(run) for run in runs if run.writes.name.startswith("topics/")),
    }
    for name, rows in (views | account_objects.VIEWS).items():
        _write_csv(folder / f"{name}.csv", list(rows))


def _write_csv(file: Path, rows: list[Row]) -> None:
    with file.open("w", encoding="utf-8", newline="") as out:
        writer = csv.DictWriter(out, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def _time(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M:%S}.{at.microsecond // 1000:03} {at:%z}"


def _named(kind: str, dataset: Dataset) -> Row:
    database, schema, name = dataset.name.split(".")
    return {f"{kind}_CATALOG": database, f"{kind}_SCHEMA": schema, f"{kind}_NAME": name}


def _table(dataset: Dataset, runs: list[SampleRun], end: datetime) -> Row:
    created = end - timedelta(days=284)
    # The task fills its table whenever the pipe has loaded orders.
    source = table("raw.orders") if dataset == table("mart.channel_sales") else dataset
    written = [run.end for run in runs if source in (run.writes, _loaded_table(run)) and not run.error]
    return _named("TABLE", dataset) | {
        "TABLE_TYPE": "VIEW" if dataset == jobs.SUPPORT_VIEW else "BASE TABLE",
        "CREATED": _time(created),
        "LAST_ALTERED": _time(max(written, default=created)),
        "COMMENT": _COMMENTS.get(dataset.name.removeprefix(f"{DATABASE}.")),
    }


def _columns(dataset: Dataset) -> Iterator[Row]:
    for position, (name, kind) in enumerate(jobs.COLUMNS[dataset].items(), 1):
        yield _named("TABLE", dataset) | {
            "COLUMN_NAME": name,
            "ORDINAL_POSITION": position,
            "DATA_TYPE": kind,
        }


def _pii_tag() -> Row:
    tag: Row = {"TAG_DATABASE": DATABASE, "TAG_SCHEMA": "GOVERNANCE", "TAG_NAME": "PII", "TAG_VALUE": "email"}
    tagged: Row = {"OBJECT_DATABASE": DATABASE, "OBJECT_SCHEMA": "RAW", "OBJECT_NAME": "CUSTOMERS"}
    return tag | tagged | {"DOMAIN": "COLUMN", "COLUMN_NAME": "EMAIL"}


def _user(run: SampleRun) -> str:
    return "CI" if run.pull_request else f"{run.job.runner.upper()}_RUNNER"


def _history(query: SampleQuery, user: str) -> Row:
    code = next(line for line in query.text.splitlines() if not line.startswith("--"))
    kind, cost = _QUERY_TYPES[code.split()[0]], query.cost
    return {
        "QUERY_ID": query.id,
        "QUERY_TEXT": query.text[query.text.index(code) :],  # Snowflake drops a leading comment.
        "QUERY_TYPE": kind,
        "DATABASE_NAME": DATABASE,
        "SCHEMA_NAME": "PUBLIC",
        "USER_NAME": user,
        "WAREHOUSE_NAME": "TRANSFORM",
        "WAREHOUSE_SIZE": "Small",
        "EXECUTION_STATUS": "SUCCESS",
        "START_TIME": _time(query.start),
        "END_TIME": _time(query.end),
        "TOTAL_ELAPSED_TIME": round(cost.seconds * 1000),
        "BYTES_SCANNED": cost.bytes_scanned,
        "BYTES_WRITTEN": cost.bytes_written,
        "ROWS_INSERTED": 0 if kind == "SELECT" else cost.rows,
        "ROWS_WRITTEN_TO_RESULT": cost.rows if kind == "SELECT" else 1,
    }


def _reads(end: datetime) -> Iterator[Row]:
    for user, every_hours, sql in _READERS:
        for number in range(DAYS * 24 // every_hours):
            start = end - timedelta(hours=number * every_hours, minutes=5)
            text = sql.replace("{number}", str(4100 + number))
            query = SampleQuery(stable_id(user, start), text, start, SampleCost(0.4, 12, 0, 6_000))
            yield _history(query, user)


def _credits(query: SampleQuery) -> Row:
    used = round(query.cost.seconds * _CREDITS_PER_SECOND, 6)
    return {"QUERY_ID": query.id, "END_TIME": _time(query.end), "CREDITS_ATTRIBUTED_COMPUTE": used}


def _scans(run: SampleRun, query: SampleQuery) -> Iterator[Row]:
    for number, (source, records) in enumerate(zip(run.job.reads, query.cost.records, strict=False), 1):
        yield {
            "QUERY_ID": query.id,
            "STEP_ID": 1,
            "OPERATOR_ID": number,
            "OPERATOR_TYPE": "TableScan",
            "OPERATOR_STATISTICS": json.dumps({"output_rows": records}),
            "OPERATOR_ATTRIBUTES": json.dumps({"table_name": source.name}),
        }


def _loaded_table(run: SampleRun) -> Dataset:
    """The table that a pipe loads the run's files into."""
    return table(run.writes.name.replace("topics/", "raw."))


def _load(run: SampleRun) -> Row:
    database, schema, name = _loaded_table(run).name.split(".")
    return {
        "STAGE_LOCATION": f"{jobs.LAKE}/{run.writes.name}/",
        "FILE_NAME": f"day={run.start:%Y-%m-%d}/part-00000-{run.id}.avro",
        "TABLE_CATALOG_NAME": database,
        "TABLE_SCHEMA_NAME": schema,
        "TABLE_NAME": name,
        "PIPE_NAME": f"{name}_PIPE",
        "STATUS": "Loaded",
        "ROW_COUNT": run.cost.rows,
        "LAST_LOAD_TIME": _time(run.end + timedelta(minutes=1)),
    }
