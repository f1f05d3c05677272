from typing import Annotated

import typer

from callisto_dagster.cli.common import LOAD, Format, FormatOption, report, workspace

PANEL = LOAD


def command(
    future: Annotated[bool, typer.Option("--future", help="Those that are dated in the future.")] = False,
    job: Annotated[str | None, typer.Option(help="Those of this job.")] = None,
    namespace: Annotated[str | None, typer.Option(help="Those of the jobs in this namespace.")] = None,
    run: Annotated[str | None, typer.Option(help="Those with this run id.")] = None,
    origin: Annotated[
        str | None, typer.Option(help='Those from a file, folder, URL, kafka:TOPIC or "callisto serve".')
    ] = None,
    after: Annotated[str | None, typer.Option(help="Those dated after this day or time.")] = None,
    until: Annotated[str | None, typer.Option(help="Those dated up to this day or time.")] = None,
    rejects: Annotated[bool, typer.Option("--rejects", help="Clear what was set aside instead.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Let removed events be read again.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do it. Without this, they are only listed.")] = False,
    output: FormatOption = Format.text,
) -> None:
    """Remove events that were wrongly sent. An event must meet every condition given."""
    from callisto_dagster.model.admin import EventFilter
    from callisto_dagster.model.times import read_time
    from callisto_dagster.render.formats.commands import removal_text
    from callisto_dagster.services.admin.removal import remove_events, remove_rejects, undo_removal

    if rejects and undo:
        raise typer.BadParameter("Give only one of --rejects and --undo.")
    selection = EventFilter(
        future=future,
        job=job,
        namespace=namespace,
        run_id=run,
        origin=origin,
        after=None if after is None else read_time(after, "--after"),
        until=None if until is None else read_time(until, "--until"),
    )
    act = remove_rejects if rejects else undo_removal if undo else remove_events
    with workspace() as opened:
        result = act(opened, selection, confirmed=yes)
    report(result, output, lambda _: removal_text(result, "reject" if rejects else "event", undo))
