"""After each refresh: reloads the estate if its shape changed, and reports what was updated or read."""

import os
from urllib.parse import urlsplit

import dagster as dg
import msgspec
from xxhash import xxh3_64_hexdigest, xxh32_hexdigest

from callisto_dagster.defs.estate.specs import asset_keys, estate_specs, freshness_metadata
from callisto_dagster.defs.resources import CallistoResource, plain_failures
from callisto_dagster.model.config.root import Config
from callisto_dagster.services.estate import Estate, read_estate

LOCATION = "estate"

# Dagster gives a sensor a minute, and the reload goes on without us.
_RELOAD_WAIT_S = 20


class _Cursor(msgspec.Struct):
    # The snapshot and the settings that were last looked at.
    looked_at: str = ""
    # A hash of the definitions that were last loaded.
    shape: str = ""
    # A hash of each asset's latest observation.
    observed: frozenset[str] = frozenset()


def definitions(_: Config) -> dg.Definitions:
    return dg.Definitions(sensors=[estate_sensor])


@dg.sensor(minimum_interval_seconds=30, default_status=dg.DefaultSensorStatus.RUNNING, description=__doc__)
def estate_sensor(context: dg.SensorEvaluationContext, callisto: CallistoResource) -> dg.SensorResult:
    last = msgspec.json.decode(context.cursor or "{}", type=_Cursor)
    with plain_failures():
        workspace = callisto.workspace()
        snapshot, settings = workspace.store.snapshot().row, workspace.config.dagster
        looked_at = xxh3_64_hexdigest(msgspec.json.encode([snapshot, settings]))
        if not snapshot or looked_at == last.looked_at:
            return dg.SensorResult(skip_reason="No refresh has changed the store.")
        estate = read_estate(workspace)
    shape, observations = _shape(estate), _observations(estate)
    url = settings.url or f"http://127.0.0.1:{os.environ.get('DAGSTER_WEBSERVER_PORT', 3000)}"
    problem = None if shape == last.shape else reload_estate(url)
    if problem:
        context.log.warning(f"The estate changed, and was not reloaded: {problem}")
        # The next tick tries again.
        looked_at, shape = "", last.shape
    return dg.SensorResult(
        asset_events=[event for digest, event in observations.items() if digest not in last.observed],
        cursor=msgspec.json.encode(_Cursor(looked_at, shape, frozenset(observations))).decode(),
    )


def _shape(estate: Estate) -> str:
    return xxh3_64_hexdigest(repr(estate_specs(estate)).encode())


def _observations(estate: Estate) -> dict[str, dg.AssetObservation]:
    keys = asset_keys(estate)
    facts = {keys[member.row.dataset]: freshness_metadata(member) for member in estate.members}
    return {
        xxh32_hexdigest(repr((key, metadata)).encode()): dg.AssetObservation(key, metadata=metadata)
        for key, metadata in facts.items()
        if metadata
    }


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
        return "the web server did not answer. Set `[dagster] url` to its address."
    # A workspace may leave the estate out.
    return None if answer.failure_type == "RepositoryLocationNotFound" else answer.message
