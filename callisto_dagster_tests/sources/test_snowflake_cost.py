"""What reading a live account costs: how often, how much, and where a broken read goes on."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from callisto_dagster.model.config.sources import SnowflakeAccount
from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.services.admin.doctor import check_account
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.ingest import warehouses
from callisto_dagster.services.ingest.account_store import AccountStore
from callisto_dagster.services.steps.snowflake import STEP
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.sources.warehouses.snowflake import session, windows

NOW = datetime.now(UTC)
USAGE = "snowflake.account_usage"


def opened(config):
    Path("callisto.toml").write_text(config)
    return open_workspace()


@pytest.fixture
def refresh_at(monkeypatch, snowflake):
    """Runs the step so many minutes from now. The double keeps only that run's statements."""

    def refresh(workspace, minutes):
        class Later(datetime):
            now = staticmethod(lambda zone: NOW + timedelta(minutes=minutes))

        monkeypatch.setattr(warehouses, "datetime", Later)
        snowflake.statements.clear()
        return run_step(workspace, STEP)

    return refresh


def asked_for(snowflake, view):
    return [sql for sql in snowflake.statements if f"{USAGE}.{view} " in sql and "hash_agg" not in sql]


def add_table(snowflake, number, name):
    table = {"table_id": number, "table_catalog": "SHOP", "table_schema": "RAW", "table_name": name}
    snowflake.insert("tables", **table, last_ddl=NOW - timedelta(days=9))
    snowflake.insert("columns", **table, column_name="ID", data_type="FLOAT")


def test_a_refresh_each_minute_wakes_the_warehouse_only_as_the_setting_allows(snowflake, refresh_at):
    add_table(snowflake, 1, "ORDERS")
    workspace = opened(snowflake.login_config + "interval_minutes = 25\nobjects_interval_minutes = 45")
    woken, objects_read = [], []
    for minute in range(61):
        outcome = refresh_at(workspace, minute)
        assert bool(outcome.skipped) != bool(snowflake.statements)
        woken += [minute] * bool(snowflake.statements)
        objects_read += [minute] * len(asked_for(snowflake, "tables"))
    assert (woken, objects_read, len(snowflake.logins)) == ([0, 25, 50], [0, 50], 3)
    assert "--force" in outcome.skipped
    (account,) = workspace.store.rows(raw.ACCOUNTS)
    assert "snowflake://xy12345" in account.aliases


def test_force_and_a_changed_setting_read_at_once(snowflake, callisto):
    Path("callisto.toml").write_text(snowflake.login_config)
    for arguments, logins in ((["refresh"], 1), (["refresh"], 1), (["refresh", "--force"], 2)):
        assert callisto(*arguments).status == 0
        assert len(snowflake.logins) == logins
    run_step(opened(snowflake.login_config + 'databases = ["shop"]'), STEP)
    assert len(snowflake.logins) == 3


def test_a_lasting_failure_is_retried_once_and_stays_reported(snowflake, refresh_at):
    snowflake.refusals["usage.query_history"] = (630, "Statement reached its timeout")
    workspace = opened(snowflake.login_config)
    for minute in range(5):
        assert "QUERY_HISTORY failed" in refresh_at(workspace, minute).problems[0]
    assert len(snowflake.logins) == 2


def test_only_the_objects_that_changed_are_read_again(snowflake, refresh_at):
    add_table(snowflake, 1, "ORDERS")
    add_table(snowflake, 2, "CUSTOMERS")
    snowflake.insert("tasks", task_database="SHOP", task_schema="RAW", task_name="T", definition="select 1")
    workspace = opened(snowflake.config)
    refresh_at(workspace, 0)
    refresh_at(workspace, 1)
    # TABLES, one hash of all the smaller views, and the five histories.
    assert len([sql for sql in snowflake.statements if USAGE in sql]) == 7

    # Renaming a schema moves no time of the objects in it.
    for view in ("tables", "columns"):
        snowflake.execute(f"update {USAGE}.{view} set table_schema = 'OLD' where table_id = 2")
    snowflake.execute(f"update {USAGE}.tasks set task_schema = 'OLD'")
    refresh_at(workspace, 2)
    (sql,) = asked_for(snowflake, "columns")
    assert sql.endswith("table_id in (2)") and not asked_for(snowflake, "functions")
    assert {row.name for row in workspace.store.rows(raw.COLUMNS)} == {
        "shop.raw.orders",
        "shop.old.customers",
    }
    assert [row.name for row in workspace.store.rows(raw.DEFINITIONS)] == ["shop.old.t"]

    snowflake.execute(f"update {USAGE}.columns set column_name = 'EVOLVED' where table_id = 1")
    refresh_at(workspace, 24 * 60)
    assert {row.column for row in workspace.store.rows(raw.COLUMNS)} == {"id", "evolved"}


