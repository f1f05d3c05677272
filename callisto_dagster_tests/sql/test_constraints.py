"""Errors that need an earlier script. `=>` parts the scripts, and `?` tells what an error rests on."""

import pytest

from callisto_dagster.sql import parse
from callisto_dagster_tests.sql.estate import KNOWN, bound, cases


@pytest.mark.parametrize(("dialect", "sql", "expected"), list(cases("constraints")))
def test_errors_across_scripts(dialect, sql, expected):
    known, errors = dict(KNOWN), []
    for script in sql.split("\n=>"):
        result = bound(script, dialect, known)
        assert not result.blind_spots
        known |= result.relations
        errors += result.errors
    assert "; ".join(f"{e.kind} {e.name} ?{e.rests_on}".removesuffix(" ?") for e in errors) == expected


def test_a_required_column_shows_in_the_relation_and_not_in_its_values():
    free, required = (bound(f"create table u (a int {rule})").relations["u"] for rule in ("", "not null"))
    assert (free.columns, free.rows) == (required.columns, required.rows)
    assert free.fingerprint != required.fingerprint


def test_constraints_follow_a_column_that_is_renamed_and_defined_again():
    created = "create table u (a int not null, m int not null); alter table u rename column a to z;"
    table = bound(f"{created} alter table u modify column z int", "mysql").relations["u"]
    assert table.constraints.required == ["m"]


@pytest.mark.parametrize("name", ["`p.d.scans_*`", "p.d.scans_*", "`p`.`d`.`scans_*`"])
def test_a_wildcard_table_keeps_its_star(name):
    sql = f"select s._table_suffix, k from {name} s where _TABLE_SUFFIX > '2026'"
    assert parse(sql, "bigquery").tables().reads == ("p.d.scans_*",)
    assert not bound(sql, "bigquery", {"p.d.scans_*": KNOWN["t"]}).errors


def test_a_parameter_of_a_procedure_is_no_missing_column():
    sql = "create procedure p(out since date) begin select 1; select id from o where day > since; end"
    assert not bound(sql, "bigquery").errors
