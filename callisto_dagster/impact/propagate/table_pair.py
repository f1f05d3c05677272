"""One table on both sides of a change, and how the two differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from callisto_dagster.impact.propagate.relation_diff import RelationDiff, by_name, compare, retyped
from callisto_dagster.impact.units.unit import Fault, Output, TableState, guessed_dialect
from callisto_dagster.sql import Column


@dataclass
class TablePair:
    table: str
    base: TableState
    head: TableState
    is_new: bool
    # The writers that are tied to something which the change replaces.
    stale: Sequence[tuple[Output, Fault]] = ()

    @cached_property
    def diff(self) -> RelationDiff:
        return compare(self.base.relation, self.head.relation)

    @cached_property
    def differs(self) -> bool:
        before, after = self.base.relation, self.head.relation
        return self.turns_ephemeral or (before is not after and before.fingerprint != after.fingerprint)

    @property
    def turns_ephemeral(self) -> bool:
        """Whether the model becomes ephemeral: its table goes, and only dbt models can still read it."""
        return self.head.is_ephemeral and bool(self.base.outputs) and not self.base.is_ephemeral

    @cached_property
    def edited(self) -> bool:
        """Whether the text of one of its writers changes."""
        before, after = (
            [o.code for o in state.outputs if o.unit.differs] for state in (self.base, self.head)
        )
        return before != after

    @property
    def outputs(self) -> tuple[Output, ...]:
        """The outputs of both sides, the head's first."""
        return (*self.head.outputs, *self.base.outputs)

    @cached_property
    def retyped(self) -> dict[str, tuple[Column, Column]]:
        """The columns whose type changes, each as it was and as it is."""
        before, after = by_name(self.base.relation), by_name(self.head.relation)
        both = (name for name in self.diff.changed if name in before and name in after)
        return {name: (before[name], after[name]) for name in both if retyped(before[name], after[name])}

    @cached_property
    def reshaped(self) -> bool:
        before, after = self.base.relation, self.head.relation
        return list(by_name(before)) != list(by_name(after)) or before.lacks != after.lacks

    @cached_property
    def faults(self) -> list[tuple[Output, Fault]]:
        """The faults of the head that the base does not have."""
        old = {_identity(output, fault) for output in self.base.outputs for fault in output.faults}
        live = [output for output in self.head.outputs if not output.unit.is_applied]
        found = [(o, fault) for o in live for fault in o.faults if _identity(o, fault) not in old]
        found += self.stale
        if not found and (view := self.frozen_view) and not self._is_recreated:
            fault = Fault("frozen_star", "", "", view.line if view.unit.file else None)
            is_guess = view.unit.is_dialect_guessed
            found.append((view, fault.doubted(*guessed_dialect("snowflake")) if is_guess else fault))
        return [(output, self._doubt_if_fragment(output, fault)) for output, fault in found]

    def _doubt_if_fragment(self, output: Output, fault: Fault) -> Fault:
        """A syntax error is certain only in SQL known to be a whole statement, not a fragment of one."""
        was_sound = any(
            o.unit.id == output.unit.id and not (o.unreadable or o.syntax_faults) for o in self.base.outputs
        )
        is_whole = was_sound or (not self.base.outputs and not (output.unit.file or "").endswith(".py"))
        if fault.field is not None:
            return self._doubt_if_known(fault)
        if fault.kind != "syntax" or is_whole:
            return fault
        return fault.doubted(f"it is not valid SQL as it stands: {fault.message}", "Check that it is whole.")

    def _doubt_if_known(self, fault: Fault) -> Fault:
        """Doubts a field's fault where the base suggests that we misread its SQL, or hold an old schema."""
        earlier = [one for base in self.base.outputs for one in base.faults]
        before = [bound for one in self.base.outputs if (bound := (one.fields or {}).get(fault.field or ""))]
        if any(one.why_unbound for one in before) and fault.kind != "broken":
            reason = f"it cannot be read at the base, where it may fail too ({fault.message})"
            return fault.doubted(reason, "Review it yourself.")
        if fault.kind == "syntax" and not before:
            return fault.doubted(f"it is not valid SQL as it stands: {fault.message}", "Check its dialect.")
        if fault.kind != "broken" and any(
            (one.kind, one.name) == (fault.kind, fault.name) for one in earlier
        ):
            reason = f"another field fails at the base in the same way ({fault.message})"
            return fault.doubted(reason, "Mend it, or refresh the schemas that it reads.")
        return fault

    @property
    def frozen_view(self) -> Output | None:
        """The unedited Snowflake view whose `*` no longer gives the columns that it was created with."""
        if self.edited or not self.reshaped:
            return None
        return next((output for output in self.head.outputs if output.frozen_star), None)

    @property
    def _is_recreated(self) -> bool:
        return any(
            output.unit.reruns and (output.replaces or not output.frozen_star) for output in self.head.outputs
        )

    @cached_property
    def reads(self) -> set[str]:
        return {table for o in self.head.outputs if not o.unit.is_applied for table in o.reads} - {self.table}


def _identity(output: Output, fault: Fault) -> object:
    """Tests can share a label, and the old fault of one must not hide the new fault of another."""
    is_unedited_test = output.unit.kind == "test" and not output.unit.differs
    return fault.key, output.unit.id if is_unedited_test else None
