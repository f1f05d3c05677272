"""Who may reach which route.

A route whose token is set needs that token. One whose token is not set is only for programs on this
machine: it refuses a request that a page from another site made through the user's browser.
"""

import hmac
import ipaddress
import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from callisto_dagster.model.errors import ConfigError

WRITE_TOKEN = "CALLISTO_WRITE_TOKEN"
READ_TOKEN = "CALLISTO_READ_TOKEN"

_WRITE_PATHS = ("/api/v1/lineage", "/lineage")
# These hold nothing from the store, or check a signature of their own.
_OPEN_PATHS = ("/", "/healthz", "/docs", "/openapi.json")
_OPEN_FOLDERS = ("/static/", "/webhooks/")


@dataclass(frozen=True)
class Tokens:
    write: str | None = field(repr=False)
    read: str | None = field(repr=False)


def tokens_for(host: str) -> Tokens:
    """The tokens in the environment, if they are enough for listening on `host`."""
    tokens = Tokens(*(os.environ.get(name, "").strip() or None for name in (WRITE_TOKEN, READ_TOKEN)))
    make = "Make each with `openssl rand -hex 32`."
    if not (is_loopback(host) or (tokens.write and tokens.read)):
        raise ConfigError(f"listening on `{host}` needs both {WRITE_TOKEN} and {READ_TOKEN}", next_step=make)
    if tokens.write and tokens.write == tokens.read:
        raise ConfigError(
            f"{WRITE_TOKEN} and {READ_TOKEN} must differ, or every producer can read", next_step=make
        )
    return tokens


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Access:
    def __init__(self, app: ASGIApp, tokens: Tokens) -> None:
        self._app, self._tokens = app, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope["path"], Headers(scope=scope)) if scope["type"] != "lifespan" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, path: str, headers: Headers) -> JSONResponse | None:
        if path in _OPEN_PATHS or path.startswith(_OPEN_FOLDERS):
            return None
        writes = path.startswith(_WRITE_PATHS)
        name, token = (WRITE_TOKEN, self._tokens.write) if writes else (READ_TOKEN, self._tokens.read)
        if token is None:
            if _is_local(headers):
                return None
            return _refuse(
                403, "permission_denied", f"Requests from other sites and hosts need {name} to be set."
            )
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(
            given.strip().encode("latin-1"), token.encode()
        ):
            return None
        return _refuse(
            401, "unauthenticated", f"Send the server's {name} as `Authorization: Bearer <token>`."
        )


def _is_local(headers: Headers) -> bool:
    """The Host must itself be a loopback name, since DNS rebinding can point any name at loopback."""
    host = headers.get("host", "")
    try:
        named_locally = is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
    same_origin = headers.get("origin", f"http://{host}") == f"http://{host}"
    return named_locally and same_origin and headers.get("sec-fetch-site", "none") in ("none", "same-origin")


def _refuse(status: int, code: str, message: str) -> JSONResponse:
    # In the shape of a Connect error, so that RPC clients show the message too.
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"code": code, "message": message}, status, headers)
