"""A step of the refresh: which tables it reads and writes, and when it need not run.

The CLI runs the steps in order; in Dagster each table that a step writes is an asset.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

import msgspec
import polars as pl
from xxhash import xxh3_64_hexdigest

from callisto_dagster.model.code_version import code_version
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.errors import noting_failure
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.secrets import scrub
from callisto_dagster.model.shard import Shard
from callisto_dagster.model.tables.control import STEP_STATE, StepStateRow
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.services.derive.cleaning import is_scrubbed, scrub_store
from callisto_dagster.services.derive.damage import naming_damage, refuse_lost
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.changes import Since
from callisto_dagster.store.store import Store

_BY_NAME = attrgetter("name")


@dataclass(frozen=True)
class Step:
    """`run` takes the workspace and the cursor that its last finished run returned.

    The cursor is None when the step must start from scratch: at first, on a rebuild, and after a change of
    code or settings. A run may be killed between any two writes, so repeating it must do no harm.
    """

    name: str
    group: Literal["sources", "catalog", "runtime"]
    writes: tuple[Table[Any], ...]
    run: Callable[[Workspace, str | None], Outcome]
    reads: tuple[Table[Any], ...] = ()
    # All that the result depends on besides `reads` and the code: config sections, file contents.
    settings: Callable[[Config], object] = lambda _: None
    # Does one shard of the heavy work, in parallel with the others, so that `run` finds it done.
    run_shard: Callable[[Workspace, Shard], Outcome] | None = None
    # For a source: loads the paths and the namespace given to `callisto ingest --kind <name>`.
    load: Callable[[Workspace, Sequence[Path], str | None], Outcome] | None = None
    # For a source that is a local file beside the config: it is read before every snapshot.
    with_config: bool = False

    @property
    def precedes_snapshot(self) -> bool:
        return self.with_config or not self.is_source

    @property
    def is_source(self) -> bool:
        """A source looks outside on every refresh; any other step runs only when its inputs changed."""
        return self.group == "sources"


@contextmanager
def rare_collections() -> Iterator[None]:
    """Collects garbage less often. Steps make millions of objects, and it took a fifth of their time."""
    usual = gc.get_threshold()
    gc.set_threshold(500_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@rare_collections()
def run_step(workspace: Workspace, step: Step) -> Outcome:
    store, tables = workspace.store, step.reads + step.writes
    with store.locked(), naming_damage(store, tables):
        store.snapshot()  # Refuses a newer store before anything is written to it.
        recipe = recipe_of(step, workspace.config)
        states = scrubbed_states(workspace)
        refuse_lost(store, states, tables)
        last = next((state for state in states if state.step == step.name), None)
        if last and last.recipe != recipe:
            # Deleted before the run: after a kill, the old settings must not trust half-written tables.
            store.replace(STEP_STATE, [], pl.col("step") == step.name)
            last = None
        if last and not step.is_source and last.tables == store.versions(tables):
            return Outcome(skipped="nothing new")
        workspace.progress(step.name)
        if not last:
            clear_retyped(store, step)
        cursor = last.cursor if last else None
        # Read before the run, since pull requests are written without the lock and may change meanwhile.
        read = store.versions(step.reads)
        outcome = _read_source(workspace, step, cursor) if step.is_source else step.run(workspace, cursor)
        versions = [] if step.is_source else sorted(read + store.versions(step.writes), key=_BY_NAME)
        outcome = replace(
            outcome, problems=list(map(scrub, outcome.problems)), notes=list(map(scrub, outcome.notes))
        )
        state = StepStateRow(step.name, recipe, versions, outcome.cursor, outcome.problems)
        store.upsert(STEP_STATE, [state])
        return outcome


def since_last_run(workspace: Workspace, step: Step) -> Since | None:
    """What has changed since the step last finished. None if it must start from scratch.

    A killed run leaves this as it was, so the next run is given the same changes again, and any later ones.
    """
    state = last_state(workspace, step)
    return Since(workspace.store, {table.name: table.version for table in state.tables}) if state else None


def last_state(workspace: Workspace, step: Step) -> StepStateRow | None:
    """How the step last ended, if that was with this code and these settings."""
    ours = step.name, recipe_of(step, workspace.config)
    return next(
        (state for state in workspace.store.rows(STEP_STATE) if (state.step, state.recipe) == ours), None
    )


def since_whole_run(workspace: Workspace, step: Step) -> Since | None:
    """For a step that adds changes to its own tables: also None if a killed run has added some already."""
    since = since_last_run(workspace, step)
    return since if since and since.is_unchanged(step.writes) else None


def keep_cursor(workspace: Workspace, step: Step, cursor: str) -> None:
    """For a source with a long read: stores its cursor so far, from which it goes on after a kill."""
    workspace.store.upsert(
        STEP_STATE, [StepStateRow(step.name, recipe_of(step, workspace.config), [], cursor, [])]
    )


@rare_collections()
def run_shard(workspace: Workspace, step: Step, shard: Shard) -> Outcome:
    """Runs one shard of a step, locking only to write. The step itself does whatever is left undone."""
    assert step.run_shard, "this step has no shards"
    store, tables = workspace.store, step.reads + step.writes
    with naming_damage(store, tables):
        store.snapshot()  # Refuses a newer store before anything is written to it.
        states, current = store.rows(STEP_STATE), (step.name, recipe_of(step, workspace.config))
        refuse_lost(store, states, tables)
        if not is_scrubbed(states):
            with store.locked():
                states = scrubbed_states(workspace)
        last = next((state for state in states if (state.step, state.recipe) == current), None)
        if last and not step.is_source and last.tables == store.versions(tables):
            return Outcome(skipped="nothing new")
        return step.run_shard(workspace, shard)


def scrubbed_states(workspace: Workspace) -> list[StepStateRow]:
    """Each step's last state. If the code is new, the store is first scrubbed of credentials."""
    if not is_scrubbed(states := workspace.store.rows(STEP_STATE)):
        from callisto_dagster.services.derive.refresh import snapshot_tables

        scrub_store(workspace, snapshot_tables())
        return workspace.store.rows(STEP_STATE)
    return states


def clear_retyped(store: Store, step: Step) -> None:
    """Clears derived tables in which a column's type changed, since they cannot be updated in place."""
    for table in step.writes:
        if not table.raw and store.is_retyped(table):
            store.clear(table)


def _read_source(workspace: Workspace, step: Step, cursor: str | None) -> Outcome:
    """A failing source keeps its earlier rows, and the refresh goes on."""
    problems: list[str] = []
    with noting_failure(problems):
        return step.run(workspace, cursor)
    return Outcome(problems=problems, cursor=cursor)


def recipe_of(step: Step, config: Config) -> str:
    parts = [code_version(), step.settings(config)]
    return xxh3_64_hexdigest(msgspec.json.encode(parts, order="sorted"))
