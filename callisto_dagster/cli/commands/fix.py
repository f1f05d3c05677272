import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from callisto_dagster.cli.common import REVIEW, Format, HeadOption, RepoOption, report_blocks, workspace
from callisto_dagster.cli.garbage import freezing_survivors
from callisto_dagster.model.errors import InputError

if TYPE_CHECKING:
    from callisto_dagster.model.fix import Fix

PANEL = REVIEW


def command(
    repo: RepoOption = None,
    base: Annotated[
        str | None,
        typer.Option(
            metavar="REF", help="What the change started from. With --head, the default branch; else HEAD."
        ),
    ] = None,
    head: HeadOption = None,
    pr: Annotated[str | None, typer.Option(metavar="OWNER/REPO#N", help="A GitHub pull request.")] = None,
    dialect: Annotated[
        str | None, typer.Option(help="The SQL dialect of the files, such as snowflake.")
    ] = None,
    output: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="The patch alone, or JSON for scripts.")
    ] = Format.text,
) -> None:
    """Print a patch for `git apply` that mends the readers of what a change renames."""
    if pr and (repo or base or head):
        problem = "--pr reads the change from GitHub"
        raise InputError(problem, next_step="Leave out --repo, --base and --head, or else --pr.")
    from callisto_dagster.services.review.impact import review_folder
    from callisto_dagster.services.review.pull_requests import review_pull_request

    with freezing_survivors(), workspace() as opened:
        if pr:
            report = review_pull_request(opened, pr, post=False, dialect=dialect, whole_patch=True).report
        else:
            report = review_folder(opened, repo or Path.cwd(), base, head, dialect=dialect, whole_patch=True)
    assert report.fix
    if output == Format.json:
        report_blocks(report.fix, output, [])
    else:
        _print(report.fix)


def _print(fix: "Fix") -> None:
    from rich.console import Console

    from callisto_dagster.render.blocks.fix import fix_blocks
    from callisto_dagster.render.formats.terminal import document_text

    # As bytes, so that no platform translates the line endings.
    sys.stdout.buffer.write(fix.patch.encode())
    sys.stdout.flush()
    console = Console(
        stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=not sys.stderr.isatty()
    )
    console.print(document_text(fix_blocks(fix)))
