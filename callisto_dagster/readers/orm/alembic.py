"""Alembic's operations, lowered to the SQL that they run."""

from functools import partial
from typing import Any

from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.readers.dataframe.python.control import STOPS
from callisto_dagster.readers.dataframe.python.objects import PythonFunction
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.dataframe.python.trace import Effect
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    BoundOperation,
    CannotFollowError,
    Keywords,
    PythonValue,
    Unknown,
    describe,
    describe_call,
    operation,
)
from callisto_dagster.readers.orm.constructs import (
    Construct,
    MigrationEvaluator,
    as_script,
    known_text,
    sql_literal,
)
from callisto_dagster.readers.orm.ddl import Ddl, DdlTable
from callisto_dagster.readers.orm.sqlalchemy_columns import column_of, is_column, type_in_sql

# These only say what the database already has, or describe a column.
_NO_CHANGE = ("existing_", "comment", "autoincrement", "insert_")


def lower_revision(sources: PythonSources, path: str, ddl: Ddl) -> None:
    py = MigrationEvaluator(sources, ("alembic", "sqlalchemy", "sqlmodel"))
    py.state["alembic.op"] = _Operations(py, ddl, path)
    try:
        upgrade = py.run_module(path, as_main=True).namespace.find("upgrade")
        if not isinstance(upgrade, PythonFunction):
            py.effect("a migration with no `upgrade`", "")
        py.call(upgrade)
    except STOPS:
        py.effect("code that stops the migration or takes too long", "")
    for effect in (one for one in py.trace.events if isinstance(one, Effect)):
        ddl.line, ddl.is_incomplete = effect.place.line if effect.place.file == path else 1, True
        ddl.skip(effect.what, effect.text)
    for decision in py.trace.decisions.values():
        ddl.line, ddl.is_incomplete = decision.place.line if decision.place.file == path else 1, True
        ddl.skip("a condition that only the database can decide", repr_digest(decision.text))


def _table(name: Any, schema: Any) -> DdlTable:
    return DdlTable(known_text(name), None if schema is None else known_text(schema))


def _names(columns: Any) -> list[str]:
    return [one for one in columns if isinstance(one, str)]


class _Operations(PythonValue):
    """`op`."""

    def __init__(self, py: MigrationEvaluator, ddl: Ddl, file: str) -> None:
        super().__init__(py)
        self._lowered, self._file = ddl, file

    def describe(self, inner: object) -> str:
        return "op"

    @property
    def _ddl(self) -> Ddl:
        ddl, py = self._lowered, self.py
        ddl.line = py.place.line if py.place.file == self._file else ddl.line
        if py.trace.decisions and ddl.certain is None:
            ddl.certain = len(ddl.statements)
        return ddl

    def _forget_types(self, columns: Arguments) -> None:
        """Making a type of the application's own, or of another package, is no unknown work."""
        events = self.py.trace.events
        for column in filter(is_column, columns):
            if not isinstance(column.given("name", "type_").get("type_", column), Construct):
                made = [
                    one
                    for one in events
                    if one.place.file == column.place.file and 0 <= one.place.line - column.place.line <= 2
                ]
                events[:] = [one for one in events if one not in made[:1]]

    @operation()
    def create_table(
        self, table_name: Any, *parts: Any, schema: Any = None, if_not_exists: Any = None, **_: Any
    ) -> Any:
        if not all(isinstance(one, Construct) and one.name[:1].isupper() for one in parts):
            raise CannotFollowError
        keys = frozenset(
            name for one in parts if one.name == "PrimaryKeyConstraint" for name in _names(one.args)
        )
        columns = [column_of(one, self._ddl.dialect, keys) for one in parts if is_column(one)]
        self._ddl.create_table(_table(table_name, schema), columns, if_missing=bool(if_not_exists))
        self._forget_types(parts)
        return Construct(self.py, "Table", [table_name], {"schema": schema})

    @operation()
    def drop_table(self, table_name: Any, schema: Any = None, if_exists: Any = None) -> None:
        self._ddl.drop_table(_table(table_name, schema))

    @operation()
    def rename_table(self, old_table_name: Any, new_table_name: Any, schema: Any = None) -> None:
        self._ddl.rename_table(_table(old_table_name, schema), known_text(new_table_name))

    @operation()
    def add_column(
        self, table_name: Any, column: Any, schema: Any = None, if_not_exists: Any = None, **_: Any
    ) -> None:
        added = column_of(column, self._ddl.dialect)
        self._ddl.add_column(_table(table_name, schema), added, if_missing=bool(if_not_exists))
        self._forget_types([column])

    @operation()
    def drop_column(
        self, table_name: Any, column_name: Any, schema: Any = None, if_exists: Any = None, **_: Any
    ) -> None:
        self._ddl.drop_column(_table(table_name, schema), known_text(column_name), if_there=bool(if_exists))

    @operation()
    def alter_column(self, table_name: Any, column_name: Any, schema: Any = None, **changes: Any) -> None:
        ddl, table, name = self._ddl, _table(table_name, schema), known_text(column_name)
        given = {key: value for key, value in changes.items() if not key.startswith(_NO_CHANGE)}
        new_name, type, using = (
            given.pop(key, None) for key in ("new_column_name", "type_", "postgresql_using")
        )
        is_nullable, default = given.pop("nullable", None), given.pop("server_default", False)
        if given or not isinstance(is_nullable, bool | None):
            raise CannotFollowError
        if type is not None:
            ddl.retype_column(table, name, type_in_sql(type, ddl.dialect), _conversion(using, name))
        if is_nullable is not None and is_nullable != changes.get("existing_nullable"):
            ddl.set_nullable(table, name, is_nullable)
        if default is not False:
            ddl.set_default(table, name, None if default is None else sql_literal(default))
        if new_name is not None:
            ddl.rename_column(table, name, known_text(new_name))

    @operation()
    def create_index(
        self, index_name: Any, table_name: Any, columns: Any, schema: Any = None, **_: Any
    ) -> None:
        self._ddl.index(_table(table_name, schema), [name for name in _names(columns) if name.isidentifier()])

    @operation("drop_index", "create_table_comment", "drop_table_comment")
    def _no_change(self, *_: Any, **__: Any) -> None:
        pass

    @operation()
    def create_foreign_key(
        self,
        constraint_name: Any,
        source_table: Any,
        referent_table: Any,
        local_cols: Any,
        *_: Any,
        source_schema: Any = None,
        **__: Any,
    ) -> None:
        self._ddl.constrain(_table(source_table, source_schema), _names(local_cols))

    @operation("create_unique_constraint", "create_primary_key", "create_check_constraint")
    def _create_constraint(
        self, constraint_name: Any, table_name: Any, columns: Any = (), schema: Any = None, **_: Any
    ) -> None:
        self._ddl.constrain(
            _table(table_name, schema), _names(columns) if isinstance(columns, list | tuple) else ()
        )

    @operation()
    def drop_constraint(
        self, constraint_name: Any, table_name: Any, type_: Any = None, schema: Any = None, **_: Any
    ) -> None:
        # A foreign key only refuses rows, and no query can count on it as it can on a unique key.
        if type_ != "foreignkey":
            self._ddl.constrain(_table(table_name, schema), (), "drops")

    @operation()
    def execute(self, sqltext: Any, execution_options: Any = None) -> None:
        self._ddl.run_script(as_script(sqltext, self._file, self._ddl.line))

    @operation()
    def bulk_insert(self, table: Any, rows: Any, multiinsert: Any = True) -> None:
        ddl, names = self._ddl, list(dict.fromkeys(known_text(name) for row in rows for name in row))
        values = ", ".join(f"({', '.join(sql_literal(row.get(name)) for name in names)})" for row in rows)
        target = ddl.named(_table(table.args[0], table.keywords.get("schema")))
        if rows:
            ddl.write(f"INSERT INTO {target} ({', '.join(map(ddl.quoted, names))}) VALUES {values}")

    @operation("f", "inline_literal")
    def _as_it_is(self, value: Any) -> Any:
        return value

    @operation()
    def batch_alter_table(self, table_name: Any, schema: Any = None, **_: Any) -> "_Batch":
        return _Batch(self, _table(table_name, schema))

    @operation()
    def get_bind(self) -> "_Connection":
        return _Connection(self)

    @operation()
    def get_context(self) -> "_Connection":
        return _Connection(self)


