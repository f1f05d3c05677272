"""Turns the RPC messages into OpenLineage's JSON, and stores them as the HTTP routes do."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from connectrpc.code import Code
from connectrpc.errors import ConnectError
from connectrpc.request import RequestContext
from protobuf import Message
from starlette.concurrency import run_in_threadpool
from starlette.routing import Mount

from callisto_dagster.model.tables.events import RejectRow
from callisto_dagster.server.bodies import MAX_BODY_BYTES
from callisto_dagster.server.events import batch_reply
from callisto_dagster.server.intake import RETRY_AFTER_SECONDS, BehindError, Intake
from callisto_dagster.server.rpc import lineage_pb as pb
from callisto_dagster.server.rpc.lineage_connect import LineageService, LineageServiceASGIApplication
from callisto_dagster.services.ingest.receive import Checked, check_values
from callisto_dagster.sources.events.split import decode_json

Context = RequestContext[Any, Any]


def rpc_route(intake: Intake) -> Mount:
    application: Any = LineageServiceASGIApplication(_Service(intake), read_max_bytes=MAX_BODY_BYTES)
    return Mount(application.path, application)


class _Service(LineageService):
    def __init__(self, intake: Intake) -> None:
        self._intake = intake

    async def ingest_event(
        self, request: pb.IngestEventRequest, context: Context, /
    ) -> pb.IngestEventResponse:
        (row,) = await self._receive([request.event], context)
        if isinstance(row, RejectRow):
            raise ConnectError(Code.INVALID_ARGUMENT, f"Set aside: {row.reason}.")
        return pb.IngestEventResponse(status="ok")

    async def ingest_batch(
        self, request: pb.IngestBatchRequest, context: Context, /
    ) -> pb.IngestBatchResponse:
        reply = batch_reply(await self._receive(request.events, context))
        return pb.IngestBatchResponse(ingested=reply.summary.successful)

    async def ingest_open_lineage_batch(
        self, request: pb.IngestOpenLineageBatchRequest, context: Context, /
    ) -> pb.IngestOpenLineageBatchResponse:
        events = [wrapper.event.value if wrapper.event else None for wrapper in request.events]
        reply = batch_reply(await self._receive(events, context))
        return pb.IngestOpenLineageBatchResponse.from_json(msgspec.json.encode(reply))

    async def _receive(self, messages: Sequence[Message[Any] | None], context: Context) -> list[Checked]:
        rows = await run_in_threadpool(lambda: check_values([_as_openlineage(m) for m in messages]))
        try:
            await self._intake.store(rows)
        except BehindError as error:
            context.response_headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
            raise ConnectError(Code.UNAVAILABLE, str(error)) from None
        return rows


def _as_openlineage(message: Message[Any] | None) -> dict[str, Any]:
    """Protobuf's JSON matches OpenLineage's, except for `schemaURL` and where column lineage is nested."""
    try:
        event: dict[str, Any] = msgspec.json.decode(message.to_json()) if message else {}
    except (ValueError, RecursionError) as error:
        raise ConnectError(Code.INVALID_ARGUMENT, f"An event has no form in JSON: {error}") from None
    with suppress(ValueError, RecursionError):
        original = decode_json(event.pop("rawJson", ""))
        if isinstance(original, dict) and "eventTime" in original:
            return original
    if "schemaUrl" in event:
        event["schemaURL"] = event.pop("schemaUrl")
    for dataset in (*event.get("inputs", ()), *event.get("outputs", ()), event.get("dataset", {})):
        if lineage := dataset.pop("columnLineage", None):
            dataset.setdefault("facets", {})["columnLineage"] = lineage
    return event
