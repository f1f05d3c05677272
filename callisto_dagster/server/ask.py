"""Questions in words, for the explorer's chat and for scripts."""

from typing import Any

import msgspec
from fastapi import APIRouter
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from callisto_dagster.chat.ask import ask, examples
from callisto_dagster.chat.reply import Turn
from callisto_dagster.server.bodies import read_json
from callisto_dagster.services.questions.context import ContextCache

_MAX_BYTES = 2_000_000
_SHAPE = '{"question": "...", "history": [{"question": "...", "answer": "..."}]}'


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
