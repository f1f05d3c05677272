"""Lets several processes share all the work of a step that goes on from a cursor.

Each shard works on a pinned view of the step's inputs, writes its own rows, and then records in `step_state`
that it has finished. If all have, on the inputs as they still are, the step only takes over their cursor.
Otherwise it does the work itself, which is safe to repeat.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import polars as pl

from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.shard import Shard
from callisto_dagster.model.tables.control import STEP_STATE, StepStateRow
from callisto_dagster.services.derive.step import Step, clear_retyped, last_state, recipe_of
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.reader import StoreReader
from callisto_dagster.store.store import Store

_STEP = pl.col("step")


@dataclass(frozen=True)
class Share:
    """The part of a step's work that one process does. It may be all of it."""

    workspace: Workspace
    shard: Shard
    # Empty if nothing has been done yet.
    cursor: str
    # In a shard, the tables as they were when it began.
    inputs: StoreReader
    # Enter it for each write.
    writing: Callable[[], AbstractContextManager[Store]]


@dataclass(frozen=True)
class SharedWork:
    # Readies the step's tables for a start from scratch.
    reset: Callable[[Store], None]
    # Returns the same cursor for every shard.
    work: Callable[[Share], Outcome]

    def run(self, workspace: Workspace, step: Step, cursor: str | None) -> Outcome:
        store = workspace.store
        if finished := store.rows(STEP_STATE, _of_shards(step)):
            store.replace(STEP_STATE, [], _of_shards(step))
        if cursor is None:
            self.reset(store)
        elif reached := _reached_by_all(workspace, step, finished):
            return Outcome({"done by shards": len(finished)}, cursor=reached)
        return self.work(Share(workspace, Shard(0, 1), cursor or "", store, lambda: nullcontext(store)))

    def run_shard(self, workspace: Workspace, step: Step, shard: Shard) -> Outcome:
        store = workspace.store
        with store.locked():
            state = last_state(workspace, step) or self._begin(workspace, step)
            inputs, versions = store.pinned(step.reads + step.writes), store.versions(step.reads)

        @contextmanager
        def writing() -> Iterator[Store]:
            with store.locked():
                if (store.versions(step.reads), last_state(workspace, step)) != (versions, state):
                    raise _OvertakenError
                yield store

        try:
            outcome = self.work(Share(workspace, shard, state.cursor or "", inputs, writing))
            with writing():
                done = StepStateRow(_name(step, shard), state.recipe, versions, outcome.cursor, [])
                store.upsert(STEP_STATE, [done])
        except _OvertakenError:
            return Outcome(skipped="another refresh has written meanwhile, so the step does this work")
        return outcome

    def _begin(self, workspace: Workspace, step: Step) -> StepStateRow:
        """The first shard to come resets the tables for all."""
        store = workspace.store
        store.replace(STEP_STATE, [], _of_shards(step) | (step.name == _STEP))
        clear_retyped(store, step)
        self.reset(store)
        state = StepStateRow(
            step.name, recipe_of(step, workspace.config), store.versions(step.writes), "", []
        )
        store.upsert(STEP_STATE, [state])
        return state


class _OvertakenError(Exception):
    """A shard's rows may be older than those that are stored."""


def _name(step: Step, shard: Shard) -> str:
    return f"{step.name} {shard.number + 1}/{shard.of}"


def _of_shards(step: Step) -> pl.Expr:
    return _STEP.str.starts_with(f"{step.name} ")


def _reached_by_all(workspace: Workspace, step: Step, finished: list[StepStateRow]) -> str | None:
    """The shards' cursor, if all have finished with this code, these settings and these inputs."""
    if not finished:
        return None
    current = recipe_of(step, workspace.config), workspace.store.versions(step.reads)
    names = {state.step for state in finished if (state.recipe, state.tables) == current}
    expected = {_name(step, Shard(number, len(finished))) for number in range(len(finished))}
    return finished[0].cursor if names == expected else None
