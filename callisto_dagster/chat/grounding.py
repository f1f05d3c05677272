"""Decides whether a model's summary may be shown above the tools' output."""

import re
from collections.abc import Sequence

from callisto_dagster.chat.tools import Call
from callisto_dagster.model.report import Report
from callisto_dagster.model.stored_reports import PullReport, StoredReport

_LONGEST = 1000
_FIGURE = re.compile(r"\d(?:[\d,.]*\d)?")
_AMOUNT = re.compile(r"\d(?:[\d,.]*\d)? ?(?:%|(?:x|[kmgtp]?b|ms|s|min|h)\b)")
_NAME = re.compile(r"`([^`]+)`|(\w+(?:[_./]\w+)+)")
# An owner's name is often a plain word, so it is found by the words around it.
_OWNER = re.compile(
    r"(?:owned by|belongs to|\bowners?\b(?: \S+){0,3}?(?: is| are|:)) (?:the )?([@\w/-]+)"
    r"|([@\w/-]+)(?: team)? owns"
)
_TABLE_OR_LINK = re.compile(r"\|.*\||https?://|\]\(")
_ALL_CLEAR = re.compile(
    r"(?<!not )(?<!n't )\b(?:safe|safely|harmless)\b|\bno (?:impact|effect|risk)\b"
    r"|\bnothing (?:\w+ )?(?:breaks?|fails?|is affected)|(?:not|n't) (?:break|affect) anything"
)


def is_grounded(summary: str, sources: str, calls: Sequence[Call]) -> bool:
    """Every figure, name and owner must occur in `sources`, and "safe" needs a report with that verdict."""
    said, known = summary.lower(), sources.lower().replace("\\", "")
    if not said or len(said) > _LONGEST or _TABLE_OR_LINK.search(said):
        return False
    if any(_found(pattern, said) - _found(pattern, known) for pattern in (_FIGURE, _AMOUNT)):
        return False
    names = (ticked or bare for ticked, bare in _NAME.findall(said))
    if any(part not in known for name in names for part in name.split(".")):
        return False
    if any((after or before) not in known for after, before in _OWNER.findall(said)):
        return False
    results = (call.result for call in calls)
    reports = (one.report if isinstance(one, PullReport | StoredReport) else one for one in results)
    verdicts = {report.verdict for report in reports if isinstance(report, Report)}
    return verdicts == {"safe"} or not _ALL_CLEAR.search(said)


def _found(pattern: re.Pattern[str], text: str) -> set[str]:
    return {re.sub("[, ]", "", figure) for figure in pattern.findall(text)}
