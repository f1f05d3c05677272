from enum import StrEnum
from typing import Annotated

import typer

from callisto_dagster.cli.common import EXPLORE, report, workspace

PANEL = EXPLORE


class TraceFormat(StrEnum):
    text = "text"
    json = "json"
    mermaid = "mermaid"
    svg = "svg"


def command(
    name: Annotated[str, typer.Argument(help="A dataset: any unambiguous end of its dotted name.")],
    column: Annotated[str | None, typer.Option("--column", "-c", help="Follow this column only.")] = None,
    upstream: Annotated[bool, typer.Option("--upstream", help="Show where it comes from instead.")] = False,
    depth: Annotated[int | None, typer.Option(min=1, help="Stop after this many hops.")] = None,
    direct: Annotated[bool, typer.Option("--direct", help="Leave out filters, joins and groupings.")] = False,
    as_of: Annotated[
        str | None, typer.Option(metavar="TIME", help="The graph at an earlier time, such as 2026-03-01.")
    ] = None,
    output: Annotated[
        TraceFormat, typer.Option("--format", case_sensitive=False, help="Text, JSON, or a picture.")
    ] = TraceFormat.text,
) -> None:
    """Follow a dataset or a column through the production graph, and say why each edge exists."""
    from callisto_dagster.model.times import read_time
    from callisto_dagster.render.formats.trace import trace_svg, trace_text
    from callisto_dagster.services.catalog import open_catalog
    from callisto_dagster.services.questions.trace import trace

    with workspace() as opened:
        catalog = open_catalog(opened, None if as_of is None else read_time(as_of, "--as-of"))
        graph = trace(catalog, name, column=column, upstream=upstream, depth=depth, direct=direct)
    if output == TraceFormat.mermaid:
        from callisto_dagster.render.pictures.mermaid import mermaid

        print(mermaid(graph))
    elif output == TraceFormat.svg:
        print(trace_svg(graph))
    else:
        report(graph, output, lambda _: trace_text(graph, upstream=upstream))
