"""Logs in with the environment's secrets, runs statements, and turns the connector's errors into ours."""

import base64
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from callisto_dagster.model.config.sources import SnowflakeAccount
from callisto_dagster.model.errors import ConfigError, SourceError
from callisto_dagster.model.secrets import scrub

# Marks our own queries, so that they are left out of the history that we store.
QUERY_TAG = "callisto"
LOGIN_TIMEOUT_S = 30
QUERY_TIMEOUT_S = 1800

# Any RSA key that Snowflake accepts is longer than this as text, and hardly any path is.
_LONGEST_PATH = 1024
# A page ends at whichever of these it reaches first.
PAGE_ROWS, PAGE_CHARACTERS = 50_000, 24_000_000
_FETCH_ROWS = 200

Page = dict[str, tuple[Any, ...]]

_NO_WAREHOUSE = 606
_DENIED = re.compile(
    r"not authorized|does not exist|insufficient privileges|unsupported feature", re.IGNORECASE
)
_PASSING = re.compile(r"timeout|cancel|cannot be resumed|internal error|too many|try again", re.IGNORECASE)
_LATER = "It is tried again on the next refresh."


def login_arguments(account: SnowflakeAccount) -> dict[str, Any]:
    if not account.user:
        next_step = "Set `user` under [[snowflake]], or `exports` to read a folder instead."
        raise ConfigError("no user to log in as", place=account.namespace, next_step=next_step)
    arguments = {
        "account": account.namespace.removeprefix("snowflake://"),
        "host": account.host,
        "user": account.user,
        "role": account.role,
        "warehouse": account.warehouse,
        "application": "Callisto",
        "login_timeout": LOGIN_TIMEOUT_S,
        "network_timeout": QUERY_TIMEOUT_S,
        "session_parameters": {"QUERY_TAG": QUERY_TAG, "TIMEZONE": "UTC"},
        # Otherwise the connector probes cloud metadata addresses when it logs in.
        "platform_detection_timeout_seconds": 0.0,
        **_secret(account),
    }
    if account.url:
        url = urlsplit(account.url)
        arguments |= {"protocol": url.scheme, "host": url.hostname, "port": url.port}
    return {name: value for name, value in arguments.items() if value is not None}


def _secret(account: SnowflakeAccount) -> dict[str, Any]:
    if key := os.environ.get(account.private_key_env, "").strip():
        return {"private_key": _der(_pem(key, account), account)}
    if token := os.environ.get(account.token_env, "").strip():
        return {"password": token}
    next_step = f"Set {account.private_key_env} to the user's private key, or to the path of its file."
    raise ConfigError("no key to log in with", place=account.namespace, next_step=next_step)


def _pem(value: str, account: SnowflakeAccount) -> bytes:
    if "-----BEGIN" in value:
        # Secret stores often keep a key on one line.
        return value.replace("\\n", "\n").encode()
    try:
        if len(value) <= _LONGEST_PATH:
            return Path(value).expanduser().read_bytes()
        return base64.b64decode(value)
    except (OSError, ValueError):
        # The value is not repeated: it may be a damaged key.
        problem = f"{account.private_key_env} holds neither a key nor the path of a readable file"
        raise ConfigError(problem, place=account.namespace, next_step="Set it to a PKCS#8 key.") from None


def _der(key: bytes, account: SnowflakeAccount) -> bytes:
    from cryptography.hazmat.primitives import serialization as keys

    passphrase = os.environ.get(account.passphrase_env, "").encode() or None
    load = keys.load_pem_private_key if b"-----BEGIN" in key else keys.load_der_private_key
    # A passphrase that is set for another account's key must not spoil one that needs none.
    for password in (None, passphrase):
        with suppress(TypeError, ValueError):
            loaded = load(key, password)
            return loaded.private_bytes(keys.Encoding.DER, keys.PrivateFormat.PKCS8, keys.NoEncryption())
    raise ConfigError(
        f"the key in {account.private_key_env} cannot be opened",
        place=account.namespace,
        next_step=f"Use a PKCS#8 private key; if it is encrypted, set {account.passphrase_env}.",
    )


class Refused(SourceError):
    """Snowflake turned one statement down, and the connection is still good."""

    @property
    def denied(self) -> bool:
        """A missing grant looks the same as a missing object."""
        return bool(_DENIED.search(self.problem))

    @property
    def lacks_privilege(self) -> bool:
        return bool(re.search("privilege|authoriz|permission", self.problem, re.IGNORECASE))

    @property
    def passing(self) -> bool:
        """Whether the failure is transient, so that the statement may work later."""
        return bool(_PASSING.search(self.problem))

    @property
    def too_much_data(self) -> bool:
        return "too much data" in self.problem


class NoWarehouse(SourceError):
    """No statement that reads a view can run."""


class SnowflakeSession:
    def __init__(self, connection: Any, namespace: str) -> None:
        self._connection = connection
        self.namespace = namespace

    def pages(self, sql: str, values: Mapping[str, Any] | None = None) -> Iterator[Page]:
        """The result by column, with names in lower case. There is always a first page, if an empty one."""
        with self._errors(), closing(self._connection.cursor()) as cursor:
            cursor.execute(sql, values)
            names = [column.name.lower() for column in cursor.description]
            rows = _next_rows(cursor)
            if not rows:
                yield dict.fromkeys(names, ())
            while rows:
                yield dict(zip(names, zip(*rows, strict=True), strict=True))
                del rows
                rows = _next_rows(cursor)

    def first_page(self, sql: str, values: Mapping[str, Any] | None = None) -> Page:
        return next(self.pages(sql, values))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        from snowflake.connector.errors import Error, ProgrammingError

        try:
            yield
        except ProgrammingError as error:
            if error.errno == _NO_WAREHOUSE:
                next_step = "Set `warehouse` under [[snowflake]], and grant the role USAGE on it."
                raise NoWarehouse(
                    "no warehouse is in use", place=self.namespace, next_step=next_step
                ) from None
            raise Refused(_words(error), place=self.namespace) from None
        except (Error, OSError) as error:
            raise SourceError(_words(error), place=self.namespace, next_step=_LATER) from None


def _next_rows(cursor: Any) -> list[tuple[Any, ...]]:
    rows: list[tuple[Any, ...]] = []
    size = 0
    while len(rows) < PAGE_ROWS and size < PAGE_CHARACTERS:
        if not (more := cursor.fetchmany(min(_FETCH_ROWS, PAGE_ROWS))):
            break
        rows += more
        size += sum(len(cell) for row in more for cell in row if type(cell) is str)
    return rows


@contextmanager
def login_errors(namespace: str) -> Iterator[None]:
    from snowflake.connector.errors import Error

    try:
        yield
    except Error as error:
        words = _words(error)
        if "JWT" in words:
            next_step = "Check `user`, and that its RSA_PUBLIC_KEY belongs to this private key."
        elif "network policy" in words.lower():
            next_step = "An access token needs a network policy on its user. `callisto init` shows how."
        elif "role" in words.lower():
            next_step = "Check `role`, and that it is granted to the user."
        else:
            next_step = "Check `account`, `user` and `url` under [[snowflake]], and the network."
        raise SourceError(f"cannot log in: {words}", place=namespace, next_step=next_step) from None


def _words(error: Exception) -> str:
    return scrub(" ".join(str(getattr(error, "raw_msg", None) or error).split()))[:400]
