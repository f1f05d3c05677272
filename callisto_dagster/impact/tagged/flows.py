"""Follows tagged values from column to column on both sides, and reports where only the head has them."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from callisto_dagster.impact.explain.impacts import ImpactRows
from callisto_dagster.impact.propagate.dependency_index import DependencyIndex
from callisto_dagster.impact.propagate.propagation import Propagation
from callisto_dagster.impact.propagate.relation_diff import by_name
from callisto_dagster.impact.propagate.side import Side
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.impact.tagged.tags import RegisteredTags, Tags
from callisto_dagster.impact.units.jobs import ExposureUnit
from callisto_dagster.model.graph import is_consumer
from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.objects import object_kind
from callisto_dagster.model.report import TaggedFlow, rank_by_use
from callisto_dagster.model.tags import is_sensitive
from callisto_dagster.model.traversal import postorder
from callisto_dagster.readers.part import grouped
from callisto_dagster.sql import Column

# A table's key and one of its columns.
_Place = tuple[str, str]


class _Origin(NamedTuple):
    tag: str
    table: str
    column: str


class _Carried:
    """The tagged columns whose values each column of one side holds, whole or reworked."""

    def __init__(self, side: Side, index: DependencyIndex, tags: Tags) -> None:
        self._side, self._index, self._tags = side, index, tags
        self._origins: dict[_Place, frozenset[_Origin]] = {}
        self._inputs = cache(self._find_inputs)
        self._columns = cache(lambda output: by_name(output.relation))
        self._stored_edges = cache(self._find_stored_edges)

    def by(self, table: str, column: str) -> frozenset[_Origin]:
        known = self._origins
        for place in postorder([(table, column)], lambda one: () if one in known else self._inputs(one)):
            if place not in known:
                inherited = frozenset().union(*(known.get(one, ()) for one in self._inputs(place)))
                # The column that first has a tag is its origin.
                tags = set(self._tags.of(*place)) - {origin.tag for origin in inherited}
                known[place] = inherited | {_Origin(tag, *place) for tag in tags}
        return known[table, column]

    def names(self, table: str) -> list[str]:
        """The table's columns, with the tagged ones that its `*` may bring."""
        relation = self._side.state(table).relation
        tagged = sorted(self._tags.column_names) if relation.open else []
        unlisted = (name for name in tagged if any(part.may_have(name) for part in relation.unlisted))
        return list(dict.fromkeys([*by_name(relation), *unlisted]))

    def _find_inputs(self, place: _Place) -> list[_Place]:
        table, name = place
        outputs = self._side.state(table).outputs
        found: list[_Place] = [] if outputs else list(self._stored_edges(table).get(name, ()))
        for output in outputs:
            column = self._columns(output).get(name)
            if column := column or (output.relation.column(name) if output.relation.open else None):
                found += _passed_on(column)
            links = (one for one in output.links.get(name, ()) if one.evidence != "inferred")
            if not output.kinds:
                found += [(one.table, one.column) for one in links if one.column and one.type == "DIRECT"]
        return [one for one in dict.fromkeys(found) if one != place]

    def _find_stored_edges(self, table: str) -> Mapping[str | None, list[_Place]]:
        """For a table that neither the repository builds nor the change reaches."""
        known, catalog = self._index.names.known(table), self._index.catalog
        edges = catalog.column_edges(into=[known]) if known and catalog.has_tags else []
        return grouped(
            (edge.to.column, (self._index.names.key(edge.from_.dataset), edge.from_.column))
            for edge in edges
            if edge.type == "DIRECT" and edge.from_.column and edge.evidence != "inferred"
            if not edge.masked and edge.subtype != "AGGREGATION"
        )


def _passed_on(column: Column) -> Iterator[_Place]:
    """Its inputs, less those that it hashes, counts or adds up."""
    for source in column.sources:
        is_summed = source.subtype == "AGGREGATION" and column.type in ("number", "boolean")
        if source.type == "DIRECT" and not (source.masked or is_summed or column.type == "boolean"):
            yield source.table, source.column
            yield from [(source.table, f"{source.column}.{source.path}")] if source.path else []


