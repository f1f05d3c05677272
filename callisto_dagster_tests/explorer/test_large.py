"""On a large estate, everything can be reached, and the answers below the pages are right."""

import re
from urllib.parse import quote

import pytest
import requests
from playwright.sync_api import expect

from callisto_dagster.api import Callisto
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.report import Edit
from callisto_dagster.services.questions.withholding import for_readers
from callisto_dagster_tests.explorer import large_estate as estate
from callisto_dagster_tests.explorer.pages import assert_shown_on_a_phone, cards, listing, node, saved
from callisto_dagster_tests.server.readers import withholding
from callisto_dagster_tests.server.running import serving


@pytest.fixture(scope="module")
def answers(large):
    return Callisto(large)


def changed_lines(diff):
    return [line.replace(" ", "") for line in diff.splitlines()[2:] if line[0] in "+-"]


def test_plain_reversible_hashed_and_aggregated_are_told_apart(answers):
    reached = answers.tagged("pii").reached
    assert {one.node.column: one.exposure for one in reached if ".pii." in one.node.name} == {
        None: "selects_rows",
        "round_trip": "transformed",
        "encrypted": "reversible",
        "encoded": "reversible",
        "hashed": "hashed",
        "greatest": "transformed",
        "listed": "transformed",
        "counted": "aggregated",
        "again": "transformed",
        "still": "hashed",
    }
    possible = {(one.node.name, one.exposure, one.evidence) for one in reached if one.possible}
    assert possible == {("crm.public.contacts", "copied", "inferred"), ("campaign", "copied", "inferred")}


def test_every_pii_sink_is_listed_and_each_exposure_is_drawn(page, large_url, answers):
    page.goto(f"{large_url}/#/tags/pii")
    traced = answers.trace(estate.HUB, column="email", direct=True)
    sinks = {edge.to.name for edge in (*traced.edges, *traced.unfollowed)} | {"campaign"}
    assert {row["Name"] for row in saved(page, "datasets")} == sinks
    assert len(sinks) > estate.READERS + estate.CHAIN
    expect(node(page, "crm.public.contacts")).to_contain_text("possibly plain")
    for words in ("encryptedreversible", "hashedhashed", "greatestplain", "countedaggregated"):
        expect(node(page, "dw.pii.treated")).to_contain_text(words)
    listing(page, "columns").get_by_role("searchbox").fill(f"chain_{estate.CHAIN - 1}")
    listing(page, "columns").locator("tbody a").first.click()
    expect(page.locator(".bar strong")).to_have_text(f"chain_{estate.CHAIN - 1}.email")


def test_every_unused_table_can_be_paged_to_sorted_filtered_and_saved(page, large_url, answers):
    names = [one.dataset.name for one in answers.unused().tables]
    page.goto(f"{large_url}/#/unused")
    tables, seen = listing(page, "unused tables"), set()
    for _ in range(0, len(names), 50):
        expect(tables.locator("tbody a").first).to_be_visible()
        seen |= set(tables.locator("tbody a").evaluate_all("(links) => links.map((one) => one.href)"))
        tables.get_by_label("Next page").press("Enter")
    assert len(seen) == len(names) > 100
    expect(tables.get_by_label("Next page")).to_be_focused()
    assert [row["Table"] for row in saved(page, "unused tables")] == [
        f"'{name}" if name == estate.FORMULA else name for name in names
    ]
    tables.get_by_role("searchbox").fill("mart READER_")
    for _ in ("ascending", "descending"):
        tables.get_by_role("button", name="Table", exact=True).click()
    first = tables.locator("tbody strong").first
    expect(first).to_have_text(f"reader_{estate.READERS - 2}")
    first.click()
    expect(page.locator("h1")).to_have_text(f"reader_{estate.READERS - 2}")
    page.go_back()
    expect(first).to_have_text(f"reader_{estate.READERS - 2}")


def test_every_consumer_of_a_column_is_drawn_and_listed(page, large_url, answers):
    page.goto(f"{large_url}/#/datasets/hub?column=amount")
    for name in estate.CONSUMERS:
        expect(node(page, name)).to_be_in_viewport()
    assert not [name for name in cards(page) if "unrelated" in name]
    page.locator(".edge.shortcut", has_text="far_board").locator("text").click()
    expect(node(page, "dw.mart.chain_9")).to_be_attached()
    page.get_by_role("link", name="List 3 consumers").click()
    rows = saved(page, "downstream datasets")
    assert [row["Name"] for row in rows[:3]] == estate.CONSUMERS
    assert {row["Name"] for row in rows} >= {edge.to.name for edge in answers.trace("hub.amount").edges}
    page.get_by_label("Column", exact=True).select_option("c146")
    expect(listing(page, "downstream datasets").locator("tbody tr")).to_have_text(
        [re.compile("may be used")] * 2
    )


