"""The part of the catalog that impact analysis needs, as a protocol, since `catalog` is not imported here."""

from collections.abc import Callable, Collection
from typing import Protocol

from callisto_dagster.model.account_scripts import AccountScript
from callisto_dagster.model.code import Definition
from callisto_dagster.model.graph import CONSUMER_KINDS, Edge
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.tables.catalog import (
    ColumnRow,
    ConsumerRow,
    DatasetRow,
    JobRow,
    ScriptRow,
    TableEdgeRow,
    TagRow,
)
from callisto_dagster.model.tables.code import CodeConsumerRow

# Datasets of these kinds hold records, whose fields a load looks up by name.
RECORD_KINDS = frozenset({"files", "topic", "stage"})
_NAMED_IN_SQL = ("semantic_view", "alert", "search_service")


class DatasetNames(Protocol):
    def ending_in(self, name: str, namespace: str | None = None) -> list[Dataset]: ...

    def tables_called(self, name: str, *, keep: Callable[[Dataset], bool]) -> list[Dataset]: ...


class CatalogReader(Protocol):
    @property
    def dataset_names(self) -> DatasetNames: ...

    @property
    def unmapped_namespaces(self) -> list[str]: ...

    def dataset(self, dataset: Dataset) -> DatasetRow | None: ...

    def datasets(self) -> list[DatasetRow]: ...

    def columns(self, dataset: Dataset) -> list[ColumnRow]: ...

    @property
    def has_tags(self) -> bool: ...

    def tags(self, dataset: Dataset) -> list[TagRow]: ...

    def tagged_columns(self) -> list[str]: ...

    def consumer(self, dataset: Dataset) -> ConsumerRow | None: ...

    def account_scripts(self) -> list[AccountScript]: ...

    def grants(self, dataset: Dataset) -> list[tuple[str, str]]: ...

    def readers(self, dataset: Dataset) -> list[JobRow]: ...

    def writers(self, dataset: Dataset) -> list[JobRow]: ...

    def scripts(self, job: Job) -> list[ScriptRow]: ...

    def consumer_code(self, job: Job) -> CodeConsumerRow | None: ...

    def table_edges_into(self, dataset: Dataset) -> list[TableEdgeRow]: ...

    def unparsed_edges_from(self, dataset: Dataset) -> list[Edge]: ...

    def column_edges(
        self, *, out_of: Collection[Dataset] = (), into: Collection[Dataset] = ()
    ) -> list[Edge]: ...


def is_job_of(job: JobRow, consumer: Definition) -> bool:
    """Whether the catalog made the job from this very consumer."""
    return (job.kind, job.name, job.code_path) == ("consumer", consumer.id, consumer.file)


def holds_records(row: DatasetRow | None) -> bool:
    return row is not None and row.kind in RECORD_KINDS


def is_table(row: DatasetRow | None) -> bool:
    """Whether SQL can name the dataset. It can name a folder of files only through a table alias."""
    if row is None or (row.kind in CONSUMER_KINDS and row.kind not in _NAMED_IN_SQL):
        return False
    return bool(row.aliases) or not holds_records(row)
