"""Binds a job's SQL, and turns the binder's names and sources into datasets and column edges."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from operator import attrgetter

from msgspec.structs import replace

from callisto_dagster import sql as binder
from callisto_dagster.catalog.build.job_spec import EVERY_COLUMN, ColumnLink, JobSpec, JobSql
from callisto_dagster.catalog.build.schemas import Columns, SchemaField
from callisto_dagster.catalog.lineage.file_links import (
    EXTERNAL_RECORD,
    fields_read,
    loaded_by_name,
    loaded_without_sql,
    read_by_position,
)
from callisto_dagster.catalog.lineage.guessing import links_by_name
from callisto_dagster.catalog.lineage.listed_tables import bind_listed
from callisto_dagster.catalog.lineage.lookups import Lookups
from callisto_dagster.catalog.lineage.resolver import is_location
from callisto_dagster.catalog.lineage.routines import tags_on
from callisto_dagster.catalog.lineage.sql_names import SCRATCH, SqlNames, is_table
from callisto_dagster.identity.naming import dialect_of
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.objects import object_kind
from callisto_dagster.model.staging import has_generated_id
from callisto_dagster.model.tables.catalog import TagRow
from callisto_dagster.model.traversal import reachable
from callisto_dagster.model.treatment import MASKING, combined
from callisto_dagster.sql import Bound, Column, Location, Relation, Source, Write

_UNNAMED = re.compile(r"_col\d+")
_VIEWS = ("view", "materialized_view", "stream", "semantic_view")
_DEFINING = ("table", "dynamic_table", "clone", "rename", "swap", "alter", *_VIEWS)
_REASONS = {
    "IDENTITY": "copied", "TRANSFORMATION": "computed", "AGGREGATION": "aggregated", "JOIN": "in a join",
    "FILTER": "in a filter", "GROUP_BY": "in a grouping", "SORT": "in a sort", "WINDOW": "in a window",
    "CONDITIONAL": "in a condition",
}  # fmt: skip


@dataclass
class SqlLineage:
    """What a job's SQL shows."""

    links: list[ColumnLink] = field(default_factory=list)
    reads: set[Dataset] = field(default_factory=set)
    # Each written dataset, with those that feed it whether or not a column of theirs does.
    feeds: dict[Dataset, set[Dataset]] = field(default_factory=dict)
    # The columns that it gives a dataset, and whether that is a view.
    built: list[tuple[Columns, bool]] = field(default_factory=list)
    dropped: set[Dataset] = field(default_factory=set)
    names: dict[str, Dataset] = field(default_factory=dict)
    target: str | None = None
    problem: str | None = None
    # It names something that is no known dataset, such as a Spark temporary view.
    unresolved: bool = False
    tags: list[TagRow] = field(default_factory=list)


