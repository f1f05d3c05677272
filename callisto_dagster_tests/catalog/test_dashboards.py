"""Dashboards that are read from code take part in the catalog, and in other repositories' reviews."""

from pathlib import Path

import pytest

from callisto_dagster.model.report import CodePlace
from callisto_dagster.services.review.impact import what_if
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.catalog.estates import SNOWFLAKE, columns, query, run, table
from callisto_dagster_tests.defs.reviewing import Daemon, shown
from callisto_dagster_tests.doubles.git import Git

pytest_plugins = ["callisto_dagster_tests.doubles.github"]

LOOKML = {
    "CODEOWNERS": "*.lkml @acme/bi\n*.lookml @acme/finance\n",
    "shop.model.lkml": 'connection: "warehouse"\ninclude: "*.view"\nexplore: orders {}\n',
    "orders.view.lkml": """view: orders {
  sql_table_name: db.s.orders ;;
  dimension: email {}
  dimension: amount { sql: ${TABLE}."AMOUNT" ;; }
  measure: revenue { type: sum  sql: ${amount} ;; }
}""",
    "weekly.dashboard.lookml": """- dashboard: weekly
  title: Finance Weekly
  elements:
  - {name: takings, model: shop, explore: orders, fields: [orders.revenue]}
  - {name: buyers, model: shop, explore: orders, fields: [orders.email]}
""",
}
WORKBOOK = """<workbook><datasources><datasource name='d'>
<connection class='snowflake' server='acme-prod.snowflakecomputing.com' dbname='DB' schema='S'>
<relation name='ORDERS' table='[S].[ORDERS]' type='table' /></connection></datasource></datasources>
<worksheets><worksheet name='By city'><table><rows>[d].[none:CITY:nk]</rows></table></worksheet></worksheets>
</workbook>"""
ORDERS = columns(orders="EMAIL AMOUNT:NUMBER CITY NOTE")
LOOKER_REPOSITORY = '[[repositories]]\nname = "acme/looker"\npath = "looker.git"\n'


@pytest.fixture
def looker():
    git = Git(Path("looker.git"))
    git.commit("main", LOOKML)
    return git


def refresh(estate):
    finished = estate.callisto("refresh")
    assert finished.status == 0, finished.err


def test_a_rename_in_dbt_names_the_field_and_the_tile_in_the_lookml_repository(github, looker):
    model = "select 'a' as email, 1 as amount"
    github.git.commit("main", {"dbt_project.yml": "name: shop\nprofile: shop\n", "models/orders.sql": model})
    Path("callisto.toml").write_text(github.config(repository='schema = "s"') + LOOKER_REPOSITORY)
    daemon = Daemon()
    daemon.refresh()
    assert daemon.tick() == []

    github.propose("rename", {"models/orders.sql": model.replace("amount", "total")})

    assert [shown(one)["verdict"] for one in daemon.tick()] == ["breaks"]
    body = github.comments[0]["body"]
    tile, field = (line for line in body.splitlines() if line.startswith("| **Fails**"))
    assert "`view orders`: `amount` and `revenue` (LookML view)" in field
    assert "(`orders.view.lkml:4` in `acme/looker`)" in field and "@acme/bi" in field
    assert "`weekly.takings` (dashboard)" in tile
    assert "(`weekly.dashboard.lookml:4` in `acme/looker`)" in tile and "@acme/finance" in tile
    assert "buyers" not in body


