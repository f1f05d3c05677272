"""Turns findings into the report's ranked impacts, each with its reason."""

from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from callisto_dagster.impact.explain import words
from callisto_dagster.impact.explain.build_failures import causes
from callisto_dagster.impact.explain.cautions import failing_next_run, grants_lost, withdrawn_grants
from callisto_dagster.impact.explain.edits import EditWording
from callisto_dagster.impact.explain.lineage_paths import BuildFailure, Finding, LineagePath
from callisto_dagster.impact.explain.options import changed_options, differing_options
from callisto_dagster.impact.explain.recent_readers import recent_readers
from callisto_dagster.impact.propagate.dependency_index import DependencyIndex
from callisto_dagster.impact.propagate.relation_diff import has_generated
from callisto_dagster.impact.units.script_units import MigrationView
from callisto_dagster.impact.units.unit import Fault, Output, Unit
from callisto_dagster.model.graph import CONSUMER_KINDS
from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.objects import ROUTINE_KINDS, SCHEDULE, is_run, object_kind
from callisto_dagster.model.report import CodePlace, Effect, Hop, Impact, rank_by_use
from callisto_dagster.model.tables.catalog import DatasetRow
from callisto_dagster.readers.part import grouped

_SEVERITY: dict[Effect, int] = {"fails": 0, "blocked": 1, "removed": 3, "changed": 4, "added": 5}
_MAY_BREAK = 2
_DEPENDS_ON = {**dict.fromkeys(ROUTINE_KINDS, "uses"), "task": "waits for the task"}
_THROUGH_OBJECTS = {
    "function": "calls {}, which changes",
    "policy": "is under the policy {}, which changes",
    "tag": "has the tag {}, whose masks change",
    "call": "is written by {}, whose calls change",
    "task": "depends on the task {}, which changes",
    "pipe": "is loaded by the pipe {}, which changes",
    "stage": "depends on the stage {}, which changes",
    "file format": "depends on the file format {}, which changes",
}


def ranked(impacts: list[Impact]) -> tuple[Impact, ...]:
    """Worst first; then what people use, and use most; then the nearest. A dataset's rows stay together."""
    lengths = grouped(((impact.dataset, _severity(impact)), len(impact.path)) for impact in impacts)
    distance = {group: min(found) for group, found in lengths.items()}

    def rank(impact: Impact) -> tuple[int, bool, int, int, int, Dataset]:
        severity, use = _severity(impact), (rank_by_use(impact.kind), -(impact.uses or 0))
        return severity, impact.stale, *use, distance[impact.dataset, severity], impact.dataset

    return tuple(sorted(impacts, key=rank))


def _severity(impact: Impact) -> int:
    return _MAY_BREAK if impact.may_break else _SEVERITY[impact.effect]


