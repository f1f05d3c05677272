"""Offers the tools to coding agents, over the Model Context Protocol on standard input and output."""

from importlib.metadata import version
from typing import Any

import anyio
import msgspec
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from callisto_dagster.chat import tools
from callisto_dagster.chat.reply import as_markdown
from callisto_dagster.model.errors import CallistoError
from callisto_dagster.services.questions.context import ContextCache
from callisto_dagster.services.workspace import Workspace

_INSTRUCTIONS = (
    "Callisto knows column-level lineage across warehouses, lakes and dashboards, and how each job runs. "
    "Before you change a column, call `what_if` or `trace`. After you edit pipeline code, call "
    "`working_tree_impact`, and after a rename `working_tree_fix`. No tool changes anything."
)
# A larger result would fill an agent's context; its text has the main facts.
_MOST_STRUCTURED_BYTES = 200_000


def build_server(workspace: Workspace) -> Server[Any]:
    contexts = ContextCache(workspace, remote=False)
    hints = types.ToolAnnotations(read_only_hint=True, idempotent_hint=True, open_world_hint=False)
    offered = [
        types.Tool(
            name=name, description=tools.description(kind), input_schema=tools.schema(kind), annotations=hints
        )
        for name, kind in tools.offered(remote=False).items()
    ]

    async def list_tools(_context: Any, _params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=offered)

    async def call_tool(_context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        return await anyio.to_thread.run_sync(_call, contexts, params.name, params.arguments or {})

    return Server(
        "callisto",
        version=version("callisto-dagster"),
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _call(contexts: ContextCache, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
    try:
        call = tools.run(tools.read_call(name, arguments, remote=False), contexts.current())
    except CallistoError as error:
        return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
    encoded = msgspec.json.encode(call.result)
    return types.CallToolResult(
        content=[types.TextContent(text=as_markdown(call.blocks))],
        structured_content=msgspec.json.decode(encoded) if len(encoded) <= _MOST_STRUCTURED_BYTES else None,
    )


def serve_stdio(workspace: Workspace) -> None:
    async def serve() -> None:
        server = build_server(workspace)
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(serve)
