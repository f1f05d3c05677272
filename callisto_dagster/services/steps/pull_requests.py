"""Reads recent pull requests, so that job versions can be traced to them. It reviews none."""

from datetime import UTC, datetime, timedelta

import msgspec

from callisto_dagster.model.config.root import Config
from callisto_dagster.model.errors import noting_failure
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.reports import PULL_REQUESTS
from callisto_dagster.services.derive.step import Step
from callisto_dagster.services.review.reports import record_pulls, why_not_watched
from callisto_dagster.services.workspace import Workspace

_FIRST_READ = timedelta(days=90)


def _run(workspace: Workspace, cursor: str | None) -> Outcome:
    if reason := why_not_watched(workspace):
        untried = [f"{name} was not read: {reason}." for name in _names(workspace.config)]
        return Outcome(skipped=reason, untried=untried, cursor=cursor)
    seen = msgspec.json.decode(cursor or "{}", type=dict[str, datetime])
    changed, problems = 0, list[str]()
    for name in _names(workspace.config):
        since = seen.get(name) or datetime.now(UTC) - _FIRST_READ
        with noting_failure(problems):
            pages = list(
                workspace.connections.code_host(workspace.config, name).updated_pulls(since, None, 1)
            )
            # Oldest page first, so that the newer state wins for a pull request that moved between pages.
            pulls = [pull for page in reversed(pages) for pull in page.pulls]
            changed += record_pulls(workspace, name, pulls)
            seen[name] = max([since, *(pull.updated_at for pull in pulls)])
    return Outcome({"changed pull requests": changed}, problems, cursor=msgspec.json.encode(seen).decode())


def _names(config: Config) -> list[str]:
    return [entry.name for entry in config.hosted_repositories]


STEP = Step("pull_requests", "sources", writes=(PULL_REQUESTS,), run=_run, settings=_names)
