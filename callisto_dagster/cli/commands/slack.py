from contextlib import closing
from threading import Event

from callisto_dagster.cli.common import CONNECT, warn
from callisto_dagster.model.extras import needs_extra

PANEL = CONNECT


def command() -> None:
    """Answer questions in Slack, by Socket Mode, which needs no public address."""
    from callisto_dagster.services.workspace import open_workspace

    with needs_extra("slack"):
        from callisto_dagster.chat.slack import connect
    workspace = open_workspace()
    workspace.store.snapshot()  # Refuses a newer store now, and not in every answer.
    with closing(connect(workspace, warn)):
        Event().wait()
