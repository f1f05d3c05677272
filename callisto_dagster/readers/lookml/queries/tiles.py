"""Writes the query of each tile of a LookML dashboard."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from callisto_dagster.model.code import ConsumerSql
from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.lookml.project.dashboards import (
    Dashboard,
    entries_of,
    name_of,
    queries_of,
    selected,
)
from callisto_dagster.readers.lookml.project.projects import Projects
from callisto_dagster.readers.lookml.project.scope import ModelScope
from callisto_dagster.readers.lookml.project.syntax import LookmlParameter
from callisto_dagster.readers.lookml.queries.explores import ExploreQuery
from callisto_dagster.readers.lookml.queries.expressions import REFERENCE
from callisto_dagster.readers.lookml.queries.liquid_values import TileSelection
from callisto_dagster.readers.lookml.queries.writer import ConsumerNames, ConsumerWriter, Draft
from callisto_dagster.readers.stand_ins import side_by_side, stand_in
from callisto_dagster.readers.yaml_file import Entry, entry, listed

# Looker builds a tile's query from these, and from the fields and filters. Any other key sets up its picture.
_QUERY_SETTINGS = (
    "limit",
    "column_limit",
    "total",
    "row_total",
    "query_timezone",
    "limit_displayed_rows_values",
)
_FIELD_SETTINGS = ("pivots", "fill_fields", "subtotals", "hidden_points_if_no")
_CUSTOM_KINDS = ("table_calculation", "dimension", "measure")


def _text(value: object) -> str:
    """A filter's value. YAML reads `Yes` as true."""
    return (
        {True: "yes", False: "no"}[value] if isinstance(value, bool) else "" if value is None else str(value)
    )


class DashboardWriter:
    def __init__(self, chain: list[Dashboard], projects: Projects) -> None:
        self._file, self._projects = chain[-1].file, projects
        self.tiles, self._filters = entries_of(chain, "elements"), entries_of(chain, "filters")
        self._defaults = {
            name_of(one.values): _text(one.values.get("default_value")) for one in self._filters
        }
        self._timezone = next(
            (str(one.values["query_timezone"]) for one in chain[::-1] if "query_timezone" in one.values), ""
        )
        self._is_open = any(len(listed(one.values.get("extends"))) >= len(chain) for one in chain)

    @property
    def queries(self) -> list[Entry]:
        return [query for one in (*self.tiles, *self._filters) for query in queries_of(one.values)]

    def scope_of(self, query: Entry) -> ModelScope | None:
        """None for a model of another project."""
        projects, explore = self._projects, str(query["explore"])
        if name := self._model(query):
            found = projects.model(name, self._file)
            if found or projects.had_model(name) or any(scope.model for scope in projects.scopes):
                return found
        having = [scope for scope in projects.scopes if scope.explore(explore) or self._file in scope.files]
        having = having or [scope for scope in projects.scopes if not scope.model and scope.view(explore)]
        return max(
            having, key=lambda one: (bool(one.explore(explore)), self._file in one.files), default=None
        )

    def _model(self, query: Entry) -> str:
        return self._projects.project_of(self._file).with_constants(str(query.get("model") or ""))

    def sql(self, names: ConsumerNames) -> ConsumerSql:
        writer = ConsumerWriter(names)
        for tile in self.tiles:
            if queries_of(tile.values):
                write = partial(self._tile, tile.values)
                writer.add(name_of(tile.values), tile.place, write, may_override=self._is_open)
        for one in self._filters:
            if one.values.get("field") and one.values.get("explore"):
                values = Entry(one.values, fields=[one.values["field"]])
                writer.add(f"filter {name_of(values)}", one.place, partial(self._tile, values), is_check=True)
        if self._is_open:
            hidden = stand_in(
                repr([self._defaults, [one.values for one in self.tiles if not queries_of(one.values)]])
            )
            writer.add(
                "", LookmlParameter("", self._file, 1), lambda _: f"select {hidden}", may_override=True
            )
        return writer.sql

    def _tile(self, tile: Entry, draft: Draft) -> str:
        queries, listens = queries_of(tile), listed(tile.get("listen"))
        draft.settings.add(self._timezone)
        if tile.get("merged_queries"):
            merging = [one.get("join_fields") for one in queries]
            own = [tile.get(key) for key in (*_QUERY_SETTINGS, "pivots", "filters")]
            draft.settings.add(
                repr([merging, own, [one.get("expression") for one in _custom_fields(tile).values()]])
            )
        written = []
        for place, values in enumerate(queries):
            listen: dict[str, Any] = entry(listens[place] if place < len(listens) else None) | entry(
                values.get("listen")
            )
            if not self._is_open:
                listen = {name: field for name, field in listen.items() if name in self._defaults}
            written.append(_TileQuery(self._query(values, draft), values).sql(listen, self._defaults))
        return side_by_side(written)

    def _query(self, values: Entry, draft: Draft) -> ExploreQuery:
        scope, model = self.scope_of(values), self._model(values)
        if scope is None:
            if self._projects.had_model(model):
                draft.refuse(f"names the model {code(model)}, which does not exist")
            draft.settings.add(f"{model} {values['explore']}")
            scope = ModelScope(
                self._projects.project_of(self._file), LookmlParameter("file", self._file, 1), (), (), True
            )
        draft.settings.add(scope.root.text("connection"))
        query = ExploreQuery(draft, scope, str(values["explore"]))
        if query.explore and query.explore.is_abstract:
            draft.refuse(f"names the explore {code(query.name)}, which can only be extended")
        return query


