"""An event that is stored part by part equals one that is parsed, scrubbed and sorted whole."""

import io
import json
import random
from datetime import UTC, datetime

import msgspec
import pytest

from callisto_dagster.model.secrets import scrub_json
from callisto_dagster.model.tables.events import EventRow
from callisto_dagster.sources.events.accept import accept
from callisto_dagster.sources.events.canonical import MAX_DEPTH
from callisto_dagster.sources.events.split import split_json
from callisto_dagster_tests.events import dataset, event
from callisto_dagster_tests.layouts import in_random_layout
from callisto_dagster_tests.model.test_secrets import HIDDEN, IN_JSON, KEPT

NOW = datetime(2026, 1, 6, tzinfo=UTC)
PLACES = [
    (),
    ("run",),
    ("run", "facets"),
    ("run", "facets", "own"),
    ("job",),
    ("job", "facets"),
    ("job", "facets", "own"),
    ("outputs", 0),
    ("outputs", 0, "facets"),
    ("outputs", 0, "outputFacets"),
    ("inputs", 0),
    ("inputs", 0, "facets"),
]
MEMBERS = [
    *IN_JSON,
    {"key": "password", "value": "hunter2"},
    {"fields": {"credentials": {"type": "text"}}},
    {"token": 12345678, "secrets": ["hunter2"], "password": {"is": "a column"}},
    {"numbers": [1.0, 1e22, -0.0, 2**70, 1.5e-7], "empty": [{}, [], "", 0, False, None]},
    {"command": "mysql\t-u etl -phunter2", "url": "é/\\/\u2028"},
    {"long": ["tool", "x" * 1000, "--password", "hunter2"]},
]


def holding(members, place, padding):
    """Padding makes each part large enough to be cut up."""
    datasets = {"inputs": [dataset("a", facets={})], "outputs": [dataset("b", facets={}, outputFacets={})]}
    one = event(run_facets={"own": {}}, job_facets={"own": {}}, **datasets)
    for path in PLACES[2], PLACES[5], PLACES[8], PLACES[11]:
        at(one, path)["padding"] = "x" * padding
    at(one, place).update(members)
    return one


def at(value, path):
    return at(value[path[0]], path[1:]) if path else value


def stored(text):
    (item,) = split_json(io.BytesIO(text.encode(errors="surrogateescape")))
    return accept(item, "", NOW)


def whole(one):
    return msgspec.json.encode(scrub_json(one), order="sorted").decode()


@pytest.mark.parametrize("padding", [0, 1000])
def test_any_member_in_any_place(padding):
    chance = random.Random(padding)
    for members in MEMBERS:
        for place in PLACES:
            one = holding(members, place, padding)
            for text in (json.dumps(one) + "\n", in_random_layout(one, chance)):
                assert stored(text).event_json == whole(one), (members, place)
            assert "hunter2" not in whole(one)


def test_any_text_in_a_facet():
    for number, text in enumerate([*HIDDEN, *KEPT]):
        one = holding({"text": text}, PLACES[number % len(PLACES)], 1000)
        assert stored(json.dumps(one)).event_json == whole(one), text


@pytest.mark.parametrize("value", [None, "", " start", {}, [], "postgres://etl:hunter2@db"], ids=repr)
def test_any_member_of_the_specification_with_any_value_or_none(value):
    members = [
        *[((), key) for key in ("eventType", "producer", "schemaURL", "own-text", "inputs", "outputs")],
        *[(("run",), key) for key in ("facets", "runId")],
        *[(("job",), key) for key in ("facets", "namespace", "name")],
        *[(("outputs", 0), key) for key in ("facets", "inputFacets", "outputFacets", "namespace", "name")],
    ]
    for place, key in members:
        changed, lacking = holding({key: value}, place, 0), holding({key: value}, place, 0)
        del at(lacking, place)[key]
        for one in (changed, lacking):
            row = stored(json.dumps(one) + "\n")
            if isinstance(row, EventRow):
                assert (row.event_json, row.job_name) == (whole(one), scrub_json(one)["job"]["name"])
            else:
                assert place in (("run",), ("job",)) and key != "facets"


@pytest.mark.parametrize("place", PLACES, ids=str)
def test_the_limit_on_depth_is_the_same_in_every_place(place):
    for levels, is_stored in ((MAX_DEPTH, True), (MAX_DEPTH + 1, False)):
        inside = levels - len(place) - 1
        one = holding({"deep": json.loads("[" * inside + "]" * inside)}, place, 1000)
        assert isinstance(stored(json.dumps(one)), EventRow) == is_stored


def test_what_only_a_lenient_parser_takes():
    text = json.dumps(holding({"odd": "@"}, ("run", "facets"), 0)) + "\n"
    assert '"odd":null' in stored(text.replace('"@"', "1e999")).event_json
    assert f'"odd":"{"7" * 5000}"' in stored(text.replace('"@"', "7" * 5000)).event_json
    assert "not UTF-8" in stored(text.replace("@", "\udcff")).reason
