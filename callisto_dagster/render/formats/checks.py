"""What `callisto doctor` found, for the terminal."""

from collections.abc import Sequence
from itertools import groupby

from rich.console import Group, RenderableType

from callisto_dagster.model.admin import Check
from callisto_dagster.render.formats.terminal import plain, table

_STYLES = {"ok": "green", "limited": "yellow", "failed": "bold red", "skipped": "dim"}


def checks_table(checks: Sequence[Check]) -> RenderableType:
    """The checks, then each distinct fix once, on a line of its own so that it can be copied."""
    rows = [
        ["" if at else source, check.subject, plain(check.status, _STYLES[check.status]), check.detail]
        for source, group in groupby(checks, lambda check: check.source)
        for at, check in enumerate(group)
    ]
    fixes: dict[tuple[str, str], list[str]] = {}
    for check in checks:
        if check.fix:
            fixes.setdefault((check.source, check.fix), []).append(check.subject)
    lines = [
        plain(f"\n{source}, {', '.join(subjects)}:\n  {fix}") for (source, fix), subjects in fixes.items()
    ]
    return Group(table(["Source", "Check", "Result", "Detail"], rows), *lines)
