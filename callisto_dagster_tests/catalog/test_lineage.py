"""Column lineage from SQL, from facets and by name, across platforms."""

import json
from pathlib import Path

import pytest

from callisto_dagster.catalog.build.schemas import Columns, SchemaField
from callisto_dagster.catalog.lineage.guessing import links_by_name
from callisto_dagster.model.names import Dataset
from callisto_dagster_tests.catalog.estates import SNOWFLAKE, columns, query, run, symlink, table

ORDERS = table("db.s.orders", "id amount status")


def test_sql_gives_columns_filters_and_stars(estate):
    estate.events(
        run("stg", [ORDERS], ["db.s.stg"], "select * from orders where status = 'paid'"),
        run(
            "mart",
            ["db.s.stg"],
            ["db.s.mart"],
            "create table mart as select sum(amount) total, md5(id) h from stg group by 2",
        ),
        run("open", ["db.s.unknown"], ["db.s.copy"], "select * from db.s.unknown"),
        run("reader", ["db.s.copy"], ["db.s.last"], "select x + 1 as y from db.s.copy"),
    )
    assert estate.lines("orders", "--column", "AMOUNT") == {
        "orders.amount > stg.amount",
        "stg.amount > mart.total",
    }
    assert estate.lines("orders.status") == {
        "orders.status > stg.status",
        "orders.status ~ stg",
        "stg > mart",
    }
    assert estate.lines("orders.status", "--direct") == {"orders.status > stg.status"}
    assert estate.lines("orders", "--depth", "1") == {"orders > stg"}
    assert "orders.status ~ stg" in estate.lines("mart.total", "--upstream")
    assert estate.lines("unknown.x") == {"unknown.x > copy.x", "copy.x > last.y"}
    assert [edge["masked"] for edge in estate.trace("stg.id", "--direct")] == [True]
    assert "->" in estate.callisto("trace", "orders", "--format", "mermaid").out
    assert estate.callisto("trace", "orders.amount", "--format", "svg").out.startswith("<svg")
    assert "aggregated" in estate.callisto("trace", "orders.amount").out
    assert "Did you mean amount?" in estate.callisto("trace", "orders", "--column", "amont").err


def test_a_script_joins_only_what_it_joins(estate):
    script = """
        create table db.s.x__dbt_tmp as select id from db.s.a where ok;
        insert into db.s.x (id) select id from db.s.x__dbt_tmp;
        drop table db.s.x__dbt_tmp;
        insert into db.s.y (id) select id from db.s.b;
        select current_schema()"""
    swap = """
        create table db.s.next as select count(*) n from db.s.c, db.s.x where x.id > 0;
        alter table db.s.live swap with db.s.next;
        drop table db.s.next"""
    estate.events(
        run("both", ["db.s.a", "db.s.b"], ["db.s.x", "db.s.y"], script),
        run("swap", ["db.s.c", "db.s.x"], ["db.s.live"], swap),
    )
    assert estate.lines("live", "--upstream", "--depth", "1") == {"c ~ live", "x ~ live"}
    assert estate.lines("a", "--depth", "1") == {"a > x"}
    assert estate.lines("x.id", "--upstream") == {"a.id > x.id", "a.ok ~ x"}
    assert len(estate.catalog.datasets()) == 6


def test_spark_sql_names_resolve_through_the_runs_own_datasets(estate):
    source = table("wh/t1", "a b", "s3://lake", symlinks=symlink("hive://meta", "default.t1"))
    estate.events(
        run("linked", [source], [table("wh/t2", None, "s3://lake")], "insert into t2 select a as c from t1"),
        run(
            "view",
            [table("wh/t2", None, "s3://lake")],
            [table("wh/t3", None, "s3://lake")],
            "select c from v",
        ),
    )
    assert estate.lines("t1.a") == {"t1.a > wh/t2.c", "wh/t2.c > wh/t3.c"}


