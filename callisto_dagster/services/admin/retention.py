"""Applies `keep_days`: deletes old run events, but none that a run which goes on still needs."""

from datetime import UTC, datetime, timedelta

import polars as pl

from callisto_dagster.model.tables.events import RAW_EVENTS, RUNS
from callisto_dagster.openlineage.clock import IN_FUTURE
from callisto_dagster.openlineage.events import decode_event
from callisto_dagster.store.store import Store


def expire_events(store: Store, keep_days: int) -> int:
    """Deletes run events older than `keep_days` in one commit, but none that an ongoing run needs."""
    cut, time = datetime.now(UTC) - timedelta(days=keep_days), pl.col("event_time")
    events = store.scan(RAW_EVENTS).filter(pl.col("kind") == "run", ~IN_FUTURE)
    spans = events.group_by(RUNS.key).agg(first=time.min(), last=time.max())
    going_on = spans.filter(pl.col("first") < cut, pl.col("last") >= cut).select(RUNS.key).collect()
    their_old = events.filter(time < cut, pl.col("run_id").is_in(going_on["run_id"].implode()))
    needed = _needed(their_old.join(going_on.lazy(), on=RUNS.key, how="semi"))
    kept = f" and not {among_events(needed)}" if needed else ""
    return store.delete(RAW_EVENTS, f"kind = 'run' and event_time < '{cut.isoformat()}'{kept}")


def among_events(event_ids: list[str]) -> str:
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
    datasets = (
        tuple((one.namespace, one.name, *one.facets, *one.input_facets, *one.output_facets) for one in side)
        for side in (event.inputs, event.outputs)
    )
    return hash((tuple(event.run.facets), tuple(event.job.facets), *datasets))
