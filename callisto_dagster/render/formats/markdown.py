"""Blocks of words as GitHub's Markdown. Outside text stays text: it formats, links and notifies nothing."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

from callisto_dagster.model.code_spans import code, spans
from callisto_dagster.model.secrets.addresses import ADDRESS, without_addresses
from callisto_dagster.render.blocks.document import (
    Block,
    Bullets,
    CodeBlock,
    Fold,
    Grid,
    Link,
    Owner,
    Paragraph,
    Piece,
    Strong,
    Words,
    text_of,
)

_LONGEST_TEXT = 600
_LONGEST_NAME = 200
# Line breaks, control characters, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_UNSHOWN = "\N{REPLACEMENT CHARACTER}"
_HANDLE = re.compile(r"@[A-Za-z0-9][\w-]*(?:/[\w.-]+)?", re.ASCII)
# GitHub finds mentions, references, links, emoji and formulas after it has read the Markdown, so a backslash
# does not stop them. Only code does.
_ACTIVE = re.compile(r"[@$]|#\d|://|www\.|:[\w+-]+:|\bGH-\d", re.IGNORECASE)
_MARKUP = re.compile(r"[\\*\[\]<>~&`]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(\d*)([-+#=]|(?<=\d)[.)](?!\S))")


def one_line(words: str, longest: int) -> str:
    words = without_addresses(_UNPRINTABLE.sub(" ", words))
    return words if len(words) <= longest else words[: longest - 1] + "…"


def text(words: str) -> str:
    """Words as Markdown in which only their own backticks mean anything."""
    written: list[str] = []
    for part, is_code in spans(one_line(words, _LONGEST_TEXT)):
        for word in [part] if is_code else re.split(r"( )", part):
            span = _code(word) if is_code or _ACTIVE.search(word) else _MARKUP.sub(r"\\\g<0>", word)
            # Two code spans that touch would read as one with another fence.
            if span:
                written.append(
                    " " + span if written and written[-1].endswith("`") and span.startswith("`") else span
                )
    return "".join(written)


def _code(name: str) -> str:
    # A backslash before a pipe would take the pipe's own escape in a table.
    return code(one_line(name, _LONGEST_NAME).replace("\\|", "\\ |")) if name.strip() else name


def _fenced(block: CodeBlock) -> str:
    """The fence is longer than any run of backticks inside, so the text cannot end it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
    lines = block.text.replace("\r\n", "\n").removesuffix("\n")
    return f"{fence}{block.language}\n{_CONTROLS.sub(_UNSHOWN, lines)}\n{fence}"


@dataclass(frozen=True)
class Markdown:
    # What stands for the graph: a Mermaid block or an image.
    picture: str | None = None
    mention_owners: bool = False
    # Whether the reader's Markdown has <details>.
    folds: bool = True

    def blocks(self, blocks: Iterable[Block]) -> str:
        return "\n\n".join(filter(None, map(self._block, blocks)))

    def words(self, words: Words) -> str:
        return _BLOCK_START.sub(r"\1\\\2", "".join(map(self._piece, words)).strip())

    def _block(self, block: Block) -> str | None:
        if isinstance(block, Paragraph):
            return self.words(block.words)
        if isinstance(block, Bullets):
            return "\n".join(f"- {self.words(item)}" for item in block.items)
        if isinstance(block, Grid):
            return self._grid(block)
        if isinstance(block, Fold):
            # Nobody is notified of what is folded away.
            inside = Markdown(self.picture, folds=self.folds).blocks(block.blocks)
            if not self.folds:
                return f"**{text(block.title)}**\n\n{inside}"
            return f"<details>\n<summary>{escape(block.title)}</summary>\n\n{inside}\n\n</details>"
        return _fenced(block) if isinstance(block, CodeBlock) else self.picture

    def _grid(self, grid: Grid) -> str:
        worded = grid.worded or len(grid.headers)
        rule = "|" + "---|" * worded + "--:|" * (len(grid.headers) - worded)
        header, *rows = map(self._row, [[[header] for header in grid.headers], *grid.rows])
        return "\n".join([header, rule, *rows])

    def _row(self, cells: Iterable[Words]) -> str:
        written = ("".join(map(self._piece, cell)).strip().replace("|", "\\|") for cell in cells)
        return f"| {' | '.join(written)} |"

    def _piece(self, piece: Piece) -> str:
        if isinstance(piece, Link):
            return f"[{text(piece.text)}]({piece.url})"
        if isinstance(piece, Strong):
            return f"**{text(piece.text)}**"
        if isinstance(piece, Owner):
            mentioned = self.mention_owners and _HANDLE.fullmatch(piece.text)
            return piece.text if mentioned else text(ADDRESS.sub(r"\1", piece.text))
        return text(text_of(piece))
