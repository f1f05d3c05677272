import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from callisto_dagster.model.errors import StoreError
from callisto_dagster.model.tables.control import INGESTED_NAMESPACES, IngestedNamespaceRow
from callisto_dagster.store import lease
from callisto_dagster.store.lease import Lease
from callisto_dagster.store.store import Store

URL = "s3://lake/store"
FILE = f"{URL}/write.lease"


@pytest.fixture
def options(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(lease, "_POLL_SECONDS", 0.05)
    s3.client.create_bucket(Bucket="lake")
    return {"AWS_ENDPOINT_URL": s3.url, "AWS_ALLOW_HTTP": "true"}


def holder(s3):
    return s3.client.get_object(Bucket="lake", Key="store/write.lease")["Body"].read()


def test_a_living_holder_keeps_it_past_its_term_and_the_next_gets_it_after(s3, options):
    order, taken = [], threading.Event()

    def first():
        with Lease(URL, options, seconds=2).held():
            taken.set()
            time.sleep(4)
            order.append("first")

    with ThreadPoolExecutor() as pool:
        running = pool.submit(first)
        assert taken.wait(30)
        with Lease(URL, options, seconds=2).held():
            order.append("second")
        running.result()
    assert (order, holder(s3)) == (["first", "second"], b"")


def test_a_dead_holder_s_lease_runs_out(s3, options):
    began = time.monotonic()
    s3.put(FILE, b"a worker that died\n1")
    with Lease(URL, options, seconds=1).held():
        assert time.monotonic() - began > 1
        assert b"died" not in holder(s3)


def test_of_two_that_see_it_free_only_one_takes_it(s3, options):
    slow = Lease(URL, options)

    def overtaken(quicker, _state):
        s3.put(FILE, quicker)
        return True

    # Once when there is no object yet, and once when there is.
    for quicker in (b"one", b"another"):
        assert not slow._put("slow", partial(overtaken, quicker))
        assert holder(s3) == quicker


def test_a_writer_that_stalled_past_its_lease_writes_nothing_more(s3, options):
    store, rows = Store(URL, options), [IngestedNamespaceRow("kafka://events", "events")]
    with store.locked(), Store(URL, options).locked():
        s3.put(FILE, b"the next writer\n1")
        store._lease._renewed_at -= lease.LEASE_SECONDS
        with pytest.raises(StoreError, match="another has taken over"):
            store.add(INGESTED_NAMESPACES, rows)
    assert store.count(INGESTED_NAMESPACES) == 0
    assert holder(s3) == b"the next writer\n1"


def test_a_refusal_is_explained_and_leaves_the_store_unlocked(s3, options):
    store = Store(URL, options)
    s3.failures["write.lease"] = (403, "AccessDenied")
    with pytest.raises(StoreError, match=r"AccessDenied.*Check CALLISTO_HOME"), store.locked():
        pass
    s3.failures.clear()
    with store.locked():
        assert holder(s3)


def test_a_named_lock_reaches_other_machines_and_leaves_the_store_free(s3, options):
    with Store(URL, options).alone_with("acme/pipes#7"):
        assert Lease(f"{URL}/locks/acme%2Fpipes%237", options)._read().holder
        assert not Lease(URL, options)._read().holder
