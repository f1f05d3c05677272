"""Tries each configured connection, and names what is missing. It stores nothing and posts nothing."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import islice

from callisto_dagster.model.admin import Check
from callisto_dagster.model.config.repositories import Repository
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.config.sources import Kafka, SnowflakeAccount
from callisto_dagster.model.errors import CallistoError, ConfigError
from callisto_dagster.model.units import plural
from callisto_dagster.services.ingest.snowflake_exports import check_folder
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources import s3
from callisto_dagster.sources.hosts.git.files import FolderTree
from callisto_dagster.sources.hosts.git.repository import GitRepository
from callisto_dagster.sources.hosts.host import CodeHost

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
            # `extend` keeps the checks that were yielded before an error.
            checks.extend(attempt)
        except CallistoError as error:
            checks.append(_failed(source, subject, error))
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
    return checks + check_repositories(workspace)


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


def check_account(workspace: Workspace, account: SnowflakeAccount) -> Iterator[Check]:
    if account.exports:
        yield from check_folder(account.namespace, workspace.config.path(account.exports))
    else:
        yield from workspace.connections.warehouse(account).checks()


def check_repositories(workspace: Workspace) -> list[Check]:
    if not (entries := workspace.config.repositories):
        return [Check("GitHub", "repositories", "skipped", "no [[repositories]] entry is configured")]
    return [check for entry in entries for check in check_repository(workspace, entry)]


def check_repository(workspace: Workspace, entry: Repository) -> Iterator[Check]:
    config, name = workspace.config, entry.name
    if entry.dbt_packages:
        folder = config.path(entry.dbt_packages)
        yield _tried(name, "dbt_packages", lambda: plural(len(FolderTree(folder).files), "file"))
    if entry.path:
        yield _tried(name, "local clone", partial(_clone, config, entry))
        return
    if fix := workspace.connections.missing_login(config):
        yield Check(name, "login", "failed", "there are no credentials", fix)
        return
    try:
        host = workspace.connections.code_host(config, name)
        yield host.check_login()
        comments = host.check_comments()
    except CallistoError as error:
        yield _failed(name, "login", error)
        return
    yield _tried(name, "contents", lambda: "{} is at {:.7}".format(*host.branch_tip(entry.branch)))
    yield _tried(name, "pull requests", partial(_pulls, host))
    if entry.manifest_artifact:
        yield _artifacts(host, entry.manifest_artifact)
    yield Check(name, "comments", "skipped", "`dry_run` is set") if config.github.dry_run else comments


def _clone(config: Config, entry: Repository) -> str:
    with GitRepository(config.path(entry.path or "")) as git:
        branch = entry.branch or git.default_branch()
        return f"{branch} is at {git.resolve(branch):.7}"


def _pulls(host: CodeHost) -> str:
    newest = host.last_update()
    return f"the last changed on {newest:%Y-%m-%d}" if newest else "there is none yet"


def _artifacts(host: CodeHost, name: str) -> Check:
    try:
        if host.newest_artifacts(name, datetime.now(UTC)):
            return Check(host.repository, "manifests", "ok", f"Actions has artifacts named {name}")
    except CallistoError as error:
        return _failed(host.repository, "manifests", error)
    fix = "Upload target/manifest.json under that name, or correct `manifest_artifact`."
    return Check(host.repository, "manifests", "limited", f"Actions has no artifact named {name}", fix)


def _tried(source: str, subject: str, attempt: Callable[[], str]) -> Check:
    try:
        return Check(source, subject, "ok", attempt())
    except CallistoError as error:
        return _failed(source, subject, error)


def _failed(source: str, subject: str, error: CallistoError) -> Check:
    return Check(source, subject, "failed", error.problem, error.next_step)