def test_what_producers_report_that_is_no_dataset_or_consumer(estate):
    spark = {"jobType": {"integration": "SPARK"}}
    ephemeral = "with __dbt__cte__paid as (select id from db.s.orders) select id from __dbt__cte__paid"
    estate.events(
        run("model", ["db.s.paid"], ["db.s.model"], ephemeral),
        run("seed", [], ["db.s.seed"], "insert into db.s.seed (id) values (%s),(%s),(%s..."),
        run("app.count", ["db.s.seed"], [], **spark),
        run("app.save", ["db.s.seed"], ["db.s.saved"], **spark),
        run("report", [], [], "select id from s.model"),
    )
    names = {row.name for row in estate.catalog.datasets()}
    assert names == {"db.s.orders", "db.s.model", "db.s.seed", "db.s.saved", "report"}
    assert estate.lines("orders.id") == {"orders.id > model.id", "model.id > report.id"}
    assert not any(job.problem for job in estate.catalog.jobs())


def test_without_sql_the_facet_counts_then_the_name(estate):
    def field(name, column, **how):
        return {
            "namespace": SNOWFLAKE,
            "name": name,
            "field": column,
            "transformations": [how] if how else [],
        }

    lineage = {
        "fields": {"total": {"inputFields": [field("DB.S.ORDERS", "AMOUNT"), field("some_cte", "x")]}},
        "dataset": [field("db.s.orders", "status", type="INDIRECT", subtype="FILTER")],
    }
    estate.events(
        run("spark", [ORDERS], [table("db.s.sums", "total amount", columnLineage=lineage)]),
        run("extract", ["db.s.sums"], [table("weekly", "net_total week", "tableau://acme")]),
        run("opaque", ["db.s.sums"], ["db.s.dark"]),
        run("broken", [ORDERS], [table("db.s.copy", "id")], "selec !!"),
    )
    assert estate.lines("orders.amount") == {
        "orders.amount > sums.total declared",
        "sums.total > weekly.net_total inferred",
        "sums.total > dark inferred",
    }
    assert "orders.status ~ sums declared" in estate.lines("orders.status")
    assert estate.lines("orders.id") == {"orders.id > copy.id inferred"}
    assert "may also go on here" in estate.callisto("trace", "sums.amount").out
    assert "could not be read" in estate.callisto("coverage").out
    coverage = estate.callisto("coverage", "--format", "json").json
    assert [one["job"]["name"] for one in coverage["unparsed"]] == ["broken"]
    assert [(row["namespace"], row["status"]) for row in coverage["namespaces"]] == [
        (SNOWFLAKE, "not_yet_mapped"),
        ("tableau://acme", "not_yet_mapped"),
    ]
    estate.config("\n".join(row["config"] for row in coverage["namespaces"][1:]))
    estate.callisto("refresh")
    assert estate.catalog.unmapped_namespaces == [SNOWFLAKE]


@pytest.mark.parametrize(
    ("sources", "target", "expected"),
    [
        ("orderId amount", "ORDER_ID", ["orderId"]),
        ("revenue net_revenue", "net_revenue", ["net_revenue"]),
        ("revenue orders", "net_revenue", ["revenue"]),
        ("amount_usd", "amount", ["amount_usd"]),
        ("customer.zip", "customer_zip", ["customer.zip"]),
        ("id date", "order_id", []),
        ("order_date", "date", []),
        ("account", "count", []),
    ],
)
def test_matching_by_name(sources, target, expected):
    source = Columns(Dataset("a", "a"), [SchemaField(name) for name in sources.split()])
    assert [
        link.column for link in links_by_name([source], Columns(Dataset("b", "b"), [SchemaField(target)]))
    ] == expected


