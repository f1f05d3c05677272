from typing import Annotated

import typer

from callisto_dagster.cli.common import EXPLORE, Format, FormatOption, report_blocks, workspace

PANEL = EXPLORE


def command(
    name: Annotated[str, typer.Argument(help="A dataset: any unambiguous end of its dotted name.")],
    column: Annotated[str | None, typer.Option("--column", "-c", help="Only what feeds this column.")] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="When it was wrong; by default the newest event.")
    ] = None,
    output: FormatOption = Format.text,
) -> None:
    """Rank what upstream may have made a dataset late or wrong."""
    from callisto_dagster.model.times import read_time
    from callisto_dagster.render.blocks.answers import root_cause_blocks
    from callisto_dagster.services.catalog import open_catalog
    from callisto_dagster.services.questions.why import why

    with workspace() as opened:
        answer = why(open_catalog(opened, read_time(at, "--at") if at else None), name, column)
    report_blocks(answer, output, root_cause_blocks)