def test_long_names_are_shown_whole(page, large_url):
    page.goto(f"{large_url}/#/datasets/hub?column=c0")
    for edition in ("eu", "us"):
        name = estate.LONG.format(edition)
        title = node(page, name).locator("strong")
        expect(title).to_have_text(name.removeprefix("dw.mart."))
        assert title.evaluate("(one) => one.scrollWidth <= one.clientWidth")
    shown = {
        "search?q=int_finance": "daily_us_snapshot",
        "tags/pii": "possibly plain",
        "unused": "eu_snapshot",
    }
    assert_shown_on_a_phone(page, large_url, shown)


def test_two_open_pull_requests_are_kept_apart(page, large_url, answers):
    assert [answers.compare("totals", pr=number).after.rows_returned for number in (42, 43)] == [4200, 4300]
    between = answers.compare("totals", before_pr=43, pr=42)
    assert changed_lines(between.difference) == ["-stddev(amount)astotal", "+median(amount)astotal"]
    with pytest.raises(InputError, match="each of the pull requests 42, 43"):
        answers.compare("totals", after=4)

    page.goto(f"{large_url}/#/jobs/totals?after=4")
    page.get_by_role("link", name="v4, pull request 42").click()
    rows = page.locator("tr:has(.measure)", has_text="Rows returned")
    expect(rows).to_contain_text("4,200")
    page.get_by_label("Later version").select_option(label="v4, pull request 43")
    page.reload()
    expect(rows).to_contain_text("4,300")
    expect(page.locator(".diff .added")).to_contain_text("stddev")


def test_the_sql_difference_is_that_of_the_two_chosen_versions(page, large_url, answers):
    rolled_back = answers.compare("totals")
    assert changed_lines(rolled_back.difference) == ["-min(amount)astotal", "+avg(amount)astotal"]
    page.goto(f"{large_url}/#/jobs/totals?after=1")
    expect(page.locator("main")).to_contain_text("v1 is the first version")
    page.get_by_label("Earlier version").select_option("v3")
    expect(page.locator(".diff .removed")).to_contain_text("min(amount)")
    expect(page.locator(".diff .added")).to_contain_text("sum(amount)")


def test_a_failed_run_shows_its_error_and_a_job_seen_only_in_ci_has_a_page(page, large_url, answers):
    assert answers.show("load_rates").job.runs[0].error == estate.ERROR
    assert [one.name for one in answers.search("brand_new").matches] == ["brand_new"]
    page.goto(f"{large_url}/#/jobs")
    listing(page, "jobs").locator("tbody a").first.click()
    expect(page.locator(".failure")).to_contain_text("Numeric value 'abc'")
    expect(listing(page, "runs")).to_contain_text("the first outage")
    page.go_back()
    listing(page, "jobs").get_by_role("searchbox").fill("only in ci")
    listing(page, "jobs").get_by_role("link", name="brand_new").click()
    expect(page.locator("main")).to_contain_text("Production has not run this job")
    expect(page.locator(".band")).to_contain_text("only in CI")


def test_sql_that_is_a_name_is_withheld_and_its_dataset_can_still_be_opened(large, large_url):
    routes = [
        *(f"api/v1/{route}" for route in ("show?name=hub", "show?name=load_hub", "search?text=tier")),
        *(
            f"api/v1/{route}"
            for route in ("trace?name=hub&upstream=true", "show?name=select", "why?name=hub")
        ),
        *(f"views/{route}" for route in ("datasets", "runs?job=load_rates", "compare?job=totals")),
    ]
    secrets = re.compile(r"secret_tier|Numeric value|avg\(")

    def leaks(url):
        return {route for route in routes if secrets.search(requests.get(f"{url}/{route}", timeout=60).text)}

    assert leaks(large_url) == set(routes)
    with serving(withholding(large)) as url:
        assert leaks(url) == set()
        (source,) = requests.get(f"{url}/api/v1/show?name=hub", timeout=60).json()["dataset"]["upstream"]
        opened = requests.get(f"{url}/api/v1/trace?name={quote(source['name'])}&depth=1", timeout=60).json()
        assert [edge["to"]["name"] for edge in opened["edges"]] == [estate.HUB]
        names = {"query": "MATCH (d:Dataset)-[:FEEDS]->(h {name: 'dw.core.hub'}) RETURN d.name"}
        assert source["name"] in requests.post(f"{url}/api/v1/cypher", json=names, timeout=120).text


@pytest.mark.parametrize("kind", ["NUMBER(38, 2)", "timestamp with time zone", "array<struct<a:varchar(9)>>"])
def test_types_and_names_with_spaces_are_not_withheld(workspace, kind):
    words = f"`Weekly Sales` changes type from `{kind}` to `binary(16)`, in "
    edit = Edit(dataset=Dataset("tableau", "Weekly Sales"), kind="retyped", words=words + "`date(at)`")
    assert for_readers(withholding(workspace).config, edit).words == words + "(withheld)"
