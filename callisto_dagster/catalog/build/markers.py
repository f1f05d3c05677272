"""Tells which tool sent a query, and for which of its dashboards, from the marks that tools leave."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from callisto_dagster.model.graph import ConsumerKind


class ClientTool(NamedTuple):
    kind: ConsumerKind
    # Finds the tool's mark in a query's text or tag.
    mark: str | None = None
    # A label and a pattern that captures the id of what was queried for; the first that matches is used.
    items: tuple[tuple[str, str], ...] = ()


def _id(label: str, key: str) -> tuple[str, str]:
    return label, rf'"{key}"\s*:\s*"([\w-]+)"'


TOOLS = {
    "tableau": ClientTool(
        "dashboard",
        "tableau-query-origins",
        (_id("dashboard", "dashboard-luid"), _id("workbook", "workbook-luid")),
    ),
    "looker": ClientTool("dashboard", r"-- Looker Query Context"),
    "mode": ClientTool(
        "dashboard",
        r"--\s*\{.*(?:modeanalytics|app\.mode)\.com/",
        (("report", r"\.com/[^/]+/reports/(\w+)"),),
    ),
    "sigma": ClientTool("dashboard", r"-- Sigma Σ", (("workbook", r"/workbook/([^/?#\x22]+)"),)),
    "metabase": ClientTool(
        "dashboard",
        r'"client"\s*:\s*"Metabase"|-- Metabase::',
        (("dashboard", r'"dashboardId"\s*:\s*(\d+)'), ("card", r'"cardId"\s*:\s*(\d+)')),
    ),
    "hex": ClientTool("notebook", r"-- Hex query metadata:", (_id("project", "project_id"),)),
    "hightouch": ClientTool("sync", r"(?i)hightouch_(?:planner|audit)"),
    "census": ClientTool("sync"),
    "powerbi": ClientTool("dashboard"),
    "superset": ClientTool("dashboard"),
    "thoughtspot": ClientTool("dashboard"),
    "streamlit": ClientTool("application"),
    "jupyter": ClientTool("notebook"),
    "sagemaker": ClientTool("ml_model"),
    "mlflow": ClientTool("ml_model"),
}
_DBT = r'"app"\s*:\s*"dbt"'
# Marks come after the statement, since Snowflake drops a comment that comes before it.
_TAIL = 4000


def with_markers(queries: pl.LazyFrame, dashboards: Mapping[str, str]) -> pl.LazyFrame:
    """Adds `tool`, and `item`, such as `mode report ab12`. Without a mark, goes by client or user.

    Looker's mark names no dashboard. `dashboards` gives the name of each by the signatures of its tiles.
    """
    marked = pl.concat_str(
        "query_tag", pl.col("query_text").str.tail(_TAIL), separator="\n", ignore_nulls=True
    )
    marks = {"dbt": _DBT} | {name: tool.mark for name, tool in TOOLS.items() if tool.mark}
    by_mark = [
        pl.when(pl.col("marked").str.contains(mark)).then(pl.lit(name)) for name, mark in marks.items()
    ]
    by_name = [_tool_in(column) for column in ("application", "user", "role")]
    items = [
        f"{name} {label} " + pl.when(pl.col("tool") == name).then(pl.col("marked")).str.extract(pattern)
        for name, tool in TOOLS.items()
        for label, pattern in tool.items
    ]
    if dashboards:
        items.append("looker dashboard " + _signature().replace_strict(dashboards, default=None))
    return (
        queries.with_columns(marked=marked)
        .with_columns(tool=pl.coalesce(*by_mark, *by_name))
        .with_columns(item=pl.coalesce(items))
        .drop("marked")
    )


def _signature() -> pl.Expr:
    """The fields that a query of Looker's selects. It calls each column `view.field`."""
    text = pl.when(pl.col("tool") == "looker").then(pl.col("query_text"))
    aliases = text.str.extract_all(r'(?i)\bAS "\w+\.\w+"')
    names = aliases.list.eval(pl.element().str.slice(4).str.strip_chars('"').str.to_lowercase())
    return names.list.unique().list.sort().list.join(",")


def _tool_in(column: str) -> pl.Expr:
    """Finds a tool's name in a column. A name that is also an everyday word counts only at the start."""
    everyday = ("mode", "hex", "sigma", "census")
    distinct = "|".join(name for name in TOOLS if name not in everyday)
    text = pl.col(column).str.to_lowercase().str.replace("power[ _]bi", "powerbi")
    return pl.coalesce(
        text.str.extract(f"({distinct})"), text.str.extract(f"^({'|'.join(everyday)})(?:[^a-z]|$)")
    )
