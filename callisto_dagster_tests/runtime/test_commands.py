"""`callisto compare` and `callisto history`."""

import pytest

from callisto_dagster.services.derive.refresh import snapshot_tables
from callisto_dagster_tests.runtime.events import dataset, load, model, run


@pytest.fixture
def given(workspace):
    return lambda reported: load(workspace, reported).publish(snapshot_tables(), "")


def version(column, first_day, seconds, **more):
    sql = f"insert into mart.orders\nselect {column}\nfrom raw.orders"
    return [run("nightly.orders", first_day + n, sql, seconds=s, **more) for n, s in enumerate(seconds)]


def test_compare_gives_the_documented_json(given, callisto):
    datasets = {
        "reads": [dataset("shop.raw.orders", rows=900, size=5000)],
        "writes": [dataset("shop.mart.orders", rows=70)],
    }
    given(
        [
            *version("a", 0, [37, 38, 40], **datasets),
            *version("b", 5, [50, 52]),
            *version("b", 9, [500], state="FAIL"),
        ]
    )
    result = callisto("compare", "ORDERS", "--format", "json").json
    assert (result["job"], result["comparable"]) == ({"namespace": "etl", "name": "nightly.orders"}, True)
    expected = {
        "version": 1,
        "runs": 3,
        "duration_ms": 38_000,
        "rows_returned": 70,
        "bytes_returned": None,
        "bytes_scanned": 5000,
        "records_read": {"shop.raw.orders": 900},
    }
    assert expected.items() <= result["before"].items()
    assert {"version": 2, "runs": 2, "duration_ms": 51_000, "failed_runs": 1}.items() <= result[
        "after"
    ].items()
    assert "takes 34% longer" in callisto("compare", "orders").out


@pytest.mark.parametrize(
    ("before", "after", "direction"),
    [
        ([20, 45, 30, 70, 25], [44, 50], "unclear"),
        ([30], [40], "unclear"),
        ([30], [120], "higher"),
        ([30, 31, 29], [15, 16, 15], "lower"),
        ([0.1, 0.1, 0.1], [0.4, 0.4, 0.4], "unclear"),
        (range(100, 160), range(160, 220), "unclear"),
    ],
)
def test_a_change_must_stand_clear_of_the_jobs_spread(given, callisto, before, after, direction):
    given(version("a", 0, before) + version("b", 100, after))
    assert callisto("compare", "orders", "--format", "json").json["changes"][0]["direction"] == direction


def test_one_version_has_no_before_and_a_preview_is_asked_for(given, callisto):
    given(version("a", 0, [30]) + version("b", 1, [30], code={"pullRequestNumber": "9"}))
    result = callisto("compare", "orders", "--format", "json").json
    assert (result["before"], result["after"]["version"], result["comparable"]) == (None, 1, False)
    assert "--pr 9" in result["notes"][-1]
    assert callisto("compare", "orders", "--pr", "9", "--format", "json").json["after"]["version"] == 2


def test_history_shows_differences_and_a_rollback(given, callisto):
    given(
        version("a", 0, [30]) + version("b", 1, [30], code={"version": "abc1234" * 5}) + version("a", 2, [30])
    )
    shown = callisto("history", "orders").out
    assert all(
        words in shown for words in ("v1 (current)", "abc1234", "-select a\n+select b", "went back to v1")
    )
    result = callisto("compare", "orders", "--format", "json").json
    assert (result["before"]["version"], result["after"]["version"], result["after"]["runs"]) == (2, 1, 2)


def test_a_job_is_found_by_any_of_its_names(given, callisto):
    given([model(0, "select 1", "table")])
    for name in ("model.shop.orders", "shop.mart.shop.orders", "mart.orders", "etl/model.shop.orders"):
        assert callisto("history", name, "--format", "json").json["job"]["name"] == "model.shop.orders"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["ordres"], "Did you mean orders"),
        (["orders", "--before", "7"], "Its latest is 1"),
        (["orders", "--pr", "3"], "no run for"),
    ],
)
def test_mistakes_get_the_next_step(given, callisto, arguments, words):
    given(version("a", 0, [30]))
    finished = callisto("compare", *arguments)
    assert (finished.status, words in finished.err) == (2, True)
