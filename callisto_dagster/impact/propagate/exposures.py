"""Makes a unit of each dbt exposure that reads a table which the change reaches."""

from collections.abc import Callable, Iterable, Iterator

from callisto_dagster.impact.propagate.catalog_reader import CatalogReader
from callisto_dagster.impact.propagate.names import Names
from callisto_dagster.impact.units.jobs import ExposureUnit
from callisto_dagster.impact.units.unit import Unit
from callisto_dagster.model.code import Definition, Exposure
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.spelling import last_part
from callisto_dagster.readers.part import grouped
from callisto_dagster.readers.reader import Change


class Exposures:
    def __init__(
        self, change: Change, names: Names, catalog: CatalogReader, is_new: Callable[[str], bool]
    ) -> None:
        self._names, self._catalog, self._is_new = names, catalog, is_new
        self.declared_names = {one.name for side in (change.base, change.head) for one in side.exposures}
        self._change = change
        self._units: dict[str, ExposureUnit] = {}
        definitions = (one for side in (change.base, change.head) for one in side.definitions.values())
        named = {name for one in change.head.exposures for name in one.depends_on}
        self._metrics = {
            one.name: names.consumer(one) for one in definitions if one.consumer and one.name in named
        }
        self._by_input = grouped(
            (word, one) for one in change.head.exposures for word in set(map(last_part, one.depends_on))
        )

    def writers(self, table: str) -> list[Unit]:
        """An exposure is reported as a dataset of its own, which its unit writes."""
        return [self._units[table]] if table in self._units else []

    def readers(self, table: str) -> list[Unit]:
        spellings = map(last_part, self._names.spellings(table) or [self._names.name(table)])
        units = (self._unit(found) for word in spellings for found in self._by_input.get(word, ()))
        return [unit for unit in units if table in unit.reads]

    def gained_reads(self) -> Iterator[tuple[ExposureUnit, str]]:
        """Each exposure with each table that it reads only at the head."""
        before = {one.id: one.depends_on for one in self._change.base.exposures}
        for exposure in self._change.head.exposures:
            gained = [name for name in exposure.depends_on if name not in before.get(exposure.id, ())]
            yield from ((self._unit(exposure), table) for table in self._tables(exposure, gained))

    def _tables(self, exposure: Exposure, names: Iterable[str]) -> Iterator[str]:
        reader = Definition(
            id=exposure.id, kind="test", name=exposure.name, file=exposure.file, fingerprint="", dialect=""
        )
        return (self._metrics.get(name) or self._names.read(name, reader) for name in names)

    def _unit(self, exposure: Exposure) -> ExposureUnit:
        same = (d for d in self._catalog.dataset_names.ending_in(exposure.name) if self._catalog.consumer(d))
        table = self._names.key(next(same, Dataset("dbt", exposure.name)))
        if table not in self._units:
            reads = self._tables(exposure, exposure.depends_on)
            # A model that the change adds has no earlier data for the exposure's figures to differ from.
            self._units[table] = ExposureUnit(exposure, table, tuple(t for t in reads if not self._is_new(t)))
        return self._units[table]
