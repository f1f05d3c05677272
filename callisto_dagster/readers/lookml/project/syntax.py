"""Parses a LookML file into parameters that know their file and line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from lkml import tokens, tree
from lkml.lexer import Lexer
from lkml.parser import Parser

from callisto_dagster.readers.part import UnreadableError, grouped

MAX_CHARACTERS = 10_000_000
MAX_DEPTH = 30

_EXPRESSION_KEY = re.compile(r"(?:sql(?:_\w+)?|html|expression(?:_\w+)?)[ \t]*:")
_SPACE = re.compile(r"(?:\s|#[^\n]*+)++")
_LITERAL = re.compile(r"(?:- ++)?[^\s\0:{},\[\]#\"]++")
_QUOTED = re.compile(r'((?:[^"\\]|\\.)*+)"', re.DOTALL)


@dataclass(frozen=True, eq=False)
class LookmlParameter:
    """`key: value`, `key: [items]` or `key: value { children }`. A list of pairs has children too."""

    key: str
    file: str
    line: int
    value: str = ""
    items: tuple[str, ...] = ()
    children: tuple["LookmlParameter", ...] = ()
    is_block: bool = False

    @cached_property
    def _by_key(self) -> dict[str, list["LookmlParameter"]]:
        return dict(grouped((child.key, child) for child in self.children))

    def all(self, key: str) -> list["LookmlParameter"]:
        return self._by_key.get(key, [])

    def get(self, key: str) -> "LookmlParameter | None":
        return self._by_key[key][-1] if key in self._by_key else None

    def text(self, key: str, default: str = "") -> str:
        return self._by_key[key][-1].value if key in self._by_key else default

    def listed(self, key: str) -> list[str]:
        return [item for child in self.all(key) for item in child.items or filter(None, [child.value])]


class _MalformedError(Exception):
    """No parser could accept the file. Its arguments are the reason and the line."""


class _Lexer(Lexer):
    """lkml's own lexer never returns from a stray `;`, and takes most of the time of a review."""

    def _take(self, end: int) -> str:
        taken = self.text[self.index : end]
        self.index = end
        self.line_number += taken.count("\n")
        return taken

    def significant(self) -> Iterator[tokens.Token]:
        marks = {
            "{": tokens.BlockStartToken, "}": tokens.BlockEndToken, "[": tokens.ListStartToken,
            "]": tokens.ListEndToken, ",": tokens.CommaToken, ":": tokens.ValueToken,
        }  # fmt: skip
        text, depth, in_list = self.text, 0, False
        while self.index < len(text) - 1:
            line, character = self.line_number, text[self.index]
            if found := _SPACE.match(text, self.index):
                self._take(found.end())
            elif character in marks:
                self.advance()
                in_list = character == "[" or (in_list and character in ",:")
                depth += (character == "{") - (character == "}")
                if depth < 0:
                    raise _MalformedError("a `}` closes nothing", line)
                if depth > MAX_DEPTH:
                    raise RecursionError
                yield marks[character](line)
            elif character == '"':
                yield self._quoted()
            elif not in_list and (found := _EXPRESSION_KEY.match(text, self.index)):
                yield from self._expression(found.end())
            else:
                found = _LITERAL.match(text, self.index)
                word = self._take(found.end() if found else self.index + 1)
                yield tokens.LiteralToken(word.replace(" ", ""), line)
        if depth:
            raise _MalformedError("a `{` is never closed", self.line_number)
        yield tokens.StreamEndToken(self.line_number)

    def _quoted(self) -> tokens.Token:
        line = self.line_number
        if not (found := _QUOTED.match(self.text, self.index + 1)):
            raise _MalformedError("a quote is never closed", line)
        self._take(found.end())
        return tokens.QuotedLiteralToken(found[1].replace('\\"', '"'), line)

    def _expression(self, start: int) -> Iterator[tokens.Token]:
        line = self.line_number
        yield tokens.LiteralToken(self._take(start).rstrip(": \t"), line)
        yield tokens.ValueToken(line)
        if (end := self.text.find(";;", start)) < 0:
            raise _MalformedError("SQL is not ended by `;;`", line)
        written = self._take(end)
        first_line = line + written[: len(written) - len(written.lstrip())].count("\n")
        yield tokens.ExpressionBlockToken(written.strip() or " ", first_line)
        self.advance(3 if self.text.startswith(";;;", end) else 2)
        yield tokens.ExpressionBlockEndToken(self.line_number)


@lru_cache(maxsize=16_384)
def parse(text: str, file: str) -> LookmlParameter:
    """The file as one block. Raises UnreadableError."""
    if len(text) > MAX_CHARACTERS:
        raise UnreadableError(file, f"it is longer than {MAX_CHARACTERS:,} characters", "Split the file.")
    try:
        document = Parser(list(_Lexer(text).significant())).parse()
        return LookmlParameter("file", file, 1, children=_children(document.container, file), is_block=True)
    except _MalformedError as error:
        reason, line = error.args
        raise UnreadableError(file, f"it is not valid LookML: {reason}", "Fix it.", line, True) from None
    except RecursionError:
        raise UnreadableError(file, f"it nests more than {MAX_DEPTH} deep", "Check the file.") from None
    except (SyntaxError, KeyError, ValueError, IndexError) as error:
        found = re.search(r"line (\d+)", str(error))
        reason = "a parameter is given twice" if isinstance(error, KeyError) else "it cannot be parsed"
        remedy = "Check it with Looker's validator."
        raise UnreadableError(
            file, f"the LookML cannot be read: {reason}", remedy, found and int(found[1])
        ) from None


def _children(container: tree.ContainerNode | None, file: str) -> tuple[LookmlParameter, ...]:
    return tuple(_parameter(node, file) for node in container.items) if container else ()


def _parameter(node: tree.BlockNode | tree.PairNode | tree.ListNode, file: str) -> LookmlParameter:
    key, line = node.type.value, node.type.line_number or 1
    if isinstance(node, tree.BlockNode):
        name = node.name.value if node.name else ""
        return LookmlParameter(key, file, line, name, children=_children(node.container, file), is_block=True)
    if isinstance(node, tree.PairNode):
        return LookmlParameter(key, file, node.value.line_number or line, node.value.value.strip())
    items = tuple(item.value for item in node.items if isinstance(item, tree.SyntaxToken))
    pairs = tuple(_parameter(item, file) for item in node.items if isinstance(item, tree.PairNode))
    return LookmlParameter(key, file, line, items=items, children=pairs)
