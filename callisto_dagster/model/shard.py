"""One of several parts of a piece of work, which separate processes do without talking to each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Shard:
    # From 0.
    number: int
    of: int

    def deal(self, items: Sequence[Item]) -> Sequence[Item]:
        """This shard's items when they are handed out in turn, so that the last few are divided too."""
        return items[self.number :: self.of]

    def cut(self, items: Sequence[Item], weights: Sequence[int] | None = None) -> Sequence[Item]:
        """This shard's contiguous slice of the items. With weights, the slices weigh about the same."""
        if weights is None:
            return items[len(items) * self.number // self.of : len(items) * (self.number + 1) // self.of]
        total, ours = sum(weights), []
        for item, weight, end in zip(items, weights, accumulate(weights), strict=True):
            # An item goes to the shard that its middle falls in.
            if (2 * end - weight) * self.of // (2 * total) == self.number:
                ours.append(item)
        return ours
