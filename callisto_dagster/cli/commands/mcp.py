from callisto_dagster.cli.common import CONNECT, readable_workspace
from callisto_dagster.model.extras import needs_extra

PANEL = CONNECT


def command() -> None:
    """Offer the read-only tools to a coding agent, by MCP over standard input and output."""
    with needs_extra("mcp"):
        from callisto_dagster.chat.mcp_server import serve_stdio
    serve_stdio(readable_workspace())
