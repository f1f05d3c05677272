from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec
import polars as pl
import pytest

from callisto_dagster.model.errors import StoreError
from callisto_dagster.model.tables.control import SNAPSHOT
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.events import EVENT_FILES, EventFileRow
from callisto_dagster.store.store import Store


class Part(msgspec.Struct):
    name: str
    size: int | None


class Thing(msgspec.Struct):
    """A thing."""

    id: Annotated[str, "Its id."]
    day: Annotated[datetime, "When."]
    kind: Annotated[Literal["a", "b"] | None, "Which."] = None
    parts: Annotated[list[Part], "What of."] = []


class WiderThing(Thing):
    note: Annotated[str | None, "Added later."] = None


THINGS = Table("things", Thing, key=("id",))


def thing(id, day=1, **more):
    return Thing(id, datetime(2026, 1, day, tzinfo=UTC), **more)


def stored(reader, table=THINGS):
    return sorted(reader.rows(table), key=lambda row: row.id)


def test_reading_an_empty_store_creates_nothing(home):
    assert Store().snapshot().rows(THINGS) == []
    assert not home.exists()


@pytest.mark.parametrize("folder", ["plain", "with space 100% é#"])
def test_rows_come_back_as_they_went_in(tmp_path, folder):
    rows = [thing("x", kind="a", parts=[Part("p", None), Part("q", 2)]), thing("y")]
    store = Store(tmp_path / folder)
    assert store.add(THINGS, rows) == 2
    assert stored(store) == rows


def test_writes_that_change_nothing_make_no_commit():
    store, rows = Store(), [thing("x", parts=[Part("p", 1)]), thing("y")]
    store.add(THINGS, rows)
    assert store.add(THINGS, [thing("x", 5)]) == 0
    assert store.upsert(THINGS, rows) == 0
    assert not store.replace(THINGS, rows[::-1])
    assert store.version(THINGS) == 0


@pytest.mark.parametrize("recency", [None, "day"])
def test_upsert_replaces_by_key(recency):
    store, table = Store(), Table("things", Thing, key=("id",), recency=recency)
    store.add(table, [thing("old", 1), thing("x", 5), thing("y", 6)])
    assert store.upsert(table, [thing("x", 7, parts=[Part("p", 1)]), thing("z", 3), thing("y", 6)]) == 2
    assert stored(store) == [
        thing("old", 1),
        thing("x", 7, parts=[Part("p", 1)]),
        thing("y", 6),
        thing("z", 3),
    ]


def test_replace_keeps_the_rows_that_do_not_match():
    store = Store()
    store.add(THINGS, [thing("x", kind="a"), thing("y", kind="b"), thing("z")])
    assert store.replace(THINGS, [thing("w", kind="a")], pl.col("kind") == "a")
    assert [row.id for row in stored(store)] == ["w", "y", "z"]
    assert store.replace(THINGS, [])
    assert stored(store) == []


def test_a_snapshot_does_not_move():
    store = Store()
    store.add(THINGS, [thing("x")])
    first = store.publish([THINGS], "1")
    store.replace(THINGS, [thing("y")])
    assert stored(store.snapshot()) == [thing("x")]
    assert store.publish([THINGS], "1").number == first.number + 1 == store.publish([THINGS], "1").number
    assert stored(store.snapshot()) == [thing("y")]


def test_a_column_can_be_added_to_a_stored_table():
    store, wider = Store(), Table("things", WiderThing, key=("id",))
    store.add(THINGS, [thing("x")])
    store.add(wider, [WiderThing("y", thing("y").day, note="new")])
    assert [row.note for row in stored(store, wider)] == [None, "new"]


def test_racing_writers_add_each_row_once():
    batches = [[thing(f"{batch}-{n}") for n in range(3)] for batch in range(4)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: [Store().add(THINGS, batch) for batch in batches], range(3)))
    assert Store().count(THINGS) == 12


def test_a_newer_store_is_refused():
    store = Store()
    store.replace(SNAPSHOT, [msgspec.structs.replace(store.publish([], "1"), format_version=99)])
    with pytest.raises(StoreError, match="Upgrade Callisto"):
        store.snapshot()


def test_a_path_that_delta_cannot_use_is_refused(tmp_path):
    with pytest.raises(StoreError, match="another folder"):
        Store(tmp_path / "copy [1]")


def test_vacuum_trims_the_log_but_not_under_a_recent_reader(tmp_path):
    store = Store(tmp_path)
    log = tmp_path / "tables" / EVENT_FILES.name / "_delta_log"
    with store.locked():
        store.replace(EVENT_FILES, [EventFileRow("first", "")])
        reader = store.pinned([EVENT_FILES])
        for number in range(25):
            store.replace(EVENT_FILES, [EventFileRow(str(number), "")])
        assert store.vacuum(EVENT_FILES, unused_hours=1) == 0
        assert reader.rows(EVENT_FILES) == [EventFileRow("first", "")]
        store.vacuum(EVENT_FILES, unused_hours=0)
    assert len(list(log.glob("*.json"))) < 10
    assert Store(tmp_path).rows(EVENT_FILES) == [EventFileRow("24", "")]
