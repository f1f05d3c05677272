"""The explorer on a store that starts empty."""

from pathlib import Path
from urllib.parse import quote

import requests
from playwright.sync_api import expect

from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.report import Hop, Impact, Report
from callisto_dagster_tests.events import dataset, event, write_lines
from callisto_dagster_tests.explorer.pages import assert_shown_on_a_phone, node
from callisto_dagster_tests.server.readers import store_report
from callisto_dagster_tests.server.running import serving

HTML = "<img src=x onerror=alert(1)>&amp;#?%"


def test_every_empty_page_names_the_next_step_and_waiting_events_are_mentioned(page, callisto):
    sections = ("", "datasets", "consumers", "jobs", "regressions", "coverage", "unused", "search?q=a", "ask")
    with serving() as url:
        shown = dict.fromkeys(sections, "callisto ingest") | {"reports": "[[repositories]]"}
        for route, words in shown.items():
            assert_shown_on_a_phone(page, url, {"tags": "Nothing is tagged", route: words})
        requests.post(f"{url}/api/v1/lineage", json=event(), timeout=60).raise_for_status()
        page.goto(f"{url}/#/regressions")
        expect(page.locator("main")).to_contain_text("nothing was checked")
        expect(page.locator(".notices")).to_contain_text("They wait for callisto refresh")
    assert "wait for `callisto refresh`" in callisto("status").out
    assert "nothing was checked" in callisto("regressions").out


def test_coverage_offers_lines_that_work_and_follows_the_config(page, callisto, tmp_path):
    tables = [dataset("db.s.a", "snowflake://acme-eu"), dataset("logs", "s3://lake")]
    callisto("ingest", write_lines(tmp_path / "a.jsonl", [event(inputs=tables[:1], outputs=tables[1:])]))
    config = Path("callisto.toml")
    with serving() as url:
        page.goto(f"{url}/#/coverage")
        expect(page.locator("main")).to_contain_text("0 of 2 namespaces mapped")
        offered = "\n".join(page.locator("main pre").all_text_contents())
        config.write_text(offered)
        page.reload()
        expect(page.locator("main")).to_contain_text("2 of 2 namespaces mapped")
        refreshed = callisto("refresh")
        assert (refreshed.status, "failed" in refreshed.out) == (0, False)

        config.write_text('[[snowflake]]\naccount = "acme-eu"\nexports = "nowhere"')
        callisto("refresh")
        page.reload()
        account = page.locator(".card", has_text="snowflake://acme-eu")
        expect(account.locator(".badge")).to_have_text("never read")
        expect(account).to_contain_text("nowhere")
        assert "Configured, but never read: snowflake://acme-eu" in callisto("coverage").out

        config.write_text("[[snowflake")
        page.reload()
        expect(page.locator(".notices")).to_contain_text("not valid TOML")
        expect(account.locator(".badge")).to_have_text("never read")


def test_a_token_that_is_refused_later_is_asked_for_again(page, monkeypatch):
    monkeypatch.setenv("CALLISTO_READ_TOKEN", "reader")
    with serving() as url:
        page.goto(f"{url}/#/api")
        page.get_by_text("/api/v1/coverage").click()
        page.get_by_role("button", name="Send").click()
        expect(page.get_by_label("Read token", exact=True)).to_be_focused()
        page.keyboard.type("reader\n")
        expect(page.locator("pre")).to_contain_text('"namespaces": []')
        page.evaluate("sessionStorage.clear()")
        page.get_by_label("Search", exact=True).fill("orders")
        page.get_by_role("option", name="Sign in to search").click()
        expect(page.locator("h1")).to_have_text("Enter the read token")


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
