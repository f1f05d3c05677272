from callisto_dagster.cli.common import SET_UP, Format, FormatOption, report

PANEL = SET_UP


def command(output: FormatOption = Format.text) -> None:
    """Write a commented callisto.toml, and print the least access that each source needs."""
    from callisto_dagster.render.formats.commands import setup_text
    from callisto_dagster.services.admin.setup import set_up

    report(set_up(), output, setup_text)
