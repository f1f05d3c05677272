"""The answers that only Ask's tools give."""

from msgspec import Struct

from callisto_dagster.model.graph import Edge
from callisto_dagster.model.names import Dataset, Job, Node
from callisto_dagster.model.report import Report
from callisto_dagster.model.runtime import Comparison
from callisto_dagster.model.tables.runtime import RegressionRow


class Route(Struct, kw_only=True):
    source: Node
    target: Node
    # The shortest way from the one to the other; empty if none is known.
    edges: list[Edge]
    not_yet_mapped: list[str]


class Ownership(Struct, kw_only=True):
    subject: Dataset | Job
    owners: list[str]
    written_by: list[Job] = []


class Owned(Struct, kw_only=True):
    owner: str
    datasets: list[Dataset]
    jobs: list[Job]


class CostChanges(Struct, kw_only=True):
    job: Job | None
    regressions: list[RegressionRow]
    # For one job: the versions behind its regressions, else its latest two, then its newest preview.
    comparisons: list[Comparison]


class PullReport(Struct, kw_only=True):
    repository: str | None
    number: int
    # None if it was never reviewed. The versions that it brought are then all that is known of it.
    report: Report | None
    comparisons: list[Comparison] = []
