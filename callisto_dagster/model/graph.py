"""A part of the lineage graph, as questions return it and as it is drawn."""

from datetime import datetime
from typing import Literal, TypeGuard, get_args

from msgspec import Struct, field

from callisto_dagster.model.names import Dataset, EdgeType, Evidence, Job, Node
from callisto_dagster.model.treatment import Treatment

ConsumerKind = Literal[
    "dashboard", "sync", "notebook", "application", "ml_model", "agent", "spreadsheet", "job", "reader",
    "lookml_view", "explore", "datagroup", "workbook", "data_source",
    "semantic_model", "metric", "saved_query",
    "semantic_view", "alert", "search_service",
]  # fmt: skip
# An `object` holds no data, like a function or a policy. Its name says which it is: see `model.objects`.
DatasetKind = Literal["table", "view", "stream", "files", "topic", "stage", "object", "dataset", ConsumerKind]
# Whether an edge is in the default branch's code, in what really ran or exists, or in both.
SeenIn = Literal["code", "runtime", "both"]

# These store no rows, and show those of their inputs when they are queried.
VIEW_LIKE_KINDS = ("view", "stream", "semantic_view")
CONSUMER_KINDS: frozenset[str] = frozenset(get_args(ConsumerKind))


def is_consumer(kind: str | None) -> TypeGuard[ConsumerKind]:
    return kind in CONSUMER_KINDS


class Edge(Struct, frozen=True, kw_only=True, gc=False):
    """Data flows from one end to the other.

    With both columns None it is a table-level edge. With only `to.column` None, the source bears on every
    row, or is read by a consumer that has no columns.
    """

    from_: Node = field(name="from")
    to: Node
    type: EdgeType = "DIRECT"
    evidence: Evidence
    job: Job | None = None
    # Why the edge exists, in a few words and free of SQL literals.
    reason: str = ""
    # OpenLineage's: IDENTITY, TRANSFORMATION, AGGREGATION, JOIN, FILTER, GROUP_BY, SORT, WINDOW, CONDITIONAL.
    subtype: str | None = None
    masked: bool = False
    # What the job's SQL does to the value. None where no SQL was read.
    treatment: Treatment | None = None
    # The field inside a semi-structured column, where only that one is read or filled.
    from_field: str | None = None
    to_field: str | None = None
    seen_in: SeenIn = "runtime"
    first_seen: datetime | None = None
    last_seen: datetime | None = None
    stale: bool = False
    # Hops from where a trace began; its first edges have 1.
    depth: int = 1


class GraphDataset(Struct, frozen=True, kw_only=True):
    """What a drawing says about one dataset."""

    namespace: str
    name: str
    kind: DatasetKind = "dataset"
    # Such as snowflake, s3, kafka or tableau.
    platform: str = ""
    owners: tuple[str, ...] = ()
    stale: bool = False

    @property
    def dataset(self) -> Dataset:
        return Dataset(self.namespace, self.name)


class Graph(Struct, frozen=True, kw_only=True):
    """Edges in order of depth, and every dataset at an end of one."""

    roots: tuple[Node, ...] = ()
    edges: tuple[Edge, ...] = ()
    datasets: tuple[GraphDataset, ...] = ()
    # In a column's trace: table edges with no column edge here, whose jobs may still use the column.
    unfollowed: tuple[Edge, ...] = ()
    # More edges lie beyond the depth that was asked for.
    truncated: bool = False
