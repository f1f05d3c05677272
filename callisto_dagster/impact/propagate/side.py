"""Evaluates one side of a change on demand: asking for a table runs only the units that it depends on."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace as changed
from itertools import accumulate

from callisto_dagster.impact.propagate.dependency_index import DependencyIndex
from callisto_dagster.impact.propagate.relation_diff import RelationDiff, by_name, compare, without_dropped
from callisto_dagster.impact.propagate.stubs import Stubs
from callisto_dagster.impact.propagate.successive_writes import bound_again, followed_by
from callisto_dagster.impact.propagate.upstream import UpstreamModels
from callisto_dagster.impact.propagate.writer_index import BASE, HEAD
from callisto_dagster.impact.units.definitions import SeedUnit
from callisto_dagster.impact.units.models import ModelUnit
from callisto_dagster.impact.units.script_units import MigrationView, ScriptUnit
from callisto_dagster.impact.units.unit import (
    Output,
    TableState,
    Unit,
    rehashed,
)
from callisto_dagster.model.objects import object_kind
from callisto_dagster.sql import Relation, gone


class _WriterOrder:
    """Finds a unit's place among a table's writers without going through them, as there may be thousands."""

    def __init__(self, writers: Sequence[Unit]) -> None:
        self._places = {writer.id: place for place, writer in reversed(list(enumerate(writers)))}
        self._highest = list(accumulate((writer.sequence or 0 for writer in writers), max))

    def place_of(self, unit: Unit) -> int:
        """Its own place, or that of the first migration after it; else the end."""
        own = self._places.get(unit.id, len(self._highest))
        if unit.sequence is None or isinstance(unit, MigrationView):
            return own
        return min(own, bisect_right(self._highest, unit.sequence))


class Side:
    def __init__(
        self,
        index: DependencyIndex,
        base: "Side | None",
        loops: Mapping[str, RelationDiff],
        upstream: UpstreamModels,
    ) -> None:
        """`base` is given for the head. `loops` has the differences found so far in tables on a cycle."""
        self._index, self._base, self._loops = index, base, loops
        self._upstream = upstream
        self._side = HEAD if base else BASE
        self._writers: dict[str, list[Unit]] = {}
        self._states: dict[str, list[TableState]] = {}
        self._orders: dict[str, _WriterOrder] = {}
        self._outputs: dict[Unit, list[Output]] = {}
        # The tables that each unedited model has looked at, if all of them were complete.
        self._inputs: dict[Unit, set[str]] = {}
        self._running: set[Unit] = set()
        # For each deployment that is running, the units that have run on a table which was not yet complete.
        self._premature: list[list[Unit]] = []
        self._all_premature: set[Unit] = set()
        # What each applied migration found when it ran.
        self._found_by: dict[tuple[Unit, str], Relation] = {}
        # Set once the edited tables have been evaluated.
        self.stubs: Stubs | None = None
        # Tables that were read before their last writer had run.
        self.looped: set[str] = set()
        # Each output's position in dependency order.
        self.order: dict[Output, int] = {}

    @property
    def tables(self) -> Iterable[str]:
        """Those that have been evaluated."""
        return self._states.keys()

    def state(self, table: str) -> TableState:
        return self._state(table, len(self._writers_of(table)))[0]

    def try_out(self, unit: Unit) -> list[Output]:
        """Runs a unit of the other side on this side's tables."""
        return unit.run(_SideLookup(self, unit))

    def forget_writers(self, table: str) -> None:
        """Has them searched for again. Only for a table that nothing reads."""
        for known in (self._writers, self._states, self._orders):
            known.pop(table, None)

    def _writers_of(self, table: str) -> list[Unit]:
        if table not in self._writers:
            self._writers[table] = self._index.writers(self._side, table)
        return self._writers[table]

    def _visible(self, table: str, unit: Unit) -> int:
        """How many of the table's writers have run when the unit does."""
        writers = self._writers_of(table)
        if table not in self._orders:
            self._orders[table] = _WriterOrder(writers)
        if (place := self._orders[table].place_of(unit)) < len(writers):
            return place
        if table in unit.writes and unit.sequence is None and unit.creates(table):
            return 0
        return len(writers)

    def _state(self, table: str, count: int) -> tuple[TableState, bool]:
        """The table after its first `count` writers. The flag is False if a cycle stopped one of them."""
        states = self._states.get(table) or self._states.setdefault(
            table, [TableState(self._index.stored(self._side, table))]
        )
        while len(states) <= count:
            place = len(states)
            writer = self._writers_of(table)[place - 1]
            if writer in self._running:
                return states[-1], False
            outputs = self._run(writer)
            if len(states) == place:
                states.append(self._after(states[-1], [found for found in outputs if found.table == table]))
        return states[count], True

    def _after(self, state: TableState, outputs: list[Output]) -> TableState:
        for output in outputs:
            relation = output.relation
            if self._base and output.unit.differs and relation.open and output.kinds:
                relation = without_dropped(self._base.state(output.table).relation, relation)
            # A view that is bound again takes the place of the one in its script, unless that one fails.
            own = bound_again(state, output)
            others = tuple(found for found in state.outputs if found not in own) if own else state.outputs
            state = followed_by(TableState(state.relation, others), output, relation, self._index)
            if not output.faults and (failing := [found for found in own if found.faults]):
                state = TableState(state.relation, (*failing, *state.outputs))
        return state

    def _run(self, unit: Unit) -> list[Output]:
        """Runs the unit after its dependencies, without recursion: chains can be thousands of models long."""
        stack = [] if unit in self._outputs else [self._start(unit)]
        while stack:
            current, needs = stack[-1]
            needed = next(
                (found for found in needs if found not in self._outputs and found not in self._running), None
            )
            if needed:
                stack.append(self._start(needed))
                continue
            lookup = _SideLookup(self, current)
            self._outputs[current] = self._as_at_base(current) or self._evaluated(current, lookup)
            for output in self._outputs[current]:
                self.order[output] = len(self.order)
                self.looped |= lookup.read_early & output.reads.keys()
            self._running.remove(current)
            stack.pop()
            if current.deploys:
                self._forget(self._premature.pop())
            elif lookup.is_premature and self._premature:
                self._premature[-1].append(current)
                self._all_premature.add(current)
        return self._outputs[unit]

    def _evaluated(self, unit: Unit, lookup: "_SideLookup") -> list[Output]:
        self._upstream.before_run(unit)
        outputs = self._with_late_calls(unit.run(lookup), lookup, unit)
        if isinstance(unit, ModelUnit | SeedUnit) and not unit.differs and lookup.is_settled:
            self._inputs[unit] = lookup.asked.union(unit.reads)
        return outputs

    def _as_at_base(self, unit: Unit) -> list[Output] | None:
        """An unedited model gives the same outputs from the very same tables."""
        base = self._base
        if base is None or unit not in base._inputs or self._upstream.reads_everything:
            return None
        lookup = _SideLookup(self, unit)
        inputs = (table for table in base._inputs[unit] if not self._is_stubbed(table, unit))
        is_same = all(lookup.relation(table) is lookup.at_base(table) for table in inputs)
        return base._outputs[unit] if is_same and lookup.is_settled else None

    def _with_late_calls(self, outputs: list[Output], lookup: "_SideLookup", unit: Unit) -> list[Output]:
        """A procedure is bound before a call whose arguments read what it writes, and so misses that call."""
        calls = {
            name for name in lookup.read_early if object_kind(name) == "call" and name not in unit.writes
        }
        self.looped |= calls
        if calls.isdisjoint(self._loops):
            return outputs
        return [changed(one, relation=rehashed(one.relation, "loop", rows=True)) for one in outputs]

    def _forget(self, units: list[Unit]) -> None:
        """A deployment may read what depends on its own writes. Those readers run again after it."""
        self._all_premature.difference_update(units)
        for unit in units:
            del self._outputs[unit]
            for table in unit.writes:
                writers = self._writers_of(table)
                if table in self._states and unit in writers:
                    del self._states[table][writers.index(unit) + 1 :]

    def _start(self, unit: Unit) -> tuple[Unit, Iterator[Unit]]:
        self._running.add(unit)
        if unit.deploys:
            self._premature.append([])
        reads = () if unit.is_applied else unit.reads
        tables = (*(table for table in reads if not self._is_stubbed(table, unit)), *unit.writes)
        return unit, (found for table in tables for found in self._pending_writers(table, unit))

    def _is_stubbed(self, table: str, reader: Unit) -> bool:
        """Then it is the same on both sides, and is evaluated only if the reader's SQL comes to it."""
        return self.stubs is not None and self.stubs.stands_for(table, reader)

    def _pending_writers(self, table: str, unit: Unit) -> Sequence[Unit]:
        """The writers that come before the unit and are not yet in the table's state."""
        done = len(self._states[table]) - 1 if table in self._states else 0
        return self._writers_of(table)[done : self._visible(table, unit)]


