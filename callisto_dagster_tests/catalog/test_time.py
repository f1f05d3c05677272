"""What stays in the graph, what leaves it, and that the order of arrival never matters."""

import random

from callisto_dagster.model.tables import catalog as tables
from callisto_dagster.services.derive.refresh import refresh
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.catalog.estates import at, run, symlink, table

DROP = {"lifecycleStateChange": "DROP"}


def copies(source, day, job="copy", **more):
    return run(job, [f"db.s.{source}"], ["db.s.out"], f"select x from db.s.{source}", day=day, **more)


def test_varying_missing_and_unfinished_runs_keep_their_edges(estate):
    estate.events(
        run("varies", ["db.s.a"], ["db.s.out"], day=0),
        run("varies", ["db.s.b"], ["db.s.out"], day=1),
        run("varies", [], ["db.s.out"], day=2),
        run("varies", ["db.s.a"], [], day=3, state="FAIL"),
        run("stream", ["db.s.c"], ["db.s.out"], state=None),
        *(copies("de"[day % 2], day, "takes_turns") for day in range(6)),
    )
    declared = {f"{name} > out declared" for name in "abc"}
    assert estate.lines("out", "--upstream") == declared | {"d > out", "e > out"}


def test_a_new_version_ends_the_edges_that_it_lacks(estate):
    joined = "select x, y from db.s.a join db.s.b using (id)"
    inputs = [table("db.s.a", "id x"), table("db.s.b", "id y")]
    estate.events(
        run("copy", inputs, ["db.s.out"], joined),
        copies("a", 5),
        copies("a", 6),
        copies("c", 7, state="FAIL"),
    )
    assert estate.lines("b") == set()
    assert estate.lines("b.y", "--as-of", "2026-03-03") == {"b.y > out.y"}
    assert estate.lines("out", "--upstream", "--as-of", at(5.5)) == {"a > out"}
    (edge,) = estate.trace("a.x")
    assert (edge["first_seen"][:10], edge["last_seen"][:10]) == ("2026-03-01", "2026-03-07")
    assert estate.callisto("trace", "a", "--as-of", "last week").status == 2


def test_a_rollback_brings_an_edge_back(estate):
    estate.events(copies("a", 0), copies("b", 2), copies("a", 4))
    assert estate.lines("out", "--upstream") == {"a > out"}


def test_dropped_tables_and_deleted_jobs_leave(estate):
    estate.config('[catalog]\ndeleted_jobs = ["old_*"]')
    estate.events(
        *(
            run(name, ["db.s.a"], [f"db.s.{name}"])
            for name in ("old_job", "by_facet", "by_sql", "back", "routine")
        ),
        run("clean", [], [table("db.s.by_facet", lifecycleStateChange=DROP)], day=2),
        run("script", sql="drop table db.s.by_sql", outputs=["db.s.by_sql"], day=2),
        run("tidy", [], [table("db.s.back", lifecycleStateChange=DROP)], day=2),
        run("back", ["db.s.a"], ["db.s.back"], day=3),
        run("routine", ["db.s.a"], ["db.s.routine"], day=1),
        *(
            run("sweep", [], [table("db.s.routine", lifecycleStateChange=DROP)], day=day)
            for day in (0.5, 1.5)
        ),
    )
    assert estate.lines("a") == {"a > back declared", "a > routine declared"}
    assert len(estate.lines("a", "--as-of", at(0.0005))) == 5
    assert "was dropped on 2026-03-03" in estate.callisto("trace", "by_facet").err


def test_a_silent_job_is_stale_by_its_own_cadence(estate):
    days = {
        "daily": range(80, 90),
        "quarterly": (-200, -110, -20, 70),
        "weekdays": (85, 86, 89, 90, 96, 97),
    }
    estate.events(
        *(run(job, ["db.s.a"], [f"db.s.{job}"], day=day) for job in days for day in days[job]),
        run("now", ["db.s.a"], ["db.s.now"], day=100),
    )
    stale = {edge["to"]["name"]: edge["stale"] for edge in estate.trace("a")}
    assert stale == {"db.s.daily": True, "db.s.quarterly": False, "db.s.weekdays": False, "db.s.now": False}


def test_job_events_are_design_time_and_previews_stay_out(estate):
    (designed,) = run("copy", ["db.s.a", "db.s.planned"], ["db.s.out"], state=None)
    del designed["run"], designed["eventType"]
    preview = {"type": "git", "url": "https://github.com/acme/shop", "pullRequestNumber": "7"}
    estate.events(
        [designed],
        run("copy", ["db.s.a", "db.s.surprise"], ["db.s.out"], day=1),
        run("copy", ["db.s.proposed"], ["db.s.out"], day=2, sourceCodeLocation=preview),
    )
    seen = {edge["from"]["name"]: edge["seen_in"] for edge in estate.trace("out", "--upstream")}
    assert seen == {"db.s.a": "both", "db.s.planned": "code", "db.s.surprise": "runtime"}
    coverage = estate.callisto("coverage", "--format", "json").json
    assert [[edge["from"]["name"] for edge in coverage[key]] for key in ("code_only", "runtime_only")] == [
        ["db.s.planned"],
        ["db.s.surprise"],
    ]


def test_sql_is_bound_again_only_when_it_or_a_schema_changes(estate):
    def chain(day, columns):
        return [
            *run("one", [table("db.s.a", columns)], ["db.s.b"], "select * from db.s.a", day=day),
            *run("two", ["db.s.b"], ["db.s.c"], "select x from db.s.b", day=day),
            *run("three", ["db.s.c"], ["db.s.d"], "select x from db.s.c", day=day),
        ]

    def bound(events):
        estate.write(events)
        return refresh(open_workspace())["catalog"].facts["scripts bound"]

    estate.config('[events]\npaths = ["events"]')
    assert [bound(chain(0, "x")), bound(chain(1, "x")), bound(chain(2, "x y"))] == [3, 0, 2]


def random_events(choose):
    names = [f"db.s.t{number}" for number in range(6)]
    events = []
    for _ in range(20):
        source, target = choose.sample(names, 2)
        written = choose.choice(
            [
                table(target.upper(), choose.choice([None, "x y"])),
                table(
                    f"wh/{target}/dt={choose.random()}",
                    "x",
                    "s3a://lake",
                    symlinks=symlink("snowflake://ACME-PROD", target),
                ),
                table(target, lifecycleStateChange=DROP),
            ]
        )
        sql = choose.choice([None, f"select * from {source}", f"select x from {source} where y > 1"])
        state = choose.choice(["COMPLETE", "COMPLETE", "FAIL", None])
        events += run(
            f"to_{target[-2:]}",
            [table(source, choose.choice([None, "x y z"]))],
            [written],
            sql,
            choose.randrange(9),
            state,
        )
    return events


def test_the_graph_depends_neither_on_order_nor_on_batches(estate, monkeypatch, tmp_path):
    def graph():
        snapshot = open_workspace().store.snapshot()
        declared = (one for one in vars(tables).values() if isinstance(one, tables.Table))
        return {one.name: sorted(map(repr, snapshot.rows(one))) for one in declared}

    choose = random.Random(1)
    events = random_events(choose)
    estate.events(events)
    expected = graph()
    assert expected["column_lineage"]

    monkeypatch.setenv("CALLISTO_HOME", str(tmp_path / "shuffled"))
    events += choose.sample(events, 10)
    choose.shuffle(events)
    for start in range(3):
        estate.events(events[start::3])
    assert graph() == expected
