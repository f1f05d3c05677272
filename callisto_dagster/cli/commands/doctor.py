import typer

from callisto_dagster.cli.common import SET_UP, Format, FormatOption, report, workspace

PANEL = SET_UP


def command(output: FormatOption = Format.text) -> None:
    """Try each connection, and name the grant or setting that is missing."""
    from callisto_dagster.render.formats.commands import checks_table
    from callisto_dagster.services.admin.doctor import check_all

    with workspace() as opened:
        checks = check_all(opened)
    report({"checks": checks}, output, lambda _: checks_table(checks))
    if any(check.status == "failed" for check in checks):
        raise typer.Exit(2)
