"""Makes the patch for a change, and checks it by analysing the head with the patch."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from callisto_dagster.fix import left
from callisto_dagster.fix.columns.plan import ColumnPlan, ColumnPlanner
from callisto_dagster.fix.columns.unchecked import unchecked_edits
from callisto_dagster.fix.formats import lookml
from callisto_dagster.fix.formats.dbt_projects import property_edits
from callisto_dagster.fix.formats.migrations import NewMigrations
from callisto_dagster.fix.patch import PatchedTree, TextEdit, diff, exact_text, with_edits
from callisto_dagster.fix.readers import reached_readers
from callisto_dagster.fix.renames import Renames, find_renames
from callisto_dagster.fix.tables import TableMending
from callisto_dagster.fix.text import one_way
from callisto_dagster.impact import Analysis, RepositoryContext, analyse
from callisto_dagster.impact.explain import words
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fix import Fix, MendedFile, Rename
from callisto_dagster.model.tree import Tree, changed_paths
from callisto_dagster.readers.reader import Change, RepositoryReader

# How often a patch that makes something worse is made again without the files at fault.
_MOST_RETRIES = 3
_AT_DEPLOYMENT = ("full_refresh", "recreate_view")


@dataclass(frozen=True)
class Mended:
    fix: Fix
    # The head with the patch.
    tree: PatchedTree


@dataclass(frozen=True)
class _Version:
    """The change, with the head as some stage of the patch leaves it."""

    tree: Tree
    change: Change
    analysis: Analysis


def mend(
    reader: RepositoryReader, change: Change, analysis: Analysis, context: RepositoryContext
) -> Mended | None:
    """None if the change renames nothing. `reader` is the one that has read the change."""
    renames = find_renames(change, analysis)
    head = _Version(change.head.tree, change, analysis)
    return _Mender(reader, head, context, renames).mend() if renames else None


class _Mender:
    def __init__(
        self, reader: RepositoryReader, head: _Version, context: RepositoryContext, renames: Renames
    ) -> None:
        self._reader, self._head, self._context, self._renames = reader, head, context, renames
        self._migrations = NewMigrations(head.change, head.analysis)
        self._latest = head.change
        self._authored = set(changed_paths(head.change.base.tree, head.tree))

    def mend(self) -> Mended:
        """Tables come first, since a reader of a missing table says nothing about its columns."""
        start = self._with_tables_mended(
            self._analysed(PatchedTree(self._head.tree, self._migrations.copies))
        )
        renames = self._renames if start is self._head else find_renames(start.change, start.analysis)
        planner = ColumnPlanner(
            start.change, start.analysis, renames, self._authored, lambda tree: self._compared(tree).head
        )
        barred: set[str] = set()
        for _ in range(_MOST_RETRIES):
            plan, tree = self._with_columns_mended(start, renames, planner, barred)
            tree = self._migrations.joined(tree)
            tree = PatchedTree(
                tree.under, {path: text for path, text in tree.texts.items() if path not in barred}
            )
            patched = self._analysed(tree)
            if not (worse := _worse_tables(self._head.analysis, patched.analysis, tree.texts)):
                return self._result(plan, tree, patched)
            barred |= _files_behind(worse, patched.analysis, tree.texts) or tree.texts.keys()
        return self._result(ColumnPlan({}), PatchedTree(self._head.tree, {}), self._head)

    def _compared(self, tree: Tree) -> Change:
        if tree.files == self._head.tree.files:
            return self._head.change
        if tree.files != self._latest.head.tree.files:
            self._latest = self._reader.compare(self._head.change.base.tree, tree)
        return self._latest

    def _analysed(self, tree: Tree) -> _Version:
        change = self._compared(tree)
        if change is self._head.change:
            return self._head
        return _Version(tree, change, analyse(change, self._context))

    def _with_tables_mended(self, start: _Version) -> _Version:
        mending = TableMending(start.change, start.analysis, self._renames, self._authored)
        while True:
            tree = with_edits(start.tree, mending.edits)
            if mending.prove(self._compared(tree).head):
                return self._analysed(tree) if mending.edits else start

    def _with_columns_mended(
        self, start: _Version, renames: Renames, planner: ColumnPlanner, barred: Collection[str]
    ) -> tuple[ColumnPlan, PatchedTree]:
        """Each round renders the patched files once. A reader whose edit is refused gets its next one."""
        while True:
            plan = planner.plan(barred)
            declared = [
                *property_edits(start.change, start.analysis, renames, plan, self._authored),
                *_field_edits(start, renames),
                *unchecked_edits(start.tree, planner.readers, plan.renames, renames.columns, self._authored),
            ]
            tree = with_edits(start.tree, [*plan.edits, *declared])
            if plan.prove(self._compared(tree).head):
                return plan, tree

    def _result(self, plan: ColumnPlan, tree: PatchedTree, patched: _Version) -> Mended:
        head, report = self._head.change.head, patched.analysis.report
        renames = tuple(_listed(self._renames, self._head.analysis))
        unread = {item.file for item in self._head.analysis.report.unanalysed}
        remaining = [
            *left.still_failing(patched.analysis),
            *left.without_proof(plan, head, patched.analysis),
            *left.in_macros(plan, head),
            *(one for one in left.not_read(report, patched.change.head, renames) if one.file in unread),
        ]
        files = (path for path in sorted(tree.texts) if tree.texts[path] != exact_text(head.tree, path))
        fix = Fix(
            patch=diff(tree),
            fixed=tuple(MendedFile(path, path not in head.tree.files) for path in files),
            left=tuple(dict.fromkeys(remaining)),
            renames=renames,
            warnings=tuple(self._warnings(renames, plan, patched)),
            alternatives=left.alternatives(renames) if remaining else (),
        )
        return Mended(fix, tree)

    def _warnings(self, listed: Collection[Rename], plan: ColumnPlan, patched: _Version) -> Iterator[str]:
        def name(key: str) -> str:
            return code(self._head.analysis.index.names.dataset(key).name)

        for old in sorted(self._renames.edited_tables):
            new = self._renames.tables[old]
            yield f"{name(new)} is taken to be the new name of {name(old)}, though its SQL is edited too."
        for table in sorted(self._renames.declared):
            yield (
                f"The rename in {name(table)} is told from its position and type. "
                "A table that exists keeps the column's data only by RENAME COLUMN."
            )
        renamed = {*self._renames.columns, *self._renames.tables.values()}
        if tables := [name(key) for key, names in plan.renames.items() if names and key not in renamed]:
            yield f"A `*` passes the new name on to {words.listed(tables)}."
        yield from left.inexact_renames(self._head.analysis.report, listed)
        yield from (one.words for one in patched.analysis.report.warnings if one.kind in _AT_DEPLOYMENT)


def _listed(renames: Renames, analysis: Analysis) -> Iterator[Rename]:
    names = analysis.index.names
    for old, new in renames.tables.items():
        yield Rename(dataset=names.dataset(old), column=None, to=names.dataset(new).name)
    for before, after in renames.definitions:
        if (key := names.written(before.target or "", before)) not in renames.tables:
            yield Rename(dataset=names.dataset(key), column=None, to=after.name)
    for table, found in (renames.columns | renames.looker_fields).items():
        for path, name in found.items():
            yield Rename(dataset=names.dataset(table), column=".".join(path), to=name.new)


def _field_edits(start: _Version, renames: Renames) -> Iterator[TextEdit]:
    files = [path for path in start.tree.files if renames.looker_fields and path.endswith(lookml.SUFFIXES)]
    texts = {path: exact_text(start.tree, path) for path in files}
    for table, found in renames.looker_fields.items():
        view = start.analysis.index.names.name(table).rpartition(" ")[2]
        views = {view, *(name for text in texts.values() for name in lookml.other_names(text, view))}
        names = one_way(found.values())
        for path, text in texts.items():
            yield from (edit for name in names for edit in lookml.renamed_field(path, text, views, name))


def _worse_tables(before: Analysis, after: Analysis, edited: Collection[str]) -> set[str]:
    """The tables that fail, or hold other data than at the base, only once the patch is applied."""
    earlier, failed = before.propagation.pairs, before.propagation.failed
    failing = {output.unit.file for pair in earlier.values() for output, _ in pair.faults}
    worse = set()
    for table, pair in after.propagation.pairs.items():
        was_harmed = table in failed or (
            table in earlier and (earlier[table].differs or earlier[table].is_new)
        )
        has_other_data = not pair.is_new and bool(pair.diff.changed or pair.diff.rows)
        is_check = any(output.unit.kind == "test" for output in pair.outputs)
        files = {output.unit.file for output, _ in pair.faults}
        fails_anew = (files and table not in failed) or any(
            file in edited for file in files - failing if file
        )
        if fails_anew or (has_other_data and not (was_harmed or is_check)):
            worse.add(table)
    return worse


def _files_behind(tables: set[str], analysis: Analysis, edited: Collection[str]) -> set[str]:
    """The edited files that define these tables."""
    readers = (reader for reader in reached_readers(analysis) if not tables.isdisjoint(reader.writes))
    return {file for reader in readers for file in reader.files if file in edited}
