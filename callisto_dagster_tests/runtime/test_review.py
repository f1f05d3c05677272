"""A change's runs against the baseline, from before its first CI run to after its merge."""

from pathlib import Path

import pytest
from msgspec import structs

from callisto_dagster.model.names import Job
from callisto_dagster.model.runtime import PullRequestRef, TouchedJob
from callisto_dagster.model.tables.reports import PULL_REQUESTS, PullRequestRow
from callisto_dagster.model.tables.runtime import EXECUTIONS, JOB_VERSIONS
from callisto_dagster.runtime.analysis.hints import hints
from callisto_dagster.services.derive.refresh import snapshot_tables
from callisto_dagster.services.review.runtime import review_runtime, runtime_token
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.runtime.events import dataset, day, load, model, run

BASE = "select id from shop.raw.orders where ordered_on >= current_date - 3"
HEAD = "select id from shop.raw.orders"
JOB = Job("etl", "orders")
TOUCHED = TouchedJob(target="mart.orders", base_sql=BASE, head_sql=HEAD)
OPEN = PullRequestRef("a" * 40, "acme/shop", 42, test_merge_commits=("b" * 40,))
MERGED = structs.replace(OPEN, merge_commit="c" * 40, merged_at=day(10))


def orders(at, sql=BASE, scanned=10**9, rows=500, schema="mart", **more):
    return run(
        "orders",
        at,
        sql,
        reads=[dataset("shop.raw.orders", size=scanned)],
        writes=[dataset(f"shop.{schema}.orders", rows=rows)],
        **more,
    )


BASELINE = [orders(n) for n in range(5)]


def reviewed(workspace, reported, change=OPEN, touched=(TOUCHED,)):
    store = load(workspace, reported)
    store.publish(snapshot_tables(), "")
    (comparison,) = review_runtime(workspace, store.snapshot(), touched, change)
    return comparison, runtime_token(store.snapshot(), [JOB], change)


def scanned(comparison):
    return next(change for change in comparison.changes if change.metric == "bytes_scanned")


def test_from_baseline_to_ci_to_production(workspace):
    first, waiting = reviewed(workspace, BASELINE)
    assert (first.case, first.before.version, first.after) == ("baseline_only", 1, None)
    assert first.hints == ["The date filter on `ordered_on` is removed, so it is likely to scan more."]
    assert reviewed(workspace, [orders(5)])[1] == waiting

    in_ci, tested = reviewed(
        workspace, [orders(6, HEAD, 4 * 10**9, schema="pr_42", code={"version": "b" * 40})]
    )
    assert (in_ci.case, in_ci.evidence, in_ci.after.version, in_ci.after.provisional) == (
        "measured",
        "declared",
        2,
        True,
    )
    assert (scanned(in_ci).ratio, scanned(in_ci).direction, in_ci.before.runs) == (4, "higher", 6)
    assert tested != waiting

    def deployed(days):
        return reviewed(
            workspace, [orders(n, HEAD, 5 * 10**9, code={"version": "d" * 40}) for n in days], MERGED
        )

    live, few = deployed(range(11, 14))
    assert (live.after.environment, live.after.runs, live.after.pull_request) == ("production", 3, 42)
    assert scanned(live).ratio == 5
    many = deployed(range(14, 21))[1]
    assert tested != few != many == deployed(range(21, 25))[1]


@pytest.mark.parametrize(
    ("sql", "more", "evidence"),
    [
        (HEAD + " limit 9", {"code": {"pullRequestNumber": "42", "version": "aaaaaaa"}}, "declared"),
        (HEAD, {"schema": "dbt_ci"}, "parsed"),
        (HEAD + " limit 9", {"schema": "pr_42"}, "inferred"),
        (HEAD, {"schema": "pr_7"}, None),
        (HEAD, {"code": {"pullRequestNumber": "42", "url": "https://github.com/acme/other"}}, None),
    ],
)
def test_how_runs_are_tied_to_a_pull_request(workspace, sql, more, evidence):
    assert reviewed(workspace, [*BASELINE, orders(6, sql, **more)])[0].evidence == evidence


def pull(head, **more):
    given = dict.fromkeys(PullRequestRow.__struct_fields__) | {"title": "", "url": "", "state": "open"}
    given |= {"repository": "acme/shop", "number": 42, "head_commit": head, "test_merge_commits": []}
    given |= {"base_branch": "main", "head_branch": "edit", "draft": False, "is_head": True}
    return PullRequestRow(**given | {"created_at": day(5), "updated_at": day(5)} | more)


def test_runs_of_an_earlier_push_are_not_the_new_version(workspace):
    workspace.store.add(PULL_REQUESTS, [pull("e" * 40)])
    stale = orders(6, HEAD + " limit 9", schema="pr_42", code={"version": "e" * 40})
    assert reviewed(workspace, [*BASELINE, stale])[0].case == "baseline_only"


