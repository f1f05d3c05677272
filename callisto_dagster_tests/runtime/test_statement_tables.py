"""The tables in a job's SQL come from the binder, and its version ids from the tokens alone."""

import pytest

from callisto_dagster import sql as binder
from callisto_dagster.model.tables.runtime import FOLDED_RUNS
from callisto_dagster.runtime.analysis.hints import hints
from callisto_dagster.runtime.executions.queries import work_of_text
from callisto_dagster.runtime.versions.logic import permanent_tables
from callisto_dagster_tests.runtime.events import run
from callisto_dagster_tests.runtime.test_snowflake import query, with_history

SHADOWED = "with orders as (select * from orders) select * from orders"
BY_IDENTIFIER = "select * from identifier('t')"
WITH_COLUMNS = "with a(x) as (select id from t) select x from a"


@pytest.mark.parametrize(
    ("dialect", "sql", "reads", "writes"),
    [
        ("snowflake", SHADOWED, "orders", ""),
        ("snowflake", "select * from (with a as (select 1) select * from a) s, a", "a", ""),
        ("postgres", "select * from w window w as (order by id)", "w", ""),
        ("snowflake", BY_IDENTIFIER, "t", ""),
        ("snowflake", "select * from table('s.t')", "s.t", ""),
        ("snowflake", "insert into identifier('s.u') select * from identifier('t')", "t", "s.u"),
        ("snowflake", "execute immediate 'insert into u select * from t'", "t", "u"),
        ("snowflake", WITH_COLUMNS, "t", ""),
        ("postgres", "with a as materialized (select id from t) select * from a", "t", ""),
        (
            "postgres",
            "with recursive a(n) as (select n from t union select 1 from a) select 1 from a",
            "t",
            "",
        ),
        ("snowflake", 'select a is distinct from b, "from", (select max(k) from u) from t', "t u", ""),
        ("snowflake", "select nth_value(k, 2) from first over (order by k) from t", "t", ""),
        ("postgres", "select * from only t", "t", ""),
        ("trino", "select 1 from a left join (b join c on b.k = c.k) on a.k = b.k", "a b c", ""),
        ("tsql", "update x set v = 1 from [dbo].[t] x join u on x.k = u.k", "u", "dbo.t"),
        ("spark", "create table u using delta as select s from t lateral view explode(a) x as s", "t", "u"),
        ("mysql", "insert into u select k, v from t on duplicate key update v = 1", "t", "u"),
        ("bigquery", "select l.sku from `p-1.d.T` e, e.lines l", "`p-1.d.T`", ""),
        ("snowflake", "merge into u using t on u.k = t.k when matched then update all by name", "t", "u"),
        ("snowflake", "delete from u where k in (select max(k) from u)", "u", "u"),
        ("snowflake", "copy into u from @landing/orders", "", "u"),
        ("snowflake", "copy into @exports from t", "t", ""),
        (
            "snowflake",
            "create temp table identifier('x') as select ';' from t; insert into u select * from x",
            "t",
            "u",
        ),
        ("snowflake", "insert into u select * from t join v on (t.k = ", "t v", "u"),
        ("snowflake", "insert into u select * from t, identifier($unset)", "t", "u"),
        ("no such dialect", SHADOWED, "orders", ""),
    ],
)
def test_tables(dialect, sql, reads, writes):
    found = permanent_tables((sql,), dialect, "")
    assert [" ".join(sorted(side)) for side in found] == [reads, writes]


@pytest.mark.parametrize(
    ("sql", "kind", "target", "reads_tables"),
    [
        ("create table identifier('s.u') as (with a as (select 1) select * from a)", "write", "s.u", False),
        ('insert into "Db".s.u (k) values (1), (2)', "write", '"Db".s.u', False),
        (f"create view v as {SHADOWED}", "define", "v", True),
        ("create table u like t", "define", "u", False),
        ("with a as (select 1) select * from t for update nowait", "read", None, True),
        ("insert into u select k from t where (k = ", "write", "u", True),
    ],
)
def test_what_a_query_does(sql, kind, target, reads_tables):
    work = work_of_text(sql)
    assert (work.kind, work.target, work.reads_tables) == (kind, target, reads_tables)


def test_a_job_from_query_history_has_the_tables_that_its_sql_names(workspace):
    text = f"insert into identifier('shop.mart.totals_20260302') {SHADOWED}"
    with_history(workspace, [], [query(0, text, database="shop", schema="raw")])
    (row,) = workspace.store.rows(FOLDED_RUNS)
    assert row.job_name == "shop.mart.totals"
    assert [one.name for one in row.inputs + row.outputs] == ["shop.raw.orders", "shop.mart.totals_20260302"]


def test_a_hint_names_a_new_source_and_never_a_cte():
    assert hints("select * from t", WITH_COLUMNS, "snowflake") == []
    assert hints("select * from t", SHADOWED, "snowflake") == ["It reads a new source: `orders`."]


def test_sql_is_parsed_once_for_each_shape_and_not_where_events_name_the_tables(workspace, monkeypatch):
    parsed, parse = [], binder.parse
    monkeypatch.setattr(
        binder, "parse", lambda text, *more, **options: parsed.append(text) or parse(text, *more, **options)
    )
    texts = [f"insert into once select k from t where k in ({'7, ' * n}{n}) -- {n}" for n in range(5)]
    reported = [run("load", 9, "insert into shop.mart.orders select never_parsed from shop.raw.orders")]
    assert len(with_history(workspace, reported, [query(n, text) for n, text in enumerate(texts)])) == 6
    assert parsed == ["insert into once select 1", texts[0].replace("select k", "select *")]


def test_a_name_in_a_literal_is_part_of_the_shape():
    texts = [f"select * from identifier('{name}')" for name in "ab"]
    assert [permanent_tables((text,), "snowflake", "")[0] for text in texts] == [("a",), ("b",)]


def test_versions_keep_the_ids_and_numbers_that_were_stored(workspace):
    selects = [SHADOWED, BY_IDENTIFIER, WITH_COLUMNS, "select k from raw.t where (k = "]
    texts = [f"insert into shop.mart.orders {select}" for select in selects]
    rows = with_history(workspace, [], [query(n, text) for n, text in enumerate(texts)])
    assert [(row.version, row.version_id) for row in rows] == [
        (1, "631d307a04ab8a72"),
        (2, "27ee4eb48806e37c"),
        (3, "99ff2ac04a4596ac"),
        (4, "bfc431cc322a565d"),
    ]
