"""Column edges across a job whose logic cannot be read: by name alone, and always marked inferred."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from callisto_dagster.catalog.build.job_spec import ColumnLink
from callisto_dagster.catalog.build.schemas import Columns

Words = tuple[str, ...]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
# These say what sort of value a column holds, not which: `order_id` does not come from every `id`.
_GENERIC = frozenset(
    {
        "id",
        "key",
        "name",
        "type",
        "code",
        "date",
        "time",
        "ts",
        "at",
        "value",
        "count",
        "number",
        "no",
        "is",
        "n",
    }
)
_LONGEST_NAME = 12


def words_of(name: str) -> Words:
    """
    >>> words_of("customer.zipCode"), words_of("NET_REVENUE")
    (('customer', 'zip', 'code'), ('net', 'revenue'))
    """
    return tuple(word.lower() for word in _WORD.findall(name)) or (name,)


def _phrases_in(words: Words) -> Iterator[Words]:
    """Each shorter sequence of these words that is not all generic, the longest first."""
    for length in range(min(len(words) - 1, _LONGEST_NAME), 0, -1):
        for start in range(len(words) - length + 1):
            run = words[start : start + length]
            if not all(word in _GENERIC or word.isdigit() for word in run):
                yield run


def links_by_name(sources: Sequence[Columns], target: Columns) -> Iterator[ColumnLink]:
    """Joins each of the target's columns to the columns of the same name, else to the nearest names.

    `revenue` is near `net_revenue`, and `amount_usd` is near `amount`.
    """
    same: dict[str, list[tuple[Columns, str]]] = defaultdict(list)
    longer: dict[Words, list[tuple[Columns, str]]] = defaultdict(list)
    taken = {"".join(words_of(one.name)) for one in target.fields}
    for source in sources:
        for one in source.fields:
            words = words_of(one.name)
            same["".join(words)].append((source, one.name))
            for run in () if "".join(words) in taken else _phrases_in(words):
                longer[run].append((source, one.name))
    for one in target.fields:
        words = words_of(one.name)
        exact = same.get("".join(words))
        shorter = [run for run in _phrases_in(words) if "".join(run) in same]
        near = [found for run in shorter if len(run) == len(shorter[0]) for found in same["".join(run)]]
        reason = "matched by name" if exact else "matched by a similar name"
        for source, column in exact or near or longer.get(words, []):
            yield ColumnLink(source.dataset, column, target.dataset, one.name, "inferred", reason)
