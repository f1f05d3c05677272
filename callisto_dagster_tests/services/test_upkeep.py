from datetime import UTC, datetime

from callisto_dagster.model.tables.events import RAW_EVENTS, RUNS
from callisto_dagster.services.admin.upkeep import maintain
from callisto_dagster.services.ingest.files import ingest
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.events import event, write_lines


def ingest_each(workspace, folder, *batches):
    for number, events in enumerate(batches):
        ingest(workspace, [write_lines(folder / f"{number}.jsonl", events)])


def test_maintenance_joins_files_and_leaves_a_reader_whole(workspace, tmp_path, home):
    ingest_each(workspace, tmp_path, *([event(run=f"r{number}")] for number in range(3)))
    reader = workspace.store.snapshot()
    assert maintain(workspace).facts["small files joined"] >= 4
    assert reader.count(RAW_EVENTS) == 3

    assert maintain(workspace, unused_hours=0).facts["unused files deleted"] >= 6
    assert len(list(home.glob(f"tables/{RAW_EVENTS.name}/*.parquet"))) == 1
    assert [workspace.store.snapshot().count(table) for table in (RAW_EVENTS, RUNS)] == [3, 3]


def test_retention_keeps_whole_runs_and_a_rebuild_forgets_the_rest(callisto, tmp_path):
    (tmp_path / "callisto.toml").write_text("[events]\nkeep_days = 30")
    workspace, old, now = open_workspace(), "2020-01-01T00:00:00Z", datetime.now(UTC).isoformat()
    ingest_each(workspace, tmp_path, [event(at=old, run="old")], [event("START", old)], [event(at=now)])
    assert callisto("maintain", "--format", "json").json["facts"]["events expired"] == 1
    assert sorted(workspace.store.snapshot().frame(RUNS)["run_id"]) == ["old", "r1"]
    assert callisto("rebuild").status == 0
    (run,) = workspace.store.snapshot().rows(RUNS)
    assert (run.run_id, run.started_at.year) == ("r1", 2020)
