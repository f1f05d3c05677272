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
    with closing(connect(open_workspace(), warn)):
        Event().wait()
