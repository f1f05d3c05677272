"""What makes a version, and what does not."""

from datetime import timedelta
from random import Random

import pytest

from callisto_dagster.model.tables.runtime import EXECUTIONS, JOB_VERSIONS
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.runtime.events import START, day, load, model, new_id, run

FULL = "select id, amount from shop.raw.orders where status = 'paid'"
WATERMARK = f"{FULL} and ts > (select max(ts) from shop.mart.orders)"


def daily(*texts):
    return [(number, text) for number, text in enumerate(texts)]


def where(*conditions):
    return daily(*(f"insert into mart.orders select id from raw.orders where {one}" for one in conditions))


def dated(times, value):
    return [(at, f"insert into mart.orders select id from raw.orders where {value(at)}") for at in times]


HOURS = [START + timedelta(hours=hour) for hour in range(0, 90, 3)]
DAYS = [day(number) for number in range(20, 40)]

SCRIPTS = {
    "layout, case, quotes and comments": (
        daily("select a from t where b != 1", 'SELECT "A"\n FROM T -- on 2026-01-02\n WHERE b<>1; /* x */'),
        "11",
    ),
    "a date that moves": (where("d = '2026-01-01'", "d = '2026-01-02'", "d = '2026-01-03'"), "111"),
    "compact dates and epochs": (
        where("d = 20260101 and t > 1767225600", "d = 20260102 and t > 1767312000"),
        "11",
    ),
    "an invocation id": (where(*(f"run = '{new_id()}'" for _ in range(3))), "111"),
    "an edited threshold": (where("n > 100", "n > 100", "n > 250"), "112"),
    "a threshold edited on every run": (where("n > 1", "n > 2", "n > 3"), "123"),
    "a large threshold": (where("n > 10000000", "n > 20000000"), "12"),
    "a string's case": (where("s = 'paid'", "s = 'PAID'"), "12"),
    "a comment mark inside a string": (where("s = 'a--b'", "s = 'a--c'"), "12"),
    "a batch number": (
        where(*(f"batch = {n} and n > {5 if n < 106 else 9}" for n in range(100, 108))),
        "11111122",
    ),
    "a list of ids": (where(*(f"id in ({', '.join(map(str, range(n)))})" for n in range(1, 8))), "1111111"),
    "a date that held still": (where(*["d > '2025-01-01'"] * 6, *["d > '2024-01-01'"] * 2), "11111122"),
    "a held date moved forward": (where(*["d > '2024-01-01'"] * 6, *["d > '2025-01-01'"] * 2), "11111122"),
    "a held date beside a moving one": (
        where(*(f"d between '{2020 + n // 5}-06-01' and '{day(n):%Y-%m-%d}'" for n in range(8))),
        "11111222",
    ),
    "a held date put back": (
        where(*["d > '2025-01-01'"] * 5, "d > '2020-01-01'", "d > '2025-01-01'"),
        "1111121",
    ),
    "today's date in an hourly job": (dated(HOURS, lambda at: f"d = '{at:%Y-%m-%d}'"), "1" * 30),
    "the start of the month": (dated(DAYS, lambda at: f"d >= '{at:%Y-%m}-01'"), "1" * 20),
    "the month a year ago": (dated(DAYS, lambda at: f"d >= '2025-{at:%m}-01'"), "1" * 20),
    "the month as a number": (dated(DAYS, lambda at: f"y = {at.year} and m = {at.month}"), "1" * 20),
    "a month by its name": (dated(DAYS[:3], lambda at: f"d = '{at:%d-%b-%Y}'"), "111"),
    "a date in parts": (
        dated(DAYS[:3], lambda at: f"y = {at.year} and m = {at.month} and d = {at.day}"),
        "111",
    ),
    "a moving window that is widened": (
        dated(DAYS[:8], lambda at: f"d > '{at - timedelta(days=7 if at < DAYS[4] else 30):%Y-%m-%d}'"),
        "11112222",
    ),
    "a backfill": (
        dated(
            DAYS[:9],
            lambda at: f"d = '{at - timedelta(days=at.day * 9 if DAYS[3] < at < DAYS[7] else 1):%F}'",
        ),
        "1" * 9,
    ),
    "a rollback": (where("a", "b", "a", "c"), "1213"),
    "temporary names": (
        daily(
            *(
                f"create temp table w_{x} as select 1 from t; insert into o select * from w_{x}"
                for x in ("ab", "zq")
            )
        ),
        "11",
    ),
    "a random suffix": (
        daily("insert into o select * from tmp_a8f3k2", "insert into o select * from tmp_9zz1bc"),
        "11",
    ),
    "chores": (
        daily("insert into o select 1", "begin; use warehouse big; insert into o select 1; commit"),
        "11",
    ),
    "an environment's name": (daily("select a from shop_blue.m.t", "select a from shop_green.m.t"), "11"),
    "another schema": (daily("select a from raw.t", "select a from archive.t"), "12"),
    "a run without its SQL": (daily(None, "select a from t", None, "select b from t"), "1112"),
    "SQL that does not parse": (daily("selec a frm (t", "selec  a frm (t", "selec b frm (t"), "112"),
    "a first run with no watermark": (daily(FULL, WATERMARK, WATERMARK), "111"),
    "a watermark removed": (daily(WATERMARK, WATERMARK, FULL), "112"),
}

