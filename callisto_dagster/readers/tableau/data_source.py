"""A data source's connections, tables and fields, as its XML gives them."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from callisto_dagster.readers.tableau.document import XmlElement
from callisto_dagster.readers.tableau.formulas import own_name, parts_of

# The connection classes that send SQL to a database, each with its dialect.
DIALECTS = {
    "snowflake": "snowflake", "bigquery": "bigquery", "postgres": "postgres", "redshift": "redshift",
    "greenplum": "postgres", "sqlserver": "tsql", "azure_sqldb": "tsql", "azure_sql_dw": "tsql",
    "mysql": "mysql", "aurora": "mysql", "mariadb": "mysql", "oracle": "oracle", "databricks": "databricks",
    "spark": "spark", "hive": "hive", "presto": "presto", "athena": "athena", "teradata": "teradata",
    "vertica": "postgres", "exasolution": "exasol", "trino_jdbc": "trino", "starburst_jdbc": "trino",
    "clickhouse_jdbc": "clickhouse", "duckdb_jdbc": "duckdb", "genericodbc": "ansi", "genericjdbc": "ansi",
    "db2": "ansi", "saphana": "ansi", "netezza": "postgres",
}  # fmt: skip
_WITH_DATABASE = ("snowflake", "postgres", "redshift", "tsql", "databricks", "presto", "trino", "duckdb")
_SUFFIXED = re.compile(r"(.+) \((.+)\)")


@dataclass(frozen=True)
class TableauConnection:
    """A connection to a database."""

    dialect: str
    server: str
    database: str | None
    schema: str | None


@dataclass(frozen=True)
class RemoteColumn:
    """`table` is the relation's name in the data source, or empty if the file does not say."""

    table: str
    name: str
    # Its letter case is the database's own.
    is_exact: bool = False


@dataclass(eq=False)
class LogicalTable:
    """A table, or tables that are always joined, which relationships connect to others."""

    relation: XmlElement
    # The relations in it that are no joins, by name.
    tables: dict[str, XmlElement] = field(default_factory=dict)

    def __post_init__(self) -> None:
        waiting = [self.relation]
        for one in waiting:
            if one["type"] in ("join", "collection", "subquery"):
                waiting += one.all("relation")
            else:
                self.tables[one["name"]] = one


class DataSource:
    def __init__(self, element: XmlElement) -> None:
        self.element = element
        self.connection = element.first("connection") or XmlElement("connection", element.line, {})
        named = self.connection.all("named-connections", "named-connection")
        self.connections = {one["name"]: inner for one in named for inner in one.all("connection")}
        self.logical_tables = self._logical_tables()
        self.relationships = element.all("object-graph", "relationships", "relationship")
        definitions = (*element.all("column"), *element.all("group"), *element.all("column-instance"))
        self.fields = {own_name(one["name"]): one for one in definitions}
        self.captions = {one["caption"]: name for name, one in self.fields.items() if one["caption"]}
        self.columns = self._columns()
        self.holder = {name: id for id, table in self.logical_tables.items() for name in table.tables}

    @property
    def label(self) -> str:
        return self.element["caption"] or self.element["formatted-name"] or self.element["name"]

    @property
    def published_as(self) -> list[str]:
        """The names of the data source on the server that this one only points to, if it does."""
        if self.connection["class"] != "sqlproxy":
            return []
        located = (one["id"] for one in self.element.all("repository-location"))
        return list(filter(None, (*located, self.connection["dbname"], self.label)))

    @property
    def filters(self) -> list[XmlElement]:
        """Those that apply to every worksheet."""
        extracts = (one for one in self.element.all("extract") if one["enabled"] == "true")
        return self.element.all("filter") + [found for one in extracts for found in one.all("filter")]

    @property
    def unequal_copies(self) -> list[XmlElement]:
        """The file holds each table twice. These are the connection's copies that differ from the model's."""
        tables = (one for table in self.logical_tables.values() for one in table.relation.walk())
        modelled = {(one["table"], one.text.strip()) for one in tables}
        copies = (one for top in self.connection.all("relation")[:1] for one in top.walk())
        leaves = (one for one in copies if one.tag == "relation" and one["type"] in ("table", "text"))
        return [one for one in leaves if (one["table"], one.text.strip()) not in modelled]

    def name_of(self, relationship: XmlElement) -> str:
        tables = (self.logical_tables[end] for end in ends_of(relationship) if end in self.logical_tables)
        return " to ".join(next(iter(table.tables), "") for table in tables)

    def connection_of(self, relation: XmlElement) -> XmlElement:
        default = next(iter(self.connections.values()), self.connection)
        return self.connections.get(relation["connection"], default)

    def warehouse_of(self, relation: XmlElement) -> TableauConnection | None:
        """None for a file, an extract or a web service."""
        connection = self.connection_of(relation)
        if (dialect := DIALECTS.get(connection["class"])) is None:
            return None
        database = connection["dbname"] if dialect in _WITH_DATABASE else connection["CATALOG"]
        schema = connection["dbname"] if dialect == "mysql" else connection["schema"]
        return TableauConnection(dialect, connection["server"], database or None, schema or None)

    def column(self, name: str) -> RemoteColumn:
        """The database's column behind a field. Tableau adds the table's name to one that two tables have."""
        if name in self.columns:
            return self.columns[name]
        found = _SUFFIXED.fullmatch(name)
        if found and found[2] in self.holder:
            return RemoteColumn(found[2], found[1])
        keyed = [table for table in self.holder if [table, name] in self._join_keys]
        return RemoteColumn(next(iter(self.holder if len(self.holder) == 1 else keyed), ""), name)

    @cached_property
    def _join_keys(self) -> list[list[str]]:
        return [parts_of(one["op"]) for one in self.connection.walk() if one.tag == "expression"]

    def _logical_tables(self) -> dict[str, LogicalTable]:
        found = {}
        top = self.connection.all("relation")[:1]
        listed = {one["name"]: one for relation in top for one in relation.walk() if one.tag == "relation"}
        for one in self.element.all("object-graph", "objects", "object"):
            own = (p for p in one.all("properties") if p["context"] != "extract")
            relation = next((relation for p in own for relation in p.all("relation")), None)
            if relation := relation or listed.get(one["caption"]):
                found[one["id"]] = LogicalTable(relation)
        if found or not top:
            return found
        relations = top[0].all("relation") if top[0]["type"] == "collection" else top
        return {one["name"]: LogicalTable(one) for one in relations}

    def _columns(self) -> dict[str, RemoteColumn]:
        found = {}
        for one in self.connection.all("cols", "map"):
            *table, name = parts_of(one["value"])
            found[own_name(one["key"])] = RemoteColumn("".join(table[-1:]), name, is_exact=True)
        for one in self.connection.all("metadata-records", "metadata-record"):
            if one["class"] in ("column", "measure") and (name := one.text_of("remote-name")):
                local = own_name(one.text_of("local-name") or name)
                found[local] = RemoteColumn(own_name(one.text_of("parent-name")), name, is_exact=True)
        return found


def ends_of(relationship: XmlElement) -> list[str]:
    ends = (relationship.first(tag) for tag in ("first-end-point", "second-end-point"))
    return [end["object-id"] if end else "" for end in ends]
