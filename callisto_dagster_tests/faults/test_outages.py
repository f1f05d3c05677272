"""A source that fails midway or is still being written: once it is whole, so are the tables."""

import gzip
import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from callisto_dagster.model.errors import DamageError, StoreError
from callisto_dagster.model.tables.events import EVENT_FILES, RAW_EVENTS, RUNS
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.steps import avro, code, events, pull_requests, runs
from callisto_dagster.services.steps import snowflake as warehouse
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.doubles.pipelines import RENAME, connect
from callisto_dagster_tests.events import event
from callisto_dagster_tests.faults.estate import CONFIG
from callisto_dagster_tests.faults.tables import differences, lines_of

pytest_plugins = ["callisto_dagster_tests.doubles.github"]

EXPORTS = Path(__file__).parents[1] / "sources/snowflake_exports"
LINES = "".join(
    json.dumps(event(run=f"r{number}", job="é"), ensure_ascii=False) + "\n" for number in range(9)
)


def opened(config, home=None):
    Path("callisto.toml").write_text(config)
    return open_workspace(home=home)


def assert_as_if_undisturbed(workspace, step):
    def written(each):
        assert run_step(each, step).problems == []
        return {table.name: lines_of(each.store.frame(table)) for table in step.writes}

    found = written(workspace)
    assert any(found.values())
    assert differences(found, written(open_workspace(home=f"calm-{step.name}"))) == {}


@pytest.mark.parametrize(
    "whole",
    [
        LINES.encode(),
        gzip.compress(LINES.encode()),
        json.dumps([json.loads(line) for line in LINES.splitlines()], indent=1).encode(),
    ],
    ids=["lines", "gzip", "array"],
)
def test_an_event_file_that_is_read_while_it_grows(whole):
    workspace, file = opened('[events]\npaths = ["a.json"]'), Path("a.json")
    for size in (0, 1, LINES.encode().index("é".encode()) + 1, len(whole) // 2, len(whole) - 1):
        file.write_bytes(whole[:size])
        run_step(workspace, events.STEP)
    file.write_bytes(whole)
    assert_as_if_undisturbed(workspace, events.STEP)
    assert workspace.store.count(RAW_EVENTS) == 9


@pytest.mark.parametrize(
    ("step", "folder", "pattern"),
    [(warehouse.STEP, "snowflake", "*.csv"), (avro.STEP, "lake", "*.avro")],
    ids=["exports", "avro"],
)
def test_exports_and_containers_that_are_cut_short(history, step, folder, pattern):
    source = history.estate.folder
    workspace = opened(CONFIG)
    for share in (0.37, 1):
        for file in (source / folder).rglob(pattern):
            copy, data = file.relative_to(source), file.read_bytes()
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(data[: int(len(data) * share)])
            shutil.copystat(file, copy)
        run_step(workspace, step)
    assert_as_if_undisturbed(workspace, step)


def test_s3_throttles_one_object_of_three(s3, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    workspace = opened(f'[events]\npaths = ["s3://lake/e"]\n[[avro]]\npath = "s3://lake/a"\n{s3.config}')
    for name in ("first", "second", "third"):
        s3.put(f"s3://lake/e/{name}.json", json.dumps(event(run=name)).encode())
        s3.put(
            f"s3://lake/a/{name}.avsc", json.dumps({"type": "record", "name": name, "fields": []}).encode()
        )
    for step in (events.STEP, avro.STEP):
        s3.failures["second"] = (503, "SlowDown")
        (problem,) = run_step(workspace, step).problems
        assert "second" in problem and "SlowDown" in problem
        assert workspace.store.count(step.writes[0]) == 2
        s3.failures.clear()
        assert_as_if_undisturbed(workspace, step)


def test_a_store_on_s3_fails_between_two_writes_and_is_not_called_damaged(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    s3.put("s3://lake/store/", b"")
    Path("a.json").write_text(LINES, encoding="utf-8")
    workspace = opened(f'[events]\npaths = ["a.json"]\n{s3.config}', "s3://lake/store")
    for step, part in [(events.STEP, f"{EVENT_FILES.name}/part"), (runs.STEP, f"{RAW_EVENTS.name}/part")]:
        s3.failures[part] = (403, "ExpiredToken")
        with pytest.raises(StoreError, match=r"^s3://lake/store/tables/.*ExpiredToken.*again\.$") as raised:
            run_step(workspace, step)
        assert not isinstance(raised.value, DamageError)
        s3.failures.clear()
        run_step(workspace, step)
    assert [workspace.store.count(table) for table in (RAW_EVENTS, RUNS)] == [9, 9]


def test_snowflake_fails_at_one_statement_after_another(snowflake):
    snowflake.load(EXPORTS, datetime.now(UTC) - datetime(2026, 1, 18, tzinfo=UTC) - timedelta(hours=1))
    workspace = opened(snowflake.config)
    for pattern, refusal in [
        (r"usage\.(columns|query_history)", (630, "Statement reached its statement or warehouse timeout")),
        ("operator_stats", (90073, "Warehouse cannot be resumed: resource monitor has exceeded its quota")),
    ]:
        snowflake.refusals = {pattern: refusal}
        assert refusal[1] in run_step(workspace, warehouse.STEP).problems[0]
    snowflake.refusals = {}
    assert_as_if_undisturbed(workspace, warehouse.STEP)


@pytest.mark.parametrize("step", [pull_requests.STEP, code.STEP], ids=["pull requests", "code"])
def test_github_throttles_after_its_first_answer(github, step):
    workspace, github.most_per_page = connect(github), 1
    for branch in ("one", "two"):
        github.propose(branch, RENAME)

    def throttle(_):
        if len(github.requests) == 2:
            github.fail("GET .*", 429, times=99)

    github.before_answer = throttle
    (problem,) = run_step(workspace, step).problems
    assert "rate limit" in problem
    github.faults.clear()
    assert_as_if_undisturbed(workspace, step)
