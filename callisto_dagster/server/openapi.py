"""The OpenAPI document. FastAPI knows the parameters; the answers' schemas come from their msgspec types."""

from typing import Any, get_type_hints

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from callisto_dagster.api import Callisto
from callisto_dagster.server.reading import PREFIX, QUESTIONS


class Problem(msgspec.Struct):
    """What is wrong, and what to do next."""

    message: str


def openapi_document(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(title="Callisto", version="1", routes=app.routes)
    answers = [get_type_hints(getattr(Callisto, name))["return"] for name in QUESTIONS]
    (problem, *schemas), components = msgspec.json.schema_components(
        [Problem, *answers], ref_template="#/components/schemas/{name}"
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
    # On loopback, a server may have no token.
    document["security"] = [{"token": []}, {}]
    return document


def _response(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
