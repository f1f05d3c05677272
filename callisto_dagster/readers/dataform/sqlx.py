"""Splits a SQLX file into its blocks, and its SQL into text and `${...}` placeholders."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from callisto_dagster.sql.javascript.values import JavaScriptError

_IN_SQL = re.compile(
    r"""(?P<placeholder>\$\{)|(?P<separator>---[^\S\n]*+$)|--[^\n]*+|/\*.*?(?:\*/|\Z)|(?P<quote>'''|\"\"\"|['"])"""
    r"""|(?P<close>\})"""
    r"""|\b(?P<block>config|js|incremental_where|pre_operations|post_operations|input(?= "))"""
    r"""[ \t]*+(?:"[^{\n]*+)?\{""",
    re.DOTALL | re.MULTILINE,
)
_IN_STRING = {
    quote: re.compile(rf"""(?P<placeholder>\$\{{)|\\[\\'"]|(?P<quote>{quote})""")
    for quote in ("'''", '"""', "'", '"')
}
_IN_JAVASCRIPT = re.compile(
    r"""//[^\n]*+|/\*.*?(?:\*/|\Z)|'(?:\\.|[^\n'\\])*+'|"(?:\\.|[^\n"\\])*+"|[`{}]""", re.DOTALL
)
_IN_TEMPLATE = re.compile(r"\\.|\$\{|`", re.DOTALL)


class Code(NamedTuple):
    text: str
    line: int
    is_javascript: bool = True


Statement = list[Code]


@dataclass
class Sqlx:
    config: Code | None = None  # an object literal
    js: list[Code] = field(default_factory=list)
    # By block, the statements that `---` separates. Those outside any block are under "sql".
    blocks: dict[str, list[Statement]] = field(default_factory=lambda: {"sql": [[]]})


@lru_cache(maxsize=4096)
def split_sqlx(text: str) -> Sqlx:
    """The result is shared between callers: do not edit it."""
    return _Splitter(text).split()


class _Splitter:
    def __init__(self, text: str) -> None:
        self._text, self._found, self._block = text, Sqlx(), "sql"
        self._newlines = [found.start() for found in re.finditer("\n", text)]
        self._kept = 0  # where the SQL that is not yet in a statement starts

    def split(self) -> Sqlx:
        at, quote = 0, ""
        while token := (_IN_STRING[quote] if quote else _IN_SQL).search(self._text, at):
            at = token.end()
            if token.lastgroup == "quote":
                quote = "" if quote else token[0]
            elif token.lastgroup and not (token.lastgroup == "close" and self._block == "sql"):
                self._keep(token.start())
                at = self._kept = self._take(token)
        self._keep(len(self._text))
        return self._found

    def _take(self, token: re.Match[str]) -> int:
        """Handles a token that is not SQL, and gives the place where SQL goes on."""
        found, start = self._found, token.end()
        if token.lastgroup == "separator":
            found.blocks[self._block].append([])
        elif token.lastgroup == "close":
            self._block = "sql"
        elif token.lastgroup == "block" and token["block"] not in ("config", "js"):
            self._block = token["block"]
            found.blocks[self._block] = [[]]
        else:
            end = self._end_of_javascript(start)
            code = Code(self._text[start : end - 1], self._line(start))
            if token.lastgroup == "placeholder":
                found.blocks[self._block][-1].append(code)
            elif token["block"] == "js":
                found.js.append(code)
            else:
                found.config = Code(f"{{{code.text}}}", code.line)
            return end
        return start

    def _keep(self, end: int) -> None:
        sql = Code(self._text[self._kept : end], self._line(self._kept), is_javascript=False)
        self._found.blocks[self._block][-1].append(sql)

    def _line(self, at: int) -> int:
        return bisect_left(self._newlines, at) + 1

    def _end_of_javascript(self, start: int) -> int:
        at, opened = start, ["{"]
        while opened:
            token = (_IN_TEMPLATE if opened[-1] == "`" else _IN_JAVASCRIPT).search(self._text, at)
            if token is None:
                error = JavaScriptError("a block is never closed", is_thrown=True)
                error.line = self._line(start)
                raise error
            at = token.end()
            if token[0] == "}" or token[0] == opened[-1] == "`":
                opened.pop()
            elif token[0] in ("{", "${", "`"):
                opened.append(token[0])
        return at
