"""One AWS login for boto3, delta-rs and polars.

Each of them has its own way of finding credentials, and they disagree. So boto3 alone finds and renews them,
and the other two are handed its keys, region and endpoint.
"""

import os
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from callisto_dagster.model.errors import StoreError

S3_SCHEMES = ("s3://", "s3a://")

_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
_USUAL_ENDPOINT = re.compile(r"https://s3\.([\w-]+\.)?amazonaws\.com")
_DEFAULT_REGION = "us-east-1"
# boto3 renews keys at least ten minutes before they expire, so polars may keep them for one.
_KEPT_SECONDS = 60
_SIGN_IN = "Check `profile` under [aws] and the AWS_ variables; for single sign-on, run `aws sso login`."
# A boto3 session may be used by one thread at a time.
_ONE_THREAD = threading.RLock()


class Login:
    """`settings` are storage options, and may name an AWS_PROFILE. Get one from `login_for`."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        import boto3

        self._settings = settings
        self._session = boto3.Session(
            *map(settings.get, _KEYS),
            profile_name=settings.get("AWS_PROFILE"),
            # Unlike AWS's other clients, boto3 does not read AWS_REGION.
            region_name=settings.get("AWS_REGION") or os.environ.get("AWS_REGION") or None,
        )
        self._locations: dict[str, dict[str, str]] = {}

    def client(self, config: Any = None) -> Any:
        with _ONE_THREAD:
            return self._session.client(
                "s3", endpoint_url=self._settings.get("AWS_ENDPOINT_URL"), config=config
            )

    def keys(self) -> dict[str, str]:
        from botocore.exceptions import NoCredentialsError

        with _ONE_THREAD:
            if not (credentials := self._session.get_credentials()):
                raise NoCredentialsError
            now = credentials.get_frozen_credentials()
        if not now.token:
            # delta-rs would add another login's token from the environment. `os.environ` keeps it for boto3.
            os.unsetenv("AWS_SESSION_TOKEN")
        values = (now.access_key, now.secret_key, now.token)
        return {name: value for name, value in zip(_KEYS, values, strict=True) if value}

    def expiring_keys(self) -> tuple[dict[str, str], int]:
        """The keys as polars asks for them, which it does when a lazy frame is collected."""
        return {name.lower(): value for name, value in self.keys().items()}, int(time.time()) + _KEPT_SECONDS

    def location(self, url: str) -> dict[str, str]:
        """The storage options for the URL's bucket, such as its region and endpoint, without the keys."""
        bucket, _ = split_url(url)
        if bucket not in self._locations:
            client = self.client()
            options = {name: value for name, value in self._settings.items() if name not in _KEYS}
            options.pop("AWS_PROFILE", None)
            options["AWS_REGION"] = self._session.region_name or _region_of(client, bucket)
            if not _USUAL_ENDPOINT.fullmatch(endpoint := client.meta.endpoint_url):
                options["AWS_ENDPOINT_URL"] = options["AWS_ENDPOINT_URL_S3"] = endpoint
            if endpoint.startswith("http://"):
                options["AWS_ALLOW_HTTP"] = "true"
            self._locations[bucket] = options
        return self._locations[bucket]


def login_for(settings: Mapping[str, str]) -> Login:
    """The same login for a whole process, until the AWS variables or files change."""
    variables = sorted((name, value) for name, value in os.environ.items() if name.startswith("AWS_"))
    files = [Path(os.environ.get(name, default)).expanduser() for name, default in _FILES.items()]
    written = [(file, file.stat().st_mtime_ns) for file in files if os.access(file, os.R_OK)]
    with _ONE_THREAD:
        return _login(tuple(sorted(settings.items())), (*variables, *written))


@lru_cache(maxsize=8)
def _login(settings: tuple[tuple[str, str], ...], _cache_key: object) -> Login:
    return Login(dict(settings))


def delta_options(url: str, settings: Mapping[str, str]) -> dict[str, str] | None:
    """The `storage_options` for this URL. Their keys last ten minutes or more: ask again for each table."""
    if not url.startswith(S3_SCHEMES):
        return dict(settings) or None
    with _login_errors(url):
        login = login_for(settings)
        return login.keys() | login.location(url)


def polars_arguments(url: str, settings: Mapping[str, str]) -> dict[str, Any]:
    """The arguments of a polars scan, which may be collected at any later time."""
    if not url.startswith(S3_SCHEMES):
        return {"storage_options": dict(settings) or None}
    with _login_errors(url):
        login = login_for(settings)
        login.keys()  # Fails here with a clear message if the login has expired, not inside polars.
        return {"storage_options": login.location(url), "credential_provider": login.expiring_keys}


def split_url(url: str) -> tuple[str, str]:
    """The bucket and the key."""
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


def _region_of(client: Any, bucket: str) -> str:
    """S3 names a bucket's region even when it refuses. delta-rs does not follow a redirect to it."""
    from botocore.exceptions import ClientError

    try:
        answer = client.head_bucket(Bucket=bucket) if bucket else {}
    except ClientError as error:
        answer = error.response
    headers = answer.get("ResponseMetadata", {}).get("HTTPHeaders", {})
    return str(headers.get("x-amz-bucket-region", _DEFAULT_REGION))


@contextmanager
def _login_errors(url: str) -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    # boto3 raises RuntimeError for renewed keys that have expired, and OSError for a missing program.
    except (BotoCoreError, ClientError, ValueError, RuntimeError, OSError) as error:
        raise StoreError(f"cannot sign in to AWS: {error}", place=url, next_step=_SIGN_IN) from None
