from callisto_dagster.cli.common import CONNECT
from callisto_dagster.model.extras import needs_extra

PANEL = CONNECT


def command() -> None:
    """Offer the read-only tools to a coding agent, by MCP over standard input and output."""
    from callisto_dagster.services.workspace import open_workspace

    with needs_extra("mcp"):
        from callisto_dagster.chat.mcp_server import serve_stdio
    serve_stdio(open_workspace())
