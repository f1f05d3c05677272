"""Caches a GitHub App's installation tokens, which last an hour.

An ETag holds only for the token that it was given to, so a poll with a new token is never answered 304.
Dagster's daemon can start a new process for the sensor every minute, so the sensor keeps them in a file.
"""

import base64
import hashlib
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
from cryptography.fernet import Fernet, InvalidToken
from msgspec import Struct

from callisto_dagster.sources.hosts.github.credentials import Credentials
from callisto_dagster.sources.hosts.github.records import AccessToken

_RENEWED_BEFORE = timedelta(minutes=5)


class _TokenFile(Struct):
    # By repository. All the repositories of one owner share an installation, and so a token.
    installations: dict[str, int] = {}
    tokens: dict[int, AccessToken] = {}


class AppTokens:
    """The file is encrypted with the App's private key, whose holder can get a token anyway."""

    def __init__(self, credentials: Credentials, file: Path | None = None) -> None:
        secret = f"{credentials.url} {credentials.app_id} {credentials.private_key}"
        self._cipher = Fernet(base64.urlsafe_b64encode(hashlib.sha256(secret.encode()).digest()))
        self._file, self._kept = file, _TokenFile()
        if file:
            with suppress(OSError, InvalidToken, msgspec.DecodeError):
                self._kept = msgspec.json.decode(self._cipher.decrypt(file.read_bytes()), type=_TokenFile)

    def installation_of(self, repository: str) -> int | None:
        return self._kept.installations.get(repository)

    def token_of(self, installation: int) -> AccessToken | None:
        token = self._kept.tokens.get(installation)
        return token if token and token.expires_at - _RENEWED_BEFORE > datetime.now(UTC) else None

    def keep(self, repository: str, installation: int, token: AccessToken) -> None:
        if (self.installation_of(repository), self.token_of(installation)) != (installation, token):
            self._kept.installations[repository], self._kept.tokens[installation] = installation, token
            self._save()

    def forget(self, repository: str) -> None:
        """For a token that was revoked, or an App that was installed anew."""
        if installation := self._kept.installations.pop(repository, None):
            self._kept.tokens.pop(installation, None)
            self._save()

    def _save(self) -> None:
        if self._file:
            with suppress(OSError):  # Without the file, polls only count against the rate limit.
                self._file.parent.mkdir(parents=True, exist_ok=True)
                self._file.touch(0o600)
                self._file.write_bytes(self._cipher.encrypt(msgspec.json.encode(self._kept)))
