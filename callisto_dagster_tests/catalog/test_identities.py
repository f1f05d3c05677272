from datetime import timedelta

import msgspec
import pytest

from callisto_dagster.identity.identities import Identities
from callisto_dagster.identity.merging import Merger, ReportedDataset, name_namespaces
from callisto_dagster.identity.naming import namespace_key
from callisto_dagster.identity.search import NameIndex
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import Dataset
from callisto_dagster.openlineage.decoding import FacetSets
from callisto_dagster_tests.catalog.estates import SNOWFLAKE, START, run, symlink, table

SAME_NAMESPACES = [
    ("snowflake://MyOrg-MyAcct", "snowflake://myorg-myacct"),
    ("snowflake://XY12345.us-west-1.aws", "snowflake://xy12345"),
    ("snowflake://xy12345.us-east-1.aws", "snowflake://xy12345.us-east-1"),
    ("snowflake://xy12345.us-east-1.privatelink", "snowflake://xy12345.us-east-1.aws"),
    ("snowflake://xy12345.east-us-2.azure", "snowflake://XY12345.east-us-2.azure.snowflakecomputing.com"),
    ("snowflake://myorg-myacct", "snowflake://myorg-myacct.privatelink.aws"),
    ("snowflake://my_acct.us-west-1.aws", "snowflake://my_acct"),
    ("snowflake://org-my_acct", "snowflake://org-my-acct"),
    ("snowflake://org.acct", "snowflake://org-acct.snowflakecomputing.com"),
    ("snowflake://org-acct/Table", "snowflake://org-acct"),
    ("s3a://lake/", "s3://lake"),
    ("s3n://lake", "s3://lake"),
    ("postgresql://DB.example.com", "postgres://db.example.com:5432"),
    ("kafka://b:9092,a:9092", "kafka://a,b"),
    ("hdfs://host", "hdfs://host:8020"),
    ("file://", "file"),
]
OTHER_NAMESPACES = [
    ("snowflake://acme-prod", "snowflake://acme-dev"),
    ("snowflake://xy12345.us-east-1", "snowflake://xy12345.eu-central-1"),
    ("snowflake://xy12345", "snowflake://xy12345.eu-central-1.aws"),
    ("postgres://db:5432", "postgres://db:5433"),
    ("s3://lake", "gs://lake"),
    ("abfss://raw@acct.dfs.core.windows.net", "abfss://gold@acct.dfs.core.windows.net"),
    ("duckdb://shop.duckdb", "duckdb://other.duckdb"),
]
ID = "0b9c61de-52f7-4a38-9d14-7e6a0c3f85b2"
NAMES = [
    (SNOWFLAKE, "REPORTING.snapshots.orders_snapshot", "reporting.snapshots.orders_snapshot"),
    (SNOWFLAKE, '"REPORTING"."SNAPSHOTS"."ORDERS"', "reporting.snapshots.orders"),
    (SNOWFLAKE, 'DB.S."Orders"', 'db.s."Orders"'),
    ("postgres://db:5432", 'Shop."raw".orders', "shop.raw.orders"),
    ("hive://host:9083", "Default.T1", "default.t1"),
    ("bigquery", "my-project.Sales.Orders", "my-project.Sales.Orders"),
    ("bigquery", "p.Sales.Orders$20261102", "p.Sales.Orders"),
    ("bigquery", "p.s.t$__UNPARTITIONED__", "p.s.t"),
    ("bigquery", "my-p:s.t@-3600000", "my-p.s.t"),
    ("bigquery", "p.s.t_20261102", "p.s.t_20261102"),
    ("oracle://db", "s.t$1", "s.t$1"),
    (
        SNOWFLAKE,
        f'DB.FIVETRAN_A_B_STAGING."ORDERS-STAGING-{ID}"',
        'db.fivetran_a_b_staging."ORDERS-STAGING-<run>"',
    ),
    (SNOWFLAKE, "db.fivetran_a_staging.orders_9f3c2a1b", "db.fivetran_a_staging.orders_<run>"),
    (SNOWFLAKE, "db.s.orders_staging_1693412345", "db.s.orders_staging_<run>"),
    (SNOWFLAKE, "db.s.tmp_orders_20261102_0300", "db.s.tmp_orders_<run>"),
    (SNOWFLAKE, "db.s.tmp_orders_20261102", "db.s.tmp_orders_20261102"),
    (SNOWFLAKE, f"db.s.segment_{ID.replace('-', '_')}", f"db.s.segment_{ID.replace('-', '_')}"),
    (SNOWFLAKE, "db.staging.orders_20261102", "db.staging.orders_20261102"),
    (SNOWFLAKE, "db.s.temp_readings_20261102", "db.s.temp_readings_20261102"),
    (SNOWFLAKE, "db.s.staging_shop_100234", "db.s.staging_shop_100234"),
    ("arn:aws:glue:eu-west-1:1", "table/DB/orders", "table/db/orders"),
    ("kafka://host:9092", "Orders.v1", "Orders.v1"),
    ("dagster-prod", "mart/Revenue", "mart/Revenue"),
    ("food_delivery", "public.menus", "public.menus"),
    ("s3://lake", "/raw//Orders/", "raw/Orders"),
    ("s3a://lake/raw", "orders", "raw/orders"),
    ("s3://lake", "s3a://lake/raw/orders", "raw/orders"),
    ("s3://lake", "raw/orders/dt=2026-01-02/hour=03", "raw/orders"),
    ("s3://lake", "raw/orders/dt=2026-01-02/a.avro", "raw/orders"),
    ("s3://lake", "raw/orders/2026-01-02", "raw/orders"),
    ("s3://lake", "raw/orders/2026/01/02", "raw/orders"),
    ("s3://lake", "raw/orders/202601", "raw/orders"),
    ("s3://lake", "raw/orders/scheduled__2026-11-02T03:00:00+00:00", "raw/orders"),
    ("s3://lake", "raw/orders/manual__2026-11-02T03_04_05.678901+00_00_x7KqPz2a/", "raw/orders"),
    ("s3://lake", "raw/orders/v2", "raw/orders/v2"),
    ("gs://bucket", "copied.csv", "copied.csv"),
    ("file", "/tmp/outputs/1729097570970", "/tmp/outputs"),
]


