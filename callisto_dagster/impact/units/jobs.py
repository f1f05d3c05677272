"""The units outside the repository's SQL: the catalog's jobs, views and consumers, and dbt's exposures."""

from dataclasses import replace as changed
from functools import cache, cached_property

from callisto_dagster.impact.propagate.catalog_reader import CatalogReader, holds_records
from callisto_dagster.impact.propagate.names import Names
from callisto_dagster.impact.units.binding import Binding
from callisto_dagster.impact.units.edges import UnitInput, follow_edges
from callisto_dagster.impact.units.parsed_sql import ParsedSql
from callisto_dagster.impact.units.unit import (
    CREATING_KINDS,
    Dependency,
    Output,
    TableLookup,
    Unit,
    unknown_after,
)
from callisto_dagster.impact.units.wildcards import as_view
from callisto_dagster.model.code import Exposure, Unreadable, Variant
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.graph import Edge
from callisto_dagster.model.names import EVIDENCE_RANK, Dataset, Evidence
from callisto_dagster.model.tables.catalog import JobRow, ScriptRow
from callisto_dagster.readers.part import grouped

_EXPOSURE_KINDS = {"ml": "ml_model", "analysis": "notebook"}
_QUERY_KINDS = ("consumer", "test")


class CatalogJob(Unit):
    """A production job. Its SQL is bound on each side; if it has none, its lineage edges are followed."""

    def __init__(self, row: JobRow, catalog: CatalogReader, names: Names) -> None:
        self.row, self._catalog, self._names = row, catalog, names
        self.id, self.name = f"{row.namespace}/{row.name}", row.name
        self.owners, self.stale = tuple(row.owners), row.stale
        self.kind = row.kind if row.kind in ("view", "test") else "table" if row.outputs else "job"
        self.reruns = row.kind != "view"
        # The outputs whose SQL the repository holds. For these only the job's loads from files are followed.
        self.superseded: set[str] = set()
        self._inputs = cache(self._find_inputs)
        self.reads = tuple(map(names.key, row.inputs))
        self.writes = tuple(map(names.key, row.outputs or [Dataset(row.namespace, row.name)]))

    @cached_property
    def record_inputs(self) -> set[str]:
        found = (dataset for dataset in self.row.inputs if holds_records(self._names.row(dataset)))
        return set(map(self._names.key, found))

    def creates(self, table: str) -> bool:
        bindings = () if table in self.superseded else self._bindings
        return any(not binding.kinds(table).isdisjoint(CREATING_KINDS) for binding in bindings)

    def run(self, lookup: TableLookup) -> list[Output]:
        if self.row.kind == "wildcard":
            reads: dict[str, Evidence] = dict.fromkeys(self.reads, "parsed")
            return [Output(self, self.writes[0], as_view(self.writes[0], self.reads, lookup), reads=reads)]
        outputs = [one for binding in self._bindings for one in binding.outputs(lookup) if one.kinds]
        bound = [
            self._finished(output)
            for output in outputs
            if output.table in self.writes and output.table not in self.superseded
        ]
        missed = [table for table in self.writes if all(output.table != table for output in bound)]
        followed = [self._by_edges(table, lookup) for table in missed]
        # Files are followed by their edges. If the job writes only one set of them, its code has the line.
        others = [output for output in outputs if output.table not in self.writes]
        if len(followed) == len(others) == 1 and followed[0].faults:
            placed = tuple(fault for fault in self._finished(others[0]).faults if fault.file)
            followed[0].faults = placed or followed[0].faults
        return bound + followed

    @cached_property
    def _scripts(self) -> list[ScriptRow]:
        return self._catalog.scripts(self.row.job)

    @cached_property
    def _bindings(self) -> list[Binding]:
        """Empty for a job that reads files: the binder does not see their fields, so edges are used."""
        return [] if self.record_inputs else [self._binding(script) for script in self._scripts]

    def _binding(self, script: ScriptRow) -> Binding:
        keys = {named.written: self._names.key(named.dataset) for named in script.names}
        places = [place.rpartition(":") for place in script.places or ()]
        lines, files = tuple(int(line) for _, _, line in places), tuple(file for file, _, _ in places)
        variant = Variant("full", script.sql, lines, files=files)
        statements = ParsedSql(variant, script.dialect, script.default_db, script.default_schema)
        target = keys.get(script.target or "", self.writes[0])
        return Binding(
            self, statements.as_replay(), lambda name: keys.get(name) or self._names.key(name), target
        )

    def _finished(self, output: Output) -> Output:
        """Drops the line numbers that match no file, and allows a plain query duplicate column names."""
        query = self.row.kind in _QUERY_KINDS or not self.row.outputs
        faults = (fault for fault in output.faults if not (query and fault.kind == "duplicate_column"))
        repository = self.row.repository or ""
        placed = (changed(f, repository=repository) if f.file else changed(f, line=None) for f in faults)
        return changed(output, faults=tuple(placed), unreadable=self._unreadable)

    def _by_edges(self, table: str, lookup: TableLookup) -> Output:
        inputs = [
            i for i in self._inputs(table) if table not in self.superseded or i.table in self.record_inputs
        ]
        output = follow_edges(self, table, inputs, lookup, loads=self._loads)
        output.unreadable = None if table in self.superseded else self._unreadable
        return output

    @cached_property
    def _loads(self) -> bool:
        copies = any("copy into" in " ".join(script.sql.lower().split()) for script in self._scripts)
        return bool(self.record_inputs) and (self.row.kind in ("load", "link") or copies)

    @property
    def _unreadable(self) -> Unreadable | None:
        if self.row.problem is None:
            return None
        reason = f"the SQL of {code(self.name)} cannot be read: {self.row.problem}"
        return Unreadable("", reason, "Review that job yourself.")

    def _find_inputs(self, table: str) -> list[UnitInput]:
        target = self._names.known(table)
        if not (target and self.row.outputs):
            return [UnitInput(read, "declared") for read in self.reads]
        own = (e for e in self._edges_into(target) if e.job == self.row.job and e.to.dataset == target)
        edges = grouped((edge.from_.dataset, edge) for edge in own if edge.from_.column)
        inputs = []
        for row in self._catalog.table_edges_into(target):
            source = Dataset(row.from_namespace, row.from_name)
            if (row.job_namespace, row.job_name) == (self.row.namespace, self.row.name) and source != target:
                key = self._names.key(source)
                known = [edge.evidence for edge in edges[source]] or [row.evidence]
                evidence = min(known, key=EVIDENCE_RANK.__getitem__)
                linked = [(edge.to.column, _link(key, edge)) for edge in edges[source]]
                stated = row.evidence if self.row.kind in ("consumer", "link") else "inferred"
                inputs.append(UnitInput(key, evidence, linked, row.columns_known, stated))
        return inputs

    def _edges_into(self, target: Dataset) -> list[Edge]:
        if self._scripts or self.row.evidence == "parsed":
            return self._catalog.column_edges(into=[target])
        return [edge for source in self.row.inputs for edge in self._catalog.unparsed_edges_from(source)]


