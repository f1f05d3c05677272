"""Filters and converts frames that have the columns of `table_lineage` and `column_lineage`."""

from datetime import datetime

import polars as pl

from callisto_dagster.model.graph import Edge
from callisto_dagster.model.names import Job, Node

ENDS = ("from_namespace", "from_name", "to_namespace", "to_name", "job_namespace", "job_name")


def alive(as_of: datetime | None) -> pl.Expr:
    """Selects the rows that are part of the graph now, or were at that time."""
    ended = pl.col("ended_at")
    if as_of is None:
        return ended.is_null()
    # An edge with no known start is taken to have existed then, unless it is only in today's code.
    begun = (pl.col("first_seen") <= as_of).fill_null(pl.col("seen_in") != "code")
    return begun & (ended > as_of).fill_null(True)


def with_times(column_edges: pl.DataFrame, table_edges: pl.DataFrame) -> pl.DataFrame:
    """Column edges with `last_seen` and `stale`, which are stored only on their table edges."""
    times = table_edges.group_by(ENDS).agg(pl.col("stale").all(), latest=pl.max("last_seen"))
    return column_edges.join(times, on=ENDS, how="left").with_columns(
        pl.coalesce("last_seen", "latest"), pl.col("stale").fill_null(False)
    )


def as_edges(frame: pl.DataFrame) -> list[Edge]:
    return [
        Edge(
            from_=Node(row["from_namespace"], row["from_name"], row.get("from_column")),
            to=Node(row["to_namespace"], row["to_name"], row.get("to_column")),
            type=row["type"],
            evidence=row["evidence"],
            job=Job(row["job_namespace"], row["job_name"]),
            reason=row["reason"],
            subtype=row.get("subtype"),
            masked=bool(row.get("masked")),
            treatment=row.get("treatment"),
            from_field=row.get("from_field"),
            to_field=row.get("to_field"),
            seen_in=row["seen_in"],
            first_seen=row["first_seen"],
            last_seen=row["last_seen"],
            stale=row["stale"],
            depth=row.get("depth", 1),
        )
        for row in frame.iter_rows(named=True)
    ]


def design_gaps(table_edges: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The edges in code that never ran, and those that ran into a dataset whose code does not have them."""
    pair, target = ENDS[:4], ENDS[2:4]
    coded, ran = pl.col("seen_in") != "runtime", pl.col("seen_in") != "code"
    current = table_edges.filter(alive(None)).sort(*target, *ENDS[:2], *ENDS[4:])
    return (
        current.filter(~ran.any().over(pair)),
        current.filter(~coded.any().over(pair) & coded.any().over(target)),
    )
