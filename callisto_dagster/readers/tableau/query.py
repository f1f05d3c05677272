"""Writes the SELECT for some of a data source's fields, with the tables and relationships that they need."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from callisto_dagster.model.code import shared_table
from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.stand_ins import MAX_SQL_CHARACTERS, TooLargeError, side_by_side, stand_in
from callisto_dagster.readers.tableau.data_source import DataSource, RemoteColumn, ends_of
from callisto_dagster.readers.tableau.document import XmlElement
from callisto_dagster.readers.tableau.formulas import Formula, own_name, read_element, read_formula
from callisto_dagster.readers.tableau.tables import TableauTables, condition

PARAMETERS = "Parameters"

# A field as it stands on a shelf, such as `sum:Net:qk`.
_INSTANCE = re.compile(r"([a-z]+(?::[a-z]+(?=:.+:[noq]k))*):(.+):[noq]k(?::\d+)?")
_AGGREGATES = {
    "sum": "sum({})", "avg": "avg({})", "min": "min({})", "max": "max({})", "count": "count({})",
    "countd": "count(distinct {})",
}  # fmt: skip
_DERIVATIONS = {"cnt": "count", "ctd": "countd", "usr": "user", "attr": "attribute"}
_OTHER_AGGREGATES = ("user", "attribute", "median", "stdev", "stdevp", "var", "varp", "percentile", "collect")
_GENERATED = re.compile(r":Measure Names|Multiple Values|(Latitude|Longitude|Geometry) \(generated\)")
_TABLE_ITSELF = "__tableau_internal_object_id__"


@dataclass
class Request:
    """All the queries of one worksheet or field: one for each data source that it blends."""

    tables: TableauTables
    # By their names in the file: each data source, and the published one that it points to if we have it.
    sources: Mapping[str, tuple[DataSource, DataSource]]
    # The definitions that only the worksheet has, by data source and name.
    local: Mapping[tuple[str, str], XmlElement] = field(default_factory=dict)
    queries: dict[str, "SourceQuery"] = field(default_factory=dict)
    # The calculated fields that it names, by data source and name.
    calculations: dict[tuple[str, str], None] = field(default_factory=dict)
    broken: str | None = None
    characters: int = 0

    def query(self, name: str) -> "SourceQuery | None":
        if name not in self.queries and name in self.sources and name != PARAMETERS:
            self.queries[name] = SourceQuery(self, name)
        return self.queries.get(name)

    def sql(self) -> str:
        written: dict[str, str] = {}
        # A data source's filter may bring in another data source.
        while left := [name for name in self.queries if name not in written]:
            written[left[0]] = self.queries[left[0]].sql()
        return side_by_side(list(written.values()) or ["select 1"])


def parameter_value(sources: Mapping[str, tuple[DataSource, DataSource]], name: str) -> str:
    if PARAMETERS not in sources:
        return name
    parameters = sources[PARAMETERS][0]
    found = parameters.fields.get(name) or parameters.fields.get(parameters.captions.get(name, ""))
    if found is None:
        return name
    values = {found["value"], *(one["formula"] for one in found.all("calculation"))} - {""}
    return f"parameter {sorted(values)}"


class SourceQuery:
    def __init__(self, request: Request, name: str) -> None:
        self._request, self._name, self._tables = request, name, request.tables
        self._own, self._source = request.sources[name]
        self._columns: set[str] = set()
        self._grouped: set[str] = set()
        self._where: set[str] = set()
        self._needed: set[str] = set()
        self._writing: list[str] = []
        self._named: set[str] = set()
        # How many fields are being written when one is named by the very field or sheet that is reported.
        self._own_depth = 0

    def _definition(self, name: str) -> XmlElement | None:
        """A worksheet's or a workbook's copy of a field counts only if the data source lacks the field."""
        found = self._source.fields.get(name) or self._own.fields.get(name)
        local = self._request.local.get((self._name, name))
        return local if local and (found is None or local.tag == "column-instance") else found

    def show(self, parts: list[str]) -> None:
        """Adds a field that is on a shelf."""
        if _GENERATED.fullmatch(parts[-1]):
            return
        derivation, name, calculations = self._instance(parts)
        sql = self._derived(derivation, name, calculations)
        if derivation in _AGGREGATES and not calculations:
            sql = _AGGREGATES[derivation].format(self._field(name))
        elif derivation not in (*_AGGREGATES, *_OTHER_AGGREGATES):
            self._grouped.add(sql)
        self._columns.add(sql)

    def also_show(self, name: str) -> None:
        """Adds a field that the worksheet says it depends on, unless we have seen where it does."""
        if self._instance([name])[1][-1] not in self._named:
            self.show([name])

    def relate(self, relationship: XmlElement) -> None:
        self._needed |= set(ends_of(relationship)) & self._source.logical_tables.keys()

    def select(self, name: str) -> None:
        self._own_depth = 1
        self._columns.add(self._field([name]))

    def filter(self, element: XmlElement) -> None:
        self._where.add(self._written(read_element(element)))

    def _instance(self, parts: list[str]) -> tuple[str, list[str], list[XmlElement]]:
        """How a field on a shelf is aggregated, the field itself, and its table calculations."""
        found, named = self._definition(parts[-1]), _INSTANCE.fullmatch(parts[-1])
        if found and found.tag == "column-instance":
            column = [*parts[:-1], own_name(found["column"])]
            return found["derivation"].lower() or "none", column, found.all("table-calc")
        if named and not found and parts[-1] not in self._source.columns:
            return _DERIVATIONS.get(named[1], named[1]), [*parts[:-1], named[2]], []
        return "none", parts, []

    def _derived(self, derivation: str, name: list[str], calculations: list[XmlElement]) -> str:
        sql = self._field(name)
        if derivation in ("none", "user") and not calculations:
            return sql
        found = self._definition(name[-1])
        settings = [read_element(one).with_names for one in calculations]
        return stand_in(repr([derivation, settings, (found and found["fiscal-year-start"]) or ""]), sql)

    def _written(self, formula: Formula) -> str:
        inputs = [self._reference(parts) for parts in formula.names]
        if formula.shape in ("countd ( ? )", "count ( ? )"):
            # A count hides the value as a hash does, and a hash may stand inside any aggregate or filter.
            return stand_in(formula.shape, f"md5({inputs[0]})")
        return inputs[0] if formula.shape == "?" else stand_in(formula.shape, *inputs)

    def _reference(self, parts: list[str]) -> str:
        request = self._request
        if parts[0] == PARAMETERS and parts[1:]:
            return stand_in(parameter_value(request.sources, parts[-1]))
        if parts[1:] and parts[0] in request.sources and (other := request.query(parts[0])):
            if other is not self:
                other.show(parts[1:])
                return stand_in(f"blended {parts[-1]}")
            parts = parts[1:]
        if _GENERATED.fullmatch(parts[-1]):
            return stand_in(parts[-1])
        return self._derived(*self._instance(parts))

    def _field(self, parts: list[str]) -> str:
        source, name = self._source, parts[-1]
        self._named.add(name)
        if _TABLE_ITSELF in parts or (name in source.logical_tables and name not in source.holder):
            self._needed |= {name} & source.logical_tables.keys()
            return stand_in(f"rows of {name}")
        if not (self._definition(name) or name in source.columns):
            name = self._own.captions.get(name) or source.captions.get(name, name)
            self._named.add(name)
        found = self._definition(name)
        calculation = found if found and found.tag == "group" else found and found.first("calculation")
        if calculation is None:
            return self._column(name)
        if name in self._writing:
            self._request.broken = f"refers to itself through {code((found and found['caption']) or name)}"
            return "null"
        if len(self._writing) <= self._own_depth:
            self._request.calculations[self._name, name] = None
        self._writing.append(name)
        is_formula = calculation["class"] in ("tableau", "") and calculation.tag != "group"
        sql = self._written(
            read_formula(calculation["formula"]) if is_formula else read_element(calculation, ("name",))
        )
        self._writing.pop()
        self._request.characters += len(sql)
        if self._request.characters > MAX_SQL_CHARACTERS:
            raise TooLargeError
        if is_formula and calculation.children:
            return stand_in(repr([read_element(one).with_names for one in calculation.children]), sql)
        return sql

    def _column(self, name: str) -> str:
        source = self._source
        if name == "Number of Records" and name not in source.columns:
            return stand_in("1")
        is_defined = self._definition(name) or name in source.columns
        if re.fullmatch(r"Calculation_\d+", name) and not is_defined and not source.published_as:
            self._request.broken = f"names the calculated field {code(name)}, which does not exist"
        sql = self._in_table(source.column(name))
        found = self._definition(name)
        return stand_in(found["datatype"], sql) if found and found["datatype-customized"] == "true" else sql

    def _in_table(self, column: RemoteColumn) -> str:
        holder = self._source.holder.get(column.table)
        self._needed |= {holder} if holder is not None else set(self._source.logical_tables)
        return self._tables.column(self._source, column)

    def sql(self) -> str:
        for element in dict.fromkeys((*self._own.filters, *self._source.filters)):
            self.filter(element)
        clauses = [f"from {self._from()}"]
        clauses += [f"where {' and '.join(sorted(self._where))}"] if self._where else []
        clauses += [f"group by {', '.join(sorted(self._grouped))}"] if self._grouped else []
        listed = ", ".join(f"{sql} as c{place}" for place, sql in enumerate(sorted(self._columns)))
        return "\n".join((f"select {listed or '1'}", *clauses))

    def _from(self) -> str:
        """The logical tables that are needed, with those on the way from one to the next."""
        source = self._source
        if not source.logical_tables:
            return shared_table(f"{source.label} unknown")
        first, *others = sorted(self._needed) or list(source.logical_tables)[:1]
        routes = self._routes(first)
        sql, joined = self._tables.joined(source, source.logical_tables[first].relation), {first}
        for id, relationship in (step for other in others for step in routes.get(other, [(other, None)])):
            if id not in joined:
                joined.add(id)
                table = source.logical_tables[id]
                right = self._tables.joined(source, table.relation)
                right = f"({right})" if len(table.tables) > 1 else right
                sql += (
                    f"\nfull join {right} on {self._related(relationship)}"
                    if relationship
                    else f"\ncross join {right}"
                )
        return sql

    def _routes(self, start: str) -> dict[str, list[tuple[str, XmlElement | None]]]:
        """For each logical table, the tables and relationships that lead to it."""
        routes: dict[str, list[tuple[str, XmlElement | None]]] = {start: []}
        waiting = [start]
        for here in waiting:
            for relationship in self._source.relationships:
                ends = ends_of(relationship)
                for other in ends if here in ends else ():
                    if other not in routes and other in self._source.logical_tables:
                        routes[other] = [*routes[here], (other, relationship)]
                        waiting.append(other)
        return routes

    def _related(self, relationship: XmlElement) -> str:
        source, ends = self._source, ends_of(relationship)

        def key(parts: list[str], side: int) -> str:
            column, table = source.column(parts[-1]), source.logical_tables.get(ends[min(side, 1)])
            if column.table or self._is_calculated(parts[-1]) or not table or len(table.tables) > 1:
                return self._field(parts)
            return self._tables.column(source, RemoteColumn(next(iter(table.tables)), column.name))

        expression = relationship.first("expression")
        sql = condition(expression, key) if expression else "true"
        promises = [one[name] for one in relationship.children for name in ("unique-key", "guaranteed-value")]
        return f"{sql} and {stand_in(repr(promises))}" if any(promises) else sql

    def _is_calculated(self, name: str) -> bool:
        found = self._definition(name)
        return bool(found and found.first("calculation"))
