"""The impact report: what a change does, in the shape that `--format json` prints.

Words in a report put names and SQL between backticks, and hold no SQL literal.
"""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from callisto_dagster.model.code import ChosenDialect
from callisto_dagster.model.fix import Fix
from callisto_dagster.model.names import Dataset, EdgeType, Evidence, Job, Node
from callisto_dagster.model.runtime import Comparison

Verdict = Literal["breaks", "unknown", "changes", "safe"]
Effect = Literal["fails", "blocked", "removed", "changed", "added"]
Finding = Literal["breaks", "may-break", "unknown", "changes"]
EditKind = Literal[
    "created", "deleted", "refactored", "unreadable",  # a whole dataset
    "renamed", "removed", "added", "retyped", "redefined", "reordered",  # its columns
    "rows",  # a filter, a join, a grouping and the like
]  # fmt: skip
WarningKind = Literal[
    "full_refresh", "history", "avro", "recreate_view", "unmatched", "unload", "already_broken", "manifest",
    "conflict", "stream", "unread_reader", "owners",
]  # fmt: skip


class Hop(Struct, frozen=True, gc=False):
    """One stop on a path. `evidence` and `type` describe the edge that leads to it from the stop before."""

    node: Node
    evidence: Evidence = "parsed"
    type: EdgeType = "DIRECT"


class CodePlace(Struct, frozen=True, gc=False):
    """A line in another repository, or in a folder of workbooks."""

    repository: str
    file: str
    line: int


class Impact(Struct, frozen=True, kw_only=True, gc=False):
    """One effect on one column, or on the whole dataset when `column` is None.

    A dataset that fails or is blocked has one impact with no column, followed by one for each of its
    columns that is made from what broke.
    """

    dataset: Dataset
    column: str | None
    effect: Effect
    evidence: Evidence
    file: str | None
    reason: str
    line: int | None = None
    # The path from what the change edits to this node, both included.
    path: tuple[Hop, ...] = ()
    # The column's definition is unchanged. It differs only because the dataset's rows do.
    through_rows: bool = False
    # It is loaded from a field that is gone, so nothing fails and new rows hold NULL.
    loads_null: bool = False
    # The change edits this dataset's own definition; otherwise it is downstream.
    edited: bool = False
    # table, view, test, or a consumer's kind such as dashboard.
    kind: str = "table"
    owners: tuple[str, ...] = ()
    # How often and when a consumer was last seen reading; None where no source reports it.
    uses: int | None = None
    last_used: datetime | None = None
    # Its job has been silent for much longer than its own cadence.
    stale: bool = False
    # Where a consumer's field or a job's failing line is, if that is not in this repository.
    defined_in: CodePlace | None = None

    @property
    def node(self) -> Node:
        return Node(self.dataset.namespace, self.dataset.name, self.column)

    @property
    def may_break(self) -> bool:
        return self.effect == "fails" and self.evidence == "inferred"


class Edit(Struct, frozen=True, kw_only=True):
    """One thing that the change itself does, as a sentence: "`stg_orders.amount` is renamed to `total`."."""

    dataset: Dataset
    kind: EditKind
    words: str
    column: str | None = None
    renamed_to: str | None = None
    file: str | None = None
    line: int | None = None


class Fixed(Struct, frozen=True, kw_only=True):
    """A consumer that would have failed, had the same change not updated it."""

    dataset: Dataset
    file: str | None
    reason: str


class Caution(Struct, frozen=True, kw_only=True):
    """Something to do or know at deployment. It does not bear on the verdict."""

    kind: WarningKind
    words: str
    dataset: Dataset | None = None
    file: str | None = None


class Unanalysed(Struct, frozen=True, kw_only=True):
    file: str | None
    reason: str
    line: int | None = None
    # The tables that this blind spot may affect, nearest first.
    downstream: tuple[Dataset, ...] = ()


class ChangedFile(Struct, frozen=True):
    file: str
    status: Literal["read", "unread", "ignored"]
    # What could not be read, or the rule by which the file is ignored.
    reason: str | None = None


class Report(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    # Worst effect first; within an effect the most used consumers, then the nearest to the change.
    impacts: tuple[Impact, ...] = ()
    unanalysed: tuple[Unanalysed, ...] = ()
    runtime: tuple[Comparison, ...] = ()
    # The production jobs whose code the change touches.
    jobs: tuple[Job, ...] = ()
    edits: tuple[Edit, ...] = ()
    fixed: tuple[Fixed, ...] = ()
    warnings: tuple[Caution, ...] = ()
    # None unless the change renames something that has readers to mend.
    fix: Fix | None = None
    # Namespaces that nothing covers: any of them may hold a reader that we cannot see.
    not_yet_mapped: tuple[str, ...] = ()
    changed_files: tuple[ChangedFile, ...] = ()
    # The dialects in which the changed SQL was read.
    dialects: tuple[ChosenDialect, ...] = ()
    # The changed files that are pipeline code, and how many of them were read in full.
    files: tuple[str, ...] = ()
    files_analysed: int = 0
    # The merge base.
    base_commit: str | None = None
    # The commit of the target branch that the change was merged into for this report.
    target_commit: str | None = None
    # Files whose links must point at that commit, since the head lacks them or is behind.
    target_files: tuple[str, ...] = ()
    # None for a working tree or a what-if.
    head_commit: str | None = None
    # Since the store's last refresh; None with an empty store.
    lineage_age_seconds: float | None = None

    @property
    def touches_pipeline(self) -> bool:
        """Without pipeline code, a pull request gets no comment."""
        return bool(self.files or self.impacts or self.unanalysed)

    @property
    def findings(self) -> set[Finding]:
        """Every `--fail-on` finding that holds, not only the one that decides the verdict."""
        holds: dict[Finding, bool] = {
            "breaks": self.verdict == "breaks",
            "may-break": any(impact.may_break for impact in self.impacts),
            "unknown": bool(self.unanalysed),
            "changes": any(impact.effect != "added" for impact in self.impacts),
        }
        return {finding for finding, found in holds.items() if found}
