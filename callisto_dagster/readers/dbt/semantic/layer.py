"""All that a project and its packages define of the semantic layer, by name."""

from collections.abc import Iterator
from dataclasses import dataclass

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.readers.dbt.project.graph import RefGraph
from callisto_dagster.readers.dbt.project.locations import entry_config, is_enabled
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.project import is_template
from callisto_dagster.readers.dbt.semantic.entries import EntryReader
from callisto_dagster.readers.dbt.semantic.records import (
    Metric,
    SavedQuery,
    SemanticElement,
    SemanticModel,
    YamlPlace,
)
from callisto_dagster.readers.dbt.settings import names
from callisto_dagster.readers.dbt.settings.node_settings import plain
from callisto_dagster.readers.dbt.templates.usage import keys_in
from callisto_dagster.readers.part import grouped
from callisto_dagster.readers.sandbox.messages import ref_key
from callisto_dagster.readers.yaml_file import Entry, entries, entry

CHECK_METRICS = "Check the metrics that it defines yourself."
_SPINE = "metricflow_time_spine"
GRAINS = (
    "nanosecond", "microsecond", "millisecond", "second", "minute", "hour", "day", "week", "month", "quarter",
    "year",
)  # fmt: skip


@dataclass(frozen=True)
class TimeSpine:
    """A model with a row for each day or the like. Its dimensions are its granularities."""

    model: SemanticModel
    standard: SemanticElement


class SemanticLayer:
    def __init__(self, graph: RefGraph) -> None:
        self.graph, self._project = graph, graph.project
        self.models: list[SemanticModel] = []
        self.saved_queries: list[SavedQuery] = []
        self.spines: list[TimeSpine] = []
        # The entries that are not lowered, so that an edit to one is unread.
        self.skipped: list[Skipped] = []
        made, defined = list(self._read_legacy_models()), list(self._read_embedded_models())
        for reader, place in self._entries("metrics"):
            if "model" in place.entry or "calculation_method" in place.entry:  # the dbt_metrics package's
                self._skip("metrics", place)
            else:
                defined.append(reader.metric())
        for reader, place in self._entries("saved_queries"):
            config = entry_config(self._project, place.package, "saved_queries", place.path, place.entry)
            self.saved_queries.append(reader.saved_query(config))
        self.metrics: dict[str, Metric] = {metric.name: metric for metric in (*made, *defined)}
        self.with_measure = grouped((name, model) for model in self.models for name in model.measures)
        self.with_key = grouped(
            (entity.name, model)
            for model in sorted(self.models, key=lambda model: model.name)
            for entity in model.entities.values()
            if entity.type != "foreign"
        )
        self.namesakes = {
            name for name, same in grouped((one.name, one) for one in defined).items() if same[1:]
        }

    def _entries(self, section: str) -> Iterator[tuple[EntryReader, YamlPlace]]:
        for package, path, found in self._project.properties(section):
            place = YamlPlace(package, path, found)
            if self._is_enabled(section, place):
                yield EntryReader(self._project, place), place

    def _is_enabled(self, section: str, place: YamlPlace) -> bool:
        where = self._project, place.package, section, place.path, place.entry
        condition = entry_config(*where).get("enabled")
        if is_template(condition):
            place.unknown.append(("enabled", condition, place.entry.line))
            if not is_enabled(*where):
                self._skip(section, place)
        return is_enabled(*where)

    def _skip(self, section: str, place: YamlPlace) -> None:
        what = f"the entry `{place.entry['name']}` under `{section}`"
        digest = repr_digest(section, plain(place.entry, names.PROSE))
        line = place.entry.line
        self.skipped.append(
            Skipped(what=what, digest=digest, file=place.file, line=line, remedy=CHECK_METRICS)
        )

    def _read_legacy_models(self) -> Iterator[Metric]:
        for reader, place in self._entries("semantic_models"):
            if keys := keys_in(place.entry.get("model")):
                self.models.append(reader.semantic_model(keys[0]))
                yield from reader.measure_metrics()
            else:
                self._skip("semantic_models", place)

    def _read_embedded_models(self) -> Iterator[Metric]:
        names = {_SPINE}
        for package in self._project.packages.values():
            for key in ("semantic_model", "time_spine"):
                names.update(
                    str(one["name"]) for _, _, one in package.properties("models", key) if key in repr(one)
                )
        for node in self.graph.in_use(node for name in names for node in self.graph.resources.named(name)):
            if node.kind != "model" or not node.is_latest:
                continue
            key = ref_key(node.name, node.package.name)
            if node.properties.get("time_spine") or node.name == _SPINE:
                self.spines.append(_spine(node, key))
            written = node.properties.get("semantic_model")
            place = YamlPlace(node.package, node.properties_path, node.properties)
            if is_template(switch := entry(written).get("enabled", written)):
                self._skip("models", place)
            if switch is None or self._project.evaluate(switch, node.package.name) is False:
                continue
            self.models.append(EntryReader(self._project, place).embedded_model(key, node.columns))
            for found in entries(node.properties.get("metrics")):
                own = YamlPlace(node.package, node.properties_path, found)
                if self._is_enabled("metrics", own):
                    yield EntryReader(self._project, own).metric(self.models[-1])

    def spine(self) -> TimeSpine | None:
        """The daily one, if there are several."""
        return min(
            self.spines, key=lambda one: (one.standard.granularity != "day", one.model.name), default=None
        )

    def spine_with(self, granularity: str) -> TimeSpine | None:
        if granularity in GRAINS:
            return None
        return next((one for one in self.spines if granularity in one.model.dimensions), None)


def _spine(node: DbtNode, key: str) -> TimeSpine:
    written = entry(node.properties.get("time_spine"))
    name = str(written.get("standard_granularity_column") or "date_day")
    column = next((one for one in node.columns if one["name"] == name), Entry())
    granularity = str(column.get("granularity") or "day").lower()
    standard = SemanticElement(granularity, name, "time", written.line, granularity)
    custom = [
        SemanticElement(
            str(one["name"]).lower(), str(one.get("column_name") or one["name"]), "time", one.line
        )
        for one in entries(written.get("custom_granularities"))
    ]
    place = YamlPlace(node.package, node.properties_path if written else node.path, node.properties)
    dimensions = {element.name: element for element in (standard, *custom)}
    return TimeSpine(SemanticModel(node.name, place, key, dimensions=dimensions), standard)
