"""The inputs and results of comparing a job's versions."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from callisto_dagster.model.names import Environment, Evidence, Job

Metric = Literal["duration_ms", "rows_returned", "bytes_returned", "bytes_scanned", "records_read", "credits"]
Mode = Literal["full", "incremental", "view"]
Case = Literal["measured", "not_comparable", "pending", "baseline_only"]
# `unclear`: the medians differ, but by no more than the job's runs differ from each other.
Direction = Literal["higher", "lower", "same", "unclear"]
Cause = Literal["code_change", "upstream_change", "input_growth", "warehouse_change", "unexplained"]

METRIC_LABELS: dict[Metric, str] = {
    "duration_ms": "Duration",
    "rows_returned": "Rows returned",
    "bytes_returned": "Bytes returned",
    "bytes_scanned": "Bytes scanned",
    "records_read": "Records read",
    "credits": "Credits",
}
CAUSE_LABELS: dict[Cause, str] = {
    "code_change": "Code change",
    "upstream_change": "Upstream change",
    "input_growth": "Input growth",
    "warehouse_change": "Warehouse change",
    "unexplained": "Unexplained",
}


class PullRequestRef(Struct, frozen=True):
    """The change under review. A comparison of two local commits has only `head_commit`."""

    head_commit: str
    # OWNER/REPO.
    repository: str | None = None
    number: int | None = None
    # Commits that merge the head into the base for CI, which is what GitHub Actions checks out.
    test_merge_commits: tuple[str, ...] = ()
    merge_commit: str | None = None
    merged_at: datetime | None = None


class TouchedJob(Struct, frozen=True):
    """A job whose code a change edits. It is found by `job`, `dbt_unique_id`, `target`, then `path`."""

    job: Job | None = None
    dbt_unique_id: str | None = None
    # The dotted name of the table that it fills.
    target: str | None = None
    path: str | None = None
    dialect: str | None = None
    # Rendered SQL; for an incremental model, the incremental variant.
    base_sql: str | None = None
    head_sql: str | None = None


class VersionChoice(Struct, frozen=True):
    """One side of a comparison, as a user names it. With nothing set, it is the default for that side."""

    number: int | None = None
    pull_request: int | None = None
    version_id: str | None = None

    def __bool__(self) -> bool:
        return bool(self.number or self.pull_request or self.version_id)


class Spread(Struct, frozen=True):
    """One metric over the successful runs that reported it."""

    median: int | float
    low: int | float
    high: int | float
    runs: int
    # Where the figures came from, such as "Snowflake query history".
    source: str


class VersionFigures(Struct, frozen=True):
    """One version's runs in one environment. Figures are medians, and None where not reported."""

    version: int
    runs: int
    duration_ms: int | float | None
    rows_returned: int | float | None
    bytes_returned: int | float | None
    bytes_scanned: int | float | None
    records_read: dict[str, int | float]
    credits: int | float | None
    environment: Environment
    # Production has not run this version, so its number may still change.
    provisional: bool = False
    mode: Mode | None = None
    # Counted apart from `runs`.
    failed_runs: int = 0
    cached_runs: int = 0
    # Those of `runs` that Snowflake's history does not cover yet.
    pending_runs: int = 0
    commit: str | None = None
    pull_request: int | None = None
    repository: str | None = None
    first_run_at: datetime | None = None
    last_run_at: datetime | None = None
    # Open pull requests all carry the next number. This tells their versions apart.
    version_id: str | None = None


class MetricChange(Struct, frozen=True):
    """One line of a comparison. `ratio` and `direction` are None unless the two sides are comparable."""

    metric: Metric
    # For records_read: the source that was read.
    dataset: str | None
    before: Spread | None
    after: Spread | None
    ratio: float | None = None
    direction: Direction | None = None

    @property
    def label(self) -> str:
        return METRIC_LABELS[self.metric] + (f": {self.dataset}" if self.dataset else "")


class Comparison(Struct, frozen=True):
    """Two versions of a job. For a change that has not run, `before` is the baseline and `after` is None."""

    job: Job
    comparable: bool
    # Whole sentences, with no SQL literal in them.
    notes: list[str]
    before: VersionFigures | None
    after: VersionFigures | None
    case: Case
    changes: list[MetricChange] = []
    # What the edit suggests about cost, such as "A date filter on `ordered_on` is removed, ...".
    hints: list[str] = []
    # How the `after` runs were matched to the change: by commit, by SQL, or by its number alone.
    evidence: Evidence | None = None
    # A unified diff of the two sides' SQL. It holds literals, so only `compare` fills it, and never a report.
    difference: str | None = None


class VersionEntry(Struct, frozen=True):
    figures: VersionFigures
    # Against the version before it.
    changes: list[MetricChange]
    # A unified diff of the SQL, or of the code's location where there is none.
    difference: str | None
    # Production runs this version now.
    current: bool


class History(Struct, frozen=True):
    """A job's versions, oldest first."""

    job: Job
    versions: list[VersionEntry]
    notes: list[str]
