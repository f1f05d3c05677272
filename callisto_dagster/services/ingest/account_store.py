"""Writes what was read of one Snowflake account into the raw tables."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime
from typing import Any

import polars as pl

from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.services.ingest.schema_history import record_schemas, retract_schemas
from callisto_dagster.sources.warehouses.snowflake import access, history, objects, views
from callisto_dagster.sources.warehouses.snowflake.cells import empty_frame
from callisto_dagster.sources.warehouses.snowflake.views import UsageView
from callisto_dagster.store.frames import to_frame
from callisto_dagster.store.store import Store

_PART_ROWS = 50_000

_Convert = Callable[[pl.DataFrame], pl.DataFrame]

# Each with the name of the object that a row of the view is about, be it live or dropped.
_PLAIN_OBJECTS: dict[UsageView, tuple[Table[Any], _Convert, pl.Expr]] = {
    views.STAGES: (raw.STAGES, objects.stages, objects.STAGE_NAME),
    views.PIPES: (raw.PIPES, objects.pipes, objects.PIPE_NAME),
    views.EXTERNAL_TABLES: (raw.EXTERNAL_TABLES, objects.external_tables, objects.NAME),
    views.TAG_REFERENCES: (raw.TAGS, objects.tags, objects.TAGGED_NAME),
}
_HISTORIES: dict[UsageView, tuple[Table[Any], _Convert]] = {
    views.QUERY_HISTORY: (raw.QUERIES, history.queries),
    views.ACCESS_HISTORY: (raw.ACCESSES, access.accesses),
    views.QUERY_ATTRIBUTION_HISTORY: (raw.CREDITS, history.credits),
    views.COPY_HISTORY: (raw.LOADS, history.loads),
    views.SESSIONS: (raw.SESSIONS, history.sessions),
    views.OPERATOR_STATS: (raw.SCANS, history.scans),
}


class AccountStore:
    def __init__(self, store: Store, namespace: str, facts: Counter[str], *, reread: bool = False) -> None:
        """With `reread`, the columns come from files that were read before, so a difference is no change."""
        self._reread = reread
        self._store = store
        self._namespace = namespace
        self._ours = pl.col("namespace") == namespace
        self._facts = facts

    def scan(self, table: Table[Any]) -> pl.LazyFrame:
        return self._store.scan(table).filter(self._ours)

    def has(self, table: Table[Any], *where: pl.Expr) -> bool:
        return not self.scan(table).filter(True, *where).select("namespace").head(1).collect().is_empty()

    def put_objects(self, frames: Mapping[UsageView, pl.DataFrame], whole: Collection[UsageView]) -> None:
        """A view that was read `whole` replaces all that was stored; any other, only what it names."""
        listed = frames.get(views.TABLES)
        dropped = pl.lit(False) if listed is None else self._put_tables(listed, views.TABLES in whole)

        def scope(view: UsageView, name: pl.Expr = objects.NAME) -> pl.Expr:
            if view not in frames or view in whole:
                return pl.lit(view in frames)
            return _among("name", frames[view].select(name).to_series())

        def given(view: UsageView) -> pl.DataFrame:
            return frames.get(view, empty_frame(view))

        self._put_columns(objects.columns(given(views.COLUMNS), listed), scope(views.COLUMNS) | dropped)
        definitions = [
            objects.views(given(views.VIEWS), listed),
            objects.dynamic_tables(given(views.DYNAMIC_TABLES)),
        ]
        stale = pl.when("dynamic").then(scope(views.DYNAMIC_TABLES)).otherwise(scope(views.VIEWS))
        self._put(raw.VIEWS, pl.concat(definitions), stale | dropped)
        edges = objects.dependencies(given(views.OBJECT_DEPENDENCIES))
        self._put(
            raw.DEPENDENCIES,
            edges,
            _among("downstream", edges["downstream"]) | (views.OBJECT_DEPENDENCIES in whole),
        )
        for view, (table, convert, name) in _PLAIN_OBJECTS.items():
            self._put(table, convert(given(view)), scope(view, name))

    def put_history(self, view: UsageView, frame: pl.DataFrame) -> None:
        if view is views.TABLE_QUERY_PRUNING_HISTORY:
            known = self.scan(raw.SCANS).select("query_id").collect()
            rows = history.scans_from_pruning(frame, self.scan(raw.QUERIES))
            self._append(raw.SCANS, rows.join(known, on="query_id", how="anti"))
        elif view in _HISTORIES:
            table, convert = _HISTORIES[view]
            # In parts, to bound memory; in the other views, one query may have several rows.
            in_parts = view is views.QUERY_HISTORY and frame.height > _PART_ROWS
            for part in frame.iter_slices(_PART_ROWS) if in_parts else [frame]:
                self._append(table, convert(part))

    def _put_tables(self, listed: pl.DataFrame, whole: bool) -> pl.Expr:
        """Returns which names are now dropped. A renamed table shows only by its absence."""
        rows = objects.tables(listed)
        self._put(raw.TABLES, rows, pl.lit(False))
        dropped = rows.filter(pl.col("dropped_at").is_not_null())["name"]
        if whole:
            vanished = (
                self.scan(raw.TABLES)
                .filter(pl.col("dropped_at").is_null(), ~_among("name", rows["name"]))
                .collect()
            )
            # Only in a database that is still listed: another may just have gone out of sight.
            database = pl.col("name").str.extract(r'^("(?:[^"]|"")*"|[^.]*)')
            in_sight = vanished.filter(database.is_in(rows.select(database).to_series().implode()))
            self._store.upsert(raw.TABLES, in_sight.with_columns(dropped_at=datetime.now(UTC)))
            # Also those that were marked earlier, by a run that may have been killed at this point.
            gone = self.scan(raw.TABLES).filter(pl.col("dropped_at").is_not_null())
            dropped = gone.select("name").collect()["name"]
        return _among("name", dropped)

    def _put_columns(self, rows: pl.DataFrame, stale: pl.Expr) -> None:
        self._put(raw.COLUMNS, rows, stale)
        schemas = rows.group_by("name").agg(columns=pl.struct(name="column", type="type").sort_by("position"))
        changes = self.scan(raw.TABLES).select(
            "name", changed_at=pl.max_horizontal("ddl_at", "created_at"), changed_by="ddl_by"
        )
        dated = schemas.join(changes.collect(), on="name", how="left").with_columns(
            namespace=pl.lit(self._namespace)
        )
        if self._reread:
            retract_schemas(self._store, raw.SCHEMA_HISTORY, dated)
        if changed := record_schemas(self._store, raw.SCHEMA_HISTORY, dated):
            self._facts["schema changes"] += changed

    def _put(self, table: Table[Any], rows: pl.DataFrame, stale: pl.Expr) -> None:
        """Stores the rows in place of those with their keys, and of those that are `stale`."""
        offered = self._shaped(table, rows)
        kept = (
            self.scan(table)
            .filter(~stale)
            .collect()
            .join(offered, on=table.key, how="anti", nulls_equal=True)
        )
        self._store.replace(table, pl.concat([kept, offered]).sort(table.key), self._ours)
        if offered.height:
            self._facts[_called(table)] += offered.height

    def _append(self, table: Table[Any], rows: pl.DataFrame) -> None:
        """Only rows that are new or different join the next batch. A narrower export erases no value."""
        offered = self._shaped(table, rows.with_columns(batch=0)).drop("batch")
        before = self._stored_as(table, offered)
        both = offered.join(before, on=table.key, how="left", suffix=" before", maintain_order="left")
        values = [name for name in offered.columns if name not in table.key]
        merged = both.select(*table.key, *(pl.coalesce(name, f"{name} before") for name in values))
        if table is raw.QUERIES:
            merged = merged.with_columns(history.QUERY_DEFAULTS)
        new = merged.filter(~merged.hash_rows().is_in(before.select(merged.columns).hash_rows().implode()))
        last_batch = self._store.scan(table).select(pl.col("batch").max()).collect().item() or 0
        self._facts[f"new {_called(table)}"] += self._store.upsert(
            table, new.with_columns(batch=last_batch + 1)
        )

    def _stored_as(self, table: Table[Any], offered: pl.DataFrame) -> pl.DataFrame:
        """The stored rows with these keys. Their batches are found first, so that older files stay unread."""
        keys = offered.lazy().select(table.key)
        met = self.scan(table).select(*table.key, "batch").join(keys, on=table.key, how="semi").collect()
        recent = self.scan(table).filter(pl.col("batch") >= met["batch"].min() if met.height else False)
        return recent.drop("batch").join(keys, on=table.key, how="semi").collect()

    def _shaped(self, table: Table[Any], rows: pl.DataFrame) -> pl.DataFrame:
        shaped = to_frame(table, rows.with_columns(namespace=pl.lit(self._namespace)))
        return shaped.unique(table.key, keep="last", maintain_order=True)


def _among(column: str, names: pl.Series) -> pl.Expr:
    return pl.col(column).is_in(names.drop_nulls().implode())


def _called(table: Table[Any]) -> str:
    return table.name.removeprefix("raw_snowflake_").replace("_", " ")