class ImpactRows:
    """Builds the impacts on one dataset."""

    def __init__(self, finding: Finding, findings: dict[str, Finding], index: DependencyIndex) -> None:
        self._finding, self._findings, self._index = finding, findings, index
        self._pair = finding.pair
        self.wording = EditWording(finding)

    def impacts(self) -> Iterator[Impact]:
        finding, pair, failure = self._finding, self._pair, self._finding.failure
        if failure and not (self.is_test and failure.parent):
            yield from self._failure_rows(failure)
        if self.is_test:
            return
        if failure and failure.path.evidence != "inferred":
            # A migration alters the table even if the job that fills it then fails.
            if any(output.unit.differs and output.unit.sequence is not None for output in self._outputs):
                yield from self._shape()
            return
        origin = LineagePath((Hop(finding.node()),), "parsed")
        if pair.is_new and pair.edited and not pair.head.relation.gone:
            yield self._row(None, "added", origin, "is new")
        elif pair.diff.gone:
            yield self._row(None, "removed", origin, "is deleted")
        elif not failure:
            # Only inferred, since we do not know whether deployment does a full refresh.
            if why := failing_next_run(pair):
                path = LineagePath((finding.table_path or origin).hops, "inferred")
                yield self._row(None, "fails", path, f"{why}, unless it gets a full refresh")
            if withdrawn := withdrawn_grants(pair):
                readers = recent_readers(grants_lost(pair), finding.dataset, self._index.catalog)
                yield self._row(None, "changed", origin, "; ".join(filter(None, [withdrawn, readers])))
            yield from () if finding.rows else self._options(origin)
            yield from self._shape()
            yield from self._data()
        else:
            rows = (row for row in (*self._shape(), *self._data()) if row.evidence != "inferred")
            is_doubted = any(fault.doubt for _, fault in failure.faults)
            yield from (row for row in rows if not (is_doubted and row.column in failure.columns))

    @property
    def is_test(self) -> bool:
        return any(output.unit.kind == "test" for output in self._outputs)

    def _options(self, origin: LineagePath) -> Iterator[Impact]:
        """What changes when the table is filled, and not with what. It goes no further downstream."""
        if said := changed_options(self._pair):
            yield self._row(None, "changed", self._finding.table_path or origin, said)
        runs = (name for output in self._pair.head.outputs for name in output.unit.writes if is_run(name))
        for run in filter(None, map(self._findings.get, dict.fromkeys(runs))):
            if run.table_path and run.pair.base.outputs and SCHEDULE in differing_options(run.pair):
                path = run.table_path.to(self._finding.node(), "parsed", "INDIRECT")
                yield self._row(
                    None, "changed", path, f"is filled by {words.table(run.dataset)} at other times"
                )

    def _failure_rows(self, failure: BuildFailure) -> Iterator[Impact]:
        own = [
            (output, fault)
            for output, fault in failure.faults
            if not failure.parent or self._remains(output, fault)
        ]
        said = list(
            dict.fromkeys(self._fault_words(output, fault) + self._in_object(output) for output, fault in own)
        )[:3]
        line, file, elsewhere = _place_of(*own[0]) if own and not failure.parent else (None, None, None)
        if failure.parent:
            how = _DEPENDS_ON.get(object_kind(failure.parent) or "", "built from")
            waits = f"{how} {words.table(self._findings[failure.parent].dataset)}"
            said = [waits + _by_name(failure.path), *(f"also {more}" for more in said)]
        reason = "; ".join(said)
        row = self._row(None, failure.effect, failure.path, reason, line, file=file)
        yield replace(row, defined_in=elsewhere)
        for column, path in () if self.is_test else failure.columns.items():
            guessed = path.hops[-1].evidence == "inferred"
            why = _through(path) if guessed and (failure.parent or line is None) else reason
            row = self._row(column, failure.effect, path, why, self._line_for(path, own) or line, file=file)
            yield replace(row, defined_in=elsewhere) if elsewhere else row

    def _in_object(self, output: Output) -> str:
        """Where SQL that no file holds is, unless that is the dataset itself."""
        unit = output.unit
        if unit.in_account and unit.name != self._finding.dataset.name:
            return f", in the account's {unit.in_account} {words.code(unit.name)}"
        return ""

    def _line_for(self, path: LineagePath, faults: list[tuple[Output, Fault]]) -> int | None:
        name = path.hops[-2].node.column
        in_file = (fault for _, fault in faults if fault.file == faults[0][1].file and not fault.repository)
        return next((fault.line for fault in in_file if fault.name == name), None)

    def _remains(self, output: Output, fault: Fault) -> bool:
        """Whether the fault would remain after the failing inputs were fixed."""
        return any(source.failure is None for source, _ in causes(fault, output, self._findings))

    def _fault_words(self, output: Output, fault: Fault) -> str:
        found = causes(fault, output, self._findings)
        verb = "may still read" if fault.evidence == "inferred" else "still reads"
        if fault.kind == "unknown_column" and found:
            return f"{verb} {words.code(found[0][1])}"
        if fault.kind == "ambiguous_column" and found:
            source, name = found[0]
            return f"{words.code(name)} is ambiguous, now that {words.table(source.dataset)} has it too"
        if fault.kind == "stale":
            return fault.message
        if fault.kind == "frozen_star":
            return (
                "is a `select *` view, which Snowflake refuses once its columns change, until it is recreated"
            )
        for source in filter(None, map(self._findings.get, fault.tables)):
            if fault.kind == "missing_table" and (source.pair.diff.gone or source.pair.turns_ephemeral):
                fate = "is deleted" if source.pair.diff.gone else "becomes ephemeral"
                uses = (
                    verb.replace("read", "use") if object_kind(source.pair.table) in ROUTINE_KINDS else verb
                )
                return f"{uses} {words.table(source.dataset)}, which {fate}"
        if found and fault.kind != "contract" and not object_kind(found[0][0].pair.table):
            source, name = found[0]
            said = EditWording(source)
            how = said.of_type(name) or said.of_shape(name)
            return f"{fault.message}, as {words.column(source.node(name))} {how}"
        return fault.message or f"{verb} {words.code(fault.name)}"

    def _shape(self) -> Iterator[Impact]:
        removed = set(self._pair.diff.removed)
        for name, path in self._finding.shape.items():
            said = self.wording.of_shape(name)
            if not path.is_origin:
                said += f", through {words.table(path.hops[-2].node)}"
            effect: Effect = "removed" if name in removed else "added"
            yield self._row(name, effect, path, said, self.wording.line_of(name))

    def _data(self) -> Iterator[Impact]:
        finding, pair = self._finding, self._pair
        base, head = pair.base.relation, pair.head.relation
        own = {name: path for name, path in finding.values.items() if not self._follows_rows(name, path)}
        for name, path in own.items():
            path = finding.data_path(name) or path
            row = self._row(name, "changed", path, self._value_words(name, path), self.wording.line_of(name))
            yield replace(row, loads_null=True) if self._is_loaded_from_removed(name) else row
        if rows := finding.rows:
            said = self.wording.of_rows if rows.is_origin else self._rows_words(rows)
            line = next((one.line for one in self.wording.clauses), None) if rows.is_origin else None
            kept = dict.fromkeys(column.name for column in (*head.columns, *base.columns))
            for name in (name for name in kept if name not in own and name not in finding.shape):
                yield self._row(
                    name, "changed", rows.ending_at(finding.node(name)), said, line, through_rows=True
                )
            if base.open or not base.columns:
                yield self._row(None, "changed", rows, said, line, through_rows=True)
        elif finding.unlisted:
            which = "are named after its data" if has_generated(base) else "its `*` brings"
            said = f"the columns that {which} may hold other values"
            yield self._row(None, "changed", finding.unlisted, said)
        elif base.open and not head.open and pair.edited and any(one.kinds for one in pair.base.outputs):
            said = "drops a `*` over columns that are not all known: any that it does not list are removed"
            yield self._row(None, "changed", LineagePath((Hop(finding.node()),), "inferred"), said)

    def _follows_rows(self, name: str, path: LineagePath) -> bool:
        """Whether the column differs only because other rows go into it, as a sum does after a new filter."""
        rows = self._finding.rows
        if rows is None or path.evidence != rows.evidence:
            return False
        return path.by_rows or (path.is_origin and rows.is_origin and self.wording.is_as_it_was(name))

    def _value_words(self, name: str, path: LineagePath) -> str:
        if path.is_origin:
            return self.wording.of_value(name)
        source = path.hops[-2].node
        if said := self._through_object(source):
            return said
        if source.column is None:
            return f"takes other values now that the columns or rows of {words.table(source)} differ"
        if self._is_loaded_from_removed(name):
            return f"loads {words.code(source.column)}, which is gone: new rows get NULL"
        typed = self.wording.of_type(name)
        return f"{typed}, {_through(path)}" if typed else _through(path)

    def _through_object(self, source: Node) -> str | None:
        """The words for a difference that comes from an object that is no table, such as a function."""
        reads = (table for output in self._outputs for table in output.reads if table in self._findings)
        kinds = {object_kind(table) for table in reads if self._findings[table].dataset == source.dataset}
        said = next((text for kind, text in _THROUGH_OBJECTS.items() if kind in kinds), None)
        return said and said.format(words.table(source))

    def _is_loaded_from_removed(self, name: str) -> bool:
        links = (link for output in self._outputs if output.loads for link in output.links.get(name, ()))
        sources = ((self._findings.get(link.table), link.column) for link in links)
        return any(source and column in source.pair.diff.removed for source, column in sources)

    def _rows_words(self, path: LineagePath) -> str:
        source = path.hops[-2].node
        if said := self._through_object(source):
            return said
        if source.column is None:
            return f"its rows come from {words.table(source)}, which changes"
        if not any(output.kinds for output in self._outputs):
            return f"reads {words.table(source)}, where {words.code(source.column)} changes"
        return f"its rows depend on {words.column(source)}"

    @property
    def _outputs(self) -> tuple[Output, ...]:
        return self._pair.head.outputs or self._pair.base.outputs

    def _row(
        self,
        column: str | None,
        effect: Effect,
        path: LineagePath,
        reason: str,
        line: int | None = None,
        *,
        file: str | None = None,
        through_rows: bool = False,
    ) -> Impact:
        return replace(
            self.about,
            column=column,
            effect=effect,
            evidence=path.evidence,
            file=file or self.about.file,
            reason=reason,
            line=line if file or self.about.file else None,
            path=path.hops,
            through_rows=through_rows,
        )

    @cached_property
    def about(self) -> Impact:
        """The fields that all impacts on this dataset share."""
        catalog, dataset, pair = self._index.catalog, self._finding.dataset, self._pair
        known = self._index.names.known(pair.table)
        row = self._index.names.row(known) if known else None
        consumer = catalog.consumer(dataset) if row and row.kind in CONSUMER_KINDS else None
        units = sorted(
            (output.unit for output in self._outputs), key=lambda unit: (not unit.differs, not unit.file)
        )
        owners = [owner for unit in units for owner in unit.owners] + (row.owners if row else [])
        return Impact(
            dataset=dataset,
            column=None,
            effect="changed",
            evidence="parsed",
            file=(units[0].file or None) if units else None,
            reason="",
            edited=self.is_edited,
            kind=consumer.kind if consumer else object_kind(pair.table) or _kind(row, units, self._outputs),
            owners=_distinct([*(consumer.owners if consumer else ()), *owners]),
            uses=consumer.uses if consumer else None,
            last_used=consumer.last_used_at if consumer else None,
            stale=(consumer.stale if consumer else bool(row and row.stale))
            or (bool(units) and all(u.stale for u in units)),
        )

    @cached_property
    def is_edited(self) -> bool:
        """Whether the change edits this table. Of a file's several tables, only those it alters count."""
        units = [output.unit for output in self._outputs if output.unit.differs]
        alone = all(len(unit.writes) == 1 and not isinstance(unit, MigrationView) for unit in units)
        paths = [*self._finding.paths, *([self._finding.failure.path] if self._finding.failure else ())]
        started = self._pair.is_new or self._pair.diff.gone or any(path.is_origin for path in paths)
        return (self._pair.edited and (alone or started)) or bool(withdrawn_grants(self._pair))


