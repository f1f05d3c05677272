"""The jobs of consumers that code defines, such as LookML views and workbooks, matched to their tables."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence

from callisto_dagster.catalog.build.draft import CatalogDraft
from callisto_dagster.catalog.build.job_spec import ColumnLink, JobSpec, JobSql
from callisto_dagster.catalog.build.schemas import Schema, SchemaField
from callisto_dagster.identity.consumer_tables import is_same_place
from callisto_dagster.identity.naming import IN_CODE, holds_files_or_topics
from callisto_dagster.identity.search import NameIndex
from callisto_dagster.model.code import ConsumerSql
from callisto_dagster.model.fingerprint import packed_digest
from callisto_dagster.model.graph import is_consumer
from callisto_dagster.model.names import Dataset, EdgeType, Job
from callisto_dagster.model.spelling import ends_with, last_part
from callisto_dagster.model.tables.code import CodeConsumerRow

Defined = Sequence[tuple[CodeConsumerRow, Dataset]]


class ConsumerJobs:
    """`index` holds every known dataset. `in_code` has, by repository, the dataset behind each model."""

    def __init__(
        self,
        draft: CatalogDraft,
        defined: Defined,
        index: NameIndex[Dataset],
        in_code: Mapping[str, Mapping[str, Dataset]],
    ) -> None:
        self._draft, self._defined, self._index, self._in_code = draft, defined, index, in_code
        self._nodes = {(row.repository, row.tool, row.name): dataset for row, dataset in defined}
        self._files = {
            dataset: draft.jobs[spec.job].code_path or ""
            for spec, lineage in draft.lineages
            if spec.in_code
            for dataset in lineage.writes
        }
        tables: dict[tuple[str, str | None], set[str]] = {}
        for row, _ in defined:
            tables.setdefault((row.repository, row.connection), set()).update(row.depends_on)
        self._fitting = {key: self._namespace_that_fits(*key, names) for key, names in tables.items()}

    def specs(self, only: Container[Job] | None = None) -> list[JobSpec]:
        return [
            self._spec(row, dataset)
            for row, dataset in self._defined
            if only is None or Job(row.repository, row.id) in only
        ]

    def offer_schemas(self) -> None:
        """A consumer's columns are its fields."""
        for row, dataset in self._defined:
            columns = [SchemaField(one.name) for one in row.sql.fields if one.name and not one.is_check]
            self._draft.schemas.offer(dataset, Schema(packed_digest(columns), "code", True, columns.copy))

    def _namespace_that_fits(self, repository: str, connection: str | None, names: set[str]) -> str | None:
        """The namespace that holds most of the tables which are read through one connection."""
        counts = Counter(
            namespace for name in sorted(names) for namespace in {one.namespace for one in self._called(name)}
        )
        best = sorted(namespace for namespace in counts if counts[namespace] == max(counts.values()))
        is_open = any(
            (row.repository, row.connection, row.namespace) == (repository, connection, None)
            for row, _ in (self._defined if best[1:] and connection else ())
        )
        if is_open:
            self._draft.notes.append(
                f"{repository}: the connection `{connection}` fits both {best[0]} and {best[1]}, and the "
                "first is taken. Say which it is in the config"
            )
        return next(iter(best), None)

    def _called(self, name: str) -> list[Dataset]:
        """The tables that a name may mean. Either of the two may leave out the database or the schema."""
        return self._index.tables_called(name, keep=self._is_table) or [
            one
            for one in self._index.ending_in(last_part(name))
            if ends_with(name, one.name) and self._is_table(one)
        ]

    def _is_table(self, dataset: Dataset) -> bool:
        facts = self._draft.datasets.get(dataset)
        return not ((facts and is_consumer(facts.kind)) or holds_files_or_topics(dataset.namespace))

    def _table(self, name: str, row: CodeConsumerRow, namespace: str) -> Dataset | None:
        """None if no source knows it."""
        if known := self._in_code.get(row.repository, {}).get(name):
            return known
        called = self._called(name)
        found = [one for one in called if one.namespace == namespace]
        found = found or [one for one in called if not row.namespace or one.namespace.startswith(IN_CODE)]
        if not found:
            # A model that has never been seen to run has only the place that its project's profile gives.
            models = {
                dataset
                for names in self._in_code.values()
                for dataset in self._index.ending_in(last_part(name))
                if dataset.name in names and not self._draft.datasets[dataset].exists
            }
            found = sorted(one for one in models if is_same_place(name, one.name)) or sorted(models)
        return found[0] if len(found) == 1 else None

    def _spec(self, row: CodeConsumerRow, dataset: Dataset) -> JobSpec:
        draft, sql = self._draft, row.sql
        stated = row.namespace and draft.identities.namespace(row.namespace)
        namespace = stated or self._fitting[row.repository, row.connection]
        namespace = namespace or f"{IN_CODE}{row.repository.lower()}"
        found = {name: self._table(name, row, namespace) for name in row.depends_on}
        names = {
            name: one or draft.identities.merged(Dataset(namespace, name)) for name, one in found.items()
        }
        dialect = row.dialect if row.is_dialect_stated else draft.dialect(namespace) or row.dialect
        text = "\n;\n".join(query.sql for query in (*sql.shared, *sql.fields))
        job = Job(row.repository, row.id)
        facts = draft.jobs[job]
        facts.integration, facts.owners = row.tool, tuple(row.owners)
        facts.repository, facts.code_path = row.repository, row.file
        used = (
            self._nodes.get((row.repository, row.tool, use.consumer))
            for one in sql.fields
            for use in one.uses
        )
        is_guess = any(
            not is_same_place(name, one.name, self._files.get(one, "")) for name, one in names.items()
        )
        return JobSpec(
            job=job,
            kind="consumer",
            reason="declared in code",
            inputs=tuple(sorted({*names.values(), *filter(None, used)} - {dataset})),
            outputs=(dataset,),
            sql=JobSql(text, dialect, namespace, row.default_db, row.default_schema) if text else None,
            fields=row.fields,
            stated=tuple(self._uses(row, sql, dataset)),
            names=names,
            evidence="inferred" if is_guess else "parsed",
            problem=row.problem,
            in_code=True,
        )

    def _uses(self, row: CodeConsumerRow, sql: ConsumerSql, dataset: Dataset) -> Iterator[ColumnLink]:
        """The edges from other consumers' fields, such as from a measure to a tile."""
        for field in sql.fields:
            into = None if field.is_check else field.name or None
            for use in field.uses:
                source = self._nodes.get((row.repository, row.tool, use.consumer))
                if source and source != dataset and use.field and not field.broken:
                    kind: EdgeType = "DIRECT" if use.is_shown else "INDIRECT"
                    yield ColumnLink(source, use.field, dataset, into, "parsed", "used", kind)
