from typing import Annotated

import typer

from callisto_dagster.cli.common import EXPLORE, Format, FormatOption, report_blocks, workspace

PANEL = EXPLORE


def command(
    name: Annotated[str, typer.Argument(help="A dataset: any unambiguous end of its dotted name.")],
    output: FormatOption = Format.text,
) -> None:
    """Show when a dataset was last updated, and the jobs and waits that decide when it lands."""
    from callisto_dagster.render.blocks.answers import freshness_blocks
    from callisto_dagster.services.catalog import open_catalog
    from callisto_dagster.services.questions.freshness import freshness

    with workspace() as opened:
        answer = freshness(open_catalog(opened), name)
    report_blocks(answer, output, freshness_blocks)
