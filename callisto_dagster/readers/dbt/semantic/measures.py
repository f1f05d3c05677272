"""Writes a measure as one SELECT, with the joins along entities that its filters and groups need.

Where MetricFlow writes much SQL for a setting, this has a function with the setting's name.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from callisto_dagster.model.code import FieldUse
from callisto_dagster.readers.dbt.checks.queries import NAME, is_parsable, quoted
from callisto_dagster.readers.dbt.project.graph import called
from callisto_dagster.readers.dbt.semantic.layer import GRAINS, SemanticLayer
from callisto_dagster.readers.dbt.semantic.records import Measure, SemanticElement, SemanticModel
from callisto_dagster.readers.dbt.semantic.references import LoweringError, SemanticReference, filter_sql
from callisto_dagster.readers.sandbox.dbt_objects import relation_sql
from callisto_dagster.readers.sandbox.messages import Name

METRIC_TIME = SemanticReference(("metric_time",))
_AGGREGATES = {
    "sum": "sum({})", "min": "min({})", "max": "max({})", "average": "avg({})", "median": "median({})",
    "count": "count({})", "count_distinct": "count(distinct {})",
    "sum_boolean": "sum(case when {} then 1 else 0 end)",
}  # fmt: skip
_MAX_MEASURES = 500

# Each column to group by, by the name that it gets.
Groups = dict[str, SemanticReference]


def literal(value: str) -> str:
    return "'" + re.sub(r"['\\]", "", value) + "'"


@dataclass
class _Source:
    """A measure's table, and the joins that its filters and groups need."""

    model: SemanticModel
    time_dimension: str = ""
    joins: dict[str, str] = field(default_factory=dict)


