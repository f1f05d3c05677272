"""Stores that earlier releases wrote. Never make one of them again to get a test to pass."""

import json
import tarfile

import pytest

from callisto_dagster.model.tables.events import RUNS
from callisto_dagster.services.reports import latest_report
from callisto_dagster.services.upkeep import all_tables
from callisto_dagster.store.store import FORMAT_VERSION
from callisto_dagster_tests.events import event, write_lines
from callisto_dagster_tests.faults.make_store import STORES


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
