"""Snowflake's objects: the lineage that users reported, and statements that are cut short or mangled."""

import json
import tomllib
from pathlib import Path

import pytest

from callisto_dagster.sql.dialects import tokenizer_of
from callisto_dagster_tests.impact.pull_request_cases import report_on
from callisto_dagster_tests.sql import sql_score
from callisto_dagster_tests.sql.estate import bound

REPORTED = Path(__file__).parent / "cases" / "snowflake-reports.jsonl"
PULL_REQUESTS = Path(__file__).parents[1] / "impact" / "pull_requests" / "snowflake-objects.toml"
CASES = tomllib.loads(PULL_REQUESTS.read_text(encoding="utf-8"))
FILES = CASES["farm"]["files"]


def test_the_reported_statements_are_exact(callisto):
    cases = list(map(json.loads, REPORTED.read_text(encoding="utf-8").splitlines()))
    answers = map(json.loads, callisto("sql-lineage", "--batch", REPORTED).out.splitlines())
    scored = sql_score.score(cases, answers)
    assert (scored["misses"], scored["groups"]["all"]["direct"]["exact"]) == ({}, 2)


@pytest.mark.parametrize("path", FILES)
def test_a_mangled_statement_is_bound_or_noted(path):
    sql = FILES[path]
    for token in tokenizer_of("snowflake").tokenize(sql)[2:]:
        for mangled in (sql[: token.start], sql[: token.start] + sql[token.end + 1 :]):
            result = bound(mangled)
            assert result.writes or result.notes or result.errors or result.skipped or result.results
            assert [note for note in result.notes if note.name.endswith("Error")] == []


def test_a_stage_keeps_no_credential():
    result = bound("create stage s url = 's3://k:hunter2@b/x' credentials = (aws_secret_key = 'hunter2')")
    assert result.writes[0].location.name == "s3://b/x"
    assert "hunter2" not in repr(result)


def test_tasks_that_define_tasks_without_end_are_refused():
    assert bound("create task a as " * 5_000 + "select 1").blind_spots


def test_a_second_consumer_of_a_stream_gets_a_warning(workspace):
    files = CASES["names-with-no-schema"]["files"]
    report = report_on(workspace, CASES["a-task-is-added-beside-a-streams-consumer"] | {"files": files})
    assert [(one.kind, one.dataset.name) for one in report.warnings] == [("stream", "ids")]
