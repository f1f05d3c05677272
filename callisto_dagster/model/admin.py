"""What `callisto doctor`, `init` and `remove-events` take and return."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from callisto_dagster.model.names import Job

# `limited` works, with less than it could see.
CheckStatus = Literal["ok", "limited", "failed", "skipped"]


class Check(Struct, frozen=True):
    """One thing that `callisto doctor` tried."""

    # Such as snowflake://acme-prod, s3://acme-lake/topics or acme/pipelines.
    source: str
    # Such as "login" or "QUERY_HISTORY".
    subject: str
    status: CheckStatus
    detail: str = ""
    # The grant or setting that is missing.
    fix: str | None = None


class Setup(Struct, frozen=True):
    file: str
    # False where the file was there already, and was left as it is.
    written: bool
    snowflake_grants: str
    iam_policy: dict[str, Any]
    github_permissions: dict[str, str]


class EventFilter(Struct, frozen=True, kw_only=True):
    """An event must meet every condition that is given."""

    future: bool = False
    job: str | None = None
    namespace: str | None = None
    run_id: str | None = None
    origin: str | None = None
    after: datetime | None = None
    until: datetime | None = None


class JobEvents(Struct):
    # None for dataset events.
    job: Job | None
    events: int
    first_event_at: datetime
    last_event_at: datetime
    # Where the latest of them came from.
    origin: str


class Removal(Struct):
    # False when the matches are only listed.
    done: bool
    matched: int
    jobs: list[JobEvents]
