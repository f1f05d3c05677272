from callisto_dagster.cli.common import LOAD, Format, FormatOption, report, warn, workspace

PANEL = LOAD


def command(output: FormatOption = Format.text) -> None:
    """Read the configured sources, then bring the derived tables up to date."""
    from callisto_dagster.render.formats.commands import outcomes_table
    from callisto_dagster.services.derive.refresh import refresh

    with workspace() as opened:
        outcomes = refresh(opened)
    for name, outcome in outcomes.items():
        for message in outcome.problems + outcome.notes:
            warn(f"{name}: {message}")
    report({"steps": outcomes}, output, lambda _: outcomes_table(outcomes))
