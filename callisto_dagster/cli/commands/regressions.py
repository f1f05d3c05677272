"""Written by hand because it adds --charts, and a shorter default for text, to the question."""

from pathlib import Path
from typing import Annotated

import typer

from callisto_dagster.cli.common import EXPLORE, Format, FormatOption, report_blocks, warn, workspace
from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster.services.questions.registry.jobs import ListRegressions, Regressions, regression_words

PANEL = EXPLORE

_SHOWN_AS_TEXT = 30


def command(
    job: Annotated[str | None, typer.Argument(help="Only this job's, and those that it caused.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=0, help=f"The top N; 0 for all. Text shows {_SHOWN_AS_TEXT} unless told."),
    ] = None,
    charts: Annotated[Path | None, typer.Option(help="Write an SVG chart of each into this folder.")] = None,
    output: FormatOption = Format.text,
) -> None:
    """Rank the lasting steps up in what jobs cost, each with the change or growth behind it."""
    from callisto_dagster.services.derive.regressions import save_charts

    with workspace() as opened:
        context = QueryContext(opened, remote=False, detailed=True)
        found = ListRegressions(job).ask(context).regressions
        shown = found[: (_SHOWN_AS_TEXT if limit is None and output == Format.text else limit or None)]
        blocks = regression_words(shown, None, context, len(found) - len(shown))
    if charts:
        save_charts(charts, shown)
        warn(f"Charts are in {charts}.")
    report_blocks(Regressions(shown), output, blocks)
