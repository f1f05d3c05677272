"""Writes a metric of any type as one SELECT over the queries of its measures."""

import re
from collections.abc import Sequence

from callisto_dagster.readers.dbt.semantic.measures import METRIC_TIME, Groups, MeasureLowering, literal
from callisto_dagster.readers.dbt.semantic.records import Metric, MetricInput, SemanticModel
from callisto_dagster.readers.dbt.semantic.references import LoweringError, SemanticReference

_INPUT_COUNTS = {"simple": 1, "cumulative": 1, "ratio": 2, "conversion": 2}
_MAX_DEPTH = 30


class MetricLowering(MeasureLowering):
    def metric(self, name: str, groups: Groups, filters: Sequence[str], label: str) -> str:
        """Its value as `label`, after a column for each group."""
        if self._stack:
            self._use(f"metric {name}")
        metric = self._layer.metrics.get(name)
        if metric is None:
            raise LoweringError(f"it uses the metric `{name}`, which does not exist or is disabled")
        if name in self._stack or name in self._layer.namesakes:
            raise LoweringError(
                f"the metric `{name}` {'uses itself' if name in self._stack else 'is defined twice'}"
            )
        if len(self._stack) > _MAX_DEPTH:
            raise LoweringError(f"its metrics are nested more than {_MAX_DEPTH} deep", is_refused=False)
        if len(metric.inputs) != _INPUT_COUNTS.get(metric.type, len(metric.inputs)) or not metric.inputs:
            raise LoweringError(f"the metric `{name}` lacks an input that its type needs", is_refused=False)
        self.texts += [metric.type, metric.parameters, repr(metric.inputs), *metric.filters]
        self._stack.append(name)
        sql = self._of_type(metric, groups, (*filters, *metric.filters), label)
        self._stack.pop()
        return sql

    def _of_type(self, metric: Metric, groups: Groups, filters: Sequence[str], label: str) -> str:
        first, parameters = metric.inputs[0], literal(metric.parameters)
        if metric.type == "simple":
            return self._input(metric, first, groups, filters, label)
        if metric.type == "cumulative":
            inner = self._input(
                metric, first, {"metric_time": METRIC_TIME, **groups}, filters, _label(first.name)
            )
            value = f"cumulative({_label(first.name)}, metric_time, {parameters})"
            return self._on_spine(joined([inner], groups, [f"{value} as {label}"]))
        if metric.type == "ratio":
            sides = zip(metric.inputs, ("numerator", "denominator"), strict=True)
            parts = [self._input(metric, one, groups, filters, side) for one, side in sides]
            return joined(parts, groups, [f"numerator / nullif(denominator, 0) as {label}"])
        if metric.type == "conversion":
            parts = []
            for at, side in enumerate(("base_events", "conversions")):
                shared = {
                    f"shared_{n}": SemanticReference.named(pair[at]) for n, pair in enumerate(metric.shared)
                }
                keys = {"metric_time": METRIC_TIME, **shared, **groups}
                parts.append(self._input(metric, metric.inputs[at], keys, filters, side))
            value = f"conversion(base_events, conversions, {parameters}) as {label}"
            return joined(parts, groups, [value], list(keys))
        if metric.type != "derived":
            raise LoweringError(f"the metric `{metric.name}` has no `type` that dbt knows", is_refused=False)
        inputs = sorted(metric.inputs, key=lambda one: (one.name, one.offset, one.filters))
        parts = [self._input(metric, one, groups, filters, _label(one.alias or one.name)) for one in inputs]
        return joined(parts, groups, [f"{self.expression(metric.expr)} as {label}"])

    def _input(
        self, metric: Metric, given: MetricInput, groups: Groups, filters: Sequence[str], label: str
    ) -> str:
        needs_spine = bool(given.offset) or given.joins_time_spine
        keys = {"metric_time": METRIC_TIME, **groups} if needs_spine else groups
        filters = (*filters, *given.filters)
        if given.is_measure:
            model = metric.model or self._model_with(given.name)
            self._use(f"semantic model {model.name}", given.name)
            sql = self.measure(model, model.measures[given.name], keys, filters, label)
        else:
            sql = self.metric(given.name, keys, filters, label)
        value = f"offset_window({label}, metric_time, {literal(given.offset)})" if given.offset else label
        value = f"coalesce({value}, {given.fills_nulls_with})" if given.fills_nulls_with else value
        sql = joined([sql], groups, [f"{value} as {label}"]) if needs_spine or value != label else sql
        return self._on_spine(sql) if needs_spine else sql

    def _model_with(self, measure: str) -> SemanticModel:
        models = self._layer.with_measure.get(measure, [])
        if len(models) == 1:
            return models[0]
        for model in self._layer.models:
            self._use(f"semantic model {model.name}", measure)
        fate = "two semantic models define" if models else "no semantic model defines"
        raise LoweringError(f"it uses the measure `{measure}`, which {fate}")

    def _on_spine(self, sql: str) -> str:
        spine = self._layer.spine()
        days = (
            f"(select {self.expression(spine.standard.expr)} from {self.table(spine.model)})"
            if spine
            else "null"
        )
        return f"{sql}\nwhere metric_time in ({days})"


def _label(name: str) -> str:
    return re.sub(r"\W", "_", name)


def joined(parts: Sequence[str], groups: Groups, values: Sequence[str], keys: Sequence[str] = ()) -> str:
    """Selects the groups and some values from queries that share `keys`, which are by default the groups."""
    on = ", ".join(keys or groups)
    tables = [f"({sql}) as part_{at}" for at, sql in enumerate(parts)]
    joins = (f"full join {table} using ({on})" if on else f"cross join {table}" for table in tables[1:])
    return "\n".join([f"select {', '.join([*groups, *values])}", f"from {tables[0]}", *joins])
