"""Tries each configured connection, and names what is missing. It stores nothing and posts nothing."""

from collections.abc import Iterator
from itertools import islice

from callisto_dagster.model.admin import Check
from callisto_dagster.model.config.events import Kafka
from callisto_dagster.model.errors import CallistoError, ConfigError
from callisto_dagster.services.admin.github_check import check_github
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources import s3
from callisto_dagster.sources.warehouses.snowflake.account import check_account

# The first objects may all be archived or empty.
_OBJECTS_TRIED = 100


def check_all(workspace: Workspace) -> list[Check]:
    config = workspace.config
    paths = {
        "[events]": config.events.paths,
        "[[avro]]": [source.path for source in config.avro if source.path],
    }
    attempts = [(workspace.store.url, "store", _store(workspace))]
    attempts += [(path, "files", check_path(workspace, path)) for listed in paths.values() for path in listed]
    if kafka := config.events.kafka:
        attempts.append((kafka.bootstrap_servers, "topics", _kafka(kafka)))
    attempts += [
        (account.namespace, "connection", check_account(workspace, account)) for account in config.snowflake
    ]

    checks: list[Check] = []
    for source, subject, attempt in attempts:
        workspace.progress(f"trying {source}")
        try:
            # What was found before an error stays in the list.
            checks.extend(attempt)
        except CallistoError as error:
            checks.append(Check(source, subject, "failed", error.problem, error.next_step))
    configured = {
        "[events]": paths["[events]"] or kafka,
        "[[snowflake]]": config.snowflake,
        "[[avro]]": paths["[[avro]]"],
    }
    checks += [
        Check(name, "source", "skipped", "not configured")
        for name, entries in configured.items()
        if not entries
    ]
    workspace.progress("trying the repositories")
    return checks + check_github(workspace)


def _store(workspace: Workspace) -> Iterator[Check]:
    row = workspace.store.snapshot().row
    detail = f"last changed {row.created_at:%Y-%m-%d %H:%M} UTC" if row else "empty so far"
    yield Check(workspace.store.url, "store", "ok", detail)


def check_path(workspace: Workspace, path: str) -> Iterator[Check]:
    if "://" not in path:
        found = workspace.config.path(path)
        if not found.exists():
            raise ConfigError(f"{found} does not exist", next_step="A path is relative to the config file.")
        yield Check(path, "files", "ok", "exists")
        return
    client = workspace.connections.s3(workspace.config.aws)
    listed = islice(s3.list_objects(client, path), _OBJECTS_TRIED)
    readable = next((each for each in listed if each.size and not each.archived), None)
    if not readable:
        yield Check(
            path, "files", "limited", "it can be listed, and holds nothing to read", "Check the prefix."
        )
        return
    s3.read_start(client, readable, 1)
    yield Check(path, "files", "ok", "can be listed and read")


def _kafka(settings: Kafka) -> Iterator[Check]:
    from callisto_dagster.sources.events.kafka import open_topics

    with open_topics(settings):
        yield Check(settings.bootstrap_servers, "topics", "ok", ", ".join(settings.topics))
