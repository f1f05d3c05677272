from random import Random

import polars as pl
import pytest

from callisto_dagster.model.tables.declare import Table
from callisto_dagster.services.admin.health import table_facts
from callisto_dagster.store.changes import Since
from callisto_dagster.store.frames import to_rows
from callisto_dagster.store.store import Store
from callisto_dagster_tests.store.test_store import Part, Thing, stored, thing

DAILY = Table("things", Thing, key=("id",), recency="day")


def mark(store):
    return Since(store, {one.name: one.version for one in store.versions([DAILY])})


def rows(frame):
    return sorted(to_rows(DAILY, frame.collect()), key=lambda row: row.id)


@pytest.mark.parametrize("recency", [None, "day"])
def test_changes_are_the_difference_between_two_states(recency):
    store, chance, table = Store(), Random(1), Table("things", Thing, key=("id",), recency=recency)
    expected, marks = {}, []
    for _ in range(12):
        marks.append((mark(store), stored(store)))
        offered = [
            thing(
                f"{number:02}", 1 + number // 2 + chance.randrange(2), parts=[Part("p", chance.randrange(2))]
            )
            for number in chance.sample(range(20), 4)
        ]
        deleted = [f"{number:02}" for number in chance.sample(range(20), 2)]
        before = expected
        expected = {key: row for key, row in before.items() if key not in deleted} | {
            r.id: r for r in offered
        }
        differing = [key for key in before | expected if before.get(key) != expected.get(key)]
        assert store.upsert(table, offered, pl.DataFrame({"id": deleted})) == len(differing)
        assert stored(store) == [expected[key] for key in sorted(expected)]
    now = stored(store)
    for since, then in marks:
        changes = since.changes(table)
        assert rows(changes.added) == [row for row in now if row not in then]
        assert rows(changes.removed) == [row for row in then if row not in now]


def test_a_late_row_rewrites_only_the_file_of_its_day():
    store = Store()
    for day in range(1, 6):
        store.append(DAILY, [thing(f"a{day}", day), thing(f"b{day}", day)])
    before = set(store.files(DAILY))
    store.upsert(DAILY, [thing("a2", 2, kind="a"), thing("new", 9)])
    assert len(before - set(store.files(DAILY))) == 1


def test_compaction_and_other_columns_are_no_change():
    store = Store()
    store.append(DAILY, [thing("x")])
    store.append(DAILY, [thing("y")])
    since = mark(store)
    assert store.compact(DAILY)
    assert since.is_unchanged([DAILY])
    store.upsert(DAILY, [thing("x", kind="a")])
    assert not since.changes(DAILY, ["day"])
    assert since.changes(DAILY, ["kind"]).added.collect().rows() == [("x", "a")]


def test_changes_are_unknown_once_the_old_files_are_vacuumed():
    store = Store()
    store.append(DAILY, [thing("x")])
    since = mark(store)
    store.upsert(DAILY, [thing("x", kind="a")])
    store.vacuum(DAILY, 0)
    assert since.changes(DAILY) is None


def test_a_writer_joins_its_tiny_files():
    store = Store()
    with store.locked():
        store.append(DAILY, [thing("first")])
        since = mark(store)
        for number in range(15):
            store.append(DAILY, [thing(f"{number:02}")])
        assert len(store.files(DAILY)) < 8
        assert [row.id for row in rows(since.changes(DAILY).added)] == [
            f"{number:02}" for number in range(15)
        ]


def test_only_new_keys_are_checked_for_repeats(workspace):
    workspace.store.append(DAILY, [thing("old"), thing("twice"), thing("twice")])
    workspace.store.append(DAILY, [thing("old"), thing("new")])
    found = [table_facts(workspace, DAILY, version) for version in (None, 0, 1, 7)]
    assert [(facts.rows, facts.repeated) for facts in found] == [(5, 2), (5, 1), (5, 0), (5, 2)]
