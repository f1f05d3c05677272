"""A short, seeded run of each fuzzer, and what longer runs of benchmarks/fuzz.py have found."""

from pathlib import Path

import pytest

from callisto_dagster.model.tables.catalog import COLUMN_LINEAGE, JOBS
from callisto_dagster.model.tables.events import RAW_EVENTS, RAW_REJECTS
from callisto_dagster_tests.events import dataset, event
from callisto_dagster_tests.faults import mutants, readers


def test_no_odd_value_in_an_event_stops_a_refresh(tmp_path):
    events = list(mutants.odd_events(readers.good_events(tmp_path / "sample"), seed=0, count=600))
    snapshot = readers.refresh_over(events, tmp_path).store.snapshot()
    assert snapshot.count(RAW_EVENTS) > 500
    assert snapshot.count(JOBS) > 100


def test_odd_statements_and_configs_are_read_or_refused():
    readers.bind_all(mutants.odd_statements(readers.good_statements(), seed=0, count=300))
    readers.read_configs(mutants.odd_configs(seed=0, count=200))


def test_a_placeholder_time_is_set_aside_and_makes_no_job_stale(tmp_path):
    times = ("0001-01-01T00:00:00Z", "2026-01-05T10:00:00Z", "9999-12-31T23:59:59Z")
    events = [event(at=time, job=time, outputs=[dataset("shop.public.orders")]) for time in times]
    snapshot = readers.refresh_over(events, tmp_path).store.snapshot()
    assert [job.stale for job in snapshot.rows(JOBS)] == [False]
    assert ["in the year" in row.reason for row in snapshot.rows(RAW_REJECTS)] == [True, True]


def test_sql_in_a_dialect_that_we_lack_is_read_in_its_namespace_s(tmp_path):
    sql = {"query": "create table shop.public.ids as select id from shop.public.orders", "dialect": "db2"}
    events = [event(job_facets={"sql": sql}, outputs=[dataset("shop.public.ids")])]
    snapshot = readers.refresh_over(events, tmp_path).store.snapshot()
    assert [job.dialect for job in snapshot.rows(JOBS)] == ["postgres"]
    assert snapshot.count(COLUMN_LINEAGE) == 1


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("dialect = " + "9" * 5_000, "not valid TOML"),
        ("[events]\nkeep_days = 99999999999", "`events.keep_days`"),
    ],
    ids=["long number", "long retention"],
)
def test_an_odd_setting_is_refused_in_plain_words(callisto, config, said):
    Path("callisto.toml").write_text(config)
    ended = callisto("maintain")
    assert ended.status == 2
    assert said in ended.err
