"""Asset checks that warn about gaps in the catalog, and about regressions. Each reads the latest snapshot."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import dagster as dg
import polars as pl

from callisto_dagster.defs.figures import charts
from callisto_dagster.defs.metadata import SNAPSHOT_KEY, as_text, bullets, cause_entries, key_of
from callisto_dagster.defs.resources import CallistoResource, plain_failures
from callisto_dagster.model.code_spans import unmarked
from callisto_dagster.model.status import future_warning
from callisto_dagster.model.tables.catalog import JOBS, NAMESPACE_COVERAGE
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.events import RAW_EVENTS, RAW_REJECTS
from callisto_dagster.model.tables.runtime import REGRESSIONS
from callisto_dagster.model.units import span
from callisto_dagster.render.pictures.chart import summary
from callisto_dagster.services.admin.health import count_future_events
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.services.derive.regressions import read_regressions
from callisto_dagster.services.workspace import Workspace


def _found_metadata(found: list[str], next_step: str) -> dict[str, Any]:
    details = cause_entries(found) | {"next step": next_step, "found": bullets(found)} if found else {}
    return {"count": len(found), **details}


def _warning(
    table: Table[Any], find: Callable[[Workspace], list[str]], next_step: str
) -> dg.AssetChecksDefinition:
    """A check that passes when `find` finds nothing, and takes its name and description from it."""

    @dg.asset_check(
        asset=key_of(table), name=find.__name__, description=find.__doc__, additional_deps=[SNAPSHOT_KEY]
    )
    def check(callisto: CallistoResource) -> dg.AssetCheckResult:
        with plain_failures():
            found = find(callisto.workspace())
        metadata = _found_metadata(found, next_step)
        first = as_text("; ".join(found[:3]) + "; and more" * bool(found[3:])) or None
        return dg.AssetCheckResult(
            passed=not found, severity=dg.AssetCheckSeverity.WARN, metadata=metadata, description=first
        )

    return check


def no_rejects(workspace: Workspace) -> list[str]:
    """Nothing that was offered as an event had to be set aside."""
    rejects = workspace.store.snapshot().scan(RAW_REJECTS).select("origin", "line", "reason")
    rows = rejects.sort("origin", "line").collect().iter_rows()
    return [f"{origin}{f':{line}' if line else ''}: {reason}" for origin, line, reason in rows]


def no_future_events(workspace: Workspace) -> list[str]:
    """No event is dated after it was received, by more than a time zone could explain."""
    count = count_future_events(workspace.store.snapshot())
    return [future_warning(count)] if count else []


def all_mapped(workspace: Workspace) -> list[str]:
    """A source or a config entry covers every namespace. `callisto coverage` prints the lines to add."""
    return Catalog(workspace.store.snapshot()).unmapped_namespaces


def events_are_fresh(workspace: Workspace) -> list[str]:
    """The newest run is no older than `[dagster] max_event_age_hours`."""
    newest = Catalog(workspace.store.snapshot()).newest_event
    if newest is None:
        return ["No production run has been seen yet."]
    age = datetime.now(UTC) - newest
    late = age > timedelta(hours=workspace.config.dagster.max_event_age_hours)
    return [f"The newest run is {span(age.total_seconds())} old: check the producers."] if late else []


def no_stale_jobs(workspace: Workspace) -> list[str]:
    """No job has been silent for much longer than its own cadence."""
    stale = Catalog(workspace.store.snapshot()).jobs(pl.col("stale"), pl.col("kind") != "consumer")
    return [job.name + (f", last seen {job.last_seen:%Y-%m-%d}" if job.last_seen else "") for job in stale]


def all_sql_read(workspace: Workspace) -> list[str]:
    """All the SQL that jobs run could be read, so none of them lacks column lineage for that reason."""
    unread = Catalog(workspace.store.snapshot()).jobs(pl.col("problem").is_not_null())
    return [f"{job.name}: {job.problem}" for job in unread]


@dg.asset_check(asset=key_of(REGRESSIONS), additional_deps=[SNAPSHOT_KEY])
def no_regressions(callisto: CallistoResource) -> dg.AssetCheckResult:
    """No production job has stepped up in bytes scanned, credits or duration and stayed there."""
    with plain_failures():
        ongoing = [row for row in read_regressions(callisto.workspace().store.snapshot()) if row.ongoing]
    found = [unmarked(summary(row)) for row in ongoing]
    metadata = _found_metadata(found, "Run `callisto compare` on the job.")
    if ongoing:
        metadata["charts"] = dg.MetadataValue.md(charts(ongoing))
    return dg.AssetCheckResult(passed=not ongoing, severity=dg.AssetCheckSeverity.WARN, metadata=metadata)


CHECKS = [
    _warning(RAW_REJECTS, no_rejects, "Correct these events at their producer, and send them again."),
    _warning(RAW_EVENTS, no_future_events, "Check the producers' clocks and time zones."),
    _warning(NAMESPACE_COVERAGE, all_mapped, "Add the config lines that `callisto coverage` prints."),
    _warning(NAMESPACE_COVERAGE, events_are_fresh, "Check that the jobs run and send their events."),
    _warning(JOBS, no_stale_jobs, "Check the job, or list it under `deleted_jobs` if it is gone."),
    _warning(JOBS, all_sql_read, "Check the job's dialect; `callisto sql-lineage` shows the place."),
    no_regressions,
]
