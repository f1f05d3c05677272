"""Divides activities between processes that each bind SQL alone."""

from collections.abc import Collection, Sequence

from callisto_dagster.model.names import Dataset
from callisto_dagster.model.shard import Shard

# What an activity reads, and what it writes.
Ends = tuple[Collection[Dataset], Sequence[Dataset]]


def places_in_share(ordered: Sequence[Ends], share: Shard) -> list[int]:
    """A share of the activities that no other builds on, with everything upstream of them, in order.

    SQL is bound against the columns that its inputs were built with, so shares repeat a common upstream.
    They are cut by name, since the tables of one schema tend to have the same upstream.
    """
    last_writer: dict[Dataset, int] = {}
    needs = []
    for place, (reads, writes) in enumerate(ordered):
        needs.append([last_writer[one] for one in (*reads, *writes) if one in last_writer])
        last_writer |= dict.fromkeys(writes, place)
    leaves = sorted(set(range(len(ordered))).difference(*needs))
    leaves.sort(key=lambda place: sorted(ordered[place][1] or ordered[place][0]))
    chosen = set(share.cut(leaves))
    for place in reversed(range(len(ordered))):
        if place in chosen:
            chosen.update(needs[place])
    return sorted(chosen)
