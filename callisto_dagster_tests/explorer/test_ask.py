"""The Ask page: follow-ups, the way on from an answer, and a store with nothing in it."""

from playwright.sync_api import expect

from callisto_dagster_tests.server.running import serving


def say(page, question):
    page.get_by_label("Question").fill(question)
    page.keyboard.press("Enter")
    return page.locator(".answer").last


def test_a_follow_up_sent_before_the_answer_is_about_that_answer(page, url):
    page.goto(f"{url}/#/ask")
    expect(say(page, "who owns stg_orders")).to_contain_text("analytics")
    held = []
    page.route("**/api/v1/ask", lambda route: held.append(route), times=1)
    say(page, "what depends on fx_rates")
    owners = say(page, "who owns those?")
    expect(owners).to_contain_text("I took that as: who owns everything that is downstream of raw.fx_rates.")
    expect(owners.get_by_role("link", name="finance_weekly")).to_be_visible()
    held[0].continue_()
    expect(page.locator(".answer").nth(1)).to_contain_text("feeds 6 datasets")


def test_the_owner_of_a_job_leads_to_its_page(page, url):
    page.goto(f"{url}/#/ask")
    say(page, "who owns the orders_ingest job").get_by_role("link", name="Open orders_ingest").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("orders_ingest")
    assert "#/jobs/orders_ingest" in page.url


def test_an_empty_store_gives_the_next_step(page, workspace):
    with serving(workspace) as address:
        page.goto(f"{address}/#/ask")
        expect(page.locator("main")).to_contain_text("callisto ingest PATH")
