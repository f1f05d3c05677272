"""What the binder calls an error, checked against DuckDB where DuckDB can tell."""

from itertools import product

import duckdb
import pytest

from callisto_dagster.sql import declare
from callisto_dagster_tests.sql.estate import bound, cases

COLUMNS = {"n": "integer", "s": "varchar", "d": "date", "m": "timestamp", "b": "boolean"}
UNARY = """sum(X); avg(X); min(X); median(X); stddev(X); abs(X); round(X, 1); floor(X); ceil(X); sqrt(X)
    ln(X); -X; power(X, 2); sign(X); lower(X); upper(X); trim(X); length(X); substring(X, 1, 2)
    left(X, 1); right(X, 1); replace(X, 'a', 'b'); split_part(X, 'a', 1); X like 'a'; X ilike 'a'
    starts_with(X, 'a'); md5(X); reverse(X); lpad(X, 3, '0'); regexp_replace(X, 'a', 'b')
    regexp_extract(X, 'a'); regexp_matches(X, 'a'); strpos(X, 'a'); string_split(X, ',')
    concat(X, 'a'); X || 'a'; date_trunc('day', X); extract(year from X); year(X); month(X)
    dayofweek(X); quarter(X); week(X); hour(X); dayname(X); last_day(X); epoch(X)
    strftime(X, '%Y'); X + interval 1 day; X - interval 1 day; date_add(X, interval 1 day); X + 1
    X * 2; X / 2; X // 2; X % 2; X > 0; X between 0 and 1; coalesce(X, 0); sum(X) over ()
    bool_or(X); string_agg(X, ','); case when true then X else 0 end; greatest(X, 0); nullif(X, 0)
    sum(distinct X); X > date '2020-01-01'; quantile_cont(X, 0.5); round(avg(X), 1); lower(max(X))
    year(lag(X) over ()); lower(extract(year from X)); date_trunc('day', extract(year from X))"""
BINARY = """X + Y; X - Y; X * Y; X / Y; X < Y; X = Y; X <> Y; coalesce(X, Y); least(X, Y); if(true, X, Y)
    datediff('day', X, Y); X in (select Y from x); X between Y and Y"""


def expressions():
    for forms, arity in ((UNARY, 1), (BINARY, 2)):
        for form, names in product(forms.replace("\n", ";").split(";"), product(COLUMNS, repeat=arity)):
            yield form.strip().replace("X", names[0]).replace("Y", names[-1])


def test_type_errors_are_those_of_duckdb():
    engine = duckdb.connect()
    engine.execute(f"create table x ({', '.join(' '.join(column) for column in COLUMNS.items())})")
    engine.execute("insert into x values (1, '1', '2020-01-01', '2020-01-01', true)")
    known = {"x": declare("x", COLUMNS)}
    false_alarms, missed = [], []
    for expression in expressions():
        sql = f"select {expression} from x"
        refused = any(error.kind == "type" for error in bound(sql, "duckdb", known).errors)
        try:
            engine.execute(sql).fetchall()
            false_alarms += [expression] * refused
        except duckdb.BinderException:
            missed += [expression] * (not refused)
        except duckdb.ConversionException:
            pass  # whether it fails depends on the data
    assert (false_alarms, missed) == ([], [])


@pytest.mark.parametrize(("dialect", "sql", "expected"), list(cases("errors")))
def test_errors(dialect, sql, expected):
    result = bound(sql, dialect)
    assert not result.blind_spots
    assert "; ".join(f"{error.kind} {error.name}".strip() for error in result.errors) == expected


def test_an_error_has_its_place_and_its_tables():
    (error,) = bound("with x as (select id from o)\nselect id,\n   x.amt from x").errors
    assert (error.line, error.column, error.name, error.tables) == (3, 4, "amt", ("o",))


def test_an_open_table_refuses_only_what_it_provably_lacks():
    known = {"u": declare("u", {"a": "int"}, closed=False).lacking(["b"])}
    known |= bound("create view w as select * from u", known=known).relations
    assert [error.name for error in bound("select a, b, other from w", known=known).errors] == ["b"]
