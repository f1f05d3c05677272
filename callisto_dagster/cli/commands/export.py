from typing import Annotated

import msgspec
import typer

from callisto_dagster.cli.common import CONNECT, warn

PANEL = CONNECT


def command(
    inferred: Annotated[
        bool, typer.Option("--inferred", help="Include the edges that were matched by name.")
    ] = False,
) -> None:
    """Print the column lineage as OpenLineage job events, one on each line."""
    from callisto_dagster.model.units import plural
    from callisto_dagster.services.admin.export import lineage_events
    from callisto_dagster.services.workspace import open_workspace

    written = 0
    for event in lineage_events(open_workspace(), inferred=inferred):
        print(msgspec.json.encode(event, order="sorted").decode())
        written += 1
    warn(f"Wrote {plural(written, 'event')}.")
