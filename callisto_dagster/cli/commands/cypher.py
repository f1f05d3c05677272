from typing import Annotated

import typer

from callisto_dagster.cli.common import EXPLORE, Format, FormatOption, report, workspace

PANEL = EXPLORE


def command(
    query: Annotated[str, typer.Argument(help="Such as: MATCH (d:Dataset) RETURN d.name")],
    output: FormatOption = Format.text,
) -> None:
    """Query the graph in Cypher: Dataset, Field, Job, Consumer, Owner and Tag."""
    from callisto_dagster.render.formats.commands import result_text
    from callisto_dagster.services.questions.cypher import cypher

    with workspace() as opened:
        result = cypher(opened, query)
    report(result, output, result_text)