LOOKBACK = FULL + " and ts > current_date - {}"
HELPER = (
    "with latest as (select max(ts) as m from shop.mart.orders) " + FULL + " and ts > (select m from latest)"
)
MODELS = {
    "first build": ([FULL, WATERMARK, WATERMARK], "1f 1i 1i"),
    "full refresh": ([WATERMARK, FULL, WATERMARK, FULL], "1i 1f 1i 1f"),
    "watermark first": (
        [FULL, FULL.replace("where", "where ts > (select max(ts) from mart.orders) and")],
        "1f 1i",
    ),
    "watermark in a CTE": ([FULL, HELPER], "1f 1i"),
    "an else branch": ([f"{FULL} and ts > '2020-01-01'", WATERMARK], "1f 1i"),
    "a lookback, and an edit to it": ([FULL, LOOKBACK.format(3), LOOKBACK.format(30)], "1f 1i 2i"),
    "an edited watermark": ([WATERMARK, WATERMARK + " - 7"], "1i 2i"),
    "an edit, deployed with a full refresh": (
        [WATERMARK, FULL.replace("paid", "sent"), WATERMARK.replace("paid", "sent")],
        "1i 2f 2i",
    ),
    "a filter lost for good": ([WATERMARK, FULL, FULL, FULL], "1i 2i 2i 2i"),
}


def source(text):
    return {"sourceCode": {"language": "python", "sourceCode": text}}


WITHOUT_SQL = {
    "nothing known": ([{}, {}], "11"),
    "its code": ([{"job_facets": source(text)} for text in ("f(1)", "# why\nf(1)\n", "f(2)")], "112"),
    "its code, whatever the commit": (
        [{"job_facets": source("f()"), "code": {"version": c}} for c in "ab"],
        "11",
    ),
    "its file and commit": ([{"code": {"path": "a.py", "version": commit}} for commit in "aab"], "112"),
    "a commit that changes daily": (
        [{"code": {"path": "a.py", "version": commit}} for commit in "abcdefg"],
        "1" * 7,
    ),
    "the repository's head alone": ([{"kind": "AIRFLOW TASK", "code": {"version": c}} for c in "ab"], "11"),
}


@pytest.fixture(scope="module")
def executions(tmp_path_factory):
    """Every case as a job of one store, with the events shuffled."""
    reported = [run(name, at, sql) for name, (script, _) in SCRIPTS.items() for at, sql in script]
    reported += [
        run(name, at, **one) for name, (runs, _) in WITHOUT_SQL.items() for at, one in enumerate(runs)
    ]
    for number, (name, (texts, _)) in enumerate(MODELS.items()):
        for at, sql in enumerate(texts):
            events = model(at, sql, namespace=name)
            events[0]["job"]["facets"]["dbt_node"] = {"unique_id": f"model.shop{number}.orders"}
            reported.append(events)
    Random(0).shuffle(reported)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("versions"))
        rows = load(open_workspace(home=folder / "home"), reported).rows(EXECUTIONS)
    return sorted(rows, key=lambda row: row.started_at)


@pytest.mark.parametrize("name", [*SCRIPTS, *WITHOUT_SQL])
def test_versions_of_a_job(executions, name):
    assert (
        "".join(str(row.version) for row in executions if row.job_name == name)
        == (SCRIPTS | WITHOUT_SQL)[name][1]
    )


@pytest.mark.parametrize("name", MODELS)
def test_incremental_against_full_is_a_mode(executions, name):
    found = [f"{row.version}{row.mode[0]}" for row in executions if row.job_namespace == name]
    assert " ".join(found) == MODELS[name][1]


def numbers(store):
    return [row.version for row in sorted(store.rows(EXECUTIONS), key=lambda row: row.started_at)]


def test_an_older_run_that_arrives_late_renumbers_the_versions(workspace):
    load(workspace, [run("orders", 5, "select b from t")])
    store = load(workspace, [run("orders", 1, "select a from t")])
    assert numbers(store) == [1, 2]
    assert [row.version for row in store.rows(JOB_VERSIONS) if row.current] == [2]


def test_a_change_of_materialization_is_a_version(workspace):
    assert numbers(load(workspace, [model(0, FULL, "view"), model(1, FULL, "table")])) == [1, 2]


def test_a_preview_in_its_own_schema_has_the_version_that_production_later_runs(workspace):
    old, new = "select a from shop.{}.base", "select b from shop.{}.base"
    reported = [
        model(0, old.format("mart"), "table"),
        model(1, old.format("pr_7"), "table", schema="pr_7"),
        model(2, new.format("pr_8"), "table", schema="pr_8"),
        model(3, new.format("mart"), "table", code={"version": "a" * 40}),
    ]
    store = load(workspace, reported)
    assert numbers(store) == [1, 1, 2, 2]
    links = {row.version: (row.commit, row.pull_request) for row in store.rows(JOB_VERSIONS)}
    assert links == {1: (None, None), 2: ("a" * 40, 8)}


def test_a_preview_that_edits_a_held_date_is_a_new_version(workspace):
    sql = "select a from t where d between '{}' and '{:%Y-%m-%d}'"
    reported = [run("orders", n, sql.format("2025-01-01", day(n))) for n in range(5)]
    for number, start in ((5, "2025-01-01"), (6, "2020-01-01")):
        reported.append(
            run("orders", number, sql.format(start, day(number)), code={"pullRequestNumber": "3"})
        )
    assert numbers(load(workspace, reported)) == [1, 1, 1, 1, 1, 1, 2]
