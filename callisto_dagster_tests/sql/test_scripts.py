"""What a script tells beyond its edges: its tables, writes, clauses, places and limits."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from callisto_dagster.model.errors import InputError
from callisto_dagster.sql import Location, Tables, bind, declare, parse
from callisto_dagster_tests.sql.estate import bound


def test_tables_leave_out_temporaries_ctes_and_what_the_script_made():
    sql = """create temp table x as with o as (select 1 from a) select * from o;
             use schema z; create table y as select * from s.x; insert into b select * from y, c"""
    assert parse(sql, "snowflake").tables(database="D", schema="s") == Tables(
        reads=("d.s.a", "d.z.c"), writes=("d.z.y", "d.z.b")
    )


def test_a_bare_select_fills_the_target_and_the_lookup_names_the_sources():
    known = {"o": declare("shop.raw.o", {"id": "int"})}
    (write,) = bound("select * from o", known=known, target="shop.mart.m").writes
    assert (write.name, write.reads, write.star_over) == ("shop.mart.m", ("shop.raw.o",), ("shop.raw.o",))


def test_a_write_carries_the_errors_of_its_own_temporaries_only():
    result = bound(
        "create temp table x as select no from o; create table a as select * from x; create table b clone t"
    )
    assert [(w.name, w.kind, w.reads, len(w.errors)) for w in result.writes] == [
        ("a", "table", ("o",), 1),
        ("b", "clone", ("t",), 0),
    ]


def test_migrations_apply_to_the_known_relation():
    sql = (
        "alter table r rename column back to sum; alter table r add x date; alter table r alter rid type text"
    )
    result = bound(sql + "; alter table r drop column id; alter table u drop column a", "postgres")
    assert [(c.name, c.type) for c in result.relations["r"].columns] == [
        ("rid", "text"),
        ("sum", "number"),
        ("x", "time"),
    ]
    assert (result.writes[0].renamed, result.relations["u"].lacks) == ((("back", "sum"),), {"a"})


def test_views_are_split_off_with_their_settings():
    (view,) = parse("use schema s; drop table a; create view v as select 1 as n", "snowflake").views()
    assert view.tables().writes == ("s.v",)


def test_copy_names_its_files_without_credentials():
    staged = bound("copy into t from @d.s.inbox/day/ match_by_column_name = case_sensitive").writes[0]
    direct = bound("copy into t from 'azure://me:secret@host/x?sig=secret'").writes[0]
    assert (staged.location, direct.location) == (
        Location("@d.s.inbox", "day/", True),
        Location("azure://host/x"),
    )


def test_explanations_hold_no_literals():
    sql = """select md5(name || 'salt') as h, count(*) as n
             from o x left join c y on y.cid = x.cid
             where x.day >= '2026-01-01' and status in ('ann@example.com', $$b$$) /* secret */
             group by 1 order by n limit 5"""
    result = bound(sql, explain=True, word_sources=True)
    assert [(c.kind, c.text, c.line, c.on_time) for c in result.clauses] == [
        ("join", "LEFT JOIN c ON c.cid = o.cid", 2, False),
        ("filter", "day >= ?", 3, True),
        ("filter", "status IN (?, ?)", 3, False),
        ("grouping", "GROUP BY MD5(name || ?)", 4, False),
        ("limit", "ORDER BY n LIMIT ?", 4, False),
    ]
    (source,) = result.results[0].columns[0].sources
    assert (source.masked, source.subtype, source.expression) == (True, "TRANSFORMATION", "MD5(name || ?)")


def test_a_clause_changes_with_its_literals_and_not_with_its_aliases():
    forms = ("o where amt > 1", "o x where (x.AMT > 1)", "o where amt > 2")
    first, same, other = (
        bound(f"select 1 from {form}", explain=True).clauses[0].fingerprint for form in forms
    )
    assert first == same != other


def test_references_are_placed_in_the_file():
    script = parse("with x as (select * from t)\nselect v from x", "snowflake", first_line=10)
    found = bind(script, lambda name: None, explain=True).references
    assert [(r.table, r.column, r.line, r.position) for r in found] == [("t", "*", 10, 19), ("t", "v", 11, 8)]


@pytest.mark.parametrize("broken", ["select from where 'secret' (", "call p('secret')", "select 'secret"])
def test_one_bad_statement_costs_only_itself(broken):
    result = bound(f"create table a as select id from o;\n{broken}")
    (note,) = result.blind_spots
    assert (list(result.relations), note.line) == (["a"], 2)
    assert "secret" not in note.message


def test_a_statement_that_is_rolled_back_gives_lineage_and_no_proof():
    result = bound("begin; insert into t select id, amt from o; rollback")
    assert ([note.kind for note in result.blind_spots], result.reads) == (["unsupported"], ["o"])


def test_an_unknown_dialect_is_named():
    with pytest.raises(InputError, match="Did you mean snowflake"):
        parse("select 1", "snowflak")


def doubling(steps):
    ctes = ", ".join(f"s{n + 1} as (select *, * from s{n})" for n in range(steps))
    return f"with s0 as (select * from t), {ctes} select 1 from s{steps}"


PAST_LIMITS = {
    "parentheses": "select " + "(" * 20_000 + "1" + ")" * 20_000,
    "subqueries": "select * from (" * 20_000 + "select 1" + ")" * 20_000,
    "negations": "select " + "not " * 50_000 + "true",
    "columns": doubling(40),
    "joins": "select 1 from t" + ", t" * 1_500,
    "joins without conditions": "select 1 from t" + " join t" * 60,
    "characters": "select 1 " + " " * 10_000_000,
}
WITHIN_LIMITS = {
    "nested CTEs": "with s as (" * 250 + "select k from t" + ") select k + 1 as k from s" * 250,
    "nested calls": "select " + "abs(" * 250 + "k" + ")" * 250 + " from t",
    "branches": " union all ".join(["select k from t"] * 2_000),
    "sums": "select " + " + ".join(["k"] * 5_000) + " from t",
    "alternatives": "select " + " or ".join(["k = 1"] * 5_000) + " from t",
    "aliases": "select k as a0, " + ", ".join(f"a{n} + a{n} as a{n + 1}" for n in range(200)) + " from t",
}


@pytest.mark.parametrize("kind", PAST_LIMITS)
def test_past_a_limit_comes_a_refusal(kind):
    assert [note.kind for note in bound(PAST_LIMITS[kind]).blind_spots] == ["limit"]


@pytest.mark.parametrize("kind", WITHIN_LIMITS)
def test_large_statements_bind(kind):
    result = bound(WITHIN_LIMITS[kind], explain=True)
    assert not result.notes
    assert {source.column for source in result.results[0].columns[-1].sources} == {"k"}


def test_threads_bind_deep_statements_together_and_leave_the_process_as_it_was():
    before = (gc.isenabled(), sys.getrecursionlimit())
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(bound, [WITHIN_LIMITS["nested calls"], "select k from t"] * 30))
    assert not any(result.notes for result in results)
    assert (gc.isenabled(), sys.getrecursionlimit()) == before
