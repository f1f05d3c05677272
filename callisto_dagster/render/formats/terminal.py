"""Blocks, tables and plain text for a terminal."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from callisto_dagster.model.code_spans import spans, unmarked
from callisto_dagster.render.blocks.document import (
    Block,
    Bullets,
    CodeBlock,
    Fold,
    Grid,
    Lines,
    Owner,
    Paragraph,
    Piece,
    Strong,
    Styled,
    Words,
    text_of,
)
from callisto_dagster.render.blocks.findings import FAILS

# Names come from outside, and a control character in one could drive the terminal.
_CONTROLS = dict.fromkeys([*range(9), *range(11, 32), *range(127, 160)], "\N{REPLACEMENT CHARACTER}")
_STYLES = {
    "strong": "bold",
    "faint": "dim",
    "note": "cyan",
    "good": "green",
    "warning": "yellow",
    "bad": "red",
}


def plain(text: str, style: str = "") -> Text:
    return Text(text.translate(_CONTROLS), style)


def table(headers: Sequence[str], rows: Iterable[Sequence[str | Text]], right: Collection[str] = ()) -> Table:
    """A table whose cells wrap and are never cut; the columns named in `right` hold numbers."""
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        drawn.add_column(plain(header), justify="right" if header in right else "left", overflow="fold")
    for row in rows:
        drawn.add_row(*(plain(cell) if isinstance(cell, str) else cell for cell in row))
    return drawn


def document_text(blocks: Iterable[Block], picture: RenderableType | None = None) -> RenderableType:
    """The blocks with a blank line between them, and folds open."""
    return Group(*[part for block in _blocks(blocks, picture) for part in ("", block)][1:])


def _blocks(blocks: Iterable[Block], picture: RenderableType | None) -> Iterator[RenderableType]:
    for block in blocks:
        if isinstance(block, Paragraph):
            yield _words(block.words)
        elif isinstance(block, Lines):
            yield Text("\n").join(map(_words, block.items))
        elif isinstance(block, Bullets):
            bullets = Table.grid(padding=(0, 1))
            bullets.add_column()
            bullets.add_column(overflow="fold")
            for item in block.items:
                bullets.add_row("-", _words(item))
            yield bullets
        elif isinstance(block, Grid):
            headers = [unmarked(header) for header in block.headers]
            right = headers[block.worded :] if block.worded else ()
            yield table(headers, ([_words(cell) for cell in row] for row in block.rows), right)
        elif isinstance(block, Fold):
            yield plain(block.title, "bold")
            yield from _blocks(block.blocks, picture)
        elif isinstance(block, CodeBlock):
            yield plain(block.text.replace("\r\n", "\n").rstrip("\n"))
        elif picture:
            yield picture


def _words(words: Words) -> Text:
    return Text.assemble(*map(_piece, words))


def _piece(piece: Piece) -> Text:
    if isinstance(piece, Strong):
        return plain(unmarked(piece.text), "bold red" if piece.text == FAILS else "bold")
    if isinstance(piece, Owner):
        return plain(piece.text)
    if isinstance(piece, Styled):
        return plain(piece.text, _STYLES.get(piece.style or "", ""))
    parts = spans(text_of(piece))
    return Text.assemble(*(plain(part, "cyan" if is_code else "") for part, is_code in parts))
