from typing import Annotated

import typer

from callisto_dagster.cli.common import LOAD, Format, FormatOption, report, workspace

PANEL = LOAD


def command(
    rejects: Annotated[bool, typer.Option("--rejects", help="List the events that were set aside.")] = False,
    output: FormatOption = Format.text,
) -> None:
    """Show what the store holds."""
    from callisto_dagster.render.formats.commands import status_text
    from callisto_dagster.services.questions.status import status

    with workspace() as opened:
        result = status(opened, with_rejects=rejects)
    report(result, output, status_text)
