"""Describes the edit itself in sentences: renames, new expressions, changed filters and joins."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath

from callisto_dagster.impact.explain import words
from callisto_dagster.impact.explain.cautions import changed_increments, withdrawn_grants
from callisto_dagster.impact.explain.lineage_paths import Finding
from callisto_dagster.impact.explain.options import changed_options
from callisto_dagster.impact.explain.quoting.statements import ClauseEdit, EditedStatements
from callisto_dagster.impact.explain.quoting.text_diff import difference
from callisto_dagster.impact.explain.row_sources import changed_reads, changed_seed
from callisto_dagster.impact.propagate.relation_diff import by_name, has_generated, retyped
from callisto_dagster.impact.units.script_units import ScriptUnit
from callisto_dagster.impact.units.unit import Output
from callisto_dagster.model.objects import plain_name
from callisto_dagster.model.report import Edit, EditKind
from callisto_dagster.readers.part import WORD, grouped
from callisto_dagster.sql import Column
from callisto_dagster.sql.objects.policies.attachments import policies_on

_UNFILLED = "is no longer filled by this repository"


class EditWording:
    """Phrases the differences of one table."""

    def __init__(self, finding: Finding) -> None:
        self._finding, self._pair = finding, finding.pair
        self._before, self._after = by_name(self._pair.base.relation), by_name(self._pair.head.relation)

    @cached_property
    def statements(self) -> EditedStatements:
        return EditedStatements(self._pair, self._finding.files)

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
            if is_unpaired and (_inputs(old) & _inputs(new) or self._are_declared_alike(old, new)):
                found[old.name] = new.name
        return found

    def _are_declared_alike(self, old: Column, new: Column) -> bool:
        """In a CREATE TABLE, only its place and its type show that a column is the same."""
        is_plain = not (old.sources or new.sources or old.expression or new.expression)
        is_in_place = len(self._before) == len(self._after) and self._pair.edited
        is_created = all(one.unit.sequence is None for one in self._pair.head.outputs if one.unit.differs)
        return is_plain and is_in_place and is_created and bool(old.declared) and old.declared == new.declared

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
            source = self.statements.last_step(name) or _copied(old)
            return f"is no longer filled from {words.code(source)}"
        if not new.expression and any(one.subtype != "IDENTITY" for one in new.sources) and old.expression:
            return "is computed in another way"
        copied = _copied(old, qualified=False), _copied(new, qualified=False)
        if said := self.statements.of_column(name, copied) or _of_inputs(old, new):
            return said
        if self.clauses:
            return f"may hold other values: {self.clauses[0].words}"
        return "keeps its expression, but may hold other values"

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
        """Whether the column keeps its type and its expressions."""
        old, new = self._before.get(name), self._after.get(name)
        if not (old and new) or retyped(old, new):
            return False
        is_same = (old.expression or _copied(old)) == (new.expression or _copied(new))
        return is_same and self.statements.keeps_its_steps(name)

    @cached_property
    def of_rows(self) -> str:
        if not self._pair.head.outputs:
            return f"it {_UNFILLED}"
        if said := self._in_branch(None) or self._of_policies(""):
            return said
        if said := changed_options(self._pair):
            return said
        if self.clauses:
            return "; ".join(said for said, *_ in self.clauses[:3])
        if said := changed_increments(self._pair) or changed_reads(self._pair):
            return said
        if any(output.unreadable for output in self._pair.head.outputs):
            return "its code changes, and cannot be read"
        if said := None if self._is_unread else self.statements.of_rows:
            return said
        diff = self._pair.diff
        kinds = {clause.kind for output in self._pair.head.outputs for clause in output.clauses}
        if kinds & {"distinct", "set_operation"} and self._pair.reshaped:
            return "it drops duplicates by other columns, so it may keep other rows"
        if kinds and (diff.changed or self._pair.reshaped):
            return "its rows depend on a column that changes"
        return "the way in which it gets its rows changes"

    @property
    def _is_unread(self) -> bool:
        """Whether the SQL of either side is unreadable, in which case clauses cannot be compared."""
        return any(output.is_unbound for output in self._pair.outputs)

    @property
    def clauses(self) -> list[ClauseEdit]:
        return [] if self._is_unread or not self._pair.head.outputs else self.statements.clauses

    @property
    def _subject(self) -> str:
        """The table; or the file, for code that is reported under its own name since it writes none."""
        name = self._finding.dataset.name
        for output in self._pair.outputs:
            unit = output.unit
            if isinstance(unit, ScriptUnit) and unit.file and unit.name == name and name.isidentifier():
                is_model = unit.definition.target and PurePosixPath(unit.file).stem == name != "main"
                if not is_model and name.lower() not in WORD.findall(output.code.lower()):
                    return words.code(unit.file)
        return words.table(self._finding.dataset)

    def edits(self) -> Iterator[Edit]:
        pair, finding = self._pair, self._finding
        name = self._subject
        if pair.is_new or pair.diff.gone:
            fate = "new" if pair.is_new else "deleted"
            yield self._edit("created" if pair.is_new else "deleted", f"{name} is {fate}")
            return
        if said := changed_seed(finding):
            yield self.said_of_table(said)
        else:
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
        yield from self._row_edits()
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

    def _row_edits(self) -> Iterator[Edit]:
        finding, name = self._finding, self._subject
        own_rows = bool(finding.rows and finding.rows.is_origin)
        if own_rows and not self.clauses:
            unread = any(output.is_unbound for output in self._pair.head.outputs)
            yield self.said_of_table(self.of_rows, "unreadable" if unread else "rows")
            return
        if own_rows and (said := changed_increments(self._pair)):
            yield self.said_of_table(said)
        is_own = own_rows or any(path.is_origin for path in finding.values.values())
        for clause in self.clauses if finding.rows or finding.values else ():
            if is_own or not clause.is_renaming:
                yield self._edit("rows", f"{name}: {clause.words}", line=clause.line)

    def said_of_table(self, said: str, kind: EditKind = "rows") -> Edit:
        joint = " " if said.startswith(("is ", "withdraws ", "changes ", "becomes ")) else ": "
        return self._edit(kind, self._subject + joint + said)

    def _column_edits(self) -> Iterator[Edit]:
        for name, path in self._finding.shape.items():
            if path.is_origin and name not in self._old_names:
                removed = name in self._pair.diff.removed
                kind: EditKind = "renamed" if name in self.renames else "removed" if removed else "added"
                yield self._column_edit(kind, name, self.of_shape(name))
        rows = self._finding.rows
        is_told_by_rows = bool(self.clauses or (rows and rows.is_origin))
        for name, path in self._finding.values.items():
            # Where its inputs change too, the path leads from those.
            is_own = path.is_origin or not (self._is_unread or self.statements.keeps_its_steps(name))
            if is_own and not (is_told_by_rows and self.is_as_it_was(name)):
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


def _copied(column: Column, *, qualified: bool = True) -> str:
    inputs = sorted((plain_name(table).rpartition(".")[2], name) for table, name in _inputs(column))
    return ", ".join(f"{table}.{name}" if qualified else name for table, name in inputs) or column.name


def _of_inputs(old: Column, new: Column) -> str | None:
    """How a column differs whose expressions read the same."""

    def named(inputs: set[tuple[str, str]]) -> str:
        return words.listed([words.code(f"{plain_name(table)}.{name}") for table, name in sorted(inputs)], 2)

    before, after = _inputs(old), _inputs(new)
    if len(before) == len(after) == 1 and _copied(old) != _copied(new) and not new.expression:
        return str(difference(_copied(old), _copied(new)))
    if before - after and after - before:
        return f"comes from {named(after - before)} in place of {named(before - after)}"
    if before != after:
        return (
            f"also comes from {named(after - before)}"
            if after - before
            else (f"no longer comes from {named(before - after)}")
        )
    return None
