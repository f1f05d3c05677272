"""MERGE, UPDATE and DELETE, as Delta Lake's `DeltaTable` and Snowpark's `Table` build them."""

from copy import copy
from typing import TYPE_CHECKING, Any, Self

from callisto_dagster.readers.dataframe import fragments, lowering
from callisto_dagster.readers.dataframe.column_names import EachName
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.marks import QUALIFIERS
from callisto_dagster.readers.dataframe.python.values import (
    CannotFollowError,
    PythonValue,
    Unknown,
    operation,
)
from callisto_dagster.readers.dataframe.session_state import SessionState
from callisto_dagster.readers.dataframe.spark.column import SparkColumn, as_condition, as_value

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.spark.actions import DataFrame


class MergeClause(PythonValue):
    """One WHEN of a merge. Its `assignments` are None where it takes all columns."""

    def __init__(self, py: Evaluator, when: str, condition: Any = None) -> None:
        super().__init__(py)
        self.when, self.condition, self.action = when, condition, ""
        self.assignments: dict[Any, Any] | None = None

    @property
    def takes_each(self) -> bool:
        """Whether it assigns each column of a frame, by a comprehension over their names."""
        return any(isinstance(name, EachName) for name in self.assignments or ())

    def _doing(self, action: str, assignments: Any) -> Self:
        if assignments is not None and not isinstance(assignments, dict):
            raise CannotFollowError
        self.action, self.assignments = action, assignments
        return self

    @operation()
    def update(self, assignments: Any) -> Self:
        return self._doing("UPDATE", assignments)

    @operation()
    def insert(self, assignments: Any) -> Self:
        return self._doing("INSERT", assignments)

    @operation()
    def delete(self) -> Self:
        return self._doing("DELETE", None)


class TargetTable(PythonValue):
    """A table to change. `rows` reads it, and is made only if the code asks for it."""

    def __init__(self, rows: "DataFrame", name: Any, *, is_path: bool = False) -> None:
        super().__init__(rows.py)
        self.rows, self.name, self.is_path, self.alias_name = rows, name, is_path, "target"

    @operation("alias", "as_")
    def alias(self, alias_name: str) -> "TargetTable":
        aliased = copy(self)
        aliased.alias_name = alias_name
        return aliased

    @operation("toDF")
    def to_frame(self) -> "DataFrame":
        return self.rows if self.alias_name == "target" else self.rows.alias(self.alias_name)

    @operation()
    def merge(self, source: Any, condition: Any) -> "Merge":
        return Merge(self, source, condition)

    @operation("optimize", "vacuum", "history", "detail", "generate")
    def upkeep(self, *args: Any, **keywords: Any) -> Unknown:
        return Unknown(self.py, f"upkeep({fragments.constant(self.py, [self.name, args])})", is_inert=True)

    def condition(self, value: Any) -> str:
        return as_condition(self.py, self.rows.flavor, value)

    def assigned(self, assignments: dict[Any, Any]) -> dict[str, str]:
        """In Delta's API a string is SQL, and in Snowpark's a constant."""
        flavor = self.rows.flavor
        values = {}
        for key, value in assignments.items():
            name: Any = key.name if isinstance(key, SparkColumn) else key
            column = flavor.name(
                flavor.path(name)[-1] if name.startswith(f"{self.alias_name}.") else name.strip("`")
            )
            is_sql = isinstance(value, str) and not flavor.is_snowpark
            values[fragments.place_of(self.py, key).mark + column] = (
                self.condition(value) if is_sql else as_value(self.py, flavor, value)
            )
        return values

    def run(self, statement: str, source: "DataFrame | None" = None) -> Unknown:
        """`statement` has `{}` where the table goes."""
        if self.is_path:  # a statement cannot change files, so it only marks what is written there
            written = (source or self.rows).frame
            lowering.write_files(written.tagged(fragments.constant(self.py, statement)), self.name)
        else:
            table = fragments.table(self.py, self.name)
            sql = statement.replace("{}", f"{table} AS {fragments.name(self.alias_name)}", 1)
            lowering.run_statement(self.py, self.rows.flavor.engine.dialect, table, sql)
        return Unknown(self.py, "the finished write", is_inert=True)

    @operation()
    def update(self, condition: Any = None, set: Any = None) -> Unknown:
        pairs = ", ".join(f"{name} = {value}" for name, value in self.assigned(set).items())
        return self.run(f"UPDATE {{}} SET {pairs}{self._where(condition)}")

    @operation()
    def delete(self, condition: Any = None) -> Unknown:
        return self.run(f"DELETE FROM {{}}{self._where(condition)}")

    def _where(self, condition: Any) -> str:
        return "" if condition is None else f" WHERE {self.condition(condition)}"


