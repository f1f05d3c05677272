from typing import Annotated

import typer

from callisto_dagster.cli.common import REVIEW, Format, FormatOption, report, workspace

PANEL = REVIEW


def command(
    job: Annotated[str, typer.Argument(help="The job's name or its end, or the table that it fills.")],
    before: Annotated[int | None, typer.Option(min=1, help="The earlier version's number.")] = None,
    after: Annotated[int | None, typer.Option(min=1, help="The later version's number.")] = None,
    pr: Annotated[
        int | None, typer.Option(min=1, help="Take this pull request's version as the later.")
    ] = None,
    output: FormatOption = Format.text,
) -> None:
    """Set two versions of a job side by side: by default, the latest two in production."""
    from callisto_dagster.render.formats.runtime import comparison_text
    from callisto_dagster.services.questions.job_history import compare_job

    with workspace() as opened:
        result = compare_job(opened.store.snapshot(), job, before, after, pr)
    report(result, output, comparison_text)
