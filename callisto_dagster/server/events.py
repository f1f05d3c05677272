"""The OpenLineage HTTP API: one event, or a batch."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from callisto_dagster.model.tables.events import RejectRow
from callisto_dagster.server.bodies import read_body
from callisto_dagster.server.intake import RETRY_AFTER_SECONDS, BehindError, Intake
from callisto_dagster.services.ingest.receive import Checked, check_body

# A larger body is checked in a thread, so that other senders are not held up.
_CHECKED_IN_PLACE_BYTES = 256_000


class Summary(msgspec.Struct):
    received: int
    successful: int
    failed: int
    retriable: int
    non_retriable: int


class FailedEvent(msgspec.Struct):
    index: int
    reason: str
    retriable: bool = False


class BatchReply(msgspec.Struct):
    status: Literal["success", "partial_success"]
    summary: Summary
    failed_events: list[FailedEvent]


def batch_reply(rows: Sequence[Checked]) -> BatchReply:
    failed = [FailedEvent(index, row.reason) for index, row in enumerate(rows) if isinstance(row, RejectRow)]
    summary = Summary(len(rows), len(rows) - len(failed), len(failed), 0, len(failed))
    return BatchReply("partial_success" if failed else "success", summary, failed)


def event_routes(intake: Intake) -> list[Route]:
    async def one(request: Request) -> Response:
        rows = await _receive(request, intake)
        if rejected := next((row for row in rows if isinstance(row, RejectRow)), None):
            raise HTTPException(400, f"Set aside: {rejected.reason}.")
        if not rows:
            raise HTTPException(400, "The body holds no event.")
        return Response()

    async def batch(request: Request) -> Response:
        reply = batch_reply(await _receive(request, intake))
        return Response(msgspec.json.encode(reply), media_type="application/json")

    # Marquez and the clients' defaults have the prefix; the ConnectRPC service's plain routes do not.
    return [
        Route(prefix + path, handler, methods=["POST"])
        for prefix in ("/api/v1", "")
        for path, handler in (("/lineage", one), ("/lineage/batch", batch))
    ]


async def _receive(request: Request, intake: Intake) -> list[Checked]:
    body = await read_body(request)
    small = len(body) <= _CHECKED_IN_PLACE_BYTES
    rows = check_body(body) if small else await run_in_threadpool(check_body, body)
    try:
        await intake.store(rows)
    except BehindError as error:
        raise HTTPException(503, str(error), {"Retry-After": str(RETRY_AFTER_SECONDS)}) from None
    return rows
