"""Column edges in groups that differ only in their two columns. Most jobs have few groups of many edges."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from callisto_dagster.catalog.build.job_spec import ColumnLink

_ENDS = attrgetter("column", "to_column")
_SHARED = attrgetter(*(name for name in ColumnLink.__struct_fields__ if name not in ("column", "to_column")))


class LinkGroup(Struct, array_like=True, gc=False):
    """`first` stands for them all. The two lists are equally long."""

    first: ColumnLink
    columns: list[str]
    to_columns: list[str | None]

    @property
    def links(self) -> list[ColumnLink]:
        ends = zip(self.columns, self.to_columns, strict=True)
        return [replace(self.first, column=column, to_column=to_column) for column, to_column in ends]


def grouped(links: Iterable[ColumnLink]) -> list[LinkGroup]:
    """Leaves out repeats, and the edges from a column to itself."""
    alike: dict[object, list[ColumnLink]] = defaultdict(list)
    kept = [link for link in links if link.column != link.to_column or link.source != link.target]
    # Neighbours are mostly alike, and comparing two is quicker than hashing each.
    for shared, neighbours in groupby(kept, _SHARED):
        alike[shared] += neighbours
    groups = []
    for own in alike.values():
        columns, to_columns = zip(*dict.fromkeys(map(_ENDS, own)), strict=True)
        groups.append(LinkGroup(own[0], list(columns), list(to_columns)))
    return groups


def ungrouped(groups: Iterable[LinkGroup]) -> list[ColumnLink]:
    return [link for group in groups for link in group.links]
