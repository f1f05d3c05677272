"""Describes the edit itself in sentences: renames, new expressions, changed filters and joins."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import zip_longest

from callisto_dagster.impact.explain import words
from callisto_dagster.impact.explain.cautions import withdrawn_grants
from callisto_dagster.impact.explain.lineage_paths import Finding
from callisto_dagster.impact.explain.options import changed_options
from callisto_dagster.impact.propagate.relation_diff import by_name, has_generated, retyped
from callisto_dagster.impact.units.unit import Output
from callisto_dagster.model.objects import RUNS_BY_ITSELF, is_run, object_kind, plain_name
from callisto_dagster.model.report import Edit, EditKind
from callisto_dagster.readers.part import grouped
from callisto_dagster.sql import Clause, Column
from callisto_dagster.sql.objects.policies.attachments import policies_on

_CLAUSE_NAMES = {
    "having": "HAVING filter", "distinct": "DISTINCT", "qualify": "QUALIFY filter", "limit": "LIMIT",
    "set_operation": "set operation",
}  # fmt: skip
_UNFILLED = "is no longer filled by this repository"


class EditWording:
    """Phrases the differences of one table."""

    def __init__(self, finding: Finding) -> None:
        self._finding, self._pair = finding, finding.pair
        self._before, self._after = by_name(self._pair.base.relation), by_name(self._pair.head.relation)

    @cached_property
    def renames(self) -> dict[str, str]:
        """Old name to new, where a new column has the same values, or the same position and an input."""
        diff = self._pair.diff
        added = [self._after[name] for name in diff.added if name in self._after]
        by_value = grouped((column.value, column.name) for column in added)
        found = {}
        for name in diff.removed:
            old = self._before.get(name) or self._pair.base.relation.column(name)
            if old and by_value.get(old.value):
                found[name] = by_value[old.value].pop(0)
        left = {name for names in by_value.values() for name in names}
        for old, new in zip(self._before.values(), self._after.values(), strict=False):
            is_unpaired = new.name in left and old.name in diff.removed and old.name not in found
            if is_unpaired and _inputs(old) & _inputs(new):
                found[old.name] = new.name
        return found

    @cached_property
    def _old_names(self) -> dict[str, str]:
        return {new: old for old, new in self.renames.items()}

    def of_shape(self, name: str) -> str:
        if name in self.renames:
            return f"is renamed to {words.code(self.renames[name])}"
        if name in self._old_names:
            return f"is the new name of {words.code(self._old_names[name])}"
        return "is removed" if name in self._pair.diff.removed else "is added"

    def of_type(self, name: str) -> str | None:
        old, new = self._before.get(name), self._after.get(name)
        if not (old and new and retyped(old, new)):
            return None
        types = (old.declared, new.declared) if old.declared and new.declared else (old.type, new.type)
        return f"changes type from {words.code(types[0] or '')} to {words.code(types[1] or '')}"

    def of_value(self, name: str) -> str:
        old, new = self._before.get(name), self._after.get(name)
        if not self._pair.head.outputs:
            return _UNFILLED
        if typed := self.of_type(name) or self._in_branch(name) or self._of_policies(name):
            return typed
        if not (old and new and (old.sources or new.sources or old.expression or new.expression)):
            return "holds other values"
        if old.sources and not (new.sources or new.expression):
            return f"is no longer filled from {words.code(_expression_of(old))}"
        if not self.is_as_it_was(name):
            return f"changes from {words.code(_expression_of(old))} to {words.code(_expression_of(new))}"
        if self.clauses:
            return f"may hold other values: {self.clauses[0][0]}"
        return f"changes in a constant or an earlier step of {words.code(_expression_of(new))}"

    def _of_policies(self, name: str) -> str | None:
        """How the policies on a column differ; with no name, those on the rows."""
        relations = (self._pair.base.relation, self._pair.head.relation)
        before, after = (policies_on(relation, name) for relation in relations)
        if before == after:
            return None
        if lost := [one for one in before if one not in after and one]:
            return f"is no longer under the policy {words.code(plain_name(lost[0]))}"
        changed = next((one for one in after if after[one] != before.get(one)), "")
        if not changed:
            return "is no longer under a policy"
        policy = words.code(plain_name(changed))
        return (
            f"is under the policy {policy}, which changes"
            if changed in before
            else f"is now under the policy {policy}"
        )

    def _in_branch(self, name: str | None) -> str | None:
        return next((o.in_branches[name] for o in self._pair.head.outputs if name in o.in_branches), None)

    def is_as_it_was(self, name: str) -> bool:
        """Whether the column keeps its type and its final expression, ignoring constants."""
        old, new = self._before.get(name), self._after.get(name)
        return bool(old and new and _expression_of(old) == _expression_of(new) and not retyped(old, new))

    @property
    def of_rows(self) -> str:
        if not self._pair.head.outputs:
            return f"it {_UNFILLED}"
        if said := self._in_branch(None) or self._of_policies(""):
            return said
        if said := changed_options(self._pair):
            return said
        if self.clauses:
            return "; ".join(said for said, _ in self.clauses[:3])
        before, after = (
            {t for o in state.outputs for t in o.reads if not is_run(t)}
            for state in (self._pair.base, self._pair.head)
        )
        if stopped := [name for name in sorted(before - after) if object_kind(name) in RUNS_BY_ITSELF]:
            return f"it is no longer filled by {words.code(plain_name(stopped[0]))}"
        if started := [name for name in sorted(after - before) if object_kind(name) in RUNS_BY_ITSELF]:
            return f"it is now filled by {words.code(plain_name(started[0]))}"
        if before != after and before and after and not self._is_unread:
            tables = [
                words.listed([words.code(plain_name(name)) for name in sorted(side)])
                for side in (after - before, before - after)
            ]
            if all(tables):
                return f"it reads {tables[0]} in place of {tables[1]}"
            return f"it now reads {tables[0]}" if tables[0] else f"it no longer reads {tables[1]}"
        if any(is_run(name) for o in self._pair.base.outputs for name in o.reads) and not self._pair.edited:
            return "a task that comes before the one which fills it changes"
        if any(output.unreadable for output in self._pair.head.outputs):
            return "its code changes, and cannot be read"
        diff = self._pair.diff
        if _clauses(self._pair.head.outputs) and (diff.changed or self._pair.reshaped):
            return "its rows depend on a column that changes"
        return "the way in which it gets its rows changes"

    @property
    def _is_unread(self) -> bool:
        """Whether the SQL of either side is unreadable, in which case clauses cannot be compared."""
        return any(output.is_unbound for output in self._pair.outputs)

    @cached_property
    def clauses(self) -> list[tuple[str, int | None]]:
        """Each changed filter, join, grouping and the like, with its line at the head."""
        if self._is_unread or not self._pair.head.outputs:
            return []
        before, after = (_clauses(state.outputs) for state in (self._pair.base, self._pair.head))
        lost, gained = _only_in(before, after), _only_in(after, before)
        said = []
        for kind in dict.fromkeys(clause.kind for clause in (*gained, *lost)):
            olds, news = ([clause for clause in side if clause.kind == kind] for side in (lost, gained))
            texts = {clause.text for clause in olds} & {clause.text for clause in news}
            olds, news = (
                sorted(side, key=lambda c: (c.text not in texts, c.text in texts and c.text))
                for side in (olds, news)
            )
            said += [
                (_clause_words(kind, old, new), new.line if new else None)
                for old, new in zip_longest(olds, news)
            ]
        return said

    def edits(self) -> Iterator[Edit]:
        pair, finding = self._pair, self._finding
        name = words.table(finding.dataset)
        if pair.is_new or pair.diff.gone:
            fate = "new" if pair.is_new else "deleted"
            yield self._edit("created" if pair.is_new else "deleted", f"{name} is {fate}")
            return
        yield from self._column_edits()
        if withdrawn := withdrawn_grants(pair):
            yield self.said_of_table(withdrawn)
        options = changed_options(pair)
        if options and not (finding.rows and finding.rows.is_origin and not self.clauses):
            yield self.said_of_table(options)
        if finding.unlisted and finding.unlisted.is_origin and has_generated(pair.base.relation):
            yield self._edit("redefined", f"The columns of {name} that are named after its data change")
        elif finding.unlisted and finding.unlisted.is_origin and not finding.rows:
            yield self._edit(
                "redefined", f"The columns of {name} whose names are not known may hold other values"
            )
        own_values = any(path.is_origin for path in finding.values.values())
        if finding.rows and finding.rows.is_origin and not self.clauses:
            unread = any(output.is_unbound for output in pair.head.outputs)
            yield self._edit("unreadable" if unread else "rows", f"{name}: {self.of_rows}")
        elif (finding.rows and finding.rows.is_origin) or own_values:
            yield from (self._edit("rows", f"{name}: {said}", line=line) for said, line in self.clauses)
        kept = [
            [name for name in one if name in other]
            for one, other in ((self._before, self._after), (self._after, self._before))
        ]
        if kept[0] != kept[1]:
            yield self._edit("reordered", f"The columns of {name} are reordered")
        elif not (
            pair.differs
            or withdrawn
            or options
            or finding.failure
            or any(map(_is_in_doubt, pair.head.outputs))
        ):
            yield self._edit("refactored", f"{name} is rewritten and gives the same result")

    def said_of_table(self, said: str) -> Edit:
        joint = " " if said.startswith(("is ", "withdraws ")) else ": "
        return self._edit("rows", words.table(self._finding.dataset) + joint + said)

    def _column_edits(self) -> Iterator[Edit]:
        for name, path in self._finding.shape.items():
            if path.is_origin and name not in self._old_names:
                removed = name in self._pair.diff.removed
                kind: EditKind = "renamed" if name in self.renames else "removed" if removed else "added"
                yield self._column_edit(kind, name, self.of_shape(name))
        for name, path in self._finding.values.items():
            if path.is_origin and not (self.clauses and self.is_as_it_was(name)):
                kind = "retyped" if self.of_type(name) else "redefined"
                yield self._column_edit(kind, name, self.of_value(name))

    def line_of(self, name: str) -> int | None:
        column = self._after.get(self.renames.get(name, name))
        return (column.line or None) if column and self._pair.edited else None

    def _column_edit(self, kind: EditKind, name: str, said: str) -> Edit:
        column = words.column(self._finding.node(name), parts=1)
        return self._edit(kind, f"{column} {said}", name, self.line_of(name))

    def _edit(self, kind: EditKind, said: str, column: str | None = None, line: int | None = None) -> Edit:
        return Edit(
            dataset=self._finding.dataset,
            kind=kind,
            words=said + ".",
            column=column,
            renamed_to=self.renames.get(column or ""),
            file=next((output.unit.file for output in self._pair.outputs if output.unit.differs), None),
            line=line,
        )


def _is_in_doubt(output: Output) -> bool:
    return bool(output.unreadable or output.faults or output.unread_branches)


def _inputs(column: Column) -> set[tuple[str, str]]:
    return {(source.table, source.column) for source in column.sources if source.type == "DIRECT"}


def _expression_of(column: Column) -> str:
    copied = sorted(f"{table.rpartition('.')[2]}.{name}" for table, name in _inputs(column))
    return column.expression or ", ".join(copied) or column.name


def _clauses(outputs: Sequence[Output]) -> list[Clause]:
    return [clause for output in outputs if output.unit.differs for clause in output.clauses]


def _only_in(clauses: list[Clause], others: list[Clause]) -> list[Clause]:
    known = {clause.fingerprint for clause in others}
    return [clause for clause in clauses if clause.fingerprint not in known]


def _clause_words(kind: str, old: Clause | None, new: Clause | None) -> str:
    name = _CLAUSE_NAMES.get(kind, kind)
    if old and new and old.text == new.text:
        return f"{name} changed: a constant in {words.code(new.text)}"
    if old and new:
        return f"{name} changed: from {words.code(old.text)} to {words.code(new.text)}"
    text = (old or new).text  # type: ignore[union-attr]
    return f"{name} {'added' if new else 'removed'}" + ("" if text == name else f": {words.code(text)}")
