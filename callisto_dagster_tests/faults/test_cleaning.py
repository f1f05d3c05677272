"""Credentials that earlier code stored leave the tables, and their earlier versions too."""

from pathlib import Path
from unittest.mock import patch

import pytest

from callisto_dagster.model import secrets
from callisto_dagster.model.tables.catalog import TABLE_LINEAGE
from callisto_dagster.model.tables.control import INGESTED_NAMESPACES, IngestedNamespaceRow
from callisto_dagster.model.tables.events import RAW_EVENTS, RUNS
from callisto_dagster.model.tables.snowflake import QUERIES
from callisto_dagster.services.admin.upkeep import maintain
from callisto_dagster.services.derive import cleaning
from callisto_dagster.services.derive.refresh import refresh
from callisto_dagster.services.ingest.files import ingest
from callisto_dagster.services.ingest.receive import check_values, keep
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.sources.events.canonical import forget_parts
from callisto_dagster.store import store as store_module
from callisto_dagster.store.spool import Spool
from callisto_dagster_tests.events import dataset, event, write_lines
from callisto_dagster_tests.faults.traces import files_holding


def leaking(run, password="hunter2"):
    return event(
        "FAIL" if run == "failed" else "COMPLETE",
        run=run,
        run_facets={"errorMessage": {"message": f"PGPASSWORD={password} psql"}},
        job_facets={"sql": {"query": f"SET fs.s3a.secret.key={password}; insert into db.s.b select 1 as id"}},
        inputs=[dataset("t", f"jdbc:oracle:thin:etl/{password}@db:1521")],
        outputs=[dataset("db.s.b")],
    )


@pytest.fixture
def leaky(workspace, home):
    """A store written by code that saw no credential anywhere. One run has outlived its events."""
    Path("query_history.csv").write_text("QUERY_ID,QUERY_TEXT\nq,create user u password=hunter2\n")
    with patch.object(secrets, "_spans", lambda _: ()), patch.object(cleaning, "code_version", lambda: "old"):
        secrets._remembered.cache_clear()
        ingest(workspace, [write_lines(Path("old.jsonl"), [leaking("expired")])])
        ingest(workspace, [write_lines(Path("a.jsonl"), [leaking("r1"), leaking("failed")])])
        ingest(workspace, [Path("query_history.csv")], "snowflake", "acme")
        workspace.store.delete(RAW_EVENTS, "run_id = 'expired'")
        keep(Spool(home), check_values([leaking("r1", "hunter2b")]))
        refresh(workspace)
        keep(Spool(home), check_values([leaking("spooled"), {**leaking("undated"), "eventTime": None}]))
    secrets._remembered.cache_clear()
    forget_parts()
    holders = files_holding(home, "hunter2")
    assert any("_delta_log" in file for file in holders) and any("datasets" in file for file in holders)
    return workspace


def test_no_file_holds_one_after_a_refresh_that_was_killed_twice(leaky, home, monkeypatch):
    monkeypatch.setattr(cleaning, "_ROWS_AT_ONCE", 1)
    store, write = leaky.store, store_module.write_deltalake

    def write_and_die(target, *rows, **options):
        write(target, *rows, **options)
        if Path(getattr(target, "table_uri", target)).name == last_table:
            raise KeyboardInterrupt

    for last_table in (RAW_EVENTS.name, "snapshot"):
        with patch.object(store_module, "write_deltalake", write_and_die), pytest.raises(KeyboardInterrupt):
            refresh(leaky)
        assert store.snapshot().rows(TABLE_LINEAGE), last_table
    refresh(leaky)
    assert files_holding(home, "hunter2") == []

    snapshot = store.snapshot()
    assert sorted(row.run_id for row in snapshot.rows(RUNS)) == ["expired", "failed", "r1", "spooled"]
    assert sorted(row.run_id for row in snapshot.rows(RAW_EVENTS)) == ["failed", "r1", "spooled"]
    assert snapshot.rows(QUERIES)[0].query_text == "create user u password=***"
    assert all(outcome.skipped for outcome in refresh(leaky).values())
    again = write_lines(Path("again.jsonl"), [leaking("r1")])
    assert ingest(leaky, [again]).facts["new events"] == 0
    maintain(leaky, unused_hours=0)
    assert store.snapshot().count(RUNS) == 4


def test_new_code_that_finds_none_keeps_the_earlier_versions(workspace):
    with patch.object(cleaning, "code_version", lambda: "old"):
        ingest(workspace, [write_lines(Path("a.jsonl"), [leaking("r1")])])
    before = workspace.store.snapshot()
    ingest(workspace, [write_lines(Path("b.jsonl"), [leaking("r2")])])
    assert (before.count(RUNS), workspace.store.snapshot().count(RUNS)) == (1, 2)


def test_earlier_versions_are_erased_on_s3(s3):
    s3.put("s3://store/mark", b"")
    Path("callisto.toml").write_text(s3.config)
    store = open_workspace(home="s3://store/home").store
    for namespace in ("hunter2", "published", "newer"):
        store.replace(INGESTED_NAMESPACES, [IngestedNamespaceRow(namespace, "events")])
        if namespace == "published":
            store.publish([INGESTED_NAMESPACES], "")
    store.erase_before(INGESTED_NAMESPACES, 1, shared=True)
    for entry in s3.client.list_objects_v2(Bucket="store")["Contents"]:
        file = Path("copy", entry["Key"])
        file.parent.mkdir(parents=True, exist_ok=True)
        s3.client.download_file("store", entry["Key"], str(file))
    assert files_holding(Path("copy"), "hunter2") == []
    read = [reader.rows(INGESTED_NAMESPACES)[0].namespace for reader in (store.snapshot(), store)]
    assert read == ["published", "newer"]
