"""What following a change has found."""

from dataclasses import dataclass, field

from callisto_dagster.impact.propagate.side import Side
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.impact.units.unit import Unit


@dataclass
class Propagation:
    base: Side
    head: Side
    # Every table that was compared.
    pairs: dict[str, TablePair] = field(default_factory=dict)
    # The units that may read a table that differs.
    reached: set[Unit] = field(default_factory=set)
    # The tables that cannot be built; then, for each that differs or fails, the tables built from it.
    failed: set[str] = field(default_factory=set)
    children: dict[str, list[str]] = field(default_factory=dict)

    @property
    def has_stubs(self) -> bool:
        return bool(self.head.stubs and self.head.stubs.stubbed)
