"""After each refresh: reloads the estate if its shape changed, and reports what was updated or read."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urlsplit

import dagster as dg
import msgspec
from xxhash import xxh3_64_hexdigest, xxh32_hexdigest

from callisto_dagster.defs.estate.specs import asset_keys
from callisto_dagster.defs.figures import version_entries
from callisto_dagster.defs.resources import CallistoResource, plain_failures
from callisto_dagster.model.names import Job
from callisto_dagster.model.runtime import History
from callisto_dagster.model.units import plural
from callisto_dagster.services.admin.dagster_home import URL_VARIABLE
from callisto_dagster.services.questions.asset_graph import AssetGraph, Member, read_asset_graph
from callisto_dagster.services.questions.recent_versions import (
    VersionedJob,
    histories,
    versioned_jobs,
    within_budget,
)
from callisto_dagster.store.reader import Snapshot

LOCATION = "estate"

# Dagster ends a tick after a minute. Other events wait for a later tick, and a slow reload is not awaited.
_EVENTS_PER_TICK = 500
_JOBS_PER_ASSET = 3
_RELOAD_WAIT_S = 15
_NO_URL = "set `[dagster] url` to the web server's address, or reload the location by hand."


class _AssetsCursor(msgspec.Struct):
    # A hash of the last snapshot and settings for which nothing is left to do.
    looked_at: str = ""
    # A hash of the definitions that were last loaded.
    shape: str = ""
    # The hashes of the assets' latest events.
    reported: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Written:
    key: dg.AssetKey
    at: datetime
    # Its writers. The UI shows only a materialisation's metadata, so a run in CI reports the write again.
    jobs: tuple[VersionedJob, ...]

    def report(self, instance: dg.DagsterInstance, versions: Sequence[History]) -> None:
        # The public call stamps an event with the present, which would show a stale table as fresh.
        from dagster._core.events import StepMaterializationData

        written = dg.AssetMaterialization(self.key, "Written outside Dagster.", version_entries(versions))
        made = StepMaterializationData(written)
        event = dg.DagsterEvent(dg.DagsterEventType.ASSET_MATERIALIZATION.value, "", event_specific_data=made)
        instance.report_dagster_event(event, run_id="", timestamp=self.at.timestamp())


@dataclass(frozen=True)
class Read:
    key: dg.AssetKey
    # By the day, so that a busy table does not add an event to each refresh.
    day: str

    def report(self, instance: dg.DagsterInstance) -> None:
        instance.report_runless_asset_event(dg.AssetObservation(self.key, metadata={"last read": self.day}))


Event = Written | Read


def _latest_events(graph: AssetGraph, jobs: Sequence[VersionedJob]) -> dict[str, Event]:
    """Keyed by a hash of the event's repr. Cursors hold it, so renaming a class reports its events again."""
    keys, by_name = asset_keys(graph), {one.job: one for one in jobs}
    events = (one for member in graph.members for one in _events(keys[member.row.dataset], member, by_name))
    return {xxh32_hexdigest(repr(event).encode()): event for event in events}


def _events(key: dg.AssetKey, member: Member, jobs: Mapping[Job, VersionedJob]) -> Iterator[Event]:
    if member.row.last_written_at:
        writers = [jobs[job] for job in member.writers if job in jobs]
        yield Written(key, member.row.last_written_at, tuple(writers[:_JOBS_PER_ASSET]))
    if read_at := member.consumer.last_used_at if member.consumer else member.row.last_read_at:
        yield Read(key, f"{read_at:%Y-%m-%d}")


def _report(events: Sequence[Event], snapshot: Snapshot, instance: dg.DagsterInstance) -> int:
    """Reports the first of the events, as many as a tick has time for, and returns how many that is."""
    events = events[:_EVENTS_PER_TICK]
    wanted = list(dict.fromkeys(job for event in events if isinstance(event, Written) for job in event.jobs))
    read = within_budget(wanted, at_least=_JOBS_PER_ASSET)
    versions = {history.job: history for history in histories(snapshot, read)}
    postponed = set(wanted).difference(read)
    for count, event in enumerate(events):
        if isinstance(event, Read):
            event.report(instance)
        elif postponed.isdisjoint(event.jobs):
            event.report(instance, [versions[one.job] for one in event.jobs if one.job in versions])
        else:
            return count
    return len(events)


@dg.sensor(minimum_interval_seconds=30, default_status=dg.DefaultSensorStatus.RUNNING, description=__doc__)
def estate_sensor(context: dg.SensorEvaluationContext, callisto: CallistoResource) -> dg.SensorResult:
    last = msgspec.json.decode(context.cursor or "{}", type=_AssetsCursor)
    with plain_failures():
        workspace = callisto.workspace()
        snapshot, settings = workspace.store.snapshot(), workspace.config.dagster
        # There is no default URL, since another program may be listening on Dagster's usual port.
        url = os.environ.get(URL_VARIABLE) or settings.url
        looked_at = xxh3_64_hexdigest(msgspec.json.encode([snapshot.row, settings, url]))
        if not snapshot.row or looked_at == last.looked_at:
            return dg.SensorResult(skip_reason="No refresh has changed the store.")
        graph = read_asset_graph(workspace)
        shape, events = graph.shape, _latest_events(graph, versioned_jobs(snapshot))
        new = [digest for digest in events if digest not in last.reported]
        waiting = new[_report([events[digest] for digest in new], snapshot, context.instance) :]
    summary = f"Recorded {plural(len(new) - len(waiting), 'event')} on the estate's assets."
    problem = None if shape == last.shape else reload_estate(url) if url else _NO_URL
    if problem:
        summary += f" The estate changed, and was not reloaded: {problem}"
    cursor = _AssetsCursor(
        "" if waiting or (problem and url) else looked_at,
        last.shape if problem else shape,
        frozenset(events).difference(waiting),
    )
    return dg.SensorResult(skip_reason=summary, cursor=msgspec.json.encode(cursor).decode())


def reload_estate(url: str) -> str | None:
    """Asks the web server to load the location again. Returns what went wrong, if anything did."""
    from dagster_graphql import DagsterGraphQLClient, DagsterGraphQLClientError
    from requests import ReadTimeout

    at = urlsplit(url)
    client = DagsterGraphQLClient(
        at.netloc, use_https=at.scheme == "https", path_prefix=at.path, timeout=_RELOAD_WAIT_S
    )
    try:
        answer = client.reload_repository_location(LOCATION)
    except DagsterGraphQLClientError as error:
        if isinstance(error.__cause__ and error.__cause__.__cause__, ReadTimeout):
            return None
        return "the web server did not answer. If that lasts, check `[dagster] url`."
    # The user's workspace.yaml need not list this location.
    return None if answer.failure_type == "RepositoryLocationNotFound" else answer.message
