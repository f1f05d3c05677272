from callisto_dagster.cli.common import CONNECT
from callisto_dagster.model.extras import needs_extra

PANEL = CONNECT


def command() -> None:
    """Offer the read-only tools to a coding agent, by MCP over standard input and output."""
    from callisto_dagster.services.workspace import open_workspace

    with needs_extra("mcp"):
        from callisto_dagster.chat.mcp_server import serve_stdio
    workspace = open_workspace()
    workspace.store.snapshot()  # Refuses a newer store now, and not in every answer.
    serve_stdio(workspace)
