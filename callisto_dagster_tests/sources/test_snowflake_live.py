"""A live account, through the real connector and the Snowflake double."""

import base64
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from cryptography.hazmat.primitives import serialization as keys

from callisto_dagster.model.config.sources import SnowflakeAccount
from callisto_dagster.model.errors import ConfigError
from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.review.runtime import estimated_bytes
from callisto_dagster.services.steps.snowflake import STEP
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.sources.warehouses.snowflake import information_schema
from callisto_dagster.sources.warehouses.snowflake.session import login_arguments

EXPORTS = Path(__file__).with_name("snowflake_exports")
NOW = datetime.now(UTC)
ACCOUNT = "snowflake://acme-prod"


def opened(config):
    Path("callisto.toml").write_text(config)
    return open_workspace()


def add_query(snowflake, query_id, ago, **more):
    values = {"query_text": "select 1", "execution_status": "SUCCESS", "end_time": NOW - ago} | more
    snowflake.insert("query_history", query_id=query_id, **values)


def query_ids(workspace):
    return sorted(workspace.store.frame(raw.QUERIES)["query_id"])


def test_a_live_account_gives_the_same_rows_as_its_exports(snowflake):
    snowflake.load(EXPORTS, NOW - datetime(2026, 1, 18, tzinfo=UTC))
    workspace = opened(snowflake.config)
    outcome = run_step(workspace, STEP)
    assert (outcome.problems, outcome.notes) == ([], [])
    exported = open_workspace(home="exported")
    STEP.load(exported, [EXPORTS], ACCOUNT)
    for table in set(STEP.writes) - {raw.ACCOUNTS, raw.EXPORT_FILES, raw.EXPORT_REJECTS}:
        live, from_files = (
            each.store.frame(table).drop(pl.selectors.datetime(), pl.selectors.matches("load_id"))
            for each in (workspace, exported)
        )
        # A query that the account has no statistics for gets an empty row, so that it is not asked again.
        live = live.filter(pl.col("scans").list.len() > 0) if table is raw.SCANS else live
        assert live.height and sorted(live.rows(), key=str) == sorted(from_files.rows(), key=str), table.name

    assert snowflake.logins[0]["AUTHENTICATOR"] == "SNOWFLAKE_JWT"
    assert {sql.split()[0].lower() for sql in snowflake.statements} <= {"select", "show", "commit"}
    (account,) = workspace.store.rows(raw.ACCOUNTS)
    assert {"snowflake://xy12345.us-east-2.aws", "snowflake://acme.prod"} < set(account.aliases)

    versions = workspace.store.versions(STEP.writes)
    run_step(workspace, STEP)
    assert workspace.store.versions(STEP.writes) == versions


def test_late_rows_are_picked_up_and_our_own_queries_are_not(snowflake):
    workspace = opened(snowflake.config + "history_days = 5")
    add_query(snowflake, "newest", timedelta(minutes=1))
    add_query(snowflake, "too-old", timedelta(days=6))
    add_query(snowflake, "ours", timedelta(minutes=2), query_tag="callisto")
    run_step(workspace, STEP)
    add_query(snowflake, "late", timedelta(minutes=44))
    add_query(snowflake, "long", timedelta(minutes=30), total_elapsed_time=9 * 3_600_000)
    read = [{"objectDomain": "Table", "objectName": "SHOP.RAW.ORDERS"}]
    snowflake.insert(
        "access_history",
        query_id="long",
        query_start_time=NOW - timedelta(hours=9.5),
        direct_objects_accessed=read,
    )
    assert run_step(workspace, STEP).facts["new queries"] == 2
    assert {row.query_id: row.batch for row in workspace.store.rows(raw.QUERIES)} == {
        "newest": 1,
        "late": 2,
        "long": 2,
    }
    assert [row.query_id for row in workspace.store.rows(raw.ACCESSES)] == ["long"]


