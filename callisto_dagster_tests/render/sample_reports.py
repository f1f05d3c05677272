"""Reports of each sort. The comment that each must give is `comments/<name>.md`."""

from msgspec.structs import replace

from callisto_dagster.model.names import Dataset, Job, Node
from callisto_dagster.model.report import Caution, Edit, Fixed, Hop, Impact, Report, Unanalysed
from callisto_dagster.model.runtime import Comparison, MetricChange, Spread, VersionFigures

WAREHOUSE = "snowflake://acme-prod"


def table(name):
    return Dataset(WAREHOUSE, f"analytics.{name}")


def hop(dataset, column=None, evidence="parsed"):
    return Hop(Node(dataset.namespace, dataset.name, column), evidence)


def impact(effect, reason, *path, **more):
    """An effect on the end of the path."""
    end = path[-1].node
    evidence = "inferred" if any(stop.evidence == "inferred" for stop in path) else path[-1].evidence
    known = {
        "dataset": end.dataset,
        "column": end.column,
        "effect": effect,
        "evidence": evidence,
        "file": None,
    }
    return Impact(reason=reason, path=path, **known | more)


def report(verdict, files=("models/stg_orders.sql",), **more):
    usual = {"files_analysed": len(files), "head_commit": "a1b2c3d" + "0" * 33, "lineage_age_seconds": 720}
    return Report(verdict=verdict, files=files, **usual | more)


def version(number, runs, environment):
    unset = dict.fromkeys(("duration_ms", "rows_returned", "bytes_returned", "bytes_scanned", "credits"))
    return VersionFigures(number, runs, records_read={}, environment=environment, **unset)


def change(metric, before, after=None, direction=None, dataset=None):
    spreads = [value and Spread(value, value, value, 3, "query history") for value in (before, after)]
    return MetricChange(metric, dataset, *spreads, direction and after / before, direction)


ORDERS, DAILY, MONTHLY = (
    table("staging.stg_orders"),
    table("mart.revenue_daily"),
    table("mart.revenue_monthly"),
)
DASHBOARD = Dataset("tableau://acme", "finance_weekly")
INGEST = Job("airflow", "orders_ingest")


def rename():
    amount, daily = hop(ORDERS, "amount"), hop(DAILY, "revenue")
    failing = {"file": "models/revenue_daily.sql", "line": 14, "owners": ("analytics",)}
    changes = [
        change("duration_ms", 38_000, 51_000, "higher"),
        change("rows_returned", 18_420, 18_420, "same"),
        change("bytes_returned", 2_100_000, 2_100_000, "same"),
        change("bytes_scanned", 1_200_000_000, 4_800_000_000, "higher"),
        change("records_read", 92_100, 368_400, "higher", "raw.orders"),
    ]
    sides = version(7, 14, "production"), version(8, 3, "preview")
    return report(
        "breaks",
        ("models/stg_orders.sql", "jobs/orders_ingest.sql"),
        edits=(
            Edit(
                dataset=ORDERS,
                kind="renamed",
                column="amount",
                words="`stg_orders.amount` is renamed to `order_amount`.",
            ),
        ),
        impacts=(
            impact("fails", "still reads `amount`", amount, hop(DAILY), **failing),
            impact("fails", "still reads `amount`", amount, daily, **failing),
            impact(
                "fails",
                "through `revenue`, inferred by name",
                amount,
                daily,
                hop(DASHBOARD, "net_revenue", "inferred"),
                kind="dashboard",
                owners=("finance",),
                uses=212,
            ),
            impact(
                "blocked",
                "built from `mart.revenue_daily`",
                amount,
                daily,
                hop(MONTHLY, "revenue"),
                owners=("analytics",),
            ),
            impact("removed", "renamed", amount, edited=True),
            impact("added", "renamed", hop(ORDERS, "order_amount"), edited=True),
        ),
        runtime=(Comparison(INGEST, True, [], *sides, "measured", changes),),
        not_yet_mapped=("kafka://events",),
    )


def formula():
    amount, revenue, tier = hop(ORDERS, "amount"), hop(DAILY, "revenue"), hop(DAILY, "tier")
    words = "`stg_orders.amount` is now `gross - discount`; it was `gross`."
    return report(
        "changes",
        edits=(Edit(dataset=ORDERS, kind="redefined", column="amount", words=words),),
        impacts=(
            impact("changed", "made from `stg_orders.amount`", amount, revenue),
            impact("changed", "chosen by `stg_orders.amount`", amount, tier),
            impact(
                "changed",
                "matched by name",
                amount,
                revenue,
                hop(DASHBOARD, "revenue", "inferred"),
                kind="dashboard",
            ),
        ),
    )


