"""Where design-time and runtime lineage disagree."""

import polars as pl

from callisto_dagster.catalog.graph.edge_frames import ENDS, alive


def design_gaps(table_edges: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The edges in code that never ran, and those that ran into a dataset whose code does not have them."""
    pair, target = ENDS[:4], ENDS[2:4]
    coded, ran = pl.col("seen_in") != "runtime", pl.col("seen_in") != "code"
    current = table_edges.filter(alive(None)).sort(*target, *ENDS[:2], *ENDS[4:])
    return (
        current.filter(~ran.any().over(pair)),
        current.filter(~coded.any().over(pair) & coded.any().over(target)),
    )
