"""The explorer, in a real browser against a real server."""

import shutil
from urllib.parse import quote

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.report import Hop, Impact, Report
from callisto_dagster.server.questions import QUESTIONS
from callisto_dagster_tests.events import dataset, event, write_lines
from callisto_dagster_tests.server.readers import store_report, withholding
from callisto_dagster_tests.server.running import serving

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no Chromium: install Debian's `chromium`")
expect.set_options(timeout=60_000)

HTML = "<img src=x onerror=alert(1)>&amp;#?%"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)


def is_fault(said):
    """The browser logs every refused request as an error, and some tests make those on purpose."""
    return said.type == "error" and "Failed to load" not in said.text


@pytest.fixture
def page(browser):
    """Fails its test on a script error, a breach of the content policy or a request to another host."""
    faults = []
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda said: is_fault(said) and faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
        yield page
    assert faults == []


@pytest.fixture(scope="module")
def url(sample):
    with serving(sample) as address:
        yield address


def node(page, name):
    return page.get_by_role("group", name=name, exact=True)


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


def test_every_page_fits_a_phone(page, url):
    page.set_viewport_size({"width": 375, "height": 720})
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
        "nowhere": "no page at this address",
    }
    for route, words in shown.items():
        page.goto(f"{url}/#/{route}")
        expect(page.locator("main")).to_contain_text(words, ignore_case=True)
        assert page.evaluate("document.documentElement.scrollWidth") == 375, route


def test_the_api_page_lists_and_tries_routes(page, url):
    page.goto(f"{url}/docs")
    for name in QUESTIONS:
        expect(page.get_by_text(f"/api/v1/{name}", exact=True)).to_be_visible()
    page.get_by_text("/api/v1/search").click()
    page.get_by_label("text", exact=True).fill("fx")
    page.keyboard.press("Enter")
    expect(page.locator("pre")).to_contain_text("analytics.raw.fx_rates")
    assert "default-src 'none'" in requests.get(url).headers["Content-Security-Policy"]


def test_withheld_sql_is_said_to_be_so(page, sample):
    with serving(withholding(sample)) as url:
        page.goto(f"{url}/#/jobs/orders_ingest")
        expect(page.locator("main")).to_contain_text("This server withholds SQL")
        expect(page.locator("main")).not_to_contain_text("qualify")
        assert "Unauthorized" not in requests.get(f"{url}/views/why?name=revenue_monthly").text


def test_a_hub_stays_usable_and_html_stays_text(page, callisto, tmp_path):
    schema = {"schema": {"fields": [{"name": HTML, "type": HTML}]}}
    hub, readers = dataset(HTML, facets=schema), [dataset(f"shop.mart.reader_{n:04}") for n in range(2000)]
    events = [
        event(job=f"job_{n}", run=f"r{n}", inputs=[hub], outputs=[one]) for n, one in enumerate(readers)
    ]
    events.append(event(job=HTML, run="cycle", inputs=readers[:1], outputs=[hub]))
    assert callisto("ingest", str(write_lines(tmp_path / "hub.jsonl", events))).status == 0
    with serving() as url:
        page.goto(f"{url}/#/search?q={quote('<img')}")
        page.locator("main .row").first.click()
        expect(page.locator("h1")).to_have_text(HTML)
        expect(page.locator(".node")).to_have_count(9)
        node(page, HTML).locator(".field").click()
        expect(page.locator(".bar")).to_contain_text("2,000 other datasets, 1,992 not drawn")
        page.get_by_role("button", name="Show 1,992 more downstream").click()
        page.get_by_label("Filter 1,992 names").fill("1999")
        page.locator(".panel .row").click()
        expect(node(page, "shop.mart.reader_1999")).to_be_in_viewport()
        assert page.locator("main img").count() == 0
        assert page.locator("main *").count() < 1000


def test_a_comments_link_asks_for_the_token_and_opens_the_report(page, workspace, monkeypatch):
    path = (Hop(Node("db", "orders", "amount")), Hop(Node("db", "revenue", "total")))
    fails = Impact(
        dataset=Dataset("db", "revenue"), column="total", effect="fails", evidence="parsed", file=None,
        reason=f"still reads {HTML}", path=path,
    )  # fmt: skip
    store_report(workspace, Report(verdict="breaks", files=("a.sql",), impacts=(fails,)), "head", day=1)
    monkeypatch.setenv("CALLISTO_READ_TOKEN", "reader")
    with serving(workspace) as url:
        page.goto(f"{url}/#/reports/acme/pipelines/7")
        for token, said in (("wrong", "That token was refused"), ("reader", f"still reads {HTML}")):
            page.get_by_label("Read token", exact=True).fill(token)
            page.keyboard.press("Enter")
            expect(page.locator("main")).to_contain_text(said)
        expect(node(page, "revenue")).to_contain_text("fails")
        page.get_by_role("link", name="Callisto").click()
        expect(page.locator("main")).to_contain_text("The store has no datasets yet")
    page.get_by_role("link", name="Coverage").click()
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
