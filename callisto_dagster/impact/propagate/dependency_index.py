"""Which units write and read each table, on each side of a change."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, reduce

from msgspec.structs import replace

from callisto_dagster.impact.propagate.catalog_reader import CatalogReader, holds_records
from callisto_dagster.impact.propagate.names import Names
from callisto_dagster.impact.units.branches import render_alike
from callisto_dagster.impact.units.definitions import Defined, LiveView, ScriptUnit, Seed
from callisto_dagster.impact.units.jobs import CatalogJob, Exposed
from callisto_dagster.impact.units.models import Model
from callisto_dagster.impact.units.outlines import Outlines
from callisto_dagster.impact.units.replay import before_migration
from callisto_dagster.impact.units.unit import Unit
from callisto_dagster.model.code import Definition, Exposure
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.spelling import last_part
from callisto_dagster.model.tables.catalog import JobRow
from callisto_dagster.readers.reader import Change
from callisto_dagster.sql import Relation, declare, gone

BASE, HEAD = 0, 1
_NOT_RUN = ("fingerprint", "owners", "columns", "skipped", "line")
_CLASSES: dict[str, type[ScriptUnit | Model | Seed]] = {
    "script": ScriptUnit,
    "migration": ScriptUnit,
    "model": Model,
    "test": Model,
    "seed": Seed,
}


class DependencyIndex:
    """A catalog job is a writer only once the change wakes it; until then its table stands as stored."""

    def __init__(
        self,
        change: Change,
        sides: Sequence[Outlines],
        names: Names,
        estate: CatalogReader,
        job_files: Mapping[Job, str],
        merged: bool,
    ) -> None:
        self.names, self.estate, self._merged = names, estate, merged
        self._change, self.sides, self._job_files = change, sides, job_files
        self._differing = {id for id in change.differing if not (self._outlives(id) or self._is_same(id))}
        self._units: dict[tuple[int, str], list[Defined]] = {}
        # Writers that no name leads to: tests, and scripts that can no longer be read.
        self._ids_writing: dict[str, set[str]] = defaultdict(set)
        self._extra: dict[tuple[int, str], list[Unit]] = defaultdict(list)
        self._jobs: dict[Job, CatalogJob | None] = {}
        self._awake: dict[str, list[CatalogJob]] = defaultdict(list)
        self._visited: set[Dataset] = set()
        self._exposed: dict[str, Exposed] = {}
        self._stored: dict[str, Relation] = {}
        # The tables whose columns are known only from what a source's YAML says of them.
        self.documented: set[str] = set()
        self.edited: list[tuple[int, Unit]] = [
            (side, unit)
            for id in sorted(self._differing)
            for side in (BASE, HEAD)
            for unit in self._defined(side, id)
        ]

    def differing_definitions(self, side: int) -> list[Definition]:
        found = map(self.sides[side].codebase.definitions.get, sorted(self._differing))
        return [definition for definition in found if definition]

    def add(self, side: int, units: Iterable[Unit]) -> None:
        """Counts these among the edits of one side."""
        for unit in units:
            self.edited.append((side, unit))
            for table in unit.writes:
                self._extra[side, table].append(unit)

    def writers(self, side: int, table: str) -> list[Unit]:
        """In the order in which they are taken to run."""
        units: list[Unit] = [*self._in_repository(side, table), *self._extra.get((side, table), ())]
        units += [
            job for job in self._awake.get(table, ()) if table not in job.superseded or job.record_inputs
        ]
        if len(units) < 2:
            return units
        redefined = any(unit.differs and unit.sequence is None and unit.creates(table) for unit in units)
        return sorted(
            units, key=lambda unit: (self._stage(unit, table, redefined), unit.sequence or 0, unit.id)
        )

    def readers(self, table: str) -> list[Unit]:
        """At the head."""
        ids = dict.fromkeys(
            definition.id
            for name in self.names.spellings(table)
            for definition in self.sides[HEAD].readers(name)
        )
        units: list[Unit] = [unit for id in ids for unit in self._defined(HEAD, id) if unit.may_read(table)]
        known = self.names.known(table)
        jobs = (self._job(row) for row in (self.estate.readers(known) if known else ()))
        return units + [job for job in jobs if job] + self._exposures_of(table)

    def stored(self, side: int, table: str) -> Relation:
        """The table before any unit runs."""
        if side == HEAD and self._is_deleted(table):
            return gone(table)
        if table not in self._stored:
            self._stored[table] = self._declared(table)
        return self._stored[table]

    def is_new(self, table: str) -> bool:
        known = self.names.known(table)
        if self.writers(BASE, table) or (known and self.names.row(known)):
            return False
        return any(unit.creates(table) for unit in self.writers(HEAD, table))

    def is_added(self, unit: Unit) -> bool:
        """Whether only the head has it."""
        id = unit.definition.id if isinstance(unit, Defined) else None
        return unit.differs and id not in self._change.base.definitions

    def wake(self, tables: Iterable[str]) -> bool:
        """Wakes the catalog's jobs downstream of these tables. Says whether any of them was asleep."""
        waiting = [known for table in tables if (known := self.names.known(table))]
        woke = False
        while waiting:
            dataset = waiting.pop()
            if dataset in self._visited:
                continue
            self._visited.add(dataset)
            for row in self.estate.readers(dataset):
                # What the repository builds wakes its readers only if it turns out to differ.
                job = self._job(row)
                if job and self._wake(job):
                    woke = True
                    waiting += (
                        output for output in row.outputs if self.names.key(output) not in job.superseded
                    )
        return woke

    def wake_writers(self, table: str) -> None:
        known = self.names.known(table)
        for row in self.estate.writers(known) if known else ():
            if job := self._job(row):
                self._wake(job)

    def _wake(self, job: CatalogJob) -> bool:
        if job in self._awake[job.writes[0]]:
            return False
        for table in job.writes:
            self._awake[table].append(job)
        return True

    def _outlives(self, id: str) -> bool:
        """Whether a definition that the head lacks still stands: a migration, or one we cannot read."""
        change = self._change
        definition = change.base.definitions.get(id)
        if definition is None or id in change.head.definitions:
            return False
        unread = {found.file for found in change.head.problems if found in change.unreadable}
        hidden = definition.file in unread or (bool(unread) and definition.file not in change.files)
        return hidden or definition.kind == "migration"

    def _is_same(self, id: str) -> bool:
        """Whether an edit, such as to a model's tags, leaves all that it runs as it was.

        Telling so here spares binding everything upstream of it.
        """
        before, after = (side.codebase.definitions.get(id) for side in self.sides)
        if not (before and after and after.kind in ("model", "test")):
            return False
        if replace(before, **{name: getattr(after, name) for name in _NOT_RUN}) != after:
            return False
        asked: list[str] = []
        renderings = (
            side.codebase.render(one, asked.append)
            for side, one in zip(self.sides, (before, after), strict=True)
        )
        return render_alike(*renderings) and not asked

    def _defined(self, side: int, id: str) -> list[Defined]:
        differs = id in self._differing
        if not differs:
            side = HEAD if id in self._change.head.definitions else BASE
        if (side, id) not in self._units:
            definition = self.sides[side].codebase.definitions.get(id)
            self._units[side, id] = self._make(side, definition, differs) if definition else []
            for unit in self._units[side, id]:
                for table in unit.writes:
                    self._ids_writing[table].add(id)
        return self._units[side, id]

    def _make(self, side: int, definition: Definition, differs: bool) -> list[Defined]:
        if definition.kind not in _CLASSES or self.sides[side].is_idle(definition):
            return []
        unit = _CLASSES[definition.kind](definition, self.sides[side], self.names, differs=differs)
        if not isinstance(unit, ScriptUnit):
            return [unit]
        if differs and side == HEAD:
            unit.keep_writing(
                [table for former in self._defined(BASE, definition.id) for table in former.writes]
            )
        return [unit, *(unit.live_views() if unit.settled else ())]

    def _in_repository(self, side: int, table: str) -> list[Unit]:
        ids = {
            found.id
            for name in self.names.spellings(table)
            for o in self.sides
            for _, found in o.writers(name)
        }
        ids |= self._ids_writing.get(table, set())
        units: list[Unit] = [
            unit for id in sorted(ids) for unit in self._defined(side, id) if table in unit.writes
        ]
        if any(unit.settled for unit in units) and self._is_migrated(table, ids):
            units = [unit for unit in units if not unit.settled]
        return units + ([self._exposed[table]] if table in self._exposed else [])

    def _is_migrated(self, table: str, ids: set[str]) -> bool:
        """Whether the catalog's schema already shows what the base's migrations did to the table."""
        rewritten = any(
            unit.sequence is not None for id in ids & self._differing for unit in self._defined(BASE, id)
        )
        return not rewritten and not self.stored(BASE, table).open

    def _stage(self, unit: Unit, table: str, redefined: bool) -> int:
        if unit.sequence is not None:
            # A change that edits the table's definition too has put the new migration's effect there.
            return 2 if self.is_added(unit) and not redefined else 0
        if unit.creates(table):
            return 1
        if unit.alters(table):
            return 3
        return 5 if unit.differs and not isinstance(unit, Defined) else 4

    def _is_deleted(self, table: str) -> bool:
        if table not in self._edited_at_base:
            return False
        made = any(unit.differs and unit.creates(table) for unit in self.writers(BASE, table))
        if not made or any(unit.creates(table) for unit in self.writers(HEAD, table)):
            return False
        # A model that becomes a source is built by something else from now on.
        return bool(self._sources(BASE, table)) or not self._sources(HEAD, table)

    @cached_property
    def _edited_at_base(self) -> set[str]:
        return {table for side, unit in self.edited if side == BASE for table in unit.writes}

    def _sources(self, side: int, table: str) -> list[Definition]:
        found = (source for name in self.names.spellings(table) for source in self.sides[side].sources(name))
        return [source for source in found if self.names.read(source.target or "", source) == table]

    def _declared(self, table: str) -> Relation:
        known = self.names.known(table)
        row = self.names.row(known) if known else None
        if known and row and (columns := self.estate.columns(known)):
            listed = [(c.column, c.type) for c in columns if holds_records(row) or not c.nested]
            return self._before_merge(table, declare(table, listed, closed=row.schema_closed))
        sources = self._sources(BASE, table) or self._sources(HEAD, table)
        self.documented.add(table)
        return declare(table, {c.name: c.type for source in sources for c in source.columns}, closed=False)

    def _before_merge(self, table: str, stored: Relation) -> Relation:
        new = (unit for _, unit in self.edited if self._merged and unit.sequence is not None)
        for unit in sorted(new, key=lambda unit: unit.sequence or 0, reverse=True):
            if isinstance(unit, ScriptUnit) and self.is_added(unit):
                stored = reduce(before_migration, unit.alterations(table), stored)
        return stored

    def _job(self, row: JobRow) -> CatalogJob | None:
        """None where the repository's own SQL says all that there is to say."""
        if row.job not in self._jobs:
            job = CatalogJob(row, self.estate, self.names)
            whole = self._is_ours(row)
            job.superseded = {table for table in job.writes if whole or self._supersedes(job, table)}
            needed = job.record_inputs or len(job.superseded) < len(job.writes)
            self._jobs[row.job] = job if needed and not (row.kind == "test" and row.dialect is None) else None
        return self._jobs[row.job]

    def _is_ours(self, row: JobRow) -> bool:
        if row.unique_id in self._unique_ids:
            return True
        if row.kind == "test" and row.unique_id:
            return _project(row.unique_id) in self._projects
        file = self._job_files.get(row.job, "")
        return file.lower().endswith(".sql") and file in self._change.base.files

    def _supersedes(self, job: CatalogJob, table: str) -> bool:
        if job.row.kind == "link":
            return False
        if job.row.kind == "consumer":
            return job.row.dialect is None and job.row.evidence is None and job.name in self._exposure_names
        writers = [unit for unit in self._in_repository(BASE, table) if not unit.settled]
        writers = [unit for unit in writers if unit.sequence is None or isinstance(unit, LiveView)]
        return any(
            (unit.creates(table) and (unit.reads or not job.reads))
            or not set(unit.reads).isdisjoint(job.reads)
            for unit in writers
        )

    @cached_property
    def _unique_ids(self) -> set[str]:
        return {found.unique_id for found in self._change.base.definitions.values() if found.unique_id}

    @cached_property
    def _projects(self) -> set[str]:
        return set(map(_project, self._unique_ids))

    @cached_property
    def _exposure_names(self) -> set[str]:
        return {exposure.name for side in self.sides for exposure in side.codebase.exposures}

    @cached_property
    def _exposures(self) -> dict[str, list[Exposure]]:
        found = defaultdict(list)
        for exposure in self._change.head.exposures:
            for word in set(map(last_part, exposure.depends_on)):
                found[word].append(exposure)
        return found

    def _exposures_of(self, table: str) -> list[Unit]:
        units = (
            self._expose(found)
            for name in self.names.spellings(table)
            for found in self._exposures.get(last_part(name), ())
        )
        return [unit for unit in units if table in unit.reads]

    def _expose(self, exposure: Exposure) -> Exposed:
        same = (d for d in self.estate.dataset_names.ending_in(exposure.name) if self.estate.consumer(d))
        table = self.names.key(next(same, Dataset("dbt", exposure.name)))
        if table not in self._exposed:
            reader = Definition(
                id=exposure.id,
                kind="test",
                name=exposure.name,
                file=exposure.file,
                fingerprint="",
                dialect="",
            )
            reads = (self.names.read(name, reader) for name in exposure.depends_on)
            # A new model takes nothing from a dashboard, and gives it nothing that it had in another form.
            self._exposed[table] = Exposed(exposure, table, tuple(t for t in reads if not self.is_new(t)))
        return self._exposed[table]


def _project(unique_id: str) -> str:
    return unique_id.partition(".")[2].partition(".")[0]
