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
        """Each name is in one share, whatever other names a process sees."""
        return xxh3_64_intdigest(name.encode(errors="surrogateescape")) % self.of == self.number

    def cut(self, items: Sequence[Item]) -> Sequence[Item]:
        """Neighbours stay together."""
        return items[len(items) * self.number // self.of : len(items) * (self.number + 1) // self.of]