def _link(table: str, edge: Edge) -> Dependency:
    copies = edge.subtype == "IDENTITY"
    return Dependency(
        table, edge.from_.column, edge.type, edge.evidence, edge.from_field or "", edge.to_field or "", copies
    )


class EditedJob(Unit):
    """A job whose file changes and cannot be read, such as a DataFrame job: all that it writes may differ."""

    differs = True

    def __init__(self, row: JobRow, why: Unreadable, names: Names) -> None:
        self.id, self.name = f"edited {row.job}", row.name
        self.file, self.owners = why.file, tuple(row.owners)
        self.reads, self.writes = (), tuple(map(names.key, row.outputs))
        self._why = why

    def run(self, lookup: TableLookup) -> list[Output]:
        return [
            Output(
                self,
                table,
                unknown_after(lookup.relation(table), self.id),
                unreadable=self._why,
                code=self.id,
            )
            for table in self.writes
        ]


class ExposureUnit(Unit):
    """A dbt exposure: it names the tables that it reads, and none of their columns."""

    def __init__(self, exposure: Exposure, table: str, reads: tuple[str, ...]) -> None:
        self.id, self.name = exposure.id, exposure.name
        self.file, self.owners = exposure.file, exposure.owners
        self.kind = _EXPOSURE_KINDS.get(exposure.kind, exposure.kind)
        self.reads, self.writes = reads, (table,)

    def run(self, lookup: TableLookup) -> list[Output]:
        inputs = [UnitInput(table, "declared", column_evidence="declared") for table in self.reads]
        return [follow_edges(self, self.writes[0], inputs, lookup)]
