"""The read API: a GET route for each question of `callisto_dagster.api`, with the same parameters."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args

import msgspec
from fastapi import APIRouter, Query
from starlette.responses import Response

from callisto_dagster.api import Callisto
from callisto_dagster.model.config.root import Config
from callisto_dagster.services.questions.withholding import for_readers

PREFIX = "/api/v1/"
QUESTIONS = tuple(name for name in vars(Callisto) if not name.startswith("_"))


def read_router(callisto: Callisto, config: Config) -> APIRouter:
    router = APIRouter()
    for name in QUESTIONS:
        question = getattr(callisto, name)
        router.get(PREFIX + name, operation_id=name, summary=question.__doc__)(endpoint(question, config))
    return router


def endpoint(
    question: Callable[..., Any], config: Config, present: Callable[[Any], object] = lambda answer: answer
) -> Callable[..., Response]:
    """Takes the question's parameters from the query string. Every answer passes `withhold_sql` here."""

    def answer(**arguments: Any) -> Response:
        body = msgspec.json.encode(present(for_readers(config, question(**arguments))))
        return Response(body, media_type="application/json", headers={"Cache-Control": "no-store"})

    parameters = [_from_query(one) for one in inspect.signature(question).parameters.values()]
    answer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return answer


def _from_query(parameter: inspect.Parameter) -> inspect.Parameter:
    kind, meta = get_args(parameter.annotation)
    # A time stays text, so that it is read as the CLI reads it.
    kind = str | None if str in get_args(kind) else kind
    query = Query(description=meta.description, ge=meta.ge, le=meta.le, max_length=meta.max_length)
    return parameter.replace(annotation=Annotated[kind, query])
