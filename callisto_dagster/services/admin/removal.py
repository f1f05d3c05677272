"""Removes events that were wrongly sent, with all that was derived from them."""

from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from callisto_dagster.model.admin import EventFilter, JobEvents, Removal
from callisto_dagster.model.errors import InputError, did_you_mean
from callisto_dagster.model.names import Job
from callisto_dagster.model.tables.events import (
    EVENT_FILES,
    KAFKA_OFFSETS,
    RAW_EVENTS,
    RAW_REJECTS,
    REMOVED_EVENTS,
)
from callisto_dagster.openlineage.clock import IN_FUTURE
from callisto_dagster.services.admin.retention import among_events
from callisto_dagster.services.derive.refresh import forget_derived_steps, take_snapshot
from callisto_dagster.services.workspace import Workspace

_IDS_PER_DELETE = 50_000
_JOB = ("job_namespace", "job_name")


def remove_events(workspace: Workspace, selection: EventFilter, *, confirmed: bool) -> Removal:
    """Only lists the events unless `confirmed`. After a kill, running it again finishes the work."""
    store = workspace.store
    with store.locked():
        store.snapshot()  # Refuses a newer store before anything is written to it.
        found = _matching(store.scan(RAW_EVENTS).drop("event_json"), selection)
        if confirmed and found.height:
            store.add(REMOVED_EVENTS, found.with_columns(removed_at=datetime.now(UTC)))
            forget_derived_steps(store)
            for part in found.iter_slices(_IDS_PER_DELETE):
                store.delete(RAW_EVENTS, among_events(part["event_id"].to_list()))
        if confirmed:
            take_snapshot(workspace)
    return _summary(found, confirmed)


def undo_removal(workspace: Workspace, selection: EventFilter, *, confirmed: bool) -> Removal:
    """Lets removed events in again, and has their files and topics read from the start."""
    store = workspace.store
    with store.locked():
        store.snapshot()  # Refuses a newer store before anything is written to it.
        found = _matching(store.scan(REMOVED_EVENTS), selection)
        if confirmed and found.height:
            # The derived tables must lose the events while it is still recorded which those are.
            take_snapshot(workspace)
            store.replace(EVENT_FILES, [], pl.col("origin").is_in(found["origin"].implode()))
            topics = found["origin"].str.extract("^kafka:([^/]+)/")
            store.replace(KAFKA_OFFSETS, [], pl.col("topic").is_in(topics.implode()))
            store.replace(REMOVED_EVENTS, [], pl.col("event_id").is_in(found["event_id"].implode()))
            take_snapshot(workspace)
    return _summary(found, confirmed)


def remove_rejects(workspace: Workspace, selection: EventFilter, *, confirmed: bool) -> Removal:
    """Deletes stored rejects. Those from the server or Kafka have no file to fix, so would stay for good."""
    if selection != EventFilter(origin=selection.origin):
        raise InputError(
            "what was set aside has no job or time", next_step="Use --rejects alone or with --origin."
        )
    store, chosen = workspace.store, _from(selection.origin) if selection.origin else pl.lit(True)
    with store.locked():
        store.snapshot()  # Refuses a newer store before anything is written to it.
        matched = store.scan(RAW_REJECTS).filter(chosen).select(pl.len()).collect().item()
        if confirmed:
            store.replace(RAW_REJECTS, [], chosen)
            take_snapshot(workspace)
    return Removal(confirmed, matched, [])


def _matching(events: pl.LazyFrame, selection: EventFilter) -> pl.DataFrame:
    time = pl.col("event_time")
    conditions = [
        IN_FUTURE if selection.future else None,
        None if selection.job is None else _of_job(events, selection.job, selection.namespace),
        None if selection.namespace is None else pl.col("job_namespace") == selection.namespace,
        None if selection.run_id is None else pl.col("run_id") == selection.run_id,
        None if selection.origin is None else _from(selection.origin),
        None if selection.after is None else time > selection.after,
        None if selection.until is None else time <= selection.until,
    ]
    if not (given := [condition for condition in conditions if condition is not None]):
        next_step = "Give --future, --job, --namespace, --run, --origin, --after or --until."
        raise InputError("nothing says which events are meant", next_step=next_step)
    return events.filter(given).collect()


def _of_job(events: pl.LazyFrame, given: str, namespace: str | None) -> pl.Expr:
    """A filter for the one job whose name is `given`, or ends in it."""
    rows = events.select(_JOB).drop_nulls().unique().collect().iter_rows()
    jobs = sorted(Job(*row) for row in rows if namespace in (None, row[0]))
    found = [job for job in jobs if job.name == given] or [
        job for job in jobs if f".{job.name}".lower().endswith(f".{given}".lower())
    ]
    if not found:
        close = did_you_mean(given, [job.name for job in jobs])
        raise InputError(f"no event is of a job called `{given}`", next_step=close or "Check the name.")
    if len(found) > 1:
        names = ", ".join(f"{job.name} in {job.namespace}" for job in found[:10])
        raise InputError(
            f"`{given}` fits several jobs: {names}", next_step="Name it in full, with --namespace."
        )
    return (pl.col("job_namespace") == found[0].namespace) & (pl.col("job_name") == found[0].name)


def _from(origin: str) -> pl.Expr:
    """A filter for this origin and any path below it."""
    if not origin.strip("/"):
        raise InputError("--origin is empty", next_step="Name a file, a folder, a URL or a topic.")
    spellings = {origin.rstrip("/"), str(Path(origin).resolve())}
    return pl.any_horizontal((pl.col("origin") + "/").str.starts_with(f"{one}/") for one in spellings)


def _summary(events: pl.DataFrame, done: bool) -> Removal:
    time = pl.col("event_time")
    groups = events.sort(time, "origin").group_by(_JOB)
    rows = groups.agg(pl.len(), time.min().alias("first"), time.max(), pl.last("origin")).sort(_JOB)
    jobs = [JobEvents(name and Job(namespace, name), *rest) for namespace, name, *rest in rows.iter_rows()]
    return Removal(done, events.height, jobs)