def _starts_afresh(unit: Unit, table: str) -> bool:
    return table in unit.writes and table not in unit.reads and unit.creates(table)


class _SideLookup:
    """The `TableLookup` of one unit on one side."""

    def __init__(self, side: Side, unit: Unit) -> None:
        self._side, self._unit = side, unit
        self._base = _SideLookup(side._base, unit) if side._base else None
        self.read_early: set[str] = set()
        self.is_premature = False
        self.asked: set[str] = set()

    @property
    def is_settled(self) -> bool:
        """Whether each table that it gave was as all of its writers leave it."""
        return not (self.read_early or self.is_premature)

    def relation(self, table: str) -> Relation:
        side, unit = self._side, self._unit
        self.asked.add(table)
        if side.stubs and (stub := side.stubs.find(table, unit)):
            return stub
        if not unit.is_applied or table in unit.writes:
            return self._now(table)
        if self._base:
            return self._base.relation(table)
        if (unit, table) not in side._found_by:
            side._found_by[unit, table] = self._now(table)
        return side._found_by[unit, table]

    def for_template(self, table: str) -> Relation:
        self.asked.add(table)
        relation = self._now(table)
        if self._side.stubs:
            self._side.stubs.note_question(table, self._unit)
        return relation

    def _now(self, table: str) -> Relation:
        side, unit = self._side, self._unit
        count = side._visible(table, unit)
        state, whole = side._state(table, count)
        earlier = side._writers_of(table)[:count] if side._all_premature else ()
        self.is_premature |= not (whole and side._all_premature.isdisjoint(earlier))
        needs_a_table = not isinstance(unit, ModelUnit) and (
            unit.sequence is None or table not in unit.writes
        )
        if needs_a_table and state.is_ephemeral and self._was_built(table):
            return gone(table)
        if unit.sequence is not None or (whole and count == len(side._writers_of(table))):
            return state.relation
        if isinstance(unit, ScriptUnit) and not count and _starts_afresh(unit, table):
            return state.relation  # It only asks whether the table exists.
        self.read_early.add(table)
        loop = side._loops.get(table)
        if loop is None or state.relation.gone:
            return state.relation
        relation = rehashed(state.relation, "loop", loop.changed, rows=loop.rows)
        return relation if table in unit.writes else relation.lacking(loop.removed)

    def _was_built(self, table: str) -> bool:
        base_state = self.base_state(table)
        return bool(base_state and base_state.outputs and not base_state.is_ephemeral)

    def at_base(self, table: str) -> Relation:
        return (self._base or self).relation(table)

    def diff(self, table: str) -> RelationDiff:
        if self._base is None or self._side._is_stubbed(table, self._unit):
            return RelationDiff()
        return compare(self._base.relation(table), self.relation(table))

    def base_state(self, table: str) -> TableState | None:
        return self._side._base.state(table) if self._side._base else None

    def is_only_documented(self, table: str, column: str) -> bool:
        seen: set[str] = set()
        while table not in seen:
            seen.add(table)
            relation = self.relation(table)
            if not (found := by_name(relation).get(column)) or not relation.open:
                return False
            if not self._side._writers_of(table):
                return table in self._side._index.repository.documented
            starred = {(part.table, column) for part in relation.unlisted}
            table = next((s.table for s in found.sources if (s.table, s.column) in starred), table)
        return False
