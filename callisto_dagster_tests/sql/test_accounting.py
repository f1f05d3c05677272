"""Every token ends in a fingerprint, an error, a blind spot or a skipped piece, or under a named rule."""

import pytest

from callisto_dagster_tests.sql.estate import bound, cases
from callisto_dagster_tests.sql.mutation import outcome, unnoticed

# sqlglot does without these, and the statement means the same.
OPTIONAL = {"as", "into", "column", "(", ")"}
HARMLESS = [
    "create database d; create or alter schema d.s comment = 'x'; create schema if not exists s",
    "create role r; create user u; create or replace warehouse w; alter warehouse w set warehouse_size = big",
    "comment on table o is 'x'; alter table o set comment = 'x'; alter table o alter amt comment 'x'",
    "create index i on o (id); drop index i; show tables; analyze o; use warehouse w; begin; commit",
    "alter session set query_tag = 'x'; alter task n set comment = 'x'",
]
SKIPPED = {
    "revoke select on o from role 'secret'": [("the REVOKE statement", None, False)],
    "grant select on o to role r": [("the GRANT statement", None, True)],
    "create or replace schema s": [("the CREATE OR REPLACE SCHEMA statement", None, False)],
    "alter table o set change_tracking = false": [("the option `change_tracking`", "d.s.o", False)],
    "alter table o set change_tracking = true": [("the option `change_tracking`", "d.s.o", True)],
    "create or replace view u as select 1 a": [("OR REPLACE", "d.s.u", True)],
    "create or replace table u (a int)": [("OR REPLACE", "d.s.u", True)],
    "create or replace temp table u as select 1 a": [],
    "set x = 'secret'": [("the variable or setting `x`", None, False)],
    "set x = 1; select $x": [],
    "select array_agg(id order by cid, day) from o": [],
    "select upper(to_char(1, 'a', 'secret')), array_contains(1, [1], 2, 3)": [
        ("argument 3 of ARRAY_CONTAINS", None, False),
        ("argument 4 of ARRAY_CONTAINS", None, False),
    ],
}
UNKNOWN_BODIES = [
    "create dynamic table u (k int) target_lag = '1 hour' refresh using (merge into self using t on true)",
    "create table u (k int) filled from elsewhere",
    "create table u using template (select array_agg(k) from t)",
    "create materialized view u (k int)",
]


@pytest.mark.parametrize(("dialect", "sql", "rules"), list(cases("tokens")))
def test_no_edit_of_one_token_goes_unnoticed(dialect, sql, rules):
    assert outcome(sql, dialect)
    assert not bound(sql, dialect).errors
    covered = OPTIONAL.union(*(line.partition(":")[2].split() for line in rules.splitlines()))
    found = [pair for seed in (0, 1) for pair in unnoticed(sql, dialect, seed)]
    assert [(token, edited) for token, edited in found if token not in covered] == []


@pytest.mark.parametrize(("dialect", "sql", "rules"), list(cases("tokens")))
def test_layout_comments_and_case_make_no_difference(dialect, sql, rules):
    parts = sql.split("'")
    parts[::2] = [part.replace(" (", "\n/* why */ (").replace("create", "CREATE") for part in parts[::2]]
    assert outcome("'".join(parts), dialect) == outcome(sql, dialect)


@pytest.mark.parametrize("sql", HARMLESS)
def test_what_touches_no_data_leaves_nothing(sql):
    assert outcome(sql, "snowflake") == outcome("", "snowflake")


@pytest.mark.parametrize("sql", SKIPPED)
def test_a_skipped_piece_tells_what_it_is_and_whose(sql):
    skipped = bound(sql, database="d", schema="s").skipped
    assert [(each.what, each.table, each.only_if_lost) for each in skipped] == SKIPPED[sql]


@pytest.mark.parametrize("sql", UNKNOWN_BODIES)
def test_an_unknown_body_is_no_empty_table(sql):
    assert bound(sql).blind_spots
