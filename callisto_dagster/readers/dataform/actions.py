"""An action as a project declares it, and the chained methods by which JavaScript configures one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from callisto_dagster.sql.javascript.library import BuiltinObject
from callisto_dagster.sql.javascript.values import UNDEFINED, JavaScriptError, plain

TABLE_TYPES = ("table", "view", "incremental")

_SYNONYMS = {"dataset": "schema", "project": "database", "dependencyTargets": "dependencies"}
# The methods and settings that take SQL, by the SQLX block that takes the same.
_SQL = {
    "query": "sql",
    "queries": "sql",
    "where": "incremental_where",
    "preOps": "pre_operations",
    "preOperations": "pre_operations",
    "postOps": "post_operations",
    "postOperations": "post_operations",
}
_SETTERS = (
    *_SQL, "type", "disabled", "protected", "uniqueKey", "materialized", "bigquery", "redshift", "snowflake",
    "dependencies", "hermetic", "tags", "description", "columns", "database", "schema", "assertions",
    "hasOutput",
)  # fmt: skip


@dataclass(eq=False)
class DataformAction:
    file: str
    line: int
    config: dict[str, Any]
    # By SQLX block: text, lists of texts, or functions of the context that give those.
    sql: dict[str, list[Any]] = field(default_factory=dict)
    failure: JavaScriptError | None = None

    @property
    def type(self) -> str:
        return str(plain(self.config.get("type"), ()))

    def set(self, name: str, value: Any = True) -> None:
        name = _SYNONYMS.get(name, name)
        if name in _SQL:
            earlier = self.sql.get(_SQL[name], []) if _SQL[name].endswith("operations") else []
            self.sql[_SQL[name]] = [*earlier, value]
        elif name == "dependencies":
            self.config[name] = [*self.config.get(name, []), *(value if isinstance(value, list) else [value])]
        elif value is not UNDEFINED:
            self.config[name] = copied(value)

    def configure(self, config: Any) -> None:
        if not isinstance(config, dict):
            raise JavaScriptError("an action's settings are not known")
        for name, value in config.items():
            self.set(name, value)

    def methods(self) -> BuiltinObject:
        """What `publish` and the like return."""
        methods = BuiltinObject("action")

        def chained(method: Callable[..., None], *args: Any) -> BuiltinObject:
            method(*args)
            return methods

        methods.update({name: partial(chained, self.set, name) for name in _SETTERS})
        methods["config"] = partial(chained, self.configure)
        return methods


def copied(value: Any, unwrap: Callable[[Any], Any] = lambda value: value) -> Any:
    """A copy that later code cannot change. `unwrap` is applied to each value inside it."""
    left = 100_000

    def copy(one: Any) -> Any:
        nonlocal left
        if (left := left - 1) < 0:
            raise JavaScriptError("an action's settings are too large")
        if isinstance(one, dict):
            return {name: copy(item) for name, item in sorted(one.items()) if item is not UNDEFINED}
        return list(map(copy, one)) if isinstance(one, list) else unwrap(one)

    return copy(value)
