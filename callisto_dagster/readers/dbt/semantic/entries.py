"""Reads the entries of the semantic layer's YAML.

The legacy spelling has measures and `type_params`. The latest has neither, and stands inside `models:`.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.semantic.records import (
    Export,
    Measure,
    Metric,
    MetricInput,
    SavedQuery,
    SemanticElement,
    SemanticModel,
    YamlPlace,
)
from callisto_dagster.readers.dbt.settings import names
from callisto_dagster.readers.dbt.settings.node_settings import is_prose
from callisto_dagster.readers.yaml_file import Entry, entries, entry, listed

_WINDOW = re.compile(r"\A(\d++)\s*([a-z_]+?)s?\Z")
_PAIR = ("base", "conversion")


class EntryReader:
    """Reads one entry, and notes each of its keys that is neither modelled nor harmless."""

    def __init__(self, project: DbtProject, place: YamlPlace) -> None:
        self._project, self._place = project, place

    def semantic_model(self, key: str) -> SemanticModel:
        found = self._checked(self._place.entry, "semantic model")
        model = SemanticModel(_name(found), self._place, key, _name(found, "primary_entity"))
        self._add_elements(model, found)
        time = _name(entry(found.get("defaults")), "agg_time_dimension")
        measures = (
            self._measure(self._checked(one, "measure"), time) for one in entries(found.get("measures"))
        )
        model.measures = {measure.name: measure for measure in measures}
        return model

    def measure_metrics(self) -> Iterator[Metric]:
        """The metrics that `create_metric` makes."""
        for found in entries(self._place.entry.get("measures")):
            if found.get("create_metric") is True:
                place = YamlPlace(self._place.package, self._place.path, found)
                yield Metric(_name(found), place, "simple", (MetricInput(_name(found), True),))

    def embedded_model(self, key: str, columns: list[Entry]) -> SemanticModel:
        found = self._place.entry
        name = _name(entry(found.get("semantic_model"))) or _name(found)
        model = SemanticModel(name, self._place, key, _name(found, "primary_entity"))
        for column in columns:
            for role, elements in (("entity", model.entities), ("dimension", model.dimensions)):
                if written := column.get(role):
                    own = (
                        self._checked(written, "element") if isinstance(written, Entry) else {"type": written}
                    )
                    granularity = own.get("granularity") or column.get("granularity")
                    given = {
                        "name": column["name"],
                        **own,
                        "expr": self._column(column),
                        "granularity": granularity,
                    }
                    element = self._element(given, column.line)
                    elements[element.name] = element
        self._add_elements(model, entry(found.get("derived_semantics")))
        return model

    def _column(self, column: Entry) -> str:
        mark = "`" if self._project.dialect in ("bigquery", "databricks", "spark") else '"'
        return f"{mark}{column['name']}{mark}" if column.get("quote") is True else str(column["name"])

    def _add_elements(self, model: SemanticModel, holder: Entry) -> None:
        for section, elements in (("entities", model.entities), ("dimensions", model.dimensions)):
            for found in entries(holder.get(section)):
                elements[_name(found)] = self._element(self._checked(found, "element"), found.line)

    def _element(self, found: dict[str, Any], line: int) -> SemanticElement:
        given = found | self._checked(entry(found.get("type_params")), "element")
        kind = _name(given, "type")
        granularity = _name(given, "granularity") or _name(given, "time_granularity")
        validity = " ".join(key for key, on in sorted(entry(given.get("validity_params")).items()) if on)
        return SemanticElement(
            _name(given), self._expr(given), kind, line, granularity * (kind == "time"), validity
        )

    def _expr(self, found: dict[str, Any]) -> str:
        """Without `expr`, it reads the column of its own name."""
        written = found["name"] if found.get("expr") is None else found["expr"]
        if "{%" in str(written):
            self._place.unknown.append(("expr", written, self._place.entry.line))
        sql = str(self._project.evaluate(written, self._place.package.name)).strip()
        return sql + "\n" * ("--" in sql)

    def _measure(self, found: Entry, time_dimension: str) -> Measure:
        given = found | self._checked(entry(found.get("agg_params")), "measure")
        window = self._checked(entry(given.get("non_additive_dimension")), "non-additive dimension")
        choice = _name(window, "window_choice") or _name(window, "window_agg") or "min"
        groups = sorted(
            str(one).lower() for one in listed(window.get("window_groupings") or window.get("group_by"))
        )
        percentile = 0.5
        with suppress(TypeError, ValueError):
            percentile = float(given.get("percentile", percentile))
        return Measure(
            _name(given),
            _name(given, "agg"),
            self._expr(given),
            found.line,
            _name(given, "agg_time_dimension") or time_dimension,
            percentile / 100 if percentile > 1 else percentile,
            given.get("use_discrete_percentile") is True or _name(given, "percentile_type") == "discrete",
            given.get("use_approximate_percentile") is True,
            (_name(window), choice, *groups) if window else (),
        )

    def metric(self, model: SemanticModel | None = None) -> Metric:
        """`model` is given for an entry inside `models:`. A simple metric there is one of its measures."""
        found = self._place.entry
        given = Entry(self._checked(found, "metric"))
        for key in ("type_params", "cumulative_type_params", "conversion_type_params"):
            inner = self._checked(entry(given.get(key)), "metric")
            given |= {name: value for name, value in inner.items() if value is not None}
        kind, name = _name(given, "type") or "simple", _name(found)
        inputs = list(self._inputs(kind, given))
        is_measure = model is not None and kind == "simple" and not inputs
        if model and is_measure:
            model.measures[name] = self._measure(found, _name(model.place.entry, "agg_time_dimension"))
            inputs = [self._input({key: given.get(key) for key in names.NULL_FILLING} | {"name": name}, True)]
        return Metric(
            name,
            self._place,
            kind,
            tuple(inputs),
            _filters(given.get("filter")),
            self._expr(given) if kind == "derived" else "",
            _parameters(kind, given),
            _shared(given) if kind == "conversion" else (),
            " ".join([_name(given, "time_granularity"), "hidden" * (given.get("hidden") is True)]).strip(),
            model if is_measure else None,
        )

    def _inputs(self, kind: str, given: Entry) -> Iterator[MetricInput]:
        keys = {
            "ratio": ["numerator", "denominator"],
            "derived": ["metrics", "input_metrics"],
            "conversion": [f"{side}_{what}" for side in _PAIR for what in ("measure", "metric")],
        }.get(kind, ["measure", "input_metric"])
        for key in keys:
            yield from (self._input(one, key.endswith("measure")) for one in listed(given.get(key)))

    def _input(self, written: object, is_measure: bool) -> MetricInput:
        if isinstance(written, Entry):
            self._checked(written, "input")
        given = written if isinstance(written, dict) else {"name": written}
        filling = given.get("fill_nulls_with")
        return MetricInput(
            _name(given),
            is_measure,
            _filters(given.get("filter")),
            _name(given, "alias"),
            _window(given, "offset_window") or _name(given, "offset_to_grain"),
            "" if filling is None else str(filling),
            given.get("join_to_timespine") is True,
        )

    def saved_query(self, config: dict[str, Any]) -> SavedQuery:
        """`config` is the query's own over that of its folders."""
        found = self._checked(self._place.entry, "saved query")
        given = self._checked(entry(found.get("query_params")), "query")
        order = ["".join(str(one).lower().replace('"', "'").split()) for one in listed(given.get("order_by"))]
        return SavedQuery(
            _name(found),
            self._place,
            tuple(dict.fromkeys(str(one).lower() for one in listed(given.get("metrics")))),
            tuple(map(str, listed(given.get("group_by")))),
            _filters(given.get("where")),
            "" if given.get("limit") is None else " ".join([str(given["limit"]), *order]),
            tuple(
                self._export(self._checked(one, "export"), config) for one in entries(found.get("exports"))
            ),
        )

    def _export(self, found: Entry, config: dict[str, Any]) -> Export:
        given = self._project.evaluate(config | entry(found.get("config")), self._place.package.name)
        return Export(
            str(given.get("alias") or found["name"]),
            str(given.get("schema") or given.get("schema_name") or ""),
            str(given.get("database") or ""),
            given.get("export_as") == "view",
            found.line,
        )

    def _checked(self, found: Entry, kind: str) -> Entry:
        config = entry(found.get("config"))
        for holder, known in ((found, names.SEMANTIC_KEYS[kind]), (config, names.SEMANTIC_CONFIG)):
            keys = (key for key in holder if not (key in known or key in ("name", "config") or is_prose(key)))
            self._place.unknown.extend((key, holder[key], holder.line) for key in keys)
        return found


def _name(found: dict[str, Any], key: str = "name") -> str:
    return "" if found.get(key) is None else str(found[key]).strip().lower()


def _filters(written: object) -> tuple[str, ...]:
    return tuple(text for one in listed(written) if (text := str(one).strip()))


def _window(given: dict[str, Any], key: str) -> str:
    return _WINDOW.sub(r"\1 \2", _name(given, key))


def _parameters(kind: str, given: Entry) -> str:
    window = _window(given, "window")
    if kind == "conversion":
        return f"{window} {_name(given, 'calculation') or 'conversion_rate'}"
    return f"{window} {_name(given, 'grain_to_date')} {_name(given, 'period_agg') or 'first'}"


def _shared(given: Entry) -> tuple[tuple[str, str], ...]:
    properties = map(entry, listed(given.get("constant_properties")))
    pairs = sorted((_name(one, "base_property"), _name(one, "conversion_property")) for one in properties)
    return ((_name(given, "entity"), _name(given, "entity")), *pairs)
