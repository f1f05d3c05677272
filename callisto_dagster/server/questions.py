"""The read API: a GET route for each question in the registry, and the OpenAPI document."""

from collections.abc import Callable
from inspect import Signature
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, FastAPI, Query
from fastapi.openapi.utils import get_openapi
from starlette.responses import Response

from callisto_dagster.services.questions.context import ContextCache, QueryContext
from callisto_dagster.services.questions.question import Question, QuestionParameter
from callisto_dagster.services.questions.registry import questions

PREFIX = "/api/v1/"
QUESTIONS = questions(remote=True)

Presenter = Callable[[Question[Any], Any, QueryContext], object]


class Problem(msgspec.Struct):
    """What is wrong, and what to do next."""

    message: str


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


def openapi_document(app: FastAPI) -> dict[str, Any]:
    """FastAPI describes the parameters. The answers' schemas come from their msgspec types."""
    document = get_openapi(title="Callisto", version="1", routes=app.routes)
    (problem, *schemas), components = msgspec.json.schema_components(
        [Problem, *(kind.answer_type() for kind in QUESTIONS.values())],
        ref_template="#/components/schemas/{name}",
    )
    for name, schema in zip(QUESTIONS, schemas, strict=True):
        document["paths"][PREFIX + name]["get"]["responses"] = {
            "200": _response("The answer.", schema),
            "400": _response("A parameter cannot be used, or a name is unknown or ambiguous.", problem),
            "401": _response("The read token is missing or wrong.", problem),
            "503": _response("The store cannot be read.", problem),
        }
    document["components"] = {
        "schemas": document["components"]["schemas"] | components,
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    }
    # The token is optional, since a server on loopback may have none.
    document["security"] = [{"token": []}, {}]
    return document


def _response(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