def new_flows(
    tables: Mapping[str, ImpactRows],
    propagation: Propagation,
    index: DependencyIndex,
    registered: RegisteredTags,
) -> tuple[TaggedFlow, ...]:
    """Sensitive tags first, then the places that people use."""
    # Nothing else evaluates the tables of an exposure that is the only thing to change.
    for _, table in index.exposures.gained_reads():
        propagation.head.state(table)
    tags = Tags(propagation, index, registered)
    flows = _NewFlows(tables, propagation, index, tags).all() if tags.exist else ()
    distinct: dict[tuple[str, Dataset, str | None], TaggedFlow] = {}
    for flow in flows:
        distinct.setdefault((flow.tag, flow.dataset, flow.column), flow)
    return tuple(sorted(distinct.values(), key=lambda one: (not one.is_sensitive, rank_by_use(one.kind))))


class _NewFlows:
    def __init__(
        self, tables: Mapping[str, ImpactRows], propagation: Propagation, index: DependencyIndex, tags: Tags
    ) -> None:
        self._tables, self._propagation, self._index = tables, propagation, index
        self._base, self._head = (
            _Carried(side, index, tags) for side in (propagation.base, propagation.head)
        )

    def all(self) -> Iterator[TaggedFlow]:
        for table, rows in self._tables.items():
            pair = self._propagation.pairs[table]
            if not pair.differs or rows.is_test or object_kind(table) or table in self._propagation.failed:
                continue
            for column, origin in self._gained(pair, rows):
                if not pair.head.is_ephemeral:
                    yield self._flow(origin, rows, column, rows.wording.line_of(column))
                yield from (self._flow(origin, reader) for reader in self._whole_readers(table))
        for exposure, read in self._index.exposures.gained_reads():
            yield from self._into_exposure(exposure, read)

    def _gained(self, pair: TablePair, rows: ImpactRows) -> Iterator[tuple[str, _Origin]]:
        """Each column with the tagged data that no column of its table held before."""
        table, old_names = pair.table, {new: old for old, new in rows.wording.renames.items()}
        carried = [
            (name, origin)
            for name in self._head.names(table)
            for origin in sorted(self._head.by(table, name))
            if origin.table != table
        ]
        if not carried:
            return
        earlier = (
            {} if pair.is_new else {name: self._base.by(table, name) for name in self._base.names(table)}
        )
        held = frozenset().union(*earlier.values())
        for name, origin in carried:
            # Its input may have been renamed or replaced, and then its origin has another name.
            had = (one.tag for one in earlier.get(old_names.get(name, name), ()) if one.table != table)
            if origin not in held and origin.tag not in had:
                yield name, origin

    def _whole_readers(self, table: str) -> Iterator[ImpactRows]:
        """The consumers of which it is only known that they read the table."""
        for child in self._propagation.children.get(table, ()):
            outputs = self._propagation.pairs[child].head.outputs
            by_column = any(one.kinds or any(one.links.keys() - {None}) for one in outputs)
            if is_consumer(self._tables[child].about.kind) and not by_column:
                yield self._tables[child]

    def _into_exposure(self, exposure: ExposureUnit, table: str) -> Iterator[TaggedFlow]:
        for origin in sorted({one for name in self._head.names(table) for one in self._head.by(table, name)}):
            yield TaggedFlow(
                tag=origin.tag,
                is_sensitive=is_sensitive(origin.tag),
                origin=self._node(origin),
                dataset=self._index.names.dataset(exposure.writes[0]),
                kind=exposure.kind,
                file=exposure.file,
                owners=exposure.owners,
            )

    def _flow(
        self, origin: _Origin, rows: ImpactRows, column: str | None = None, line: int | None = None
    ) -> TaggedFlow:
        return TaggedFlow(
            tag=origin.tag,
            is_sensitive=is_sensitive(origin.tag),
            origin=self._node(origin),
            dataset=rows.about.dataset,
            column=column,
            kind=rows.about.kind,
            file=rows.about.file,
            line=line,
            owners=rows.about.owners,
        )

    def _node(self, origin: _Origin) -> Node:
        dataset = self._index.names.dataset(origin.table)
        return Node(dataset.namespace, dataset.name, origin.column)