def test_a_first_read_goes_by_windows_and_goes_on_after_a_kill(snowflake, monkeypatch):
    monkeypatch.setattr(windows, "ACCESS_WINDOW_ROWS", 10)
    monkeypatch.setattr(session, "PAGE_ROWS", 7)
    for number in range(40):
        at = NOW - timedelta(days=20) + timedelta(hours=10 * number)
        # A SWAP has two rows, and an odd page size puts some of them on different pages.
        for name in ("A", "B"):
            written = [{"objectDomain": "Table", "objectName": f"SHOP.RAW.{name}"}]
            snowflake.insert(
                "access_history", query_id=f"q{number:02}", query_start_time=at, objects_modified=written
            )
    workspace, append, offered = opened(snowflake.login_config), AccountStore.append, []

    def append_until_killed(self, table, rows):
        if table is raw.ACCESSES and len(offered) >= kill_at:
            raise KeyboardInterrupt
        offered.extend(rows["query_id"] if table is raw.ACCESSES else ())
        append(self, table, rows)

    monkeypatch.setattr(AccountStore, "append", append_until_killed)
    for kill_at in (12, 25):
        with pytest.raises(KeyboardInterrupt):
            run_step(workspace, STEP)
        assert workspace.store.count(raw.ACCESSES) in range(kill_at - 5, kill_at + 5)
    kill_at = 100
    assert run_step(workspace, STEP).problems == []
    # Only the window that a kill cuts short is read twice.
    assert workspace.store.count(raw.ACCESSES) == 40 and len(offered) < 50
    assert {len(row.writes) for row in workspace.store.rows(raw.ACCESSES)} == {2}


def test_a_page_ends_at_its_size_in_characters(snowflake, monkeypatch):
    monkeypatch.setattr(session, "PAGE_CHARACTERS", 10_000)
    snowflake.execute(
        f"insert into {USAGE}.query_history (query_id, query_text, end_time) "
        f"select 'q' || seq4(), repeat('x', 100), '{NOW}' from table(generator(rowcount => 450))"
    )
    workspace = opened(snowflake.config)
    run_step(workspace, STEP)
    assert workspace.store.frame(raw.QUERIES)["batch"].value_counts()["count"].sort().to_list() == [
        50,
        200,
        200,
    ]


def test_doctor_estimates_the_credits_of_the_settings(snowflake):
    def cost(settings=""):
        workspace = opened(snowflake.login_config + settings)
        return next(c for c in check_account(workspace, workspace.config.snowflake[0]) if c.subject == "cost")

    assert (cost().detail.partition(":")[0], cost().fix) == ("up to 36 credits a month", None)
    ours = {"query_tag": "callisto", "session_id": 1, "end_time": NOW, "total_elapsed_time": 30_000}
    snowflake.insert("query_history", query_id="ours", **ours)
    snowflake.execute(f"update {USAGE}.warehouses set size = 'Small', auto_suspend = 600")
    assert cost("interval_minutes = 120").detail.startswith("up to 126 credits a month")
    wasteful = cost("interval_minutes = 0")
    assert wasteful.detail.startswith("up to 1,440 credits") and "AUTO_SUSPEND" in wasteful.fix


def test_views_that_show_nothing_or_too_little_are_gaps(snowflake, callisto):
    ends = {"referenced": ("ORDERS", "TABLE"), "referencing": ("CHANGES", "STREAM")}
    parts = ("database", "schema", "object_name", "object_domain")
    row = {
        f"{end}_{part}": cell
        for end in ends
        for part, cell in zip(parts, ("SHOP", "RAW", *ends[end]), strict=True)
    }
    snowflake.insert("object_dependencies", **row)
    workspace = opened(snowflake.config)
    run_step(workspace, STEP)
    gaps = {gap.split()[0]: gap for gap in workspace.store.rows(raw.ACCOUNTS)[0].gaps}
    assert gaps.keys() == {"PIPES", "COPY_HISTORY", "STREAMS"}
    assert "shows nothing to our role" in gaps["PIPES"] and "GRANT MONITOR ON PIPE" in gaps["PIPES"]
    checks = json.loads(callisto("doctor", "--format", "json").out)["checks"]
    assert {check["subject"] for check in checks if check["status"] == "limited"} == {"PIPES", "COPY_HISTORY"}


@pytest.mark.parametrize(
    ("written", "host"),
    [
        (
            "https://ACME-PROD.privatelink.snowflakecomputing.com/",
            "acme-prod.privatelink.snowflakecomputing.com",
        ),
        ("acme-prod.snowflakecomputing.cn", "acme-prod.snowflakecomputing.cn"),
        (
            "acme-prod.privatelink.snowflakecomputing.cn:443/console",
            "acme-prod.privatelink.snowflakecomputing.cn",
        ),
        ("acme-prod", None),
    ],
)
def test_the_login_goes_to_the_host_that_the_account_names(written, host, monkeypatch):
    monkeypatch.setenv("SNOWFLAKE_TOKEN", "token")
    arguments = session.login_arguments(SnowflakeAccount(written, user="CALLISTO"))
    assert (arguments["account"], arguments.get("host")) == ("acme-prod", host)


def test_init_says_that_a_token_needs_a_network_policy(callisto):
    assert "SET NETWORK_POLICY" in json.loads(callisto("init", "--format", "json").out)["snowflake_grants"]
