"""Attributes each difference in a table either to the table's own edit or to one of its inputs."""

from collections.abc import Iterator
from dataclasses import replace

from callisto_dagster.impact.explain.build_failures import find_build_failure
from callisto_dagster.impact.explain.lineage_paths import Finding, LineagePath, best
from callisto_dagster.impact.explain.quoting.own_files import OwnFiles
from callisto_dagster.impact.propagate.names import Names
from callisto_dagster.impact.propagate.propagation import Propagation
from callisto_dagster.impact.propagate.relation_diff import RelationDiff, compare
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.impact.units.unit import Dependency
from callisto_dagster.model.report import Hop


def attribute(propagation: Propagation, names: Names, files: OwnFiles) -> dict[str, Finding]:
    """A finding for each compared table, ordered so that inputs come before their readers."""
    order = propagation.head.order
    pairs = sorted(
        propagation.pairs.values(), key=lambda p: max((order.get(o, 0) for o in p.head.outputs), default=-1)
    )
    findings: dict[str, Finding] = {}
    # In a cycle a table comes before one that it reads; a second pass finds its cause.
    for _ in range(2 if propagation.head.looped else 1):
        for pair in pairs:
            finding = Finding(pair, names.dataset(pair.table), files)
            if pair.differs:
                _Tracer(finding, findings, _own_diff(pair, propagation)).trace()
            finding.failure = (
                find_build_failure(finding, findings) if pair.table in propagation.failed else None
            )
            findings[pair.table] = finding
    return findings


def _own_diff(pair: TablePair, propagation: Propagation) -> RelationDiff | None:
    """The effect of the edit alone, from binding the head's SQL to the base's tables. None if unknown."""
    if not pair.edited:
        return RelationDiff()
    if not any(table in propagation.pairs and propagation.pairs[table].differs for table in pair.reads):
        return pair.diff
    if len(pair.head.outputs) != 1 or len(pair.head.outputs[0].unit.writes) != 1:
        return None
    tried = propagation.base.try_out(pair.head.outputs[0].unit)
    if len(tried) != 1 or tried[0].faults or tried[0].unreadable:
        return None
    return compare(pair.base.relation, tried[0].relation)


class _Tracer:
    """Fills one finding with the lineage path of each difference, extending the paths of its inputs."""

    def __init__(self, finding: Finding, findings: dict[str, Finding], own: RelationDiff | None) -> None:
        self._finding, self._findings, self._own = finding, findings, own
        self._pair = finding.pair
        outputs = self._pair.head.outputs
        self._reads = {
            t: e for o in outputs if not o.unit.is_applied for t, e in o.reads.items() if t in findings
        }
        self._reads.pop(self._pair.table, None)
        unread = any(output.unit.differs and output.is_unbound for output in outputs)
        self._origin = LineagePath((Hop(finding.node()),), "inferred" if unread else "parsed")

    def trace(self) -> None:
        finding, diff, own = self._finding, self._pair.diff, self._own or RelationDiff()
        own_shape, own_values = {*own.removed, *own.added}, set(own.changed)
        for name in (*diff.removed, *diff.added):
            inherited = None if name in own_shape else self._shape_cause(name)
            finding.shape[name] = inherited or self._fallback(name)
        for name in diff.changed:
            if path := self._at_origin(name) if name in own_values else self._cause(name):
                finding.values[name] = path
        if diff.rows:
            finding.rows = self._origin if own.rows else self._cause(None)
        if diff.unlisted:
            finding.unlisted = self._origin if own.unlisted else self._fallback(None)
        nearest = best(finding.paths)
        finding.table_path = nearest.ending_at(finding.node()) if nearest else self._fallback(None)

    def _at_origin(self, column: str | None) -> LineagePath:
        return self._origin.ending_at(self._finding.node(column))

    def _cause(self, column: str | None) -> LineagePath | None:
        """The path behind a changed column, or the rows. None if only nested fields it ignores differ."""
        links = self._finding.links(column)
        paths: list[LineagePath] = [
            *self._through_values(column, links),
            *(self._through_rows() if column is None else ()),
        ]
        if paths:
            nearest = min(paths, key=lambda path: path.rank)
            fields = [path.fields for path in paths]
            return replace(
                nearest,
                fields=frozenset().union(*fields) if all(fields) else frozenset(),
                by_rows=all(path.by_rows for path in paths),
            )
        if path := best(self._through_values(column, self._finding.links(None))):
            return replace(path, fields=frozenset())
        if not self._pair.edited and self._is_unaffected():
            self._finding.unaffected.add(column)
            return None
        return self._fallback(column)

    def _through_values(self, column: str | None, links: list[Dependency]) -> Iterator[LineagePath]:
        loads = any(output.loads for output in self._pair.head.outputs)
        for link in links:
            source = self._findings.get(link.table)
            if source is None or link.column is None:
                continue
            path = source.values.get(link.column) if column is None else source.data_path(link.column)
            path = path or (source.shape.get(link.column) if loads or not self._pair.edited else None)
            if path and _overlaps(path.fields, link.field):
                follow_edges = path.fields if link.copies and not link.field else ()
                fields = [link.into] if link.into else follow_edges
                yield path.to(self._finding.node(column), link.evidence, link.type, fields)

    def _through_rows(self) -> Iterator[LineagePath]:
        for table, evidence in self._reads.items():
            if rows := self._findings[table].rows:
                yield rows.to(self._finding.node(), evidence, "DIRECT")

    def _is_unaffected(self) -> bool:
        """Whether its inputs differ only in particular nested fields of semi-structured columns."""
        sources = [self._findings[table] for table in self._reads if self._findings[table].pair.differs]
        only_fields = all(
            not (source.pair.reshaped or source.rows or source.unlisted or source.pair.edited)
            and (source.values or source.unaffected)
            for source in sources
        )
        limited = any(s.unaffected or any(path.fields for path in s.values.values()) for s in sources)
        return only_fields and limited

    def _shape_cause(self, column: str) -> LineagePath | None:
        """The path from an input that lost or gained this column, which a `*` passes on."""
        return best(
            path.to(self._finding.node(column), link.evidence, link.type)
            for link in self._finding.links(column)
            if link.table in self._findings
            and (path := self._findings[link.table].shape.get(link.column or ""))
        )

    def _fallback(self, column: str | None) -> LineagePath:
        """For a difference that no column explains: the edit, or an input's shape, as in a UNION."""
        table_paths = (
            (self._findings[table].table_path, evidence) for table, evidence in self._reads.items()
        )
        node = self._finding.node(column)
        inputs = best(
            table_path.to(node, evidence, "INDIRECT") for table_path, evidence in table_paths if table_path
        )
        edited = self._pair.edited and (self._own is None or inputs is None or self._own is self._pair.diff)
        return self._at_origin(column) if edited or inputs is None else inputs


def _overlaps(fields: frozenset[str], read: str) -> bool:
    """Whether the nested field that is read is one of `fields`, or lies inside or around one."""
    if not (fields and read):
        return True
    wanted = read.lower() + "."
    return any(
        wanted.startswith(name.lower() + ".") or (name.lower() + ".").startswith(wanted) for name in fields
    )
