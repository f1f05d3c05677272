"""Reads the production graph from one snapshot. Rows become Python objects only when they are asked for."""

from collections.abc import Collection, Iterable
from datetime import datetime
from functools import cached_property
from typing import Generic

import msgspec
import polars as pl

from callisto_dagster.catalog.build.job_spec import EVERY_COLUMN
from callisto_dagster.catalog.build.schemas import reported_column
from callisto_dagster.catalog.graph.edge_frames import alive, as_edges, with_times
from callisto_dagster.identity.identities import Identities
from callisto_dagster.identity.search import NameIndex, parts_of
from callisto_dagster.model.account_scripts import AccountScript
from callisto_dagster.model.errors import InputError, did_you_mean
from callisto_dagster.model.graph import Edge, GraphDataset
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.objects import OBJECT_KINDS, object_kind, plain_name
from callisto_dagster.model.tables import catalog as tables
from callisto_dagster.model.tables.catalog import (
    ColumnRow,
    ConsumerRow,
    CoverageRow,
    DatasetRow,
    JobRow,
    ScriptRow,
    TableEdgeRow,
    TagRow,
)
from callisto_dagster.model.tables.code import CODE_CONSUMERS, WORKBOOKS, CodeConsumerRow
from callisto_dagster.model.tables.declare import Row, Table
from callisto_dagster.model.tables.events import DATASET_EVENTS
from callisto_dagster.model.tables.runtime import FOLDED_RUNS, JOB_VARIANTS
from callisto_dagster.model.tables.snowflake import ACCESSES, GRANTS, QUERIES
from callisto_dagster.model.units import moment
from callisto_dagster.openlineage.clock import present
from callisto_dagster.services.account_objects import read_account_scripts
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.frames import to_rows
from callisto_dagster.store.reader import StoreReader


def read_identities(reader: StoreReader) -> Identities:
    return Identities(reader.rows(tables.NAMESPACE_IDENTITIES), reader.rows(tables.DATASET_IDENTITIES))


def open_catalog(workspace: Workspace, as_of: datetime | None = None) -> "Catalog":
    return Catalog(workspace.store.snapshot(), as_of)


class _Grouped(Generic[Row]):
    """A table's rows, indexed by namespace and name. The table is read on first use."""

    def __init__(
        self, reader: StoreReader, table: Table[Row], by: str | tuple[str, str], *where: pl.Expr
    ) -> None:
        """`by` is the prefix of the two columns, or else their names."""
        self._reader, self._table, self._where = reader, table, where
        self._keys = (f"{by}namespace", f"{by}name") if isinstance(by, str) else by

    @cached_property
    def frame(self) -> pl.DataFrame:
        return self._reader.frame(self._table, *self._where)

    @cached_property
    def _groups(self) -> tuple[dict[tuple[str, str], int], pl.Series]:
        groups = self.frame.select(self._keys).with_row_index().group_by(self._keys).agg("index")
        return {key: at for at, key in enumerate(groups.select(self._keys).iter_rows())}, groups["index"]

    def part(self, key: Dataset | Job) -> pl.DataFrame:
        places, rows = self._groups
        at = places.get((key.namespace, key.name))
        if at is None:
            return self.frame.clear()
        # A slice costs far less than picking rows, and most keys have one row.
        return self.frame.slice(picked[0], 1) if len(picked := rows[at]) == 1 else self.frame[picked]

    def rows(self, key: Dataset | Job) -> list[Row]:
        return to_rows(self._table, self.part(key)) if (key.namespace, key.name) in self._groups[0] else []

    def row(self, key: Dataset | Job) -> Row | None:
        return next(iter(self.rows(key)), None)

    def all(self) -> list[Row]:
        return to_rows(self._table, self.frame.sort(self._keys))


