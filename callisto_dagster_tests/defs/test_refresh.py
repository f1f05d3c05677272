import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest
import yaml

from callisto_dagster.defs.build import build_definitions
from callisto_dagster.defs.resources import CallistoResource
from callisto_dagster.model.errors import ConfigError
from callisto_dagster.model.tables.events import RAW_EVENTS
from callisto_dagster.services.admin.dagster_home import dagster_home
from callisto_dagster.services.derive.refresh import snapshot_tables

ROOT = Path(__file__).parents[2]


def event(at):
    return json.dumps(
        {
            "eventType": "COMPLETE",
            "eventTime": at.isoformat(),
            "job": {"namespace": "jobs", "name": "load"},
            "run": {"runId": "1"},
            "inputs": [{"namespace": "kafka://events", "name": "orders"}],
            "outputs": [{"namespace": "kafka://events", "name": "clean_orders"}],
        }
    )


def refresh():
    result = build_definitions().resolve_job_def("refresh").execute_in_process(raise_on_error=False)
    failed = {
        (c.asset_key.path[0], c.check_name): c for c in result.get_asset_check_evaluations() if not c.passed
    }
    return result, failed


def test_both_locations_load_with_no_config_store_or_credentials(home):
    script = (
        "import sys, dagster as dg\n"
        "from callisto_dagster.definitions import defs\n"
        "from callisto_dagster.defs.estate.location import estate\n"
        "dg.Definitions.validate_loadable(defs), dg.Definitions.validate_loadable(estate())\n"
        "assert not {'dagster_snowflake', 'dagster_aws'} & set(sys.modules)\n"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert not home.exists()


def test_every_table_is_a_described_asset_before_the_snapshot():
    defs = build_definitions()
    graph = defs.resolve_asset_graph()
    before = dg.AssetSelection.assets("snapshot").upstream().resolve(graph)
    for table in snapshot_tables():
        asset = graph.get(dg.AssetKey(table.name))
        assert asset.key in before or asset.is_external
        assert asset.description == table.meaning
        listed = {column.name for column in asset.metadata["dagster/column_schema"].columns}
        assert listed >= {column.name for column in table.columns}
    assert defs.resolve_job_def("refresh").executor_def is dg.in_process_executor


def test_trouble_shows_as_checks_and_the_refresh_goes_on(workspace):
    Path("events.jsonl").write_text(event(datetime.now(UTC) - timedelta(days=3)) + "\n{}\n")
    Path("callisto.toml").write_text('[events]\npaths = ["events.jsonl", "gone"]\n')
    result, failed = refresh()
    assert result.success
    assert {check: found.severity.value for check, found in failed.items()} == {
        ("raw_openlineage_events", "source_read"): "ERROR",
        ("raw_openlineage_rejects", "no_rejects"): "WARN",
        ("namespace_coverage", "all_mapped"): "WARN",
        ("namespace_coverage", "events_are_fresh"): "WARN",
    }
    assert "gone" in failed["raw_openlineage_events", "source_read"].metadata["problems"].value
    assert "3 days old" in failed["namespace_coverage", "events_are_fresh"].metadata["found"].value
    made = {
        e.asset_key.path[0]: e.materialization.metadata for e in result.get_asset_materialization_events()
    }
    assert "gone" in failed["raw_openlineage_events", "source_read"].metadata["cause"].value
    assert "callisto coverage" in failed["namespace_coverage", "all_mapped"].metadata["next step"].value
    assert [name for name, entries in made.items() if "scripts bound" in entries] == ["jobs"]
    assert made["runs"]["dagster/row_count"].value == 1
    assert made["raw_snowflake_tables"]["skipped"].value
    assert workspace.store.snapshot().count(RAW_EVENTS) == 1


def test_a_repository_with_no_token_fails_its_checks(monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN", raising=False)
    Path("callisto.toml").write_text('[[repositories]]\nname = "acme/pipelines"\n')
    _, failed = refresh()
    unread = {table: found for (table, check), found in failed.items() if check == "source_read"}
    assert set(unread) == {"raw_pull_requests", "raw_code_definitions"}
    assert all("GITHUB_TOKEN" in found.metadata["cause"].value for found in unread.values())


def test_a_repeated_key_fails_its_check(workspace, callisto):
    Path("events.jsonl").write_text(event(datetime.now(UTC)))
    assert callisto("ingest", "events.jsonl").status == 0
    workspace.store.replace(RAW_EVENTS, workspace.store.rows(RAW_EVENTS) * 2)
    _, failed = refresh()
    assert failed["raw_openlineage_events", "unique_key"].metadata["repeated rows"].value == 1


def test_a_config_that_breaks_later_fails_the_run_in_plain_words():
    job = build_definitions().resolve_job_def("refresh")
    Path("callisto.toml").write_text("[evnts]\n")
    with pytest.raises(dg.Failure, match="Did you mean events"):
        job.execute_in_process()


def test_the_schedule_follows_the_config_and_waits_for_a_refresh_under_way(tmp_path):
    (tmp_path / "other.toml").write_text('[dagster]\nschedule = "0 * * * *"\n')
    defs = build_definitions(CallistoResource(config_file="other.toml"))
    schedule, instance = (
        defs.resolve_schedule_def("refresh_schedule"),
        dg.DagsterInstance.local_temp(str(tmp_path)),
    )
    assert schedule.cron_schedule == "0 * * * *"
    assert len(schedule.evaluate_tick(dg.build_schedule_context(instance)).run_requests) == 1
    instance.add_run(dg.DagsterRun("refresh", status=dg.DagsterRunStatus.STARTED))
    assert "under way" in schedule.evaluate_tick(dg.build_schedule_context(instance)).skip_message


@pytest.mark.parametrize("schedule", ["every hour", "61 * * * *", "@sometimes"])
def test_a_bad_schedule_is_a_config_error(schedule):
    Path("callisto.toml").write_text(f'[dagster]\nschedule = "{schedule}"\n')
    with pytest.raises(ConfigError, match="cron line"):
        build_definitions()


@pytest.mark.parametrize("name", ["dagster.yaml", "workspace.yaml"])
def test_the_ui_command_has_the_projects_own_settings(workspace, name):
    written = dagster_home(workspace.store) / name
    assert yaml.safe_load(written.read_text()) == yaml.safe_load((ROOT / name).read_text())
