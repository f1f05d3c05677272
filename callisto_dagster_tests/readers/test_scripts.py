import pytest

from callisto_dagster.model.code import KnownFile, ReadOptions
from callisto_dagster.readers.reader import RepositoryReader
from callisto_dagster_tests.readers.trees import Files, compare, render_all, sql_of


@pytest.mark.parametrize(
    ("template", "sql"),
    [
        ("select a from t where d = '{{ ds }}'", "select a from t where d = '{ds}'"),
        (
            "select a from t where d > '{{ macros.ds_add(ds, -7) }}'",
            "select a from t where d > '{macros.ds_add(ds, -7)}'",
        ),
        ("select a from t limit {{ params.rows }}", "select a from t limit :params_rows"),
        ("select a from t where b in {{ params.ids }}", "select a from t where b in (:params_ids)"),
        (
            "select a from {{ params.schema }}.t_{{ ds_nodash }}",
            "select a from __params_schema__.t_ds_nodash",
        ),
        ("select a from {{ var.value.db }}.s.{{ params.table }}", "select a from prod.s.orders"),
        ("select a from t where b like '{%'", "select a from t where b like '{%'"),
        ("select a from ${db}.s.t", "select a from prod.s.t"),
        ("select '{{1,2},{3,4}}' -- {{ not jinja", "select '{{1,2},{3,4}}' -- {{ not jinja"),
    ],
)
def test_templated_sql(template, sql):
    found = render_all(Files({"a.sql": template}), variables={"db": "prod", "table": "orders"})
    assert sql_of(found["a.sql"][1]) == sql


@pytest.mark.parametrize(
    "template",
    [
        "select a from {{ params.table }}",
        "select a, {{ params.columns }} from t",
        "select a from t where {{ params.condition }}",
        "select {% for name in params.columns %} {{ name }}, {% endfor %} a from t",
        "select a from {{ ref('orders') }}",
    ],
)
def test_a_parameter_that_could_be_more_than_a_value_is_not_guessed(template):
    assert render_all(Files({"a.sql": template}))["a.sql"][1].unreadable.line == 1


def test_a_dag_gives_its_params_and_an_included_file_reaches_its_user():
    base = {
        "dags/load.py": "Operator(task_id='load', sql='sql/load.sql', params={'table': 'raw.orders'})",
        "dags/sql/load.sql": "select {% include 'sql/columns.sql' %} from {{ params.table }}",
        "dags/sql/columns.sql": "id, amount",
    }
    assert [sql_of(found[1]) for found in render_all(Files(base)).values()] == [
        "select id, amount from raw.orders"
    ]
    for edits in (
        {"dags/sql/columns.sql": "id"},
        {"dags/load.py": base["dags/load.py"].replace("raw", "new")},
    ):
        change = compare(base, edits)
        assert (change.differing, change.files) == (["dags/sql/load.sql"], list(edits))


def test_a_bare_select_is_named_by_its_file_unless_the_catalog_knows_better():
    files = Files({"sql/Orders.sql": "select 1", "sql/b.sql": "select 1"})
    found = render_all(files, known_files={"sql/b.sql": KnownFile(target="db.s.c", dialect="duckdb")})
    assert [(found.target, found.dialect) for found, _ in found.values()] == [
        ("orders", "snowflake"),
        ("db.s.c", "duckdb"),
    ]


JOB = '''\
    """Select the rows from the source."""
    SCHEMA = "mart"
    PATTERN = "delete from {table} where day = '{day}'"

    def load(cursor, day):
        log("Select a file from the list", "update the table first")
        cursor.execute(PATTERN.format(table=SCHEMA + ".daily", day=day))
        cursor.execute(f"""
            insert into {SCHEMA}.daily
            select id from raw.orders where day = {day}
        """)

    Operator(task_id="count", sql="select count(*) from %s.daily" % SCHEMA)
'''


