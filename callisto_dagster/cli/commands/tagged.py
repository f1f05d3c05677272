from typing import Annotated

import typer

from callisto_dagster.cli.common import EXPLORE, Format, FormatOption, report_blocks, workspace

PANEL = EXPLORE


def command(
    tag: Annotated[str, typer.Argument(help="A tag such as pii, its value, or name=value.")],
    output: FormatOption = Format.text,
) -> None:
    """Follow tagged columns everywhere, and say whether they are hashed or aggregated on the way."""
    from callisto_dagster.render.blocks.answers import tagged_blocks
    from callisto_dagster.services.catalog import open_catalog
    from callisto_dagster.services.questions.tagged import tagged

    with workspace() as opened:
        answer = tagged(open_catalog(opened), tag)
    report_blocks(answer, output, tagged_blocks)
