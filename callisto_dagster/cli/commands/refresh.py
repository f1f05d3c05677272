from dataclasses import replace
from typing import Annotated

import typer

from callisto_dagster.cli.common import LOAD, Format, FormatOption, report, warn, workspace
from callisto_dagster.cli.garbage import freezing_survivors

PANEL = LOAD


def command(
    force: Annotated[
        bool, typer.Option("--force", help="Read each Snowflake account now, even within its interval.")
    ] = False,
    output: FormatOption = Format.text,
) -> None:
    """Read the configured sources, then bring the derived tables up to date."""
    from callisto_dagster.render.formats.commands import outcomes_table
    from callisto_dagster.services.derive.refresh import refresh
    from callisto_dagster.services.ingest.warehouses import without_intervals

    with freezing_survivors(), workspace() as opened:
        outcomes = refresh(replace(opened, config=without_intervals(opened.config)) if force else opened)
    for name, outcome in outcomes.items():
        for message in outcome.problems + outcome.notes:
            warn(f"{name}: {message}")
    report({"steps": outcomes}, output, lambda _: outcomes_table(outcomes))
