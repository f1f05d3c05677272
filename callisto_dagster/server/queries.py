"""The routes that take a free-form query in their body: a question in words, or Cypher."""

import asyncio
from typing import Any

import msgspec
from fastapi import APIRouter
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from callisto_dagster.chat.ask import ask, examples
from callisto_dagster.chat.reply import Turn
from callisto_dagster.model.property_graph import QueryResult
from callisto_dagster.server.bodies import read_json
from callisto_dagster.services.questions.context import ContextCache
from callisto_dagster.services.questions.cypher import cypher

_MAX_BYTES = 2_000_000
_SHAPE = '{"question": "...", "history": [{"question": "...", "answer": "..."}]}'
# Each Cypher query may take a process of 2 GB, so only this many run at once.
_AT_ONCE = 2
_MAX_CYPHER_BYTES = 200_000


class _AskRequest(msgspec.Struct):
    question: str
    history: list[Turn] = []


def ask_router(contexts: ContextCache) -> APIRouter:
    router = APIRouter(prefix="/api/v1")

    def answer(asked: _AskRequest) -> dict[str, Any]:
        return ask(contexts.current(), asked.question, asked.history).as_json(results=False)

    @router.get("/ask", summary="Questions that this store can answer, and the model in use")
    def ask_examples() -> dict[str, Any]:
        context = contexts.current()
        return {"examples": examples(context), "model": context.workspace.config.ask.model}

    @router.post("/ask", summary="Answers a question in words", description=f"The body is `{_SHAPE}`.")
    async def ask_question(request: Request) -> dict[str, Any]:
        return await run_in_threadpool(answer, await read_json(request, _AskRequest, _MAX_BYTES, _SHAPE))

    return router


class _CypherRequest(msgspec.Struct):
    query: str


def cypher_router(contexts: ContextCache) -> APIRouter:
    router, turns = APIRouter(), asyncio.Semaphore(_AT_ONCE)

    def answer(query: str) -> QueryResult:
        context = contexts.current()
        return cypher(context.workspace, query, context.snapshot)

    @router.post("/api/v1/cypher", summary='Runs a reading Cypher query, sent as {"query": "..."}')
    async def run(request: Request) -> Response:
        asked = await read_json(request, _CypherRequest, _MAX_CYPHER_BYTES, '{"query": "MATCH ..."}')
        async with turns:
            result = await run_in_threadpool(answer, asked.query)
        return Response(msgspec.json.encode(result), media_type="application/json")

    return router
