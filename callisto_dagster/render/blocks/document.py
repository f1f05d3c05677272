"""The blocks that answers and reports are made of, so that every format says the same.

Backticks in a string mark a name or code. Nothing else is markup: each format does its own escaping.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from callisto_dagster.model.code_spans import code as code
from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.spelling import split_name

# In a message, a longer table is cut.
_MOST_ROWS = 40

Style = Literal["strong", "faint", "note", "good", "warning", "bad"]


@dataclass(frozen=True)
class Link:
    text: str
    url: str


@dataclass(frozen=True)
class Strong:
    text: str


@dataclass(frozen=True)
class Owner:
    text: str


@dataclass(frozen=True)
class Styled:
    """Text that a terminal prints verbatim, backticks included. Only a terminal shows the style."""

    text: str
    style: Style | None = None


Piece = str | Link | Strong | Owner | Styled
Words = Sequence[Piece]
Cell = Piece | Words


@dataclass(frozen=True)
class Paragraph:
    words: Words


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Words]


class Lines(Bullets):
    """Lines that a terminal prints without bullets, such as a diff. Other formats show them as a list."""


@dataclass(frozen=True)
class Grid:
    headers: Sequence[str]
    rows: Sequence[Sequence[Words]]
    # How many columns, from the left, hold words; the rest hold numbers.
    worded: int | None = None


@dataclass(frozen=True)
class LeftOut(Paragraph):
    """Follows a table that was cut, and holds the rest for the formats that have room."""

    rows: Sequence[Sequence[Words]]


@dataclass(frozen=True)
class Fold:
    """Detail that a reader opens if they want it."""

    title: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Picture:
    """The place of the graph, which each format draws in its own way."""


@dataclass(frozen=True)
class CodeBlock:
    """Text whose lines and spaces matter, such as a patch."""

    text: str
    language: str = ""


Block = Paragraph | Bullets | Grid | Fold | Picture | CodeBlock


def text_of(piece: Piece) -> str:
    return piece if isinstance(piece, str) else piece.text


def lead(sentence: str) -> Paragraph:
    """The bold sentence that opens an answer."""
    return Paragraph([Strong(sentence)])


def grid(
    headers: Sequence[str], rows: Sequence[Sequence[Cell]], worded: int | None = None, *, whole: bool = False
) -> Iterator[Block]:
    """A table, or nothing if there are no rows. It is cut to a readable length unless `whole` is set."""
    cells: list[list[Words]] = [[[c] if isinstance(c, Piece) else c for c in row] for row in rows]
    shown = cells if whole else cells[:_MOST_ROWS]
    if shown:
        yield Grid(headers, shown, worded)
    if rest := cells[len(shown) :]:
        yield LeftOut([f"And {len(rest):,} more, which the JSON lists."], rest)


def uncut(blocks: Iterable[Block]) -> list[Block]:
    """The blocks with every table whole again."""
    whole: list[Block] = []
    for block in blocks:
        if isinstance(block, LeftOut) and whole and isinstance(table := whole[-1], Grid):
            whole[-1] = replace(table, rows=[*table.rows, *block.rows])
        else:
            whole.append(replace(block, blocks=uncut(block.blocks)) if isinstance(block, Fold) else block)
    return whole


def joined(parts: Iterable[Words], separator: str) -> list[Piece]:
    return [piece for part in parts for piece in (separator, *part)][1:]


def listed(items: Sequence[str], most: int) -> str:
    """
    >>> listed(["a", "b", "c"], 3), listed(["a", "b", "c", "d"], 2)
    ('a, b and c', 'a, b and 2 more')
    """
    if len(items) > most:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


class ShortNames:
    """Schema and table, or as much more as it takes to tell these datasets apart."""

    def __init__(self, datasets: Iterable[Dataset]) -> None:
        short = {dataset: _last_two(dataset.name) for dataset in datasets}
        shorts, wholes = Counter(short.values()), Counter(dataset.name for dataset in short)
        self._names = {
            dataset: name
            if shorts[name] == 1
            else dataset.name
            if wholes[dataset.name] == 1
            else f"{dataset.namespace}/{dataset.name}"
            for dataset, name in short.items()
        }

    def of(self, dataset: Dataset) -> str:
        return self._names.get(dataset) or _last_two(dataset.name)

    def of_node(self, node: Node) -> str:
        return self.of(node.dataset) + (f".{node.column}" if node.column else "")


def _last_two(name: str) -> str:
    parts = split_name(name)
    if len(parts) != 3 or "/" in name or parts[0][1]:
        return name
    return name.partition(".")[2]
