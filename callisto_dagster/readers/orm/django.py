"""Django's operations. Each changes the models, and its SQL is the difference to their tables."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.dataframe.python.control import STOPS
from callisto_dagster.readers.dataframe.python.objects import Class
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.dataframe.python.values import (
    NOT_FOLLOWED,
    CannotFollowError,
    describe,
    snake_case,
)
from callisto_dagster.readers.orm.constructs import (
    Construct,
    MigrationEvaluator,
    as_script,
    known_text,
    sql_literal,
)
from callisto_dagster.readers.orm.ddl import Ddl, DdlTable
from callisto_dagster.readers.orm.django_state import Field, Model, State, StoredColumn, StoredTable

_HARMLESS = re.compile(
    r"AlterModel(?:Managers|TableComment)|AlterIndexTogether|(?:Remove|Rename)Index(?:Concurrently)?"
    r"|(?:Alter|Validate)Constraint|\w+Extension|CreateCollation"
)
_TOUCHES_TABLES = re.compile(r"schema_editor\s*\.\s*(?!connection\.(?:alias|vendor))|\bcursor\b")


def lower_migration(
    sources: PythonSources, path: str, app: str, state: State, ddl: Ddl, is_written: Callable[[str], bool]
) -> None:
    """Applies the migration to `state`. `is_written` says whether other SQL inserts into a table."""
    py = MigrationEvaluator(sources, None)
    try:
        migration = py.run_module(path).namespace.find("Migration")
        operations = migration.members.get("operations", []) if isinstance(migration, Class) else None
        is_plain = (
            not py.trace.decisions and isinstance(migration, Class) and "apply" not in migration.members
        )
    except STOPS:
        operations, is_plain = None, False
    if not is_plain or not isinstance(operations, list | tuple):
        ddl.is_incomplete, ddl.certain = True, 0
        ddl.skip("a list of operations that only running it would give", sources.tree.files[path])
    if isinstance(operations, list | tuple):
        _Operations(path, sources.text(path), app, state, ddl, is_written).apply(operations)


class _Operations:
    """Each operation is the method that has its name in snake case."""

    def __init__(
        self, path: str, text: str, app: str, state: State, ddl: Ddl, is_written: Callable[[str], bool]
    ) -> None:
        self._path, self._text, self._app = path, text, app
        self._state, self._ddl, self._is_written = state, ddl, is_written

    def apply(self, operations: Any) -> None:
        ddl = self._ddl
        for operation in operations:
            name = operation.name if isinstance(operation, Construct) else ""
            ddl.line = operation.place.line if name else ddl.line
            try:
                if not _HARMLESS.fullmatch(name):
                    getattr(self, f"run_{snake_case(name)}")(*operation.args, **operation.keywords)
            except (*NOT_FOLLOWED, *STOPS):
                ddl.is_incomplete = True
                ddl.skip(f"the operation {code(name)}" if name else "an operation of its own", name)

    def _with(self, state: State, ddl: Ddl) -> "_Operations":
        return _Operations(self._path, self._text, self._app, state, ddl, self._is_written)

    @contextmanager
    def _changing(self, *models: Model) -> Iterator[None]:
        def tables() -> dict[int, StoredTable]:
            live = (one for one in models if self._state.models.get(one.key) is one)
            return {id: table for one in live for id, table in self._state.tables(one)}

        before = tables()
        yield
        after = tables()
        for id in before | after:
            if id not in after:
                self._ddl.drop_table(before[id].table)
            elif id not in before:
                self._ddl.create_table(after[id].table, [one.column for one in after[id].columns.values()])
            elif before[id] != after[id]:
                self._alter_table(before[id], after[id])

    def _alter_table(self, before: StoredTable, after: StoredTable) -> None:
        ddl, table = self._ddl, after.table
        if before.table != table:
            ddl.write(f"ALTER TABLE {ddl.named(before.table)} RENAME TO {ddl.named(table)}")
        for key in before.columns | after.columns:
            old, new = before.columns.get(key), after.columns.get(key)
            if old and new:
                self._alter_column(table, old, new)
            elif old:
                ddl.drop_column(table, old.column.name)
            elif new:
                # Django fills the old rows and gives every new one a value, but other writers may not.
                is_required = bool(new.source and not new.source.options.get("null")) and self._is_written(
                    table.name
                )
                ddl.add_column(table, new.column._replace(is_required=is_required))

    def _alter_column(self, table: DdlTable, old: StoredColumn, new: StoredColumn) -> None:
        ddl, name = self._ddl, new.column.name
        if old.column.name != name:
            ddl.rename_column(table, old.column.name, name)
        was, now = (one.source or Field("", {}) for one in (old, new))
        if old.column.type != new.column.type or (
            not new.column.type and was.unknown_type != now.unknown_type
        ):
            ddl.retype_column(table, name, new.column.type)
        if old.column.default != new.column.default:
            ddl.set_default(table, name, new.column.default)
        if (is_nullable := bool(now.options.get("null"))) != bool(was.options.get("null")):
            if not is_nullable and now.options.get("default") is not None:
                column, value = ddl.quoted(name), sql_literal(now.options["default"])
                ddl.write(f"UPDATE {ddl.named(table)} SET {column} = {value} WHERE {column} IS NULL")
            else:
                ddl.set_nullable(table, name, is_nullable)
        if _is_unique(was) != _is_unique(now):
            ddl.constrain(table, [name], "adds" if _is_unique(now) else "drops")
        if was.options.get("db_collation") != now.options.get("db_collation"):
            ddl.skip(f"a collation for {code(name)}", name, table)

    def _model(self, name: Any) -> Model:
        return self._state.model(self._app, name)

    def _field(self, model: Model, name: Any) -> str:
        """The field's name. One that no migration at hand adds is taken to be a plain column."""
        text = known_text(name)
        if text not in model.fields:
            if model.is_whole:
                raise CannotFollowError
            model.fields[text] = Field("", {})
            self._ddl.skip(f"an operation on {code(text)}, a field that no migration here adds,", text)
        return text

    def run_create_model(
        self, name: Any, fields: Any, options: Any = None, bases: Any = None, managers: Any = None
    ) -> None:
        model = Model((self._app.lower(), known_text(name).lower()), options=dict(options or {}))
        model.fields = {known_text(own): Field.written(one, model.key) for own, one in fields}
        with self._changing(model):
            self._state.models[model.key] = model

    def run_delete_model(self, name: Any) -> None:
        with self._changing(model := self._model(name)):
            del self._state.models[model.key]

    def run_rename_model(self, old_name: Any, new_name: Any) -> None:
        model, models = self._model(old_name), self._state.models
        related, old = self._state.pointing_at(model), model.key
        with self._changing(model, *related):
            model.key = (old[0], known_text(new_name).lower())
            models[model.key] = models.pop(old)
            for one in related:
                one.fields = {
                    name: replace(f, to=model.key) if f.to == old else f for name, f in one.fields.items()
                }

    def run_alter_model_table(self, name: Any, table: Any) -> None:
        with self._changing(model := self._model(name)):
            model.options["db_table"] = table

    def run_alter_order_with_respect_to(self, name: Any, order_with_respect_to: Any) -> None:
        with self._changing(model := self._model(name)):
            model.options["order_with_respect_to"] = order_with_respect_to

    def run_alter_model_options(self, name: Any, options: Any) -> None:
        self._model(name).options["managed"] = options.get("managed", True)

    def run_add_field(self, model_name: Any, name: Any, field: Any, preserve_default: Any = True) -> None:
        with self._changing(model := self._model(model_name)):
            model.fields[known_text(name)] = Field.written(field, model.key)

    def run_remove_field(self, model_name: Any, name: Any) -> None:
        name = self._field(model := self._model(model_name), name)
        with self._changing(model):
            del model.fields[name]

    def run_alter_field(self, model_name: Any, name: Any, field: Any, preserve_default: Any = True) -> None:
        name = self._field(model := self._model(model_name), name)
        old, new = model.fields[name], Field.written(field, model.key)
        if old.to and new.to and old.to != new.to and "auth" not in (old.to[0], new.to[0]):
            self._ddl.constrain(model.table, [new.column(name)])
        with self._changing(model, *(self._state.pointing_at(model) if _is_unique(new) else ())):
            model.fields[name] = replace(new, id=old.id)

    def run_rename_field(self, model_name: Any, old_name: Any, new_name: Any) -> None:
        old = self._field(model := self._model(model_name), old_name)
        with self._changing(model):
            model.fields = {
                known_text(new_name) if name == old else name: one for name, one in model.fields.items()
            }

    def _columns(self, model: Model, names: Any) -> list[str]:
        fields = (name.lstrip("-") for name in names or () if isinstance(name, str))
        return [
            model.fields[name].column(name) if name in model.fields else name
            for name in fields
            if name != "pk"
        ]

    def run_add_index(self, model_name: Any, index: Any) -> None:
        if (model := self._model(model_name)).is_in_database and isinstance(index, Construct):
            self._ddl.index(model.table, self._columns(model, index.keywords.get("fields")))

    run_add_index_concurrently = run_add_index

    def run_add_constraint(self, model_name: Any, constraint: Any) -> None:
        model = self._model(model_name)
        self._ddl.constrain(model.table, self._columns(model, constraint.keywords.get("fields")))

    run_add_constraint_not_valid = run_add_constraint

    def run_remove_constraint(self, model_name: Any, name: Any) -> None:
        self._ddl.constrain(self._model(model_name).table, (), "drops")

    def run_alter_unique_together(self, name: Any, unique_together: Any) -> None:
        self._ddl.constrain(self._model(name).table, (), "adds" if unique_together else "drops")

    def run_run_sql(self, sql: Any, reverse_sql: Any = None, state_operations: Any = None, **_: Any) -> None:
        self.run_separate_database_and_state(state_operations=state_operations)
        for one in sql if isinstance(sql, list | tuple) else [sql]:
            if isinstance(one, list | tuple):
                text, values = one
                one = known_text(text) % tuple(map(sql_literal, values)) if values else text
            if not _is_noop(one):
                self._ddl.run_script(as_script(one, self._path, self._ddl.line))

    def run_run_python(self, code: Any, *_: Any, **__: Any) -> None:
        if not _is_noop(code):
            self._ddl.is_incomplete |= _TOUCHES_TABLES.search(self._text) is not None
            self._ddl.skip(
                "a `RunPython` operation", describe(code), remedy="Review the rows that it writes."
            )

    def run_separate_database_and_state(
        self, database_operations: Any = None, state_operations: Any = None
    ) -> None:
        if database_operations:
            self._with(self._state.copy(), self._ddl).apply(database_operations)
        self._with(self._state, Ddl(self._ddl.dialect)).apply(state_operations or ())


def _is_unique(field: Field) -> bool:
    return bool(
        field.options.get("unique") or field.options.get("primary_key") or field.kind == "OneToOneField"
    )


def _is_noop(value: Any) -> bool:
    return isinstance(value, Construct) and value.name == "noop"
