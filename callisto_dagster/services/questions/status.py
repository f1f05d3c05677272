"""What the store holds, as producers reported it."""

import polars as pl

from callisto_dagster.model.errors import InputError, did_you_mean
from callisto_dagster.model.names import Job
from callisto_dagster.model.status import Reject, Run, Runs, Status
from callisto_dagster.model.tables.control import STEP_STATE
from callisto_dagster.model.tables.events import DATASET_EVENTS, JOB_EVENTS, RAW_EVENTS, RAW_REJECTS, RUNS
from callisto_dagster.openlineage.clock import IN_FUTURE
from callisto_dagster.services.admin.health import count_future_events
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.reader import Snapshot
from callisto_dagster.store.spool import Spool


def status(workspace: Workspace, *, with_rejects: bool = False) -> Status:
    snapshot = workspace.store.snapshot()
    parts = ("job_namespace", "job_name", "inputs", "outputs")
    jobs = pl.concat([snapshot.scan(table).select(parts) for table in (RUNS, JOB_EVENTS)])
    datasets = [jobs.select(side).explode(side).drop_nulls().unnest(side) for side in ("inputs", "outputs")]
    datasets.append(snapshot.scan(DATASET_EVENTS))
    return Status(
        events=snapshot.count(RAW_EVENTS),
        rejected=snapshot.count(RAW_REJECTS),
        runs=snapshot.count(RUNS),
        jobs=_distinct(jobs.select("job_namespace", "job_name")),
        datasets=_distinct(pl.concat([named.select("namespace", "name") for named in datasets])),
        store=workspace.store.url,
        newest_event_at=snapshot.scan(RAW_EVENTS)
        .filter(~IN_FUTURE)
        .select(pl.max("event_time"))
        .collect()
        .item(),
        refreshed_at=snapshot.row.created_at if snapshot.row else None,
        problems=source_problems(workspace),
        rejects=_rejects(snapshot) if with_rejects else [],
        future_events=count_future_events(snapshot),
        events_waiting=events_waiting(workspace),
    )


def events_waiting(workspace: Workspace) -> bool:
    return Spool(workspace.store.folder).newest() is not None


def source_problems(workspace: Workspace) -> list[str]:
    """What went wrong when each source was last read."""
    states = sorted(workspace.store.rows(STEP_STATE), key=lambda state: state.step)
    return [f"{state.step}: {problem}" for state in states for problem in state.problems]


def reported_runs(workspace: Workspace, job: str | None = None, limit: int | None = None) -> Runs:
    """One per job and run id, child runs included. `job` is a dotted suffix of a name, in any letter case."""
    runs = workspace.store.snapshot().scan(RUNS)
    if job:
        runs = runs.filter(pl.col("job_name").is_in(_jobs_named(runs, job)))
    shown = ("job_namespace", "job_name", "run_id", "state", "duration_ms", "started_at", "ended_at")
    ordered = runs.sort("first_event_at", *RUNS.key, descending=[True, False, False, False])
    found = ordered.select(shown).collect()
    rows = found.head(limit or found.height).iter_rows()
    return Runs([Run(Job(namespace, name), *rest) for namespace, name, *rest in rows], found.height)


def _jobs_named(runs: pl.LazyFrame, given: str) -> list[str]:
    names = runs.select(pl.col("job_name").unique()).collect()["job_name"].to_list()
    matching = [name for name in names if f".{name}".lower().endswith(f".{given}".lower())]
    if not matching:
        close = did_you_mean(given, [*names, *(name.rpartition(".")[2] for name in names)])
        raise InputError(f"no job is called `{given}`", next_step=close or "`callisto runs` lists them all.")
    return matching


def _distinct(rows: pl.LazyFrame) -> int:
    return int(rows.unique().select(pl.len()).collect().item())


def _rejects(snapshot: Snapshot) -> list[Reject]:
    rows = snapshot.scan(RAW_REJECTS).select(Reject.__struct_fields__).sort("origin", "line").collect()
    return [Reject(*row) for row in rows.iter_rows()]