class Catalog:
    """The graph as it stands, or as it stood at `as_of`. On an empty store every answer is empty.

    Schemas, scripts, owners and stale flags are always the current ones.
    """

    def __init__(self, snapshot: StoreReader, as_of: datetime | None = None) -> None:
        self.snapshot, self.as_of = snapshot, as_of
        present = alive(as_of)
        self._datasets = _Grouped(snapshot, tables.DATASETS, "", present)
        self._columns = _Grouped(snapshot, tables.COLUMNS, "")
        self._jobs = _Grouped(snapshot, tables.JOBS, "", present)
        self._scripts = _Grouped(snapshot, tables.JOB_SCRIPTS, "job_")
        self._consumers = _Grouped(snapshot, tables.CONSUMERS, "")
        self._consumer_code = _Grouped(snapshot, CODE_CONSUMERS, ("repository", "id"))
        self._workbooks = _Grouped(snapshot, WORKBOOKS, ("repository", "id"))
        self._tags = _Grouped(snapshot, tables.TAGS, "")
        self._edges_from = _Grouped(snapshot, tables.TABLE_LINEAGE, "from_", present)
        self._edges_into = _Grouped(snapshot, tables.TABLE_LINEAGE, "to_", present)
        self._unparsed_from = _Grouped(
            snapshot, tables.COLUMN_LINEAGE, "from_", present, pl.col("evidence") != "parsed"
        )

    @cached_property
    def identities(self) -> Identities:
        return read_identities(self.snapshot)

    @cached_property
    def dataset_names(self) -> NameIndex[Dataset]:
        """`ending_in(name, namespace)` gives the datasets that a name in SQL may stand for."""
        frame = self._datasets.frame.filter(pl.col("kind") != "job")
        aliased = frame.filter(pl.col("aliases").list.len() > 0).select("namespace", "name", "aliases")
        return NameIndex(
            (Dataset(*key) for key in frame.select("namespace", "name").iter_rows()),
            ((Dataset(**alias), Dataset(*key)) for *key, aliases in aliased.iter_rows() for alias in aliases),
        )

    @cached_property
    def job_names(self) -> NameIndex[Job]:
        return NameIndex(Job(*key) for key in self._jobs.frame.select("namespace", "name").iter_rows())

    def find_dataset(self, text: str) -> Dataset:
        """The dataset that a person means, or an InputError with suggestions."""
        if not self.dataset_names.matches(text):
            self._refuse_absent(text)
            if self.job_names.matches(text):
                return self._only_output(self.find_job(text))
        return self.dataset_names.find(text, "dataset")

    def _only_output(self, job: Job) -> Dataset:
        """The one dataset that a job writes. A job that only reads counts as a dataset itself."""
        outputs = [dataset for row in self._jobs.rows(job) for dataset in row.outputs]
        if len(outputs) != 1:
            written = (
                f"It writes {', '.join(one.name for one in outputs)}." if outputs else "It writes nothing."
            )
            raise InputError(f"`{job.name}` is a job, not a dataset", next_step=written)
        return outputs[0]

    def _refuse_absent(self, text: str) -> None:
        absent = self.snapshot.rows(tables.DATASETS, ~alive(self.as_of))
        found = NameIndex(row.dataset for row in absent).matches(text)
        for row in (row for row in absent if row.dataset in found):
            if row.ended_at and not (self.as_of and self.as_of < row.ended_at):
                problem = f"`{row.name}` was dropped on {moment(row.ended_at)}"
                raise InputError(problem, next_step="Give --as-of an earlier time to see it.")
            problem = f"`{row.name}` was not yet seen at {moment(self.as_of)}"
            raise InputError(problem, next_step="Give a later time.")

    def find_job(self, text: str) -> Job:
        return self.job_names.find(text, "job")

    def find_column(self, dataset: Dataset, text: str) -> str:
        """The column that a person means, looked up in the schema and then in the column edges."""
        known = [row.column for row in self.snapshot.rows(tables.COLUMNS, _is("", dataset))]
        if text in known:
            return text
        for end in ("from_", "to_"):
            edges = self.snapshot.scan(tables.COLUMN_LINEAGE).filter(alive(self.as_of), _is(end, dataset))
            known += (
                edges.select(pl.col(f"{end}column").drop_nulls().unique().sort())
                .collect()
                .to_series()
                .to_list()
            )
        known, wanted = list(dict.fromkeys(known)), parts_of(text)
        found = (
            [name for name in known if name == text]
            or [name for name in known if name == text.lower()]
            or [name for name in known if parts_of(name) == wanted]
            or [name for name in known if parts_of(name)[-len(wanted) :] == wanted]
        )
        if len(found) == 1:
            return found[0]
        # A job copies all of its columns without naming them, so any name may be one.
        if not found and EVERY_COLUMN in known and wanted:
            return reported_column(dataset, text)
        if found:
            raise InputError(f"`{text}` fits several columns", next_step=f"Name one of: {', '.join(found)}.")
        listed = (
            f"Its columns are: {', '.join(known[:40])}." if known else "None is known: leave --column out."
        )
        raise InputError(
            f"`{dataset.name}` has no column `{text}`", next_step=did_you_mean(text, known) or listed
        )

    def dataset(self, dataset: Dataset) -> DatasetRow | None:
        return self._datasets.row(dataset)

    def datasets(self) -> list[DatasetRow]:
        return self._datasets.all()

    def described(self, datasets: Collection[Dataset]) -> tuple[GraphDataset, ...]:
        found = self._datasets.frame.filter(_among("", datasets)).select(GraphDataset.__struct_fields__)
        return msgspec.convert(found.sort("namespace", "name").to_dicts(), tuple[GraphDataset, ...])

    def columns(self, dataset: Dataset) -> list[ColumnRow]:
        """The known columns, in order. `dataset(...).schema_closed` says whether they are all."""
        return sorted(self._columns.rows(dataset), key=lambda row: row.position)

    @property
    def has_tags(self) -> bool:
        return self._tags.frame.height > 0

    def tagged_columns(self) -> list[str]:
        return self._tags.frame["column"].drop_nulls().unique().to_list()

    def tags(self, dataset: Dataset) -> list[TagRow]:
        return self._tags.rows(dataset)

    def job(self, job: Job) -> JobRow | None:
        return self._jobs.row(job)

    def jobs(self, *where: pl.Expr) -> list[JobRow]:
        """The jobs that match all filters, such as `pl.col("code_path").is_not_null()`."""
        return to_rows(tables.JOBS, self._jobs.frame.filter(*where or (True,)).sort("namespace", "name"))

    def scripts(self, job: Job) -> list[ScriptRow]:
        return sorted(self._scripts.rows(job), key=lambda row: row.position)

    def consumer_code(self, job: Job) -> CodeConsumerRow | None:
        """The definition behind a job that was made from a consumer's code."""
        return self._consumer_code.row(job) or self._workbooks.row(job)

    def account_scripts(self) -> list[AccountScript]:
        """The tasks, routines, streams and the like of the accounts, less those under `deleted_jobs`."""
        ended = self.snapshot.frame(
            tables.JOBS, pl.col("ended_at").is_not_null(), pl.col("integration") == "snowflake"
        )
        deleted = {Dataset(*key) for key in ended.select("namespace", "name").iter_rows()}
        scripts = read_account_scripts(self.snapshot, self.identities)
        return [script for script in scripts if script.dataset not in deleted]

    def grants(self, dataset: Dataset) -> list[tuple[str, str]]:
        """Each privilege on the dataset with the role that holds it, in lower case. Ownership is left out."""
        kind = object_kind(dataset.name)
        rows = self.snapshot.rows(
            GRANTS, pl.col("name") == plain_name(dataset.name), pl.col("privilege") != "ownership"
        )
        return sorted(
            (row.privilege, row.grantee.lower())
            for row in rows
            if self.identities.namespace(row.namespace) == dataset.namespace
            and (row.domain if row.domain in OBJECT_KINDS else None) == kind
        )

    def readers(self, dataset: Dataset) -> list[JobRow]:
        """The jobs, views, loads, tests and consumers that read the dataset."""
        return self._jobs_at(self._users["inputs"].get(dataset, ()))

    def writers(self, dataset: Dataset) -> list[JobRow]:
        return self._jobs_at(self._users["outputs"].get(dataset, ()))

    def _jobs_at(self, places: Iterable[int]) -> list[JobRow]:
        return (
            to_rows(tables.JOBS, self._jobs.frame[list(places)].sort("namespace", "name")) if places else []
        )

    @cached_property
    def _users(self) -> dict[str, dict[Dataset, list[int]]]:
        users = {}
        for side in ("inputs", "outputs"):
            pairs = self._jobs.frame.select(side).with_row_index().explode(side).drop_nulls().unnest(side)
            groups = pairs.group_by("namespace", "name").agg("index").iter_rows()
            users[side] = {Dataset(namespace, name): places for namespace, name, places in groups}
        return users

    def consumer(self, dataset: Dataset) -> ConsumerRow | None:
        return self._consumers.row(dataset)

    def consumers(self) -> list[ConsumerRow]:
        return self._consumers.all()

    @property
    def table_lineage(self) -> pl.DataFrame:
        return self._edges_from.frame

    def table_edges_from(self, dataset: Dataset) -> list[TableEdgeRow]:
        return self._edges_from.rows(dataset)

    def table_edges_into(self, dataset: Dataset) -> list[TableEdgeRow]:
        return self._edges_into.rows(dataset)

    def unparsed_edges_from(self, dataset: Dataset) -> list[Edge]:
        """The declared and inferred column edges from the dataset, which binding SQL would not find."""
        return as_edges(with_times(self._unparsed_from.part(dataset), self._edges_from.part(dataset)))

    def column_lineage(
        self, *, out_of: Collection[Dataset] = (), into: Collection[Dataset] = ()
    ) -> pl.DataFrame:
        """The column edges that leave or enter these datasets, in one scan: ask for many at once."""
        edges = self.snapshot.frame(
            tables.COLUMN_LINEAGE, alive(self.as_of), _among("from_", out_of) | _among("to_", into)
        )
        return with_times(edges, self.table_lineage)

    def column_edges(self, *, out_of: Collection[Dataset] = (), into: Collection[Dataset] = ()) -> list[Edge]:
        return as_edges(self.column_lineage(out_of=out_of, into=into))

    @cached_property
    def coverage(self) -> list[CoverageRow]:
        return sorted(self.snapshot.rows(tables.NAMESPACE_COVERAGE), key=lambda row: row.namespace)

    @property
    def unmapped_namespaces(self) -> list[str]:
        return [row.namespace for row in self.coverage if row.status == "not_yet_mapped"]

    @property
    def newest_event(self) -> datetime | None:
        """The time of the latest run or query. File dates count only if there is neither."""
        ran: datetime | None = self.snapshot.scan(tables.JOBS).select(pl.max("last_seen")).collect().item()
        return ran or max((row.last_event_at for row in self.coverage if row.last_event_at), default=None)

    @cached_property
    def now(self) -> datetime | None:
        """The time that ages are measured from."""
        return store_now(self.snapshot, self.newest_event)


