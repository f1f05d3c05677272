"""The connector's arguments for an account, with its secrets taken from the environment."""

import base64
import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from callisto_dagster.model.config.snowflake import SnowflakeAccount
from callisto_dagster.model.errors import ConfigError

# Marks our own queries, so that they are left out of the history that we store.
QUERY_TAG = "callisto"
LOGIN_TIMEOUT_S = 30
QUERY_TIMEOUT_S = 1800

# Any RSA key that Snowflake accepts is longer than this as text, and hardly any path is.
_LONGEST_PATH = 1024


def login_arguments(account: SnowflakeAccount) -> dict[str, Any]:
    if not account.user:
        next_step = "Set `user` under [[snowflake]], or `exports` to read a folder instead."
        raise ConfigError("no user to log in as", place=account.namespace, next_step=next_step)
    arguments = {
        "account": account.namespace.removeprefix("snowflake://"),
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
