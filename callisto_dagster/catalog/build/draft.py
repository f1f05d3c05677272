"""The catalog while it is being built: each source adds to it in turn, and then it becomes rows."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from callisto_dagster.catalog.build.job_spec import Cadence, JobDetails, JobLineage, JobSpec
from callisto_dagster.catalog.build.schemas import Schemas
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
class CatalogDraft:
    identities: Identities
    facets: FacetSets
    namespaces: dict[str, Namespace]
    # The time of the store's newest event, from which ages are measured.
    now: datetime | None
    cadences: dict[Job, Cadence]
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