def _is(prefix: str, dataset: Dataset) -> pl.Expr:
    return (pl.col(f"{prefix}namespace") == dataset.namespace) & (pl.col(f"{prefix}name") == dataset.name)


def _among(prefix: str, datasets: Collection[Dataset]) -> pl.Expr:
    names: dict[str, list[str]] = {}
    for dataset in datasets:
        names.setdefault(dataset.namespace, []).append(dataset.name)
    return pl.any_horizontal(
        pl.lit(False),
        *((pl.col(f"{prefix}namespace") == key) & pl.col(f"{prefix}name").is_in(names[key]) for key in names),
    )


def store_now(store: StoreReader, newest: datetime | None) -> datetime | None:
    """The time to measure ages from: `newest`, unless that is in the future or a lone outlier."""
    times = [
        store.scan(FOLDED_RUNS).filter(pl.col("origin") == "events").select(at="last_event_at"),
        store.scan(JOB_VARIANTS).filter(pl.col("origin") == "job_event").select(at="last_seen_at"),
        store.scan(DATASET_EVENTS).select(at="event_time"),
        store.scan(QUERIES).select(at=pl.coalesce("started_at", "ended_at")),
        store.scan(ACCESSES).select(at="started_at"),
    ]
    return present(newest, pl.concat(times))
