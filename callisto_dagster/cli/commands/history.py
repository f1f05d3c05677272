from typing import Annotated

import typer

from callisto_dagster.cli.common import EXPLORE, Format, FormatOption, report, workspace

PANEL = EXPLORE


def command(
    job: Annotated[str, typer.Argument(help="The job's name or its end, or the table that it fills.")],
    output: FormatOption = Format.text,
) -> None:
    """List a job's versions with their figures, pull requests and SQL differences."""
    from callisto_dagster.render.formats.runtime import history_text
    from callisto_dagster.services.questions.job_history import job_history

    with workspace() as opened:
        result = job_history(opened.store.snapshot(), job)
    report(result, output, history_text)
