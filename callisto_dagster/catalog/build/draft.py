"""The catalog while it is being built: each source adds to it in turn, and then it becomes rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from callisto_dagster.catalog.build.job_spec import JobDetails, JobLineage, JobSpec
from callisto_dagster.catalog.build.schemas import Schemas
from callisto_dagster.catalog.lineage.lookups import LookupTrail
from callisto_dagster.identity.identities import Identities
from callisto_dagster.identity.naming import dialect_of
from callisto_dagster.model.config.catalog import Namespace
from callisto_dagster.model.graph import DatasetKind
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.tables.catalog import TagRow
from callisto_dagster.openlineage.decoding import FacetSets


def earliest(*times: datetime | None) -> datetime | None:
    return min(filter(None, times), default=None)


def latest(*times: datetime | None) -> datetime | None:
    return max(filter(None, times), default=None)


@dataclass
class DatasetDraft:
    kind: DatasetKind | None = None
    description: str | None = None
    owners: tuple[str, ...] = ()
    # Used only where neither the dataset nor a job that writes it names an owner.
    platform_owner: str | None = None
    schema_file: str | None = None
    in_code: bool = False
    exists: bool = False
    # A platform lists it now, so it is not dropped, whatever an event said.
    listed: bool = False
    first_seen: datetime | None = None
    last_written_at: datetime | None = None
    last_read_at: datetime | None = None
    dropped_at: datetime | None = None
    drops: int = 0
    # For a consumer.
    found_in: set[str] = field(default_factory=set)
    tool: str | None = None
    url: str | None = None
    roles: set[str] = field(default_factory=set)
    # True for a consumer that no producer reports as a dataset, so that we made up its namespace.
    invented: bool = False

    @property
    def ended_at(self) -> datetime | None:
        """When it was dropped for good. A table that is dropped repeatedly is taken to be rebuilt."""
        used = latest(self.last_written_at, self.last_read_at)
        if self.listed or self.drops > 1 or (used and self.dropped_at and used > self.dropped_at):
            return None
        return self.dropped_at


@dataclass
class Dependencies:
    """What was noticed on the way that tells which rows a later change can reach."""

    # The datasets that each job's variants name.
    named_by: dict[Job, set[Dataset]] = field(default_factory=lambda: defaultdict(set))
    # The id and the spec of each job's latest variant, if its other versions have ended or not for good.
    latest_variants: dict[Job, tuple[str, JobSpec]] = field(default_factory=dict)
    lookups: LookupTrail = field(default_factory=LookupTrail)
    # Datasets that events drop, and staging tables. Any later use may change their rows.
    volatile: set[Dataset] = field(default_factory=set)
    # For a dataset, the time of the latest use whose facets disagree with those of later ones.
    contested_until: dict[Dataset, datetime] = field(default_factory=dict)
    # The datasets that no source names, but the SQL of some job.
    only_in_sql: set[Dataset] = field(default_factory=set)
    # Those that the registry names.
    registered: set[Dataset] = field(default_factory=set)
    # What code defines for a job that it was found to be, under the name that it had until then.
    merged: dict[Job, list[tuple[JobSpec, JobLineage]]] = field(default_factory=lambda: defaultdict(list))
    # Some job was deleted as of `now`, having no time of its own.
    ends_now: bool = False


@dataclass
class CatalogDraft:
    identities: Identities
    facets: FacetSets
    namespaces: dict[str, Namespace]
    # The time of the store's newest event, from which ages are measured.
    now: datetime | None
    # The jobs that have run more than once.
    repeated: set[Job]
    # The config's patterns for the names of deleted jobs.
    deleted_jobs: Sequence[str]
    datasets: dict[Dataset, DatasetDraft] = field(default_factory=lambda: defaultdict(DatasetDraft))
    jobs: dict[Job, JobDetails] = field(default_factory=lambda: defaultdict(JobDetails))
    schemas: Schemas = field(default_factory=Schemas)
    tags: set[TagRow] = field(default_factory=set)
    specs: list[JobSpec] = field(default_factory=list)
    lineages: list[tuple[JobSpec, JobLineage]] = field(default_factory=list)
    # dbt's ephemeral models, which events name as if they were tables.
    inlined: set[Dataset] = field(default_factory=set)
    # What the user should know, such as a name in the registry that fits nothing.
    notes: list[str] = field(default_factory=list)
    # The tool and the name under which query history has a consumer's job.
    queried_as: dict[Job, tuple[str, str]] = field(default_factory=dict)
    # The datasets that a run's events list as read.
    reported_reads: set[Dataset] = field(default_factory=set)
    dependencies: Dependencies = field(default_factory=Dependencies)

    def application(self, job: Job) -> Job:
        """Spark reports each action of an application as a job."""
        is_spark = job in self.jobs and self.jobs[job].integration == "spark"
        return Job(job.namespace, job.name.partition(".")[0]) if is_spark else job

    def dialect(self, namespace: str) -> str | None:
        entry = self.namespaces.get(namespace)
        return (entry and entry.dialect) or dialect_of(namespace)

    def named_datasets(self) -> set[Dataset]:
        """Those that a source reports, and those that only SQL names."""
        return set(self.datasets).union(*(lineage.datasets for _, lineage in self.lineages))

    def by_job(self) -> dict[Job, list[tuple[JobSpec, JobLineage]]]:
        grouped = defaultdict(list)
        for spec, lineage in self.lineages:
            grouped[spec.job].append((spec, lineage))
        return dict(sorted(grouped.items()))
