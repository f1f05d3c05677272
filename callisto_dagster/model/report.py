"""The impact report: what a change does, in the shape that `--format json` prints.

Words in a report put names and SQL between backticks, and hold no SQL literal but the repository's own.
"""

import re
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
RowEffectKind = Literal["removes_rows", "adds_rows", "may_repeat_rows", "may_bring_nulls"]
WarningKind = Literal[
    "full_refresh", "history", "avro", "recreate_view", "unmatched", "unload", "already_broken", "manifest",
    "conflict", "stream", "unread_reader", "owners",
]  # fmt: skip

# What people look at or act on; what else they use; what only serves those; and what is never stored.
_BY_USE = (
    ("dashboard", "workbook", "sync", "metric"),
    (
        "saved_query", "spreadsheet", "application", "ml_model", "agent", "alert", "search_service",
        "notebook", "reader",
    ),
    ("semantic_model", "semantic_view", "explore", "lookml_view", "data_source", "datagroup", "job"),
    ("table",),
    ("ephemeral", "test"),
)  # fmt: skip
_USE_RANKS = {kind: rank for rank, kinds in enumerate(_BY_USE) for kind in kinds}
_UNNAMED_COLUMN = re.compile(r"(?<![\w\"])_col(\d{1,5})\b")


def rank_by_use(kind: str) -> int:
    """Lower for a kind of dataset that people use more directly."""
    return _USE_RANKS.get(kind, _USE_RANKS["table"])


def is_used_by_people(kind: str) -> bool:
    return rank_by_use(kind) <= _USE_RANKS["reader"]


def column_words(text: str) -> str:
    """The binder names a column that has no alias after its place.

    >>> column_words("orders._col1")
    'orders.<column 2>'
    """
    return _UNNAMED_COLUMN.sub(lambda found: f"<column {int(found[1]) + 1}>", text)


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


class RowEffect(Struct, frozen=True, kw_only=True):
    """What an edit does to a table's rows. `removes_rows` and `adds_rows` prove that it does only that."""

    dataset: Dataset
    kind: RowEffectKind
    file: str | None = None
    line: int | None = None
    # The clause; for NULLs, such as `an outer join to customers`. May be empty.
    cause: str = ""
    # The cause is a clause that the change takes away.
    is_cause_removed: bool = False
    # The columns that may become NULL.
    columns: tuple[str, ...] = ()
    # The sums, counts and averages that a repeated row would distort, here or downstream, nearest first.
    totals: tuple[Node, ...] = ()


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


class TaggedFlow(Struct, frozen=True, kw_only=True):
    """Tagged data that reaches a dataset at the head, and did not at the base."""

    tag: str
    # The tag's name or value says that the data is personal, confidential or the like.
    is_sensitive: bool
    # The column that has the tag.
    origin: Node
    dataset: Dataset
    # None for a consumer that reads a table which holds the data, and may or may not take that column.
    column: str | None = None
    kind: str = "table"
    file: str | None = None
    line: int | None = None
    owners: tuple[str, ...] = ()


class SincePush(Struct, frozen=True):
    """How what fails differs from the report on an earlier commit of the same pull request."""

    commit: str
    # The names of the datasets.
    broken: tuple[str, ...] = ()
    mended: tuple[str, ...] = ()


class ChangedFile(Struct, frozen=True):
    file: str
    status: Literal["read", "unread", "ignored"]
    # What could not be read, or the rule by which the file is ignored.
    reason: str | None = None


class Report(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    # Worst effect first; within an effect what people use, the most used first; then the nearest.
    impacts: tuple[Impact, ...] = ()
    unanalysed: tuple[Unanalysed, ...] = ()
    runtime: tuple[Comparison, ...] = ()
    # The production jobs whose code the change touches.
    jobs: tuple[Job, ...] = ()
    edits: tuple[Edit, ...] = ()
    row_effects: tuple[RowEffect, ...] = ()
    fixed: tuple[Fixed, ...] = ()
    warnings: tuple[Caution, ...] = ()
    tagged: tuple[TaggedFlow, ...] = ()
    # Only in a report that was posted over an earlier one.
    since_push: SincePush | None = None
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
    # The unchanged DataFrame jobs that count only if their text may name a table which the change reaches.
    jobs_read_by_name: int = 0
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
