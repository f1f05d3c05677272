"""Writes a data source's tables, custom SQL and joins as SQL."""

import re
from collections.abc import Callable

from sqlglot import exp

from callisto_dagster.model.code import ConsumerField, Unreadable, shared_table
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.readers.stand_ins import stand_in
from callisto_dagster.readers.tableau.data_source import DataSource, RemoteColumn, TableauConnection
from callisto_dagster.readers.tableau.document import XmlElement
from callisto_dagster.readers.tableau.formulas import parts_of, read_element, read_formula
from callisto_dagster.sql.dialects import grammar_of

_JOINS = {"inner": "join", "left": "left join", "right": "right join", "full": "full join"}
_OPERATORS = ("=", "<>", "!=", "<", "<=", ">", ">=", "and", "or")
_PARAMETER = re.compile(r"(?<!<)<\[?Parameters\]?\.\[?([^<>\]]+)\]?>")
_FOLDS_UP = ("snowflake", "oracle", "exasol", "ansi")


class TableauTables:
    """For one file, whose SQL is all written in `dialect`. `parameter` gives the value of a named one."""

    def __init__(self, file: str, dialect: str, parameter: Callable[[str], str]) -> None:
        self._file, self._dialect, self._parameter = file, dialect, parameter
        self.shared: dict[str, ConsumerField] = {}
        self._aliases: dict[str, str] = {}

    def alias(self, table: str) -> str:
        return self._aliases.setdefault(table, f"t{len(self._aliases)}")

    def quoted(self, name: str, *, is_exact: bool) -> str:
        """A name in one letter case, or in any that the file does not vouch for, is taken as folded."""
        if re.fullmatch(r"[A-Za-z_][\w$]*", name) and (name.isupper() or name.islower() or not is_exact):
            name = name.upper() if self._dialect in _FOLDS_UP else name.lower()
        return self._in_quotes(name)

    def _in_quotes(self, name: str) -> str:
        return exp.to_identifier(name, quoted=True).sql(dialect=grammar_of(self._dialect))

    def column(self, source: DataSource, column: RemoteColumn) -> str:
        if column.table not in source.holder:
            return self.quoted(column.name, is_exact=column.is_exact)
        relation = source.logical_tables[source.holder[column.table]].tables[column.table]
        is_custom = relation["type"] == "text"
        if is_custom and f'"{column.name}"' in relation.text:
            return f"{self.alias(column.table)}.{self._in_quotes(column.name)}"
        name = self.quoted(column.name, is_exact=column.is_exact and not is_custom)
        return f"{self.alias(column.table)}.{name}"

    def joined(self, source: DataSource, relation: XmlElement) -> str:
        """A relation as it stands after FROM."""
        inner = relation.all("relation")
        if relation["type"] not in ("join", "collection", "subquery") or not inner:
            return f"{self._table(source, relation)} as {self.alias(relation['name'])}"
        sql = self.joined(source, inner[0])
        for other in inner[1:]:
            right = self.joined(source, other)
            right = f"({right})" if other["type"] == "join" else right
            if clause := relation.first("clause", "expression"):
                on = condition(clause, lambda parts, _: self._join_key(source, parts))
                sql += f"\n{_JOINS.get(relation['join'], 'join')} {right} on {on}"
            else:
                sql += f"\ncross join {right}"
        return sql

    def _join_key(self, source: DataSource, parts: list[str]) -> str:
        if len(parts) == 1:
            return self.column(source, source.column(parts[0]))
        is_exact = RemoteColumn(parts[-2], parts[-1], True) in source.columns.values()
        return self.column(source, RemoteColumn(parts[-2], parts[-1], is_exact))

    def _table(self, source: DataSource, relation: XmlElement) -> str:
        warehouse, kind = source.warehouse_of(relation), relation["type"] or "table"
        if warehouse is None:
            connection = source.connection_of(relation)
            place = (connection[key] for key in ("class", "filename", "directory", "dbname"))
            return shared_table(
                f"{relation['name']} {digest(*place, read_element(relation, ('connection',)).shape)}"
            )
        if kind == "table":
            return self._table_name(relation, warehouse)
        if kind == "text":
            return self._custom_sql(relation, warehouse)
        inner = [one for one in relation.walk() if one.tag == "relation" and one["table"]]
        names = " ".join(f"from {self._table_name(one, warehouse)}" for one in inner)
        columns = " ".join(one.name for one in source.columns.values() if one.table == relation["name"])
        reason = f"its table is a {kind.replace('-', ' ')}, which is not followed"
        return self._share(
            relation, f"{names} {columns} {digest(read_element(relation).shape)}", unreadable=reason
        )

    def _table_name(self, relation: XmlElement, warehouse: TableauConnection) -> str:
        parts = parts_of(relation["table"] or relation["name"])
        if warehouse.dialect == "bigquery" or "[" not in relation["table"]:
            parts = [piece for part in parts for piece in part.split(".")]
        if len(parts) == 1 and warehouse.schema:
            parts.insert(0, warehouse.schema)
        if len(parts) == 2 and warehouse.database:
            parts.insert(0, warehouse.database)
        if self._dialect == warehouse.dialect == "bigquery":
            return ".".join(map(self._in_quotes, parts))
        return ".".join(self.quoted(part, is_exact=warehouse.dialect == self._dialect) for part in parts)

    def _custom_sql(self, relation: XmlElement, warehouse: TableauConnection) -> str:
        """Tableau doubles each `<` and `>`, to tell them from those around a parameter."""
        sql = _PARAMETER.sub(lambda found: stand_in(self._parameter(found[1])), relation.text)
        sql = sql.replace("<<", "<").replace(">>", ">").rstrip("; \n\t")
        other = f"its custom SQL is in the {warehouse.dialect} dialect, and the rest of the file in another"
        return self._share(relation, sql, unreadable=other if warehouse.dialect != self._dialect else "")

    def _share(self, relation: XmlElement, sql: str, unreadable: str) -> str:
        if sql not in self.shared:
            taken = {one.name for one in self.shared.values()}
            name = shared_table(relation["name"] or "custom sql")
            self.shared[sql] = ConsumerField(
                name=shared_table(f"{relation['name']}__{len(taken)}") if name in taken else name,
                file=self._file,
                line=relation.line,
                sql=sql,
                lines=tuple(range(relation.line, relation.line + sql.count("\n") + 1)),
                unreadable=Unreadable(self._file, unreadable, "Review it yourself.", relation.line)
                if unreadable
                else None,
            )
        return self.shared[sql].name


def condition(expression: XmlElement, column: Callable[[list[str], int], str], side: int = 0) -> str:
    """A join's or a relationship's expression. `column` is told on which side of its comparison a name is."""
    operator, operands = expression["op"], expression.all("expression")
    is_comparison = operator.lower() in _OPERATORS[:-2]
    inner = [condition(one, column, at if is_comparison else side) for at, one in enumerate(operands)]
    if operator.lower() in _OPERATORS and inner[1:]:
        return "(" + f" {operator} ".join(inner) + ")"
    shape, names = read_formula(operator)
    inputs = [*(column(parts, side) for parts in names), *inner]
    return inputs[0] if shape == "?" else stand_in(shape, *inputs)
