from typing import Annotated

import typer

from callisto_dagster.cli.common import CONNECT, readable_workspace, warn

PANEL = CONNECT


def command(
    host: Annotated[str, typer.Option(help="Beyond loopback, both tokens must be set.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 5000,
) -> None:
    """Receive OpenLineage events and GitHub webhooks, and serve the read API and the explorer."""
    from callisto_dagster.server.access import tokens_for
    from callisto_dagster.server.app import build_app, listen, serve

    workspace = readable_workspace()
    app, listener = build_app(workspace, tokens_for(host)), listen(host, port)
    address = f"[{host}]" if ":" in host else host
    warn(f"Serving {workspace.store.url} at http://{address}:{listener.getsockname()[1]}")
    serve(app, listener)
