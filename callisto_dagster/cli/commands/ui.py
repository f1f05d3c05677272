import os
import sys
from typing import Annotated

import typer

from callisto_dagster.cli.common import EXPLORE, warn, workspace

PANEL = EXPLORE


def command(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port, on 127.0.0.1.")] = 3000,
) -> None:
    """Open the Dagster UI on this store, with the refresh schedule and the sensors running."""
    from callisto_dagster.services.admin.dagster_home import URL_VARIABLE, dagster_home

    with workspace() as opened:
        opened.store.snapshot()  # Refuses a newer store here, and not in every run.
        home = dagster_home(opened.store)
    url = f"http://127.0.0.1:{port}"
    settings = {
        "DAGSTER_HOME": str(home),
        URL_VARIABLE: url,
        "CALLISTO_HOME": opened.store.url,
        **({"CALLISTO_CONFIG": opened.config.file} if opened.config.file else {}),
    }
    warn(f"Starting the Dagster UI at {url}; Ctrl-C stops it.")
    options = ["-w", str(home / "workspace.yaml"), "--host", "127.0.0.1", "--port", str(port)]
    # Hides Dagster's advice to run `dg dev`, which the user cannot act on.
    python = [sys.executable, "-W", "ignore:Function `dev_command` is superseded"]
    os.execve(sys.executable, [*python, "-m", "dagster", "dev", *options], os.environ | settings)
