"""The table scans behind a relation, which decide whether it can be joined without retagging its columns.

A column's fingerprint names a function of the scanned rows. When the inputs of an inner join share no
scan, their fingerprints cannot be confused, so the join keeps them and adds up the row fingerprints.
Filters and joins then commute across subqueries, CTEs and models.

The scans are written after the row fingerprint, as `rows/scan/scan`. Whatever copies that string keeps
them, and whatever hashes it drops them. A relation without them is tagged when a query reads it.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

Scans = frozenset[str]

# It stands among the scans of a relation that was grouped, and is no scan itself.
GROUPED = "grouped"
# An input with more is tagged as a whole, which keeps row fingerprints short.
MAX_SCANS = 64


class ScannedRows(NamedTuple):
    rows: str
    scans: Scans | None


def with_scans(rows: str, scans: Iterable[str] | None) -> str:
    return rows if scans is None else f"{rows}/{'/'.join(sorted(scans))}"


@lru_cache(maxsize=1024)
def split_scans(rows: str) -> ScannedRows:
    """
    >>> split_scans(with_scans("ab", ["cd"]))
    ScannedRows(rows='ab', scans=frozenset({'cd'}))
    """
    plain, has_scans, scans = rows.partition("/")
    if not has_scans:
        return ScannedRows(plain, None)
    return ScannedRows(plain, frozenset(scans.split("/") if scans else ()))


def overlap(one: Scans, other: Scans) -> bool:
    return not one.isdisjoint(other) and one & other != {GROUPED}


def inputs_to_tag(inputs: Sequence[ScannedRows]) -> set[int]:
    """Which inputs of an inner join to tag so that the rest share no scan, whatever their order.

    Of two that overlap, the simpler keeps its fingerprints. Filters play no part in the choice.
    """
    known = [
        (at, one.rows, one.scans, (len(one.scans), sorted(one.scans)))
        for at, one in enumerate(inputs)
        if one.scans is not None and len(one.scans) <= MAX_SCANS
    ]
    tagged = set(range(len(inputs))).difference(at for at, *_ in known)
    for at, rows, scans, rank in known:
        for other_at, other_rows, other_scans, other_rank in known:
            is_twin = rows == other_rows and at <= other_at
            if not is_twin and other_rank <= rank and overlap(scans, other_scans):
                tagged.add(at)
                break
    return tagged
