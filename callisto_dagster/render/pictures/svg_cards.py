"""Chooses what a column graph shows: a card per dataset and a row per column, nearest to the focus first."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from callisto_dagster.model.names import EVIDENCE_RANK, Dataset, EdgeType, Evidence, Node
from callisto_dagster.model.traversal import reachable

MAX_CARDS = 40
# Limits for one layer: the cards at the same distance from the focus, on the same side.
MAX_CARDS_ABREAST = 10
MAX_ROWS_ABREAST = 40
MAX_ROWS = 12
MAX_FOCUS_ROWS = 40
MAX_LINKS = 500


@dataclass(frozen=True)
class CardLink:
    source: Node
    target: Node
    evidence: Evidence = "parsed"
    type: EdgeType = "DIRECT"


@dataclass
class Card:
    dataset: Dataset
    columns: list[str] = field(default_factory=list)
    # Columns that share the card's last row.
    more: int = 0

    def hides(self, column: str | None) -> bool:
        return column is not None and column not in self.columns

    def row_of(self, column: str | None) -> int | None:
        """None stands for the heading, where the edges of the whole dataset end."""
        if column is None:
            return None
        return len(self.columns) if self.hides(column) else self.columns.index(column)


@dataclass(frozen=True)
class CardSelection:
    cards: dict[Dataset, Card]
    links: list[CardLink]
    datasets_left_out: int
    links_left_out: int


def select(links: Iterable[CardLink], focus: Sequence[Node]) -> CardSelection:
    # A table that reads itself says nothing about where its data comes from or goes.
    crossing = [link for link in links if link.source.dataset != link.target.dataset]
    distances = _distances(crossing, focus)
    cards = _cards(distances, {node.dataset for node in focus})
    drawn: dict[object, CardLink] = {}
    # Where several edges join the same two rows, the direct one with the best evidence stands for them.
    for link in sorted(crossing, key=lambda link: (link.type, EVIDENCE_RANK[link.evidence])):
        ends = [(node.dataset, node.column) for node in (link.source, link.target)]
        if all(dataset in cards for dataset, _ in ends):
            drawn.setdefault(
                tuple((dataset, cards[dataset].row_of(column)) for dataset, column in ends), link
            )
    nearest = sorted(drawn.values(), key=lambda link: abs(distances[link.source] + distances[link.target]))
    kept: dict[object, CardLink] = {}
    for link in nearest:
        # Lines to a row of "more columns" cannot be told apart, so one for each pair of cards will do.
        vague = any(cards[node.dataset].hides(node.column) for node in (link.source, link.target))
        kept.setdefault((link.source.dataset, link.target.dataset) if vague else link, link)
    shown = list(kept.values())[:MAX_LINKS]
    left_out = len({node.dataset for node in distances}) - len(cards)
    return CardSelection(cards, shown, left_out, len(nearest) - len(shown))


def _distances(links: list[CardLink], focus: Sequence[Node]) -> dict[Node, int]:
    """Every node in the order that a walk from the focus meets it; upstream counts as negative."""
    steps: dict[Node, list[tuple[Node, int]]] = defaultdict(list)
    members: dict[Dataset, list[Node]] = defaultdict(list)
    for link in links:
        steps[link.source].append((link.target, 1))
        steps[link.target].append((link.source, -1))
    for node in steps:
        members[node.dataset].append(node)
    found: dict[Node, int] = {}

    def neighbours(node: Node) -> Iterator[Node]:
        # The other columns of its card lie equally far, whatever their own edges say.
        siblings = [(other, 0) for other in members.pop(node.dataset, [])]
        for other, step in [*steps.get(node, []), *siblings]:
            if other not in found:
                found[other] = found[node] + step
                yield other

    for starts in [focus, *([node] for node in steps)]:
        fresh = [node for node in starts if node not in found]
        for node in fresh:
            found[node] = 0
        list(reachable(fresh, neighbours))  # fills `found`
    return found


def _cards(distances: dict[Node, int], focused: set[Dataset]) -> dict[Dataset, Card]:
    places: dict[Dataset, int] = {}
    for node, distance in distances.items():
        places.setdefault(node.dataset, distance)
    cards: dict[Dataset, Card] = {}
    abreast: Counter[int] = Counter()
    for dataset, place in places.items():
        if len(cards) < MAX_CARDS and abreast[place] < MAX_CARDS_ABREAST:
            cards[dataset] = Card(dataset)
            abreast[place] += 1
    for node in distances:
        if node.column is not None and (card := cards.get(node.dataset)):
            share = min(MAX_ROWS, MAX_ROWS_ABREAST // abreast[places[node.dataset]])
            if len(card.columns) < (MAX_FOCUS_ROWS if node.dataset in focused else share):
                card.columns.append(node.column)
            else:
                card.more += 1
    return cards
