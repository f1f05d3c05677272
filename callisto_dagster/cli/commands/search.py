from typing import Annotated

import typer

from callisto_dagster.cli.common import EXPLORE, Format, FormatOption, report_blocks, workspace

PANEL = EXPLORE


def command(
    text: Annotated[list[str], typer.Argument(help="Words from a name, tag, owner or description.")],
    limit: Annotated[int, typer.Option(min=0, help="How many; 0 for all.")] = 25,
    output: FormatOption = Format.text,
) -> None:
    """Find datasets, columns and jobs."""
    from callisto_dagster.render.blocks.lookups import matches_blocks
    from callisto_dagster.services.catalog import open_catalog
    from callisto_dagster.services.questions.search import search

    with workspace() as opened:
        answer = search(open_catalog(opened), " ".join(text), limit)
    report_blocks(answer, output, matches_blocks)
