"""Stores that earlier releases wrote. Never make one of them again to get a test to pass."""

import json
import tarfile

import msgspec
import polars as pl
import pytest
from deltalake import write_deltalake

from callisto_dagster.model.fingerprint import packed_digest
from callisto_dagster.model.tables.catalog import LINEAGE_CACHE
from callisto_dagster.model.tables.events import RUNS
from callisto_dagster.services.admin.upkeep import all_tables
from callisto_dagster.services.derive.refresh import refresh
from callisto_dagster.services.ingest.receive import check_body, keep
from callisto_dagster.services.review.reports import latest_report
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.store.spool import Spool
from callisto_dagster.store.store import FORMAT_VERSION
from callisto_dagster_tests.events import event, write_lines
from callisto_dagster_tests.faults.make_released_store import ARCHIVE, WRITTEN_IN
from callisto_dagster_tests.faults.make_store import STORES
from callisto_dagster_tests.faults.tables import ORDERLESS, contents, differences
from callisto_dagster_tests.faults.traces import files_holding


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_it_is_read_whole_refreshed_and_rebuilt(version, workspace, home, callisto, tmp_path):
    with tarfile.open(STORES / f"format-{version}.tar.xz") as archive:
        archive.extractall(home, filter="data")
    store, counts = workspace.store, json.loads((home / "counts.json").read_text())
    assert counts.items() <= {table.name: len(store.rows(table)) for table in all_tables()}.items()
    assert latest_report(workspace, "acme/pipelines", 1).report.impacts

    write_lines(tmp_path / "new.jsonl", [event()])
    (tmp_path / "callisto.toml").write_text('[events]\npaths = ["new.jsonl"]')
    for command in ("refresh", "rebuild"):
        assert callisto(command).status == 0
        assert store.snapshot().count(RUNS) == counts[RUNS.name] + 1
        assert "revenue_daily" in callisto("trace", "staging.stg_orders.amount").out
    assert all(store.count(table) >= counts.get(table.name, 0) for table in all_tables() if table.raw)


def test_an_earlier_release_finds_nothing_in_the_lineage_cache_that_it_would_misread(sample):
    """It trusts any row whose key is the hash of some contents to hold them compressed."""
    rows = sample.store.rows(LINEAGE_CACHE)
    assert rows
    assert all(row.key != packed_digest(msgspec.msgpack.decode(row.value)) for row in rows)


QUESTIONS = [
    "status",
    "coverage",
    "trace staging.stg_orders.amount",
    "show jdbc",
    "why shop.public.b",
    "compare revenue_daily",
    "impact --repo repo --base main --head rename-order-amount",
]
# These say which store it is, and when it was refreshed.
_OWN = ("store", "refreshed_at", "lineage_age_seconds")


def _move_origins(home, folder):
    """As if the store had been written where it now is, so that it knows the files that it has read."""
    for table in home.glob("tables/raw_openlineage_*"):
        origin = pl.col("origin").str.replace(str(WRITTEN_IN), str(folder), literal=True)
        write_deltalake(table, pl.read_delta(str(table)).with_columns(origin), mode="overwrite")


def test_a_released_store_answers_after_one_refresh_as_a_new_one_does(home, tmp_path, callisto, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    old, new = open_workspace(), open_workspace(home=tmp_path / "new")
    counts = json.loads((tmp_path / "counts.json").read_text())
    assert counts.items() <= {table.name: len(old.store.rows(table)) for table in all_tables()}.items()
    assert "revenue_daily" in callisto("trace", "snowflake://acme-prod/analytics.staging.stg_orders").out
    assert len(files_holding(home, "hunter2")) > 10

    _move_origins(home, tmp_path.resolve())
    keep(Spool(new.store.folder), check_body((tmp_path / "posted.json").read_bytes()))
    answers = []
    for workspace in (old, new):
        refresh(workspace)
        monkeypatch.setenv("CALLISTO_HOME", workspace.store.url)
        found = (callisto(*question.split(), "--format", "json").json for question in QUESTIONS)
        answers.append([{key: value for key, value in one.items() if key not in _OWN} for one in found])
    assert differences(contents(old, ORDERLESS), contents(new, ORDERLESS)) == {}
    assert answers[0] == answers[1]
    assert answers[0][-1]["verdict"] == "breaks"
    assert files_holding(home, "hunter2") == []
