"""The dialect that SQL shows. `!` marks one that is proved."""

import pytest

from callisto_dagster.sql import detect_dialect

SHOWN = {
    "CREATE VIEW `my-shop.mart.r` AS SELECT amount FROM `my-shop.raw.orders`": "bigquery!",
    "select safe_divide(a, b) from {{ ref('t') }}": "bigquery",
    "select f.value from t, lateral flatten(input => doc) f": "snowflake!",
    "select iff(a, 1, 0), doc:a.b::string from t": "snowflake",
    "select approx_distinct(a) from t cross join unnest(b) as u (c)": "trino",
    "select try_cast(a as uint256) from t": "trino!",
    "select a from t lateral view explode(b) x as c": "databricks!",
    "create table t (id bigserial, doc jsonb)": "postgres!",
    "create table t (id int) diststyle all sortkey (id)": "redshift!",
    "select cast(a as hugeint) from read_parquet('x')": "duckdb!",
    "create table `t` (id int auto_increment) engine=InnoDB": "mysql!",
    "select top 5 a from [dbo].[t] with (nolock)": "tsql!",
    "create table t (id integer primary key) without rowid": "sqlite!",
    "create table t (id Int64) engine = ReplacingMergeTree order by id": "clickhouse!",
    "declare n pls_integer; s varchar2(10);": "oracle!",
    "select a, sum(b) from t group by 1": None,
    "select 'safe_cast(' as a -- lateral flatten(\n/* jsonb */ {# `x` #} from t": None,
    "{% if target.type == 'bigquery' %} safe_cast(a as int64) {% endif %}": None,
    "select t.jsonb, my_safe_cast(a) from t": None,
}


def shown(texts):
    guess = detect_dialect(texts)
    return guess and guess.dialect + "!" * guess.proved


@pytest.mark.parametrize("sql", SHOWN)
def test_one_file(sql):
    assert shown([sql]) == SHOWN[sql]


def test_a_stray_file_leaves_the_proof_and_a_real_share_does_not():
    ours, other = "select safe_cast(a as int64) from t", "create table t (doc jsonb)"
    assert (shown([ours] * 20 + [other]), shown([ours] * 3 + [other])) == ("bigquery!", "bigquery")
