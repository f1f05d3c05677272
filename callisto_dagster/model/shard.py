"""One of several parts of a piece of work, which separate processes do without talking to each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from xxhash import xxh3_64_intdigest

Item = TypeVar("Item")


@dataclass(frozen=True)
class Shard:
    # From 0.
    number: int
    of: int

    def holds(self, name: str) -> bool:
        """Whether this shard owns the name. That depends on the name alone, so all processes agree."""
        return xxh3_64_intdigest(name.encode(errors="surrogateescape")) % self.of == self.number

    def cut(self, items: Sequence[Item]) -> Sequence[Item]:
        """This shard's contiguous slice of the items."""
        return items[len(items) * self.number // self.of : len(items) * (self.number + 1) // self.of]