class MeasureLowering(ABC):
    """Lowers one field, and collects what that uses."""

    def __init__(self, layer: SemanticLayer) -> None:
        self._layer, self._project = layer, layer.graph.project
        self.tables: dict[str, None] = {}
        self.uses: dict[FieldUse, None] = {}
        self.granularities: list[str] = []  # of the time dimensions that it reads
        self.texts: list[str] = []  # the expressions, filters and settings that it has met
        self._stack: list[str] = []
        self._measures = 0

    def table(self, model: SemanticModel) -> str:
        project, key = self._project, model.key
        name = self._layer.graph.last_relation(key)
        if name is None and self._layer.graph.is_gone(key):
            raise LoweringError(f"its `ref` names `{called(key)}`, which does not exist or is disabled")
        name = name or Name(None, key.split(":")[1] or project.target.values["schema"], called(key))
        self.tables[name.spelled(project.dialect)] = None
        return relation_sql(name, project.dialect)

    def expression(self, expr: str) -> str:
        """A plain name that does not parse is a reserved word."""
        self.texts.append(expr)
        is_reserved = NAME.fullmatch(expr) and not is_parsable(expr, self._project.dialect)
        return quoted(expr.lower(), self._project.dialect) if is_reserved else expr

    def _use(self, consumer: str, name: str = "", *, is_shown: bool = True) -> None:
        if len(self._stack) < 2:
            self.uses[FieldUse(consumer, name, is_shown)] = None

    def _element(self, model: SemanticModel, element: SemanticElement) -> str:
        self._use(f"semantic model {model.name}", element.name, is_shown=False)
        self.granularities += filter(None, [element.granularity])
        sql = self.expression(element.expr)
        return sql if NAME.fullmatch(sql) else f"({sql})"

    def measure(
        self, model: SemanticModel, measure: Measure, groups: Groups, filters: Sequence[str], label: str
    ) -> str:
        self._measures += 1
        if self._measures > _MAX_MEASURES:
            raise LoweringError(f"it is made of more than {_MAX_MEASURES} measures", is_refused=False)
        source, table = _Source(model, measure.time_dimension), self.table(model)
        value = self._aggregate(measure)
        self.texts += filters
        keys = [f"{self._column(source, reference)} as {name}" for name, reference in groups.items()]
        tests = [filter_sql(text, lambda reference: self._column(source, reference)) for text in filters]
        if measure.non_additive:
            dimension, choice, *entities = measure.non_additive
            columns = [self._column(source, SemanticReference((name,))) for name in (dimension, *entities)]
            tests.append(f"non_additive_dimension({literal(choice)}, {', '.join(columns)})")
        clauses = [f"select {', '.join([*keys, f'{value} as {label}'])}", f"from {table}"]
        clauses += [source.joins[name] for name in sorted(source.joins)]
        clauses += [f"where {' and '.join(tests)}"] if tests else []
        clauses += [f"group by {', '.join(str(at + 1) for at in range(len(keys)))}"] if keys else []
        return "\n".join(clauses)

    def _aggregate(self, measure: Measure) -> str:
        expr = self.expression(measure.expr)
        self.texts.append(f"{measure.agg} {measure.percentile} {measure.is_discrete} {measure.non_additive}")
        if measure.agg == "percentile":
            fraction = f"{measure.percentile:g}"
            if measure.is_approximate:
                return f"approx_percentile({expr}, {fraction}){' + 0' * measure.is_discrete}"
            function = "percentile_disc" if measure.is_discrete else "percentile_cont"
            return f"{function}({fraction}) within group (order by {expr})"
        if measure.agg not in _AGGREGATES:
            raise LoweringError(f"the measure `{measure.name}` has no `agg` that dbt knows")
        return _AGGREGATES[measure.agg].format(expr)

    def _column(self, source: _Source, reference: SemanticReference) -> str:
        if reference.group_by is not None:
            return self._metric_in_filter(source, reference)
        *links, name = reference.parts
        spine = self._layer.spine_with(name) if links else None
        grain = ""
        if spine or (links and name in GRAINS):
            grain, name = name, links.pop()
        if name == "metric_time" and not links:
            sql = self._time(source)
        else:
            sql = self._linked(source, links, name, "__".join([*links, name]))
        if spine:
            custom = self.expression(spine.model.dimensions[grain].expr)
            sql = f"time_granularity({sql}, (select {custom} from {self.table(spine.model)}))"
        elif grain:
            sql = f"time_granularity({sql}, {literal(grain)})"
        return f"date_part_of({sql}, {literal(reference.date_part)})" if reference.date_part else sql

    def _time(self, source: _Source) -> str:
        if not source.time_dimension:
            return "cast(null as date)"
        if element := source.model.dimensions.get(source.time_dimension):
            return self._element(source.model, element)
        self._use(f"semantic model {source.model.name}", source.time_dimension, is_shown=False)
        raise LoweringError(f"its `agg_time_dimension` is `{source.time_dimension}`, which is not defined")

    def _linked(self, source: _Source, links: list[str], name: str, written: str) -> str:
        """A dimension or an entity, of the source's own model or of one that its entities lead to."""
        path = self._path(source.model, links, name)
        if path is None:
            for model in (source.model, *self._layer.with_key.get(links[-1] if links else "", ())):
                self._use(f"semantic model {model.name}", name, is_shown=False)
            raise LoweringError(f"it names `{written}`, which `{source.model.name}` cannot reach")
        return self._along(source, path, links, name)

    def _path(self, model: SemanticModel, links: list[str], name: str) -> list[SemanticModel] | None:
        """The models to join, one for each link. The last link may be the last model's own entity."""
        is_own = not links or (len(links) == 1 and links[0] in (*model.entities, model.primary_entity))
        if is_own and (name in model.dimensions or name in model.entities):
            is_foreign = (
                bool(links) and links[0] in model.entities and model.entities[links[0]].type == "foreign"
            )
            if not is_foreign:
                return []
        if not links or len(links) > 3 or links[0] not in model.entities:
            return None
        for other in self._layer.with_key.get(links[0], ()):
            if other is not model and (rest := self._path(other, links[1:], name)) is not None:
                return [other, *rest]
        return None

    def _along(self, source: _Source, path: list[SemanticModel], links: list[str], name: str) -> str:
        model = source.model
        if not path:
            return self._element(model, model.dimensions.get(name) or model.entities[name])
        other, link, alias = _Source(path[0]), links[0], "__".join([*links, name])
        if alias not in source.joins:
            value = self._along(other, path[1:], links[1:], name)
            key = self._element(other.model, other.model.entities[link])
            bounds = [
                self._element(other.model, one) for one in other.model.dimensions.values() if one.validity
            ]
            key = f"validity_params({', '.join([key, *bounds])})" if bounds else key
            rows = f"select {key} as {alias}__key, {value} as {alias} from {self.table(other.model)}"
            own = self._element(model, model.entities[link])
            inner = " ".join([rows, *other.joins.values()])
            source.joins[alias] = f"left join ({inner}) as {alias}__rows on {own} = {alias}__key"
        return alias

    def _metric_in_filter(self, source: _Source, reference: SemanticReference) -> str:
        if not reference.group_by:
            raise LoweringError(f"its filter uses the metric `{reference.column}` with no `group_by`")
        by, alias = (
            SemanticReference.named(reference.group_by[0]),
            f"{reference.group_by[0]}__{reference.column}",
        )
        values = self.metric(reference.column, {f"{alias}__key": by}, (), alias)
        own = self._column(source, SemanticReference(by.parts[-1:]))
        source.joins[alias] = f"left join ({values}) as {alias}__rows on {own} = {alias}__key"
        return alias

    @abstractmethod
    def metric(self, name: str, groups: Groups, filters: Sequence[str], label: str) -> str:
        """A filter can use a metric."""
