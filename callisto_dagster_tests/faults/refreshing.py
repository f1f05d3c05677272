"""Refreshes a store a day at a time, with all that can happen in between, and compares it with a rebuild."""

import shutil
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from random import Random
from unittest.mock import patch

import polars as pl

from callisto_dagster.model.tables.catalog import LINEAGE_CACHE, LINEAGE_INDEX
from callisto_dagster.model.tables.control import STEP_STATE
from callisto_dagster.model.tables.reports import PULL_REQUESTS, PullRequestRow
from callisto_dagster.model.tables.runtime import COMMITS, CommitRow
from callisto_dagster.services.admin.removal import expire_events
from callisto_dagster.services.admin.upkeep import maintain
from callisto_dagster.services.derive.refresh import all_steps
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.steps import events
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.store import store as store_module
from callisto_dagster_tests.events import write_lines
from callisto_dagster_tests.faults.estate import copy_store
from callisto_dagster_tests.faults.tables import differences, lines_of
from callisto_dagster_tests.runtime.events import day

DERIVED = [step for step in all_steps() if not step.is_source]
# These read nothing that retention deletes.
SUMMING = [step for step in DERIVED if step.name not in ("runs", "folded_runs")]
# The caches lose their unused entries only in a pass over the whole graph.
COMPARED = [table for step in SUMMING for table in step.writes if table not in (LINEAGE_INDEX, LINEAGE_CACHE)]


class Killed(Exception):
    pass


def derive(workspace):
    with workspace.store.locked():
        return {step.name: run_step(workspace, step).facts for step in DERIVED}


def derive_until_killed(workspace, commits):
    write, left = store_module.write_deltalake, iter(range(commits, -1, -1))

    def write_or_die(*arguments, **options):
        if not next(left):
            raise Killed
        write(*arguments, **options)

    with patch.object(store_module, "write_deltalake", write_or_die), suppress(Killed):
        derive(workspace)


def tables_of(workspace):
    return {table.name: lines_of(workspace.store.frame(table)) for table in COMPARED}


def rebuilt(workspace, folder):
    copy = open_workspace(home=copy_store(workspace.store.folder, folder))
    copy.store.replace(STEP_STATE, [], pl.col("step").is_in([step.name for step in SUMMING]))
    for table in (table for step in SUMMING for table in step.writes):
        shutil.rmtree(folder / "tables" / table.name, ignore_errors=True)
    derive(copy)
    return copy


def review(store, today):
    """The pull request that the previews of a few days ago ran for is found, and then merged."""
    number, merged = today // 3 - 1, today % 3 == 2
    head, merge = f"feed{number:036}", f"c0de{number + 1:036}"
    pull = PullRequestRow(
        repository="acme/shop",
        number=number,
        head_commit=head,
        is_head=True,
        title="Edit",
        url="",
        author=None,
        state="merged" if merged else "open",
        draft=False,
        base_branch="main",
        head_branch="edit",
        merge_commit=merge if merged else None,
        test_merge_commits=[],
        created_at=day(3 * number),
        updated_at=day(today),
        merged_at=day(3 * number + 2) if merged else None,
    )
    store.upsert(PULL_REQUESTS, [pull])
    if merged:
        files = [f"jobs/t{job}.sql" for job in range(number, 40, 2)]
        store.add(COMMITS, [CommitRow("acme/shop", merge, number + 1, day(today), number, files)])


def check_refreshes(folder, waves, seed, first, compared):
    """Returns how many refreshes moved only times, rebuilt a part of the graph, or rebuilt it all."""
    workspace, chance, ways = open_workspace(home=folder / "home"), Random(seed), Counter()
    killed_on, maintained_on = chance.sample(range(first + 1, len(waves)), 2)
    for today, wave in enumerate(waves):
        write_lines(folder / "events" / f"{today}.jsonl", wave)
        if today < first:
            continue
        events.STEP.load(workspace, [folder / "events"], None)
        if today == first:
            for step in (step for step in all_steps() if step.is_source):
                assert not run_step(workspace, step).problems
        if today % 3:
            review(workspace.store, today)
        if today == killed_on:
            derive_until_killed(workspace, chance.randrange(5, 30))
        facts = derive(workspace)["catalog"]
        if facts:  # Else the refresh ended before it was to be killed.
            ways[{0: "times", facts["jobs"]: "whole"}.get(facts["jobs rebuilt"], "part")] += 1
        if today == maintained_on:
            maintain(workspace, unused_hours=0)
            # Retention deletes the events of the first days, and their runs stay.
            expire_events(workspace.store, (datetime.now(UTC) - day(first - 3)).days)
        if today in compared:
            again = rebuilt(workspace, folder / f"rebuilt-{today}")
            found = differences(tables_of(workspace), tables_of(again))
            assert not found, f"seed {seed}, day {today}: {found}"
    return ways
