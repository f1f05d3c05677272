from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from callisto_dagster.cli.common import LOAD, Format, FormatOption, report, warn, workspace
from callisto_dagster.cli.garbage import freezing_survivors

PANEL = LOAD


class Kind(StrEnum):
    events = "events"
    snowflake = "snowflake"
    avro = "avro"
    tableau = "tableau"


def command(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
    kind: Annotated[Kind, typer.Option(case_sensitive=False, help="What the files hold.")] = Kind.events,
    namespace: Annotated[
        str | None,
        typer.Option(help="The account or bucket that the files stand for, such as snowflake://acme-prod."),
    ] = None,
    output: FormatOption = Format.text,
) -> None:
    """Load files or folders, then bring the derived tables up to date."""
    with freezing_survivors(), workspace() as opened:
        from callisto_dagster.render.formats.commands import facts_in_words
        from callisto_dagster.services.ingest.files import ingest

        outcome = ingest(opened, paths, kind, namespace)
    for message in outcome.notes + outcome.problems:
        warn(message)
    report(outcome, output, facts_in_words)
    if outcome.problems:
        raise typer.Exit(2)
