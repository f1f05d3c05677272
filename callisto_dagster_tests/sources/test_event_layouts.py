"""Event files in random layouts, and cut at random places."""

import gzip
import json
import random
import zlib

import pytest

from callisto_dagster.sources.events import split
from callisto_dagster.sources.events import stream as event_stream
from callisto_dagster_tests.events import dataset, event
from callisto_dagster_tests.layouts import in_random_layout
from callisto_dagster_tests.sources.test_event_files import read

PARENT = {"parent": {"run": {"runId": "p"}, "job": {"namespace": "etl", "name": "dag"}}}
ODD = {"odd": {"text": 'é "}{" \\ ]\n', "values": [True, None, -1.5e-7, 12, [], {}]}}
EVENTS = [
    event(run=f"r{n}", run_facets=PARENT | ODD, inputs=[dataset("café"), dataset("b")]) for n in range(6)
]
RUN_IDS = [one["run"]["runId"] for one in EVENTS]

# How each event is written, what opens the file, what stands between two events, and what closes it.
KINDS = {
    "lines": (lambda one, _: json.dumps(one, ensure_ascii=False), "", "\n", "\n"),
    "back to back": (lambda one, _: json.dumps(one), "", "", ""),
    "documents": (lambda one, _: json.dumps(one, indent=2), "", "\r\n", "\r\n"),
    "unindented documents": (lambda one, _: json.dumps(one, indent=0), "", "\n", "\n"),
    "array": (lambda one, _: json.dumps(one), "[", ",", "]"),
    "array of lines": (lambda one, _: json.dumps(one), "[\n", ",\n", "\n]"),
    "comma first": (lambda one, _: json.dumps(one, separators=("\n, ", ": ")), "[ ", "\n, ", "\n]"),
    "any documents": (lambda one, chance: in_random_layout(one, chance).strip(), "\n", "\n", ""),
    "any array": (lambda one, chance: in_random_layout(one, chance).strip(), "[", "\n,", "]"),
}


def write(kind, chance):
    """The file, and the offsets at which each event starts and ends."""
    layout, opening, between, closing = KINDS[kind]
    data, spans = opening.encode(), []
    for one in EVENTS:
        text = layout(one, chance).encode()
        data += between.encode() if spans else b""
        spans.append((len(data), len(data) + len(text)))
        data += text
    return data + closing.encode(), spans


@pytest.fixture(params=["whole", "in small pieces"])
def pieces(request, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr(event_stream, "CHUNK_BYTES", 101)
        monkeypatch.setattr(split, "_FIRST_LOOK_BYTES", 211)


@pytest.mark.parametrize("kind", KINDS)
def test_layout_never_matters(tmp_path, pieces, kind):
    expected, chance = [row.event_id for row in read(tmp_path, json.dumps(EVENTS))[0]], random.Random(kind)
    for _ in range(30 if kind.startswith("any") else 1):
        events, rejects = read(tmp_path, write(kind, chance)[0])
        assert ([row.event_id for row in events], rejects) == (expected, [])


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_file_gives_its_whole_events_and_one_reject(tmp_path, pieces, kind):
    chance = random.Random(kind)
    data, spans = write(kind, chance)
    edges = [edge + step for span in spans for edge in span for step in (0, 1) if edge + step < len(data)]
    for cut in [*edges, *chance.sample(range(1, len(data)), 40)]:
        events, rejects = read(tmp_path, data[:cut])
        assert [row.run_id for row in events] == RUN_IDS[: sum(end <= cut for _, end in spans)], cut
        # Between two documents, nothing shows that more was to come.
        shows = data[:cut].startswith(b"[") or any(start < cut < end for start, end in spans)
        assert ["cut short" in row.reason for row in rejects] == [True] * shows, cut


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_gzip_file_gives_every_event_that_can_be_unpacked(tmp_path, kind):
    chance = random.Random(kind)
    data, spans = write(kind, chance)
    packed = gzip.compress(data)
    for cut in [len(packed) - 1, *chance.sample(range(2, len(packed)), 30)]:
        events, rejects = read(tmp_path, packed[:cut])
        size = len(zlib.decompressobj(wbits=31).decompress(packed[:cut]))
        assert [row.run_id for row in events] == RUN_IDS[: sum(end <= size for _, end in spans)], cut
        assert ["cut short" in row.reason for row in rejects] == [True], cut


def test_a_line_cut_anywhere_costs_only_itself(tmp_path):
    lines = [json.dumps(one) for one in EVENTS]
    for cut in range(1, len(lines[1])):
        for line_end, rest in (("\n", lines[2:3]), ("\r\n", lines[2:4])):
            events, rejects = read(tmp_path, line_end.join([lines[0], lines[1][:cut], *rest]))
            assert (len(events), [row.line for row in rejects]) == (1 + len(rest), [2]), cut


def test_a_bad_element_of_an_array_on_one_line_costs_only_itself(tmp_path, pieces):
    events, rejects = read(tmp_path, json.dumps(EVENTS).replace('"r1"', "r1").replace('"r5"', "'r5'"))
    assert ([row.run_id for row in events], len(rejects)) == (["r0", "r2", "r3", "r4"], 2)


def test_an_event_that_is_commented_out_stays_out(tmp_path):
    events, rejects = read(tmp_path, f"{json.dumps(EVENTS[0])}\n// {json.dumps(EVENTS[1])}\n")
    assert ([row.run_id for row in events], [row.line for row in rejects]) == (["r0"], [2])
