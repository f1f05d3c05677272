"""Maps the lines of generated SQL to those of the file that it was made from."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import lru_cache

from callisto_dagster.model.code import Mode, Variant
from callisto_dagster.readers.part import grouped
from callisto_dagster.readers.sql_text import without_layout

_SEMICOLON = re.compile(
    r"--[^\n]*+|/\*.*?(?:\*/|\Z)|\$\$.*?\$\$|'{3}.*?'{3}|\"{3}.*?\"{3}"
    r"|'(?:[^'\\]|\\.)*+'|\"(?:[^\"\\]|\\.)*+\"|`[^`]*+`|(;)",
    re.DOTALL,
)


def at_line(sql: str, line: int, mode: Mode = "full") -> Variant:
    """SQL that all comes from one line."""
    return Variant(mode, sql, (line,) * (sql.count("\n") + 1))


def from_line(sql: str, line: int, mode: Mode = "full") -> Variant:
    """SQL that stands in the file as it is, starting at this line."""
    return Variant(mode, sql, tuple(range(line, line + sql.count("\n") + 1)))


def concatenated(pieces: Iterable[Variant], mode: Mode = "full", separator: str = "") -> Variant:
    """Joins the pieces. A line that several of them share counts as that of the first with text on it.

    >>> concatenated([from_line("select\\n", 3), at_line("a,\\nb", 4), from_line(" from t", 5)]).lines
    (3, 4, 4)
    """
    texts: list[str] = []
    lines, is_blank = [1], True
    for piece in pieces:
        if texts:
            texts.append(separator)
            lines += lines[-1:] * separator.count("\n")
            is_blank = is_blank or "\n" in separator
        texts.append(piece.sql)
        for offset, text in enumerate(piece.sql.split("\n")):
            if offset:
                lines.append(0)
            if offset or is_blank:
                lines[-1], is_blank = piece.file_line(offset + 1), not text.strip()
    return Variant(mode, "".join(texts), tuple(lines))


def statements_of(script: Variant) -> Iterator[Variant]:
    """What stands between the script's semicolons, unless it is blank."""
    ends = [found.start() for found in _SEMICOLON.finditer(script.sql) if found[1]]
    start, line = 0, 1
    for end in (*ends, len(script.sql)):
        sql = script.sql[start:end]
        count = sql.count("\n")
        if without_layout(sql):
            yield Variant(script.mode, sql, tuple(map(script.file_line, range(line, line + count + 1))))
        start, line = end + 1, line + count


def found_in(sql: str, source: str, line: int, mode: Mode = "full") -> Variant:
    """SQL that code built from `line` on. Its lines that stand unchanged in the source place the others."""
    places, lines = _places(source), []
    texts = [text.strip() for text in sql.split("\n")]
    for at, text in enumerate(texts):
        same = places.get(text, []) if text else []
        later = bisect_left(same, line)
        if later < len(same):
            line = same[later]
        elif at and texts[at - 1] in places:
            line = min(line + 1, source.count("\n") + 1)
        lines.append(line)
    return Variant(mode, sql, tuple(lines))


@lru_cache(maxsize=16)
def _places(source: str) -> dict[str, list[int]]:
    return dict(grouped((text.strip(), number) for number, text in enumerate(source.split("\n"), 1)))
