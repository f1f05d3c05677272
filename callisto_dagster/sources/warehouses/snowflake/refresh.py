"""One refresh of a live Snowflake account. If a view cannot be read, the others still are."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import polars as pl

from callisto_dagster.model.config.sources import SnowflakeAccount
from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.sources.warehouses.snowflake import information_schema, live, objects, views
from callisto_dagster.sources.warehouses.snowflake.cells import empty_frame
from callisto_dagster.sources.warehouses.snowflake.grants import remedy
from callisto_dagster.sources.warehouses.snowflake.session import Refused, SnowflakeSession
from callisto_dagster.sources.warehouses.snowflake.views import UsageView
from callisto_dagster.sources.warehouses.snowflake.writing import put_history, put_objects
from callisto_dagster.sources.warehouses.warehouse import AccountTables

# Each read goes back this much further than the view's documented lag, in case a clock is off.
MARGIN = timedelta(hours=1)
OPERATOR_STATS_KEPT = timedelta(days=14) - MARGIN


class LiveRead:
    def __init__(
        self,
        account: SnowflakeAccount,
        session: SnowflakeSession,
        stored: AccountTables,
        read_at: dict[str, datetime],
        progress: Callable[[str], None],
    ) -> None:
        self.gaps: list[str] = []
        self.problems: list[str] = []
        self._progress = progress
        self._account = account
        self._session = session
        self._read_at = read_at
        self._stored = stored
        self._databases = live.stored_names(account.databases)
        self._now = datetime.now(UTC)

    def run(self) -> None:
        self._read_objects()
        for view in views.HISTORIES:
            with self._trying(view):
                self._read_history(view)
        self._check_access_history()
        self._read_operator_stats()

    @contextmanager
    def _trying(self, view: UsageView) -> Iterator[None]:
        """Records a missing grant as a gap. It is also a problem if the view is essential."""
        self._progress(f"{self._account.namespace}: {view.title}")
        try:
            yield
        except Refused as error:
            if not error.denied:
                self.problems.append(f"{error.place}: {view.title} failed: {error.problem}")
                return
            self._gap(view, f"cannot be read, so {view.cost}")
            if view in views.ESSENTIAL:
                self.problems.append(f"{error.place}: {self.gaps[-1]}")

    def _gap(self, view: UsageView, words: str) -> None:
        self.gaps.append(f"{view.title} {words}. {remedy(view, self._account)}")

    def _has(self, table: Table[Any], *where: pl.Expr) -> bool:
        return bool(
            self._stored.scan(table).filter(True, *where).select("namespace").head(1).collect().height
        )

    def _since(self, name: str, overlap: timedelta) -> datetime:
        last = self._read_at.get(name)
        return last - overlap - MARGIN if last else self._now - timedelta(days=self._account.history_days)

    def _read_objects(self) -> None:
        frames: dict[UsageView, pl.DataFrame] = {}
        whole = set()
        since = self._since(views.TABLES.name, views.TABLES.lag)
        for view in views.OBJECTS:
            with self._trying(view):
                try:
                    frames[view] = live.read_objects(self._session, view, self._databases, since)
                except Refused as error:
                    frames[view] = self._from_information_schema(view, error)
                    continue
                # No tables at all means that we cannot see them, which must not empty the catalog.
                if frames[view].height or view not in views.ESSENTIAL:
                    whole.add(view)
        for view in views.SHOWN:
            with self._trying(view):
                frames[view] = self._shown(view, frames.get(views.TABLES))
        put_objects(self._stored, frames, whole)
        if views.TABLES in whole:
            self._read_at[views.TABLES.name] = self._now

    @cached_property
    def _visible_databases(self) -> list[str]:
        return self._databases or information_schema.databases(self._session)

    def _from_information_schema(self, view: UsageView, refusal: Refused) -> pl.DataFrame:
        if not (refusal.denied and view in information_schema.OBJECTS):
            raise refusal
        frames, closed = [], []
        for database in self._visible_databases:
            try:
                frames.append(information_schema.read_objects(self._session, view, database))
            except Refused as error:
                if not error.denied:
                    raise
                closed.append(database)
        if not frames:
            raise refusal
        unread = f", as is all of {', '.join(closed)}" if closed else ""
        self._gap(view, f"comes from INFORMATION_SCHEMA, so {information_schema.cost_of(view)}{unread}")
        return pl.concat(frames)

    def _shown(self, view: UsageView, listed: pl.DataFrame | None) -> pl.DataFrame:
        """SHOW leaves out what the role may not see, so its rows are counted against those of TABLES."""
        kind = view.name.removesuffix("s")
        expected = (
            None
            if listed is None
            else objects.tables(listed).filter(pl.col("dropped_at").is_null(), kind=kind)
        )
        if expected is not None and expected.is_empty():
            return empty_frame(view)
        frame = live.show(self._session, view, self._databases)
        seen = frame.drop_nulls(view.optional.split()[0]).select(objects.NAME)
        if expected is not None and (hidden := expected.join(seen, on="name", how="anti").height):
            self._gap(view, f"shows {expected.height - hidden:,} of {expected.height:,}; hidden {view.cost}")
        return frame

    def _read_history(self, view: UsageView) -> None:
        since = self._since(view.name, view.lag + self._longest_query(view))
        try:
            for frame in live.read_history(self._session, view, since):
                put_history(self._stored, view, frame)
            self._read_at[view.name] = self._now
        except Refused as error:
            if not (error.denied and view is views.QUERY_HISTORY and self._visible_databases):
                raise
            self._read_recent_queries()

    def _longest_query(self, view: UsageView) -> timedelta:
        """How much further back to read ACCESS_HISTORY, whose late rows are dated by their query's start."""
        last = self._read_at.get(view.name)
        if view is not views.ACCESS_HISTORY or not last:
            return timedelta()
        recent = self._stored.scan(raw.QUERIES).filter(pl.col("ended_at") >= last - view.lag - MARGIN)
        return timedelta(milliseconds=recent.select(pl.col("elapsed_ms").max()).collect().item() or 0)

    def _read_recent_queries(self) -> None:
        # This has its own cursor, so that the full history is read once it is granted.
        since = self._since("information_schema", timedelta())
        for frame in information_schema.read_queries(
            self._session, self._visible_databases[0], since, self._now
        ):
            put_history(self._stored, views.QUERY_HISTORY, frame)
        self._read_at["information_schema"] = self._now
        cost = information_schema.cost_of(views.QUERY_HISTORY)
        self._gap(views.QUERY_HISTORY, f"comes from INFORMATION_SCHEMA, so {cost}")

    def _check_access_history(self) -> None:
        """Standard Edition may answer with no rows instead of an error."""
        view = views.ACCESS_HISTORY
        if self._read_at.get(view.name) != self._now or self._has(raw.ACCESSES):
            return
        if self._has(raw.QUERIES, pl.col("ended_at") < self._now - view.lag, pl.col("bytes_scanned") > 0):
            self.gaps.append(f"{view.title} is empty, as on Standard Edition, so {view.cost}.")

    def _read_operator_stats(self) -> None:
        view = views.OPERATOR_STATS
        frames, asked, closed = [empty_frame(view)], list[str](), set[str]()
        try:
            for query_id, warehouse in self._wanting_stats().iter_rows():
                if len(asked) + len(closed) >= self._account.operator_stats:
                    break
                if warehouse in closed:
                    continue
                self._progress(f"{self._account.namespace}: operator statistics, {len(asked):,} read")
                try:
                    frames.append(live.read_operator_stats(self._session, query_id))
                except Refused as error:
                    if error.passing:
                        self.problems.append(f"{error.place}: {view.title} failed: {error.problem}")
                        break
                    if error.lacks_privilege:
                        closed.add(warehouse)
                        continue
                asked.append(query_id)
        finally:
            # A row for every query that was asked about, so that none is asked about twice.
            marks = pl.DataFrame({"query_id": asked}, {"query_id": pl.String})
            put_history(self._stored, view, pl.concat([*frames, marks], how="diagonal"))
        if asked and len(frames) == 1:
            self._gap(view, f"was refused for every query, so {view.cost}")
        elif closed:
            self._gap(view, f"cannot be read on {', '.join(sorted(map(str, closed)))}, so {view.cost} there")

    def _wanting_stats(self) -> pl.DataFrame:
        """Queries that lack statistics: writes first, one of each shape before a second, newest first."""
        asked = self._stored.scan(raw.SCANS).select("query_id", asked=True)
        recent = self._stored.scan(raw.QUERIES).filter(
            pl.col("ended_at") >= self._now - OPERATOR_STATS_KEPT,
            pl.col("status") == "success",
            (pl.col("bytes_scanned") > 0) | (pl.col("query_type") == "COPY"),
        )
        queries = recent.select(
            "query_id", "warehouse", "ended_at",
            reads=pl.col("query_type") == "SELECT",
            shape=pl.coalesce("parameterized_hash", "text_id", "query_id"),
        ).join(asked, on="query_id", how="left")  # fmt: skip
        ordered = queries.sort("asked", "ended_at", descending=True, nulls_last=True)
        waiting = ordered.with_columns(turn=pl.int_range(pl.len()).over("shape")).filter(
            pl.col("asked").is_null()
        )
        return waiting.sort("reads", "turn", maintain_order=True).select("query_id", "warehouse").collect()