def several_jobs():
    (waiting,), (measured,) = filter_and_baseline().runtime, rename().runtime
    quiet = replace(
        waiting, job=Job("dbt", "analytics.mart.shop.revenue_daily"), hints=[], changes=waiting.changes[:1]
    )
    sampled = replace(
        measured,
        job=Job("airflow", "customers_ingest"),
        comparable=False,
        case="not_comparable",
        notes=["CI ran on a smaller warehouse, so no ratio is given."],
        changes=[change("duration_ms", 38_000, 9_000)],
    )
    return replace(formula(), runtime=(sampled, quiet, waiting))


def refactor():
    words = "`stg_orders` is rewritten, and gives the same columns and rows."
    return report(
        "safe", edits=(Edit(dataset=ORDERS, kind="refactored", words=words),), lineage_age_seconds=None
    )


def filter_and_baseline():
    rows = {"through_rows": True}
    changes = [
        change("duration_ms", 38_000),
        change("bytes_scanned", 1_200_000_000),
        change("rows_returned", None),
    ]
    notes, hints = ["The new version has not run yet."], ["A date filter on `ordered_on` is removed."]
    return report(
        "changes",
        edits=(
            Edit(dataset=ORDERS, kind="rows", words="`stg_orders`: filter removed: `ordered_on > ?`."),
            Edit(
                dataset=ORDERS,
                kind="renamed",
                column="state",
                words="`stg_orders.state` is renamed to `status`.",
            ),
        ),
        impacts=(
            *(
                impact("changed", "its rows change", hop(ORDERS), hop(DAILY, f"c{n}"), **rows)
                for n in range(9)
            ),
            impact(
                "changed",
                "reads it",
                hop(ORDERS),
                hop(DAILY),
                hop(DASHBOARD, None, "declared"),
                kind="dashboard",
                stale=True,
            ),
        ),
        warnings=(
            Caution(kind="full_refresh", dataset=DAILY, words="`revenue_daily` needs `--full-refresh`."),
        ),
        fixed=(Fixed(dataset=MONTHLY, file=None, reason="no longer reads `state`"),),
        runtime=(
            Comparison(
                INGEST, False, notes, version(7, 14, "production"), None, "baseline_only", changes, hints
            ),
        ),
    )


def unreadable():
    job = Unanalysed(
        file="jobs/clean.py", reason="A DataFrame job cannot be read", downstream=(ORDERS, DAILY)
    )
    model = Unanalysed(
        file="models/wide.sql", line=3, reason="It queries the warehouse. Give Callisto a manifest."
    )
    return report(
        "unknown",
        ("jobs/clean.py", "models/wide.sql", "models/a.sql"),
        unanalysed=(job, model),
        files_analysed=1,
    )


def wide(models=250, columns=20, name="mart.model_{}".format):
    """Three models fail, and all the others are blocked, but for a dashboard at the very end."""
    source, impacts = hop(ORDERS, "amount"), []
    for index in range(models):
        dataset, parent = table(name(index)), table(name(index % 3))
        place = {"file": f"models/model_{index}.sql", "line": 7, "owners": (f"team-{index % 7}",)}
        for column in (f"column_{n}" for n in range(columns)):
            if index < 3:
                impacts.append(impact("fails", "still reads `amount`", source, hop(dataset, column), **place))
            else:
                path = source, hop(parent, column), hop(dataset, column)
                impacts.append(impact("blocked", f"built from `{name(index % 3)}`", *path, **place))
    path = *impacts[-1].path, hop(DASHBOARD, None, "declared")
    impacts.append(impact("blocked", "reads a blocked table", *path, kind="dashboard", owners=("finance",)))
    edit = Edit(dataset=ORDERS, kind="removed", column="amount", words="`stg_orders.amount` is removed.")
    return report("breaks", edits=(edit,), impacts=tuple(impacts))


def awkward_names():
    odd = Dataset(WAREHOUSE, '@stage/a|b `c` "d" <img src=x>')
    source = hop(ORDERS, "end")
    words = (
        "# __init__ <b>x</b> [a](http://x.example) @team #12 :tada: $a$ *b*\n- kim@example.com `a\\|b` `open"
    )
    owners = ("@acme/finance", "kim@example.com", "**x** @all")
    return report(
        "breaks",
        edits=(Edit(dataset=ORDERS, kind="removed", column="end", words=words),),
        impacts=(
            impact(
                "fails",
                words,
                source,
                hop(odd, "%%{init}%% \u202e;#1"),
                file="a (1)/#b.sql",
                line=2,
                owners=owners,
            ),
        ),
        not_yet_mapped=("abfss://raw@acme.dfs.core.windows.net",),
    )


SAMPLES = {
    make.__name__: make
    for make in (
        rename,
        formula,
        several_jobs,
        refactor,
        filter_and_baseline,
        unreadable,
        wide,
        awkward_names,
    )
}
