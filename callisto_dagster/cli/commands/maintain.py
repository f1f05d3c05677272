from callisto_dagster.cli.common import LOAD, Format, FormatOption, report, workspace

PANEL = LOAD


def command(output: FormatOption = Format.text) -> None:
    """Join the store's small files, delete unused ones, and apply the retention setting."""
    from callisto_dagster.render.formats.commands import facts_in_words
    from callisto_dagster.services.admin.upkeep import maintain

    with workspace() as opened:
        outcome = maintain(opened)
    report(outcome, output, facts_in_words)