def _place_of(output: Output, fault: Fault) -> tuple[int | None, str | None, CodePlace | None]:
    """The line and the file of a fault in this repository, or else its place in another."""
    if fault.repository:
        return None, None, CodePlace(fault.repository, fault.file, fault.line or 1)
    return fault.line, fault.file or output.unit.file, None


def _distinct(owners: list[str]) -> tuple[str, ...]:
    """
    >>> _distinct(["Analytics", "@acme/analytics", "finance", "finance"])
    ('@acme/analytics', 'finance')
    """
    teams = {owner.rpartition("/")[2].lower() for owner in owners if owner.startswith("@") and "/" in owner}
    return tuple(owner for owner in dict.fromkeys(owners) if owner.lower() not in teams)


def _kind(row: DatasetRow | None, units: list[Unit], outputs: tuple[Output, ...]) -> str:
    if kinds := [unit.kind for unit in units if unit.kind not in ("table", "schema")]:
        return kinds[0]
    for kind in ("view", "stream", "semantic_view"):
        if any(kind in output.kinds for output in outputs):
            return kind
    if row and row.kind != "dataset":
        return row.kind
    return units[0].kind if units else "table"


def _through(path: LineagePath) -> str:
    source = path.hops[-2].node
    if path.hops[-1].evidence == "inferred" and source.column:
        return f"through {words.code(source.column)}, inferred by name"
    return f"through {words.column(source)}"


def _by_name(path: LineagePath) -> str:
    return ", by logic that cannot be read" if path.hops[-1].evidence == "inferred" else ""
