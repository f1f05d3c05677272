"""Each case is a query, `=>`, an edit of it, and the columns that the edit changes."""

import msgspec
import pytest

from callisto_dagster.sql import Bound, declare
from callisto_dagster_tests.sql.estate import KNOWN, bound, cases


def outcome(sql, dialect="snowflake", known=KNOWN, **options):
    result = bound(sql, dialect, known, **options)
    assert (result.errors, result.blind_spots) == ([], [])
    return [*result.relations.values(), *result.results][-1]


def changed(before, after):
    if before.rows != after.rows:
        return "rows"
    later = {column.name: column.value for column in after.columns}
    return " ".join(column.name for column in before.columns if later.get(column.name) != column.value)


@pytest.mark.parametrize(("dialect", "sql", "expected"), list(cases("edits")))
def test_edits(dialect, sql, expected):
    before, after = sql.split("\n=>")
    assert changed(outcome(before, dialect), outcome(after, dialect, explain=True)) == expected


def test_moving_a_step_into_a_model_of_its_own_changes_nothing():
    step = "select id, amt * 2 as d from o where cid > 0"
    known = KNOWN | {"m": outcome(step).named("m")}
    inline = outcome(f"select d from ({step}) where id > 0")
    moved = outcome("select d from m where id > 0", known=known)
    assert changed(inline, moved) == ""
    assert [(source.table, source.column) for source in moved.columns[0].sources] == [("m", "d")]


def test_keys_and_unlisted_columns_carry_over_to_the_next_script():
    latest = "select * from u qualify row_number() over (partition by id order by at) = 1"
    known = KNOWN | {"m": outcome(latest).named("m")}
    joined = outcome("select amt, m.x from o left join m on m.id = o.id", known=known)
    assert changed(outcome("select amt from o"), joined) == ""


def test_a_created_table_matches_a_declared_one():
    assert outcome("create table u (a int)").fingerprint == declare("u", {"a": "int"}).fingerprint


def test_results_survive_serialisation():
    result = bound("create view w as select u.*, md5(name) as h from u join c using (cid)", explain=True)
    assert msgspec.json.decode(msgspec.json.encode(result), type=Bound) == result
