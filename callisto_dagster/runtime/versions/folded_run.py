"""What numbering needs to know of one execution."""

from dataclasses import dataclass
from datetime import datetime

from callisto_dagster.model.names import Environment
from callisto_dagster.model.runtime import Mode
from callisto_dagster.model.tables.events import RunState


@dataclass(slots=True)
class FoldedRun:
    """The columns of `folded_runs` that decide a version."""

    started_at: datetime
    environment: Environment
    commit: str | None
    dbt_unique_id: str | None
    materialization: str | None
    mode: Mode | None
    target: str | None
    shape_id: str | None
    core_id: str | None
    constants: str | None
    dates: str | None
    state: RunState = "COMPLETE"
    map_index: int | None = None
    dag_run_id: str | None = None
    version_id: str = ""

    @property
    def in_production(self) -> bool:
        return self.environment == "production"
