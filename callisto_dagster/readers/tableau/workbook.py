"""The fields of a workbook or a data source: its worksheets, its calculated fields and its columns."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

from callisto_dagster.model.code import ConsumerField, ConsumerSql, FieldUse, Skipped, Unreadable
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.readers.stand_ins import TOO_LARGE, TooLargeError, unique_name
from callisto_dagster.readers.tableau.data_source import DataSource, TableauConnection
from callisto_dagster.readers.tableau.document import XmlElement
from callisto_dagster.readers.tableau.formulas import (
    own_name,
    parts_of,
    qualified_names,
    read_element,
    read_formula,
)
from callisto_dagster.readers.tableau.query import (
    PARAMETERS,
    Request,
    parameter_value,
)
from callisto_dagster.readers.tableau.tables import TableauTables

# The parts of a data source that are modelled, and those that only arrange or describe its fields.
_KNOWN = frozenset(
    """connection column column-instance group filter object-graph extract repository-location date-options
    datasource-dependencies document-format-change-manifest aliases layout folder folders-common
    folders-parameters drill-paths default-sorts field-sort-info overridable-settings desc
    """.split()  # noqa: SIM905
)
# In a worksheet, these name fields without putting them in the picture.
_NOT_SHOWN = (
    "filter",
    "slices",
    "datasources",
    "datasource-dependencies",
    "manual-sort",
    "join-lod-exclude-overrides",
)
# By element, the attributes that decide a number in a worksheet.
_COMPUTES = {
    "reference-line": ("formula", "scope", "value"),
    "trendline": ("enabled", "fit", "degree"),
    "column-instance": ("visual-totals",),
}


class Workbook:
    """A `.twb`, or a `.tds`, which is like a workbook with one data source and no worksheets."""

    def __init__(self, path: str, root: XmlElement) -> None:
        self.path, self.root = path, root
        self.is_data_source = root.tag == "datasource"
        elements = [root] if self.is_data_source else root.all("datasources", "datasource")
        self.sources = {one["name"]: DataSource(one) for one in elements}
        for copied in root.all("datasource-dependencies"):
            self.sources.setdefault(copied["datasource"], DataSource(copied))

    @cached_property
    def relations(self) -> list[tuple[XmlElement, TableauConnection]]:
        """Every table and custom SQL that is in a database."""
        found = (
            (relation, source.warehouse_of(relation))
            for source in self.sources.values()
            for table in source.logical_tables.values()
            for relation in table.relation.walk()
            if relation.tag == "relation" and not relation.all("relation")
        )
        return [(relation, warehouse) for relation, warehouse in found if warehouse]

    @property
    def dashboards(self) -> list[XmlElement]:
        return self.root.all("dashboards", "dashboard")

    def skipped(self) -> Iterator[Skipped]:
        """What may shape data and goes into no field."""
        for source in self.sources.values():
            for child in (child for child in source.element.children if child.tag not in _KNOWN):
                what = f"the data source's `{child.tag}`"
                yield Skipped(what=what, digest=digest(read_element(child).shape), line=child.line)
            for copy in source.unequal_copies:
                what = "a table that the connection and the data model give differently"
                yield Skipped(what=what, digest=digest(copy["table"], copy.text), line=copy.line)
            for one in source.element.all("extract"):
                if one["enabled"] == "true" and one["count"] not in ("", "-1"):
                    what = "the sample of rows that its extract takes"
                    yield Skipped(what=what, digest=digest(one["count"], one["units"]), line=one.line)
            for one in (source.connection, *source.connections.values()):
                if one["one-time-sql"]:
                    yield Skipped(what="its initial SQL", digest=digest(one["one-time-sql"]), line=one.line)
        for server in sorted({warehouse.server for _, warehouse in self.relations}):
            yield Skipped(what="a server that it connects to", digest=digest(server), only_if_lost=True)


class FieldWriter:
    """`published` has the data source that each of the workbook's own points to, where we have it."""

    def __init__(self, workbook: Workbook, name: str, dialect: str, published: dict[str, DataSource]) -> None:
        self._workbook, self._name = workbook, name
        self._sources = {id: (one, published.get(id, one)) for id, one in workbook.sources.items()}
        self._tables = TableauTables(workbook.path, dialect, partial(parameter_value, self._sources))
        self._fields: dict[str, ConsumerField] = {}
        # With no worksheet, the file is there to offer all of its fields and relationships to others.
        self._is_offered = not workbook.root.all("worksheets", "worksheet")
        # The name in the report of each field of a data source.
        self._labels: dict[tuple[str, str], str] = {}

    def sql(self) -> ConsumerSql:
        listed = [(id, *found) for id in self._sources if id != PARAMETERS for found in self._own_fields(id)]
        taken = {sheet["name"] for sheet in self._workbook.root.all("worksheets", "worksheet")}
        for id, name, element in listed:
            self._labels[id, name] = unique_name(element["caption"] or name, taken)
            taken.add(self._labels[id, name])
        for id, name, element in listed:
            self._add(self._labels[id, name], element, partial(self._select, id, name), {})
        for id, source in self._workbook.sources.items() if self._is_offered else ():
            for relationship in source.relationships:
                self._add(source.name_of(relationship), relationship, partial(_relate, id, relationship), {})
        for sheet in self._workbook.root.all("worksheets", "worksheet"):
            dependencies = sheet.all("table", "view", "datasource-dependencies")
            local = {
                (one["datasource"], own_name(d["name"])): d for one in dependencies for d in one.children
            }
            for name in self._places(sheet["name"]):
                self._add(name, sheet, partial(self._worksheet, sheet), local)
        return ConsumerSql(tuple(self._fields.values()), tuple(self._tables.shared.values()))

    def _own_fields(self, id: str) -> Iterator[tuple[str, XmlElement]]:
        """The calculated fields, and the columns too if they are offered."""
        source, is_offered = self._workbook.sources[id], self._is_offered
        for name, element in source.fields.items():
            is_calculated = element.first("calculation") is not None
            is_column = (
                element.tag == "column" and element["datatype"] != "table" and not name.startswith(":")
            )
            is_listed = is_calculated or (is_offered and element["hidden"] != "true")
            is_set = is_offered and element.tag == "group"
            if is_set or (is_column and is_listed and not element["user:auto-column"]):
                yield name, element
        for record in source.connection.all("metadata-records", "metadata-record") if is_offered else ():
            name = own_name(record.text_of("local-name"))
            if name in source.columns and name not in source.fields:
                yield name, record
        if is_offered and not (source.fields or source.columns):
            yield "", source.element

    def _places(self, sheet: str) -> list[str]:
        """A worksheet is named once for each dashboard that shows it."""
        places = [f"{dashboard}: {sheet}" for dashboard, shown in self._shown.items() if sheet in shown]
        return places or [sheet]

    @cached_property
    def _shown(self) -> dict[str, set[str]]:
        dashboards = self._workbook.dashboards
        return {
            one["name"]: {zone["name"] for zone in one.walk() if zone.tag == "zone"} for one in dashboards
        }

    def _add(
        self,
        name: str,
        place: XmlElement,
        write: Callable[[Request], str],
        local: dict[tuple[str, str], XmlElement],
    ) -> None:
        request, file, why = Request(self._tables, self._sources, local), self._workbook.path, None
        try:
            settings = write(request)
            sql = request.sql()
        except (TooLargeError, RecursionError):
            why = Unreadable(file, TOO_LARGE, "Review it yourself.", place.line)
            shapes = (read_element(one.element) for pair in self._sources.values() for one in pair)
            settings, sql = digest(repr(list(shapes)), repr(read_element(place))), self._everything()
        options = (one for id in request.queries for one in self._sources[id][1].element.all("date-options"))
        name = unique_name(name, self._fields)
        used = (self._labels[key] for key in request.calculations if self._labels.get(key, name) != name)
        self._fields[name] = ConsumerField(
            name=name,
            file=file,
            line=place.line,
            sql=sql,
            uses=tuple(FieldUse(self._name, label) for label in used),
            settings=settings + "".join(read_element(one).shape for one in options),
            broken=Unreadable(file, request.broken, "Mend it in Tableau.", place.line)
            if request.broken
            else None,
            unreadable=why,
        )

    def _everything(self) -> str:
        """Text that names each table and column of the file."""
        tables = (
            f"from {'.'.join(parts_of(one['table']))} {one.text}" for one, _ in self._workbook.relations
        )
        names = (name for _, source in self._sources.values() for name in (*source.columns, *source.fields))
        return " ".join((*tables, *names))

    def _select(self, id: str, name: str, request: Request) -> str:
        """Workbooks know a published field by its name in the file, whatever its caption."""
        if (query := request.query(id)) and name:
            query.select(name)
        found = request.sources[id][0].fields.get(name)
        defaults = [found[key] for key in ("aggregation", "fiscal-year-start") if found and found[key]]
        return " ".join([name if self._workbook.is_data_source else "", *defaults])

    def _worksheet(self, sheet: XmlElement, request: Request) -> str:
        """Adds the worksheet's fields and filters, and returns its other settings."""
        filters = [*sheet.all("table", "view", "filter"), *self._shared_filters(sheet)]
        for id, *parts in _shown_in(sheet):
            if query := request.query(id):
                query.show(parts)
        for element in filters:
            if query := request.query(parts_of(element["column"])[0]):
                query.filter(element)
        for id, name in sorted(request.local, key=lambda key: _is_plain(request.local[key])):
            if query := request.query(id):
                query.also_show(name)
        for source in sheet.all("table", "view", "datasources", "datasource") if not request.queries else ():
            request.query(source["name"])
        settings = sheet.all("table", "view", "aggregation")
        blends = self._workbook.root.all("datasource-relationships") if len(request.queries) > 1 else []
        for mapping in (one for blend in blends for one in blend.walk() if one.tag == "map"):
            ends = [parts_of(mapping["key"]), parts_of(mapping["value"])]
            if all(end[0] in request.queries and end[1:] for end in ends):
                for id, *parts in ends:
                    request.queries[id].show(parts)
        aggregation = (one["value"] for one in settings if one["value"] != "true")
        return " ".join((*aggregation, *sorted(_computed_by(sheet))))

    def _shared_filters(self, sheet: XmlElement) -> list[XmlElement]:
        """The filters that the workbook holds for several worksheets, and that this one takes."""
        sliced = {one.text.strip() for one in sheet.all("table", "view", "slices", "column")}
        shared = self._workbook.root.all("shared-views", "shared-view", "filter")
        return [one for one in shared if one["column"] in sliced]


def _shown_in(element: XmlElement) -> Iterator[list[str]]:
    """The fields on a worksheet's shelves, marks, sorts and tooltips."""
    for child in (child for child in element.children if child.tag not in _NOT_SHOWN):
        yield from qualified_names(child)
        yield from _shown_in(child)


def _is_plain(field: XmlElement) -> bool:
    """Whether it is built from no other field."""
    return field.tag == "column" and field.first("calculation") is None


def _relate(id: str, relationship: XmlElement, request: Request) -> str:
    if query := request.query(id):
        query.relate(relationship)
    return ""


def _computed_by(sheet: XmlElement) -> Iterator[str]:
    """The settings by which Tableau works out numbers from a worksheet's result."""
    elements = list(sheet.walk())
    for one in elements:
        yield from (f"{key} {one[key]}" for key in _COMPUTES.get(one.tag, ()) if one[key])
    # A table calculation runs along the rows or the columns.
    if any(one.tag == "table-calc" for one in elements):
        shelves = (*sheet.all("table", "rows"), *sheet.all("table", "cols"))
        yield from (one.tag + read_formula(one.text).with_names for one in shelves)
