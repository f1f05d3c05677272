from typing import Annotated

import typer

from callisto_dagster.cli.common import EXPLORE, Format, FormatOption, report, workspace

PANEL = EXPLORE

_SHOWN_AS_TEXT = 50


def command(
    job: Annotated[str | None, typer.Argument(help="Only this job's runs.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=0, help=f"How many; 0 for all. Default: {_SHOWN_AS_TEXT} as text, all as JSON."),
    ] = None,
    output: FormatOption = Format.text,
) -> None:
    """List runs as their producers reported them, newest first."""
    from callisto_dagster.render.formats.commands import runs_text
    from callisto_dagster.services.questions.status import reported_runs

    if limit is None and output == Format.text:
        limit = _SHOWN_AS_TEXT
    with workspace() as opened:
        result = reported_runs(opened, job, limit)
    report(result, output, runs_text)
