"""Tables that never lasted stay out of the graph."""

from pathlib import Path

from callisto_dagster_tests.runtime.events import load, run

ACCOUNT = ("--kind", "snowflake", "--namespace", "snowflake://acme-prod")


def fed_by(callisto, name):
    return {edge["to"]["name"] for edge in callisto("trace", name, "--format", "json").json["edges"]}


def test_a_failed_or_undated_query_makes_no_table(callisto):
    Path("query_history.csv").write_text(
        "QUERY_ID,QUERY_TEXT,START_TIME,EXECUTION_STATUS\n"
        "1,create table d.s.made as select a from d.s.t,2026-03-01T10:00:00Z,SUCCESS\n"
        "2,create table d.s.mistyped as select z from d.s.t,2026-03-01T11:00:00Z,FAIL\n"
        "3,create table d.s.undated as select a from d.s.t,,SUCCESS\n"
    )
    assert "no START_TIME or END_TIME: 1." in callisto("ingest", ".", *ACCOUNT).err
    assert fed_by(callisto, "s.t") == {"d.s.made"}


def test_a_scratch_table_that_is_listed_first_is_not_the_jobs_result(workspace, callisto):
    sql = (
        "create table shop.mart.a as select id from shop.raw.orders;"
        "insert into shop.mart.z (id) select id from shop.mart.a; drop table shop.mart.a"
    )
    load(workspace, [run("load", 0, sql, writes=["shop.mart.a", "shop.mart.z"])])
    callisto("refresh")
    assert fed_by(callisto, "raw.orders") == {"shop.mart.z"}