def test_questions_follow_a_column_to_the_tile_and_history_counts_its_uses(estate, looker):
    estate.config(
        LOOKER_REPOSITORY, "consumers: [{name: Finance weekly, owner: cfo}]\ntags: {pii: orders.email}"
    )
    sent = 'SELECT SUM(o."AMOUNT") AS "orders.revenue" FROM db.s.orders o\n-- Looker Query Context \'{}\''
    estate.snowflake(columns=ORDERS, query_history=[query(sent, day) for day in (0, 40, 41)])
    refresh(estate)

    (dashboard,) = (row for row in estate.catalog.consumers() if row.kind == "dashboard")
    assert (dashboard.name, dashboard.uses, dashboard.owners) == ("weekly", 2, ["cfo"])
    assert dashboard.found_in == ["code", "query_history", "registry"]
    expected = {"orders.amount > view orders.revenue", "view orders.revenue > weekly.takings"}
    assert expected <= estate.lines("orders.amount")
    assert not any("buyers" in line for line in estate.lines("orders.amount"))
    reached = estate.callisto("tagged", "pii", "--format", "json").json["reached"]
    assert {one["node"]["column"] for one in reached} == {"email", "buyers"}
    assert estate.callisto("unused", "--format", "json").json["columns"][0]["columns"] == ["city", "note"]
    (tile,) = (
        one
        for one in what_if(open_workspace(), "drop", "orders", "amount").impacts
        if one.column == "takings"
    )
    assert (tile.effect, tile.evidence, tile.uses, tile.file) == ("fails", "parsed", 2, None)
    assert tile.defined_in == CodePlace("acme/looker", "weekly.dashboard.lookml", 4)

    # A pull request to the LookML is judged against the warehouse's columns, and has the same node.
    looker.commit("edit", {"orders.view.lkml": LOOKML["orders.view.lkml"].replace("AMOUNT", "NET")}, "main")
    arguments = ("--repo", "looker.git", "--base", "main", "--head", "edit", "--format", "json")
    report = estate.callisto("impact", *arguments).json
    (tile,) = (one for one in report["impacts"] if one["column"] == "takings")
    assert (report["verdict"], tile["file"], tile["uses"]) == ("breaks", "weekly.dashboard.lookml", 2)


def test_a_connection_goes_to_the_namespace_that_the_config_names(estate, looker):
    other = "snowflake://acme-test"
    estate.config(LOOKER_REPOSITORY)
    estate.events(run("a", [], [table("db.s.orders", "amount"), table("db.s.orders", "amount", other)]))

    def namespaces():
        return {edge["from"]["namespace"] for edge in estate.trace("view orders", "--upstream")}

    assert "the connection `warehouse` fits both" in estate.callisto("refresh").err
    assert namespaces() == {SNOWFLAKE}
    estate.config(f'{LOOKER_REPOSITORY}connections = {{ warehouse = "{other}" }}')
    refresh(estate)
    assert namespaces() == {other}


def test_a_folder_of_workbooks_is_a_source(estate):
    Path("books/docs").mkdir(parents=True)
    book = Path("books/docs/Cities.twb")
    book.write_text(WORKBOOK)
    estate.config('[[tableau]]\npath = "books"\nowner = "maps"', "consumers: [{name: cities, ids: w-1}]")
    tag = '{"tableau-query-origins": {"workbook-luid": "w-1"}}'
    estate.snowflake(columns=ORDERS, query_history=[query("select city from orders", QUERY_TAG=tag)])
    refresh(estate)

    assert [(one.name, one.kind, one.uses) for one in estate.catalog.consumers()] == [
        ("Cities", "workbook", 1)
    ]
    (sheet,) = (
        one for one in what_if(open_workspace(), "drop", "orders", "city").impacts if one.column == "By city"
    )
    assert (sheet.effect, sheet.owners) == ("fails", ("maps",))
    assert sheet.defined_in == CodePlace("books", "docs/Cities.twb", 4)

    book.write_text(WORKBOOK[:-20])
    assert "books/docs/Cities.twb: it is not valid XML" in estate.callisto("refresh").err
    assert "orders.city > Cities.By city" in estate.lines("orders.city")
    book.unlink()
    Path("books/Towns.twb").write_text(WORKBOOK)
    refresh(estate)
    assert {one.name for one in estate.catalog.consumers() if one.kind == "workbook"} == {"Towns"}


def test_ingest_takes_workbooks(estate):
    Path("Cities.twb").write_text(WORKBOOK)
    Path("empty").mkdir()

    assert estate.callisto("ingest", "Cities.twb", "--kind", "tableau").status == 0
    (edge,) = estate.trace("Cities", "--upstream")
    assert (edge["from"]["namespace"], edge["from"]["name"]) == (SNOWFLAKE, "db.s.orders")
    refused = estate.callisto("ingest", "empty", "--kind", "tableau")
    assert refused.status == 2 and "it holds no workbook or data source" in refused.err
