"""A day at a time, with all that can happen between two refreshes, the tables are those of a rebuild."""

from pathlib import Path
from random import Random

from callisto_dagster.services.derive.catalog import part
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.steps import events, registry
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.faults.daily import DailyJob, daily_waves
from callisto_dagster_tests.faults.refreshing import check_refreshes, derive, rebuilt, tables_of
from callisto_dagster_tests.faults.tables import differences
from callisto_dagster_tests.runtime.events import save


def test_daily_refreshes_equal_a_rebuild(tmp_path, monkeypatch):
    monkeypatch.setattr(part, "MAX_SHARE", 2)
    ways = check_refreshes(tmp_path, daily_waves(1, 12, changing=0.025), seed=1, first=7, compared=(11,))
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
