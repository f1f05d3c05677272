"""Questions in words, for the explorer's chat and for scripts."""

from typing import Any

import msgspec
from fastapi import APIRouter
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request

from callisto_dagster.chat.ask import ask, examples
from callisto_dagster.chat.context import Desks
from callisto_dagster.chat.reply import Turn
from callisto_dagster.server.bodies import read_body
from callisto_dagster.services.workspace import Workspace

_MAX_BYTES = 2_000_000
_SHAPE = '{"question": "...", "history": [{"question": "...", "answer": "..."}]}'


class _Question(msgspec.Struct):
    question: str
    history: list[Turn] = []


def ask_router(workspace: Workspace) -> APIRouter:
    router, desks = APIRouter(prefix="/api/v1"), Desks(workspace, remote=True)

    def answer(asked: _Question) -> dict[str, Any]:
        return ask(desks.current(), asked.question, asked.history).as_json(results=False)

    @router.get("/ask", summary="Questions that this store can answer, and the model in use")
    def ask_examples() -> dict[str, Any]:
        return {"examples": examples(desks.current()), "model": workspace.config.ask.model}

    @router.post("/ask", summary="Answers a question in words", description=f"The body is `{_SHAPE}`.")
    async def ask_question(request: Request) -> dict[str, Any]:
        try:
            asked = msgspec.json.decode(await read_body(request, _MAX_BYTES), type=_Question)
        except (ValueError, RecursionError) as error:
            raise HTTPException(400, f"{error}. Send {_SHAPE}.") from None
        return await run_in_threadpool(answer, asked)

    return router
