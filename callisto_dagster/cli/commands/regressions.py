from pathlib import Path
from typing import Annotated

import typer

from callisto_dagster.cli.common import EXPLORE, Format, FormatOption, report, warn, workspace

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
    from callisto_dagster.render.formats.runtime import regressions_text
    from callisto_dagster.services.derive.regressions import read_regressions, save_charts

    with workspace() as opened:
        found = read_regressions(opened.store.snapshot(), job)
    shown = found[: (_SHOWN_AS_TEXT if limit is None and output == Format.text else limit or None)]
    if charts:
        save_charts(charts, shown)
        warn(f"Charts are in {charts}.")
    report({"regressions": shown}, output, lambda _: regressions_text(shown, len(found)))
