"""GitHub's webhook. A delivery only names a pull request: the sensor reads it afresh, as in polling."""

import hashlib
import hmac
import os
from urllib.parse import parse_qs

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from callisto_dagster.server.bodies import read_body
from callisto_dagster.services.review.pull_watch import queue_pull_request
from callisto_dagster.services.workspace import Workspace

SECRET = "CALLISTO_WEBHOOK_SECRET"

# GitHub sends nothing larger.
_MAX_BYTES = 25 * 2**20
_ACTIONS = {
    "pull_request": {"opened", "reopened", "synchronize", "ready_for_review", "edited", "closed"},
    "workflow_run": {"completed"},
}


class _EventRepository(msgspec.Struct):
    full_name: str


class _Delivery(msgspec.Struct):
    action: str
    repository: _EventRepository
    # Only a pull_request delivery has one. A finished workflow may have left a manifest for any of them.
    number: int | None = None


def webhook_route(workspace: Workspace) -> Route:
    secret = os.environ.get(SECRET, "").strip().encode()

    async def receive(request: Request) -> Response:
        if not secret:
            raise HTTPException(403, f"Webhooks are off until the server's {SECRET} is set.")
        body = await read_body(request, _MAX_BYTES)
        expected = f"sha256={hmac.digest(secret, body, 'sha256').hex()}"
        if not hmac.compare_digest(
            request.headers.get("x-hub-signature-256", "").encode(), expected.encode()
        ):
            raise HTTPException(401, f"The signature is wrong. The hook's secret must equal {SECRET}.")
        actions = _ACTIONS.get(request.headers.get("x-github-event", ""))
        if not actions or (delivery := _parse(body)).action not in actions:
            return JSONResponse({"message": "Ignored: this event changes no report."})
        # The signature does not cover the delivery's id, so a replay is known by its body.
        identity, repository = hashlib.sha256(body).hexdigest(), delivery.repository.full_name
        if await run_in_threadpool(queue_pull_request, workspace, repository, delivery.number, identity):
            return JSONResponse({"message": "Queued."}, 202)
        return JSONResponse({"message": "Ignored: it came before, or the repository is not in the config."})

    return Route("/webhooks/github", receive, methods=["POST"])


def _parse(body: bytes) -> _Delivery:
    try:
        # A hook's content type is a form unless its owner chose JSON.
        text = parse_qs(body.decode())["payload"][0] if body.startswith(b"payload=") else body
        return msgspec.json.decode(text, type=_Delivery)
    except (ValueError, KeyError, RecursionError) as error:
        raise HTTPException(400, f"This is not a delivery as GitHub sends them: {error}") from None
