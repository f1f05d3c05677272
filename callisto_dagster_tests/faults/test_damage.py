"""Tables that are lost or damaged, and a store that a newer release wrote."""

import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from callisto_dagster.cli.main import build_command
from callisto_dagster.model.errors import DamageError, StoreError
from callisto_dagster.model.tables.control import INGESTED_NAMESPACES, SNAPSHOT, IngestedNamespaceRow
from callisto_dagster.model.tables.events import RAW_EVENTS
from callisto_dagster.services.admin.upkeep import rebuild
from callisto_dagster.services.derive.refresh import refresh, snapshot_tables
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.store.store import FORMAT_VERSION
from callisto_dagster_tests.doubles.git import Git
from callisto_dagster_tests.faults.tables import contents, differences
from callisto_dagster_tests.questions.examples import EXAMPLES, command_arguments

TABLES = {table.name: table for table in snapshot_tables()}


def spoil(files, change):
    """Writes new files, since the old ones are links into the shared store."""
    for file in list(files):
        content = file.read_bytes()
        file.unlink()
        if change:
            file.write_bytes(change(content))


def cut_files(table):
    spoil(table.glob("*.parquet"), lambda data: data[:100])


def cut_log(table):
    spoil([max(table.glob("_delta_log/*.json"))], lambda data: data[:100])


DAMAGE = {
    "runs": shutil.rmtree,
    "facet_sets": cut_log,
    "folded_runs": lambda table: spoil([max(table.glob("_delta_log/*.json"))], None),
    "executions": lambda table: spoil(table.glob("*.parquet"), None),
    "datasets": lambda table: spoil(table.glob("*.parquet"), lambda data: bytes(1_000) + data[1_000:]),
    "column_lineage": cut_files,
}


@pytest.fixture
def workspace(history, home, monkeypatch):
    monkeypatch.chdir(history.estate.folder)
    return history.resume(home, after=-1)


def test_rebuild_repairs_each_kind_of_damage(history, workspace, home, callisto):
    for name, damage in DAMAGE.items():
        damage(home / "tables" / name)
        with pytest.raises(DamageError, match=f"tables/{name}: .* run `callisto rebuild`"):
            workspace.store.snapshot().frame(TABLES[name])
    cut_log(home / "tables/step_state")
    cut_files(home / "tables/snapshot")
    assert callisto("rebuild").status == 0
    assert differences(contents(workspace), history.tables) == {}


@pytest.mark.parametrize(
    ("table", "command"),
    [("runs", "refresh"), ("runs", "runs"), ("column_lineage", "trace mart.revenue_daily.revenue")],
)
def test_a_command_names_the_table_in_one_line(workspace, home, callisto, table, command):
    DAMAGE[table](home / "tables" / table)
    ended = callisto(*command.split())
    (line,) = ended.err.splitlines()
    assert ended.status == 2
    assert f"tables/{table}: " in line and "callisto rebuild" in line


def test_a_damaged_raw_table_is_never_deleted_and_is_read_again_once_moved_away(history, workspace, home):
    table = home / "tables" / RAW_EVENTS.name
    cut_files(table)
    with pytest.raises(StoreError, match=f"{RAW_EVENTS.name}: .* It cannot be rebuilt"):
        rebuild(workspace)
    table.rename(home / "set-aside")
    with pytest.raises(DamageError, match="missing"):
        refresh(workspace)
    assert RAW_EVENTS.name in rebuild(workspace).notes[0]
    refresh(workspace)
    assert differences(contents(workspace), history.tables) == {}


ARGUMENTS = {
    **{name.replace("_", "-"): command_arguments(name) for name in EXAMPLES},
    "ask": ["what reads orders"],
    "cypher": ["match (n) return n"],
    **{name: ["--repo", "repo", "--base", "main", "--head", "main"] for name in ("impact", "fix")},
    "ingest": ["."],
    "serve": ["--port", "0"],
}
WITHOUT_A_STORE = {"init", "demo", "sql-lineage"}


@pytest.mark.parametrize("command", sorted(set(build_command().commands) - WITHOUT_A_STORE))
def test_every_command_refuses_a_newer_store_and_leaves_it_alone(newer, home, callisto, command, monkeypatch):
    monkeypatch.delattr("os.execve")  # Or a `ui` that did not refuse would take the place of pytest.
    if command in ("impact", "fix"):
        Git(Path("repo")).commit("main", {"a.sql": "select 1"})
    before = set(home.glob("tables/**/*"))
    ended = callisto(command, *ARGUMENTS.get(command, ()))
    assert ended.status != 0
    assert "a newer Callisto wrote this store" in ended.out + ended.err
    assert set(home.glob("tables/**/*")) == before


def test_a_writer_without_the_lock_refuses_it_too(newer):
    with pytest.raises(StoreError, match="a newer Callisto"):
        newer.add(INGESTED_NAMESPACES, [IngestedNamespaceRow("s3://lake", "avro")])


@pytest.fixture
def newer():
    store = open_workspace().store
    store.replace(SNAPSHOT, [replace(store.publish([], "1"), format_version=FORMAT_VERSION + 1)])
    return store
