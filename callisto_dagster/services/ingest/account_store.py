"""Writes one warehouse account's rows into the raw tables: the store's side of `AccountTables`."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

import polars as pl

from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.services.ingest.schema_history import record_schemas, retract_schemas
from callisto_dagster.store.frames import to_frame
from callisto_dagster.store.store import Store

# What holds for a query of which no export says otherwise.
_QUERY_DEFAULTS = (pl.col("status").fill_null("success"), pl.col("truncated").fill_null(False))


class AccountStore:
    def __init__(self, store: Store, namespace: str, *, reread: bool = False) -> None:
        """With `reread`, the files were read before, so different columns are a correction, not a change."""
        self._reread = reread
        self._store = store
        self._namespace = namespace
        self._ours = pl.col("namespace") == namespace
        self.facts: Counter[str] = Counter()

    def scan(self, table: Table[Any]) -> pl.LazyFrame:
        return self._store.scan(table).filter(self._ours)

    def put_tables(self, rows: pl.DataFrame, whole: bool) -> pl.Expr:
        self.put(raw.TABLES, self._with_write_times(rows), pl.lit(False))
        dropped = rows.filter(pl.col("dropped_at").is_not_null())["name"]
        if whole:
            vanished = (
                self.scan(raw.TABLES).filter(pl.col("dropped_at").is_null(), ~_named(rows["name"])).collect()
            )
            # A renamed table shows only by its absence. If its whole database is absent, a grant may be lost.
            database = pl.col("name").str.extract(r'^("(?:[^"]|"")*"|[^.]*)')
            dropped_now = vanished.filter(database.is_in(rows.select(database).to_series().implode()))
            self._store.upsert(raw.TABLES, dropped_now.with_columns(dropped_at=datetime.now(UTC)))
            # Includes tables marked earlier, in case that run was killed before it removed their columns.
            gone = self.scan(raw.TABLES).filter(pl.col("dropped_at").is_not_null())
            dropped = gone.select("name").collect()["name"]
        return _named(dropped)

    def _with_write_times(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Upkeep moves LAST_ALTERED too, so from the second read on only a new row count makes it a write."""
        compared = ("table_id", "row_count", "written_at", "write_seen")
        stored = self.scan(raw.TABLES).filter(pl.col("write_seen").is_not_null()).select("name", *compared)
        both = rows.join(stored.collect(), on="name", how="left", suffix=" before", maintain_order="left")
        replaced = (pl.col("table_id") != pl.col("table_id before")).fill_null(False)
        written = replaced | (pl.col("row_count") != pl.col("row_count before"))
        return both.with_columns(
            written_at=pl.when(written)
            .then("altered_at")
            .when(~written)
            .then("written_at before")
            .otherwise("written_at"),
            write_seen=(written | pl.col("write_seen before")).fill_null(False),
        )

    def put_columns(self, rows: pl.DataFrame, stale: pl.Expr) -> None:
        self.put(raw.COLUMNS, rows, stale)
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
            self.facts["schema changes"] += changed

    def put(self, table: Table[Any], rows: pl.DataFrame, stale: pl.Expr) -> None:
        offered = self._shaped(table, rows)
        kept = (
            self.scan(table)
            .filter(~stale)
            .collect()
            .join(offered, on=table.key, how="anti", nulls_equal=True)
        )
        self._store.replace(table, pl.concat([kept, offered]).sort(table.key), self._ours)
        if offered.height:
            self.facts[_called(table)] += offered.height

    def append(self, table: Table[Any], rows: pl.DataFrame) -> None:
        if rows.is_empty():
            self.facts[f"new {_called(table)}"] += 0
            return
        offered = self._shaped(table, rows.with_columns(batch=0)).drop("batch")
        before = self._stored_as(table, offered)
        both = offered.join(before, on=table.key, how="left", suffix=" before", maintain_order="left")
        values = [name for name in offered.columns if name not in table.key]
        merged = both.select(*table.key, *(pl.coalesce(name, f"{name} before") for name in values))
        if table is raw.QUERIES:
            merged = merged.with_columns(_QUERY_DEFAULTS)
        new = merged.filter(~merged.hash_rows().is_in(before.select(merged.columns).hash_rows().implode()))
        last_batch = self._store.scan(table).select(pl.col("batch").max()).collect().item() or 0
        self.facts[f"new {_called(table)}"] += self._store.upsert(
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


def _named(names: pl.Series) -> pl.Expr:
    return pl.col("name").is_in(names.drop_nulls().implode())


def _called(table: Table[Any]) -> str:
    return table.name.removeprefix("raw_snowflake_").replace("_", " ")
