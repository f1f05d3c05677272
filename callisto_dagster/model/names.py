"""The names of datasets, jobs and columns, and the kinds of edge and of evidence."""

from typing import Literal

from msgspec import Struct

Evidence = Literal["parsed", "declared", "inferred"]
EdgeType = Literal["DIRECT", "INDIRECT"]
Environment = Literal["production", "preview", "development"]

EVIDENCE_RANK: dict[Evidence, int] = {"parsed": 0, "declared": 1, "inferred": 2}


class Dataset(Struct, frozen=True, order=True, gc=False):
    """A table, view, folder or topic; also a consumer such as a dashboard."""

    namespace: str
    name: str


class Job(Struct, frozen=True, order=True, gc=False):
    namespace: str
    name: str


class Node(Struct, frozen=True, order=True, gc=False):
    """One end of an edge: a column, or the whole dataset when `column` is None."""

    namespace: str
    name: str
    column: str | None = None

    @property
    def dataset(self) -> Dataset:
        return Dataset(self.namespace, self.name)


def weakest(*evidence: Evidence) -> Evidence:
    return max(evidence, key=EVIDENCE_RANK.__getitem__)
