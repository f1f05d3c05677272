"""What a job has set up so far. Every way of getting a session or a connection gives the same state."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.frame import Frame
    from callisto_dagster.readers.dataframe.spark.actions import DataFrame
    from callisto_dagster.readers.dataframe.spark.functions import UserFunction


@dataclass
class SessionState:
    """Get it with `py.shared(SessionState)`. Spark's names are kept in lower case."""

    use: dict[str, str] = field(default_factory=dict)  # the USE statements in force, by what each sets
    conf: dict[str, Any] = field(default_factory=dict)
    views: "dict[str, DataFrame]" = field(default_factory=dict)
    used_views: "set[Frame]" = field(default_factory=set)
    functions: "dict[str, UserFunction]" = field(default_factory=dict)
    used_functions: "set[UserFunction]" = field(default_factory=set)
    duckdb_views: dict[str, Any] = field(default_factory=dict)
    # The names in its select lists so far. None stands for one that the engine makes up, and we cannot.
    selected: set[str | None] = field(default_factory=set)

    @property
    def merges_schemas(self) -> bool:
        return str(self.conf.get("spark.databricks.delta.schema.automerge.enabled")).lower() == "true"
