"""The part of the surface that has no published schema, seen by using Callisto on the demo's store.

Each function takes the demo's folder, and yields subjects with their facts. The current folder and store
are empty ones, which may be written to.
"""

import io
import json
import os
import shlex
from contextlib import redirect_stdout, suppress
from pathlib import Path
from unittest.mock import patch

import anyio
import requests
from mcp import Client

from callisto_dagster.chat.mcp_server import build_server
from callisto_dagster.cli.main import main
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.events import event, write_lines
from callisto_dagster_tests.server.running import serving
from callisto_dagster_tests.surface.facts import input_facts, value_facts

_READING = """\
ask "who owns stg_orders"
compare orders_ingest --pr 42
coverage
cypher "MATCH (d:Dataset) RETURN d.name"
freshness revenue_daily
history orders_ingest
impact --repo {demo}/repo --base main --head rename-order-amount
regressions
runs
search revenue
show stg_orders
show orders_ingest
sql-lineage {demo}/repo/sql/stg_orders.sql
tagged pii
trace stg_orders --column amount
unused --days 7
why finance_weekly"""
_WRITING = ("refresh", "ingest events.jsonl", "status --rejects", "doctor", "rebuild", "maintain", "init")
_TOOL_CALLS = {
    "compare": {"job": "orders_ingest", "pull_request": 42},
    "coverage": {},
    "freshness": {"name": "revenue_daily"},
    "history": {"job": "orders_ingest"},
    "owned_by": {"owner": "finance"},
    "owner": {"name": "stg_orders"},
    "pull_request": {"number": 42},
    "pull_requests": {},
    "regressions": {"job": "customer_features"},
    "route": {"source": "stg_orders.amount", "target": "finance_weekly"},
    "search": {"text": "revenue"},
    "show": {"name": "stg_orders"},
    "tagged": {"tag": "pii"},
    "trace": {"name": "stg_orders", "column": "amount"},
    "unused": {"days": 7},
    "what_if": {"action": "drop", "name": "stg_orders.amount"},
    "why": {"name": "finance_weekly"},
}


def _using(demo):
    return patch.dict(
        os.environ, CALLISTO_CONFIG=str(demo / "callisto.toml"), CALLISTO_HOME=str(demo / ".callisto")
    )


def printed(*arguments):
    with redirect_stdout(io.StringIO()) as out, suppress(SystemExit):
        main(list(arguments))
    return out.getvalue()


def _json_of(line):
    arguments = shlex.split(line)
    return f"output of {arguments[0]}", value_facts(json.loads(printed(*arguments, "--format", "json")))


def _json_lines_of(*arguments):
    lines = [json.loads(line) for line in printed(*arguments).splitlines()]
    return f"lines of {arguments[0]}", value_facts(lines)


def command_output(demo):
    write_lines(Path("events.jsonl"), [event(), {"not": "an event"}])
    write_lines(
        Path("batch.jsonl"), [{"id": "1", "sql": "create table b as select x from a", "dialect": "ansi"}]
    )
    yield from map(_json_of, _WRITING)
    yield _json_lines_of("sql-lineage", "--batch", "batch.jsonl")
    with _using(demo):
        yield from map(_json_of, _READING.format(demo=shlex.quote(str(demo))).splitlines())
        yield _json_lines_of("export")


def route_output(demo):
    def answer(url, method, path, body=None):
        return f"route {method} {path}", value_facts(requests.request(method, url + path, json=body).json())

    with serving() as url:
        yield answer(url, "GET", "/healthz")
        yield answer(url, "POST", "/api/v1/lineage/batch", [event(), {"not": "an event"}])
    with _using(demo), serving() as url:
        yield answer(url, "GET", "/api/v1/ask")
        yield answer(url, "POST", "/api/v1/ask", {"question": "who owns stg_orders"})
        yield answer(url, "POST", "/api/v1/cypher", {"query": "MATCH (d:Dataset) RETURN d.name"})


def mcp_tools(demo):
    async def talk():
        async with Client(build_server(open_workspace())) as client:
            calls = _TOOL_CALLS | {"working_tree_impact": {"repo": str(demo / "repo"), "base": "main~2"}}
            results = {name: await client.call_tool(name, arguments) for name, arguments in calls.items()}
            return (await client.list_tools()).tools, results

    with _using(demo):
        offered, results = anyio.run(talk)
    for tool in offered:
        yield f"mcp tool {tool.name}", input_facts(tool.input_schema)
    for name, result in results.items():
        assert not result.is_error, result.content
        yield f"mcp tool {name}", value_facts(result.structured_content, "result")


def estate_assets(demo):
    from callisto_dagster.defs.estate.location import estate

    with _using(demo):
        yield "dagster estate assets", [key.to_user_string() for key in estate().resolve_all_asset_keys()]


PARTS = (command_output, route_output, mcp_tools, estate_assets)
