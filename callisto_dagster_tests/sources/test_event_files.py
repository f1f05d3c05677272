"""Event files in the forms that producers and people save them in."""

import gzip
import json
from datetime import UTC, datetime

import pytest

from callisto_dagster.model.tables.events import EventRow, RejectRow
from callisto_dagster.sources.events import accept as accepting
from callisto_dagster.sources.events import split
from callisto_dagster.sources.events.accept import accept
from callisto_dagster.sources.events.files import list_path
from callisto_dagster.sources.events.split import JsonItem
from callisto_dagster.sources.events.stream import Bookmark
from callisto_dagster_tests.events import dataset, event

NOW = datetime(2026, 1, 6, tzinfo=UTC)
EVENTS = [event(run=f"r{n}", inputs=[dataset("café")]) for n in range(3)]
LINES = [json.dumps(one, ensure_ascii=False) for one in EVENTS]
PRETTY = [json.dumps(one, indent=2) for one in EVENTS]


def read(tmp_path, content, name="events.json"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    (file,) = list_path(tmp_path / name).files
    rows = [accept(item, name, NOW) for item in file.read(Bookmark())]
    return [r for r in rows if isinstance(r, EventRow)], [r for r in rows if isinstance(r, RejectRow)]


FORMS = {
    "lines": "\n".join(LINES) + "\n",
    "no final newline": "\n".join(LINES),
    "crlf and empty lines": "\r\n\r\n".join(LINES) + "\r\n \r\n",
    "cr": "\r".join(LINES),
    "byte-order marks": "\n".join("\ufeff" + line for line in LINES),
    "array": json.dumps(EVENTS),
    "pretty array": "\ufeff" + json.dumps(EVENTS, indent=4, sort_keys=True).replace("\n", "\r\n"),
    "array of lines": "[\n" + ",\n".join(LINES) + ",\n]\n",
    "back to back": "".join(LINES),
    "pretty documents": "\n".join(PRETTY),
    "gzip": gzip.compress("\n".join(LINES).encode()),
    "gzip members": b"".join(gzip.compress(line.encode() + b"\n") for line in LINES),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_events(tmp_path, form):
    events, rejects = read(tmp_path, FORMS[form])
    assert rejects == []
    assert [row.event_id for row in events] == [accept(JsonItem(1, one), "", NOW).event_id for one in EVENTS]


BAD_LINES = {
    "Exported on Monday": "not valid JSON",
    LINES[0][:50]: "cut short",
    LINES[0][:25]: "not valid JSON",
    "42": "no `run`, `job` or `dataset`",
    '{"hello": 1}': "no `run`, `job` or `dataset`",
    json.dumps(event(at="yesterday")): "`yesterday`, which is not an ISO 8601 time",
    json.dumps(event(at=None)): "`eventTime` is missing",
    json.dumps(event(job="")): "`job.name`",
    json.dumps(event(run=7)): "`run.runId`",
    json.dumps({"eventTime": "2026-01-01", "dataset": {"name": "x"}}): "`dataset.namespace`",
    '{"a":' * 300 + "1" + "}" * 300: "nested",
    '{"a":' * 5000 + "1" + "}" * 5000: "nested",
    '{"name": "\\ud800"}': "not UTF-8",
}


@pytest.mark.parametrize("bad", BAD_LINES, ids=range(len(BAD_LINES)))
def test_a_bad_line_costs_only_itself(tmp_path, bad):
    events, rejects = read(tmp_path, "\n".join([LINES[0], bad, *LINES[1:]]))
    assert len(events) == 3
    assert [(row.line, BAD_LINES[bad] in row.reason) for row in rejects] == [(2, True)]


def test_a_bad_element_of_an_array_costs_only_itself(tmp_path):
    text = json.dumps(EVENTS, indent=2).replace('"r1"', "r1")
    events, rejects = read(tmp_path, text)
    assert [row.run_id for row in events] == ["r0", "r2"]
    assert f"line {text[: text.index('r1')].count(chr(10)) + 1}," in rejects[0].reason


@pytest.mark.parametrize(
    ("content", "kept", "cause"),
    [
        (FORMS["lines"].encode("utf-16"), 0, "UTF-16"),
        (FORMS["lines"].encode("cp1252"), 0, "not UTF-8"),
        (FORMS["gzip members"][:-30], 2, "cut short"),
    ],
)
def test_an_unreadable_file_names_its_cause(tmp_path, content, kept, cause):
    events, rejects = read(tmp_path, content)
    assert len(events) == kept
    assert cause in rejects[0].reason


def test_an_event_past_the_size_limit_is_set_aside(tmp_path, monkeypatch):
    monkeypatch.setattr(split, "MAX_EVENT_BYTES", 1000)
    monkeypatch.setattr(accepting, "MAX_EVENT_BYTES", 1000)
    large = event(padding="x" * 5000)
    for content in ("\n".join([json.dumps(large), *LINES]), json.dumps([large, *EVENTS])):
        events, rejects = read(tmp_path, content)
        assert (len(events), len(rejects)) == (3, 1)
        assert "larger than" in rejects[0].reason


@pytest.mark.parametrize(
    "written",
    [
        "2026-01-05T10:00:00.5Z",
        "2026-01-05 20:00:00.500+10:00",
        "2026-01-05t10:00:00.500000000z",
        "2026-01-05T10:00:00.50",
    ],
)
def test_times_in_any_iso_spelling(written):
    row = accept(JsonItem(1, event("complete", written)), "", NOW)
    assert (row.event_type, row.event_time) == ("COMPLETE", datetime(2026, 1, 5, 10, 0, 0, 500_000, UTC))


def test_python_s_nan_does_not_cost_the_event(tmp_path):
    events, _ = read(tmp_path, json.dumps(event(run_facets={"quality": {"mean": float("nan")}})))
    assert json.loads(events[0].event_json)["run"]["facets"] == {"quality": {"mean": None}}


def test_a_folder_s_other_files_are_left_alone(tmp_path):
    for name in (
        "a.JSON",
        "b/c.ndjson.gz",
        "b/events",
        "b/events-20260105-1000.12",
        "README.md",
        ".git/HEAD",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    listing = list_path(tmp_path)
    assert (len(listing.files), listing.ignored) == (4, [str(tmp_path / "README.md")])


def test_credentials_are_not_stored():
    facets = {
        "environmentVariables": {"environmentVariables": [{"name": "DB", "value": "hunter2"}]},
        "spark_properties": {
            "properties": {"spark.hadoop.fs.s3a.secret.key": "hunter2", "spark.master": "yarn"}
        },
    }
    sql = {"sql": {"query": "copy into t from 's3://b' credentials=(aws_secret_key='hunter2')"}}
    inputs = [dataset("t", "postgres://etl:hunter2@db:5432")]
    row = accept(JsonItem(1, event(run_facets=facets, job_facets=sql, inputs=inputs)), "", NOW)
    assert "hunter2" not in row.event_json
    assert all(kept in row.event_json for kept in ('"DB"', "yarn", "copy into t", "@db:5432"))
    assert "hunter2" not in accept(JsonItem(1, event(at=None, run_facets=facets)), "", NOW).content
    assert "hunter2" not in accept(JsonItem(1, json.dumps(facets)[:-9], "cut short"), "", NOW).content
