"""Strips a query's incremental filters, so that it can be matched to the same code run as a full build."""

import re
from collections.abc import Collection, Iterator

from callisto_dagster.runtime.versions.outline import CLAUSE_ENDS, TABLE, closing, table_of
from callisto_dagster.runtime.versions.volatile_literals import HOLE

Span = tuple[int, int]

TIME = re.compile(rf"current_date|current_timestamp|^now$|getdate|sysdate|date_?(add|sub)|^interval$|{HOLE}")
# Only this many time filters are removed one at a time. Removing all at once is always tried.
_MAX_TIME_FILTERS = 8
_ENDS = CLAUSE_ENDS | {")", "where", "join", "when"}


def without_watermark(tokens: list[str], target: str) -> list[str] | None:
    """The query less the filters that look at its own target, or None if it never reads its target."""
    own = {token for token in tokens if token.startswith(TABLE) and _is_target(token, target)}
    if not own:
        return None
    tokens, helpers = _without_helper_ctes(tokens, own)
    own |= helpers
    return _without(tokens, [span for span in conditions(tokens) if own.intersection(tokens[slice(*span)])])


def without_time_filters(tokens: list[str]) -> list[list[str]]:
    """The query less each of its filters on time, and less all of them."""
    spans = [span for span in conditions(tokens) if any(map(TIME.search, tokens[slice(*span)]))]
    choices = [[span] for span in spans[:_MAX_TIME_FILTERS]] + ([spans] if len(spans) > 1 else [])
    return [_without(tokens, choice) for choice in choices]


def _is_target(token: str, target: str) -> bool:
    """A staging model often has its source's name, so the schemas must agree as far as both are given."""
    *schemas, table = target.split(".")
    given = filter(None, token.split(TABLE)[1].split(".")[::-1])
    return table_of(token) == table and all(a == b for a, b in zip(given, schemas[::-1], strict=False))


def _without_helper_ctes(tokens: list[str], own: Collection[str]) -> tuple[list[str], set[str]]:
    """Drops CTEs that read nothing but the target, such as `latest as (select max(day) from target)`."""
    kept: list[str] = []
    names: set[str] = set()
    index = 0
    while index < len(tokens):
        if tokens[index + 1 : index + 3] == ["as", "("] and kept[-1:] in (["with"], [","]):
            end = closing(tokens, index + 2)
            tables = {token for token in tokens[index:end] if token.startswith(TABLE)}
            if tables and tables.issubset(own):
                names.add(tokens[index])
                more = tokens[end + 1 : end + 2] == [","]
                kept = kept if more else kept[:-1]
                index = end + 1 + more
                continue
        kept.append(tokens[index])
        index += 1
    return kept, names


def conditions(tokens: list[str], clause: str = "where") -> Iterator[Span]:
    """The conditions that AND joins in each WHERE, or in each ON, each with the word before it."""
    for start in (index for index, token in enumerate(tokens) if token == clause):
        depth, between, end = 0, False, start + 1
        while end < len(tokens) and not (depth == 0 and (tokens[end] in _ENDS)):
            token = tokens[end]
            depth += (token in ("(", "case")) - (token in (")", "end"))
            if depth == 0 and token == "and" and not between:
                yield start, end
                start = end
            elif depth == 0 and token in ("and", "between"):
                between = token == "between"
            end += 1
        yield start, end


def _without(tokens: list[str], spans: list[Span]) -> list[str]:
    kept: list[str] = []
    position, lost_where = 0, False
    for start, end in [*sorted(spans), (len(tokens), len(tokens))]:
        if start < position:
            continue
        piece = tokens[position:start]
        if piece and lost_where and piece[0] == "and":
            piece[0] = "where"
        lost_where = (lost_where and not piece) or tokens[start : start + 1] == ["where"]
        kept += piece
        position = end
    return kept
