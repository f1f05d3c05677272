"""The records that explain a difference: the lineage path from the edit to each affected column."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from callisto_dagster.impact.explain.quoting.own_files import OwnFiles
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.impact.units.unit import Dependency, Fault, Output
from callisto_dagster.model.names import EVIDENCE_RANK, Dataset, EdgeType, Evidence, Node, weakest
from callisto_dagster.model.report import Effect, Hop
from callisto_dagster.sql import Source


@dataclass(frozen=True, slots=True)
class LineagePath:
    """The hops from an edit to a column or table, with the weakest evidence among them."""

    hops: tuple[Hop, ...]
    evidence: Evidence
    # The nested fields that differ, in a semi-structured column. Empty means that any may.
    fields: frozenset[str] = frozenset()
    # True if no expression along the path changed, only the rows that feed it.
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
        """The same path, ending at another column of its last dataset."""
        last = self.hops[-1]
        return LineagePath((*self.hops[:-1], Hop(node, last.evidence, last.type)), self.evidence)


def best(paths: Iterable[LineagePath | None]) -> LineagePath | None:
    return min(filter(None, paths), key=lambda path: path.rank, default=None)


@dataclass
class BuildFailure:
    """Why a table is not built."""

    effect: Effect
    path: LineagePath
    # The table's own faults, the main one first.
    faults: list[tuple[Output, Fault]]
    # The failed input that blocks it, if any.
    parent: str | None = None
    # Its columns that derive from the column that broke.
    columns: dict[str, LineagePath] = field(default_factory=dict)


@dataclass
class Finding:
    """The differences in one table, each with the path that leads to it."""

    pair: TablePair
    dataset: Dataset
    files: OwnFiles
    # The best path to the table as a whole, whatever differs in it.
    table_path: LineagePath | None = None
    rows: LineagePath | None = None
    unlisted: LineagePath | None = None
    values: dict[str, LineagePath] = field(default_factory=dict)
    # The columns that are removed or added.
    shape: dict[str, LineagePath] = field(default_factory=dict)
    # Columns whose fingerprint differs only through nested fields that they ignore. None means the rows.
    unaffected: set[str | None] = field(default_factory=set)
    failure: BuildFailure | None = None

    def node(self, column: str | None = None) -> Node:
        return Node(self.dataset.namespace, self.dataset.name, column)

    @property
    def paths(self) -> list[LineagePath]:
        return [*self.shape.values(), *self.values.values(), *filter(None, (self.rows, self.unlisted))]

    def data_path(self, column: str | None) -> LineagePath | None:
        """The path to a column whose data changes, through its own expression or through the rows."""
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
        """The dependencies of the column, or of the rows for None, on both sides."""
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
