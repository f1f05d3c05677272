from typing import Annotated

import typer

from callisto_dagster.cli.common import EXPLORE, Format, FormatOption, report_blocks, workspace

PANEL = EXPLORE


def command(
    days: Annotated[int, typer.Option(min=1, help="Counted back from the newest event.")] = 30,
    output: FormatOption = Format.text,
) -> None:
    """List the tables and columns that nothing has read, with what their jobs cost."""
    from callisto_dagster.render.blocks.answers import unused_blocks
    from callisto_dagster.services.catalog import open_catalog
    from callisto_dagster.services.questions.unused import unused

    with workspace() as opened:
        answer = unused(open_catalog(opened), days)
    report_blocks(answer, output, unused_blocks)
