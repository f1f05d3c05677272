"""One thing that `callisto doctor` tried."""

from typing import Literal

from msgspec import Struct

# `limited` works, with less than it could see.
CheckStatus = Literal["ok", "limited", "failed", "skipped"]


class Check(Struct, frozen=True):
    # Such as snowflake://acme-prod, s3://acme-lake/topics or acme/pipelines.
    source: str
    # Such as "login" or "QUERY_HISTORY".
    subject: str
    status: CheckStatus
    detail: str = ""
    # The grant or setting that is missing.
    fix: str | None = None