def test_a_run_of_an_unmerged_head_stays_out_of_production(workspace):
    comparison, _ = reviewed(workspace, [*BASELINE, orders(6, HEAD, code={"version": "a" * 40})])
    assert (comparison.before.runs, comparison.after.environment) == (5, "preview")
    workspace.store.add(PULL_REQUESTS, [pull("a" * 40)])
    rows = load(workspace, []).rows(EXECUTIONS)
    assert [row.pull_request for row in rows if row.environment == "preview"] == [42]


def test_a_squashed_merge_links_its_version_with_no_ci_run(workspace):
    workspace.store.add(
        PULL_REQUESTS, [pull("a" * 40, state="merged", merge_commit="c" * 40, merged_at=day(10))]
    )
    comparison, _ = reviewed(
        workspace, [*BASELINE, orders(11, HEAD + " limit 9", code={"version": "c" * 40})], MERGED
    )
    assert (comparison.evidence, comparison.after.version) == ("declared", 2)
    assert {row.version: row.pull_request for row in workspace.store.rows(JOB_VERSIONS)} == {1: None, 2: 42}


def test_a_later_change_is_not_blamed_on_a_merge_that_changed_nothing(workspace):
    later = [orders(11, code={"version": "c" * 40}), orders(12, BASE + " or true", 9 * 10**9)]
    comparison, _ = reviewed(workspace, BASELINE + later, MERGED)
    assert comparison.after is None


@pytest.mark.parametrize(
    ("more", "case", "words"),
    [
        ({"rows": 20, "scanned": 10**7}, "not_comparable", "a sample"),
        ({"state": "FAIL"}, "not_comparable", "no successful run"),
        ({"bigQueryJob": {"cached": True}}, "not_comparable", "1 cached result"),
        ({"state": None}, "pending", "still running"),
    ],
)
def test_no_ratio_without_comparable_runs(workspace, more, case, words):
    comparison, _ = reviewed(workspace, [*BASELINE, orders(6, HEAD, schema="pr_42", **more)])
    assert (comparison.case, comparison.comparable) == (case, False)
    assert words in " ".join(comparison.notes)
    assert {change.ratio for change in comparison.changes} == {None}


def test_a_full_build_in_ci_is_not_set_against_incremental_runs(workspace):
    incremental = f"{HEAD} where ts > (select max(ts) from shop.mart.orders)"
    reported = [
        model(0, incremental),
        model(1, incremental),
        model(2, HEAD.replace("id", "id, n"), schema="pr_42"),
    ]
    comparison, _ = reviewed(workspace, reported, touched=())
    assert (comparison.case, comparison.before.mode, comparison.after.mode) == (
        "not_comparable",
        "incremental",
        "full",
    )


def test_an_estimate_is_asked_for_only_when_opted_in(workspace, snowflake):
    snowflake.bytes_assigned = 4_800_000_000
    Path("callisto.toml").write_text(snowflake.config)
    assert len(reviewed(open_workspace(), BASELINE)[0].hints) == 1
    assert snowflake.statements == []
    Path("callisto.toml").write_text(snowflake.config + "explain = true")
    assert "at most 4.8 GB" in reviewed(open_workspace(), [])[0].hints[-1]


JOIN = "select 1 from a join s.b on a.id = b.id"


@pytest.mark.parametrize(
    ("base", "head", "expected"),
    [
        (
            "select 1 from t where d > '2026-01-01' and s = 'x'",
            "select 1 from t where s = 'x'",
            "filter on `d` is removed",
        ),
        ("select 1 from t where t.made_at > :since", "select 1 from t", "filter on `made_at` is removed"),
        (BASE, BASE.replace("3", "30"), "window on `ordered_on` is wider"),
        (BASE, BASE + " or urgent", "An OR now bypasses"),
        (JOIN + " and a.day = b.day", JOIN, "join to `b` has lost a key"),
        (
            "select 1 from a join b using (x, y)",
            "select 1 from a join b using (x)",
            "join to `b` has lost a key",
        ),
        ("select 1 from a", JOIN, "a new source: `b`"),
        (BASE, BASE.replace("3", "1"), None),
        (BASE, f"with recent as ({BASE}) select * from recent r", None),
        (BASE, BASE.replace("ordered_on", "order_date"), None),
        (JOIN + " and a.day = b.day", JOIN + " where a.day = b.day", None),
        ("select 1 from a", "select extract(year from d), x is distinct from y from a", None),
    ],
)
def test_what_the_sql_suggests(base, head, expected):
    found = hints(base, head, "snowflake")
    assert [expected in hint for hint in found] == ([True] if expected else [])
