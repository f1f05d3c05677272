"""A report as blocks of words, so that the comment and the terminal say the same.

Strings hold names between backticks. Nothing in them is markup: each channel escapes them in its own way.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from callisto_dagster.model.code_spans import code as code
from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.spelling import split_name


@dataclass(frozen=True)
class Link:
    text: str
    url: str


@dataclass(frozen=True)
class Strong:
    text: str


@dataclass(frozen=True)
class Owner:
    name: str


Piece = str | Link | Strong | Owner
Words = Sequence[Piece]


@dataclass(frozen=True)
class Paragraph:
    words: Words


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Words]


@dataclass(frozen=True)
class Grid:
    headers: Sequence[str]
    rows: Sequence[Sequence[Words]]
    # How many columns, from the left, hold words; the rest hold numbers.
    worded: int | None = None


@dataclass(frozen=True)
class Fold:
    """Detail that a reader opens if they want it."""

    title: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Picture:
    """The place of the graph, which each channel draws in its own way."""


Block = Paragraph | Bullets | Grid | Fold | Picture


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
