"""The route for Cypher queries."""

import asyncio

import msgspec
from fastapi import APIRouter
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from callisto_dagster.server.bodies import read_json
from callisto_dagster.services.questions.cypher import cypher
from callisto_dagster.services.workspace import Workspace

# Each query may take a process of 2 GB, so more than this wait their turn.
_AT_ONCE = 2
_MAX_BYTES = 200_000


class CypherRequest(msgspec.Struct):
    query: str


def cypher_router(workspace: Workspace) -> APIRouter:
    router, turns = APIRouter(), asyncio.Semaphore(_AT_ONCE)

    @router.post("/api/v1/cypher", summary='Runs a reading Cypher query, sent as {"query": "..."}')
    async def run(request: Request) -> Response:
        asked = await read_json(request, CypherRequest, _MAX_BYTES, '{"query": "MATCH ..."}')
        async with turns:
            result = await run_in_threadpool(cypher, workspace, asked.query)
        return Response(msgspec.json.encode(result), media_type="application/json")

    return router
