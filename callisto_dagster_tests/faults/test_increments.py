"""However the input is split and ordered, the tables are those of a rebuild, and of one refresh over all."""

import pytest

from callisto_dagster.services.admin.upkeep import maintain, rebuild
from callisto_dagster.services.derive.refresh import refresh
from callisto_dagster_tests.faults.estate import Estate, copy_store
from callisto_dagster_tests.faults.tables import ORDERLESS, contents, differences


@pytest.mark.parametrize("seed", [1])
def test_refreshes_in_waves_equal_a_rebuild(tmp_path, home, seed):
    estate = Estate(tmp_path / "estate", waves=3, seed=seed)
    workspace = estate.open(home)
    for wave in estate.waves:
        estate.deliver(wave)
        refresh(workspace)
    in_waves = contents(workspace)
    rebuild(workspace)
    assert differences(in_waves, contents(workspace)) == {}


def test_they_equal_one_refresh_over_everything(history, home):
    workspace = history.estate.open(home)
    refresh(workspace)
    assert all(history.tables[name] for name in ("column_lineage", "job_versions", "quality_assertions"))
    assert differences(history.tables, contents(workspace, ORDERLESS)) == {}


def test_maintenance_after_a_kill_changes_nothing_that_follows(history, home):
    midway = next(commit for commit in history.commits if commit.table == "executions")
    workspace = history.estate.open(copy_store(midway.home, home))
    maintain(workspace, unused_hours=0)
    refresh(workspace)
    assert differences(contents(workspace), history.tables) == {}
