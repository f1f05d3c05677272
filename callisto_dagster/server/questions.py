"""The read API: a GET route for each question in the registry."""

from collections.abc import Callable
from inspect import Signature
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query
from starlette.responses import Response

from callisto_dagster.services.questions.context import ContextCache, QueryContext
from callisto_dagster.services.questions.question import Question, QuestionParameter
from callisto_dagster.services.questions.registry import questions

PREFIX = "/api/v1/"
QUESTIONS = questions(remote=True)

Presenter = Callable[[Question[Any], Any, QueryContext], object]


def question_router(contexts: ContextCache) -> APIRouter:
    router = APIRouter()
    for name, kind in QUESTIONS.items():
        router.get(PREFIX + name, operation_id=name, summary=kind.paragraphs()[0])(endpoint(kind, contexts))
    return router


def endpoint(
    kind: type[Question[Any]], contexts: ContextCache, present: Presenter | None = None
) -> Callable[..., Response]:
    """Takes the question's parameters from the query string. `present` turns the answer into the body."""

    def respond(**arguments: Any) -> Response:
        question, context = kind(**arguments), contexts.current()
        answer = question.ask(context)
        return json_response(present(question, answer, context) if present else answer)

    respond.__signature__ = Signature([one.in_signature(_annotation(one)) for one in kind.parameters()])  # type: ignore[attr-defined]
    return respond


def _annotation(one: QuestionParameter) -> Any:
    most = one.most_over_http or one.most
    return Annotated[
        one.kind, Query(description=one.description, ge=one.least, le=most, max_length=one.longest)
    ]


def json_response(body: object) -> Response:
    headers = {"Cache-Control": "no-store"}
    return Response(msgspec.json.encode(body), media_type="application/json", headers=headers)
