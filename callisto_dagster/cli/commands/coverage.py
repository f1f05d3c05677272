from callisto_dagster.cli.common import EXPLORE, Format, FormatOption, report, workspace

PANEL = EXPLORE


def command(output: FormatOption = Format.text) -> None:
    """Show which namespaces are mapped, how their lineage is known, and where that knowledge stops."""
    from callisto_dagster.render.formats.coverage import coverage_text
    from callisto_dagster.services.catalog import open_catalog
    from callisto_dagster.services.questions.coverage import coverage

    with workspace() as opened:
        found = coverage(open_catalog(opened), opened.config)
    report(found, output, coverage_text)
