"""Functions and policies that one file defines and another uses."""

from msgspec.structs import replace

from callisto_dagster.services.questions.tagged import tagged
from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster_tests.catalog.estates import run, table
from callisto_dagster_tests.catalog.test_code import add_code, definition
from callisto_dagster_tests.impact.scoring import Files

IN_EUROS = """create function db.s.in_euros(x float, cur string) returns float as
$$ x * (select max(rate) from db.s.rates where currency = cur) $$"""
SALES = "create table db.s.sales as select db.s.in_euros(amount, currency) as eur from db.s.orders"


def script(name, sql):
    return replace(definition(name, sql, kind="script"), unique_id=None, target=None, materialization=None)


def with_sales(estate, workspace):
    add_code(workspace, script("in_euros", IN_EUROS))
    estate.events(run("sales", [table("db.s.orders", "amount currency")], ["db.s.sales"], SALES))


def test_lineage_goes_through_a_function_to_the_table_that_it_reads(estate, workspace):
    with_sales(estate, workspace)
    assert estate.lines("rates.rate") == {"rates.rate > sales.eur"}


def test_a_job_of_production_fails_when_its_function_goes(estate, workspace):
    with_sales(estate, workspace)
    report = review(workspace, Proposal(base=Files({"in_euros.sql": IN_EUROS}), head=Files({"a.md": ""})))
    assert {(one.effect, one.dataset.name, one.kind) for one in report.impacts if not one.column} == {
        ("removed", "db.s.in_euros", "function"),
        ("fails", "db.s.sales", "table"),
    }


def test_tagged_knows_the_tags_and_masks_that_sql_sets(estate, workspace):
    policy = "create masking policy db.g.hide as (v string) returns string -> '*'"
    people = """create table db.s.people (
        id int with tag (db.g.pii = 'id'), email string with tag (db.g.pii = 'email'), phone string);
        alter table db.s.people modify column phone set tag db.g.pii = 'phone',
            column phone set masking policy db.g.other"""
    add_code(
        workspace,
        script("hide", f"{policy}; create tag db.g.pii; alter tag db.g.pii set masking policy db.g.hide"),
        script("people", people),
    )
    estate.events(
        run("list", ["db.s.people"], ["db.s.list"], "create table db.s.list as select * from db.s.people")
    )
    found = tagged(estate.catalog, "pii")
    assert [node.column for node in found.sources] == ["email", "id", "phone"]
    assert {one.node.column: one.policy for one in found.masked} == {
        "email": "db.g.hide",
        "phone": "db.g.other",
    }
