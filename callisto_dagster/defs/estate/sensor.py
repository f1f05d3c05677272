"""After each refresh: reloads the estate if its shape changed, and reports what was updated or read."""

import os
from urllib.parse import urlsplit

import dagster as dg
import msgspec
from xxhash import xxh3_64_hexdigest

from callisto_dagster.defs.estate.freshness import latest_events
from callisto_dagster.defs.resources import CallistoResource, plain_failures
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.units import plural
from callisto_dagster.services.admin.dagster_home import URL_VARIABLE
from callisto_dagster.services.questions.asset_graph import read_asset_graph

LOCATION = "estate"

# Dagster gives a tick a minute. Later ticks take the other events, and a slow reload goes on without us.
_EVENTS_A_TICK = 500
_RELOAD_WAIT_S = 15
_NO_URL = "set `[dagster] url` to the web server's address, or reload the location by hand."


class _AssetsCursor(msgspec.Struct):
    # The snapshot and the settings that were last dealt with in full.
    looked_at: str = ""
    # A hash of the definitions that were last loaded.
    shape: str = ""
    # The hashes of the assets' latest events.
    reported: frozenset[str] = frozenset()


def definitions(_: Config) -> dg.Definitions:
    return dg.Definitions(sensors=[estate_sensor])


@dg.sensor(minimum_interval_seconds=30, default_status=dg.DefaultSensorStatus.RUNNING, description=__doc__)
def estate_sensor(context: dg.SensorEvaluationContext, callisto: CallistoResource) -> dg.SensorResult:
    last = msgspec.json.decode(context.cursor or "{}", type=_AssetsCursor)
    with plain_failures():
        workspace = callisto.workspace()
        snapshot, settings = workspace.store.snapshot().row, workspace.config.dagster
        # No address is assumed: a usual port may be another program's.
        url = os.environ.get(URL_VARIABLE) or settings.url
        looked_at = xxh3_64_hexdigest(msgspec.json.encode([snapshot, settings, url]))
        if not snapshot or looked_at == last.looked_at:
            return dg.SensorResult(skip_reason="No refresh has changed the store.")
        estate = read_asset_graph(workspace)
    shape, events = estate.shape, latest_events(estate)
    new = [digest for digest in events if digest not in last.reported]
    for digest in new[:_EVENTS_A_TICK]:
        events[digest].report(context.instance)
    waiting = new[_EVENTS_A_TICK:]
    said = f"Recorded {plural(len(new) - len(waiting), 'event')} on the estate's assets."
    problem = None if shape == last.shape else reload_estate(url) if url else _NO_URL
    if problem:
        said += f" The estate changed, and was not reloaded: {problem}"
    cursor = _AssetsCursor(
        "" if waiting or (problem and url) else looked_at,
        last.shape if problem else shape,
        frozenset(events).difference(waiting),
    )
    return dg.SensorResult(skip_reason=said, cursor=msgspec.json.encode(cursor).decode())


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
    # A workspace may leave the estate out.
    return None if answer.failure_type == "RepositoryLocationNotFound" else answer.message
