"""The account's objects in the store and in the graph."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from callisto_dagster.model.names import Dataset
from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.services.catalog import open_catalog
from callisto_dagster.services.ingest.files import ingest
from callisto_dagster.services.questions.tagged import tagged
from callisto_dagster.services.steps.snowflake import STEP
from callisto_dagster_tests.impact.account.rows import ACCOUNT, columns, exported, write_exports

DAY = datetime(2026, 3, 1, tzinfo=UTC)


def day(number):
    return DAY + timedelta(days=number)


def loaded(workspace, account, folder="exports"):
    """Only the raw tables are written."""
    write_exports(Path(folder), account)
    assert STEP.load(workspace, [Path(folder)], ACCOUNT).problems == []
    return {(row.name, row.kind, row.part): row.sql for row in workspace.store.rows(raw.DEFINITIONS)}


def sources_of(catalog, name):
    edges = catalog.column_edges(into=[Dataset(ACCOUNT, name)])
    return {(edge.from_.name, edge.from_.column, edge.to.column) for edge in edges if edge.type == "DIRECT"}


def test_no_credential_in_a_definition_is_stored(workspace):
    keys = "aws_key_id = 'AKIAIOSFODNN7EXAMPLE' aws_secret_key = 'hunter2'"
    copy = f"copy into t from 's3://b/' credentials = ({keys})"
    python = "def run(session):\n    # $$\n    connect(user='etl', password='hunter2')"
    account = {
        "tasks": [{"name": "A.B.T", "definition": copy}],
        "alerts": [{"name": "A.B.L", "condition": "select 1", "action": copy}],
        "procedures": [
            {"name": "A.B.P", "procedure_language": "PYTHON", "procedure_definition": python},
            {"name": "A.B.Q", "procedure_definition": f"begin {copy}; end"},
        ],
        "functions": [
            {
                "name": "A.B.F",
                "argument_signature": "()",
                "function_definition": "'postgres://u:hunter2@db/x'",
            }
        ],
        "masking_policies": [
            {"name": "A.B.M", "policy_signature": "(V VARCHAR)", "policy_body": "encrypt(v, 'hunter2')"}
        ],
    }
    stored = loaded(workspace, account)
    assert len(stored) == 6 and all("***" in sql for sql in stored.values())
    assert not any(secret in sql for sql in stored.values() for secret in ("hunter2", "AKIAIOSF"))


def test_a_later_export_replaces_only_what_it_names(workspace):
    def function(name, signature, body, **more):
        return {"name": f"A.B.{name}", "argument_signature": signature, "function_definition": body} | more

    first = [function("F", "(X NUMBER)", "x"), function("F", "()", "0"), function("G", "()", "1")]
    loaded(workspace, {"functions": first, "tasks": [{"name": "A.B.F", "definition": "select 1"}]})
    later = [function("F", "(X NUMBER)", "x + 1"), function("F", "()", "0", deleted=DAY)]
    stored = loaded(workspace, {"functions": later}, "later")
    assert stored.keys() == {
        ("a.b.f", "function", "(X NUMBER)"),
        ("a.b.g", "function", "()"),
        ("a.b.f", "task", ""),
    }
    assert "x + 1" in stored["a.b.f", "function", "(X NUMBER)"]


def test_an_export_may_be_of_show_and_may_lack_every_optional_column(workspace):
    Path("exports").mkdir()
    Path("exports/SHOW TASKS.csv").write_text(
        "\ufeffcreated_on,name,database_name,schema_name,predecessors,state,definition\r\n"
        ',Child,A,B,"[""A.B.ROOT""]",suspended,select 1\r\n'
    )
    bare = (
        "streams",
        "alerts",
        "functions",
        "procedures",
        "masking_policies",
        "semantic_metrics",
        "file_formats",
    )
    write_exports(Path("exports"), {view: [{"name": "A.B.C"}] for view in bare})
    assert ingest(workspace, [Path("exports")], "snowflake", ACCOUNT).problems == []
    (task,) = (row for row in workspace.store.rows(raw.DEFINITIONS) if row.kind == "task")
    assert (task.name, task.suspended) == ('a.b."Child"', True) and 'after "A"."B"."ROOT"' in task.sql
    assert workspace.store.count(raw.DEFINITIONS) == len(bare) + 1


@pytest.mark.parametrize(
    "start",
    [
        "create or replace view prod.mart.orders_v as",
        "-- made by hand\nCREATE SECURE VIEW IF NOT EXISTS orders_v /* old */ (id) AS",
        "create view identifier('prod.mart.\"orders v\"') copy grants as",
    ],
)
def test_a_cloned_or_renamed_view_is_bound_to_its_own_name(start):
    account = {
        "views": [{"name": "DEV.MART.Renamed", "view_definition": f"{start} select id from orders"}],
        "columns": columns("DEV.MART.ORDERS", "ID NUMBER"),
    }
    catalog = open_catalog(exported(account))
    assert sources_of(catalog, 'dev.mart."Renamed"') == {("dev.mart.orders", "id", "id")}
    assert {row.name for row in catalog.datasets()} == {"dev.mart.orders", 'dev.mart."Renamed"'}


def test_last_altered_counts_as_a_write_only_where_nothing_speaks_against_it():
    def table(name, altered, rows=5, ddl=0):
        times = {"created": day(0), "last_altered": day(altered), "last_ddl": day(ddl)}
        return {"name": f"A.B.{name}", "row_count": rows} | times

    def written():
        return {
            row.name[4:]: row.last_written_at
            for row in open_catalog(workspace).datasets()
            if row.kind == "table"
        }

    load = {"name": "A.B.LOADED", "stage_location": "s3://b/f/", "last_load_time": day(1)}
    first = [
        table("COMMENTED", 3, ddl=3),
        table("REBUILT", 0),
        table("LOADED", 3),
        table("IDLE", 2),
        table("GROWN", 2),
    ]
    workspace = exported({"tables": first, "copy_history": [load]})
    expected = {"commented": None, "rebuilt": day(0), "loaded": day(1), "idle": day(2), "grown": day(2)}
    assert written() == expected
    write_exports(Path("later"), {"tables": [table("IDLE", 9), table("GROWN", 9, 6), table("LOADED", 9, 6)]})
    ingest(workspace, [Path("later")], "snowflake", ACCOUNT)
    assert written() == expected | {"grown": day(9), "loaded": day(9)}


def test_tagged_knows_a_masked_column_and_the_views_over_it():
    column = {
        "ref_database_name": "A",
        "ref_schema_name": "B",
        "ref_entity_name": "T",
        "ref_column_name": "EMAIL",
    }
    tag = {"tag_name": "PII", "object_database": "A", "object_schema": "B", "object_name": "T"}
    account = {
        "columns": columns("A.B.T", "EMAIL TEXT, PHONE TEXT") + columns("A.B.COPY", "EMAIL TEXT"),
        "views": [{"name": "A.B.V", "view_definition": "select email, email || phone as both from t"}],
        "tasks": [{"name": "A.B.K", "definition": "insert into copy select email from v"}],
        "tag_references": [tag | {"column_name": name} for name in ("EMAIL", "PHONE")],
        "policy_references": [{"name": "GOV.P.HIDE"} | column],
    }
    catalog = open_catalog(exported(account))
    answer = tagged(catalog, "pii")
    assert [(one.node.column, one.policy) for one in answer.masked] == [("email", "gov.p.hide")]
    assert {(one.node.name, one.node.column): one.masked_by for one in answer.reached} == {
        ("a.b.v", "email"): "gov.p.hide",
        ("a.b.v", "both"): None,
        ("a.b.copy", "email"): None,
    }
    assert [node.column for node in tagged(catalog, "masking_policy").sources] == ["email"]


def test_a_stream_that_show_hides_is_found_among_the_dependencies():
    ends = {"referenced": ("A", "B", "T", "TABLE"), "referencing": ("A", "B", "S", "STREAM")}
    parts = ("database", "schema", "object_name", "object_domain")
    row = {f"{end}_{part}": cell for end in ends for part, cell in zip(parts, ends[end], strict=True)}
    hidden = {"name": "A.B.S", "table_name": "No privilege or table dropped"}
    account = {"object_dependencies": [row], "streams": [hidden], "columns": columns("A.B.T", "ID NUMBER")}
    assert sources_of(open_catalog(exported(account)), "a.b.s") == {("a.b.t", "id", "id")}


def test_readers_are_consumers_and_a_deleted_job_takes_no_part():
    Path("callisto.toml").write_text('[catalog]\ndeleted_jobs = ["a.b.old (procedure)"]')
    account = {
        "columns": columns("A.B.T", "ID NUMBER, NOTE TEXT"),
        "alerts": [{"name": "A.B.L", "condition": "select 1 from t where id < 0"}],
        "cortex_search_services": [
            {"name": "A.B.S", "search_column": "NOTE", "definition": "select note from t"}
        ],
        "procedures": [{"name": "A.B.OLD", "procedure_definition": "begin delete from t; end"}],
    }
    catalog = open_catalog(exported(account))
    assert [one.kind for one in catalog.consumers()] == ["alert", "search_service"]
    edges = catalog.column_edges(out_of=[Dataset(ACCOUNT, "a.b.t")])
    assert {(edge.from_.column, edge.to.name) for edge in edges} == {
        ("id", "a.b.l (alert)"),
        ("note", "a.b.s (search service)"),
    }
    assert {script.kind for script in catalog.account_scripts()} == {"alert", "search service"}
