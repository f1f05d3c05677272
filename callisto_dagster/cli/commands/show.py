from typing import Annotated

import typer

from callisto_dagster.cli.common import EXPLORE, Format, FormatOption, report_blocks, workspace

PANEL = EXPLORE


def command(
    name: Annotated[str, typer.Argument(help="A dataset or a job: any unambiguous end of its name.")],
    job: Annotated[bool, typer.Option("--job", help="The job, where a dataset has the same name.")] = False,
    output: FormatOption = Format.text,
) -> None:
    """Show one dataset or job."""
    from callisto_dagster.render.blocks.lookups import shown_blocks
    from callisto_dagster.services.catalog import open_catalog
    from callisto_dagster.services.questions.show import show

    with workspace() as opened:
        answer = show(open_catalog(opened), name, job=job)
    report_blocks(answer, output, shown_blocks)
