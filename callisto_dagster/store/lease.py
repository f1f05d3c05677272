"""A write lock across machines: an S3 object beside the tables, changed only by conditional puts.

Its holder renews it, and anyone may take it once that stops. Its age is read from S3's clock alone.
"""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache, lru_cache
from typing import Any
from uuid import uuid4

from callisto_dagster.model.errors import StoreError
from callisto_dagster.store.aws import Login, login_for, split_url

LEASE_SECONDS = 30.0

_POLL_SECONDS = 0.5
_RACE_LOST = ("PreconditionFailed", "ConditionalRequestConflict")


@dataclass(frozen=True)
class _State:
    # Empty when the lease is free.
    holder: str
    age_seconds: float
    # The arguments that make a put fail if the object has changed since.
    unchanged: dict[str, str]


class Lease:
    def __init__(self, url: str, options: Mapping[str, str], seconds: float = LEASE_SECONDS) -> None:
        bucket, key = split_url(f"{url}/write.lease")
        self._object = {"Bucket": bucket, "Key": key}
        self._url, self._options, self._seconds = url, options, seconds
        self._holder = ""
        self._renewed_at = 0.0
        self._renewing = threading.Lock()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Waits until nobody else holds it."""
        holder = f"{socket.gethostname()} {os.getpid()} {uuid4()}"
        while not self._put(
            holder, lambda now: now.holder in ("", holder) or now.age_seconds > self._seconds
        ):
            time.sleep(_POLL_SECONDS)
        self._holder, done = holder, threading.Event()
        heartbeat = threading.Thread(target=self._keep_renewing, args=(done,), daemon=True)
        heartbeat.start()
        try:
            yield
        finally:
            done.set()
            heartbeat.join()
            # A lease that cannot be released expires by itself.
            with suppress(StoreError):
                self._put("", lambda now: now.holder == holder)

    def confirm(self) -> None:
        """Call before each write. Raises if this process stalled for so long that another took the lease."""
        if abs(time.time() - self._renewed_at) > self._seconds / 2 and not self._renew():
            raise StoreError(
                "this process stalled, and another has taken over writing the store",
                place=self._url,
                next_step="Nothing is lost: run the command again.",
            )

    def _keep_renewing(self, done: threading.Event) -> None:
        while not done.wait(self._seconds / 6):
            with suppress(StoreError):
                self._renew()

    def _renew(self) -> bool:
        with self._renewing:
            return self._put(self._holder, lambda now: now.holder == self._holder)

    def _put(self, holder: str, allowed: Callable[[_State], bool]) -> bool:
        from botocore.exceptions import BotoCoreError, ClientError

        began = time.time()
        try:
            if not allowed(now := self._read()):
                return False
            # The second line changes the ETag, so a renewal defeats a takeover that races with it.
            self._s3.put_object(**self._object, **now.unchanged, Body=holder and f"{holder}\n{uuid4()}")
        except (BotoCoreError, ClientError, ValueError) as error:
            if isinstance(error, ClientError) and error.response["Error"]["Code"] in _RACE_LOST:
                return False
            next_step = "Check CALLISTO_HOME, [aws] and the AWS_ variables, then run the command again."
            raise StoreError(str(error), place=self._url, next_step=next_step) from error
        self._renewed_at = began
        return True

    def _read(self) -> _State:
        try:
            found = self._s3.get_object(**self._object)
        except self._s3.exceptions.NoSuchKey:
            return _State("", 0, {"IfNoneMatch": "*"})
        now = parsedate_to_datetime(found["ResponseMetadata"]["HTTPHeaders"]["date"])
        holder = found["Body"].read().decode().partition("\n")[0]
        return _State(holder, (now - found["LastModified"]).total_seconds(), {"IfMatch": found["ETag"]})

    @property
    def _s3(self) -> Any:
        return _lease_client(login_for(self._options))


@lru_cache(maxsize=8)
def _lease_client(login: Login) -> Any:
    """Its timeouts are short, so that a request that hangs leaves time for another renewal."""
    from botocore.config import Config

    return login.client(Config(connect_timeout=5, read_timeout=5, retries={"mode": "standard"}))


@cache
def lease_on(url: str, **options: str) -> Lease:
    """A process has one for each store, as it has one file lock."""
    return Lease(url, options)
