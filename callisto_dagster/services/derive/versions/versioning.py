"""Gives every execution its job, environment and version, and writes the versions and variants.

Most new executions only carry on their job's latest version. Any other job that changed is replayed.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

import polars as pl

from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.reports import PULL_REQUESTS
from callisto_dagster.model.tables.runtime import COMMITS, FOLDED_RUNS, JOB_VARIANTS, JOB_VERSIONS
from callisto_dagster.model.tables.snowflake import QUERIES
from callisto_dagster.model.tables.summaries import JOB_CHECKPOINTS, JOB_PLACEMENTS, VERSION_ARRIVALS
from callisto_dagster.runtime.executions.jobs import (
    IN_PRODUCTION,
    JOB,
    PLACED_JOB,
    VERSION,
    place_jobs,
    placed,
    pull_heads,
    with_previews,
)
from callisto_dagster.runtime.versions import summaries
from callisto_dagster.runtime.versions.checkpoints import carry_on
from callisto_dagster.runtime.versions.origins import (
    CodeHistory,
    arrivals_of,
    with_origins,
    without_unrelated_commits,
)
from callisto_dagster.services.derive.summary import SummaryTable
from callisto_dagster.services.derive.versions import executions, variants
from callisto_dagster.services.derive.versions.changes import VersionChanges, deciding, read_changes
from callisto_dagster.store.changes import Since
from callisto_dagster.store.frames import empty_frame, to_frame
from callisto_dagster.store.store import Store

_NO_PRODUCTION = (
    "Every run so far looks like a preview or a development run, and only production feeds the graph. "
    'If that is wrong, add an `[[environments.rules]]` entry with `environment = "production"`.'
)
_REPORTED = SummaryTable(JOB_PLACEMENTS, "executions", greatest=("started_at",))
# Jobs are replayed in groups of about this many executions, which bounds the memory that it takes.
_EXECUTIONS_AT_ONCE = 200_000


class _Versioned(NamedTuple):
    """What is known of some jobs. The variants are without their details."""

    checkpoints: pl.DataFrame
    versions: pl.DataFrame
    arrivals: pl.DataFrame
    variants: pl.DataFrame
    # Of the executions that were given a version just now.
    assignments: pl.DataFrame


def write_versions(store: Store, since: Since | None, cursor: str | None) -> Outcome:
    """The cursor is the time at which Snowflake's history ended."""
    return _Versioning(store, since).write(datetime.fromisoformat(cursor) if cursor else None)


