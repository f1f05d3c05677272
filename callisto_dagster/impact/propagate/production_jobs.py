"""Decides which of the catalog's jobs take part in an analysis."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from callisto_dagster.impact.propagate.account_objects import AccountObjects
from callisto_dagster.impact.propagate.catalog_reader import is_job_of
from callisto_dagster.impact.propagate.exposures import Exposures
from callisto_dagster.impact.propagate.writer_index import BASE, WriterIndex
from callisto_dagster.impact.units.consumers import CatalogConsumer
from callisto_dagster.impact.units.jobs import CatalogJob
from callisto_dagster.impact.units.script_units import MigrationView
from callisto_dagster.impact.units.unit import Unit
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.objects import object_name
from callisto_dagster.model.tables.catalog import JobRow
from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.codebase import Codebase


class ProductionJobs:
    """A job is activated once the change reaches it. Until then its outputs keep their stored schema."""

    def __init__(
        self,
        base: Codebase,
        repository: WriterIndex,
        exposures: Exposures,
        job_files: Mapping[Job, str],
        account: AccountObjects,
    ) -> None:
        self._account = account
        self._base, self._repository, self._exposures = base, repository, exposures
        self._names, self._catalog, self._job_files = repository.names, repository.catalog, job_files
        self._unique_ids = {found.unique_id for found in base.definitions.values() if found.unique_id}
        self._projects = set(map(_project, self._unique_ids))
        self._jobs: dict[Job, CatalogJob | None] = {}
        self._active: dict[str, list[CatalogJob]] = defaultdict(list)
        self._visited: set[Dataset] = set()

    def writers(self, table: str) -> list[Unit]:
        """The active jobs that write the table."""
        return [
            job for job in self._active.get(table, ()) if table not in job.superseded or job.record_inputs
        ]

    def readers(self, table: str) -> list[Unit]:
        """The jobs that read the table, active or not."""
        known = self._names.known(table)
        return list(filter(None, map(self._job, self._catalog.readers(known) if known else ())))

    def activate_writers(self, table: str) -> None:
        known = self._names.known(table)
        for job in filter(None, map(self._job, self._catalog.writers(known) if known else ())):
            self._activate(job)

    def activate_downstream(self, tables: Iterable[str]) -> bool:
        """Activates the jobs downstream of these tables. True if any of them was not yet active."""
        activated: list[CatalogJob] = []

        def outputs_of_readers(dataset: Dataset) -> Iterator[Dataset]:
            for job in filter(None, map(self._job, self._catalog.readers(dataset))):
                if self._activate(job):
                    activated.append(job)
                    # The readers of a table that the repository builds wait until it turns out to differ.
                    yield from (one for one in job.row.outputs if self._names.key(one) not in job.superseded)

        starts = [one for one in map(self._names.known, tables) if one and one not in self._visited]
        self._visited.update(reachable(starts, outputs_of_readers))
        return bool(activated)

    def _activate(self, job: CatalogJob) -> bool:
        if job in self._active[job.writes[0]]:
            return False
        for table in job.writes:
            self._active[table].append(job)
        return True

    def _job(self, row: JobRow) -> CatalogJob | None:
        """The job's unit, or None if the repository's own SQL already covers all that it does."""
        if row.job not in self._jobs:
            code = self._catalog.consumer_code(row.job) if row.kind == "consumer" and row.code_path else None
            job = (
                CatalogConsumer(row, code, self._catalog, self._names)
                if code
                else CatalogJob(row, self._catalog, self._names)
            )
            whole = self._is_in_repository(row) or self._is_in_account_code(row)
            job.superseded = {table for table in job.writes if whole or self._supersedes(job, table)}
            needed = job.record_inputs or len(job.superseded) < len(job.writes)
            self._jobs[row.job] = job if needed and not (row.kind == "test" and row.dialect is None) else None
        return self._jobs[row.job]

    def _is_in_account_code(self, row: JobRow) -> bool:
        """Whether the job is one of the account's objects, which are bound from their definitions."""
        name = object_name("pipe", row.name) if row.kind == "load" else row.name
        return Dataset(row.namespace, name) in self._account.datasets

    def _is_run_by_account(self, job: CatalogJob, table: str) -> bool:
        """Whether the job is only the past runs of a task's or a procedure's statement."""
        row = job.row
        scripts = self._catalog.scripts(row.job) if row.kind == "job" and not row.code_path else []
        return bool(scripts) and all(self._account.runs(script.sql, table) for script in scripts)

    def _is_in_repository(self, row: JobRow) -> bool:
        unlisted = self._base.unlisted
        if row.unique_id in self._unique_ids or unlisted.has_unique_id(row.unique_id or ""):
            return True
        if (consumer := self._base.definitions.get(row.name)) and is_job_of(row, consumer):
            return True
        if row.kind == "test" and row.unique_id:
            return _project(row.unique_id) in self._projects or unlisted.has_package(_project(row.unique_id))
        file = self._job_files.get(row.job, "")
        return file.lower().endswith(".sql") and file in self._base.files and not unlisted.leaves_out(file)

    def _supersedes(self, job: CatalogJob, table: str) -> bool:
        """Whether the repository defines the job's write to this table, and so takes its place."""
        if job.row.kind == "link":
            return False
        if job.row.kind == "consumer":
            return self._is_covered_by_code(job, table) or (
                job.row.dialect is None
                and job.row.evidence is None
                and job.name in self._exposures.declared_names
            )
        if self._is_run_by_account(job, table):
            return True
        units = (*self._repository.writers(BASE, table), *self._exposures.writers(table))
        writers = [
            u for u in units if not u.is_applied and (u.sequence is None or isinstance(u, MigrationView))
        ]
        return any(
            (unit.creates(table) and (unit.reads or not job.reads))
            or not set(unit.reads).isdisjoint(job.reads)
            for unit in writers
        )

    def _is_covered_by_code(self, job: CatalogJob, table: str) -> bool:
        """Whether a consumer's own code shows all the tables that history or the registry says it reads."""
        if defined := self._repository.writers(BASE, table):
            return bool(job.tool) or any(set(job.reads) <= set(unit.reads) for unit in defined)
        writers = self._catalog.writers(job.row.outputs[0]) if job.row.outputs and not job.tool else ()
        coded = (row for row in writers if row.code_path and self._catalog.consumer_code(row.job))
        return any(set(job.row.inputs) <= set(row.inputs) for row in coded)


def _project(unique_id: str) -> str:
    return unique_id.partition(".")[2].partition(".")[0]
