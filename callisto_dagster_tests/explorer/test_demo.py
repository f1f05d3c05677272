"""The explorer on the demo's estate, in a real browser against a real server."""

import pytest
import requests
from playwright.sync_api import expect

from callisto_dagster.server.questions import QUESTIONS
from callisto_dagster_tests.explorer.pages import assert_shown_on_a_phone, cards, listing, node
from callisto_dagster_tests.server.readers import withholding
from callisto_dagster_tests.server.running import serving


def test_search_follow_a_column_and_read_an_edges_sql(page, url):
    page.goto(url)
    page.keyboard.press("/")
    page.keyboard.type("stg_orders")
    expect(page.get_by_role("option").first).to_contain_text("stg_orders")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    node(page, "analytics.staging.stg_orders").get_by_role("button", name="amount").press("Enter")

    expect(node(page, "finance_weekly").locator(".lit")).to_contain_text("net_revenue")
    guess = page.locator(".edge.lit", has_text="finance_weekly.net_revenue").locator(".stroke")
    expect(guess).to_have_css("stroke-dasharray", "6px, 4px")
    parsed = page.locator(".edge.lit", has_text="stg_orders.amount to revenue_daily.revenue")
    expect(parsed.locator(".stroke")).to_have_css("stroke-dasharray", "none")
    expect(node(page, "shop.orders")).to_contain_text("Not yet mapped")

    page.reload()  # The address holds the column.
    expect(parsed).to_be_attached()
    parsed.locator(".tip").click()
    expect(page.locator(".panel .marked").first).to_contain_text("amount")


def test_the_graph_expands_pans_and_zooms(page, url):
    page.goto(f"{url}/#/datasets/stg_orders")
    page.get_by_role("button", name="upstream of revenue_daily").click()
    rates = node(page, "analytics.raw.fx_rates")
    before = rates.bounding_box()
    page.mouse.move(600, 700)
    page.mouse.down()
    page.mouse.move(500, 650, steps=2)
    page.mouse.up()
    assert rates.bounding_box()["x"] == pytest.approx(before["x"] - 100, abs=1)
    page.keyboard.press("+")
    assert rates.bounding_box()["width"] > before["width"] * 1.2


def test_compare_two_versions(page, url):
    page.goto(f"{url}/#/jobs/orders_ingest")
    scanned = page.locator("tr:has(.measure)", has_text="Bytes scanned")
    expect(scanned).to_contain_text("same")
    page.get_by_label("Later version").select_option("v8")
    expect(scanned).to_contain_text("1.2 GB4.8 GB4x")
    expect(page.locator(".diff .added", has_text="order_amount")).to_be_visible()
    expect(page.get_by_role("img", name="Bytes scanned over")).to_be_visible()
    assert page.url.endswith("?before=6&after=8")


def test_ask_a_question(page, url):
    page.goto(f"{url}/#/ask")
    page.get_by_label("Question").fill("what breaks if I drop stg_orders.amount?")
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_contain_text("revenue_daily")
    page.locator(".answer").get_by_role("link", name="revenue_daily").first.click()
    expect(page.locator("h1")).to_have_text("revenue_daily")


def test_every_page_fits_a_phone(page, url):
    shown = {
        "": "Most read datasets",
        "search?q=email": "email_hash",
        "datasets?namespace=kafka://events": "not yet mapped",
        "datasets/customers_typo": "no dataset is called",
        "datasets/stg_customers?tab=details": "signup_date",
        "datasets/revenue_monthly?tab=health": "Likeliest cause",
        "jobs/orders_ingest": "What v7 changed",
        "regressions": "customer_features",
        "coverage": "kafka://events",
        "tags/pii": "support_agent",
        "unused": "order_status_history",
        "jobs": "load_fx_rates",
        "consumers": "finance_weekly",
        "tags": "Datasets",
        "datasets/stg_orders?tab=consumers&column=amount": "finance_weekly",
        "reports": "acme/pipelines#42",
        "reports/acme/pipelines/42": "Every impact",
        "nowhere": "no page at this address",
    }
    assert_shown_on_a_phone(page, url, shown)
    page.goto(f"{url}/#/jobs/orders_ingest?pr=42")
    change = page.locator("tr:has(.measure)", has_text="Bytes scanned").get_by_text("4x")
    assert 0 < change.bounding_box()["x"] < 375 - change.bounding_box()["width"]


def test_the_api_page_lists_and_tries_routes(page, url):
    page.goto(f"{url}/docs")
    for name in QUESTIONS:
        expect(page.get_by_text(f"/api/v1/{name}", exact=True)).to_be_visible()
    posts = page.locator("summary", has_text="POST").locator("strong").all_inner_texts()
    assert {"/api/v1/lineage", "/api/v1/lineage/batch", "/api/v1/ask", "/webhooks/github"} <= set(posts)
    page.get_by_text("/api/v1/search").click()
    page.get_by_label("text", exact=True).fill("fx")
    page.keyboard.press("Enter")
    expect(page.locator("pre")).to_contain_text("analytics.raw.fx_rates")
    asking = page.locator(".operation", has_text="Answers a question in words")
    asking.locator("summary").click()
    asking.get_by_role("button", name="Send").click()
    expect(asking.locator("pre")).to_contain_text("kafka://events")
    assert "default-src 'none'" in requests.get(url).headers["Content-Security-Policy"]


