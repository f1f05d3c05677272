"""Deletes raw events: those that were sent by mistake, and those older than `keep_days`."""

from datetime import UTC, datetime, timedelta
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
    RUNS,
)
from callisto_dagster.openlineage.clock import IN_FUTURE
from callisto_dagster.openlineage.decoding import split
from callisto_dagster.openlineage.events import datasets_of, decode_event
from callisto_dagster.services.derive.refresh import forget_derived_steps, take_snapshot
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.store import Store

_IDS_PER_DELETE = 50_000
_JOB = ("job_namespace", "job_name")


def remove_events(workspace: Workspace, selection: EventFilter, *, confirmed: bool) -> Removal:
    """Only lists the events unless `confirmed`. After a kill, running it again finishes the work."""
    with workspace.writing() as store:
        found = _matching(store.scan(RAW_EVENTS).drop("event_json"), selection)
        if confirmed and found.height:
            store.add(REMOVED_EVENTS, found.with_columns(removed_at=datetime.now(UTC)))
            forget_derived_steps(store)
            for part in found.iter_slices(_IDS_PER_DELETE):
                store.delete(RAW_EVENTS, _among_events(part["event_id"].to_list()))
        if confirmed:
            take_snapshot(workspace)
    return _summary(found, confirmed)


def undo_removal(workspace: Workspace, selection: EventFilter, *, confirmed: bool) -> Removal:
    """Lets removed events in again, and has their files and topics read from the start."""
    with workspace.writing() as store:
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
    chosen = _from(selection.origin) if selection.origin else pl.lit(True)
    with workspace.writing() as store:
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


def expire_events(store: Store, keep_days: int) -> int:
    """Deletes run events older than `keep_days` in one commit, but none that an ongoing run needs."""
    cut, time = datetime.now(UTC) - timedelta(days=keep_days), pl.col("event_time")
    events = store.scan(RAW_EVENTS).filter(pl.col("kind") == "run", ~IN_FUTURE)
    spans = events.group_by(RUNS.key).agg(first=time.min(), last=time.max())
    going_on = spans.filter(pl.col("first") < cut, pl.col("last") >= cut).select(RUNS.key).collect()
    their_old = events.filter(time < cut, pl.col("run_id").is_in(going_on["run_id"].implode()))
    needed = _needed(their_old.join(going_on.lazy(), on=RUNS.key, how="semi"))
    kept = f" and not {_among_events(needed)}" if needed else ""
    return store.delete(RAW_EVENTS, f"kind = 'run' and event_time < '{cut.isoformat()}'{kept}")


def _among_events(event_ids: list[str]) -> str:
    """A SQL condition on `event_id`. The ids are hashes, so they need no escaping."""
    return f"event_id in ({', '.join(map(repr, event_ids))})"


def _needed(events: pl.LazyFrame) -> list[str]:
    """The old events to keep: all but the repeated RUNNING events that a streaming run sends.

    A facet replaces an earlier one of its name, so of the events that name the same datasets and facets,
    the first and the last add up to the same run as all of them.
    """
    columns = [*RUNS.key, "event_time", "event_id", "event_type"]
    parts = [
        part.select(columns).with_columns(names=pl.Series(map(_names, part["event_json"]), dtype=pl.Int64))
        for part in events.select(*columns, "event_json").collect_batches()
    ]
    if not parts:
        return []
    alike = pl.struct(*RUNS.key, "event_type", "names")
    ends = alike.is_first_distinct() | alike.is_last_distinct() | pl.col("event_type").ne_missing("RUNNING")
    return pl.concat(parts).sort("event_time", "event_id").filter(ends)["event_id"].to_list()


def _names(text: str) -> int:
    """A hash of the names of an event's datasets and facets."""
    event = decode_event(text)
    names: list[object] = [tuple(event.run_facets), tuple(split(event.job_facets))]
    for place, side in enumerate((datasets_of(event.inputs), event.outputs)):
        for one in side:
            facets = (*split(one.facets), *split(one.input_facets), *split(one.output_facets))
            names.append((place, one.namespace, one.name, facets))
    return hash(tuple(names))
