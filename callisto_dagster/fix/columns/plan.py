"""Takes each reader's best proposal in turn, and follows the names that `*` passes on."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from callisto_dagster.fix.columns.marked import MarkedFiles
from callisto_dagster.fix.columns.proposals import ProposedEdit, ReaderMending, RenamedTable
from callisto_dagster.fix.patch import TextEdit
from callisto_dagster.fix.readers import AffectedReader, head_table, reached_readers, without_unlisted
from callisto_dagster.fix.renames import ColumnRenames, Path, Renames, with_old_names
from callisto_dagster.fix.text import NewName
from callisto_dagster.impact import Analysis
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.impact.propagate.writer_index import HEAD
from callisto_dagster.impact.units.definitions import DefinedUnit
from callisto_dagster.model.objects import plain_name
from callisto_dagster.model.spelling import last_part
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.codebase import Codebase
from callisto_dagster.readers.reader import Change
from callisto_dagster.sql import Relation

# One pass is enough unless files depend on each other in a circle.
_MOST_PASSES = 6


@dataclass
class EditAttempt:
    """A reader with the proposal that it has come to. None once all have been refused."""

    mending: ReaderMending
    rest: Iterator[ProposedEdit]
    proposal: ProposedEdit | None
    is_proved: bool = False

    def refuse(self) -> None:
        self.proposal, self.is_proved = next(self.rest, None), False


@dataclass
class ColumnPlan:
    # The renames in each table, with those that a `*` passes on.
    renames: dict[str, ColumnRenames]
    attempts: dict[AffectedReader, EditAttempt] = field(default_factory=dict)
    # The tables that the proposals change.
    relations: dict[str, Relation] = field(default_factory=dict)

    @property
    def edits(self) -> set[TextEdit]:
        return {edit for one in self.attempts.values() if one.proposal for edit in one.proposal.edits}

    def prove(self, patched: Codebase) -> bool:
        """Binds each edited reader as the patched files render it. False if a proposal had to be refused."""
        sound = True
        for attempt in self.attempts.values():
            if attempt.proposal and attempt.proposal.needs_proof and not attempt.is_proved:
                attempt.is_proved = attempt.proposal.goal.is_met(attempt.mending.outcome_in(patched))
                if not attempt.is_proved:
                    attempt.refuse()
                    sound = False
        return sound


class ColumnPlanner:
    def __init__(
        self,
        change: Change,
        analysis: Analysis,
        renames: Renames,
        authored: Collection[str],
        read: Callable[[Tree], Codebase],
    ) -> None:
        """`authored` has the files that the change itself edits."""
        self._change, self._analysis, self._renames, self._authored = change, analysis, renames, authored
        self.readers = reached_readers(analysis) if renames.columns else []
        names = [name for found in renames.columns.values() for name in found.values()]
        files = {file for reader in self.readers if self._may_edit(reader) for file in reader.files}
        self._marked = MarkedFiles(change.head.tree, files, names, read)
        self._attempts: dict[tuple[AffectedReader, frozenset[tuple[str, tuple[str, ...]]]], EditAttempt] = {}

    def plan(self, barred: Collection[str]) -> ColumnPlan:
        """It leaves the `barred` files as they are."""
        plan = ColumnPlan(dict(self._renames.columns))
        for _ in range(_MOST_PASSES):
            before = dict(plan.renames)
            self._follow_unread(plan)
            for reader in self.readers:
                inputs = sorted(
                    key for key in reader.tables if plan.renames.get(key) and self._is_given(key, reader)
                )
                if inputs and self._may_edit(reader):
                    self._take(reader, inputs, plan, barred)
                elif inputs:
                    self._inherit(reader.writes, inputs, plan)
            if plan.renames == before:
                break
        return plan

    def _take(
        self, reader: AffectedReader, inputs: list[str], plan: ColumnPlan, barred: Collection[str]
    ) -> None:
        attempt = plan.attempts[reader] = self._attempt(reader, inputs, plan)
        while attempt.proposal and any(edit.file in barred for edit in attempt.proposal.edits):
            attempt.refuse()
        goal = attempt.mending.goal
        outcome = attempt.proposal.outcome if attempt.proposal else goal.unmended
        if not (outcome.results and goal.has_values):
            self._inherit(reader.writes, inputs, plan)
            return
        defined = {one.table: one.relation.named(one.table) for one in outcome.results if one.table}
        for table, passed in goal.passed_on(outcome).items():
            if table in reader.writes:
                plan.renames[table] = {**passed, **self._renames.columns.get(table, {})}
                if not self._is_altered_later(table, reader):
                    plan.relations[table] = defined[table]

    def _is_altered_later(self, table: str, reader: AffectedReader) -> bool:
        """Whether the reader creates the table with its old names, and another file renames them."""
        return (
            table in self._renames.columns
            and reader.file not in self._authored
            and len(self._writers(table)) > 1
        )

    def _writers(self, table: str) -> set[str | None]:
        return {output.unit.file for output in self._analysis.propagation.head.state(table).outputs}

    def _is_given(self, table: str, reader: AffectedReader) -> bool:
        """False if the table has its renames only because this very reader passes them on."""
        if table not in reader.writes or table in self._renames.columns:
            return True
        return bool(self._writers(table) - {reader.file})

    def _may_edit(self, reader: AffectedReader) -> bool:
        kind = reader.definition.kind
        in_yaml = reader.file.endswith((".yml", ".yaml")) and kind != "script"
        if reader.is_applied or in_yaml or kind == "seed" or reader.file not in self._change.head.tree.files:
            return False
        # What the author has edited, and works, is taken to be as they want it.
        return reader.fails or reader.file not in self._authored

    def _attempt(self, reader: AffectedReader, inputs: list[str], plan: ColumnPlan) -> EditAttempt:
        key = reader, frozenset((table, path) for table in inputs for path in plan.renames[table])
        if key not in self._attempts:
            relations = dict(plan.relations)
            mending = ReaderMending(
                reader,
                {table: self._renamed(table, reader, plan) for table in inputs},
                lambda table: relations.get(table) or head_table(self._analysis, table),
                self._change.head,
                self._marked,
            )
            proposals = mending.proposals(self._keeps_names(reader))
            self._attempts[key] = EditAttempt(mending, proposals, next(proposals, None))
        return self._attempts[key]

    def _keeps_names(self, reader: AffectedReader) -> bool:
        """Whether its table has earlier rows, a contract, or a reader that no patch can reach."""
        definition = reader.definition
        is_bound = definition.incremental or definition.contract or definition.kind == "migration"
        return bool(is_bound) or not self._read_from_outside.isdisjoint(reader.writes)

    @cached_property
    def _read_from_outside(self) -> set[str]:
        faults = (found for pair in self._analysis.propagation.pairs.values() for found in pair.faults)
        outside = (
            output for output, _ in faults if not isinstance(output.unit, DefinedUnit) or not output.unit.file
        )
        return {table for output in outside for table in output.reads}

    def _renamed(self, table: str, reader: AffectedReader, plan: ColumnPlan) -> RenamedTable:
        propagation, renames = self._analysis.propagation, plan.renames[table]
        state = propagation.head.state(table)
        if reader.definition.kind == "migration" and reader.file in self._authored and table in reader.writes:
            # It does the renaming itself, so it starts from the table as it was.
            found = propagation.base.state(table).relation
            return RenamedTable(found, found, renames, frozenset())
        names = (word for path, name in renames.items() if len(path) == 1 for word in (name.old, name.new))
        relation = without_unlisted(plan.relations.get(table) or state.relation, names)
        # A function's columns are read from its text.
        before = propagation.base.state(table).relation if relation.definitions else None
        words = {last_part(plain_name(self._analysis.index.names.name(table)))}
        words |= {one.name.lower() for one in self._analysis.index.repository.sources(HEAD, table)}
        units = (output.unit for output in state.outputs if isinstance(output.unit, DefinedUnit))
        words |= {unit.name.lower() for unit in units if unit.definition.kind in ("model", "seed")}
        return RenamedTable(relation, before or with_old_names(relation, renames), renames, frozenset(words))

    def _follow_unread(self, plan: ColumnPlan) -> None:
        """Follows the renames through jobs and objects whose code is not in the repository."""
        for pair in self._analysis.propagation.pairs.values():
            if pair.diff.removed and not any(output.unit.file for output in pair.head.outputs):
                self._inherit([pair.table], sorted(pair.reads), plan)

    def _inherit(self, tables: list[str], inputs: list[str], plan: ColumnPlan) -> None:
        """For tables whose code stays as it is, the analysis of the head shows which new names they get."""
        propagation = self._analysis.propagation
        for pair in filter(None, map(propagation.pairs.get, tables)):
            passed = {
                path: name
                for table in inputs
                for path, name in plan.renames.get(table, {}).items()
                if _is_passed_on(path, name, propagation.head.state(table).relation, pair)
            }
            plan.renames[pair.table] = {**passed, **self._renames.columns.get(pair.table, {})}


def _is_passed_on(path: Path, name: NewName, source: Relation, pair: TablePair) -> bool:
    after = pair.head.relation
    if len(path) == 1:
        return name.old in pair.diff.removed and after.column(name.new) is not None
    # A renamed field goes wherever its struct is copied.
    struct, copy = source.column(path[0]), after.column(path[0])
    return struct is not None and copy is not None and struct.value == copy.value
