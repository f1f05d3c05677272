"""Says where a position lies in a text. `a=b` is a setting in a command, and a comparison in a query."""

import re
from bisect import bisect_right
from functools import cached_property
from typing import Literal

# `statement` is the SQL that is no query: SET, CREATE USER, a list of options. `text` is not SQL at all.
Place = Literal["query", "statement", "comment", "literal", "text"]

_SQL = re.compile(
    r"(?:[\s(;\ufeff]|(?:--|#|//)[^\n]*+|/\*.*?\*/|\{[{%#].*?[}%#]\})*+"
    r"(?:select|with|insert|update|merge|delete|create|alter|drop|truncate|replace|copy|unload|load|set|use"
    r"|begin|declare|call|exec|execute|do|let|if|explain|grant|attach|install|pragma|from|case|comment)\b",
    re.IGNORECASE | re.DOTALL,
)
_HOLDS_QUERY = re.compile(r"^[ \t]*select\b", re.IGNORECASE | re.MULTILINE)
_TOKEN = re.compile(
    r"""(?P<literal>(?:(?<!\w)[a-z]?)'(?:[^'\\]|\\.|'')*+'?|"(?:[^"\\]|\\.)*+"?)"""
    r"|(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))"
    r"|(?P<options>(?:\b(?:options?|with|credentials|encryption|connection)|properties)\s*=?\s*\()"
    r"|(?P<open>\()|(?P<close>\))"
    r"|(?P<query>\b(?:select|where|case\s+when|(?:merge|insert)\s+into|delete\s+from|alter\s+table"
    r"|update(?:\s+\S{1,200}){1,12}?\s+set|create(?:\s+\w+){0,4}?\s+(?:table|view|policy|index))\b)"
    r"|(?P<statement>;|^(?:create|alter|copy|unload|attach|grant|declare)\b)",
    re.IGNORECASE | re.DOTALL | re.MULTILINE,
)


class TextContext:
    def __init__(self, text: str) -> None:
        self._text = text
        self._inner: dict[int, TextContext] = {}

    def at(self, position: int) -> Place:
        """SQL inside a literal, as EXECUTE IMMEDIATE takes it, counts as SQL."""
        start, end, place = self._span(position)
        if place == "literal" and position > start:
            if start not in self._inner:
                self._inner[start] = TextContext(self._text[start + 1 : end - 1])
            if (inner := self._inner[start]).is_sql:
                return inner.at(position - start - 1)
        return place if self.is_sql else "text"

    def is_inside_literal(self, position: int) -> bool:
        start, _, place = self._span(position)
        return place == "literal" and position > start

    def ends_literal(self, position: int) -> bool:
        return self.is_inside_literal(position) and self._span(position)[1] == position + 1

    def is_used_elsewhere(self, word: str) -> bool:
        """Whether it also stands where no value does, as a variable or a column would."""
        return word.lower() in self._words

    @cached_property
    def is_sql(self) -> bool:
        return bool(_SQL.match(self._text) or _HOLDS_QUERY.search(self._text))

    @cached_property
    def _words(self) -> set[str]:
        return set(re.findall(r"""=\s*["']?[^\s,;)]+|(\w+)""", self._text.lower()))

    def _span(self, position: int) -> tuple[int, int, Place]:
        starts, places = self._spans
        at = bisect_right(starts, position) - 1
        return starts[at], starts[at + 1] if at + 1 < len(starts) else len(self._text), places[at]

    @cached_property
    def _spans(self) -> tuple[list[int], list[Place]]:
        starts = [0]
        places: list[Place] = ["statement"]
        # The place at each depth of parentheses.
        depths: list[Place] = ["statement"]
        for token in _TOKEN.finditer(self._text):
            kind = token.lastgroup
            if kind in ("literal", "comment"):
                starts.append(token.start() + token[0][0].isalpha())
                places.append("literal" if kind == "literal" else "comment")
            elif kind in ("options", "open"):
                depths.append("statement" if kind == "options" else depths[-1])
            elif kind == "close":
                del depths[max(1, len(depths) - 1) :]
            else:
                depths[-1] = "query" if kind == "query" else "statement"
            starts.append(token.end())
            places.append(depths[-1])
        return starts, places
