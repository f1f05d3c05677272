"""The official MCP client, against `callisto mcp` in a process of its own."""

import os
import shutil
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters

# Each tool, with the command that gives the same result.
SAME = [
    ("trace", {"name": "stg_orders", "column": "amount"}, "trace stg_orders --column amount"),
    ("compare", {"job": "orders_ingest", "pull_request": 42}, "compare orders_ingest --pr 42"),
    ("history", {"job": "orders_ingest"}, "history orders_ingest"),
    ("why", {"name": "revenue_daily"}, "why revenue_daily"),
    ("freshness", {"name": "revenue_daily"}, "freshness revenue_daily"),
    ("tagged", {"tag": "pii"}, "tagged pii"),
    ("unused", {"days": "7"}, "unused --days 7"),
    ("coverage", {}, "coverage"),
    ("search", {"text": "revenue"}, "search revenue"),
    ("show", {"name": "stg_orders"}, "show stg_orders"),
]


def test_an_agent_gets_the_facts_of_the_command_line(in_demo, callisto, tmp_path):
    repo = shutil.copytree(in_demo / "repo", tmp_path / "repo")
    model = repo / "sql" / "stg_orders.sql"
    model.write_text(model.read_text().replace("o.amount,", "o.amount as total,"))
    calls = [(name, arguments) for name, arguments, _ in SAME]
    calls += [("what_if", {"action": "drop", "name": "stg_orders.amount"}), ("working_tree_impact", {})]
    calls += [("trace", {"name": "orders"}), ("trace", {"depth": 0}), ("drop_table", {})]

    async def talk():
        program = ["-c", "from callisto_dagster.cli.main import main; main()", "mcp"]
        server = StdioServerParameters(command=sys.executable, args=program, env=dict(os.environ), cwd=repo)
        async with Client(server) as client:
            return (await client.list_tools()).tools, [await client.call_tool(*call) for call in calls]

    offered, (*results, supposed, edited, ambiguous, invalid, unknown) = anyio.run(talk)
    assert all(tool.annotations.read_only_hint and tool.description for tool in offered)
    for result, (*_, command) in zip(results, SAME, strict=True):
        assert result.structured_content == callisto(*command.split(), "--format", "json").json
    asked = callisto("ask", "what if I drop stg_orders.amount", "--format", "json").json
    assert f"I took that as: {asked['understood']}.\n\n{supposed.content[0].text}" == asked["text"]
    report = callisto("impact", "--repo", repo, "--format", "json").json
    assert edited.structured_content["verdict"] == "breaks"
    assert edited.structured_content["impacts"] == report["impacts"]
    assert all(result.is_error for result in (ambiguous, invalid, unknown))
    assert "analytics.raw.orders" in ambiguous.content[0].text


@pytest.mark.parametrize(
    ("command", "ours", "library"), [("mcp", "mcp_server", "mcp"), ("slack", "slack", "slack_bolt")]
)
def test_a_missing_extra_is_named(callisto, monkeypatch, command, ours, library):
    monkeypatch.delitem(sys.modules, f"callisto_dagster.chat.{ours}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    finished = callisto(command)
    assert finished.status == 2 and f"`{command}` extra" in finished.err
