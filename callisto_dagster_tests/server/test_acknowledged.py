"""Whatever the server acknowledges is stored, or listed whole as a reject."""

import json
import random

import requests

from callisto_dagster.model.tables.events import RAW_EVENTS, RAW_REJECTS
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.steps.events import STEP
from callisto_dagster.store.spool import Spool
from callisto_dagster_tests.events import dataset, event
from callisto_dagster_tests.layouts import in_random_layout
from callisto_dagster_tests.server.running import serving

LONG_NUMBER = "9" * 5_000


def numbered(number):
    return event(
        run=f"r{number}", inputs=[dataset("café")], run_facets={"odd": {"text": '"}\n{', "n": [1.5, {}]}}
    )


def stored(workspace):
    run_step(workspace, STEP)
    return {row.run_id: json.loads(row.event_json) for row in workspace.store.rows(RAW_EVENTS)}


def test_events_in_random_layouts_are_each_found_in_the_store(workspace):
    chance, sent = random.Random(13), {}
    with serving() as url, requests.Session() as session:
        for _ in range(150):
            events = [numbered(len(sent) + n) for n in range(chance.choice([1, 1, 1, 3]))]
            path, value = ("lineage", events[0]) if len(events) == 1 else ("lineage/batch", events)
            assert session.post(f"{url}/api/v1/{path}", in_random_layout(value, chance).encode()).ok
            sent |= {one["run"]["runId"]: one for one in events}
    assert stored(workspace) == sent
    assert workspace.store.count(RAW_REJECTS) == 0


def test_a_spool_that_holds_the_senders_own_layouts_is_taken_up(workspace):
    chance, spool = random.Random(5), Spool(workspace.store.folder)
    for group in range(20):
        texts = [in_random_layout(numbered(5 * group + n), chance) for n in range(5)]
        spool.put("\n".join(texts).encode(), b"[]")
    assert stored(workspace) == {f"r{n}": numbered(n) for n in range(100)}
    assert workspace.store.count(RAW_REJECTS) == 0


def test_numbers_of_any_size_cost_no_event(workspace, callisto):
    def with_number(run, number):
        wrote = dataset("out", outputFacets={"outputStatistics": {"rowCount": "N", "size": "N"}})
        facets = {"custom": {"n": "N"}, "spark_jobMetrics": {"duration": "N"}}
        return json.dumps(event(run=run, run_facets=facets, outputs=[wrote])).replace('"N"', number)

    numbers = [LONG_NUMBER, f"-{LONG_NUMBER}", LONG_NUMBER[:4_000], f"0.{LONG_NUMBER}", "1e999"]
    with serving() as url:
        for run, number in enumerate(numbers):
            assert requests.post(f"{url}/lineage", with_number(f"one {run}", number)).ok
        batch = ",".join(with_number(f"batch {run}", number) for run, number in enumerate(numbers))
        assert requests.post(f"{url}/lineage/batch", f"[{batch}]").json()["status"] == "success"
    assert callisto("refresh").status == 0
    assert len(callisto("runs", "--format", "json").json["runs"]) == 10
    assert stored(workspace)["one 0"]["run"]["facets"]["custom"] == {"n": LONG_NUMBER}


def test_what_cannot_be_stored_is_listed_whole(callisto):
    deep = json.loads("[" * 400 + "]" * 400)
    bad = [event(run="half a letter", note="\ud83d"), event(at=None, note="x" * 200_000), event(note=deep)]
    with serving() as url:
        for one in bad:
            requests.post(f"{url}/lineage", json.dumps(one, indent=1))
    assert callisto("refresh").status == 0
    rejects = callisto("status", "--rejects", "--format", "json").json["rejects"]
    assert len(rejects) == 3
    assert all(json.loads(reject["content"]) in bad for reject in rejects)


def test_a_body_that_holds_no_events_is_refused_once_and_not_kept(workspace, home):
    with serving() as url:
        assert requests.post(f"{url}/lineage", "name,city\n" + "Ann Lee,Oslo\n" * 50).status_code == 400
    assert not any(b"Ann Lee" in file.read_bytes() for file in (home / "spool").iterdir())
    assert stored(workspace) == {}
    assert [row.content for row in workspace.store.rows(RAW_REJECTS)] == [""]
