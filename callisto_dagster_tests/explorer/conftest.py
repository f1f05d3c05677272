"""One browser and one server for each estate, shared by the tests of this folder."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.explorer import large_estate
from callisto_dagster_tests.server.running import serving

expect.set_options(timeout=60_000)


# Not for the session: while Playwright runs, no other test in its process can start an event loop.
@pytest.fixture(scope="package")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no Chromium: install Debian's `chromium`")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


def is_fault(said):
    """The browser logs every refused request as an error, and some tests make those on purpose."""
    return said.type == "error" and "Failed to load" not in said.text


@pytest.fixture
def page(browser):
    """Fails its test on a script error, a breach of the content policy or a request to another host."""
    faults, own = [], ("http://127.0.0.1:", "blob:http://127.0.0.1:")
    with browser.new_context(viewport={"width": 1366, "height": 768}, reduced_motion="reduce") as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda said: is_fault(said) and faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        yield page
    assert faults == []


@pytest.fixture(scope="package")
def url(sample_reviewed):
    """The demo's server."""
    with serving(open_workspace(sample_reviewed / "callisto.toml", sample_reviewed / ".callisto")) as address:
        yield address


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    return large_estate.build(tmp_path_factory.mktemp("large"))


@pytest.fixture(scope="package")
def large_url(large):
    with serving(large) as address:
        yield address
