"""The OpenLineage HTTP routes, and who may use them."""

import gzip
import itertools
import json
import random
import threading
import time

import pytest
import requests

from callisto_dagster.model.tables.events import RAW_EVENTS, RAW_REJECTS
from callisto_dagster.server.bodies import MAX_BODY_BYTES
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.steps.events import STEP
from callisto_dagster.store.spool import Spool
from callisto_dagster_tests.events import dataset, event
from callisto_dagster_tests.server.running import serving, start_process


@pytest.fixture
def lineage():
    with serving() as url:
        yield f"{url}/api/v1/lineage"


def stored_runs(workspace):
    run_step(workspace, STEP)
    return sorted(workspace.store.frame(RAW_EVENTS)["run_id"])


def test_events_reach_the_store_once_and_leave_the_spool(lineage, workspace):
    zipped = gzip.compress(json.dumps(event(run="b")).encode())
    assert requests.post(lineage, json=event(run="a")).status_code == 200
    assert requests.post(lineage, json=event(run="a")).status_code == 200
    assert requests.post(lineage, zipped, headers={"Content-Encoding": "gzip"}).status_code == 200
    assert stored_runs(workspace) == ["a", "b"]
    assert Spool(workspace.store.folder).newest() is None


def test_a_batch_names_the_events_that_failed(lineage, workspace):
    reply = requests.post(f"{lineage}/batch", json=[event(run="a"), event(at=None), event(run="b")]).json()
    assert (reply["status"], reply["summary"]["successful"]) == ("partial_success", 2)
    assert [(failed["index"], failed["retriable"]) for failed in reply["failed_events"]] == [(1, False)]
    assert stored_runs(workspace) == ["a", "b"]
    assert workspace.store.count(RAW_REJECTS) == 1


@pytest.mark.parametrize(
    ("body", "encoding", "status", "message"),
    [
        (b'{"run": ', "identity", 400, "cut short"),
        (b"", "identity", 400, "no event"),
        (b'{"a":' * 100_000, "identity", 400, "nested"),
        (b"plain", "gzip", 400, "gzip"),
        (b"{}", "br", 415, "gzip"),
        (gzip.compress(b" " * (MAX_BODY_BYTES + 1), 1), "gzip", 413, "larger than"),
    ],
    ids=range(6),
)
def test_a_bad_body_is_refused_with_its_cause(lineage, body, encoding, status, message):
    reply = requests.post(lineage, body, headers={"Content-Encoding": encoding})
    assert (reply.status_code, message in reply.json()["message"]) == (status, True)


def test_the_largest_event_seen_in_the_field_is_taken(lineage, workspace):
    assert requests.post(lineage, json=event(run_facets={"plan": {"text": "x" * 24_000_000}})).ok
    assert stored_runs(workspace) == ["r1"]


@pytest.mark.parametrize("slashes", ["//", r"\/\/", r"\u002f\u002F"])
def test_credentials_do_not_reach_the_spool(lineage, home, slashes):
    body = json.dumps(event(inputs=[dataset("t", "postgres://etl:hunter2@db")]))
    assert requests.post(lineage, data=body.replace("//", slashes)).ok
    spooled = b"".join(file.read_bytes() for file in (home / "spool").iterdir())
    assert b"etl:***@db" in spooled
    assert b"hunter2" not in spooled


def test_a_full_spool_asks_senders_to_come_back(tmp_path, workspace):
    (tmp_path / "callisto.toml").write_text("[server]\nmax_backlog_mb = 1")
    with serving() as url:
        assert requests.post(f"{url}/lineage", json=event(run="a", padding="x" * 2_000_000)).ok
        reply = requests.post(f"{url}/lineage", json=event(run="b"))
        assert (reply.status_code, "Retry-After" in reply.headers) == (503, True)
        assert stored_runs(workspace) == ["a"]
        assert requests.post(f"{url}/lineage", json=event(run="b")).ok


def test_each_token_opens_only_its_own_routes(monkeypatch, workspace):
    monkeypatch.setenv("CALLISTO_WRITE_TOKEN", "write")
    monkeypatch.setenv("CALLISTO_READ_TOKEN", "read")
    with serving() as url:

        def statuses(path):
            given = [{}, *({"Authorization": f"Bearer {token}"} for token in ("é", "read", "write"))]
            return [requests.post(url + path, json=event(), headers=headers).status_code for headers in given]

        assert statuses("/api/v1/lineage") == [401, 401, 401, 200]
        assert statuses("/lineage.v1.LineageService/IngestBatch") == [401, 401, 401, 200]
        assert statuses("/api/v1/no-such-route") == [401, 401, 404, 401]
        assert requests.get(f"{url}/healthz").status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Host": "other.example"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_with_no_token_a_page_from_another_site_is_refused(lineage, workspace, headers):
    assert requests.post(lineage, json=event(), headers=headers).status_code == 403
    assert requests.get(lineage.replace("lineage", "coverage"), headers=headers).status_code == 403
    assert stored_runs(workspace) == []


def test_beyond_loopback_it_needs_two_different_tokens(monkeypatch):
    from callisto_dagster.model.errors import ConfigError
    from callisto_dagster.server.access import tokens_for

    monkeypatch.setenv("CALLISTO_WRITE_TOKEN", "same")
    with pytest.raises(ConfigError, match="needs both"):
        tokens_for("0.0.0.0")
    monkeypatch.setenv("CALLISTO_READ_TOKEN", "same")
    with pytest.raises(ConfigError, match="must differ"):
        tokens_for("0.0.0.0")


def test_every_acknowledged_event_survives_ten_kills_exactly_once(workspace):
    acknowledged, stop, chance = [], threading.Event(), random.Random(7)
    server, url = start_process()

    def send(sender):
        with requests.Session() as session:
            for number in itertools.count():
                # As the real client does, an event is sent again until it is acknowledged.
                while not stop.is_set():
                    try:
                        session.post(
                            f"{url}/lineage", json=event(run=f"{sender}-{number}")
                        ).raise_for_status()
                        acknowledged.append(f"{sender}-{number}")
                        break
                    except requests.RequestException:
                        stop.wait(0.2)
                else:
                    return

    senders = [threading.Thread(target=send, args=(sender,)) for sender in range(16)]
    for sender in senders:
        sender.start()
    try:
        for kill in range(10):
            wanted = len(acknowledged) + chance.randrange(20, 150)
            while len(acknowledged) < wanted and server.poll() is None:
                time.sleep(0.002)
            if kill == 5:
                run_step(workspace, STEP)
            server.kill()
            server.wait()
            if kill < 9:
                server, url = start_process()
    finally:
        stop.set()
        server.kill()
        for sender in senders:
            sender.join()
    stored = stored_runs(workspace)
    assert len(stored) == len(set(stored))
    assert len(acknowledged) >= 200
    assert set(acknowledged) <= set(stored)
    assert workspace.store.count(RAW_REJECTS) == 0
