"""`JobSpec`, the common form of a job from any source, and `JobLineage`, the edges worked out from it."""

from datetime import UTC, datetime

from msgspec import Struct

from callisto_dagster.model.fingerprint import packed_digest
from callisto_dagster.model.graph import ConsumerKind
from callisto_dagster.model.names import Dataset, EdgeType, Evidence, Job
from callisto_dagster.model.tables.catalog import JobKind, TagRow
from callisto_dagster.model.treatment import Treatment

# Stands for an unknown time where times are sorted.
LONG_AGO = datetime.min.replace(tzinfo=UTC)
# The `last_seen` of a platform's own list of columns, which is always current.
ALWAYS = datetime.max.replace(tzinfo=UTC)
# In a column edge, stands for all unlisted columns, each passed on under its own name.
EVERY_COLUMN = "*"

_NO_LINKS = packed_digest([])


class ColumnLink(Struct, frozen=True, array_like=True, gc=False):
    """A column edge, apart from the job that makes it."""

    source: Dataset
    column: str
    target: Dataset
    to_column: str | None
    evidence: Evidence
    reason: str
    type: EdgeType = "DIRECT"
    subtype: str | None = None
    masked: bool = False
    field: str | None = None
    to_field: str | None = None
    treatment: Treatment | None = None


class JobSql(Struct, frozen=True):
    text: str
    dialect: str
    namespace: str
    default_db: str | None = None
    default_schema: str | None = None
    places: tuple[str, ...] = ()  # for DataFrame code: the file and line behind each line


class JobSpec(Struct, kw_only=True):
    """One version of a job's inputs, outputs and SQL. Its datasets are already resolved to identities."""

    job: Job
    kind: JobKind = "job"
    # Why an input feeds an output, where SQL does not say.
    reason: str
    inputs: tuple[Dataset, ...] = ()
    # A bare SELECT is taken to write the first of these. A consumer's only output is itself.
    outputs: tuple[Dataset, ...] = ()
    sql: JobSql | None = None
    # For a consumer that code defines: its `ConsumerSql` as JSON, which is bound in place of `sql.text`.
    fields: str | None = None
    # For a query from history whose consumer has fields in code: its own columns are none of those.
    names_no_field: bool = False
    # The facets of each output, where they may hold column lineage.
    facets_ids: tuple[str | None, ...] = ()
    # Column edges that a platform or a person declares. They are used only where SQL shows none.
    stated: tuple[ColumnLink, ...] = ()
    # Names in the SQL whose datasets are known beforehand.
    names: dict[str, Dataset] = {}
    # The evidence of the edges in its SQL: `inferred` if the SQL calls macros that we do not have.
    evidence: Evidence = "parsed"
    # Why its SQL is missing or cut short.
    problem: str | None = None
    in_code: bool = False
    succeeded: bool = True
    first_seen: datetime | None = None
    last_seen: datetime | None = None
    ended_at: datetime | None = None


class JobDetails(Struct, kw_only=True):
    """What is known of a job besides its lineage."""

    integration: str | None = None
    unique_id: str | None = None
    repository: str | None = None
    code_path: str | None = None
    owners: tuple[str, ...] = ()
    description: str | None = None
    reported_names: tuple[str, ...] = ()
    # The kind of consumer that its `jobType` facet names. Used if the job writes nothing.
    consumer_kind: ConsumerKind | None = None
    deleted_at: datetime | None = None


class TableLink(Struct, frozen=True, array_like=True, gc=False):
    """A table edge, apart from the job that makes it."""

    source: Dataset
    target: Dataset
    type: EdgeType
    evidence: Evidence
    column_evidence: Evidence | None
    columns_known: bool
    reason: str


class BuiltSchema(Struct, frozen=True, array_like=True, gc=False):
    """The schema that SQL gives a dataset. Its columns are in the cache."""

    dataset: Dataset
    columns_id: str
    closed: bool
    view: bool


class JobLineage(Struct, frozen=True, array_like=True):
    """The lineage of one `JobSpec`. It is small: the column edges are in the cache, under `links_id`."""

    pairs: tuple[TableLink, ...]
    links_id: str
    reads: tuple[Dataset, ...]
    writes: tuple[Dataset, ...]
    built: tuple[BuiltSchema, ...]
    dropped: tuple[Dataset, ...]
    # The dataset behind each table name in the SQL, and the name of the table that a bare SELECT writes.
    names: dict[str, Dataset]
    target: str | None
    problem: str | None
    # The tags and masking policies that the SQL sets.
    tags: tuple[TagRow, ...] = ()

    @property
    def datasets(self) -> tuple[Dataset, ...]:
        return *self.reads, *self.writes

    @property
    def has_links(self) -> bool:
        return self.links_id != _NO_LINKS
