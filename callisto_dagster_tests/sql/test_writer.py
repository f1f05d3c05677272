"""Our own writer of common nodes gives the text that sqlglot's generator does."""

import pytest
import sqlglot

from callisto_dagster.sql.expressions.writer import SqlWriter

EXPRESSIONS = [
    "t.A = 1 and (b <> 'x' or not c >= -2.5)",
    "a + b * 2 - (c - d)",
    "a between 1 and 2",
    "a in (1, 2) or a in (select distinct k from t x, u where x.k > 0)",
    "a is null",
    "COALESCE(a, b, 0)",
    "case when a < 1 then null else b end",
    "case a when 1 then 'x' end",
    "cast(a as date)",
    "SUBSTRING(a, 1, 2) = LEFT(b, 2) or ROUND(NULLIF(a, 0), 2) > SQRT(STDDEV_SAMP(c))",
    "LAG(REPLACE(a, 'x', 'y'), 2) over (order by b)",
    "SUM(a) over (partition by b, c order by d desc, e)",
    "ROW_NUMBER() over (order by a desc nulls last)",
    "SUM(a) over (order by b rows between 1 preceding and current row)",
    "COUNT(distinct a) + COUNT(*) + MAX(ABS(a))",
    "exists (select * from t join u on t.k = u.k where UPPER(a) like 'x%')",
]


@pytest.mark.parametrize("dialect", ["snowflake", "bigquery", "postgres", "duckdb", "spark", "trino"])
def test_it_agrees_with_the_generator(dialect):
    for sql in EXPRESSIONS:
        tree = sqlglot.parse_one(sql, dialect)
        ours, theirs = SqlWriter(dialect), SqlWriter(dialect)
        assert ours.write(tree) == theirs._generated(tree)
        assert sorted(ours.literals) == sorted(theirs.literals)
        assert tree == sqlglot.parse_one(sql, dialect)


def test_a_long_chain_of_operators_does_not_recurse():
    tree = sqlglot.parse_one(" + ".join(["a"] * 3000))
    assert SqlWriter("ansi").write(tree).count("+") == 2999
