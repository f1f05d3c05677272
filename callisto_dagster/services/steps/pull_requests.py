"""Recent pull requests, to which job versions are tied. It reviews none: the sensor does that."""

from datetime import UTC, datetime, timedelta

import msgspec

from callisto_dagster.model.config.root import Config
from callisto_dagster.model.errors import CallistoError, StoreError
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.reports import PULL_REQUESTS
from callisto_dagster.services.derive.step import Step
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.hosts.github.credentials import on_github, read_credentials, why_not_watched

_FIRST_READ = timedelta(days=90)


def _run(workspace: Workspace, cursor: str | None) -> Outcome:
    if reason := why_not_watched(workspace.config):
        return Outcome(skipped=reason, cursor=cursor)
    from callisto_dagster.services.review.reports import record_pulls
    from callisto_dagster.sources.hosts.github.api import Api
    from callisto_dagster.sources.hosts.github.pulls import updated_pulls

    seen = msgspec.json.decode(cursor or "{}", type=dict[str, datetime])
    changed, problems = 0, []
    for name in _names(workspace.config):
        since = seen.get(name) or datetime.now(UTC) - _FIRST_READ
        try:
            pulls = updated_pulls(Api(read_credentials(workspace.config), name), since).pulls
            changed += record_pulls(workspace, name, pulls)
            seen[name] = max([since, *(pull.updated_at for pull in pulls)])
        except StoreError:
            raise
        except CallistoError as error:
            problems.append(str(error))
    return Outcome({"changed pull requests": changed}, problems, cursor=msgspec.json.encode(seen).decode())


def _names(config: Config) -> list[str]:
    return [entry.name for entry in on_github(config)]


STEP = Step("pull_requests", "sources", writes=(PULL_REQUESTS,), run=_run, settings=_names)
