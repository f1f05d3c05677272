"""Tries each GitHub repository for `callisto doctor`. It writes nothing, so it cannot try a comment."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial

from callisto_dagster.model.admin import Check
from callisto_dagster.model.config.repositories import Repository
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.errors import CallistoError
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.hosts.git.repository import GitRepository
from callisto_dagster.sources.hosts.github.api import Api
from callisto_dagster.sources.hosts.github.artifacts import newest_artifacts
from callisto_dagster.sources.hosts.github.credentials import (
    HOW_TO_SIGN_IN,
    can_sign_in,
    read_credentials,
    token_stands_in,
)
from callisto_dagster.sources.hosts.github.pulls import last_update
from callisto_dagster.sources.hosts.github.trees import branch_tip


def check_github(workspace: Workspace) -> list[Check]:
    config = workspace.config
    if not config.repositories:
        return [Check("GitHub", "repositories", "skipped", "no [[repositories]] entry is configured")]
    return [check for entry in config.repositories for check in check_repository(config, entry)]


def check_repository(config: Config, entry: Repository) -> Iterator[Check]:
    if entry.path:
        yield _tried(entry, "local clone", partial(_clone, config, entry))
        return
    if not can_sign_in(config):
        yield Check(entry.name, "login", "failed", "there are no credentials", HOW_TO_SIGN_IN)
        return
    try:
        api = Api(read_credentials(config), entry.name)
        yield _login(config, entry, api)
        granted = api.installation
    except CallistoError as error:
        yield _failed(entry, "login", error)
        return
    yield _tried(entry, "contents", lambda: "{} is at {:.7}".format(*branch_tip(api, entry.branch)))
    yield _tried(entry, "pull requests", partial(_pulls, api))
    if entry.manifest_artifact:
        yield _artifacts(api, entry, entry.manifest_artifact)
    if config.github.dry_run:
        yield Check(entry.name, "comments", "skipped", "`dry_run` is set")
    elif not granted:
        yield Check(
            entry.name,
            "comments",
            "skipped",
            "the token needs `Pull requests: write`; only a post shows that",
        )
    elif granted.permissions.get("pull_requests") == "write":
        yield Check(entry.name, "comments", "ok", "the App may write them")
    else:
        yield Check(
            entry.name, "comments", "failed", "the App may not write them", "Grant `Pull requests: write`."
        )


def _login(config: Config, entry: Repository, api: Api) -> Check:
    if not token_stands_in(config):
        return Check(entry.name, "login", "ok", f"comments as {api.login}")
    detail = f"comments as {api.login}, with GITHUB_TOKEN, since the App's private key is not here"
    fix = "To sign in as the App, set GITHUB_APP_PRIVATE_KEY or correct `private_key_path`."
    return Check(entry.name, "login", "limited", detail, fix)


def _clone(config: Config, entry: Repository) -> str:
    with GitRepository(config.path(entry.path or "")) as git:
        branch = entry.branch or git.default_branch()
        return f"{branch} is at {git.resolve(branch):.7}"


def _pulls(api: Api) -> str:
    newest = last_update(api)
    return f"the last changed on {newest:%Y-%m-%d}" if newest else "there is none yet"


def _artifacts(api: Api, entry: Repository, name: str) -> Check:
    try:
        if newest_artifacts(api, name, datetime.now(UTC)):
            return Check(entry.name, "manifests", "ok", f"Actions has artifacts named {name}")
    except CallistoError as error:
        return _failed(entry, "manifests", error)
    fix = "Upload target/manifest.json under that name, or correct `manifest_artifact`."
    return Check(entry.name, "manifests", "limited", f"Actions has no artifact named {name}", fix)


def _tried(entry: Repository, subject: str, attempt: Callable[[], str]) -> Check:
    try:
        return Check(entry.name, subject, "ok", attempt())
    except CallistoError as error:
        return _failed(entry, subject, error)


def _failed(entry: Repository, subject: str, error: CallistoError) -> Check:
    return Check(entry.name, subject, "failed", error.problem, error.next_step)
