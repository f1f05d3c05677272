"""dbt's `adapter` and `api`, with no warehouse behind them."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from callisto_dagster.readers.sandbox.branches import Branches
from callisto_dagster.readers.sandbox.dbt_macros import Macro, Macros, Unknown
from callisto_dagster.readers.sandbox.dbt_objects import DbtColumn, DbtRelation, quote
from callisto_dagster.readers.sandbox.messages import DbtJob, Project
from callisto_dagster.readers.sandbox.warehouse.connection import SymbolicConnection
from callisto_dagster.readers.sandbox.warehouse.fetches import needs_warehouse


class Adapter:
    def __init__(
        self,
        project: Project,
        job: DbtJob,
        macros: Macros,
        connection: SymbolicConnection,
        branches: Branches,
    ) -> None:
        self._branches = branches
        self._project = project
        self._job = job
        self._macros = macros
        self._connection = connection
        self.relations_like = connection.relations_like  # not part of dbt: our own macros call it

    def __getitem__(self, name: str) -> Callable[..., None]:
        """Every method that is not defined here talks to the warehouse."""
        return self.query(f"adapter.{name}")

    def query(self, what: str) -> Callable[..., None]:
        def run(*_: object, **__: object) -> None:
            if not self._job.parsing:
                needs_warehouse(what)

        return run

    def execute(self, sql: str, *_: object, **__: object) -> tuple[str, object]:
        return "OK", self._connection.run_query(sql)

    def type(self) -> str:
        self._branches.read("target.type")
        return self._macros.adapter

    def quote(self, identifier: object) -> str:
        return quote(identifier, self._project.dialect)

    def dispatch(self, macro_name: str, macro_namespace: str | None = None, packages: object = None) -> Macro:
        found = self._macros.dispatch(macro_name, macro_namespace)
        return found or Unknown(name=".".join(filter(None, (macro_namespace, macro_name))))

    def relation(
        self, database: object = None, schema: object = None, identifier: object = None, **_: object
    ) -> DbtRelation:
        parts = [str(part) if part else None for part in (database, schema, identifier)]
        return DbtRelation(parts[0], parts[1], parts[2], self._project.dialect, self._project.quoted)

    def get_relation(self, database: object, schema: object, identifier: object) -> DbtRelation | None:
        return self.load_relation(self.relation(database, schema, identifier))

    def load_relation(self, relation: DbtRelation) -> DbtRelation | None:
        """Assumes that each table exists, and that the model's own does only in an incremental run."""
        dialect, this = self._project.dialect, self._job.this
        if self._job.parsing:
            return None
        if this and relation.spelled == this.spelled(dialect):
            return relation if self._job.incremental else None
        self._branches.decide("adapter.get_relation", "whether a table exists")
        return relation

    def known_columns(self, relation: DbtRelation | str) -> list[DbtColumn] | None:
        """The relation's columns, or None if some are unknown. Not part of dbt: our own macros call it."""
        if self._job.parsing:
            return []
        shape = self._connection.shape(self._as_relation(relation))
        return None if shape.is_open else [DbtColumn.of(one, self._project.dialect) for one in shape.columns]

    def get_columns_in_relation(self, relation: DbtRelation | str) -> list[DbtColumn]:
        found, this = self._as_relation(relation), self._job.this
        is_absent = (
            this and found.spelled == this.spelled(self._project.dialect) and not self._job.incremental
        )
        return [] if self._job.parsing or is_absent else self._connection.columns(found)

    def _as_relation(self, relation: DbtRelation | str) -> DbtRelation:
        if isinstance(relation, DbtRelation):
            return relation
        return self.relation(*[None, None, *str(relation).split(".")][-3:])


def api(adapter: Adapter, dialect: str) -> SimpleNamespace:
    def column(name: str, dtype: str = "", *_: Any, **__: Any) -> DbtColumn:
        return DbtColumn(name, dtype, dialect)

    def translate_type(dtype: str) -> str:
        return "text" if dtype.lower() == "string" and dialect in ("postgres", "redshift") else dtype

    return SimpleNamespace(
        Relation=SimpleNamespace(create=adapter.relation),
        Column=SimpleNamespace(
            create=column,
            from_description=column,
            translate_type=translate_type,
            string_type=lambda size: f"varchar({size})",
            numeric_type=lambda dtype, precision, scale: f"{dtype}({precision},{scale})",
        ),
    )
