"""How a difference got to each column: the best path from the edit, and the weakest evidence on it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from callisto_dagster.impact.propagate.walk import TablePair
from callisto_dagster.impact.units.unit import Dependency, Fault, Output
from callisto_dagster.model.names import EVIDENCE_RANK, Dataset, EdgeType, Evidence, Node, weakest
from callisto_dagster.model.report import Effect, Hop
from callisto_dagster.sql import Source


@dataclass(frozen=True, slots=True)
class LineagePath:
    hops: tuple[Hop, ...]
    evidence: Evidence
    # In a semi-structured column: the only fields that differ. Empty means any.
    fields: frozenset[str] = frozenset()
    # No expression on the way is new: only the rows that go into it differ.
    by_rows: bool = False

    @property
    def is_origin(self) -> bool:
        return len(self.hops) == 1

    @property
    def rank(self) -> tuple[int, bool, int]:
        return EVIDENCE_RANK[self.evidence], self.hops[-1].type != "DIRECT", len(self.hops)

    def to(self, node: Node, evidence: Evidence, type: EdgeType, fields: Iterable[str] = ()) -> "LineagePath":
        hops = (*self.hops, Hop(node, evidence, type))
        return LineagePath(hops, weakest(self.evidence, evidence), frozenset(fields), self.by_rows)

    def ending_at(self, node: Node) -> "LineagePath":
        """The same path, to a column of the dataset that it ends at."""
        last = self.hops[-1]
        return LineagePath((*self.hops[:-1], Hop(node, last.evidence, last.type)), self.evidence)


def best(paths: Iterable[LineagePath | None]) -> LineagePath | None:
    return min(filter(None, paths), key=lambda path: path.rank, default=None)


@dataclass
class BuildFailure:
    """Why a table is not built."""

    effect: Effect
    path: LineagePath
    # Its own faults, the one that is blamed first.
    faults: list[tuple[Output, Fault]]
    # The table that it waits for, if it is blocked.
    parent: str | None = None
    # Its columns that are made from what broke.
    columns: dict[str, LineagePath] = field(default_factory=dict)


@dataclass
class Finding:
    """What differs in one table, each with its trail."""

    pair: TablePair
    dataset: Dataset
    # To the table as a whole, whatever differs in it.
    table_path: LineagePath | None = None
    rows: LineagePath | None = None
    unlisted: LineagePath | None = None
    values: dict[str, LineagePath] = field(default_factory=dict)
    # The columns that are removed or added.
    shape: dict[str, LineagePath] = field(default_factory=dict)
    # Fingerprints that differ only through fields which are not read; None stands for the rows.
    unaffected: set[str | None] = field(default_factory=set)
    failure: BuildFailure | None = None

    def node(self, column: str | None = None) -> Node:
        return Node(self.dataset.namespace, self.dataset.name, column)

    @property
    def paths(self) -> list[LineagePath]:
        return [*self.shape.values(), *self.values.values(), *filter(None, (self.rows, self.unlisted))]

    def data_path(self, column: str | None) -> LineagePath | None:
        """To a column that holds other data, through its own value or through the rows."""
        own = self.values.get(column or "")
        whole = self.rows or (self.unlisted if column not in self._listed else None)
        if whole is None or (
            own and not own.fields and EVIDENCE_RANK[own.evidence] <= EVIDENCE_RANK[whole.evidence]
        ):
            return own
        by_rows = whole is self.rows and (own is None or own.by_rows)
        return replace(whole.ending_at(self.node(column)), by_rows=by_rows)

    @cached_property
    def _listed(self) -> set[str]:
        return {column.name for column in self.pair.head.relation.columns}

    def links(self, column: str | None) -> list[Dependency]:
        """What the column, or the rows, are made from on either side."""
        found = self._links.get(column)
        if found is None and column is not None:
            unlisted = (
                (output, output.relation.column(column)) for output in self._outputs if output.relation.open
            )
            found = [_link(source, output) for output, c in unlisted if c for source in c.sources]
        own = (self.pair.table, column)
        return [link for link in dict.fromkeys(found or ()) if (link.table, link.column) != own]

    def every_link(self) -> Iterator[tuple[str | None, Dependency]]:
        return ((column, link) for column, links in self._links.items() for link in links)

    @property
    def _outputs(self) -> list[Output]:
        return [output for output in self.pair.outputs if not output.unit.is_applied]

    @cached_property
    def _links(self) -> dict[str | None, list[Dependency]]:
        links: dict[str | None, list[Dependency]] = defaultdict(list)
        for output in self._outputs:
            for name, found in output.links.items():
                links[name] += found
            if output.kinds:
                links[None] += (_link(source, output) for source in output.relation.row_sources)
                for column in output.relation.columns:
                    links[column.name] += (_link(source, output) for source in column.sources)
        return dict(links)


def _link(source: Source, output: Output) -> Dependency:
    copies = source.subtype == "IDENTITY"
    guessed = source.guessed or (not copies and source.column in output.opaque)
    guessed |= output.unit.evidence_of(source.table) == "inferred"
    return Dependency(
        source.table, source.column, source.type, "inferred" if guessed else "parsed", source.path, "", copies
    )