def test_sql_in_python_is_read_from_its_syntax_tree():
    found = render_all(Files({"job.py": JOB}))
    assert {id: sql_of(rendering) for id, (_, rendering) in found.items()} == {
        "job.py::load": "delete from mart.daily where day = '{day}'",
        "job.py::load.2": "insert into mart.daily select id from raw.orders where day = :day",
        "job.py::count": "select count(*) from mart.daily",
    }
    assert found["job.py::load.2"][1].variants[0].file_line(3) == 10


@pytest.mark.parametrize(
    ("old", "new", "tied", "is_pipeline", "is_unreadable"),
    [
        ("select id", "select id, amount", True, True, False),
        ("Select the rows", "Take the rows", True, False, False),
        ("def load(cursor, day):", "def load(cursor, day):\n        print(day)", True, False, False),
        ("log(", "notify(", False, True, True),
        ("SCHEMA = ", "def helper(): pass\n    SCHEMA = ", True, False, False),
        ('"mart"', '"core"', True, True, False),
        ("SCHEMA = ", "configure()\n    SCHEMA = ", False, False, False),
        ("SCHEMA = ", "configure()\n    SCHEMA = ", True, True, True),
        ("def load", "def def load", False, True, True),
    ],
)
def test_which_python_changes_matter(old, new, tied, is_pipeline, is_unreadable):
    known = {"job.py": KnownFile()} if tied else {}
    change = compare({"job.py": JOB}, {"job.py": JOB.replace(old, new)}, known_files=known)
    assert (bool(change.files), bool(change.unreadable)) == (is_pipeline, is_unreadable)


def test_a_file_in_another_language_is_unreadable_only_if_a_job_runs_it():
    edits = {"Job.scala": "b", "Other.scala": "b"}
    change = compare(dict.fromkeys(edits, "a"), edits, known_files={"Job.scala": KnownFile()})
    assert [found.file for found in change.unreadable] == change.files == ["Job.scala"]


def test_migrations_are_ordered_by_version_and_undo_scripts_left_out():
    names = ["V1.10__c.sql", "V1.2__b.sql", "V1__a.sql", "U1.2__b.sql", "R__view.sql"]
    with RepositoryReader(ReadOptions()) as reader:
        code = reader.read(Files({f"db/{name}": "alter table t add column a int" for name in names}))
    assert [found.file[3:] for found in code.writers("s.t")] == [
        "V1__a.sql",
        "V1.2__b.sql",
        "V1.10__c.sql",
        "R__view.sql",
    ]


def test_schemachange_vars_fill_its_templates():
    files = {"db/schemachange-config.yml": "vars: {db: prod}", "db/V1__a.sql": "drop table {{ db }}.s.t"}
    assert sql_of(render_all(Files(files))["db/V1__a.sql"][1]) == "drop table prod.s.t"


def test_include_and_exclude():
    files = Files(dict.fromkeys(["etl/a.sql", "etl/old/b.sql", "adhoc/c.sql", "docs/d.sql"], "select 1"))
    assert list(render_all(files)) == ["etl/a.sql", "etl/old/b.sql", "adhoc/c.sql"]
    assert list(render_all(files, include=("etl/**/*.sql", "docs"), exclude=("old/",))) == [
        "etl/a.sql",
        "docs/d.sql",
    ]


def test_a_file_that_is_not_utf_8_is_named():
    assert (
        "UTF-8" in render_all(Files({"a.sql": "select 'é'".encode("utf-16")}))["a.sql"][1].unreadable.reason
    )


def test_a_script_takes_the_dialect_of_the_dbt_profile():
    files = {"dbt/dbt_project.yml": "profile: p", "dbt/profiles.yml": "p: {outputs: {a: {type: bigquery}}}"}
    assert render_all(Files(files, {"jobs/a.sql": "select 1"}))["jobs/a.sql"][0].dialect == "bigquery"


def test_a_file_that_includes_itself_does_not_vanish():
    assert render_all(Files({"a.sql": "{% include 'a.sql' %}"}))["a.sql"][1].unreadable
