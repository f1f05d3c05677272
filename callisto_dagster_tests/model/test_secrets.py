"""Each line of the two lists is one text, with ⏎ for a line break. `hunter2` stands for a credential."""

import json
import re
from pathlib import Path

import polars as pl
import pytest
from msgspec.structs import replace

from callisto_dagster.model.secrets import SECRET_HINT, may_hold_secrets, scrub, scrub_json
from callisto_dagster.sql import parse


def _lines(name):
    lines = (Path(__file__).with_name("secrets") / name).read_text().splitlines()
    return [line.replace("⏎", "\n") for line in lines]


# Put together here, so that no scanner takes this file for a leak.
_MARKED = [
    *(
        prefix + "hunter2" * 6
        for prefix in ("ghp_", "github_pat_", "glpat-", "xoxb-", "sk_live_", "sk-", "AIza")
    ),
    "eyJ" + "hunter2" * 2 + ".eyJ" + "hunter2" * 2 + ".hunter2",
    "AKIA" + "A" * 16 + ", " + "hunter2/" * 5,
]
HIDDEN = [*_lines("hidden.txt"), *(f"refused: {token}." for token in _MARKED)]
KEPT = _lines("kept.txt")
IN_JSON = [
    {"spark.hadoop.fs.s3a.secret.key": "hunter2", "sfPassword": "hunter2"},
    {"headers": {"Authorization": ["Bearer hunter2"]}},
    {"env": [{"value": "hunter2", "name": "DB_PASSWORD"}]},
    {"tags": [{"key": "api_token", "source": "user", "value": "hunter2"}]},
    {"arguments": ["tool", "--password", "hunter2"]},
    {"arguments": ["curl", "-u", "etl:hunter2"]},
    {"conf": [["spark.jdbc.password", "hunter2"]]},
    {"credentials": {"user": "etl", "key": "hunter2"}},
    {"postgres://etl:hunter2@db/shop": 1},
    {"environmentVariables": {"environmentVariables": [{"name": "A", "value": "hunter2"}]}},
]


def _hinted(texts):
    first_look = pl.Series(texts).str.contains(SECRET_HINT)
    return [hinted and may_hold_secrets(text) for text, hinted in zip(texts, first_look, strict=True)]


def test_credentials_are_hidden():
    assert [scrub(text) for text in HIDDEN if "hunter2" in scrub(text)] == []
    assert [text for text in HIDDEN if scrub(scrub(text)) != scrub(text)] == []


def test_they_are_hidden_in_json_that_is_too_damaged_to_parse():
    damaged = [json.dumps({"message": text, "next": 1})[:-3] for text in HIDDEN]
    assert [scrub(text) for text in damaged if "hunter2" in scrub(text)] == []


def test_ordinary_text_is_kept():
    assert [scrub(text) for text in KEPT if scrub(text) != text] == []


def test_the_labelled_sql_is_kept():
    cases = (Path(__file__).parents[1] / "sql" / "cases").rglob("*.txt")
    lines = [line for file in cases for line in file.read_text().splitlines()]
    changed = [line for line in lines if scrub(line) != line]
    assert len(lines) > 1000 and [line for line in changed if not re.search("(?i)credentials", line)] == []


@pytest.mark.parametrize("dialect", ["snowflake", "spark", "postgres", "tsql"])
def test_sql_names_the_same_tables_afterwards(dialect):
    for text in HIDDEN:
        if re.match("(?i)select|create|update|copy|set |connect ", text) and "$$" not in text:
            script = f"{text}\n;\ninsert into b select id from a"
            scrubbed, written = (parse(one, dialect).tables() for one in (scrub(script), script))
            # A secret may be the very part that cannot be parsed.
            assert replace(scrubbed, is_complete=written.is_complete) == written, text


@pytest.mark.parametrize("value", IN_JSON, ids=json.dumps)
def test_json_is_scrubbed_by_its_keys(value):
    assert "hunter2" not in json.dumps(scrub_json(value))
    assert scrub_json(scrub_json(value)) == scrub_json(value)


def test_the_hint_misses_no_credential():
    values = [*({"query": text} for text in HIDDEN), *IN_JSON]
    texts = [
        json.dumps(value, **layout) for value in values for layout in ({"indent": 1}, {"separators": ",:"})
    ]
    assert [text for text, hinted in zip(texts, _hinted(texts), strict=True) if not hinted] == []


@pytest.mark.parametrize("column", ["token_count", "token", "password", "api_key", "signature", "secret_id"])
def test_a_column_keeps_its_lineage_and_sends_no_event_through_the_scrub(column):
    facets = {
        "schema": {"fields": [{"name": column, "type": "text"}]},
        "columnLineage": {"fields": {column: {"inputFields": [{"name": "users", "field": column}]}}},
        "sql": {"query": f'select id, {column}, "{column}" as b, max({column}) from users group by {column}'},
    }
    assert scrub_json(facets) == facets
    assert _hinted([json.dumps(facets)]) == [False]


def test_a_value_is_hidden_in_a_wide_object_though_another_object_stands_before_it():
    setting = {"name": "password", "source": {}, "value": "hunter2"}
    wide = {f"member{n}": n for n in range(10)} | {"setting": setting}
    assert scrub_json(wide)["setting"]["value"] == "***"
