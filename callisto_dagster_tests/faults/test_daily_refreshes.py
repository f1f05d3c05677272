"""A day at a time, with all that can happen between two refreshes, the tables are those of a rebuild."""

import shutil
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from random import Random
from unittest.mock import patch

import polars as pl

from callisto_dagster.model.tables.catalog import LINEAGE_CACHE, LINEAGE_INDEX
from callisto_dagster.model.tables.control import STEP_STATE
from callisto_dagster.model.tables.reports import PULL_REQUESTS, PullRequestRow
from callisto_dagster.model.tables.runtime import COMMITS, CommitRow
from callisto_dagster.services.admin.removal import expire_events
from callisto_dagster.services.admin.upkeep import maintain
from callisto_dagster.services.derive.catalog import part
from callisto_dagster.services.derive.refresh import all_steps
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.steps import events, registry
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.store import store as store_module
from callisto_dagster_tests.events import write_lines
from callisto_dagster_tests.faults.daily import DailyJob, daily_waves
from callisto_dagster_tests.faults.estate import copy_store
from callisto_dagster_tests.faults.tables import differences, lines_of
from callisto_dagster_tests.runtime.events import day, save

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


def check_refreshes(folder, seed, days, first, compared, **estate):
    """Returns how many refreshes moved only times, rebuilt a part of the graph, or rebuilt it all."""
    workspace, chance, ways = open_workspace(home=folder / "home"), Random(seed), Counter()
    waves = daily_waves(seed, days, **estate)
    killed_on, maintained_on = chance.sample(range(first + 1, days), 2)
    for today, wave in enumerate(waves):
        write_lines(folder / "events" / f"{today}.jsonl", wave)
        if today < first:
            continue
        events.STEP.load(workspace, [folder / "events"], None)
        if today % 3:
            review(workspace.store, today)
        if today == killed_on:
            derive_until_killed(workspace, chance.randrange(5, 30))
        facts = derive(workspace)["catalog"]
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


def test_daily_refreshes_equal_a_rebuild(tmp_path, monkeypatch):
    monkeypatch.setattr(part, "MAX_SHARE", 2)
    ways = check_refreshes(tmp_path, seed=1, days=12, first=7, compared=(11,), changing=0.025)
    assert ways["part"] >= 2


def test_the_usual_runs_move_only_times(tmp_path):
    Path("callisto.toml").write_text('[catalog]\nregistry = "consumers.yml"')
    Path("consumers.yml").write_text("consumers: [{name: board, reads: shop.mart.t1}]")
    workspace, chance = open_workspace(home=tmp_path / "home"), Random(2)
    run_step(workspace, registry.STEP)
    kinds = ("model", "dated", "files", "reader")
    jobs = [DailyJob(n, kind, f"shop.mart.t{n - 1}", f"shop.mart.t{n}") for n, kind in enumerate(kinds, 1)]
    for days in (range(7), [7]):
        runs = [job.run(chance, today, failing=0) for job in jobs for today in days]
        events.STEP.load(workspace, [save(runs)], None)
        facts = derive(workspace)
    assert facts["job_versions"]["jobs replayed"] == 0
    assert (facts["catalog"]["jobs rebuilt"], facts["catalog"]["scripts bound"]) == (0, 0)
    assert differences(tables_of(workspace), tables_of(rebuilt(workspace, tmp_path / "rebuilt"))) == {}
