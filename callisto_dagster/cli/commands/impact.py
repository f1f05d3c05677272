import shlex
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from callisto_dagster.cli.common import REVIEW, HeadOption, RepoOption, report, warn, workspace
from callisto_dagster.cli.garbage import freezing_survivors
from callisto_dagster.model.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from callisto_dagster.model.report import Report

PANEL = REVIEW

_FINDINGS = ("breaks", "may-break", "unknown", "changes")


class ReportFormat(StrEnum):
    text = "text"
    json = "json"
    markdown = "markdown"


def command(
    repo: RepoOption = None,
    base: Annotated[
        str | None,
        typer.Option(
            metavar="REF",
            help="What the change is judged as merged into. With --head, the default branch; else HEAD.",
        ),
    ] = None,
    head: HeadOption = None,
    pr: Annotated[
        str | None, typer.Option(metavar="OWNER/REPO#N", help="A GitHub pull request, open or merged.")
    ] = None,
    post: Annotated[
        bool, typer.Option("--post", help="Post the report as the pull request's comment.")
    ] = False,
    dialect: Annotated[
        str | None, typer.Option(help="The SQL dialect of the files, such as snowflake.")
    ] = None,
    manifest: Annotated[
        list[Path] | None,
        typer.Option(
            exists=True, dir_okay=False, metavar="FILE", help="A dbt manifest.json compiled from the head."
        ),
    ] = None,
    fail_on: Annotated[
        str,
        typer.Option(
            metavar="LIST", help=f"Exit with 1 on any of these, comma-separated: {', '.join(_FINDINGS)}."
        ),
    ] = "",
    output: Annotated[
        ReportFormat,
        typer.Option(
            "--format", case_sensitive=False, help="Text for people, JSON for scripts, or the comment."
        ),
    ] = ReportFormat.text,
    details: Annotated[
        bool, typer.Option("--details", help="In the text, also print all that the comment folds away.")
    ] = False,
) -> None:
    """Show what a change breaks or alters, column by column, on every platform."""
    wanted = _findings(fail_on)
    if pr and (repo or base or head or manifest):
        problem = "--pr reads the change from GitHub"
        raise InputError(problem, next_step="Leave out --repo, --base, --head and --manifest, or else --pr.")
    if post and not pr:
        raise InputError("--post needs a pull request to post on", next_step="Add --pr OWNER/REPO#N.")
    with freezing_survivors():
        found = (
            _of_pull_request(pr, post, dialect)
            if pr
            else _of_folder(repo, base, head, dialect, manifest or [])
        )
    _print(found, output, details, f"callisto fix --pr {pr}" if pr else _fix_command(base, head))
    if wanted & found.findings:
        raise typer.Exit(1)


def _findings(written: str) -> set[str]:
    names = set(written.lower().replace("_", "-").replace(",", " ").split())
    for name in sorted(names.difference(_FINDINGS)):
        next_step = did_you_mean(name, _FINDINGS) or f"Choose among {', '.join(_FINDINGS)}."
        raise InputError(f"--fail-on does not know `{name}`", next_step=next_step)
    return names


def _of_pull_request(name: str, post: bool, dialect: str | None) -> "Report":
    from callisto_dagster.services.review.pull_requests import review_pull_request

    with workspace() as opened:
        reviewed = review_pull_request(opened, name, post=post, dialect=dialect)
    if reviewed.said:
        warn(reviewed.said)
    return reviewed.report


def _of_folder(
    folder: Path | None, base: str | None, head: str | None, dialect: str | None, manifests: list[Path]
) -> "Report":
    from callisto_dagster.services.review.impact import review_folder

    compiled = [path.read_bytes() for path in manifests]
    with workspace() as opened:
        return review_folder(opened, folder or Path.cwd(), base, head, dialect=dialect, manifests=compiled)


def _fix_command(base: str | None, head: str | None) -> str:
    refs = {"--base": base, "--head": head}
    return " ".join(["callisto fix", *(f"{name} {shlex.quote(ref)}" for name, ref in refs.items() if ref)])


def _print(found: "Report", output: ReportFormat, details: bool, fix_command: str) -> None:
    from callisto_dagster.render.formats.comment import CommentOptions, comment
    from callisto_dagster.render.formats.report import report_text

    if output == ReportFormat.markdown:
        print(comment(found, CommentOptions(fix_command=fix_command)))
    else:
        report(found, output, lambda _: report_text(found, details=details, fix_command=fix_command))