def test_drops_renames_and_column_changes_are_noticed_and_dated(snowflake):
    workspace = opened(snowflake.config + 'databases = ["shop"]')
    snowflake.insert("columns", table_catalog="UNWANTED", table_schema="B", table_name="C", column_name="D")
    for number, name in enumerate(("ORDERS", "OLD_NAME", "DOOMED")):
        table = {"table_id": number, "table_catalog": "SHOP", "table_schema": "RAW", "table_name": name}
        snowflake.insert("tables", **table, last_ddl=NOW - timedelta(days=9))
        snowflake.insert("columns", **table, column_name="AMOUNT", data_type="FLOAT")
    run_step(workspace, STEP)
    usage = "update snowflake.account_usage"
    for view in ("tables", "columns"):
        snowflake.execute(f"{usage}.{view} set table_name = 'NEW_NAME' where table_id = 1")
    snowflake.execute(f"{usage}.tables set deleted = '{NOW}' where table_id = 2")
    snowflake.execute(f"{usage}.tables set last_ddl = '{NOW}', last_ddl_by = 'LOADER' where table_id = 0")
    snowflake.execute(f"{usage}.columns set column_name = 'TOTAL' where table_id = 0")
    assert run_step(workspace, STEP).facts["schema changes"] == 1
    dropped = {row.name for row in workspace.store.rows(raw.TABLES) if row.dropped_at}
    assert dropped == {"shop.raw.old_name", "shop.raw.doomed"}
    columns = {(row.name, row.column) for row in workspace.store.rows(raw.COLUMNS)}
    assert columns == {("shop.raw.orders", "total"), ("shop.raw.new_name", "amount")}
    (change,) = workspace.store.rows(raw.SCHEMA_HISTORY, pl.col("version") > 1)
    assert (change.name, change.changed_at, change.changed_by) == ("shop.raw.orders", NOW, "LOADER")


def test_without_grants_information_schema_is_read_and_the_cost_is_said(snowflake, monkeypatch):
    monkeypatch.setattr(information_schema, "RESULT_LIMIT", 2)
    snowflake.roles.clear()
    snowflake.refusals[r"information_schema.columns where table_schema (<>|= 'RAW'$)"] = (
        90030, "Information schema query returned too much data.",
    )  # fmt: skip
    for sql in (
        "database if not exists shop",
        "schema if not exists shop.raw",
        "or replace table shop.raw.orders (id int)",
    ):
        snowflake.execute(f"create {sql}")
    for number in range(5):
        add_query(snowflake, f"q{number}", timedelta(hours=number + 1))
    add_query(snowflake, "past-a-week", timedelta(days=8))
    workspace = opened(snowflake.config)
    outcome = run_step(workspace, STEP)
    assert outcome.problems == []
    ours = pl.col("name").str.starts_with("shop.raw.orders")
    assert [(row.name, row.column, row.type) for row in workspace.store.rows(raw.COLUMNS, ours)] == [
        ("shop.raw.orders", "id", "NUMBER(38,0)")
    ]
    assert query_ids(workspace) == ["q0", "q1", "q2", "q3", "q4"]
    gaps = {gap.split()[0]: gap for gap in workspace.store.rows(raw.ACCOUNTS)[0].gaps}
    assert "last 7 days" in gaps["QUERY_HISTORY"]
    assert gaps["COLUMNS"].endswith("GRANT DATABASE ROLE SNOWFLAKE.OBJECT_VIEWER TO ROLE CALLISTO;")
    assert "Enterprise Edition" in gaps["ACCESS_HISTORY"]

    snowflake.roles.add("GOVERNANCE_VIEWER")
    run_step(workspace, STEP)
    assert "past-a-week" in query_ids(workspace)


