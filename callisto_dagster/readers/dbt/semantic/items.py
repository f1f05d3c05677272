"""Makes a consumer of each semantic model, metric and saved query, and a model of each export."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from callisto_dagster.model.code import (
    STAND_IN,
    Consumer,
    ConsumerField,
    ConsumerSql,
    Definition,
    FieldUse,
    Rendering,
    Skipped,
    Unreadable,
    Variant,
)
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.graph import ConsumerKind
from callisto_dagster.readers.dbt.semantic.layer import CHECK_METRICS, SemanticLayer
from callisto_dagster.readers.dbt.semantic.lowering import MetricLowering, joined
from callisto_dagster.readers.dbt.semantic.measures import METRIC_TIME, Groups
from callisto_dagster.readers.dbt.semantic.records import (
    Export,
    Measure,
    Metric,
    SavedQuery,
    SemanticElement,
    SemanticModel,
    YamlPlace,
)
from callisto_dagster.readers.dbt.semantic.references import LoweringError, SemanticReference, parse_reference
from callisto_dagster.readers.dbt.settings.names import PROSE
from callisto_dagster.readers.dbt.settings.node_settings import plain
from callisto_dagster.readers.part import Item, prerendered
from callisto_dagster.readers.sandbox.messages import PROVIDE_PACKAGE, Name
from callisto_dagster.readers.yaml_file import listed

# Gives the dialect, the defaults and the owners for an entry, with an id made of a kind and a name.
Define = Callable[[str, str, YamlPlace], Definition]
_METRIC_CALL = re.compile(r"""\bmetric\(\s*+(?:['"]\w++['"]\s*+,\s*+)?['"](\w++)""")
_BY_TIME: Groups = {"metric_time": METRIC_TIME}
# No column has this name, so that no expression mistakes it for one.
_VALUE = f"{STAND_IN}metric"
# A field, and the tables that it reads.
_Lowered = tuple[ConsumerField, list[str]]


class SemanticItems:
    def __init__(self, layer: SemanticLayer, define: Define) -> None:
        self._layer, self._project, self._define = layer, layer.graph.project, define

    def items(self) -> Iterator[Item]:
        layer = self._layer
        for metric in layer.metrics.values():
            if metric.type == "simple" and metric.inputs and not metric.model:
                self._project.metric_of_measure.setdefault(metric.inputs[0].name, metric.name)
            build = partial(_metric, metric)
            field = self._field("", metric.place, metric.place.entry.line, build, metric.settings)
            yield self._consumer("metric", metric.name, metric.place, [field])
        for model in layer.models:
            yield self._consumer("semantic_model", model.name, model.place, list(self._fields(model)))
        for spine in (one.model for one in layer.spines if "time_spine" in one.model.place.entry):
            yield self._consumer(
                "semantic_model", spine.name, spine.place, list(self._fields(spine)), "time spine"
            )
        for query in layer.saved_queries:
            line = query.place.entry.line
            fields = [
                self._field(name, query.place, line, partial(_saved_query, query, [name]), query.limit)
                for name in query.metrics or [""]
            ]
            yield self._consumer("saved_query", query.name, query.place, fields)
            yield from (self._export(query, export) for export in query.exports)

    def _fields(self, model: SemanticModel) -> Iterator[_Lowered]:
        elements = {**model.entities, **model.dimensions}
        for role in (model.entities, model.dimensions):
            for name, one in role.items():
                settings = repr((one.type, one.granularity, one.validity, model.primary_entity))
                label = name if elements[name] is one else f"{name} (entity)"
                yield self._field(label, model.place, one.line, partial(_element, model, one), settings)
        for name, measure in (self._former_measures(model) | model.measures).items():
            label = f"{name} (measure)" if name in elements else name
            yield self._field(label, model.place, measure.line, partial(_measure, model, measure))

    def _former_measures(self, model: SemanticModel) -> dict[str, Measure]:
        """A move to the latest spelling makes each measure a simple metric, which does not remove it."""
        before = self._project.base.metric_of_measure if self._project.base else {}
        metrics = {measure: self._layer.metrics.get(name) for measure, name in before.items()}
        return {
            measure: model.measures[one.name]
            for measure, one in metrics.items()
            if one and one.model is model
        }

    def _field(
        self,
        name: str,
        place: YamlPlace,
        line: int,
        build: Callable[[MetricLowering], str],
        settings: str = "",
    ) -> _Lowered:
        lowering = MetricLowering(self._layer)
        field = ConsumerField(name=name, file=place.file, line=line)
        try:
            field = replace(field, sql=build(lowering))
        except LoweringError as error:
            is_certain = error.is_refused and self._layer.graph.is_complete
            remedy = "Restore it, or change the reference." if error.is_refused else CHECK_METRICS
            why = Unreadable(place.file, error.reason, remedy, line)
            field = replace(
                field,
                sql="\n".join([*lowering.tables, *lowering.texts, repr(plain(place.entry, PROSE))]),
                broken=why if error.is_refused else None,
                unreadable=None if error.is_refused else why,
                guess=None if is_certain else replace(why, remedy=PROVIDE_PACKAGE),
            )
        settings = " ".join([settings, *sorted(set(lowering.granularities))])
        return replace(field, uses=tuple(lowering.uses), settings=settings), list(lowering.tables)

    def _consumer(
        self, kind: ConsumerKind, name: str, place: YamlPlace, lowered: Sequence[_Lowered], called: str = ""
    ) -> Item:
        called = called or kind.replace("_", " ")
        fields = tuple(field for field, _ in lowered)
        definition = replace(
            self._define(called.replace(" ", "_"), name, place),
            kind="consumer",
            name=f"{called} {name}",
            fingerprint=repr_digest([_logic(field) for field in fields]),
            depends_on=tuple(dict.fromkeys(table for _, tables in lowered for table in tables)),
            consumer=Consumer(tool="dbt", kind=kind),
            skipped=tuple(_unknown_settings(name, place)),
        )
        return Item(definition, prerendered(Rendering(consumer=ConsumerSql(fields))))

    def _export(self, query: SavedQuery, export: Export) -> Item:
        project, target = self._project, self._project.target.values
        build = partial(_saved_query, query, query.metrics)
        field, tables = self._field("", query.place, export.line, build, query.limit)
        parts = export.database or target["database"], export.schema or target["schema"], export.alias
        table = Name(*parts, project.scope.quoted).spelled(project.dialect)
        definition = replace(
            self._define("export", table, query.place),
            kind="model",
            name=export.alias,
            line=export.line,
            target=table,
            materialization="view" if export.is_view else "table",
            fingerprint=repr_digest(_logic(field)),
            depends_on=tuple(tables),
        )
        rendering = Rendering(
            (Variant("full", field.sql, (export.line,)),),
            rules={"the limit of its query, or the granularity of its times, changes": field.settings},
        )
        if field.broken or field.unreadable:
            why = field.guess or field.broken
            is_broken = field.broken and not field.guess
            rendering = Rendering(broken=why) if is_broken else Rendering(unreadable=field.unreadable or why)
        return Item(definition, prerendered(rendering))


def metrics_in(depends_on: object) -> list[str]:
    """The consumers that an exposure's `metric('name')` calls stand for."""
    return [f"metric {name.lower()}" for name in _METRIC_CALL.findall(" ".join(map(str, listed(depends_on))))]


def _logic(field: ConsumerField) -> object:
    why = field.broken or field.unreadable
    return field.name, field.file, field.sql, field.settings, why and why.reason


def _unknown_settings(name: str, place: YamlPlace) -> Iterator[Skipped]:
    for key, value, line in place.unknown:
        what, digest = f"the setting `{key}` of `{name}`", repr_digest(key, plain(value))
        yield Skipped(what=what, digest=digest, file=place.file, line=line, remedy=CHECK_METRICS)


def _element(model: SemanticModel, element: SemanticElement, lowering: MetricLowering) -> str:
    return f"select {lowering.expression(element.expr)} as {_VALUE} from {lowering.table(model)}"


def _measure(model: SemanticModel, measure: Measure, lowering: MetricLowering) -> str:
    return lowering.measure(model, measure, _BY_TIME, (), _VALUE)


def _metric(metric: Metric, lowering: MetricLowering) -> str:
    return lowering.metric(metric.name, _BY_TIME, (), _VALUE)


def _saved_query(query: SavedQuery, metrics: Sequence[str], lowering: MetricLowering) -> str:
    references = map(_with_granularity, map(parse_reference, query.group_by))
    groups = {reference.column: reference for reference in references}
    if not any(metrics):
        raise LoweringError("it queries no metric, so its tables are not known", is_refused=False)
    parts = [lowering.metric(name, groups, query.filters, name) for name in sorted(metrics)]
    lowering.uses = dict.fromkeys([*(FieldUse(f"metric {name}", "") for name in metrics), *lowering.uses])
    return joined(parts, groups, metrics)


def _with_granularity(reference: SemanticReference) -> SemanticReference:
    """MetricFlow takes `metric_time` by the day, and names its column so."""
    return SemanticReference(("metric_time", "day")) if reference == METRIC_TIME else reference
