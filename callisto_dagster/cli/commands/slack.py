from contextlib import closing
from threading import Event

from callisto_dagster.cli.common import CONNECT, readable_workspace, warn
from callisto_dagster.model.extras import needs_extra

PANEL = CONNECT


def command() -> None:
    """Answer questions in Slack, by Socket Mode, which needs no public address."""
    with needs_extra("slack"):
        from callisto_dagster.chat.slack import connect
    with closing(connect(readable_workspace(), warn)):
        Event().wait()
