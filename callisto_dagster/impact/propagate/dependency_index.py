"""Which units write and read each table, on each side of a change."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from callisto_dagster.impact.propagate.account_objects import AccountObjects
from callisto_dagster.impact.propagate.exposures import Exposures
from callisto_dagster.impact.propagate.production_jobs import ProductionJobs
from callisto_dagster.impact.propagate.writer_index import BASE, HEAD, WriterIndex
from callisto_dagster.impact.units.account_policies import AccountPolicy
from callisto_dagster.impact.units.definitions import DefinedUnit
from callisto_dagster.impact.units.script_units import ScriptUnit
from callisto_dagster.impact.units.unit import Unit
from callisto_dagster.model.names import Job
from callisto_dagster.model.objects import plain_name
from callisto_dagster.model.spelling import last_part
from callisto_dagster.readers.part import WORD, skim
from callisto_dagster.readers.reader import Change
from callisto_dagster.sql import Relation, gone


class DependencyIndex:
    """Maps each table to its readers and writers: the repository's, dbt's exposures and production's jobs."""

    def __init__(self, change: Change, repository: WriterIndex, job_files: Mapping[Job, str]) -> None:
        self.repository, self.names, self.catalog = repository, repository.names, repository.catalog
        self.exposures = Exposures(change, self.names, self.catalog, self.is_new)
        self._account = AccountObjects(self.names.account, repository)
        self.jobs = ProductionJobs(change.base, repository, self.exposures, job_files, self._account)
        self.edited = list(repository.edited)
        self._change = change
        self._extra: dict[tuple[int, str], list[Unit]] = defaultdict(list)

    def add(self, side: int, units: Iterable[Unit]) -> None:
        """Adds edits that come from no definition, such as an Avro schema or a hypothetical change."""
        for unit in units:
            self.edited.append((side, unit))
            for table in unit.writes:
                self._extra[side, table].append(unit)

    def writers(self, side: int, table: str) -> list[Unit]:
        """The units that write the table, in the order in which they are assumed to run."""
        units = self.repository.writers(side, table) + self.exposures.writers(table)
        units += self._account.writers(table)
        units += self._extra.get((side, table), []) + self.jobs.writers(table)
        if len(units) < 2:
            return units
        redefined = any(unit.differs and unit.sequence is None and unit.creates(table) for unit in units)
        return sorted(
            units, key=lambda unit: (self._stage(unit, table, redefined), unit.sequence or 0, unit.id)
        )

    def readers(self, table: str) -> list[Unit]:
        """The units that may read the table at the head."""
        in_code = self.repository.readers(table) + self._account.readers(table)
        return in_code + self.jobs.readers(table) + self.exposures.readers(table)

    def built_from(self, table: str) -> Iterator[str]:
        """What its readers write. It leaves out tests, and models that only hold its name in their text."""
        readers = [
            *self.repository.dependents(table),
            *self._account.readers(table),
            *self.jobs.readers(table),
        ]
        return (written for unit in readers for written in unit.writes)

    def stored(self, side: int, table: str) -> Relation:
        """The table before any unit runs."""
        return gone(table) if side == HEAD and self._is_deleted(table) else self.repository.declared(table)

    def is_new(self, table: str) -> bool:
        known = self.names.known(table)
        if self.writers(BASE, table) or (known and self.names.row(known)):
            return False
        units = self.writers(HEAD, table)
        is_renamed = any(isinstance(unit, ScriptUnit) and unit.old_names(table) for unit in units)
        return is_renamed or any(unit.creates(table) for unit in units)

    def _stage(self, unit: Unit, table: str, redefined: bool) -> float:
        """The run order: migrations, CREATE, new migrations, ALTER, inserts, then edits from `add`."""
        if isinstance(unit, AccountPolicy):
            return 1.5  # The account's policies are in place before a new migration runs.
        if unit.sequence is not None:
            # If the change also edits the table's CREATE, that already includes the new migration.
            return 2 if self.repository.is_added(unit) and not redefined else 0
        if unit.creates(table):
            return 1
        if unit.alters(table):
            return 3
        return 5 if unit.differs and not isinstance(unit, DefinedUnit) else 4

    def _is_deleted(self, table: str) -> bool:
        if table not in self._edited_at_base:
            return False
        made = any(unit.differs and unit.creates(table) for unit in self.writers(BASE, table))
        if not made or any(unit.creates(table) for unit in self.writers(HEAD, table)):
            return False
        if self._may_have_moved(table):
            return False
        # A model that becomes a dbt source is not deleted: something else builds it from now on.
        return bool(self.repository.sources(BASE, table)) or not self.repository.sources(HEAD, table)

    def _may_have_moved(self, table: str) -> bool:
        """Whether a program that cannot be read, and that creates things, now names the table."""
        name = last_part(plain_name(self.names.name(table)))
        return any(name in new for new in self._new_words_of_programs)

    @cached_property
    def _new_words_of_programs(self) -> list[set[str]]:
        base, head = self._change.base.tree, self._change.head.tree
        found = []
        for file in {one.file for one in self._change.unreadable if one.file.endswith(".py")}:
            before, after = (skim(tree, file).lower() if file in tree.files else "" for tree in (base, head))
            found += [set(WORD.findall(after)) - set(WORD.findall(before))] if "create" in after else []
        return found

    @cached_property
    def _edited_at_base(self) -> set[str]:
        return {table for side, unit in self.edited if side == BASE for table in unit.writes}
