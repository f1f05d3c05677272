"""What the binder calls a syntax error. `?` marks one that another engine would accept."""

import duckdb
import pytest

from callisto_dagster_tests.sql.estate import bound

REFUSED = {
    "select id,, cid from o": "doubled_comma",
    "select coalesce(id,, cid) from o": "doubled_comma",
    "create table u (a int,, b int)": "doubled_comma",
    "select , id from o": "leading_comma",
    "select id from o group by , id": "leading_comma",
    "select id from o where id in (, 1)": "leading_comma",
    "select from o": "empty_select_list?",
    "select id from o group by": "empty_clause",
    "select id from o order by limit 1": "empty_clause",
    "select sum(id) over (partition by order by id) from o": "empty_clause",
    "select id from o where": "missing_condition",
    "select id from o where and id = 1": "missing_condition",
    "select id from o where group by id": "missing_condition",
    "select id from o group by id having": "missing_condition",
    "select name from o join c on where id = 1": "missing_condition",
    "select name from o join c on left join r using (id)": "missing_condition",
    "select id from o where id = 1 and": "missing_operand",
    "select id from o where id = 1 and and cid = 2": "missing_operand",
    "select id from o where (id = 1 or) and cid = 2": "missing_operand",
    "select id from o where (and id = 1)": "missing_operand",
    "select id + from o": "missing_operand",
    "select id from o where id >": "missing_operand",
    "select select id from o": "doubled_keyword",
    "select id from from o": "doubled_keyword",
    "select id from o where where id = 1": "missing_condition",
    "select id from o group by id where id = 1": "clause_order",
    "select * from (select id from o limit 5 order by id) as x": "clause_order",
    "select id from o where id in (1) where cid = 2": "clause_order",
    "select name from o left join (select 1) as c where id = 1": "join_without_condition?",
    "select id from": "missing_table",
    "select id from o join on id = 1": "missing_table",
    "select id from o left join where id = 1": "missing_table",
    "select id from o union all": "missing_query",
    "select case when id = 1 then 2 from o": "case_without_end",
    "select case when id = 1 then else 2 end from o": "incomplete_case",
    "select case when id = 1 amt end from o": "incomplete_case",
    "select id from o where id between 1 2": "missing_operand",
    "select id from o where id = = 2": "missing_operand",
    "select id from o where day = @day and": "missing_operand",
    "select (id from o": "unbalanced_parentheses",
    "select id) from o": "unbalanced_parentheses",
    "select 'a from o": "unclosed_quote",
    "select id from o /* why": "unclosed_quote",
    "with x as (select 1) y as (select 2) select * from y": "comma_between_ctes?",
    "select id\n<<<<<<< HEAD\n, cid\n=======\n, amt\n>>>>>>> main\nfrom o": "conflict_marker",
}
TRAILING = {
    "select id, from o": "postgres trino databricks mysql tsql",
    "select id, cid from o group by id, cid,": "postgres trino databricks mysql tsql bigquery snowflake",
    "select id from o order by id, limit 1": "postgres trino databricks mysql tsql bigquery snowflake",
    "select id from o where id in (1, 2,)": "postgres trino databricks mysql tsql bigquery snowflake",
    "with x as (select 1 as a), select a from x": "postgres trino databricks mysql tsql bigquery",
    "create table u (a int,)": "postgres trino databricks mysql",
}
ACCEPTED = [
    ("postgres", "insert into t select id from o group by id on conflict (id) where id > 0 do nothing"),
    ("postgres", "select 1 from o natural left outer join c cross join r where true"),
    ("postgres", "select 1 from o left join c join r on true on true"),
    ("postgres", "select count(*) filter (where id = 1) from o where true group by id order by 1 limit 1"),
    ("snowflake", "select 1 from o join c where true"),
    ("tsql", "select id from o order by id delete t where id = 1"),
    ("bigquery", "from o |> order by id |> where id = 1 |> where cid = 2"),
    ("postgres", "select id from o where exists (select from c)"),
    ("postgres", "select id as from, cid as where, o.order from o"),
    ("postgres", "select id from o where id is distinct from cid for update"),
    ("postgres", "create rule r as on insert to t do (select 1; select 2)"),
    ("postgres", "copy t from stdin;\n1\tO'Neil\n\\."),
    ("postgres", "grant select, insert on t to x"),
    ("snowflake", "select doc:from, doc:a.select, [1,,2] from e"),
    ("snowflake", "select $1 from @inbox/from/"),
    ("snowflake", "with x as (select 1) y as (select 2) select * from y"),
    ("snowflake", "select * from t match_recognize (order by k pattern (a{,2} b+) define a as v > 0)"),
    ("databricks", "select from, to from transfers where from = to group by from, to"),
    ("bigquery", "from o |> aggregate count(*) as n, group by id,"),
    ("bigquery", "select cast(null as array<array<array<int64>>>), o.end from o"),
    ("bigquery", "select id is not distinct from cid as same, from o"),
    ("bigquery", "select case when day = @day then @limit end, @from from o where day = @day and true"),
    ("oracle", "select 1 from o, c where o.cid = c.cid (+)"),
    ("tsql", "create table u (a int) with (data_compression = on, x = on)"),
    ("duckdb", "from o select id,"),
]


def found(sql, dialect):
    errors = [error for error in bound(sql, dialect).errors if error.kind == "syntax"]
    return " ".join(error.name + "?" * (error.rests_on == "dialect") for error in errors)


@pytest.mark.parametrize("sql", REFUSED)
def test_what_no_engine_runs_is_an_error(sql):
    assert found(sql, "trino") == REFUSED[sql]
    with pytest.raises(duckdb.ParserException):
        duckdb.extract_statements(sql)


@pytest.mark.parametrize("sql", TRAILING)
def test_a_trailing_comma_is_an_error_where_the_engine_refuses_it(sql):
    dialects = ("postgres", "trino", "databricks", "mysql", "tsql", "bigquery", "snowflake", "duckdb", "ansi")
    refusals = {dialect: error for dialect in dialects if (error := found(sql, dialect))}
    assert refusals == dict.fromkeys(TRAILING[sql].split(), "trailing_comma?")


@pytest.mark.parametrize(("dialect", "sql"), ACCEPTED)
def test_valid_sql_that_looks_broken_is_no_error(dialect, sql):
    assert found(sql, dialect) == ""


@pytest.mark.parametrize("query", ["select id,, cid from o", "select id from o where id = 1 and"])
def test_the_error_belongs_to_the_table_that_is_not_built(query):
    result = bound(f"create table a as select 1 as n;\ncreate or replace view b as\n{query}")
    assert [(write.name, [error.line for error in write.errors]) for write in result.writes] == [
        ("a", []),
        ("b", [3]),
    ]
