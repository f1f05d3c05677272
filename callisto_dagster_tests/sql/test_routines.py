"""Functions, procedures and policies in one script. The cases are model-labelled."""

import pytest

from callisto_dagster.model.objects import object_kind
from callisto_dagster.sql.routines.languages.python_source import python_procedures
from callisto_dagster_tests.sql.estate import bound, cases
from callisto_dagster_tests.sql.mutation import unnoticed
from callisto_dagster_tests.sql.test_lineage import summary


def procedure(language, code):
    return f"create procedure p(name string) returns string language {language} as $$\n{code}\n$$"


@pytest.mark.parametrize(("dialect", "sql", "expected"), list(cases("routines")))
def test_sources(dialect, sql, expected):
    result = bound(sql, dialect, explain=True)
    result.writes = [write for write in result.writes if not object_kind(write.name)]
    assert (result.errors, result.blind_spots) == ([], [])
    assert summary(result) == expected


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("sql", "begin\n  insert into t (k)\n  select lost from o;\nend"),
        ("sql", "begin\n  execute immediate 'insert into t (k)\n  select lost from o';\nend"),
        (
            "javascript",
            "\nvar s = `insert into t (k)\n  select lost from o`;\nsnowflake.execute({sqlText: s})",
        ),
        ("python", "def f(s, n):\n  s.sql('''insert into t (k)\n  select lost from o''').collect()"),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_fault_is_placed_on_its_line_in_the_file(language, code, ending):
    (error,) = bound(procedure(language, code).replace("\n", ending)).errors
    assert (error.name, error.line) == ("lost", 4)


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("sql", "begin execute immediate 'delete from ' || name; end"),
        ("sql", "begin execute immediate 'delete from t where k = ''secret' || name || ''''; end"),
        ("sql", "begin if (name = 'secret') then delete from t; end"),
        ("javascript", "snowflake.execute({sqlText: NAME})"),
        ("javascript", "eval(NAME)"),
        ("javascript", "var = 'secret'"),
        ("javascript", "for (var i = 0; i < 1e9; i++) snowflake.execute({sqlText: 'delete from t'})"),
        ("python", "def f(s, n):\n  s.table('o').write.save_as_table('t')"),
        ("python", "import other\ndef f(s, n):\n  other.load(s)"),
        ("python", "def f(s, n):\n  return f(s, n)"),
        ("python", "def f(s, n):\n  x = 'secret'\n  for _ in range(99):\n    x += x"),
        ("java", "class A {}"),
    ],
)
def test_what_cannot_be_followed_is_a_blind_spot_that_quotes_nothing(language, code):
    notes = bound(procedure(language, code)).blind_spots
    assert notes
    assert not any("secret" in note.message for note in notes)


def test_functions_that_double_their_calls_meet_a_limit():
    chain = [
        f"create function f{n}(x int) returns int as 'f{n - 1}(x) + f{n - 1}(x + 1)'" for n in range(1, 14)
    ]
    assert {note.kind for note in bound(";".join(chain)).blind_spots} == {"limit"}


def test_a_function_may_call_itself():
    sql = "create function f(x int) returns int as $$ select f(x - 1) $$ language sql;" * 2
    result = bound(f"{sql} select f(id) from o", "postgres")
    assert (result.blind_spots, result.results[0].columns[0].sources[0].column) == ([], "id")


def test_blocks_nested_past_the_limit_are_not_read():
    assert bound("begin if (1 = 1) then " * 50 + "delete from t;" + " end if; end;" * 50).blind_spots


def test_no_edit_of_one_token_of_a_policy_goes_unnoticed():
    sql = (
        "create masking policy m as (v int, w int) returns int -> iff(w > 0, v, 0); "
        "alter table o modify amt set masking policy m using (amt, cid)"
    )
    assert {token for seed in (0, 1) for token, _ in unnoticed(sql, "snowflake", seed)} <= {"returns", "int"}


def test_a_reader_can_put_sql_in_the_place_of_snowpark_code():
    sql = "select 1;\n" + procedure("python", "def f(s, n):\n  s.table('o').write.save_as_table('t')")
    (found,) = python_procedures(sql)
    assert (found.uses_frames, found.parameters, found.first_line) == (True, ("name",), 2)
    lowered = found.as_sql("insert into t select id, amt from o where status = :name")
    result = bound(sql[: found.start] + lowered + sql[found.end :])
    assert (result.blind_spots, result.reads) == ([], ["o"])
