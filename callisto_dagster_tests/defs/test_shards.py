import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dagster as dg
import pytest

from callisto_dagster.catalog.lineage.lineage_order import places_in_shard
from callisto_dagster.defs.build import build_definitions
from callisto_dagster.defs.resources import CallistoResource
from callisto_dagster.model.shard import Shard
from callisto_dagster.model.tables.events import RAW_EVENTS
from callisto_dagster.services.derive.refresh import refresh
from callisto_dagster.services.derive.step import run_shard
from callisto_dagster.services.steps import catalog, events
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.events import event, write_lines
from callisto_dagster_tests.faults.tables import contents, differences


def test_shards_leave_the_steps_nothing_heavy_and_give_the_same_tables(sample, home):
    # Beside the sample's own config, so that its files have the same paths.
    config = Path(shutil.copy(sample.config.file, Path(sample.config.file).with_name("shards.toml")))
    config.write_text(config.read_text() + "\n[dagster]\nshards = 3\n")
    resource = CallistoResource(config_file=str(config), home=str(home))
    result = build_definitions(resource).resolve_job_def("refresh").execute_in_process()
    made = {
        e.asset_key.path[-1]: e.materialization.metadata for e in result.get_asset_materialization_events()
    }
    workspace = resource.workspace()
    stored = [made[f"events_{number}"]["new events"].value for number in (1, 2, 3)]
    per_file = sample.store.frame(RAW_EVENTS)["origin"].value_counts().sort("origin")["count"].to_list()
    assert stored == [sum(per_file[number::3]) for number in range(3)]
    assert made["runs"]["done by shards"].value == made["folded_runs"]["done by shards"].value == 3
    assert made["raw_openlineage_events"]["files read"].value == 0
    assert made["catalog_1"]["scripts bound"].value > made["jobs"]["scripts bound"].value == 0
    assert differences(contents(workspace), contents(sample)) == {}
    assert run_shard(workspace, catalog.STEP, Shard(0, 3)).skipped


def test_shards_at_once_number_their_batches_apart_and_a_lost_one_is_made_up_for():
    Path("events").mkdir()
    for day in range(10, 30):
        write_lines(Path(f"events/{day}.jsonl"), [event("START", f"2026-01-{day}T00:00:00Z", run=str(day))])
    Path("callisto.toml").write_text('[events]\npaths = ["events", "gone"]\n')
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(lambda n: run_shard(open_workspace(), events.STEP, Shard(n, 4)), range(3)))
    workspace, stored = open_workspace(), [outcome.facts["new events"] for outcome in outcomes]
    batches = workspace.store.frame(RAW_EVENTS)["batch"].unique_counts()
    assert sorted(batches) == sorted(filter(None, stored))
    outcome = refresh(workspace)["events"]
    assert outcome.facts["new events"] == 20 - sum(stored)
    assert ["gone" in problem for problem in outcome.problems] == [True]


@pytest.mark.parametrize(
    ("ordered", "shares"),
    [
        ([("", "h"), ("h", "a"), ("h", "x"), ("a", "b"), ("x", "y")], [[0, 1, 3], [0, 2, 4]]),
        ([("b", "a"), ("a", "b"), ("", "z")], [[0, 1], [2]]),
        ([("", "a"), ("", "a"), ("z", "")], [[0, 1], [2]]),
        ([("", "a")], [[], [0]]),
        ([], [[], []]),
    ],
    ids=["hub", "cycle", "two writers and a reader", "more shares than work", "nothing"],
)
def test_a_share_holds_all_that_it_builds_on(ordered, shares):
    assert [places_in_shard(ordered, Shard(number, 2)) for number in range(2)] == shares


def test_only_the_refresh_leaves_the_process(monkeypatch):
    pytest.importorskip("dagster_celery")
    monkeypatch.setenv("CALLISTO_BROKER_URL", "redis://127.0.0.1:1/0")
    Path("callisto.toml").write_text('[dagster]\nexecutor = "celery"\n')
    defs = build_definitions()
    assert defs.resolve_job_def("refresh").executor_def.name == "celery"
    assert defs.resolve_job_def("review_pull_request").executor_def is dg.in_process_executor
    given = build_definitions(executor=dg.multiprocess_executor)
    assert given.resolve_job_def("refresh").executor_def is dg.multiprocess_executor
