"""One refresh of a live Snowflake account. If a view cannot be read, the others still are."""

from datetime import timedelta
from typing import Any

import polars as pl

from callisto_dagster.model.config.sources import SnowflakeAccount
from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.sources.warehouses.snowflake import information_schema, live, views
from callisto_dagster.sources.warehouses.snowflake.cells import empty_frame
from callisto_dagster.sources.warehouses.snowflake.gaps import GapLog
from callisto_dagster.sources.warehouses.snowflake.grants import remedy_for_hidden
from callisto_dagster.sources.warehouses.snowflake.hidden import hidden_rows
from callisto_dagster.sources.warehouses.snowflake.object_read import ObjectRead
from callisto_dagster.sources.warehouses.snowflake.session import Refused, SnowflakeSession
from callisto_dagster.sources.warehouses.snowflake.usage_view import MARGIN, UsageView
from callisto_dagster.sources.warehouses.snowflake.windows import HistoryWindow, plan_windows, read_window
from callisto_dagster.sources.warehouses.snowflake.writing import put_history
from callisto_dagster.sources.warehouses.warehouse import ReadJob

OPERATOR_STATS_KEPT = timedelta(days=14) - MARGIN
# A history that is further behind than this, beyond its usual overlap, is read by windows.
_FAR_BEHIND = timedelta(hours=6)
_OBJECTS, _RECENT_QUERIES = "objects", "information_schema"


class LiveRead:
    def __init__(self, account: SnowflakeAccount, session: SnowflakeSession, job: ReadJob) -> None:
        self.log = GapLog(account, job.progress)
        self._account, self._session = account, session
        self._stored, self._state, self._now = job.tables, job.state, job.now
        self._save, self._progress = job.save, job.progress
        self._oldest = job.now - timedelta(days=account.history_days)

    def run(self) -> None:
        self._read_objects()
        for view in views.HISTORIES:
            with self.log.trying(view):
                self._read_history(view)
        self._check_access_history()
        self._read_operator_stats()
        unread = {gap.partition(" ")[0] for gap in self.log.gaps}
        for view, words in hidden_rows(self._stored):
            if view.title not in unread:
                self.log.add(view, words, remedy_for_hidden(view, self._account))

    def _has(self, table: Table[Any], *where: pl.Expr) -> bool:
        return bool(
            self._stored.scan(table).filter(True, *where).select("namespace").head(1).collect().height
        )

    def _read_objects(self) -> None:
        state = self._state
        last = state.read_at.get(_OBJECTS)
        interval = timedelta(minutes=self._account.objects_interval_minutes)
        if last and last <= self._now < last + interval:
            self.log.gaps += state.object_gaps
            return
        state.aliases = live.account_names(self._session)
        ObjectRead(self._account, self._session, self._stored, state, self.log, self._now).run(self._save)
        state.object_gaps = list(self.log.gaps)
        if not self.log.problems:
            state.read_at[_OBJECTS] = self._now
        self._save()

    def _read_history(self, view: UsageView) -> None:
        try:
            for window in self._windows(view):
                self._progress(f"{self._account.namespace}: {view.title} from {window.start:%Y-%m-%d %H:%M}")
                for frame in read_window(self._session, view, window):
                    put_history(self._stored, view, frame)
                self._keep_place(view, window)
        except Refused as error:
            if not (error.denied and view is views.QUERY_HISTORY):
                raise
            self._read_recent_queries(error)

    def _windows(self, view: UsageView) -> list[HistoryWindow]:
        since = self._state.complete_until.get(view.name, self._oldest)
        if view is views.ACCESS_HISTORY and (last := self._state.read_at.get(view.name)):
            # Its rows are dated by their query's start, but arrive after the query's end.
            recent = self._stored.scan(raw.QUERIES).filter(pl.col("ended_at") >= last - view.overlap)
            since = min(since, recent.select(pl.min("started_at")).collect().item() or since)
        if self._now - since > view.overlap + _FAR_BEHIND:
            return plan_windows(self._session, view, since)
        return [HistoryWindow(since, None)]

    def _keep_place(self, view: UsageView, window: HistoryWindow) -> None:
        settled = self._now - view.overlap
        self._state.complete_until[view.name] = min(window.end or settled, settled)
        self._state.read_at[view.name] = self._now
        if window.end and window.end < settled:
            # A long read that is getting somewhere may go on at once, however often it is interrupted.
            self._state.failures = 1
        self._save()

    def _read_recent_queries(self, refusal: Refused) -> None:
        databases = live.stored_names(self._account.databases) or information_schema.databases(self._session)
        if not databases:
            raise refusal
        # This has its own place, so that the full history is read once it is granted.
        since = self._state.complete_until.get(_RECENT_QUERIES, self._oldest)
        for frame in information_schema.read_queries(self._session, databases[0], since, self._now):
            put_history(self._stored, views.QUERY_HISTORY, frame)
        self._state.complete_until[_RECENT_QUERIES] = self._now - MARGIN
        cost = information_schema.cost_of(views.QUERY_HISTORY)
        self.log.add(views.QUERY_HISTORY, f"comes from INFORMATION_SCHEMA, so {cost}")

    def _check_access_history(self) -> None:
        """Standard Edition may answer with no rows instead of an error."""
        view = views.ACCESS_HISTORY
        if self._state.read_at.get(view.name) != self._now or self._has(raw.ACCESSES):
            return
        if self._has(raw.QUERIES, pl.col("ended_at") < self._now - view.lag, pl.col("bytes_scanned") > 0):
            self.log.gaps.append(f"{view.title} is empty, as on Standard Edition, so {view.cost}.")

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
                        self.log.fail(view, error)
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
            self.log.add(view, f"was refused for every query, so {view.cost}")
        elif closed:
            self.log.add(
                view, f"cannot be read on {', '.join(sorted(map(str, closed)))}, so {view.cost} there"
            )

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
