"""The answers of `why`, `freshness`, `tagged`, `unused`, `search` and `show`."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from callisto_dagster.model.graph import Graph, GraphDataset
from callisto_dagster.model.names import Dataset, Environment, Evidence, Job, Node
from callisto_dagster.model.tables.catalog import ConsumerRow, DatasetRow, JobRow
from callisto_dagster.model.tables.events import RunState

SuspectKind = Literal[
    "failed_run",
    "missing_run",
    "stale_source",
    "failed_assertion",
    "schema_change",
    "new_version",
    "unusual_rows",
    "unusual_partitions",
]
# From the most to the least of a tagged value that can be read back. The first two are plain.
Exposure = Literal["copied", "transformed", "reversible", "masked", "hashed", "aggregated", "selects_rows"]
Certainty = Literal["high", "medium", "low"]


class RunSummary(Struct, frozen=True, kw_only=True):
    job: Job
    run_id: str | None
    state: RunState
    started_at: datetime
    ended_at: datetime | None
    version: int | None = None
    duration_ms: int | None = None
    rows_returned: int | None = None
    bytes_scanned: int | None = None
    credits: float | None = None
    # It reused a cached result, so its figures do not reflect its logic.
    cached: bool = False
    environment: Environment = "production"
    repository: str | None = None
    pull_request: int | None = None
    # Why it failed, in the producer's words, which may quote SQL.
    error: str | None = None


class Suspect(Struct, frozen=True, kw_only=True):
    """Something upstream that may be the cause. `summary` holds names between backticks, and no SQL."""

    kind: SuspectKind
    dataset: Dataset
    summary: str
    at: datetime
    # From 0 to 100. It orders the suspects, and is no probability.
    score: float
    hops: int = 0
    run: RunSummary | None = None
    # The producer's own message, which may quote SQL.
    error: str | None = None


class RootCause(Struct, kw_only=True):
    subject: Node
    at: datetime | None
    # The likeliest first.
    suspects: list[Suspect]
    datasets_checked: int
    # Upstream datasets whose making is not reported, so that nothing can be said for or against them.
    unseen: list[Dataset]


class Landing(Struct, frozen=True, kw_only=True):
    """One link in the chain that decides when a dataset lands."""

    dataset: Dataset
    job: Job | None
    started_at: datetime | None
    landed_at: datetime | None
    # From when the link before it landed until this one's run began.
    waited_ms: int | None = None
    usual_duration_ms: int | None = None


class Freshness(Struct, kw_only=True):
    dataset: Dataset
    # The store's newest event, which ages are counted from.
    now: datetime | None
    updated_at: datetime | None
    cadence_s: float | None
    next_expected_at: datetime | None
    late: bool
    # From the source to the dataset, through the input that landed last before each run.
    chain: list[Landing]
    # The upstream data that was oldest when it was taken in.
    oldest_input: Landing | None
    # Inputs that have landed again since the dataset was built.
    newer_inputs: list[Dataset]


class Reached(Struct, frozen=True, kw_only=True):
    """A place that tagged data gets to, by the path that exposes the most of it."""

    node: Node
    exposure: Exposure
    evidence: Evidence
    origin: Node
    hops: int
    # The masking policy that decides what its readers see.
    masked_by: str | None = None
    # The path crosses a job whose use of columns is not known, so the value may not get here at all.
    possible: bool = False
    # The job of the path's last edge.
    job: Job | None = None


class ReachedDataset(Struct, frozen=True):
    dataset: GraphDataset
    # Its most exposed place.
    place: Reached
    columns: list[str]


class MaskedColumn(Struct, frozen=True):
    node: Node
    policy: str


class Tagged(Struct, kw_only=True):
    tag: str
    sources: list[Node]
    reached: list[Reached]
    # The sources that have a masking policy.
    masked: list[MaskedColumn] = []
    # The dashboards, models, agents and other consumers among the reached.
    consumers: list[GraphDataset]
    graph: Graph


class Cost(Struct, frozen=True, kw_only=True):
    """What the production runs in the period took, in total."""

    runs: int
    duration_ms: int | None
    bytes_scanned: int | None
    credits: float | None


class UnusedTable(Struct, frozen=True, kw_only=True):
    dataset: Dataset
    last_read_at: datetime | None
    last_written_at: datetime | None
    owners: list[str]
    # The jobs that write nothing that is in use, and their cost.
    jobs: list[Job]
    cost: Cost | None
    certainty: Certainty


class UnusedColumns(Struct, frozen=True, kw_only=True):
    dataset: Dataset
    columns: list[str]
    column_count: int
    certainty: Certainty


class ReadVisibility(Struct, frozen=True, kw_only=True):
    """How well the reads of a namespace can be seen."""

    namespace: str
    certainty: Certainty
    reason: str


class Unused(Struct, kw_only=True):
    days: int
    since: datetime | None
    # The costliest first.
    tables: list[UnusedTable]
    columns: list[UnusedColumns]
    sight: list[ReadVisibility]


class Match(Struct, frozen=True, kw_only=True):
    what: Literal["dataset", "column", "job"]
    namespace: str
    name: str
    column: str | None
    # A dataset's kind, a column's type or a job's tool.
    detail: str | None
    matched: Literal["name", "alias", "tag", "owner", "description", "similar"]


class Matches(Struct, kw_only=True):
    text: str
    # The best first.
    matches: list[Match]
    total: int


class ShownColumn(Struct, frozen=True, kw_only=True):
    column: str
    type: str | None
    description: str | None
    tags: list[str]


class ShownDataset(Struct, kw_only=True):
    facts: DatasetRow
    consumer: ConsumerRow | None
    tags: list[str]
    columns: list[ShownColumn]
    written_by: list[Job]
    upstream: list[GraphDataset]
    downstream: list[GraphDataset]
    runs: list[RunSummary]
    # The column that the name ended in, as in `orders.amount`.
    column: str | None = None


class ShownJob(Struct, kw_only=True):
    facts: JobRow
    runs: list[RunSummary]
    sql: list[str]
    # Where it has run. A job that is not in the production graph is described from its latest run.
    environment: Environment = "production"
    # Those of its inputs and outputs that are in the production graph.
    datasets: list[GraphDataset] = []


class Shown(Struct):
    """Exactly one of the two is set."""

    dataset: ShownDataset | None = None
    job: ShownJob | None = None