@pytest.mark.parametrize(("one", "other"), SAME_NAMESPACES)
def test_spellings_of_one_namespace(one, other):
    names = Identities(name_namespaces([], [one, other]))
    assert names.namespace(one) == names.namespace(other)


@pytest.mark.parametrize(("one", "other"), OTHER_NAMESPACES)
def test_different_namespaces_stay_apart(one, other):
    assert namespace_key(one) != namespace_key(other)


@pytest.mark.parametrize(("namespace", "reported", "name"), NAMES)
def test_spellings_of_a_name(namespace, reported, name):
    assert Identities().dataset(namespace, reported).name == name


def merged(*datasets, tables=()):
    """The identity of each dataset, as reported on one day after another."""
    texts = {str(day): msgspec.json.encode(one["facets"]) for day, one in enumerate(datasets)}
    seen = [
        ReportedDataset(one["namespace"], one["name"], str(day), START + timedelta(day))
        for day, one in enumerate(datasets)
    ]
    rows = Merger(Identities(), {Dataset(SNOWFLAKE, name) for name in tables}, ()).merge(
        seen, FacetSets(texts), {}
    )
    return [Identities((), rows).dataset(one["namespace"], one["name"]).name for one in datasets]


def renamed(old, new):
    change = {"lifecycleStateChange": "RENAME", "previousIdentifier": {"namespace": SNOWFLAKE, "name": old}}
    return table(new, lifecycleStateChange=change)


def path(name, linked):
    return table(name, namespace="s3://lake", symlinks=symlink("hive://meta:9083", linked))


def test_a_path_and_its_table_are_one_from_either_side():
    hive = table("db.t", namespace="hive://meta:9083", symlinks=symlink("s3a://lake/", "/wh/t/", "LOCATION"))
    assert merged(hive, table("wh/t/day=1", namespace="s3://lake")) == ["db.t", "db.t"]
    assert merged(path("wh/t", "db.t"), table("DB.T", namespace="hive://meta:9083")) == ["db.t", "db.t"]


def test_tables_at_folders_that_look_like_partitions_stay_apart():
    assert merged(path("snap/20260101", "db.jan"), path("snap/20260201", "db.feb")) == ["db.jan", "db.feb"]


def test_topics_that_two_jobs_call_the_same_stay_apart():
    link = symlink("kafka://k:9092", "default_catalog.default_database.source")
    topics = [table(name, namespace="kafka://k:9092", symlinks=link) for name in ("clicks", "views")]
    assert merged(*topics) == ["clicks", "views"]


def test_a_renamed_table_keeps_its_history():
    assert merged(table("db.s.old"), renamed("db.s.old", "db.s.new")) == ["db.s.new", "db.s.new"]


def test_a_swap_does_not_merge_a_table_with_its_backup():
    names = merged(renamed("db.s.t", "db.s.backup"), renamed("db.s.next", "db.s.t"), table("db.s.t"))
    assert names == ["db.s.backup", "db.s.t", "db.s.t"]


def test_only_the_warehouse_can_tell_that_quotes_were_dropped():
    reported = (table("DB.S.Orders"), table("DB.S.ORDERS"), table("db.s.orders"))
    assert merged(*reported) == ["db.s.orders"] * 3
    assert merged(*reported, tables=['db.s."Orders"', "db.s.orders"]) == [
        'db.s."Orders"',
        *["db.s.orders"] * 2,
    ]


def test_config_joins_accounts_and_datasets(estate):
    estate.config(
        '[catalog.aliases]\n"dagster/mart/b" = "snowflake://acme-prod/db.s.b"\n'
        '[[namespaces]]\nnamespace = "snowflake://acme-prod"\naliases = ["snowflake://xy12345.us-east-1"]\n'
    )
    estate.events(
        run("one", ["db.s.a"], [table("DB.S.B", namespace="snowflake://XY12345.us-east-1.aws")]),
        run("two", [table("mart/b", namespace="dagster")], ["db.s.c"]),
        run("elsewhere", [table("db.s.b", namespace="snowflake://acme-dev")], ["db.s.d"]),
    )
    assert estate.lines("a") == {"a > b declared", "b > c declared"}


def test_names_on_the_command_line():
    names = ["db.raw.orders", "db.mart.orders", 'db.mart."Items"', "db.mart.items", "db.mart.revenue_daily"]
    index = NameIndex([*(Dataset(SNOWFLAKE, name) for name in names), Dataset("s3://lake", "raw/orders")])
    assert index.find("MART.Orders", "dataset").name == "db.mart.orders"
    assert index.find("raw.orders", "dataset").name == "db.raw.orders"
    assert index.find("raw/orders", "dataset").name == "raw/orders"
    assert index.find("s3a://lake/raw/orders/dt=1/", "dataset").name == "raw/orders"
    assert index.find('"Items"', "dataset").name == 'db.mart."Items"'
    assert index.find("ITEMS", "dataset").name == "db.mart.items"
    with pytest.raises(InputError, match=r"fits 3 datasets.*db\.mart\.orders"):
        index.find("orders", "dataset")
    with pytest.raises(InputError, match="Did you mean revenue_daily"):
        index.find("revenu_daily", "dataset")
