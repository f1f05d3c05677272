"""Slack's events and slash commands, over HTTP. Bolt checks each request's signature and age."""

import os

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from callisto_dagster.model.extras import needs_extra
from callisto_dagster.server.bodies import read_body
from callisto_dagster.services.workspace import Workspace

SECRET = "SLACK_SIGNING_SECRET"

_PATH = "/webhooks/slack"
_MAX_BYTES = 1_000_000


def slack_route(workspace: Workspace) -> Route:
    if not (secret := os.environ.get(SECRET, "").strip()):
        return Route(_PATH, _refuse, methods=["POST"])
    with needs_extra("slack"):
        from slack_bolt.adapter.starlette.handler import to_bolt_request, to_starlette_response

        from callisto_dagster.chat.slack import slack_app
    app = slack_app(workspace, secret)

    async def receive(request: Request) -> Response:
        body = await read_body(request, _MAX_BYTES)
        try:
            return to_starlette_response(
                await run_in_threadpool(app.dispatch, to_bolt_request(request, body))
            )
        except (ValueError, TypeError, AttributeError, RecursionError):
            # Bolt reads the body before it checks the signature.
            raise HTTPException(400, "This is not a request as Slack sends them.") from None

    return Route(_PATH, receive, methods=["POST"])


async def _refuse(_: Request) -> Response:
    raise HTTPException(403, f"Slack is off until the server's {SECRET} is set.")