class SqlReader:
    def __init__(self, spec: JobSpec, sql: JobSql, lookups: Lookups) -> None:
        self._spec, self._sql, self._lookups = spec, sql, lookups
        self._found, self._bound = SqlLineage(), Bound()
        self._names = SqlNames(spec, lookups)
        self._stages: dict[Dataset, str] = {}
        # The columns of the datasets behind each name that some edge starts from.
        self._read: dict[str, list[Columns]] = {}
        self._scratch: dict[str, Relation] = {}
        self._scratch_columns: dict[str, dict[str, Column]] = {}

    def read(self) -> SqlLineage:
        sql, found, names = self._sql, self._found, self._names
        script = binder.parse(sql.text, sql.dialect, lists_skipped=False)
        bind = partial(binder.bind, script, database=sql.default_db, schema=sql.default_schema)
        if listed := bind_listed(script, self._spec, sql, self._lookups, is_table, names.declared):
            bound, tables = listed
            names.resolve(tables)
        else:
            names.first_names.clear()
            names.resolve(script.tables(database=sql.default_db, schema=sql.default_schema))
            bound = bind(partial(names.relation, trusted=True))
        if bound.errors:  # It ran, so a schema that we hold is out of date, or the SQL is.
            bound = bind(partial(names.relation, trusted=False))
        if blind := bound.blind_spots:
            found.problem = f"line {blind[0].line}: {blind[0].message}"
        self._bound, found.names, found.unresolved = bound, names.named, names.unresolved
        written = self._lasting_writes(bound)
        found.reads = {dataset for name in bound.reads for dataset in self._read_datasets(name, None)}
        for write in written:
            self._add_write(write)
        if object_kind(self._spec.job.name) or all(object_kind(write.name) for write in written):
            self._add_results(bound)
        for source, target in set(map(attrgetter("source", "target"), found.links)):
            found.feeds[target].add(source)
        if self._stages:
            found.links = list(map(self._naming_stage, found.links))
        return found

    @cached_property
    def _by_position(self) -> set[str]:
        return read_by_position([*self._bound.results, *(write.relation for write in self._bound.writes)])

    def _naming_stage(self, link: ColumnLink) -> ColumnLink:
        """An external stage stands for its bucket's files, so it shows in the edge and is no dataset."""
        stage = self._stages.get(link.source)
        return replace(link, reason=f"{link.reason}, through stage {stage}") if stage else link

    def _lasting_writes(self, bound: Bound) -> list[Write]:
        """Each table's last write. Tables that the script drops again, or only stages in, become scratch."""
        last = {write.name: write for write in bound.writes}
        filled = {
            one.name: one.relation for one in bound.writes if not (one.relation.gone or one.kind == "swap")
        }
        renamed = {write.other for write in bound.writes if write.kind == "rename"}
        passed_on = {name for write in bound.writes for name in write.reads if name != write.name}
        for name, write in last.items():
            is_staging = name in passed_on and has_generated_id(name)
            if name in filled and (write.relation.gone or is_staging or SCRATCH.search(name)):
                self._scratch[name] = filled[name]
                self._scratch_columns[name] = {column.name: column for column in filled[name].columns}
            elif write.relation.gone and name not in renamed and (dataset := self._names.datasets.get(name)):
                self._found.dropped.add(dataset)
        return [
            write for name, write in last.items() if name not in self._scratch and not write.relation.gone
        ]

    def _read_datasets(self, name: str, location: Location | None) -> list[Dataset]:
        if is_location(name):
            places = [location] if location else [one.location for one in self._bound.writes if one.location]
            paths = {place.path for place in places if place.name == name} or {""}
            found = [one for path in sorted(paths) for one in self._lookups.location(f"{name}/{path}")]
            self._stages |= {one: name[1:] for one in found if name.startswith("@") and one.name != name}
            return found
        dataset = None if name in self._scratch else self._names.datasets.get(name)
        return [dataset] if dataset else []

    def _add_write(self, write: Write) -> None:
        unload = is_location(write.name)
        for dataset in self._read_datasets(write.name, write.location)[:1]:
            steps = [one for one in self._bound.writes if one.name == write.name]
            self._found.feeds.setdefault(dataset, set()).update(self._tables_behind(steps))
            if object_kind(write.name):  # It has no columns that anything reads.
                continue
            target = self._lookups.columns(dataset)
            self._found.tags += tags_on(dataset, write.relation)
            self._found.links += self._links(write.relation, target)
            for step in () if unload else steps:
                self._add_load(step, target)
            self._add_staged_loads(steps, target)
            origins = {one.kind for one in self._bound.writes if one.name in (write.name, write.other)}
            has_grown = len(write.relation.columns) > len(target.fields)
            if has_grown or not target.closed or any(one.kind in _DEFINING for one in steps):
                self._add_schema(write.relation, target, view=not origins.isdisjoint(_VIEWS))

    def _add_results(self, bound: Bound) -> None:
        """For SQL that writes nothing: all of a consumer's SELECTs count, but only a job's last real one."""
        if not self._spec.outputs or self._found.dropped:
            return
        target = self._lookups.columns(self._spec.outputs[0])
        consumes = self._spec.kind == "consumer"
        # What an alert or a search service reads is in the object that it defines.
        defined = [one.relation for one in bound.writes if consumes and object_kind(one.name)]
        fed = [result for result in (*bound.results, *defined) if any(self._links(result, target))]
        for result in fed if consumes else (fed or bound.results)[-1:]:
            if not (fed or self._found.reads or (result.columns[1:] and not self._found.unresolved)):
                return  # It reads no dataset, like `SELECT CURRENT_SCHEMA`.
            self._found.feeds[target.dataset] = set(self._found.reads)
            self._found.links += self._links(result, target)
            if not consumes:
                self._add_schema(result, target, view=self._spec.kind == "view")
                self._found.target = self._names.first_names.get(target.dataset, target.dataset.name)
                self._found.names[self._found.target] = target.dataset
        if consumes and self._found.reads:
            self._found.feeds[target.dataset] = set(self._found.reads)

    def _add_schema(self, relation: Relation, target: Columns, *, view: bool) -> None:
        known, unknown = {one.name: one for one in target.fields}, SchemaField("")
        fields = []
        for column in relation.columns:
            name = self._name_in(target, column.name)
            earlier = known.get(name, unknown)
            fields.append(SchemaField(name, column.declared or earlier.type, earlier.description))
        closed = not relation.open and not self._found.problem
        self._found.built.append((Columns(target.dataset, fields, closed), view))

    def _name_in(self, columns: Columns, name: str) -> str:
        """The binder folds letter case. That is right for a warehouse; files need their schema's spelling."""
        return name if dialect_of(columns.dataset.namespace) else columns.find(name) or name

    def _links(self, relation: Relation, target: Columns) -> Iterator[ColumnLink]:
        columns = list(relation.columns)
        if relation.open:
            listed = {column.name for column in columns}
            unlisted = [
                name for name in target.top_level if name not in listed and name.lower() not in listed
            ]
            columns += filter(
                None, map(relation.column, unlisted + ([] if target.closed else [EVERY_COLUMN]))
            )
        is_consumer = self._spec.kind == "consumer"
        for column in columns:
            unnamed = is_consumer and (self._spec.names_no_field or _UNNAMED.fullmatch(column.name))
            to_column = None if unnamed else self._name_in(target, column.name)
            for source in column.sources:
                yield from self._source_links(source, target, to_column)
        for step in self._steps_into(relation):
            for source in step.row_sources:
                yield from self._source_links(source, target, None)

    def _steps_into(self, relation: Relation) -> list[Relation]:
        """The relation and the scratch tables behind it, whose filters and joins decide its rows too."""
        names = reachable(
            self._scratch_inputs(relation), lambda name: self._scratch_inputs(self._scratch[name])
        )
        return [relation, *(self._scratch[name] for name in names)]

    def _scratch_inputs(self, relation: Relation) -> list[str]:
        if not self._scratch:
            return []
        sources = chain(relation.row_sources, *(column.sources for column in relation.columns))
        return sorted(self._scratch.keys() & {source.table for source in sources})

    def _source_links(
        self, source: Source, target: Columns, to_column: str | None, passed: tuple[str, ...] = ()
    ) -> list[ColumnLink]:
        links: list[ColumnLink] = []
        if source.table in self._scratch:
            for earlier in () if source.table in passed else self._through_scratch(source):
                links += self._source_links(earlier, target, to_column, (*passed, source.table))
            return links
        evidence, reason = self._spec.evidence, _REASONS[source.subtype]
        if source.guessed:
            evidence, reason = "inferred", f"{reason}, from one of several tables"
        if source.table not in self._read:
            datasets = self._read_datasets(source.table, None)
            self._read[source.table] = list(map(self._lookups.columns, datasets))
        for columns in self._read[source.table]:
            for column, path, to_field in self._columns_read(columns, source):
                link = ColumnLink(
                    columns.dataset, column, target.dataset, to_column, evidence, reason, source.type,
                    source.subtype, source.masked, path, to_field if to_column else None, source.treatment,
                )  # fmt: skip
                links.append(link)
        return links

    def _columns_read(self, columns: Columns, source: Source) -> list[tuple[str, str | None, str | None]]:
        if is_location(source.table):
            by_position = source.table in self._by_position
            found = fields_read(columns, source.column, source.path, by_position=by_position)
            return [(name, None, place) for name, place in found]
        if source.path and (nested := columns.find(f"{source.column}.{source.path}")):
            return [(nested, None, None)]
        return [(columns.find(source.column) or source.column, source.path or None, None)]

    def _through_scratch(self, source: Source) -> Iterator[Source]:
        relation = self._scratch[source.table]
        column = self._scratch_columns[source.table].get(source.column) or relation.column(source.column)
        for earlier in column.sources if column else ():
            decisive = source if source.type == "INDIRECT" or earlier.subtype == "IDENTITY" else earlier
            treatment = combined(earlier.treatment, source.treatment)
            yield replace(
                earlier,
                type=decisive.type,
                subtype=decisive.subtype,
                masked=treatment in MASKING,
                treatment=treatment,
                guessed=source.guessed or earlier.guessed,
            )

    def _add_load(self, write: Write, table: Columns) -> None:
        """Adds the edges of a load that names no fields. They come from the files' schema."""
        if not (location := write.location):
            return
        for dataset in self._read_datasets(location.name, location):
            self._found.feeds[table.dataset].add(dataset)
            files = self._lookups.columns(dataset)
            if write.kind == "table":
                external = Columns(
                    table.dataset, [SchemaField(column.name) for column in write.relation.columns]
                )
                links = self._found.links
                parsed = {
                    one.to_column for one in links if (one.source, one.target) == (dataset, table.dataset)
                }
                guessed = loaded_without_sql(files, external, EXTERNAL_RECORD)
                links += [one for one in guessed if one.to_column not in parsed]
            elif location.match_by_name:
                kept = [
                    one for one in self._found.links if (one.source, one.target) != (dataset, table.dataset)
                ]
                self._found.links = [*kept, *loaded_by_name(files, table)]

    def _add_staged_loads(self, writes: Iterable[Write], table: Columns) -> None:
        """Files that reach the table through a scratch table. Unless SQL names fields, they match by name."""
        staged = self._scratch.keys() & self._names_behind(writes) if self._scratch else ()
        for location in (one.location for one in self._bound.writes if one.name in staged and one.location):
            for dataset in self._read_datasets(location.name, location):
                self._found.feeds[table.dataset].add(dataset)
                if all((one.source, one.target) != (dataset, table.dataset) for one in self._found.links):
                    self._found.links += links_by_name([self._lookups.columns(dataset)], table)

    def _names_behind(self, writes: Iterable[Write]) -> list[str]:
        """All that these statements read, through scratch tables: `count(*)` reads none of the columns."""

        def read_into(name: str) -> Iterable[str]:
            earlier = self._bound.writes if name in self._scratch else ()
            return (read for write in earlier if write.name == name for read in write.reads)

        return list(reachable((name for write in writes for name in write.reads), read_into))

    def _tables_behind(self, writes: Iterable[Write]) -> set[Dataset]:
        tables = (name for name in self._names_behind(writes) if not is_location(name))
        return {dataset for name in tables for dataset in self._read_datasets(name, None)}
