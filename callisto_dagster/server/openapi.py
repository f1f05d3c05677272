"""The OpenAPI document, which the explorer's API page is drawn from."""

from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from callisto_dagster.server.access import WRITE_TOKEN
from callisto_dagster.server.events import BatchReply
from callisto_dagster.server.questions import PREFIX, QUESTIONS

_EVENT = {
    "eventType": "COMPLETE",
    "eventTime": "2026-03-01T09:30:00Z",
    "producer": "https://example.com/my-producer",
    "schemaURL": "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent",
    "run": {"runId": "0195510e-6d40-7000-8000-000000000001"},
    "job": {"namespace": "airflow", "name": "daily.load_orders"},
    "inputs": [{"namespace": "postgres://db:5432", "name": "shop.public.orders"}],
    "outputs": [{"namespace": "snowflake://acme-prod", "name": "analytics.raw.orders"}],
}
_WRITES = f"Send `{WRITE_TOKEN}`, if it is set. What is accepted waits for the next refresh."
_RPC = "/lineage.v1.LineageService/"
_CONNECT = f"ConnectRPC, in Protobuf or JSON, as `lineage.proto` defines it. {_WRITES}"
# FastAPI does not describe these, since they bypass it for speed: the summary, the description, an example.
_RECEIVING: dict[str, tuple[str, str, object]] = {
    f"{PREFIX}lineage": ("Takes one OpenLineage event", f"Also at `/lineage`. {_WRITES}", _EVENT),
    f"{PREFIX}lineage/batch": ("Takes an array of events", f"Also at `/lineage/batch`. {_WRITES}", [_EVENT]),
    f"{_RPC}IngestEvent": ("Takes one event over ConnectRPC", _CONNECT, None),
    f"{_RPC}IngestBatch": ("Takes several events over ConnectRPC", _CONNECT, None),
    f"{_RPC}IngestOpenLineageBatch": ("Takes several events, and says which failed", _CONNECT, None),
    "/webhooks/github": ("Takes GitHub's webhook deliveries", "Signed with `CALLISTO_WEBHOOK_SECRET`.", None),
    "/webhooks/slack": ("Takes Slack's events and commands", "Signed with `SLACK_SIGNING_SECRET`.", None),
}
_QUERIES = {
    f"{PREFIX}ask": {"question": "What is not mapped?"},
    f"{PREFIX}cypher": {"query": "MATCH (d:Dataset) RETURN d.name LIMIT 5"},
}


class Problem(msgspec.Struct):
    """What is wrong, and what to do next."""

    message: str


def openapi_document(app: FastAPI) -> dict[str, Any]:
    """FastAPI describes the parameters. The answers' schemas come from their msgspec types."""
    document = get_openapi(title="Callisto", version="1", routes=app.routes)
    paths = document["paths"]
    (problem, batch_reply, *schemas), components = msgspec.json.schema_components(
        [Problem, BatchReply, *(kind.answer_type() for kind in QUESTIONS.values())],
        ref_template="#/components/schemas/{name}",
    )
    for name, schema in zip(QUESTIONS, schemas, strict=True):
        paths[PREFIX + name]["get"]["responses"] = {
            "200": _response("The answer.", schema),
            "400": _response("A parameter cannot be used, or a name is unknown or ambiguous.", problem),
            "401": _response("The read token is missing or wrong.", problem),
            "503": _response("The store cannot be read.", problem),
        }
    for path, query in _QUERIES.items():
        paths[path]["post"]["requestBody"] = _body(query)
    for path, (summary, description, example) in _RECEIVING.items():
        operation = {"summary": summary, "description": description, "tags": ["receiving"]}
        body = {"requestBody": _body(example)} if example else {}
        paths[path] = {"post": {**operation, **body, "responses": {"200": {"description": "Accepted."}}}}
    paths[f"{PREFIX}lineage/batch"]["post"]["responses"]["200"] = _response("What was accepted.", batch_reply)
    document["components"] = {
        "schemas": document["components"]["schemas"] | components,
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    }
    # The token is optional, since a server on loopback may have none.
    document["security"] = [{"token": []}, {}]
    return document


def _body(example: object) -> dict[str, Any]:
    schema = {"type": "array" if isinstance(example, list) else "object"}
    return {"required": True, "content": {"application/json": {"schema": schema, "example": example}}}


def _response(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
