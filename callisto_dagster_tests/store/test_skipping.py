"""Scans that leave out files lose no row, whatever has happened to the files or to the index of their ids."""

import shutil
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from msgspec import Struct

from callisto_dagster.model.tables.declare import Table
from callisto_dagster.store import id_index

START = datetime(2026, 3, 2, 4, 0, 0, 999, tzinfo=UTC)


class Visit(Struct):
    id: str
    parent: str | None
    batch: int
    at: datetime


VISITS = Table("visits", Visit, key=("id",), recency="batch", ids=("id", "parent"))


@pytest.fixture
def store(workspace):
    with workspace.store.locked():
        for batch, parent in enumerate([None, "v0", None]):
            workspace.store.append(VISITS, [Visit(f"v{batch}", parent, batch, START + timedelta(batch))])
    return workspace.store


def holding(store, *ids):
    return sorted(store.scan_holding(VISITS, pl.Series(ids, dtype=pl.String)).collect()["id"])


def index_files(store):
    return list(store.folder.glob("id-index/visits/*"))


def test_only_the_files_with_an_id_are_read(store):
    assert (holding(store, "v0"), holding(store, "v2", None), holding(store, "v9")) == (
        ["v0", "v1"],
        ["v2"],
        [],
    )


def test_a_lost_or_damaged_index_is_made_again(store):
    shutil.rmtree(store.folder / "id-index")
    assert holding(store, "v2") == ["v2"]
    whole = {file: file.read_bytes() for file in index_files(store)}
    for damaged in (lambda data: b"", lambda data: data[:-3], lambda data: data[:-8] + bytes(8)):
        for file, data in whole.items():
            file.write_bytes(damaged(data))
        assert holding(store, "v2") == ["v2"]
        assert all(sorted(file.read_bytes()[8:]) == sorted(data[8:]) for file, data in whole.items())


def test_an_index_that_cannot_be_kept_loses_nothing(store, monkeypatch):
    monkeypatch.setattr(id_index, "_FILES_AT_ONCE", 2)
    shutil.rmtree(store.folder / "id-index")
    (store.folder / "id-index").touch()
    with store.locked():
        assert store.upsert(VISITS, [Visit("v2", "v1", 2, START)]) == 1
    assert holding(store, "v1") == ["v1", "v2"]


def test_the_index_does_not_grow_where_no_vacuum_runs(store):
    with store.locked():
        for day in range(1, 4):
            store.upsert(VISITS, [Visit("v1", None, 1, START - timedelta(day))])
    assert len(index_files(store)) <= len(store.files(VISITS))


def test_rewritten_files_are_indexed_and_a_vacuum_drops_the_old_ones(store):
    store.compact(VISITS)
    with store.locked():
        assert store.upsert(VISITS, [Visit("v1", None, 3, START)]) == 1
    assert sorted(store.frame(VISITS).select("id", "batch").rows()) == [("v0", 0), ("v1", 3), ("v2", 2)]
    assert "v1" in holding(store, "v1")
    store.vacuum(VISITS, 0)
    assert len(index_files(store)) == len(store.files(VISITS))


def test_a_scan_from_a_value_has_that_value_too(store):
    for column, least in (("batch", 1), ("at", START + timedelta(1))):
        assert sorted(store.scan_from(VISITS, column, least).collect()["id"]) == ["v1", "v2"]
    store.clear(VISITS)
    assert store.scan_from(VISITS, "batch", 0).collect().is_empty()
