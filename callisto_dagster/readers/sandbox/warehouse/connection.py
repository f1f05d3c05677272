"""The parts of dbt's context that ask the warehouse: queries, and the columns and names of tables."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from callisto_dagster.model.code import DeclaredColumn
from callisto_dagster.model.fetched import COLUMN_NAME, PLACEHOLDER, SINGLE, TYPE_NAME
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.spelling import column_name
from callisto_dagster.readers.sandbox.dbt_objects import DbtColumn, DbtRelation
from callisto_dagster.readers.sandbox.messages import (
    MISSING_COLUMNS,
    DbtJob,
    Project,
    Query,
    RenderResult,
    TableShape,
)
from callisto_dagster.readers.sandbox.templates import running_line
from callisto_dagster.readers.sandbox.warehouse.fetches import Fetch, Fetches, needs_warehouse
from callisto_dagster.readers.sandbox.warehouse.operations import placeholder_in
from callisto_dagster.readers.sandbox.warehouse.results import UNPRINTABLE, Cell, ResultTable, cell

_COMMENTS = r"(?:\s|--[^\n]*+|/\*.*?\*/)*+"
_QUERY = re.compile(rf"(?is)(?:{_COMMENTS}\()*+{_COMMENTS}(?:select|with|from|values)\b")
_LISTING = re.compile(rf"(?is){_COMMENTS}(?:show|desc|describe|list)\b")
# Statements that fill no table which the model could then read.
_FILLS_NOTHING = re.compile(rf"(?is){_COMMENTS}(?:grant|revoke|use|set|alter\s+(?:session|warehouse))\b")
_CHANGES_ROWS = re.compile(rf"(?is){_COMMENTS}(?:delete\s+from|update|truncate(?:\s+table)?)\s+([^\s;]+)")
_FINAL_SEMICOLON = re.compile(rf"(?s);{_COMMENTS}\Z")


@dataclass(frozen=True, repr=False)
class UntypedColumn(DbtColumn):
    """A column whose type is a placeholder, and whose name may be one too."""

    _type_of: Callable[[], str] = field(compare=False)
    _fetches: Fetches = field(compare=False)

    @property
    def dtype(self) -> str:
        return self._type_of()

    def _is(self, pattern: str) -> bool:
        one = placeholder_in(self.dtype)
        return bool(one and self._fetches.answer(one, "type", pattern))

    def __repr__(self) -> str:
        return self.column


@dataclass(frozen=True)
class StoredResult:
    table: ResultTable | None
    response: str = "OK"

    @property
    def data(self) -> object:
        return self.table.rows if self.table else []


class SymbolicConnection:
    def __init__(self, project: Project, job: DbtJob, reply: RenderResult, fetches: Fetches) -> None:
        self._project, self._job, self._reply, self._fetches = project, job, reply, fetches
        self._stored: dict[str, StoredResult] = {}

    def finish(self) -> None:
        """Adds the queries to the reply. A type that is not known is written as SQL's UNKNOWN."""
        reply = self._reply
        if UNPRINTABLE in reply.text:
            needs_warehouse("run_query")
        if self._fetches.all:
            reply.text = PLACEHOLDER.sub(lambda one: "unknown" if one[2] == TYPE_NAME else one[0], reply.text)
            reply.queries = [fetch.query for fetch in self._fetches.all]

    def run_query(self, sql: object) -> ResultTable | None:
        if self._job.parsing:
            return None
        text = _FINAL_SEMICOLON.sub("", str(sql)).strip()
        if _LISTING.match(text):
            # Its columns are the engine's own, so all that counts is its text.
            fetch = self._fetches.run(f"select '{digest(*text.lower().split())}'", key=text)
            return ResultTable(fetch, lambda: None)
        if _QUERY.match(text):
            return ResultTable(self._fetches.run(text), lambda: self._columns_in(text))
        if not self._is_own_business(text):
            needs_warehouse("run_query")
        self._reply.statements.append(Query("", text, running_line()))
        return None

    def _is_own_business(self, sql: str) -> bool:
        """Whether the statement can be read as a pre-hook is."""
        changed, this = _CHANGES_ROWS.match(sql), self._job.this
        is_own = changed and this and changed[1].strip('"`').lower().endswith(str(this.identifier).lower())
        return bool(is_own or _FILLS_NOTHING.match(sql)) and ";" not in sql and not PLACEHOLDER.search(sql)

    def statement(self, name: str | None = None, *_: object, caller: Callable[[], str], **__: object) -> str:
        if not self._job.parsing:
            self._stored[str(name)] = StoredResult(self.run_query(caller()))
        return ""

    def load_result(self, name: str) -> StoredResult | None:
        return self._stored.get(name)

    def _columns_in(self, sql: str) -> Sequence[str] | None:
        if sql not in self._job.results:
            self._reply.wanted_queries.append(str(sql))
        names = self._job.results.get(sql)
        return names and [DbtColumn.of(DeclaredColumn(name), self._project.dialect).name for name in names]

    def shape(self, relation: DbtRelation) -> TableShape:
        if PLACEHOLDER.search(relation.spelled):
            return TableShape()
        if relation.spelled not in self._job.columns:
            self._reply.wanted.append(relation.spelled)
        return self._job.columns.get(relation.spelled) or TableShape()

    def columns(self, relation: DbtRelation) -> list[DbtColumn]:
        """Those that are known, those that the template looks for, and placeholders for the rest."""
        shape, dialect, key = self.shape(relation), self._project.dialect, relation.spelled
        known = {column.name for column in shape.columns}
        sought = self._fetches.assumptions.columns.get(key, ())
        spelled = (column_name(name, not name.isidentifier(), dialect) for name in sought)
        assumed = [DeclaredColumn(name) for name in dict.fromkeys(spelled) if name not in known]
        assumed = [column for column in assumed if shape.may_have(column.name)]
        left_out = [*(DbtColumn.of(one, dialect).quoted for one in (*shape.columns, *assumed))]
        others = f"* except ({', '.join(left_out)})" if left_out and shape.is_open else "*"

        def fetch() -> Fetch:
            return self._fetches.run(f"select {others} from {relation}", key=key, lists_columns=True)

        def untyped(name: str, row: object) -> UntypedColumn:
            return UntypedColumn(
                name, "", dialect, lambda: cell(fetch().placeholder(TYPE_NAME, row)), self._fetches
            )

        if assumed and self._fetches.branches.is_forced(MISSING_COLUMNS):
            assumed = []
        listed = (DbtColumn.of(column, dialect) for column in (*shape.columns, *assumed))
        columns = [column if column.known_type else untyped(column.name, SINGLE) for column in listed]
        rows = range(fetch().row_count if shape.is_open else 0)
        return [*columns, *(untyped(Cell(fetch().placeholder(COLUMN_NAME, row)), row) for row in rows)]

    def relations_like(self, schema: str, table: str, exclude: str, database: Any) -> list[DbtRelation]:
        """The project's own tables that fit the patterns, and a placeholder for all others."""
        project, this = self._project, self._job.this
        patterns = str(schema), str(table), str(exclude)
        self._reply.patterns.append(patterns)
        if self._job.parsing:
            return []
        names = [
            one
            for one in dict.fromkeys(self._job.relations.values())
            if one != this and project.is_like(one, *patterns)
        ]
        known = [
            DbtRelation(one.database, one.schema, one.identifier, project.dialect, one.quoted)
            for one in names
        ]
        asked = digest(*(str(part).lower() for part in (database, schema, table, exclude)))
        fetch = self._fetches.run(f"select '{asked}' as name")
        others = (str(fetch.placeholder(0, row)) for row in range(fetch.row_count))
        return [
            *known,
            *(DbtRelation(None, "unknown", name, project.dialect, project.quoted) for name in others),
        ]
