"""The cache of reviews: what it keeps, what it refuses to keep, and what it survives."""

import random
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from callisto_dagster.model.cache import Cache, cache_key
from callisto_dagster.services.cache import open_cache
from callisto_dagster.store import cache_file
from callisto_dagster.store.cache_file import CacheFile

KEY = cache_key("words", "blob")


def keep(folder, value, key=KEY, version="1", source=""):
    with CacheFile(folder, version) as file:
        Cache(file).put(key, value, source)


def kept(folder, key=KEY, version="1"):
    with CacheFile(folder, version) as file:
        return Cache(file).get(key, list[str])


def test_a_result_outlives_the_process_but_not_the_code(tmp_path):
    keep(tmp_path, ["orders"])
    assert kept(tmp_path) == ["orders"]
    assert kept(tmp_path, version="2") is None
    keep(tmp_path, ["other"], cache_key("words", "other"), version="2")
    assert kept(tmp_path) is None


@pytest.mark.parametrize(
    ("value", "source"),
    [
        (["select 1;\ncreate user etl\npassword = 'hunter2hunter2'"], ""),
        (["postgres://etl:hunter2hunter2@db/shop"], ""),
        (["etl", "hunter2hunter2"], "create user etl password = 'hunter2hunter2'"),
    ],
)
def test_a_credential_never_reaches_the_disk(tmp_path, value, source):
    keep(tmp_path, value, source=source)
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.iterdir())


def test_what_follows_an_unreadable_file_is_only_for_reviews_that_lack_it_too(tmp_path):
    with CacheFile(tmp_path, "1") as file:
        cache = Cache(file)
        cache.note_missing("absent")
        cache.put(KEY, ["partial"])
    assert kept(tmp_path) is None
    with CacheFile(tmp_path, "1") as file:
        cache = Cache(file)
        cache.note_missing("absent")
        assert cache.get(KEY, list[str]) == ["partial"]


def test_a_damaged_file_gives_the_right_result_or_none_and_mends(tmp_path):
    keys = [cache_key("n", number) for number in range(200)]
    generator = random.Random(1)
    for attempt in range(25):
        folder = tmp_path / str(attempt)
        with CacheFile(folder, "1") as file:
            for key in keys:
                file.put(key, key.hex().encode())
        content = bytearray((folder / "reviews.sqlite").read_bytes())
        for _ in range(20):
            content[generator.randrange(len(content) if attempt % 2 else 4096)] = generator.randrange(256)
        (folder / "reviews.sqlite").write_bytes(content)
        with CacheFile(folder, "1") as file:
            assert all(file.get(key) in (None, key.hex().encode()) for key in keys)
    (folder / "reviews.sqlite").write_bytes(b"not a database" * 100)
    assert kept(folder) is None
    keep(folder, ["orders"])
    assert kept(folder) == ["orders"]


def test_a_folder_that_cannot_be_made_or_a_locked_file_costs_only_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    keep(tmp_path / "file" / "cache", ["orders"])
    assert kept(tmp_path / "file" / "cache") is None
    monkeypatch.setattr(cache_file, "_WAIT_SECONDS", 0.01)
    keep(tmp_path, ["orders"])
    other = sqlite3.connect(tmp_path / "reviews.sqlite")
    other.execute("BEGIN EXCLUSIVE")
    assert kept(tmp_path) is None
    other.close()
    assert kept(tmp_path) == ["orders"]


def test_it_stays_within_its_size_and_keeps_the_newest(tmp_path):
    for batch in range(30):
        with CacheFile(tmp_path, "1", max_bytes=200_000) as file:
            for number in range(20):
                file.put(cache_key("n", batch, number), b"x" * 1000)
    assert (tmp_path / "reviews.sqlite").stat().st_size < 260_000
    with CacheFile(tmp_path, "1") as file:
        assert file.get(cache_key("n", 29, 0))
        assert not file.get(cache_key("n", 0, 0))


def test_writers_at_once_lose_nothing(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: keep(tmp_path, [str(n)], cache_key("n", n)), range(12)))
    assert [kept(tmp_path, cache_key("n", n)) for n in range(12)] == [[str(n)] for n in range(12)]


def test_a_cache_that_is_committed_is_not_read(tmp_path, workspace, monkeypatch):
    def git(*arguments):
        return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout

    git("init")
    monkeypatch.setenv("CALLISTO_CACHE", "cache")
    with open_cache(workspace) as cache:
        cache.put(KEY, ["planted"])
    assert git("status", "--porcelain") == ""
    with open_cache(workspace) as cache:
        assert cache.get(KEY, list[str]) == ["planted"]
    git("add", "--force", "cache")
    with open_cache(workspace) as cache:
        assert cache.get(KEY, list[str]) is None


def test_where_it_lives(tmp_path, home, workspace, monkeypatch):
    def files():
        with open_cache(workspace) as cache:
            cache.put(KEY, ["orders"])
        return {file.parent for file in tmp_path.rglob("reviews.sqlite")}

    monkeypatch.setattr("callisto_dagster.services.cache.user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setenv("CALLISTO_CACHE", "off")
    assert files() == set()
    monkeypatch.delenv("CALLISTO_CACHE")
    monkeypatch.delenv("CALLISTO_HOME")
    assert files() == {tmp_path / "callisto"}
    home.mkdir()
    assert files() == {tmp_path / "callisto", home / "review-cache"}
