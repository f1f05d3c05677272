"""A writer that is killed, a second writer, a reader meanwhile, and a full disk."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from itertools import groupby
from pathlib import Path
from unittest.mock import patch

import pytest

from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.model.tables.control import INGESTED_NAMESPACES, IngestedNamespaceRow
from callisto_dagster.model.tables.events import RAW_EVENTS
from callisto_dagster.services.derive.refresh import all_steps, refresh, snapshot_tables
from callisto_dagster.services.derive.step import Step, run_step
from callisto_dagster.services.steps import snowflake
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.faults.estate import copy_store
from callisto_dagster_tests.faults.tables import contents, differences, lines_of

STEPS = {table.name: step for step in all_steps() for table in step.writes}
TABLES = {table.name: table for table in snapshot_tables()}


def start(history, home, *arguments, **options):
    command = [Path(sys.executable).with_name("callisto"), *arguments]
    environment = os.environ | {"CALLISTO_HOME": str(home), "RUST_BACKTRACE": "0"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=history.estate.folder, env=environment, **pipes, **options)


def test_a_step_killed_after_any_commit_recovers_though_more_has_arrived(history, tmp_path):
    """Its inputs are moved on to the third wave, so that only the step itself has to run again."""
    killed = [(STEPS[commit.table], commit) for commit in history.commits if commit.table in STEPS]
    assert len(list(groupby(step for step, _ in killed))) >= 8
    for step, commit in killed:
        home = copy_store(commit.home, tmp_path / commit.home.name)
        for folder in (Path("tables", table.name) for table in step.reads):
            if (history.homes[-1] / folder).exists():
                shutil.rmtree(home / folder, ignore_errors=True)
                copy_store(history.homes[-1] / folder, home / folder)
        workspace = history.estate.open(home)
        run_step(workspace, step)
        found = {table.name: lines_of(workspace.store.frame(table)) for table in step.writes}
        assert differences(found, {table.name: history.final(table) for table in step.writes}) == {}, commit


def test_a_reader_sees_nothing_of_a_refresh_until_its_last_commit(history):
    before = history.estate.open(history.homes[0]).store.snapshot()
    *during, last = history.commits
    for commit in during:
        snapshot = history.estate.open(commit.home).store.snapshot()
        assert snapshot.row == before.row
        if table := TABLES.get(commit.table):
            assert lines_of(snapshot.frame(table)) == lines_of(before.frame(table))
    assert history.estate.open(last.home).store.snapshot().row.number == before.row.number + 1


def test_real_kills_one_after_another(history, home):
    """Each comes as soon as a file of that table appears, which is before its commit. No lock is left."""
    workspace = history.resume(home)
    published = workspace.store.snapshot().row
    for table, *command in [
        (RAW_EVENTS.name, "ingest", "events"),
        ("executions", "refresh"),
        ("jobs", "rebuild"),
    ]:
        folder = home / "tables" / table
        files = set(folder.iterdir())
        with start(history, home, *command) as process:
            while set(folder.iterdir()) == files and process.poll() is None:
                time.sleep(0.003)
            process.kill()
        assert process.returncode == -signal.SIGKILL
        assert workspace.store.snapshot().row == published
    refresh(workspace)
    assert differences(contents(workspace), history.tables) == {}


def test_two_refreshes_at_once_do_the_work_once(history, home):
    workspace = history.resume(home)
    number = workspace.store.snapshot().row.number
    processes = [start(history, home, "refresh") for _ in range(2)]
    said = [process.communicate() for process in processes]
    assert [process.returncode for process in processes] == [0, 0], said
    assert workspace.store.snapshot().row.number == number + 1
    assert differences(contents(workspace), history.tables) == {}


def test_a_full_disk_is_a_clear_error_and_loses_nothing(history, home):
    workspace = history.resume(home)
    published = workspace.store.snapshot().row
    # Room for the small writes, so that it fails midway.
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9_000, 9_000))}
    with start(history, home, "refresh", **limit) as process:
        _, said = process.communicate()
    assert process.returncode == 2
    assert "Traceback" not in said
    assert "File too large. Check CALLISTO_HOME, its permissions and its free space" in said.splitlines()[-1]
    assert workspace.store.snapshot().row == published
    refresh(workspace)
    assert differences(contents(workspace), history.tables) == {}


def test_a_view_that_vanished_loses_its_definition_despite_a_kill(tmp_path):
    def export(*names):
        rows = "".join(f"A,B,{name},VIEW,select 1\n" for name in names)
        return "TABLE_CATALOG,TABLE_SCHEMA,TABLE_NAME,TABLE_TYPE,VIEW_DEFINITION\n" + rows

    Path("callisto.toml").write_text('[[snowflake]]\naccount = "acme"\nexports = "exports"')
    workspace, folder = open_workspace(), tmp_path / "exports"
    folder.mkdir()
    for name in ("tables.csv", "views.csv"):
        (folder / name).write_text(export("KEPT", "GONE"))
    run_step(workspace, snowflake.STEP)
    (folder / "tables.csv").write_text(export("KEPT"))
    (folder / "views.csv").unlink()
    killing = patch(
        "callisto_dagster.sources.warehouses.snowflake.objects.columns", side_effect=KeyboardInterrupt
    )
    with killing, pytest.raises(KeyboardInterrupt):
        run_step(workspace, snowflake.STEP)
    run_step(workspace, snowflake.STEP)
    assert [row.name for row in workspace.store.rows(raw.VIEWS)] == ["a.b.kept"]


def test_an_input_written_during_a_step_makes_it_run_again(workspace):
    """Reviews record pull requests without the lock."""

    def record_meanwhile(*_):
        workspace.store.add(INGESTED_NAMESPACES, [IngestedNamespaceRow("s3://lake", "avro")])
        return Outcome()

    step = Step("reading", "runtime", writes=(), reads=(INGESTED_NAMESPACES,), run=record_meanwhile)
    assert [run_step(workspace, step).skipped for _ in range(3)] == [None, None, "nothing new"]
