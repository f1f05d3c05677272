"""Stores the frames of Snowflake's views, live or exported, each in the raw table that it fills."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import polars as pl

from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.sources.warehouses.snowflake import access, definition_views, history, objects, views
from callisto_dagster.sources.warehouses.snowflake.cells import empty_frame
from callisto_dagster.sources.warehouses.snowflake.definitions import LOWERINGS, definitions
from callisto_dagster.sources.warehouses.snowflake.names import full_name
from callisto_dagster.sources.warehouses.snowflake.usage_view import UsageView
from callisto_dagster.sources.warehouses.warehouse import AccountTables

_PART_ROWS = 50_000

_Convert = Callable[[pl.DataFrame], pl.DataFrame]

# For each view: its table, its converter, and the name of a row's object, live or dropped.
_PLAIN_OBJECTS: dict[UsageView, tuple[Table[Any], _Convert, pl.Expr]] = {
    views.STAGES: (raw.STAGES, objects.stages, objects.STAGE_NAME),
    views.PIPES: (raw.PIPES, objects.pipes, objects.PIPE_NAME),
    views.EXTERNAL_TABLES: (raw.EXTERNAL_TABLES, objects.external_tables, objects.NAME),
    views.TAG_REFERENCES: (raw.TAGS, objects.tags, objects.TAGGED_NAME),
    definition_views.POLICY_REFERENCES: (
        raw.POLICY_REFERENCES,
        objects.policy_references,
        objects.PROTECTED_NAME,
    ),
    definition_views.GRANTS_TO_ROLES: (raw.GRANTS, objects.grants, objects.GRANTED_NAME),
}
_HISTORIES: dict[UsageView, tuple[Table[Any], _Convert]] = {
    views.QUERY_HISTORY: (raw.QUERIES, history.queries),
    views.ACCESS_HISTORY: (raw.ACCESSES, access.accesses),
    views.QUERY_ATTRIBUTION_HISTORY: (raw.CREDITS, history.credits),
    views.COPY_HISTORY: (raw.LOADS, history.loads),
    views.SESSIONS: (raw.SESSIONS, history.sessions),
    views.OPERATOR_STATS: (raw.SCANS, history.scans),
}


def put_objects(
    stored: AccountTables, frames: Mapping[UsageView, pl.DataFrame], whole: Collection[UsageView]
) -> None:
    """A view in `whole` replaces all its stored rows. Any other replaces only the objects that it names."""
    listed = frames.get(views.TABLES)
    dropped = (
        pl.lit(False) if listed is None else stored.put_tables(objects.tables(listed), views.TABLES in whole)
    )

    def scope(view: UsageView, name: pl.Expr = objects.NAME) -> pl.Expr:
        if view not in frames or view in whole:
            return pl.lit(view in frames)
        return pl.col("name").is_in(frames[view].select(name).to_series().drop_nulls().implode())

    def given(view: UsageView) -> pl.DataFrame:
        return frames.get(view, empty_frame(view))

    stored.put_columns(objects.columns(given(views.COLUMNS), listed), scope(views.COLUMNS) | dropped)
    queries = [
        objects.views(given(views.VIEWS), listed),
        objects.dynamic_tables(given(views.DYNAMIC_TABLES)),
    ]
    stale = pl.when("dynamic").then(scope(views.DYNAMIC_TABLES)).otherwise(scope(views.VIEWS))
    stored.put(raw.VIEWS, pl.concat(queries), stale | dropped)
    edges = objects.dependencies(given(views.OBJECT_DEPENDENCIES))
    redefined = pl.col("downstream").is_in(edges["downstream"].implode())
    stored.put(raw.DEPENDENCIES, edges, redefined | (views.OBJECT_DEPENDENCIES in whole))
    for view, (table, convert, name) in _PLAIN_OBJECTS.items():
        if view in frames:
            stored.put(table, convert(frames[view]), scope(view, name))
    if defining := [view for view in LOWERINGS if view in frames]:
        scopes = (
            (pl.col("kind") == LOWERINGS[view].kind) & scope(view, full_name(*view.keys)) for view in defining
        )
        rows = pl.concat(definitions(view, frames[view]) for view in defining)
        stored.put(raw.DEFINITIONS, rows, pl.any_horizontal(scopes))


def put_history(stored: AccountTables, view: UsageView, frame: pl.DataFrame) -> None:
    if view is views.TABLE_QUERY_PRUNING_HISTORY:
        known = stored.scan(raw.SCANS).select("query_id").collect()
        rows = history.scans_from_pruning(frame, stored.scan(raw.QUERIES))
        stored.append(raw.SCANS, rows.join(known, on="query_id", how="anti"))
    elif view in _HISTORIES:
        table, convert = _HISTORIES[view]
        # Split to bound memory. Only QUERY_HISTORY can be: in the others a query may span several rows.
        in_parts = view is views.QUERY_HISTORY and frame.height > _PART_ROWS
        for part in frame.iter_slices(_PART_ROWS) if in_parts else [frame]:
            stored.append(table, convert(part))