def _custom_fields(query: Entry) -> dict[str, Entry]:
    """The table calculations and custom fields, by name. An export may hold them as JSON in a string."""
    given: Any = query.get("dynamic_fields")
    if isinstance(given, str):
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    found = (one for one in map(entry, listed(given)) if not one.get("is_disabled"))
    return {str(one[kind]): one for one in found for kind in _CUSTOM_KINDS if one.get(kind)}


class _TileQuery:
    """No field's name enters the SQL, so a field that is renamed in the view and the tile changes nothing."""

    def __init__(self, query: ExploreQuery, values: Entry) -> None:
        self._query, self._values = query, values
        self._custom = _custom_fields(values)
        self._columns: dict[str, str] = {}

    def sql(self, listen: Mapping[str, Any], defaults: Mapping[str, str]) -> str:
        query, values = self._query, self._values
        filters = {name: _text(value) for name, value in entry(values.get("filters")).items()}
        heard = {
            str(field): f"as set, or {defaults.get(name, '')}" for name, field in listen.items() if field
        }
        query.selection = TileSelection(True, set(selected(values)), {**filters, **dict.fromkeys(heard)})
        calculations = [name for name, one in self._custom.items() if "table_calculation" in one]
        columns = {self._column(name) for name in (*selected(values), *calculations)}
        for name, expression in (filters | heard).items():
            if name in self._custom:
                columns.add(stand_in(expression, self._column(name)))
            else:
                query.filter(name, expression)
        if custom := values.get("filter_expression"):
            query.where.append(query.looker_expression(str(custom)))
        query.note_calendar(repr(self._custom))
        query.draft.settings.update(f"{key} {values[key]}" for key in _QUERY_SETTINGS if values.get(key))
        return query.finish(sorted(columns), sorted(self._arrangement()))

    def _arrangement(self) -> Iterator[str]:
        """How its fields are pivoted and sorted. Sorting counts only before a limit or a calculation."""
        values = self._values
        for key in _FIELD_SETTINGS:
            named = (name for name in map(str, listed(values.get(key))) if name in self._columns)
            yield from (stand_in(key, self._columns[name]) for name in named)
        for place, sort in enumerate(
            listed(values.get("sorts")) if values.get("limit") or self._custom else ()
        ):
            name, _, direction = str(sort).partition(" ")
            if name in self._columns:
                yield stand_in(f"sort {place} {direction.removeprefix('asc')}", self._columns[name])

    def _column(self, name: str) -> str:
        if name not in self._columns:
            self._columns[name] = "null"  # A custom field may name itself.
            custom = self._custom.get(name)
            self._columns[name] = self._custom_field(custom) if custom else self._query.column(name)
        return self._columns[name]

    def _custom_field(self, custom: Entry) -> str:
        query, is_calculation = self._query, "table_calculation" in custom
        texts = [str(custom.get(key) or "") for key in ("expression", "filter_expression")]
        arguments, filters = listed(custom.get("args")), entry(custom.get("filters"))
        names = [name for text in texts for name in REFERENCE.findall(text)]
        names += [str(name) for name in (*listed(custom.get("based_on")), *arguments[:1], *filters)]
        inputs = [self._input(name, is_calculation) for name in names]
        shape = [" ".join(REFERENCE.sub("?", text).split()) for text in texts]
        rest = [custom.get("type"), custom.get("calculation_type"), arguments[1:], list(filters.values())]
        sql = stand_in(repr([shape, rest]), *inputs)
        if "dimension" in custom:
            query.group_by(sql)
        return sql

    def _input(self, name: str, is_calculation: bool) -> str:
        """A table calculation sees only the fields that the tile selects."""
        query = self._query
        if name in self._custom or name in self._columns:
            return self._column(name)
        if is_calculation or "." not in name:
            if "." in name:
                query.find(name, query.base)
            return stand_in(name)
        return query.reference(name, query.base)