def test_an_avro_field_reaches_snowflake_by_every_kind_of_load(estate):
    customer = {"type": "record", "name": "C", "fields": [{"name": "zipCode", "type": "string"}]}
    fields = [{"name": "amount", "type": "long"}, {"name": "customer", "type": customer}]
    Path("lake").mkdir()
    Path("lake/order.avsc").write_text(json.dumps({"type": "record", "name": "Order", "fields": fields}))
    estate.config(
        '[[avro]]\npath = "lake"\nnamespace = "s3://lake"\nschemas = {"order.avsc" = "s3://lake/topics/orders"}'
    )
    estate.callisto("refresh")

    def named(kind, name, **more):
        return {f"{kind}_CATALOG": "DB", f"{kind}_SCHEMA": "S", f"{kind}_NAME": name, **more}

    copies = {
        "P1": "copy into picked from (select $1:amount, $1:customer.zipCode::text from @lake/orders/)",
        "P2": "copy into matched from @lake/orders match_by_column_name = case_insensitive",
        "P3": "copy into db.s.whole from @db.s.lake/orders/day=1/",
    }
    estate.snowflake(
        columns=columns(picked="TOTAL ZIP", matched="AMOUNT OTHER", whole="V:VARIANT", loaded="AMOUNT"),
        stages=[named("STAGE", "LAKE", STAGE_URL="s3://lake/topics/")],
        pipes=[named("PIPE", name, DEFINITION=text) for name, text in copies.items()],
        views=[
            named("TABLE", "FLAT", VIEW_DEFINITION="select v:amount::int a, v:customer.zipCode z from whole")
        ],
        query_history=[
            query("copy into loaded from 's3://lake/topics/orders/' match_by_column_name = case_insensitive"),
        ],
    )
    external = (
        "create external table db.s.outside (amount int as (value:amount::int)) location = @db.s.lake/orders"
    )
    estate.events(run("define", [], ["db.s.outside"], external))
    assert estate.lines("topics/orders", "--column", "amount") == {
        "topics/orders.amount > picked.total",
        "topics/orders.amount > matched.amount",
        "topics/orders.amount > loaded.amount",
        "topics/orders.amount > whole.v",
        "whole.v > flat.a",
        "topics/orders.amount > outside.amount",
        "topics/orders.amount > outside.value",
    }
    assert estate.lines("topics/orders", "--column", "zipcode") == {
        "topics/orders.customer.zipCode > picked.zip",
        "topics/orders.customer > whole.v",
        "whole.v > flat.z",
        "topics/orders.customer > outside.value",
    }
    assert estate.lines("flat.a", "--upstream") == {"whole.v > flat.a", "topics/orders.amount > whole.v"}
    assert estate.catalog.unmapped_namespaces == []


def test_access_history_and_dependencies_stand_in_for_sql(estate):
    def touched(name, *listed):
        return json.dumps([{"objectDomain": "Table", "objectName": name, "columns": list(listed)}])

    source = {"objectDomain": "Table", "objectName": "DB.S.ORDERS", "columnName": "AMOUNT"}
    estate.snowflake(
        access_history=[
            {
                "QUERY_ID": "q1",
                "QUERY_START_TIME": "2026-03-01 00:00:00",
                "USER_NAME": "ETL",
                "DIRECT_OBJECTS_ACCESSED": touched("DB.S.ORDERS", {"columnName": "AMOUNT"}),
                "OBJECTS_MODIFIED": touched("DB.S.SUMS", {"columnName": "TOTAL", "directSources": [source]}),
            },
            {
                "QUERY_ID": "q2",
                "QUERY_START_TIME": "2026-03-01 01:00:00",
                "USER_NAME": "ANALYST",
                "DIRECT_OBJECTS_ACCESSED": touched("DB.S.SUMS", {"columnName": "TOTAL"}),
            },
        ],
        object_dependencies=[
            {
                f"{side}_{key}": value
                for side, name, domain in (("REFERENCED", "SUMS", "TABLE"), ("REFERENCING", "SECRET", "VIEW"))
                for key, value in (
                    ("DATABASE", "DB"),
                    ("SCHEMA", "S"),
                    ("OBJECT_NAME", name),
                    ("OBJECT_DOMAIN", domain),
                )
            }
        ],
    )
    assert estate.lines("orders.amount") == {
        "orders.amount > sums.total declared",
        "sums.total ~ user ANALYST declared",
        "sums.total > secret inferred",
    }


@pytest.mark.parametrize(
    ("folder", "start", "end", "datasets"),
    [
        ("spark-dataproc-hive", "/user/hive/warehouse/t1", "default.t2", 2),
        ("spark-dataproc-bigquery", "shakespeare", "/tmp/outputs", 2),
        ("spark-column-lineage", "default.cll_source1", "/tmp/cll_test/tbl1", 3),
        ("rentgen-spark", "mydatabase.source_table", "mydb.myschema.mytable", 2),
        ("rentgen-hive", "mydatabase.db/source_table", "mydatabase.target_table", 2),
        ("rentgen-flink", "kafka_input", "output_topic", 2),
    ],
)
def test_real_producers_give_connected_lineage(estate, shared, folder, start, end, datasets):
    estate.callisto("ingest", shared / "openlineage" / "events" / folder)
    assert [edge["to"]["name"] for edge in estate.trace(start)] == [end]
    assert len(estate.catalog.datasets()) == datasets
