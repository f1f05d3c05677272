"""The demo runs once, as a user would run it; the tests then ask its store questions."""

import base64
import os
import re
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest

from callisto_dagster.defs.estate.specs import estate_specs
from callisto_dagster.sample.folder import write_sample
from callisto_dagster.services.derive.refresh import snapshot_tables
from callisto_dagster.services.questions.asset_graph import read_asset_graph
from callisto_dagster.services.workspace import open_workspace


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("the user's project")
    (folder / "callisto.toml").write_text("the user's own, which the demo must not read")
    plain = {name: value for name, value in os.environ.items() if not name.endswith(("_KEY", "_KEY_ID"))}
    done = subprocess.run(
        [Path(sys.executable).with_name("callisto"), "demo"],
        cwd=folder,
        env=plain | {"CALLISTO_HOME": str(folder / "own-store")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    done.folder = folder / "callisto-demo"
    return done


@pytest.fixture
def in_demo(demo, monkeypatch):
    monkeypatch.chdir(demo.folder)
    monkeypatch.delenv("CALLISTO_HOME")


def row(comment, start):
    return next(line for line in comment.splitlines() if line.startswith("|") and start in line)


def test_it_prints_the_comment(demo):
    comment = demo.stdout
    assert "1 model fails, 3 downstream columns affected; `orders_ingest` scans 4x the bytes" in comment
    assert "Fails" in row(comment, "mart.revenue_daily.revenue")
    assert "Blocked" in row(comment, "mart.revenue_monthly.revenue")
    assert "inferred" in row(comment, "finance_weekly.net_revenue")
    assert "Blocked" in row(comment, "`trading.dollars_by_week` (dashboard, read 28 times)")
    assert "paid_by_week" not in comment
    assert re.search(r"v7, production \(14 runs\).*v8, this pull request \(3 runs\)", comment)
    assert "38 s | 51 s" in row(comment, "Duration")
    assert "18,420 | 18,420" in row(comment, "Rows returned")
    assert "1.2 GB | 4.8 GB | 4x" in row(comment, "Bytes scanned")
    assert "Not yet mapped: `kafka://events`" in comment
    assert (demo.folder / "comment.md").read_text().strip() == comment.strip()


def test_it_is_quiet_and_leaves_the_users_store_alone(demo):
    assert len(demo.stderr.splitlines()) < 16
    assert "unset CALLISTO_HOME" in demo.stderr
    assert "`callisto serve`" in demo.stderr
    assert {path.name for path in demo.folder.parent.iterdir()} == {"callisto.toml", "callisto-demo"}


def test_the_commands_that_it_suggests_work(demo, in_demo, callisto):
    suggested = [line.split()[1:] for line in demo.stderr.splitlines() if line.startswith("  callisto ")]
    assert suggested.pop() == ["ui"]
    assert [callisto(*arguments).status for arguments in suggested] == [0] * len(suggested)


def test_an_avro_field_is_traced_to_a_dashboard_and_a_model(in_demo, callisto):
    edges = callisto("trace", "topics/orders", "--column", "amount", "--format", "json").json["edges"]
    reached = {(edge["to"]["name"], edge["to"]["column"]): edge["evidence"] for edge in edges}
    assert reached["analytics.raw.orders", "amount"] == "parsed"
    assert reached["analytics.mart.revenue_daily", "revenue"] == "parsed"
    assert reached["trading", "dollars_by_week"] == "parsed"
    assert reached["finance_weekly", "net_revenue"] == reached["churn_model", "spend"] == "inferred"


def test_the_spark_job_has_the_edges_of_its_code(in_demo, callisto):
    edges = callisto("trace", "training/churn", "--column", "basket", "--upstream", "--format", "json")
    own = [edge for edge in edges.json["edges"] if edge["to"]["column"] == "basket"]
    assert {edge["from"]["column"] for edge in own} == {"spend", "orders"}
    assert {(edge["job"]["namespace"], edge["evidence"]) for edge in own} == {("spark-prod", "parsed")}

    edges = callisto("trace", "ml.customer_features", "--column", "spend", "--format", "json").json["edges"]
    assert {edge["evidence"] for edge in edges if edge["to"]["name"] == "training/churn"} == {"parsed"}
    lost = callisto("what-if", "drop", "ml.customer_features", "--column", "tenure_days").out
    assert "spark/churn_training_set.py:23" in lost


def test_it_is_traced_through_a_stage_a_pipe_a_stream_and_a_task_to_a_semantic_view(in_demo, callisto):
    edges = callisto(
        "trace", "mart.sales_model", "--column", "total_sales", "--upstream", "--format", "json"
    ).json["edges"]
    copying = [edge for edge in edges if edge["from"]["column"] == "amount"]
    assert [(edge["from"]["name"], edge["from"]["column"], edge["job"]["name"]) for edge in copying] == [
        ("analytics.mart.channel_sales", "amount", "analytics.mart.sales_model"),
        ("analytics.raw.new_orders", "amount", "analytics.mart.load_channel_sales (task)"),
        ("analytics.raw.orders", "amount", "analytics.raw.new_orders"),
        ("topics/orders", "amount", "analytics.raw.orders_pipe"),
    ]
    assert copying[-1]["reason"].endswith("through stage analytics.raw.lake")


def test_renaming_that_field_names_the_dashboard(in_demo, callisto):
    change = ("--repo", "repo", "--base", "main", "--head", "rename-avro-field")
    assert "finance_weekly.net_revenue" in callisto("impact", *change).out


def test_what_is_planted_is_found(in_demo, callisto):
    runs = callisto("runs", "--format", "json").json["runs"]
    assert {run["job"]["name"] for run in runs if run["state"] == "FAIL"} == {
        "reference",
        "reference.load_fx_rates",
    }
    assert "load_fx_rates failed" in callisto("why", "finance_weekly").out.splitlines()[0]
    assert re.search(r"customer_features.*Code change", callisto("regressions").out)
    edges = callisto("trace", "raw.customers", "--column", "email", "--format", "json").json["edges"]
    assert "support_agent" in {edge["to"]["name"] for edge in edges}
    assert [edge["to"]["column"] for edge in edges if edge["masked"]] == ["email_hash"]


def test_dagster_has_every_materialisation_and_only_the_planted_warnings(demo):
    with dg.DagsterInstance.from_config(str(demo.folder / ".callisto" / "dagster")) as instance:
        review, refresh = instance.get_runs()
        made = instance.get_latest_materialization_events(instance.get_asset_keys())
        logs = instance.all_logs(refresh.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    assert review.is_success and refresh.is_success
    expected = {table.name for table in snapshot_tables()} - {"raw_namespaces"} | {
        "snapshot",
        "impact_report",
    }
    assert {key.path[0] for key, event in made.items() if event} == expected
    checks = [log.dagster_event.event_specific_data for log in logs]
    assert {check.check_name for check in checks if not check.passed} == {"all_mapped", "no_regressions"}
    report = made[dg.AssetKey("impact_report")].asset_materialization.metadata["report"].value
    assert 'class="edge inferred"' in picture_in(report)


def picture_in(markdown):
    return base64.b64decode(re.search(r"svg\+xml;base64,([^)]+)", markdown)[1]).decode()


def test_the_estate_shows_tables_and_consumers(in_demo):
    specs = {spec.key.to_user_string(): spec for spec in estate_specs(read_asset_graph(open_workspace()))}
    daily, board = (
        specs["snowflake/acme-prod/analytics/mart/revenue_daily"],
        specs["tableau/acme/finance_weekly"],
    )
    assert [dep.asset_key for dep in board.deps] == [daily.key]
    assert (board.kinds, board.owners) == ({"tableau", "dashboard"}, ["team:finance"])
    columns = daily.metadata["dagster/column_schema"].columns
    assert [column.name for column in columns] == ["order_date", "orders", "revenue"]
    assert 'class="edge inferred"' in picture_in(daily.description)
    assert "not_yet_mapped" in specs["kafka/events/shop.orders"].tags


def test_the_sample_replaces_only_itself(tmp_path, callisto, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    write_sample(tmp_path / "sample")
    (tmp_path / "sample" / "left-over").mkdir()
    write_sample(tmp_path / "sample")
    assert not (tmp_path / "sample" / "left-over").exists()
    assert not (tmp_path / "elsewhere").exists()

    refused = callisto("demo", "--dir", tmp_path)
    assert refused.status == 2
    assert "holds files that the demo did not write" in refused.err
    assert [path.name for path in tmp_path.iterdir()] == ["sample"]
