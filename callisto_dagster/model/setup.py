"""What `callisto init` did, and the access that each source needs."""

from typing import Any

from msgspec import Struct


class Setup(Struct, frozen=True):
    file: str
    # False where the file was there already, and was left as it is.
    written: bool
    snowflake_grants: str
    iam_policy: dict[str, Any]
    github_permissions: dict[str, str]
