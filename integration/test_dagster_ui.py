"""The sample in a real `dagster dev`, driven in Chromium."""

import signal

import pytest
from playwright.sync_api import expect, sync_playwright

from callisto_dagster_tests.programs import free_port, is_listening, program, wait_for
from integration.conftest import CALLISTO

PATIENCE_MS = 120_000


@pytest.fixture(scope="module")
def page(programs):
    assert programs.start("ui", CALLISTO, "demo", "--dir", "sample").wait() == 0
    sample, port = programs.folder / "ui" / "sample", free_port()
    variables = {"CALLISTO_CONFIG": str(sample / "callisto.toml"), "CALLISTO_HOME": str(sample / ".callisto")}
    server = programs.start("ui", CALLISTO, "ui", "--port", port, variables=variables, end=signal.SIGINT)
    log, url = programs.folder / "ui.log", f"http://127.0.0.1:{port}"
    wait_for("the estate's events", lambda: is_listening(port) and "Recorded" in log.read_text(), server)
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=quiet)
        opened = browser.new_page(base_url=url, viewport={"width": 1400, "height": 900})
        opened.set_default_timeout(PATIENCE_MS)
        opened.route(lambda address: not address.startswith(url), lambda route: route.abort())
        # Dagster greets a new browser with a dialog.
        opened.add_init_script("localStorage.setItem('communityNux', '1')")
        yield opened


def find(page, typed):
    page.goto("/assets")
    page.get_by_text("column_lineage").first.wait_for()
    page.locator(".CodeMirror").first.click()
    page.keyboard.type(typed, delay=50)


@pytest.mark.parametrize("asset", ["stg_orders", "job_versions", "job_version_stats"])
def test_a_jobs_figures_are_two_clicks_from_the_catalog(page, asset):
    page.goto(f'/assets?asset-selection=key:"*{asset}"')
    page.get_by_role("link", name=asset).first.click()
    page.locator("tr", has_text="versions of orders_ingest").get_by_text("Show Markdown").click()
    expect(page.get_by_role("dialog").locator("tr", has_text="v8 (preview)")).to_contain_text("4.8 GB (4x)")


def test_the_filter_offers_a_dotted_name(page):
    find(page, "mart.revenue_daily")
    page.get_by_role("menuitem", name="name=analytics.mart.").click()
    page.keyboard.press("Enter")
    page.get_by_role("link", name="revenue_daily").first.wait_for()


def test_the_samples_report_is_made_again_with_no_token(page, programs):
    page.goto("/assets/impact_report?view=partitions&partition=acme%2Fpipelines%2342")
    page.get_by_role("button", name="Materialize").first.click()
    page.get_by_role("button", name="Launch").first.click()
    log = programs.folder / "ui.log"
    wait_for("the run", lambda: any(end in log.read_text() for end in ("RUN_SUCCESS", "RUN_FAILURE")))
    assert "RUN_FAILURE" not in log.read_text()
