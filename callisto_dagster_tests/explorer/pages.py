"""Ways to read the explorer's pages."""

import csv
from pathlib import Path

from playwright.sync_api import expect

PHONE = {"width": 375, "height": 720}
_SCROLLED_SIDEWAYS = """() => [document.documentElement, ...document.querySelectorAll(".scrolls, .top nav")]
    .filter((one) => one.scrollWidth > one.clientWidth).length"""


def node(page, name):
    return page.get_by_role("group", name=name, exact=True)


def cards(page):
    return sorted(page.locator(".node").evaluate_all("(nodes) => nodes.map((one) => one.ariaLabel)"))


def listing(page, noun):
    return page.get_by_role("region", name=noun, exact=True)


def saved(page, noun):
    """The rows of a list's CSV file."""
    with page.expect_download() as download:
        listing(page, noun).get_by_role("button", name="as CSV").click()
    with Path(download.value.path()).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def assert_shown_on_a_phone(page, url, shown):
    """`shown` maps each route to words on its page. Nothing may need scrolling sideways."""
    page.set_viewport_size(PHONE)
    for route, words in shown.items():
        page.goto(f"{url}/#/{route}")
        expect(page.locator("main")).to_contain_text(words, ignore_case=True)
        assert page.evaluate(_SCROLLED_SIDEWAYS) == 0, route
