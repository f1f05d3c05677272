"""Writes `executions`: the figures of folded runs, under the job and version that each was given."""

from datetime import datetime

import polars as pl

from callisto_dagster.model.tables.runtime import EXECUTIONS, FOLDED_RUNS
from callisto_dagster.runtime.executions.jobs import JOB, VERSION
from callisto_dagster.runtime.versions.summaries import HISTORY_LAG, pending
from callisto_dagster.services.derive.versions.changes import VersionChanges
from callisto_dagster.store.reader import StoreReader
from callisto_dagster.store.store import Store
from callisto_dagster.store.writes import around

_NAMES = (*VERSION, "environment", "mode")
_ASSIGNED = ("execution_id", "started_at", *_NAMES, "version", "pull_request")
# Each write makes one file, which a late event may have rewritten.
_ROWS_PER_WRITE = 100_000


def assignments(executions: pl.DataFrame) -> pl.DataFrame:
    """All that `executions` adds to `folded_runs`, small enough to be held for the whole of history."""
    return executions.select(_ASSIGNED).with_columns(pl.col(_NAMES).cast(pl.Categorical))


def awaiting_history(store: StoreReader, history_ends_at: datetime) -> pl.DataFrame:
    """The executions that may be pending while Snowflake's history ends at this time or later."""
    recent = pl.col("awaits_history") & (pl.col("last_event_at") > history_ends_at - HISTORY_LAG)
    return store.scan(FOLDED_RUNS).filter(recent).select("execution_id", "started_at").collect()


def to_write(
    store: StoreReader, assigned: pl.DataFrame, replayed: pl.DataFrame, changed: pl.DataFrame
) -> pl.DataFrame:
    """The assignments of the `changed` executions, and those in `assigned` that differ from the stored."""
    stored = store.scan(EXECUTIONS).select(_ASSIGNED)
    unassigned = changed.join(assigned, on="execution_id", how="anti")
    kept = (
        stored.filter(around(EXECUTIONS, unassigned))
        .collect()
        .join(unassigned, on="execution_id", how="semi")
    )
    if replayed.height:
        same = stored.filter(pl.col("job_name").is_in(replayed["job_name"].implode())).collect()
        same = assignments(same.join(changed, on="execution_id", how="anti"))
        assigned = assigned.join(same, on=_ASSIGNED, how="anti", nulls_equal=True)
    return pl.concat([assigned, assignments(kept)])


def write_executions(
    store: Store,
    assigned: pl.DataFrame,
    changes: VersionChanges | None,
    checkpoints: pl.DataFrame,
    history_ends_at: datetime | None,
) -> None:
    """With no `changes`, these are all the executions that there are."""
    are_new = True
    if changes:
        store.upsert(EXECUTIONS, [], changes.gone.join(changes.new, on="execution_id", how="anti"))
        unseen = changes.new.join(changes.gone, on="execution_id", how="anti")["execution_id"]
        are_new = assigned["execution_id"].is_in(unseen.implode()).all()
    elif store.files(EXECUTIONS):
        store.clear(EXECUTIONS)
    jobs = checkpoints.lazy().select(*JOB, "in_history")
    for part in assigned.sort("started_at").iter_slices(_ROWS_PER_WRITE):
        folded = store.scan(FOLDED_RUNS).filter(around(FOLDED_RUNS, part)).drop(_ASSIGNED[2:], strict=False)
        rows = folded.join(part.lazy().drop("started_at"), on="execution_id", maintain_order="left")
        rows = rows.with_columns(pl.col(_NAMES).cast(pl.String))
        if history_ends_at:
            rows = rows.join(jobs, on=JOB, maintain_order="left")
        rows = rows.with_columns(pending=pending(history_ends_at)).select(EXECUTIONS.row.__struct_fields__)
        (store.append if are_new else store.upsert)(EXECUTIONS, rows.collect())
