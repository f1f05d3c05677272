"""The SQL that one migration runs, written as its operations are met."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp, parse
from sqlglot.errors import SqlglotError

from callisto_dagster.model.code import Skipped, Variant
from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.lines import at_line
from callisto_dagster.readers.sql_text import without_layout
from callisto_dagster.sql.dialects import grammar_of

# Postgres's functions for its catalog, its locks and its sequences.
_OWN_FUNCTIONS = ("pg_", "to_reg", "current_", "setval", "nextval", "currval", "set_config")


class DdlColumn(NamedTuple):
    name: str
    type: str | None = None  # as SQL; None if it is not known
    is_required: bool = False  # NOT NULL, with nothing in the database to fill it
    default: str | None = None  # as SQL


class DdlTable(NamedTuple):
    name: str
    schema: str | None = None


class DdlStatement(NamedTuple):
    sql: Variant
    creates: DdlTable | None = None
    # For a CREATE TABLE: the same columns, added to a table that may have others too.
    as_additions: Variant | None = None


class IndexUse(NamedTuple):
    table: DdlTable
    columns: tuple[str, ...]
    line: int
    after: int  # how many statements come before it


@dataclass
class Ddl:
    dialect: str
    # The tables, and the columns with their tables, that the change has dropped. None at the base.
    dropped: set[object] | None = None
    line: int = 1  # of the operation that is being read
    statements: list[DdlStatement] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    indexes: list[IndexUse] = field(default_factory=list)
    # Some of what it does to tables may be missing from the statements.
    is_incomplete: bool = False
    # How many statements run whatever the database holds; None if all do.
    certain: int | None = None
    _added: set[tuple[DdlTable, str]] = field(default_factory=set)

    def quoted(self, name: str) -> str:
        """An ORM takes a name in lower case to be one that the database folds."""
        folded = name.upper() if name.islower() and self.dialect in ("snowflake", "oracle") else name
        return exp.to_identifier(folded, quoted=True).sql(grammar_of(self.dialect))

    def named(self, table: DdlTable) -> str:
        return ".".join(map(self.quoted, [*filter(None, (table.schema or "").split(".")), table.name]))

    def run(self, sql: Variant) -> None:
        self.statements.append(DdlStatement(sql))

    def run_script(self, script: Variant) -> None:
        """SQL of the migration's own. A SELECT changes nothing, unless a function that it calls does."""
        calls = _calls_of_selects(script.sql, self.dialect)
        if calls is None:
            self.run(script)
        elif calls:
            self.is_incomplete = True
            self.skip(f"a call of {code(calls[0])}", without_layout(script.sql))

    def write(self, sql: str) -> None:
        self.run(at_line(sql, self.line))

    def skip(
        self, what: str, digest: str, table: DdlTable | None = None, remedy: str = "Review it yourself."
    ) -> None:
        """Something that may shape data and is in no statement. With `table`, it affects only that."""
        self.skipped.append(
            Skipped(what=what, digest=digest, line=self.line, remedy=remedy, table=table and table.name)
        )

    def _declared(self, column: DdlColumn) -> str:
        type = column.type or ('"unknown"' if self.dialect == "postgres" else "text")
        rule = f" DEFAULT {column.default}" if column.default else " NOT NULL" * column.is_required
        return f"{self.quoted(column.name)} {type}{rule}"

    def create_table(
        self, table: DdlTable, columns: Sequence[DdlColumn], *, if_missing: bool = False
    ) -> None:
        name, declared = self.named(table), list(map(self._declared, columns))
        sql = f"CREATE TABLE {'IF NOT EXISTS ' * if_missing}{name} ({', '.join(declared)})"
        additions = ";\n".join(f"ALTER TABLE {name} ADD COLUMN IF NOT EXISTS {one}" for one in declared)
        self.statements.append(DdlStatement(at_line(sql, self.line), table, at_line(additions, self.line)))

        if self.dropped and table in self.dropped:
            self.write(f"TRUNCATE TABLE {name}")

    def _note_dropped(self, what: object) -> None:
        """One that is made again has the same name and type, so SQL must say that its values are gone."""
        if self.dropped is not None:
            self.dropped.add(what)

    def drop_table(self, table: DdlTable) -> None:
        self._note_dropped(table)
        self.write(f"DROP TABLE {self.named(table)}")

    def rename_table(self, table: DdlTable, name: str) -> None:
        self._alter(table, f"RENAME TO {self.named(table._replace(name=name))}")

    def _alter(self, table: DdlTable, action: str) -> None:
        self.write(f"ALTER TABLE {self.named(table)} {action}")

    def add_column(self, table: DdlTable, column: DdlColumn, *, if_missing: bool = False) -> None:
        self._added.add((table, column.name))
        self._alter(table, f"ADD COLUMN {'IF NOT EXISTS ' * if_missing}{self._declared(column)}")
        if self.dropped and (table, column.name) in self.dropped:
            self.write(
                f"UPDATE {self.named(table)} SET {self.quoted(column.name)} = {column.default or 'NULL'}"
            )

    def drop_column(self, table: DdlTable, name: str, *, if_there: bool = False) -> None:
        self._note_dropped((table, name))
        self._alter(table, f"DROP COLUMN {'IF EXISTS ' * if_there}{self.quoted(name)}")

    def rename_column(self, table: DdlTable, name: str, new: str) -> None:
        self._alter(table, f"RENAME COLUMN {self.quoted(name)} TO {self.quoted(new)}")

    def alter_column(self, table: DdlTable, name: str, action: str) -> None:
        self._alter(table, f"ALTER COLUMN {self.quoted(name)} {action}")

    def retype_column(self, table: DdlTable, name: str, type: str | None, using: str | None = None) -> None:
        if type is None:
            self.skip(f"a type of its own for {code(name)}", name, table)
        else:
            self.alter_column(table, name, f"SET DATA TYPE {type}" + (f" USING {using}" if using else ""))

    def set_nullable(self, table: DdlTable, name: str, is_nullable: bool) -> None:
        """Like a default, it is no change on a column that the same migration adds and fills."""
        if (table, name) not in self._added:
            self.alter_column(table, name, f"{'DROP' if is_nullable else 'SET'} NOT NULL")

    def set_default(self, table: DdlTable, name: str, default: str | None) -> None:
        if (table, name) not in self._added:
            self.alter_column(table, name, f"SET DEFAULT {default or 'NULL'}")

    def constrain(self, table: DdlTable, columns: Iterable[str], verb: str = "adds") -> None:
        """A constraint may refuse rows that are written today, unless it is on a column that is new."""
        if not any((table, name) in self._added for name in columns):
            remedy = "Check what writes the table, and what counts on its keys."
            self.skip(
                f"a step that {verb} a constraint of {code(table.name)}",
                f"{verb} {table}",
                table,
                remedy,
            )

    def index(self, table: DdlTable, columns: Iterable[str]) -> None:
        self.indexes.append(IndexUse(table, tuple(columns), self.line, len(self.statements)))


def _calls_of_selects(sql: str, dialect: str) -> list[str] | None:
    """The functions that are not the database's own. None unless every statement is a plain SELECT."""
    if not without_layout(sql).lower().startswith("select"):
        return None
    try:
        statements = list(filter(None, parse(sql, dialect=grammar_of(dialect))))
    except (SqlglotError, RecursionError):
        return None
    if not all(isinstance(one, exp.Query) and not one.find(exp.Into) for one in statements):
        return None
    names = (call.name for one in statements for call in one.find_all(exp.Anonymous))
    return [name for name in names if not name.lower().startswith(_OWN_FUNCTIONS)]
