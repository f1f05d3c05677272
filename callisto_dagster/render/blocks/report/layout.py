"""Shares one screen among a report's sections. What does not fit is folded."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from callisto_dagster.model.units import plural
from callisto_dagster.render.blocks.document import (
    Block,
    Bullets,
    Fold,
    Grid,
    Paragraph,
    Piece,
    Strong,
    Words,
    text_of,
)

# The most characters that show before anything is unfolded.
SCREEN = 2500
LONGEST_ITEM = 400
# What Markdown adds to the words of a line, a cell or a piece, and to the title of a fold.
_LINE, _CELL, _PIECE, _FOLD = 4, 3, 4, 30


@dataclass(frozen=True)
class DisplayLimits:
    """The most table rows, list items and jobs on the first screen, and the most lines in a fold."""

    lines: int = 5
    items: int = 6
    jobs: int = 2
    folded: int = 100
    # Where folds cannot be closed, the patch is only named.
    patch: bool = True


@dataclass(frozen=True)
class ReportSection:
    """A part of the report, of which the first screen shows as many items as fit."""

    # The most items that may be shown.
    most: int
    # Each takes the number that is shown.
    shown: Callable[[int], Sequence[Block]]
    folded: Callable[[int], Sequence[Fold]] = lambda _: ()

    def size(self, count: int) -> int:
        return size(self.shown(count)) + size(self.folded(count))


def share(sections: Sequence[ReportSection], room: int) -> list[int]:
    """How many items of each section to show. They take one more in turn, in the order given."""
    counts = [0] * len(sections)
    sizes = [section.size(0) for section in sections]
    growing = list(range(len(sections)))
    while growing:
        for at in list(growing):
            larger = sections[at].size(counts[at] + 1) if counts[at] < sections[at].most else None
            if larger is None or sum(sizes) - sizes[at] + larger > room:
                growing.remove(at)
            else:
                counts[at], sizes[at] = counts[at] + 1, larger
    return counts


def size(blocks: Iterable[Block]) -> int:
    """The characters that these take with every fold closed, counting Markdown's own."""
    return sum(map(_size, blocks))


def _size(block: Block) -> int:
    if isinstance(block, Paragraph):
        return _marked(block.words) + _LINE
    if isinstance(block, Bullets):
        return sum(_marked(item) + _LINE for item in block.items)
    if isinstance(block, Grid):
        cells = sum(_marked(cell) + _CELL for row in block.rows for cell in row)
        return cells + sum(len(one) + 2 * _LINE for one in block.headers) + _LINE * (len(block.rows) + 2)
    return len(block.title) + _FOLD if isinstance(block, Fold) else 0


def _marked(words: Words) -> int:
    return length(words) + _PIECE * sum(not isinstance(piece, str) for piece in words)


def length(words: Words) -> int:
    return sum(len(text_of(piece)) for piece in words)


def clipped(words: Words, longest: int = LONGEST_ITEM) -> Words:
    kept: list[Piece] = []
    for piece in words:
        text = text_of(piece)
        if len(text) > longest:
            cut = text[:longest].rstrip() + "…"
            return [*kept, cut if isinstance(piece, str) else replace(piece, text=cut)]
        kept.append(piece)
        longest -= len(text)
    return words


def titled(title: str | None, items: Sequence[Words]) -> list[Block]:
    """A single item follows its title on the same line."""
    if len(items) <= 1:
        return [Paragraph([Strong(title), " ", *item] if title else item) for item in items]
    return [*([Paragraph([Strong(title)])] if title else []), Bullets(items)]


def list_section(
    title: str | None,
    items: Sequence[Words],
    limits: DisplayLimits,
    *,
    most: int,
    fold_title: str,
    in_full: Sequence[Words] | None = None,
) -> ReportSection:
    """`in_full` is the list that the fold holds, where `items` sum it up. Its title takes their number."""
    whole = items if in_full is None else in_full

    def folded(count: int) -> list[Fold]:
        if list(map(clipped, items[:count])) == list(whole):
            return []
        inside = [*titled(None, whole[: limits.folded]), *left_out(len(whole) - limits.folded, "line")]
        return [Fold(f"{fold_title} ({len(whole):,})", inside)]

    def shown(count: int) -> list[Block]:
        more: list[Words] = [[f"And {len(items) - count:,} more."]] if 0 < count < len(items) else []
        return titled(title, [*map(clipped, items[:count]), *more])

    return ReportSection(min(len(items), most, limits.items), shown, folded)


def left_out(count: int, what: str) -> list[Block]:
    if count <= 0:
        return []
    said = f"Left out for space: {plural(count, f'more {what}')}. `callisto impact --format json` has all."
    return [Paragraph([said])]
