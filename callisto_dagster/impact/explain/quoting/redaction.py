"""Takes out of a report what has come in through a name or a message, and not through quoted SQL."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from callisto_dagster.impact.explain.quoting.own_files import OwnFiles
from callisto_dagster.model.report import ChangedFile, Report
from callisto_dagster.model.secrets import scrub
from callisto_dagster.model.secrets.addresses import ADDRESS, without_addresses

_LITERAL = re.compile(r"(?<![^\W_])'(.+)'(?![^\W_])")


def redacted(report: Report, files: OwnFiles) -> Report:
    """A template's or a parser's message may quote any part of a file, a credential too."""
    report = _without_pivot_values(report, files)
    return replace(
        report,
        impacts=tuple(
            replace(one, reason=_clean(one.reason)) if one.effect == "fails" or "@" in one.reason else one
            for one in report.impacts
        ),
        edits=tuple(replace(one, words=without_addresses(one.words)) for one in report.edits),
        row_effects=tuple(replace(one, cause=without_addresses(one.cause)) for one in report.row_effects),
        unanalysed=tuple(replace(one, reason=_clean(one.reason)) for one in report.unanalysed),
        warnings=tuple(replace(one, words=_clean(one.words)) for one in report.warnings),
    )


def redacted_files(changed: Iterable[ChangedFile]) -> tuple[ChangedFile, ...]:
    return tuple(replace(one, reason=one.reason and _clean(one.reason)) for one in changed)


@lru_cache(maxsize=1024)
def _clean(words: str) -> str:
    return without_addresses(scrub(words))


def _without_pivot_values(report: Report, files: OwnFiles) -> Report:
    """Snowflake names a PIVOT's columns after its literals. Those from elsewhere become `'?'`."""
    holders: dict[str, set[str]] = defaultdict(set)
    for impact in report.impacts:
        for column in (impact.column, *(hop.node.column for hop in impact.path)):
            if column and "'" in column and (found := _LITERAL.search(column)):
                holders[found[1]].update(filter(None, [impact.file]))
    foreign = [
        literal
        for literal, paths in holders.items()
        if ADDRESS.search(literal) or not files.may_show(tuple(sorted(paths)), literal)
    ]
    if not foreign:
        return report
    written = msgspec.json.encode(report)
    for literal in foreign:
        written = written.replace(msgspec.json.encode(f"'{literal}'")[1:-1], b"'?'")
    return msgspec.json.decode(written, type=Report)
