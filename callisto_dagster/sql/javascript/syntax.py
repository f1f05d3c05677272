"""Parses JavaScript with tree-sitter into plain nodes."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.javascript.values import JavaScriptError

if TYPE_CHECKING:
    import tree_sitter

MAX_SOURCE_CHARACTERS = 2_000_000
MAX_DEPTH = 300

_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]{1,5})\}|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}


@dataclass(eq=False, slots=True)
class SyntaxNode:
    kind: str  # as tree-sitter-javascript names it
    line: int
    text: str  # only of a node with no children
    tokens: list["SyntaxNode"]  # all children but comments
    children: list["SyntaxNode"]  # those that are not punctuation or keywords
    fields: dict[str, "SyntaxNode"]

    @property
    def digest(self) -> str:
        """A hash that ignores comments and layout."""
        return digest(self.text, *(token.digest for token in self.tokens if token.text != ";"))


@cache
def _parser() -> "tree_sitter.Parser":
    import tree_sitter
    import tree_sitter_javascript

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_javascript.language()))


@lru_cache(maxsize=4096)
def parse_javascript(text: str, first_line: int = 1) -> SyntaxNode:
    if len(text) > MAX_SOURCE_CHARACTERS:
        raise JavaScriptError(f"it is longer than {MAX_SOURCE_CHARACTERS:,} characters")
    return _node(_parser().parse(text.encode(errors="replace")).root_node, first_line, 0)


def _node(parsed: "tree_sitter.Node", first_line: int, depth: int) -> SyntaxNode:
    line = parsed.start_point[0] + first_line
    if parsed.is_error or parsed.is_missing or depth > MAX_DEPTH:
        is_deep = depth > MAX_DEPTH
        error = JavaScriptError(
            "it is nested too deeply" if is_deep else "it is not valid", is_thrown=not is_deep
        )
        error.line = line
        raise error
    text = "" if parsed.child_count else (parsed.text or b"").decode()
    node = SyntaxNode(parsed.type, line, text, [], [], {})
    for place, child in enumerate(parsed.children):
        if child.type != "comment":
            node.tokens.append(_node(child, first_line, depth + 1))
            if child.is_named:
                node.children.append(node.tokens[-1])
            if name := parsed.field_name_for_child(place):
                node.fields.setdefault(name, node.tokens[-1])
    return node


def unescaped(text: str) -> str:
    r"""
    >>> unescaped(r"\x41\`\\")
    'A`\\'
    """

    def character(found: re.Match[str]) -> str:
        code = found[1] or found[2] or found[3]
        return chr(int(code, 16)) if code else _ESCAPED.get(found[4], found[4])

    return _ESCAPE.sub(character, text)
