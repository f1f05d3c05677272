"""What an edit suggests about cost before anything has run. It names columns and tables, never literals."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from callisto_dagster.runtime.versions.incremental import TIME, conditions
from callisto_dagster.runtime.versions.outline import TABLE, Outline, closing, outlines, table_of
from callisto_dagster.runtime.versions.statement_tables import tables_of
from callisto_dagster.runtime.versions.volatile_literals import HOLE, split_volatile

_MAX_HINTS = 4
_TIME_COLUMN = re.compile(r"(^|_)(date|day|dt|ds|ts|time|timestamp|month|partition)$|_(at|on)$")
_COMPARISONS = frozenset({"<", ">", "=", "between", "in"})
_NUMBER = re.compile(r"'?(\d{1,9})\b")
_NAME = re.compile(r"[^\W\d][\w.]*")
_WORDS = frozenset(
    {"not", "date", "timestamp", "interval", "current_date", "current_timestamp", "case", "when"}
)


def hints(base_sql: str, head_sql: str, dialect: str | None) -> list[str]:
    base, head = (outlines(template, dialect) for template, _ in split_volatile([base_sql, head_sql]))
    if not (base and head):
        return []
    found = [*_time_filters(base, head), *_joins(base, head), *_sources(base, head)]
    return found[:_MAX_HINTS]


def _tokens(statements: Sequence[Outline]) -> list[str]:
    return [
        token for statement in statements if statement.verb != "delete" for token in (*statement.tokens, ")")
    ]


def _filters_by_column(statements: Sequence[Outline], *clauses: str) -> dict[str, list[str]]:
    """For each date or time column, the tokens of the conditions that filter on it."""
    tokens = _tokens(statements)
    found: dict[str, list[str]] = {}
    for start, end in (span for clause in clauses for span in conditions(tokens, clause)):
        condition = tokens[start + 1 : end]
        names = [
            token.rpartition(".")[2]
            for token, following in zip(condition, [*condition[1:], ""], strict=True)
            if _NAME.fullmatch(token) and following != "(" and token not in _WORDS
        ]
        dated = [name for name in names if _TIME_COLUMN.search(name) and name not in ("day", "month")] or (
            names if any(map(TIME.search, condition)) else []
        )
        if dated and _COMPARISONS.intersection(condition):
            found.setdefault(dated[0], []).extend(condition)
    return found


def _time_filters(base: Sequence[Outline], head: Sequence[Outline]) -> Iterator[str]:
    before, after = _filters_by_column(base, "where"), _filters_by_column(head, "where", "on")
    # A filter that moved to another column, or whose column was renamed, is still a filter.
    replaced = len(_filters_by_column(head, "where")) >= len(before)
    for column, old in before.items():
        new = after.get(column)
        if new is None:
            if not replaced:
                yield f"The date filter on `{column}` is removed, so it is likely to scan more."
        elif "or" in new and "or" not in old:
            yield f"An OR now bypasses the date filter on `{column}`, so it is likely to scan more."
        elif _reaches_further(old, new):
            yield f"The date window on `{column}` is wider, so it is likely to scan more."


def _reaches_further(old: Sequence[str], new: Sequence[str]) -> bool:
    """Whether a lower bound goes further back, and nothing else about it changed."""
    if len(old) != len(new) or not ({">", "between"} & set(old)):
        return False
    differing = [(_NUMBER.match(a), _NUMBER.match(b)) for a, b in zip(old, new, strict=True) if a != b]
    return bool(differing) and all(a and b and int(b[1]) > int(a[1]) for a, b in differing)


def _join_keys(statements: Sequence[Outline]) -> Counter[str]:
    """How many equalities each joined table is matched on."""
    tokens = _tokens(statements)
    keys: Counter[str] = Counter()
    joined = {}
    table = None
    for index, token in enumerate(tokens[:-1]):
        if token == "join":
            name = tokens[index + 1]
            is_name = name[0] == TABLE or _NAME.fullmatch(name)
            table = table_of(name) if is_name and name not in ("lateral", "unnest", "table") else None
            keys.update({table: 0} if table else {})
        elif table and token == "using" and tokens[index + 1] == "(":
            keys[table] += tokens[index : closing(tokens, index + 1)].count(",") + 1
        joined[index] = table
    for start, end in conditions(tokens, "on"):
        condition = tokens[start + 1 : end]
        has_literal = any(token[0] in "'0123456789" for token in condition)
        if (table := joined.get(start)) and "=" in condition and not has_literal:
            keys[table] += 1
    return keys


def _joins(base: Sequence[Outline], head: Sequence[Outline]) -> Iterator[str]:
    before, after = _join_keys(base), _join_keys(head)
    if _tokens(head).count("=") >= _tokens(base).count("=") and "using" not in _tokens(base):
        return  # The key has only moved, to a WHERE for instance.
    for table, keys in after.items():
        if keys < before[table] and _tokens(head).count("join") >= _tokens(base).count("join"):
            yield f"The join to `{table}` has lost a key, so it may multiply rows."


def _sources(base: Sequence[Outline], head: Sequence[Outline]) -> Iterator[str]:
    before, after = list(map(tables_of, base)), list(map(tables_of, head))
    known = {name.table for tables in before for name in tables.reads + tables.writes}
    known |= {name.table for tables in after for name in tables.writes}
    new = dict.fromkeys(name.table for tables in after for name in tables.reads if name.table not in known)
    if new:
        names = ", ".join(f"`{table.replace(HOLE, '…')}`" for table in list(new)[:5])
        yield f"It reads {'a new source' if len(new) == 1 else 'new sources'}: {names}."