class _Versioning:
    def __init__(self, store: Store, since: Since | None) -> None:
        pulls = store.rows(PULL_REQUESTS)
        self._store, self._heads = store, pull_heads(pulls)
        self._code = CodeHistory(store.rows(COMMITS), pulls)
        self._changes = read_changes(store, since, self._heads) if since else None
        self._old_placements, self._old_checkpoints = (
            self._stored(JOB_PLACEMENTS),
            self._stored(JOB_CHECKPOINTS),
        )
        self._old_variants = self._stored(JOB_VARIANTS)
        self._placements = place_jobs(self._reported_jobs())

    def write(self, history_ended_at: datetime | None) -> Outcome:
        store, changes = self._store, self._changes
        if changes:
            kept, replayed = self._carry_on(changes)
            parts = [kept, *(self._replay(replayed) if replayed.height else ())]
        else:
            replayed = self._placements.select(PLACED_JOB).unique()
            parts = list(self._replay(replayed))
        found = _Versioned(
            *(pl.concat(frames, how="vertical_relaxed") for frames in zip(*parts, strict=True))
        )
        history_ends_at = history_ended_at
        if changes is None or changes.query_ids.len():
            history_ends_at = (
                store.scan(QUERIES).select(pl.coalesce("ended_at", "started_at").max()).collect().item()
            )
        self._write_executions(found, replayed, history_ended_at, history_ends_at)
        self._write_variants(found)
        store.replace(JOB_VERSIONS, found.versions)
        store.replace(VERSION_ARRIVALS, found.arrivals)
        store.replace(JOB_CHECKPOINTS, found.checkpoints)
        store.replace(JOB_PLACEMENTS, self._placements)
        facts = {"executions": int(self._placements["executions"].sum()), "versions": found.versions.height}
        no_production = found.versions.height and found.versions.filter(IN_PRODUCTION).is_empty()
        return Outcome(
            facts | {"jobs replayed": replayed.height},
            notes=[_NO_PRODUCTION] if no_production else [],
            cursor=history_ends_at.isoformat() if history_ends_at else "",
        )

    def _stored(self, table: Table[Any]) -> pl.DataFrame:
        return self._store.frame(table) if self._changes else empty_frame(table)

    def _reported_jobs(self) -> pl.DataFrame:
        def reported(rows: pl.LazyFrame) -> pl.LazyFrame:
            return with_previews(rows, self._heads).with_columns(executions=1)

        def everything() -> pl.LazyFrame:
            return reported(self._store.scan(FOLDED_RUNS))

        if not (changes := self._changes) or changes.reviewed_jobs.height:
            return _REPORTED.of(everything())
        gone, new = reported(changes.gone.lazy()), reported(changes.new.lazy())
        return _REPORTED.updated(self._old_placements, gone, new, everything)

    def _placed(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return placed(with_previews(rows, self._heads), self._placements)

    def _carry_on(self, changes: VersionChanges) -> tuple[_Versioned, pl.DataFrame]:
        """What holds for the jobs that need no replay, and the names of the others."""
        new = without_unrelated_commits(self._placed(changes.new.lazy()).collect(), self._code)
        replayed = self._unsettled_jobs(changes)
        checkpoints = self._with_history_found(changes).join(replayed, on=JOB, how="anti")
        latest = self._old_placements.group_by(PLACED_JOB).agg(latest_at=pl.max("started_at"))
        carried, checkpoints = carry_on(new, checkpoints, latest)
        replayed = pl.concat([replayed, new.join(carried, on=JOB, how="anti").select(JOB)]).unique()
        checkpoints, versions, arrivals, counted = (
            rows.join(replayed, on=JOB, how="anti")
            for rows in (
                checkpoints,
                self._stored(JOB_VERSIONS),
                self._stored(VERSION_ARRIVALS),
                self._old_variants.filter(pl.col("origin") != "job_event"),
            )
        )
        versions = summaries.versions_after(versions, carried)
        if changes.has_commits or changes.has_pulls:
            versions = with_origins(versions, arrivals, self._code)
        counted = summaries.variants_after(counted, summaries.job_variants(carried, versions))
        return _Versioned(checkpoints, versions, arrivals, counted, _assignments(carried, versions)), replayed

    def _with_history_found(self, changes: VersionChanges) -> pl.DataFrame:
        found = self._placed(changes.added.lazy().filter("in_history")).select(*JOB, "in_history")
        return self._old_checkpoints.update(found.unique().collect(), on=JOB)

    def _unsettled_jobs(self, changes: VersionChanges) -> pl.DataFrame:
        """The jobs whose earlier executions have gone, moved to another job, or may get other versions."""
        old, new = self._old_placements, self._placements
        moved = old.join(new, on=JOB_PLACEMENTS.key, nulls_equal=True).filter(
            pl.any_horizontal(
                pl.col(name) != pl.col(f"{name}_right") for name in old.columns if "placed" in name
            )
        )
        reported = pl.concat(rows.select(JOB) for rows in (changes.gone, changes.reviewed_jobs, moved))
        jobs = (
            pl.concat([old, to_frame(JOB_PLACEMENTS, new)])
            .join(reported, on=JOB, how="semi")
            .select(PLACED_JOB)
        )
        by_commit = self._old_checkpoints.filter(pl.col("by_commit") & changes.has_commits).select(JOB)
        return pl.concat([jobs, by_commit]).unique()

    def _replay(self, jobs: pl.DataFrame) -> Iterator[_Versioned]:
        placements = self._placements.join(
            jobs, left_on=["placed_namespace", "placed_name"], right_on=JOB, how="semi"
        )
        count = int(placements["executions"].sum()) // _EXECUTIONS_AT_ONCE + 1
        for number in range(count):
            group = placements.filter(pl.col("placed_name").hash() % count == number)
            named = self._store.scan(FOLDED_RUNS).filter(
                pl.col("job_name").is_in(group["job_name"].implode())
            )
            own = self._placed(deciding(named)).join(group.lazy().select(PLACED_JOB), on=JOB, how="semi")
            found, checkpoints = summaries.with_versions(without_unrelated_commits(own.collect(), self._code))
            versions = summaries.job_versions(found)
            arrivals = to_frame(VERSION_ARRIVALS, arrivals_of(found, versions))
            versions = to_frame(JOB_VERSIONS, with_origins(versions, arrivals, self._code))
            counted = summaries.job_variants(found, versions)
            yield _Versioned(checkpoints, versions, arrivals, counted, _assignments(found, versions))

    def _write_executions(
        self, found: _Versioned, replayed: pl.DataFrame, ended_at: datetime | None, ends_at: datetime | None
    ) -> None:
        """Snowflake's history ended at one time when this last ran, and ends at another now."""
        store, assigned = self._store, found.assignments
        if changes := self._changes:
            changed = changes.added.select("execution_id", "started_at")
            found_before, found_now = (
                rows.filter("in_history").select(JOB).sort(JOB)
                for rows in (self._old_checkpoints, found.checkpoints)
            )
            ends = list(filter(None, (ended_at, ends_at)))
            if ends and not (ended_at == ends_at and found_before.equals(found_now)):
                changed = pl.concat([changed, executions.awaiting_history(store, min(ends))])
            assigned = executions.to_write(store, assigned, replayed, changed)
        executions.write_executions(store, assigned, changes, found.checkpoints, ends_at)

    def _write_variants(self, found: _Versioned) -> None:
        store, changes, stored = self._store, self._changes, self._old_variants
        starts, reusable = found.assignments.select("execution_id", "started_at"), stored
        if changes:
            starts = pl.concat([starts, changes.remeasured.select(starts.columns)])
            reusable = stored.join(changes.added, on="execution_id", how="anti")
            reusable = variants.with_queries_reread(store, reusable, changes.query_ids)
        declared = variants.declared(store, stored, changes.declared_names if changes else None)
        store.replace(
            JOB_VARIANTS,
            pl.concat([variants.with_details(store, found.variants, reusable, starts), declared]),
        )


def _assignments(found: pl.DataFrame, versions: pl.DataFrame) -> pl.DataFrame:
    return executions.assignments(found.join(versions.select(*VERSION, "version"), on=VERSION))
