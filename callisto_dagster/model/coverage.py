"""What `callisto coverage` answers."""

from datetime import datetime

from msgspec import Struct

from callisto_dagster.model.graph import Edge
from callisto_dagster.model.names import Job
from callisto_dagster.model.tables.catalog import CoverageRow


class UnreadSql(Struct, frozen=True):
    job: Job
    file: str | None
    reason: str


class QuietJob(Struct, frozen=True):
    job: Job
    last_seen: datetime | None
    cadence_s: float | None


class SourceGap(Struct, frozen=True):
    """Something that a source could not see, with what that costs and what would fix it."""

    namespace: str
    reason: str


class Coverage(Struct, frozen=True, kw_only=True):
    # Those that are not yet mapped come first.
    namespaces: list[CoverageRow]
    unparsed: list[UnreadSql]
    stale: list[QuietJob]
    # Edges on a default branch that no run has shown.
    code_only: list[Edge]
    # Edges that ran into a dataset whose code does not have them.
    runtime_only: list[Edge]
    gaps: list[SourceGap]
    # Configured sources of which nothing has been read. Their `status` is `mapped` all the same.
    never_read: list[SourceGap] = []
