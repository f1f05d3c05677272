"""What exists only in the sample's Snowflake account: a stream, the task that reads it, a semantic view."""

from collections.abc import Iterable

from callisto_dagster.sample.jobs import DATABASE

_TASK = """\
insert into mart.channel_sales (channel, currency, amount)
select channel, currency, amount from raw.new_orders where status = 'paid'"""
_SALES_MODEL: dict[str, object] = {
    "SEMANTIC_VIEW_DATABASE_NAME": DATABASE,
    "SEMANTIC_VIEW_SCHEMA_NAME": "MART",
    "SEMANTIC_VIEW_NAME": "SALES_MODEL",
    "SEMANTIC_TABLE_NAME": "SALES",
}
_BASE_TABLE: dict[str, object] = {
    "BASE_TABLE_DATABASE_NAME": DATABASE,
    "BASE_TABLE_SCHEMA_NAME": "MART",
    "BASE_TABLE_NAME": "CHANNEL_SALES",
}

# The rows of each exported view.
VIEWS: dict[str, Iterable[dict[str, object]]] = {
    "streams": [
        {
            "database_name": DATABASE,
            "schema_name": "RAW",
            "name": "NEW_ORDERS",
            "table_name": f"{DATABASE}.RAW.ORDERS",
            "mode": "APPEND_ONLY",
        }
    ],
    "tasks": [
        {
            "TASK_DATABASE": DATABASE,
            "TASK_SCHEMA": "MART",
            "TASK_NAME": "LOAD_CHANNEL_SALES",
            "WAREHOUSE": "TRANSFORM",
            "STATE": "started",
            "CONDITION": "system$stream_has_data('raw.new_orders')",
            "DEFINITION": _TASK,
        }
    ],
    "semantic_tables": [_SALES_MODEL | _BASE_TABLE],
    "semantic_dimensions": [
        _SALES_MODEL | {"SEMANTIC_DIMENSION_NAME": name.upper(), "EXPRESSION": f"sales.{name}"}
        for name in ("channel", "currency")
    ],
    "semantic_metrics": [
        _SALES_MODEL | {"SEMANTIC_METRIC_NAME": "TOTAL_SALES", "EXPRESSION": "sum(sales.amount)"}
    ],
}
