"""Follows the graph from a dataset or a column, downstream or upstream."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import polars as pl
from msgspec.structs import replace

from callisto_dagster.catalog.build.job_spec import EVERY_COLUMN
from callisto_dagster.catalog.graph.edge_frames import as_edges
from callisto_dagster.model.graph import Edge
from callisto_dagster.model.names import Dataset, Job, Node
from callisto_dagster.model.traversal import reachable

# To save scans, each one also loads the column edges of this many datasets ahead, the nearest first.
_READ_AHEAD = 400
# A table that wraps its own records in a field would otherwise give longer paths without end.
_DEEPEST_FIELD = 32
# The reason of an edge from a column to a dataset that may or may not get its value.
UNKNOWN_USE = "its job's use of columns is not known"


class TracePosition(NamedTuple):
    """Where a walk stands: a whole dataset, a column, or a field inside a semi-structured column."""

    dataset: Dataset
    column: str | None = None
    field: str | None = None


class GraphTrace:
    """`column_edges` gives the column edges that leave some datasets, or upstream, that enter them.

    With `possible`, it also crosses each job that may use a column though no column edge says so.
    """

    def __init__(
        self,
        table_edges: pl.DataFrame,
        column_edges: Callable[[Collection[Dataset]], pl.DataFrame],
        *,
        upstream: bool,
        direct: bool = False,
        possible: bool = False,
    ) -> None:
        self._possible = possible
        self._upstream, self._direct, self._column_edges = upstream, direct, column_edges
        self._near, far = ("to_", "from_") if upstream else ("from_", "to_")
        self._tables = table_edges
        self._rows: dict[Dataset, list[int]] = defaultdict(list)
        ends = [f"{side}{part}" for side in (self._near, far) for part in ("namespace", "name")]
        self._far = []
        for row, (namespace, name, *other) in enumerate(table_edges.select(ends).iter_rows()):
            self._rows[Dataset(namespace, name)].append(row)
            self._far.append(Dataset(*other))
        self._loaded: dict[Dataset, pl.DataFrame | None] = {}
        self._visited: set[Dataset] = set()

    def edges(self, starts: Collection[TracePosition], depth: int | None) -> tuple[list[Edge], bool]:
        """The edges within `depth` hops, the nearest first, and whether there are more."""
        found: dict[object, Edge] = {}
        seen, frontier, hop = set(starts), list(starts), 0
        while frontier:
            hop += 1
            steps, frontier = sorted(self._steps(frontier), key=lambda step: _order(step[0])), []
            for edge, place in steps:
                if self._direct and edge.type == "INDIRECT":
                    continue
                key = (edge.from_, edge.from_field, edge.to, edge.to_field, edge.type, edge.subtype, edge.job)
                if key not in found and depth is not None and hop > depth:
                    return _without_view_repeats(found.values()), True
                found.setdefault(key, replace(edge, depth=hop))
                if place not in seen:
                    seen.add(place)
                    frontier.append(place)
        return _without_view_repeats(found.values()), False

    def unfollowed(self, edges: Iterable[Edge]) -> list[Edge]:
        """Call after `edges`. The jobs that may use a traced column, though no column edge says so."""
        followed = {(edge.from_.dataset, edge.to.dataset) for edge in edges}
        doubtful = as_edges(self._leaving(self._visited).filter(~pl.col("columns_known")))
        missed = {(edge.from_.dataset, edge.to.dataset): edge for edge in sorted(doubtful, key=_order)}
        return [edge for ends, edge in missed.items() if ends not in followed]

    def _steps(self, frontier: Iterable[TracePosition]) -> Iterator[tuple[Edge, TracePosition]]:
        wholes, columns = [], defaultdict(list)
        for place in frontier:
            if place.column is None:
                wholes.append(place.dataset)
            else:
                columns[place.dataset].append(place)
        for edge in as_edges(self._leaving(wholes)):
            yield edge, TracePosition(self._ends(edge)[1].dataset)
        for edge in as_edges(self._leaving(columns).filter(pl.col("column_evidence").is_null())):
            yield from self._steps_without_columns(edge, columns)
        named = list(self._column_steps(columns)) if columns else []
        yield from named
        if self._possible:
            yield from self._possible_steps(columns, {self._crossing(edge) for edge, _ in named})

    def _possible_steps(
        self, columns: dict[Dataset, list[TracePosition]], crossed: set[tuple[object, ...]]
    ) -> Iterator[tuple[Edge, TracePosition]]:
        """Across the jobs whose column edges are not all known, for each column that has none."""
        partly_known = pl.col("column_evidence").is_not_null() & ~pl.col("columns_known")
        for edge in as_edges(self._leaving(columns).filter(partly_known)):
            steps = self._steps_without_columns(edge, columns)
            yield from (step for step in steps if self._crossing(step[0]) not in crossed)

    def _crossing(self, edge: Edge) -> tuple[object, ...]:
        near, far = self._ends(edge)
        return near.dataset, _root(near.column), far.dataset, edge.job

    def _leaving(self, datasets: Iterable[Dataset]) -> pl.DataFrame:
        return self._tables[[row for dataset in datasets for row in self._rows.get(dataset, ())]]

    def _ends(self, edge: Edge) -> tuple[Node, Node]:
        """The end that the walk comes from, and the one that it goes to."""
        return (edge.to, edge.from_) if self._upstream else (edge.from_, edge.to)

    def _between(self, edge: Edge, near: str | None, far: str | None) -> Edge:
        source, target = (far, near) if self._upstream else (near, far)
        return replace(edge, from_=replace(edge.from_, column=source), to=replace(edge.to, column=target))

    def _steps_without_columns(
        self, edge: Edge, columns: dict[Dataset, list[TracePosition]]
    ) -> Iterator[tuple[Edge, TracePosition]]:
        """Crosses a job with no column edges. Any column may be involved, so the whole dataset is next."""
        near, far = self._ends(edge)
        guess = replace(edge, evidence="inferred", reason=UNKNOWN_USE)
        for place in columns[near.dataset]:
            yield self._between(guess, place.column, None), TracePosition(far.dataset)

    def _column_steps(
        self, columns: dict[Dataset, list[TracePosition]]
    ) -> Iterator[tuple[Edge, TracePosition]]:
        self._load(columns)
        self._visited |= columns.keys()
        by_root: dict[tuple[Dataset, str], list[TracePosition]] = defaultdict(list)
        for dataset, places in columns.items():
            for place in places:
                by_root[dataset, _root(place.column)].append(place)
        frames = [frame for dataset in columns if (frame := self._loaded[dataset]) is not None]
        root = pl.col(f"{self._near}column").str.split(".").list.first().fill_null(EVERY_COLUMN)
        wanted = root.is_in(list({EVERY_COLUMN, *(name for _, name in by_root)}))
        for edge in as_edges(pl.concat(frames).filter(wanted)) if frames else ():
            near, far = self._ends(edge)
            if near.column is None:  # It decides the rows, and so every column.
                yield edge, TracePosition(far.dataset, far.column, edge.from_field)
            elif near.column == EVERY_COLUMN:
                for place in columns[near.dataset]:
                    yield self._between(edge, place.column, place.column), place._replace(dataset=far.dataset)
            else:
                for place in by_root.get((near.dataset, _root(near.column)), ()):
                    if onward := self._onward(edge, place):
                        yield edge, onward

    def _onward(self, edge: Edge, place: TracePosition) -> TracePosition | None:
        """Where an edge leads from this position; None if it reads an unrelated field of the column."""
        near, far = self._ends(edge)
        near_field, far_field = (
            (edge.to_field, edge.from_field) if self._upstream else (edge.from_field, edge.to_field)
        )
        taken, here = _path(near.column, near_field), _path(place.column, place.field)
        shared = min(len(taken), len(here))
        if taken[:shared] != here[:shared]:
            return None
        inside = here[shared:] if edge.subtype == "IDENTITY" and far.column else []
        path = [*_path(None, far_field), *inside][:_DEEPEST_FIELD]
        return TracePosition(far.dataset, far.column, ".".join(path) or None)

    def _load(self, datasets: Iterable[Dataset]) -> None:
        if not (missing := [dataset for dataset in datasets if dataset not in self._loaded]):
            return
        batch = list(islice(reachable(missing, self._unloaded_neighbours), len(missing) + _READ_AHEAD))
        parts = self._column_edges(batch).partition_by(
            f"{self._near}namespace", f"{self._near}name", as_dict=True
        )
        self._loaded |= {dataset: parts.get((dataset.namespace, dataset.name)) for dataset in batch}

    def _unloaded_neighbours(self, dataset: Dataset) -> Iterator[Dataset]:
        return (self._far[row] for row in self._rows.get(dataset, ()) if self._far[row] not in self._loaded)


def _root(column: str | None) -> str:
    return (column or "").partition(".")[0]


def _path(column: str | None, field: str | None) -> list[str]:
    """A column's parts, then its field's, which platforms spell in different letter cases."""
    root, _, nested = (column or "").partition(".")
    return [part for part in (root, *nested.lower().split("."), *(field or "").lower().split(".")) if part]


def _order(edge: Edge) -> tuple[object, ...]:
    ends = [(node.name, node.namespace, node.column or "") for node in (edge.from_, edge.to)]
    return edge.type, ends, edge.from_field or "", edge.to_field or "", edge.subtype or "", edge.job


def _without_view_repeats(edges: Collection[Edge]) -> list[Edge]:
    """A view's definition repeats the edges of the job that creates the view."""

    def is_definition(edge: Edge) -> bool:
        return edge.job == Job(edge.to.namespace, edge.to.name)

    def claim(edge: Edge) -> tuple[object, ...]:
        return edge.from_, edge.to, edge.type, edge.subtype, edge.evidence

    by_jobs = {claim(edge) for edge in edges if not is_definition(edge)}
    return [edge for edge in edges if not (is_definition(edge) and claim(edge) in by_jobs)]
