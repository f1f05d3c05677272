from callisto_dagster.cli.common import LOAD, Format, FormatOption, report, warn, workspace

PANEL = LOAD


def command(output: FormatOption = Format.text) -> None:
    """Work out every derived table again from the raw ones."""
    from callisto_dagster.render.formats.commands import facts_in_words
    from callisto_dagster.services.admin.upkeep import rebuild

    with workspace() as opened:
        outcome = rebuild(opened)
    for note in outcome.notes:
        warn(note)
    report(outcome, output, facts_in_words)
