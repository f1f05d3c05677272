"""Tells the models that a change reaches from those that only feed them, which need less binding.

Of the latter a report uses only the table: its names, types and keys, and which fingerprints are equal.
A check adds only faults. An incremental run adds faults too, and can only tell apart what the full build
makes alike: two columns of the table, or the rows of two tables. So both are left unbound until the model
turns out to be compared itself, or to be alike in one of those ways.
"""

from collections.abc import Container, Iterable

from callisto_dagster.impact.units.models import ModelUnit
from callisto_dagster.impact.units.unit import Output, Unit
from callisto_dagster.readers.part import grouped


class UpstreamModels:
    def __init__(self, reads_everything: bool) -> None:
        self.reads_everything = reads_everything
        # The tables that are compared, and those built from them.
        self.reached: set[str] = set()
        self._seen: set[Unit] = set()

    def before_run(self, unit: Unit) -> None:
        """What it reads has run by now. The first side to run a model decides for both."""
        is_reached = unit.differs or not self.reached.isdisjoint((*unit.reads, *unit.writes))
        if is_reached:
            self.reached.update(unit.writes)
        if isinstance(unit, ModelUnit) and unit not in self._seen:
            self._seen.add(unit)
            unit.is_only_upstream = not (is_reached or self.reads_everything)

    def complete(self, outputs: Iterable[Output], compared: Container[str]) -> bool:
        """Has the models bound in full that need it after all. True if there are any."""
        units = [(output, unit) for output in outputs if isinstance(unit := output.unit, ModelUnit)]
        alike = grouped((output.full_build_rows, output.table) for output, _ in units)
        alike.pop("", None)
        twins = {table for tables in alike.values() if len(set(tables)) > 1 for table in tables}
        due = [
            unit
            for output, unit in units
            if output.is_partial and (output.table in compared or output.table in twins)
        ]
        for unit in due:
            unit.is_only_upstream = False
        return bool(due)
