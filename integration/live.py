"""Read-only checks against the real Snowflake accounts, buckets and GitHub repositories in the config.

`callisto doctor` asks whether a connection works. This also runs the readers on what the services answer,
and tries what the doubles only assume. What it reads goes into a temporary store.
"""

import dataclasses
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from botocore.exceptions import NoCredentialsError
from msgspec.structs import replace

from callisto_dagster.cli.common import show, warn
from callisto_dagster.model.admin import Check, CheckStatus
from callisto_dagster.model.config.repositories import Repository
from callisto_dagster.model.config.sources import SnowflakeAccount
from callisto_dagster.model.errors import CallistoError, StoreError
from callisto_dagster.model.units import plural
from callisto_dagster.render.formats.commands import checks_table
from callisto_dagster.services.admin.doctor import check_account, check_path, check_repository
from callisto_dagster.services.admin.upkeep import all_tables
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.review.pull_requests import review_pull_request
from callisto_dagster.services.steps import snowflake
from callisto_dagster.services.workspace import Workspace, open_workspace
from callisto_dagster.sources.hosts.github.credentials import HOW_TO_SIGN_IN, can_sign_in, read_credentials
from callisto_dagster.sources.hosts.github.host import GitHubHost
from callisto_dagster.sources.hosts.github.merge_base import CommitGraph, merge_base
from callisto_dagster.sources.hosts.github.records import Pull
from callisto_dagster.sources.s3 import is_s3
from callisto_dagster.store.aws import delta_options
from callisto_dagster.store.store import Store

# Keeps the warehouse's work, and so its cost, small.
_HISTORY_DAYS, _OPERATOR_STATS = 1, 5


def check_live(workspace: Workspace) -> Iterator[Check]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = dataclasses.replace(workspace, store=Store(folder))
        yield from _snowflake(scratch)
        yield from _s3(workspace)
        yield from _github(scratch)


def _tried(source: str, subject: str, attempt: Callable[[], Iterator[Check]]) -> Iterator[Check]:
    try:
        yield from attempt()
    except CallistoError as error:
        yield Check(source, subject, "failed", error.problem, error.next_step)


def _snowflake(scratch: Workspace) -> Iterator[Check]:
    accounts = [account for account in scratch.config.snowflake if not account.exports]
    if not accounts:
        fix = "Add a [[snowflake]] entry with `account` and `user`, and set SNOWFLAKE_PRIVATE_KEY."
        yield Check("Snowflake", "all", "skipped", "no account is configured", fix)
    for account in accounts:
        if os.environ.get(account.private_key_env) or os.environ.get(account.token_env):
            yield from _tried(account.namespace, "connection", partial(_account, scratch, account))
        else:
            fix = f"Set {account.private_key_env} or {account.token_env}."
            yield Check(account.namespace, "all", "skipped", "there are no credentials", fix)


def _account(scratch: Workspace, account: SnowflakeAccount) -> Iterator[Check]:
    account = replace(
        account, history_days=_HISTORY_DAYS, operator_stats=min(account.operator_stats, _OPERATOR_STATS)
    )
    yield from check_account(scratch, account)
    alone = dataclasses.replace(scratch, config=replace(scratch.config, snowflake=(account,)))
    outcome = run_step(alone, snowflake.STEP)
    read = ", ".join(f"{what}: {count:,}" for what, count in outcome.facts.items()) or "it held nothing"
    status: CheckStatus = "failed" if outcome.problems else "ok"
    yield Check(account.namespace, "objects and a day of history", status, " ".join(outcome.problems) or read)


def _has_credentials(settings: Mapping[str, str]) -> bool:
    """Whether any are set up, even if they do not work."""
    try:
        delta_options("s3://", settings)
    except StoreError as error:
        return not isinstance(error.__context__, NoCredentialsError)
    return True


def _s3(workspace: Workspace) -> Iterator[Check]:
    config, store = workspace.config, workspace.store.url
    paths = [*config.events.paths, *(source.path for source in config.avro if source.path)]
    attempts = [(path, "files", partial(check_path, workspace, path)) for path in paths if is_s3(path)]
    attempts += [(store, "store", partial(_store, workspace))] if is_s3(store) else []
    if not attempts:
        fix = "Name an s3:// path under [events] or [[avro]], or in CALLISTO_HOME."
        yield Check("S3", "all", "skipped", "no bucket is configured", fix)
    elif not _has_credentials(config.aws.settings):
        fix = "Set `profile` under [aws], or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        yield Check("S3", "all", "skipped", "there are no credentials", fix)
    else:
        for attempt in attempts:
            yield from _tried(*attempt)


def _store(workspace: Workspace) -> Iterator[Check]:
    """delta-rs opens each table and polars reads its files, each with its own client."""
    snapshot = workspace.store.snapshot()
    rows = sum(snapshot.count(table) for table in all_tables())
    yield Check(workspace.store.url, "store", "ok", plural(rows, "row") if snapshot.row else "empty so far")


def _github(scratch: Workspace) -> Iterator[Check]:
    if not (entries := scratch.config.hosted_repositories):
        fix = f"Add a [[repositories]] entry named OWNER/REPO. {HOW_TO_SIGN_IN}"
        yield Check("GitHub", "all", "skipped", "no repository is configured", fix)
    for entry in entries:
        if not can_sign_in(scratch.config):
            yield Check(entry.name, "all", "skipped", "there are no credentials", HOW_TO_SIGN_IN)
            continue
        yield from (checks := list(check_repository(scratch, entry)))
        if not any(check.status == "failed" for check in checks):
            yield from _tried(entry.name, "review", partial(_repository, scratch, entry))


def _repository(scratch: Workspace, entry: Repository) -> Iterator[Check]:
    api = GitHubHost(read_credentials(scratch.config), entry.name)
    branch, _ = api.branch_tip(entry.branch)
    first = api.newer_tip(branch, None)
    if first and (second := api.newer_tip(branch, first.etag)) and second.commit == first.commit:
        yield Check(entry.name, "polling", "failed", "a repeated request was not answered 304")
    else:
        yield Check(entry.name, "polling", "ok", "a repeated request is free")
    if not (pulls := api.get("pulls", list[Pull], state="all", per_page=1)):
        yield Check(entry.name, "review", "skipped", "there is no pull request yet")
        return
    (pull,) = pulls
    ends = (pull.base.sha, pull.head.sha)
    compared, walked = merge_base(api, *ends), CommitGraph(api).merge_base(*ends)
    detail = f"{compared:.7} by comparison, {walked:.7} by the lists of commits"
    yield Check(entry.name, "merge base", "ok" if compared == walked else "failed", detail)
    report = review_pull_request(scratch, f"{entry.name}#{pull.number}", post=False).report
    yield Check(
        entry.name, "review", "ok", f"#{pull.number} is judged `{report.verdict}`; nothing was posted"
    )


def main() -> int:
    try:
        checks = list(check_live(open_workspace()))
    except CallistoError as error:
        warn(str(error))
        return 2
    show(checks_table(checks))
    count = Counter[str](check.status for check in checks)
    others = (f"{count[status]} {status}" for status in ("limited", "failed", "skipped"))
    print(f"\n{count['ok']} passed, {', '.join(others)}")
    return 2 if count["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
