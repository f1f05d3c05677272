"""Steps in cost, and their causes."""

from datetime import timedelta
from pathlib import Path
from xml.etree.ElementTree import parse

from callisto_dagster.model.tables.runtime import REGRESSIONS
from callisto_dagster.services.derive.refresh import take_snapshot
from callisto_dagster_tests.runtime import generated
from callisto_dagster_tests.runtime.events import dataset, day, load, run


def test_planted_regressions_are_tied_to_their_versions(workspace):
    plans = generated.plans(seed=0)
    store = load(workspace, generated.history(0, plans), with_regressions=True)
    found, false_alarms = generated.score(plans, store.rows(REGRESSIONS))
    assert found >= 19
    assert len(false_alarms) <= 1


def job(name, reads, hour, *, edited=(), grows=(), scans=()):
    """Thirty daily runs. Each of `edited`, `grows` and `scans` holds the days on which that is so."""
    return [
        run(
            name,
            day(n) + timedelta(hours=hour),
            f"insert into {name} select {'b' if n in edited else 'a'} from {reads}",
            reads=[dataset(reads, size=(3 if n in scans else 1) * 10**9 + n)],
            writes=[dataset(name, rows=3000 if n in grows else 1000)],
            code={"version": f"{n in edited:d}" * 40},
        )
        for n in range(30)
    ]


def test_causes_are_told_apart(workspace):
    late, brief = range(15, 30), range(10, 16)
    reported = [
        *job("edited", "source", 0, edited=late, scans=late),
        *job("harmless", "source", 0, edited=late),
        *job("rolled_back", "source", 0, edited=brief, scans=brief),
        *job("spike", "source", 0, edited=late, scans=[15]),
        *job("widened", "source", 0, edited=late, grows=late),
        *job("relay", "widened", 1, grows=late),
        *job("victim", "relay", 2, scans=late),
        *job("busier", "source", 0, grows=late),
        *job("follower", "busier", 1, scans=late),
        *job("coincidence", "busier", 1, edited=late, scans=late),
        *job("mystery", "source", 0, scans=late),
    ]
    rows = load(workspace, reported, with_regressions=True).rows(REGRESSIONS)
    assert {row.job_name: (row.cause, row.cause_name, row.version, row.ongoing) for row in rows} == {
        "edited": ("code_change", "edited", 2, True),
        "rolled_back": ("code_change", "rolled_back", 2, False),
        "victim": ("upstream_change", "widened", 2, True),
        "follower": ("input_growth", None, None, True),
        "coincidence": ("input_growth", None, None, True),
        "mystery": ("unexplained", None, None, True),
    }
    assert max(rows, key=lambda row: row.rank).job_name == "rolled_back"


def test_a_slow_run_just_before_an_edit_does_not_clear_it(workspace):
    reported = [
        run("orders", n, f"select {'ab'[n >= 15]} from t", seconds=90 if n >= 14 else 30) for n in range(30)
    ]
    (row,) = load(workspace, reported, with_regressions=True).rows(REGRESSIONS)
    assert (row.cause, row.version) == ("code_change", 2)


def test_the_command_and_its_charts(workspace, callisto):
    late = range(15, 30)
    load(workspace, job("<b>&orders", "source", 0, edited=late, scans=late))
    take_snapshot(workspace)
    assert "1.0 GB to 3.0 GB" in callisto("regressions", "--charts", "charts").out
    (chart,) = Path("charts").iterdir()
    assert {"<b>&orders", "v2"} <= set(parse(chart).getroot().itertext())
    (row,) = callisto("regressions", "<b>&orders", "--format", "json").json["regressions"]
    assert (row["metric"], row["ratio"], row["commit"]) == ("bytes_scanned", 3.0, "1" * 40)
    assert callisto("regressions", "--charts", chart).status == 2


def test_the_dagster_check_warns_with_a_chart(workspace):
    import dagster as dg

    from callisto_dagster.defs.checks import no_regressions
    from callisto_dagster.defs.resources import CallistoResource

    assert no_regressions(CallistoResource()).passed
    late = range(15, 30)
    load(workspace, job("orders", "source", 0, edited=late, scans=late))
    take_snapshot(workspace)
    result = no_regressions(CallistoResource())
    assert (result.passed, result.severity) == (False, dg.AssetCheckSeverity.WARN)
    assert "data:image/svg+xml" in result.metadata["charts"].value