def _conversion(using: Any, column: str) -> str | None:
    """The USING of a new type, unless it is the plain cast that the new type implies."""
    if using is None:
        return None
    cast, _, type = known_text(using).partition("::")
    return (
        None
        if cast.strip('" ') == column and type.replace(" ", "").replace("::", "").isalnum()
        else known_text(using)
    )


class _Batch(PythonValue):
    """`batch_op`: the same operations, with the table already given."""

    def __init__(self, operations: _Operations, table: DdlTable) -> None:
        super().__init__(operations.py)
        self._operations, self._table = operations, table

    def other_attribute(self, name: str) -> Any:
        operation = self._operations.get_attribute(name)
        if name in ("f", "execute") or name not in _Operations.operations:
            return operation
        return BoundOperation(self._operations, name, partial(self._run, name))

    def _run(self, name: str, *args: Any, **keywords: Any) -> Any:
        # The table follows the name of an index or of a constraint.
        place = 0 if name.endswith(("_column", "_comment")) else 1
        if place and not args:
            args = (keywords.pop("index_name", keywords.pop("constraint_name", None)),)
        keywords["source_schema" if name == "create_foreign_key" else "schema"] = self._table.schema
        return _Operations.operations[name](
            self._operations, *args[:place], self._table.name, *args[place:], **keywords
        )


class _Connection(PythonValue):
    """The database's connection, or Alembic's context."""

    def __init__(self, operations: _Operations) -> None:
        super().__init__(operations.py)
        self._operations = operations

    @operation("execute", "exec_driver_sql")
    def _execute(self, statement: Any) -> Any:
        self._operations.execute(statement)
        return Unknown(self.py, f"rows of {describe(statement)}", is_inert=True)

    def other_attribute(self, name: str) -> Any:
        if name in ("dialect", "name", "engine"):
            return self if name == "engine" else Unknown(self.py, name, is_inert=True)
        return super().other_attribute(name)

    def unfollowed(self, name: str, args: Arguments, keywords: Keywords) -> Any:
        if name in ("autocommit_block", "begin", "begin_nested", "commit"):
            return Unknown(self.py, describe_call(name, args, keywords), is_inert=True)
        return super().unfollowed(name, args, keywords)
