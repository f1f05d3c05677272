"""Reads what has changed among a live account's objects. If a view cannot be read, the others still are."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

import polars as pl

from callisto_dagster.model.config.sources import SnowflakeAccount
from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.sources.warehouses.snowflake import information_schema, live, objects, views
from callisto_dagster.sources.warehouses.snowflake.cells import empty_frame
from callisto_dagster.sources.warehouses.snowflake.gaps import GapLog
from callisto_dagster.sources.warehouses.snowflake.session import Refused, SnowflakeSession
from callisto_dagster.sources.warehouses.snowflake.usage_view import UsageView
from callisto_dagster.sources.warehouses.snowflake.writing import put_objects
from callisto_dagster.sources.warehouses.warehouse import AccountTables, ReadState

# Columns can change with no DDL, as by schema evolution, so all are read again after this long.
ALL_COLUMNS_EVERY = timedelta(days=1)
# With more changed tables than this, all columns are read.
MOST_CHANGED_TABLES = 2_000

# These are by far the slowest to scan, so TABLES says which of their rows to ask for.
_BY_TABLE = (views.COLUMNS, views.VIEWS)
_ALL_COLUMNS = "all columns"


class ObjectRead:
    def __init__(
        self,
        account: SnowflakeAccount,
        session: SnowflakeSession,
        stored: AccountTables,
        state: ReadState,
        log: GapLog,
        now: datetime,
    ) -> None:
        self._session, self._stored, self._state, self._log, self._now = session, stored, state, log, now
        self._databases = live.stored_names(account.databases)
        last = state.read_at.get(views.TABLES.name)
        self._since = last - views.TABLES.overlap if last else now - timedelta(days=account.history_days)
        self._frames: dict[UsageView, pl.DataFrame] = {}
        # The views whose frames hold all their rows.
        self._whole: set[UsageView] = set()
        self._digests: dict[str, str] = {}

    def run(self, save: Callable[[], None]) -> None:
        state = self._state
        self._read(views.TABLES)
        changed = self._changed_tables()
        if changed != []:
            for view in _BY_TABLE:
                self._read(view, changed)
        self._read_small_views()
        for view in views.SHOWN:
            with self._log.trying(view):
                self._frames[view] = self._shown(view)
                self._whole.add(view)
        # Until the rows are stored, a kill must not leave marks that say they are.
        all_columns_at, state.digests = state.read_at.pop(_ALL_COLUMNS, None), {}
        save()
        put_objects(self._stored, self._frames, self._whole)
        state.digests = self._digests
        if views.TABLES in self._whole:
            state.read_at[views.TABLES.name] = self._now
        if self._whole.issuperset(_BY_TABLE):
            state.read_at[_ALL_COLUMNS] = self._now
        elif all_columns_at and (changed == [] or (changed and self._frames.keys() >= set(_BY_TABLE))):
            state.read_at[_ALL_COLUMNS] = all_columns_at

    def _read(self, view: UsageView, table_ids: list[int] | None = None) -> None:
        with self._log.trying(view):
            try:
                frame = live.read_objects(self._session, view, self._databases, self._since, table_ids)
            except Refused as error:
                self._frames[view] = self._from_information_schema(view, error)
                return
            self._frames[view] = frame
            # No tables at all means that we cannot see them, which must not empty the catalog.
            if table_ids is None and (frame.height or view not in views.ESSENTIAL):
                self._whole.add(view)

    def _changed_tables(self) -> list[int] | None:
        """The ids of the tables whose columns or SQL may have changed. None asks for all."""
        last = self._state.read_at.get(_ALL_COLUMNS)
        if views.TABLES not in self._whole or not last or self._now - last >= ALL_COLUMNS_EVERY:
            return None
        listed = objects.tables(self._frames[views.TABLES]).filter(pl.col("dropped_at").is_null())
        before = self._stored.scan(raw.TABLES).filter(pl.col("dropped_at").is_null())
        before = before.select("name", id_before="table_id", ddl_before="ddl_at")
        defined_at = pl.max_horizontal(pl.coalesce("ddl_at", "altered_at"), "created_at")
        changed = listed.join(before.collect(), on="name", how="left").filter(
            # A renamed or swapped schema moves its tables without any DDL on them.
            pl.col("table_id").ne_missing(pl.col("id_before"))
            | pl.col("ddl_at").ne_missing(pl.col("ddl_before"))
            # The views lag separately, so COLUMNS may not have shown a recent change last time.
            | (defined_at >= self._since).fill_null(True)
        )["table_id"]
        return None if changed.has_nulls() or changed.len() > MOST_CHANGED_TABLES else sorted(changed)

    def _read_small_views(self) -> None:
        """Reads each view whose hash has changed. Hashes come first, so a later change shows next time."""
        small = [view for view in views.OBJECTS if view not in (views.TABLES, *_BY_TABLE)]
        digests: dict[str, str] = {}
        readable = [view for view in small if view.name in self._state.digests] or small
        # One missing grant fails the statement for all, and each is then asked for by itself.
        with suppress(Refused):
            digests = live.digests(self._session, readable, self._databases)
        for view in small:
            if view.name not in digests:
                with suppress(Refused):
                    digests |= live.digests(self._session, [view], self._databases)
            digest = digests.get(view.name)
            is_same = digest is not None and digest == self._state.digests.get(view.name)
            if not is_same:
                self._read(view)
            if digest is not None and (is_same or view in self._whole):
                self._digests[view.name] = digest

    def _from_information_schema(self, view: UsageView, refusal: Refused) -> pl.DataFrame:
        if not (refusal.denied and view in information_schema.OBJECTS):
            raise refusal
        frames, closed = [], []
        for database in self._databases or information_schema.databases(self._session):
            try:
                frames.append(information_schema.read_objects(self._session, view, database))
            except Refused as error:
                if not error.denied:
                    raise
                closed.append(database)
        if not frames:
            raise refusal
        unread = f", as is all of {', '.join(closed)}" if closed else ""
        self._log.add(view, f"comes from INFORMATION_SCHEMA, so {information_schema.cost_of(view)}{unread}")
        return pl.concat(frames)

    def _shown(self, view: UsageView) -> pl.DataFrame:
        """SHOW leaves out what the role may not see, so tables are counted against those of TABLES."""
        listed = self._frames.get(views.TABLES)
        if listed is None or view not in (views.DYNAMIC_TABLES, views.EXTERNAL_TABLES):
            return live.show(self._session, view, self._databases)
        kind = view.name.removesuffix("s")
        expected = objects.tables(listed).filter(pl.col("dropped_at").is_null(), kind=kind)
        if expected.is_empty():
            return empty_frame(view)
        frame = live.show(self._session, view, self._databases)
        seen = frame.drop_nulls(view.optional.split()[0]).select(objects.NAME)
        if hidden := expected.join(seen, on="name", how="anti").height:
            shown = f"shows {expected.height - hidden:,} of {expected.height:,}"
            self._log.add(view, f"{shown}; hidden {view.cost}")
        return frame
