"""Everything that one job's lineage looks up in the rest of the catalog.

Each lookup is logged with its result. Cached lineage stays valid while every result is still the same.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec import Struct

from callisto_dagster.catalog.build.job_spec import JobSpec
from callisto_dagster.catalog.build.schemas import Columns, Schemas
from callisto_dagster.catalog.lineage.resolver import Resolver
from callisto_dagster.catalog.lineage.routines import Routines
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.sql import Relation


class LookupLog(Struct, array_like=True):
    tables: list[tuple[str, bool, Dataset | None]] = []
    locations: list[tuple[str, list[Dataset]]] = []
    reported: list[tuple[str, str, Dataset | None]] = []
    schemas: list[tuple[Dataset, str | None]] = []
    routines: list[tuple[str, str | None]] = []


@dataclass
class LookupTrail:
    """What the lineage of all jobs looked up."""

    logs: dict[Job, list[LookupLog]] = field(default_factory=lambda: defaultdict(list))
    # The jobs whose lineage was not in the cache as it is now.
    rebound: set[Job] = field(default_factory=set)
    # Those that look up the columns of a table which SQL builds, and are not bound to come after its writers.
    order_bound: set[Job] = field(default_factory=set)
    # Those whose SQL may define a function, a procedure, a policy or a tag for the others.
    definers: set[Job] = field(default_factory=set)


class Lookups:
    def __init__(self, spec: JobSpec, resolver: Resolver, schemas: Schemas, routines: Routines) -> None:
        self._spec, self._resolver, self._schemas, self._routines = spec, resolver, schemas, routines
        self._namespace = spec.sql.namespace if spec.sql else spec.job.namespace
        # A version that has ended is bound against the schemas of its last run.
        self._time = spec.last_seen if spec.ended_at else None
        self._columns: dict[Dataset, Columns] = {}
        self._reported: dict[tuple[str, str], Dataset | None] = {}
        self.log = LookupLog()

    def table(self, written: str, is_written: bool) -> Dataset | None:
        found = self._resolver.table(written, self._spec, self._namespace, is_written=is_written)
        self.log.tables.append((written, is_written, found))
        return found

    def is_identity(self, dataset: Dataset) -> bool:
        """Whether SQL that spells out this dataset's name means it."""
        return self._resolver.identities.merged(dataset) == dataset

    def location(self, location: str) -> list[Dataset]:
        found = self._resolver.location(location, self._namespace)
        self.log.locations.append((location, found))
        return found

    def reported(self, namespace: str, name: str) -> Dataset | None:
        if (namespace, name) not in self._reported:
            found = self._reported[namespace, name] = self._resolver.reported(namespace, name, self._spec)
            self.log.reported.append((namespace, name, found))
        return self._reported[namespace, name]

    def routine(self, name: str) -> tuple[Dataset, Relation] | None:
        """A function, a procedure, a policy or a tag that some job defines."""
        self.log.routines.append((name, self._routine_id(name)))
        return self._routines.find(name, self._namespace)

    def _routine_id(self, name: str) -> str | None:
        found = self._routines.find(name, self._namespace)
        return f"{found[0].name} {found[1].fingerprint}" if found else None

    def columns(self, dataset: Dataset) -> Columns:
        if dataset not in self._columns:
            self._columns[dataset] = self._schemas.columns(dataset, self._time)
            self.log.schemas.append((dataset, self._schema_id(dataset)))
        return self._columns[dataset]

    def _schema_id(self, dataset: Dataset) -> str | None:
        schema = self._schemas.at(dataset, self._time)
        return f"{schema.id} {schema.closed}" if schema else None

    def agree_with(self, earlier: LookupLog) -> bool:
        return (
            all(self.table(name, written) == found for name, written, found in earlier.tables)
            and all(self.location(place) == found for place, found in earlier.locations)
            and all(self.reported(namespace, name) == found for namespace, name, found in earlier.reported)
            and all(self._schema_id(dataset) == found for dataset, found in earlier.schemas)
            and all(self._routine_id(name) == found for name, found in earlier.routines)
        )