def test_withheld_sql_is_said_to_be_so(page, sample):
    with serving(withholding(sample)) as url:
        page.goto(f"{url}/#/jobs/orders_ingest")
        expect(page.locator("main")).to_contain_text("This server withholds SQL")
        expect(page.locator("main")).not_to_contain_text("qualify")
        assert "Unauthorized" not in requests.get(f"{url}/views/why?name=revenue_monthly").text


def test_the_graph_asks_for_a_token_that_was_lost_and_goes_on(page, sample, monkeypatch):
    monkeypatch.setenv("CALLISTO_READ_TOKEN", "reader")
    with serving(sample) as url:
        page.goto(f"{url}/#/datasets/stg_orders")
        page.get_by_label("Read token", exact=True).fill("reader")
        page.keyboard.press("Enter")
        amount = node(page, "analytics.staging.stg_orders").get_by_role("button", name="amount")
        expect(amount).to_be_visible()
        page.evaluate("sessionStorage.clear()")
        amount.click()
        expect(page.get_by_label("Read token", exact=True)).to_be_focused()
        page.keyboard.type("reader\n")
        expect(page.locator(".bar strong")).to_have_text("stg_orders.amount")


def test_back_and_the_tabs_keep_the_followed_column(page, url):
    page.goto(f"{url}/#/datasets/stg_orders")
    following = page.locator(".bar strong")
    for column in ("currency", "amount"):
        node(page, "analytics.staging.stg_orders").get_by_role("button", name=column).click()
        expect(following).to_have_text(f"stg_orders.{column}")
    for tab, words in (("Consumers", "depend on the column amount"), ("Health", "If amount is late")):
        page.get_by_role("link", name=tab, exact=True).press("Enter")
        expect(page.locator("main")).to_contain_text(words)
        expect(page.get_by_role("link", name=tab, exact=True)).to_be_focused()
    page.get_by_role("link", name="Lineage").click()
    expect(following).to_have_text("stg_orders.amount")
    page.evaluate("history.go(-4)")
    expect(following).to_have_text("stg_orders.currency")


def test_a_shared_address_draws_the_same_cards(page, url):
    page.goto(f"{url}/#/datasets/stg_orders")
    page.get_by_role("button", name="upstream of revenue_daily").click()
    node(page, "analytics.raw.fx_rates").get_by_role("button", name="Columns").click()
    node(page, "analytics.raw.fx_rates").locator(".field").last.click()
    expect(page.locator(".bar strong")).to_contain_text("fx_rates.")
    drawn, fields = cards(page), page.locator(".field").count()
    page.reload()
    expect(page.locator(".bar strong")).to_contain_text("fx_rates.")
    assert (cards(page), page.locator(".field").count()) == (drawn, fields)


def test_toggles_keep_the_keyboards_focus(page, url):
    page.goto(f"{url}/#/datasets/revenue_daily?column=revenue")
    page.get_by_label("Upstream filters").press("Space")
    page.wait_for_url("**filters=true*")
    expect(page.get_by_label("Upstream filters")).to_be_focused()
    page.get_by_role("button", name="List edges").press("Enter")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="List edges")).to_be_focused()
    page.goto(f"{url}/#/unused")
    page.get_by_role("link", name="7 days").press("Enter")
    expect(page.locator(".page-head")).to_contain_text("in 7 days")
    expect(page.get_by_role("link", name="7 days")).to_be_focused()


def test_the_tiles_open_their_own_lists(page, url):
    for tile, noun in (("Consumers", "consumers"), ("Jobs", "jobs")):
        page.goto(f"{url}/#/")
        number = int(page.locator(".figure", has_text=tile).locator("strong").inner_text())
        page.locator(".figure", has_text=tile).click()
        expect(listing(page, noun).locator("tbody tr")).to_have_count(number)


def test_a_pull_request_is_a_link_with_or_without_a_report(page, url):
    page.goto(f"{url}/#/regressions")
    page.get_by_role("link", name="#37").click()
    expect(page.locator("main")).to_contain_text("It brought a new version of 1 job")
    page.goto(f"{url}/#/jobs/orders_ingest")
    listing(page, "versions").get_by_role("link", name="#42").click()
    page.get_by_role("link", name="Versions of orders_ingest").click()
    expect(page.locator("main")).to_contain_text("v8, pull request 42 (3 runs)")


def test_addresses_as_people_type_them(page, url):
    shown = {
        "reports/42": "1 model fails",
        "reports/999": "no report on pull request 999",
        "datasets/stg_orders.amount": "List 3 consumers",
        "datasets/50%": "No dataset is called 50%",
        "datasets/stg_orders.amont": "Did you mean amount",
        "reports/acme/pipelines": "Reports of acme/pipelines",
    }
    for route, words in shown.items():
        page.goto(f"{url}/#/{route}")
        expect(page.locator("main")).to_contain_text(words)
