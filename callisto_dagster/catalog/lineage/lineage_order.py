"""Works out each job's lineage after that of the jobs that write its inputs, reusing cached results."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import partial

from msgspec import Struct

from callisto_dagster.catalog.build.job_spec import LONG_AGO, JobLineage, JobSpec, JobSql
from callisto_dagster.catalog.build.schemas import Schema, SchemaField, Schemas
from callisto_dagster.catalog.lineage.cache import LineageCache
from callisto_dagster.catalog.lineage.dates import undated
from callisto_dagster.catalog.lineage.job_lineage import lineage_of
from callisto_dagster.catalog.lineage.lookups import LookupLog, Lookups, LookupTrail
from callisto_dagster.catalog.lineage.resolver import Resolver, is_location
from callisto_dagster.catalog.lineage.routines import Routines
from callisto_dagster.model.code_version import code_version
from callisto_dagster.model.fingerprint import packed_digest
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.objects import object_kind
from callisto_dagster.model.shard import Shard
from callisto_dagster.model.tables.catalog import SchemaSource
from callisto_dagster.model.traversal import postorder, reachable
from callisto_dagster.openlineage.decoding import FacetSets
from callisto_dagster.openlineage.facets import COLUMN_LINEAGE, LINEAGE
from callisto_dagster.sql import Tables, parse

# The datasets that a job reads, and those that it writes.
Ends = tuple[set[Dataset], list[Dataset]]


class _CachedLineage(Struct, array_like=True):
    log: LookupLog
    lineage: JobLineage
    # A hash of the SQL with its dates, if it has a problem, whose words may quote one.
    text_id: str | None


class LineageBuilder:
    """`index` caches each `JobLineage` with the lookups it made, and `contents` its columns and edges."""

    def __init__(
        self,
        resolver: Resolver,
        schemas: Schemas,
        facets: FacetSets,
        index: LineageCache,
        contents: LineageCache,
        trail: LookupTrail,
        trusted: Container[Job] = (),
    ) -> None:
        """The cached lineage of `trusted` jobs is taken without checking what it looked up."""
        self._resolver, self._schemas, self._facets = resolver, schemas, facets
        self._index, self._contents, self._trail, self._trusted = index, contents, trail, trusted
        self._routines = Routines(index, trail.definers)
        self.bound = 0
        self.progress: Callable[[str], None] = lambda _: None

    def define(self, specs: Iterable[JobSpec]) -> None:
        """Takes in the routines that these jobs define, before any lineage is read."""
        self._routines.add(specs)

    def read(
        self, specs: Sequence[JobSpec], shard: Shard | None = None
    ) -> Iterator[tuple[JobSpec, JobLineage]]:
        ordered = self._in_order(specs)
        if shard:
            ordered = [ordered[place] for place in places_in_shard([ends for _, ends in ordered], shard)]
        built: dict[Dataset, bool] = {}
        looked_up: list[tuple[Job, Dataset, bool]] = []
        for done, (spec, (reads, writes)) in enumerate(ordered):
            if done % 100 == 0:
                self.progress(f"reading lineage: {done:,} of {len(ordered):,}")
            kept = self._lineage(spec)
            self._offer_schemas(spec, kept.lineage)
            for one in kept.lineage.built:
                built[one.dataset] = built.get(one.dataset, True) and one.dataset in writes
            looked_up += [
                (spec.job, one, one in reads or one in writes)
                for one, _ in kept.log.schemas
                if not self._schemas.is_listed(one, spec.ended_at and spec.last_seen)
            ]
            yield spec, kept.lineage
        # Only the inputs and outputs that were known beforehand have put a reader after a writer.
        self._trail.order_bound.update(
            job for job, one, is_known in looked_up if one in built and not (is_known and built[one])
        )

    def writes_anything(self, spec: JobSpec) -> bool:
        """Whether it has an output, or SQL that changes something."""
        return bool(spec.outputs or (spec.sql and spec.kind == "job" and self._tables(spec.sql).writes))

    def _tables(self, sql: JobSql) -> Tables:
        key = packed_digest("tables", code_version(), undated(sql))
        tables = self._index.get(key, Tables)
        if tables is None:
            script = parse(sql.text, sql.dialect, lists_skipped=False)
            tables = script.tables(database=sql.default_db, schema=sql.default_schema)
            self._index.put(key, tables)
        return tables

    def _lineage(self, spec: JobSpec) -> _CachedLineage:
        facets = [
            facet.digest(self._facets[one]) for one in spec.facets_ids for facet in (COLUMN_LINEAGE, LINEAGE)
        ]
        key = packed_digest(
            (code_version(), spec.job, spec.kind, spec.reason, spec.problem),
            (
                spec.inputs,
                spec.outputs,
                undated(spec.sql),
                spec.fields,
                spec.names_no_field,
                spec.stated,
                spec.names,
                spec.evidence,
            ),
            (facets, spec.ended_at and spec.last_seen),
        )
        kept = self._index.get(key, _CachedLineage)
        if not (kept and self._holds(kept, spec)):
            lookups = Lookups(spec, self._resolver, self._schemas, self._routines)
            lineage = lineage_of(spec, lookups, self._facets, self._contents)
            kept = _CachedLineage(lookups.log, lineage, packed_digest(spec.sql) if lineage.problem else None)
            self._index.put(key, kept)
            self.bound += spec.sql is not None
        if not self._index.is_as_stored(key):
            self._trail.rebound.add(spec.job)
        self._trail.logs[spec.job].append(kept.log)
        self._contents.used.update(
            (kept.lineage.links_id, *(built.columns_id for built in kept.lineage.built))
        )
        return kept

    def _holds(self, kept: _CachedLineage, spec: JobSpec) -> bool:
        if kept.text_id and kept.text_id != packed_digest(spec.sql):
            return False
        lookups = Lookups(spec, self._resolver, self._schemas, self._routines)
        return spec.job in self._trusted or lookups.agree_with(kept.log)

    def _offer_schemas(self, spec: JobSpec, lineage: JobLineage) -> None:
        for built in lineage.built:
            if spec.succeeded or not self._schemas.at(built.dataset):
                load = partial(self._contents.load, built.columns_id, list[SchemaField])
                seen = (spec.first_seen, spec.last_seen)
                source: SchemaSource = "code" if spec.in_code else "sql"
                self._schemas.offer(
                    built.dataset, Schema(built.columns_id, source, built.closed, load, *seen)
                )

    def _in_order(self, specs: Sequence[JobSpec]) -> list[tuple[JobSpec, Ends]]:
        """Writers before readers, and a table's writers by time. A cycle is always cut at one place."""
        ordered = sorted(specs, key=lambda one: (one.in_code, one.first_seen or LONG_AGO, one.job))
        ends = [self._ends(spec) for spec in ordered]
        writers: dict[Dataset, list[int]] = defaultdict(list)
        before: list[list[int | Dataset]] = []
        for place, (reads, writes) in enumerate(ends):
            earlier_writers = [writers[one][-1] for one in writes if writers[one]]
            before.append([*earlier_writers, *sorted(reads - set(writes))])
            for dataset in writes:
                writers[dataset].append(place)
        starts: Iterable[int | Dataset] = range(len(ordered))
        places: dict[int, None] = {}
        for item in postorder(starts, lambda at: before[at] if isinstance(at, int) else writers[at]):
            if isinstance(item, int):
                needed = (
                    place
                    for one in before[item]
                    for place in ([one] if isinstance(one, int) else writers[one])
                )
                if not all(map(places.__contains__, needed)):
                    self._trail.order_bound.add(ordered[item].job)
                places[item] = None
        return [(ordered[place], ends[place]) for place in places]

    def _ends(self, spec: JobSpec) -> Ends:
        """The datasets that it reads and writes. Its SQL is parsed only if the spec lacks either side."""
        reads, writes = set(spec.inputs), set(spec.outputs)
        if (sql := spec.sql) and spec.kind not in ("consumer", "test") and not (reads and writes):
            tables = self._tables(sql)
            for names, found in ((tables.reads, reads), (tables.writes, writes)):
                for name in (name for name in names if not (is_location(name) or object_kind(name))):
                    if dataset := self._resolver.table(name, spec, sql.namespace, is_written=found is writes):
                        found.add(dataset)
        return reads, sorted(writes)


def places_in_shard(ordered: Sequence[Ends], shard: Shard) -> list[int]:
    """The indexes of one shard's jobs: its part of the jobs with no readers, and all upstream of those.

    SQL is bound against the columns that its inputs were built with, so shards repeat a common upstream.
    They are cut by name, since the tables of one schema tend to have the same upstream.
    """
    last_writer: dict[Dataset, int] = {}
    needs = []
    for place, (reads, writes) in enumerate(ordered):
        needs.append([last_writer[one] for one in (*reads, *writes) if one in last_writer])
        last_writer |= dict.fromkeys(writes, place)
    leaves = sorted(set(range(len(ordered))).difference(*needs))
    leaves.sort(key=lambda place: sorted(ordered[place][1] or ordered[place][0]))
    return sorted(reachable(shard.cut(leaves), needs.__getitem__))