def test_operator_statistics_are_capped_shared_out_and_asked_for_once(snowflake):
    def scanning(query_id, hours, shape, warehouse="ETL"):
        more = {"query_type": "MERGE", "bytes_scanned": 5, "query_parameterized_hash": shape}
        add_query(snowflake, query_id, timedelta(hours=hours), warehouse_name=warehouse, **more)

    def asked():
        snowflake.statements.clear()
        notes = run_step(workspace, STEP).notes
        return [sql.split("'")[1] for sql in snowflake.statements if "operator_stats" in sql], " ".join(notes)

    workspace = opened(snowflake.config + "operator_stats = 2")
    for hours in (1, 2, 3):
        scanning(f"hourly{hours}", hours, "hourly")
    scanning("weekly", 100, "weekly")
    scanning("expired", 15 * 24, "monthly")
    first, notes = asked()
    assert first == ["hourly1", "weekly"]
    assert "ACCESS_HISTORY is empty, as on Standard Edition" in notes
    assert asked()[0] == ["hourly2", "hourly3"]
    scanning("locked1", 0.1, "a", "FINANCE")
    scanning("locked2", 0.2, "b", "FINANCE")
    snowflake.refusals["locked"] = (3001, "Insufficient privileges to operate on warehouse 'FINANCE'")
    third, notes = asked()
    assert third == ["locked1"]
    assert "cannot be read on FINANCE" in notes and "GRANT MONITOR ON WAREHOUSE" in notes


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ({"login_error": (390144, "JWT token is invalid.")}, "RSA_PUBLIC_KEY"),
        ({"refusals": {"account_usage": (606, "No active warehouse selected")}}, "Set `warehouse`"),
        ({"refusals": {"query_history|columns": (630, "Statement reached its timeout")}}, "COLUMNS failed"),
    ],
)
def test_a_failure_keeps_earlier_rows_and_other_accounts_are_still_read(snowflake, fault, said):
    snowflake.insert("columns", table_catalog="A", table_schema="B", table_name="C", column_name="D")
    add_query(snowflake, "kept", timedelta(hours=1))
    run_step(opened(snowflake.config), STEP)
    vars(snowflake).update(fault)
    workspace = opened(f"{snowflake.config}[[snowflake]]\naccount = 'other'\nexports = '{EXPORTS}'")
    outcome = run_step(workspace, STEP)
    assert said in outcome.problems[0]
    assert outcome.facts["new queries"] == 3
    assert "kept" in query_ids(workspace)
    assert [row.name for row in workspace.store.rows(raw.COLUMNS, pl.col("namespace") == ACCOUNT)] == [
        "a.b.c"
    ]


def test_the_key_may_be_text_base64_a_path_or_encrypted(private_key, monkeypatch):
    def written(encoding, encryption):
        return private_key.private_bytes(encoding, keys.PrivateFormat.PKCS8, encryption)

    account = SnowflakeAccount("https://ACME-PROD.snowflakecomputing.com/", user="CALLISTO")
    pem, der = (written(encoding, keys.NoEncryption()) for encoding in (keys.Encoding.PEM, keys.Encoding.DER))
    Path("key.p8").write_bytes(written(keys.Encoding.PEM, keys.BestAvailableEncryption(b"open sesame")))
    monkeypatch.setenv("SNOWFLAKE_PRIVATE_KEY_PASSPHRASE", "open sesame")
    for value in (pem, pem.replace(b"\n", b"\\n"), base64.b64encode(pem), base64.b64encode(der), b"key.p8"):
        monkeypatch.setenv("SNOWFLAKE_PRIVATE_KEY", value.decode())
        arguments = login_arguments(account)
        assert (arguments["account"], arguments["private_key"]) == ("acme-prod", der)
    monkeypatch.delenv("SNOWFLAKE_PRIVATE_KEY_PASSPHRASE")
    for value, said in (
        ("key.p8", "set SNOWFLAKE_PRIVATE_KEY_PASSPHRASE"),
        ("hunter2", "neither a key"),
        ("", "no key"),
    ):
        monkeypatch.setenv("SNOWFLAKE_PRIVATE_KEY", value)
        with pytest.raises(ConfigError, match=said) as raised:
            login_arguments(account)
        assert "hunter2" not in str(raised.value)


def test_explain_is_opt_in_and_takes_only_one_plain_query(snowflake):
    snowflake.bytes_assigned = 4096
    assert estimated_bytes(opened(snowflake.config), "select * from a.b.c") is None
    assert snowflake.logins == []
    workspace = opened(snowflake.config + "explain = true")
    assert (
        estimated_bytes(workspace, "create table t as /* note */ select id from a.b.c where n like '5%'")
        == 4096
    )
    assert "explain using json SELECT id FROM a.b.c WHERE n LIKE '5%'" in snowflake.statements
    snowflake.statements.clear()
    for sql in (
        "select 1; drop table t",
        "drop table t",
        "select system$cancel_all_queries(1)",
        "select from where",
    ):
        assert estimated_bytes(workspace, sql) is None
    assert snowflake.statements == []