class Merge(PythonValue):
    def __init__(self, target: TargetTable, source: Any, condition: Any) -> None:
        super().__init__(target.py)
        self.target, self.condition = target, condition
        self.source: DataFrame = target.rows.next(target.rows.other_frame(source))
        self.alias_name = getattr(source, "alias_name", "") or "source"
        self.clauses: list[MergeClause] = []
        self.evolves = False

    def _with(self, clause: MergeClause) -> "Merge":
        longer = copy(self)
        longer.clauses = [*self.clauses, clause]
        return longer

    @operation("whenMatchedUpdate", "whenMatchedUpdateAll")
    def when_matched_update(self, condition: Any = None, set: Any = None) -> "Merge":
        return self._with(MergeClause(self.py, "MATCHED", condition).update(set))

    @operation("whenMatchedDelete")
    def when_matched_delete(self, condition: Any = None) -> "Merge":
        return self._with(MergeClause(self.py, "MATCHED", condition).delete())

    @operation("whenNotMatchedInsert", "whenNotMatchedInsertAll")
    def when_not_matched_insert(self, condition: Any = None, values: Any = None) -> "Merge":
        return self._with(MergeClause(self.py, "NOT MATCHED", condition).insert(values))

    @operation("whenNotMatchedBySourceUpdate")
    def when_not_in_source_update(self, condition: Any = None, set: Any = None) -> "Merge":
        return self._with(MergeClause(self.py, "NOT MATCHED BY SOURCE", condition).update(set))

    @operation("whenNotMatchedBySourceDelete")
    def when_not_in_source_delete(self, condition: Any = None) -> "Merge":
        return self._with(MergeClause(self.py, "NOT MATCHED BY SOURCE", condition).delete())

    @operation("withSchemaEvolution")
    def with_schema_evolution(self) -> "Merge":
        evolving = copy(self)
        evolving.evolves = True
        return evolving

    def _sql(self, clause: MergeClause) -> str:
        target = self.target
        test = "" if clause.condition is None else f" AND {target.condition(clause.condition)}"
        values = target.assigned({} if clause.takes_each else clause.assignments or {})
        action = {
            "DELETE": "DELETE",
            "UPDATE": "UPDATE SET "
            + (", ".join(f"{name} = {value}" for name, value in values.items()) or "*"),
            "INSERT": f"INSERT ({', '.join(values)}) VALUES ({', '.join(values.values())})"
            if values
            else "INSERT *",
        }[clause.action]
        return f"WHEN {clause.when}{test} THEN {action}"

    @operation()
    def execute(self) -> Unknown:
        target, source = self.target, self.source
        for clause in (one for one in self.clauses if one.takes_each):
            source = source.with_columns(clause.assignments)
        if (
            self.evolves
            or self.py.shared(SessionState).merges_schemas
            or any(one.takes_each for one in self.clauses)
        ):
            source = source.next(source.frame.evolving())
        aliases = [f"{fragments.name(name)}." for name in (self.alias_name, target.alias_name)]
        clauses = f"ON {target.condition(self.condition)} {' '.join(map(self._sql, self.clauses))}"
        clauses = QUALIFIERS.sub(lambda found: aliases[found[0] == target.rows.frame.qualifier], clauses)
        using = f"{source.frame} AS {fragments.name(self.alias_name)}"
        statement = clauses if target.is_path else f"MERGE INTO {{}} USING {using} {clauses}"
        return target.run(statement, source)
