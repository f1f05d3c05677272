"""Ask with no model: on the sample, on an estate whose names are everyday words, and over HTTP."""

import dataclasses
import io

import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from callisto_dagster.chat.ask import ask, examples
from callisto_dagster.chat.reply import Turn
from callisto_dagster.model.config.interfaces import Server
from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster_tests.catalog.estates import Estate, run, table
from callisto_dagster_tests.chat.phrasing import phrasings, reply_to, taken, yesterday
from callisto_dagster_tests.server.running import serving

PHRASINGS = list(phrasings("phrasings.txt"))
WORDS = sorted({word for question, _ in PHRASINGS for word in question.split()})


@pytest.mark.parametrize(("question", "expected"), PHRASINGS)
def test_phrasing(context, in_demo, monkeypatch, question, expected):
    monkeypatch.chdir(in_demo / "repo")
    assert taken(context, question) == expected


@pytest.mark.parametrize(
    ("question", "facts"),
    [
        ("what breaks if I drop stg_orders.amount", ["1 model fails", "mart.revenue_daily", "May break"]),
        (
            "which change made orders_ingest scan more",
            ["4x the bytes", "pull request 42", "not in production"],
        ),
        ("why is customer_features slower", ["Code change", "3.2x"]),
        ("does finance_weekly depend on raw.orders.amount", ["feeds `finance_weekly`", "inferred"]),
        ("does revenue_daily depend on raw.customers.email", ["No way is known", "kafka://events"]),
        ("does raw.fx_rates feed revenue_monthly.revenue", ["in 2 hops", "raw.fx_rates.usd_rate"]),
        ("who owns raw.orders", ["No owner is known"]),
        ("what is not mapped", ["Not yet mapped: `kafka://events`"]),
        ("who owns daily revenue", ["Taking `daily revenue` to mean `mart.revenue_daily`"]),
        ("what if I drop stg_orders.discount", ["has no column `discount`"]),
    ],
)
def test_answer(context, question, facts):
    text = ask(context, question).text
    assert [fact for fact in facts if fact not in text] == [], text


def test_every_example_and_every_choice_can_be_asked(context):
    loose = ("what depends on orders?", "where does the amount column come from", "drop orders's amount?")
    choices = [choice.question for question in loose for choice in ask(context, question).choices]
    assert len(choices) == 10
    assert [q for q in (*examples(context), *choices) if ask(context, q).status != "answered"] == []


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.lists(st.sampled_from(WORDS) | st.text(max_size=4), max_size=7).map(" ".join),
        min_size=1,
        max_size=2,
    )
)
def test_any_words_get_a_reply(context, conversation):
    assert ask(context, conversation[-1], [Turn(one) for one in conversation[:-1]]).blocks


def test_names_that_are_everyday_words(callisto, workspace):
    users, costs = table("db.app.users", "id name owner type"), table("db.fin.cost", "user_id value")
    Estate(callisto).events(
        run(
            "load_dim",
            [users],
            ["db.core.dim_users"],
            "insert into db.core.dim_users select id, name, owner from db.app.users",
        ),
        run("slow_queries", [costs], [table("db.fin.fct_invoices_v2", "id"), "db.ops.unused_seats"]),
        run(
            "copy",
            [table("db.app.users", "id", "postgres://eu:5432")],
            [table("<b>Board</b> pack", None, "bi://x")],
        ),
    )
    expected = {
        "what depends on cost": "trace fin.cost",
        "who owns the cost table": "owner fin.cost",
        "what if I drop value from cost": "what_if drop fin.cost value",
        "where does name in dim_users come from": "trace core.dim_users name upstream",
        "who is the owner of dim_users": "owner core.dim_users",
        "where does the owner column of the users dimension come from": "trace core.dim_users owner upstream",
        "what feeds unused_seats": "trace ops.unused_seats upstream",
        "who owns slow_queries": "owner slow_queries job",
        "what feeds fct_invoices_v2": "trace fin.fct_invoices_v2 upstream",
        "what feeds the invoices fact table": "trace fin.fct_invoices_v2 upstream",
        "what feeds fct_invoices_v3": "refused",
        "what depends on app.users": "ambiguous",
        "what depends on users": "ambiguous",
        "what depends on app.users >> postgres": "trace postgres://eu:5432/db.app.users",
        "what feeds `<b>Board</b> pack`": "trace <b>Board</b> pack upstream",
        "what is unused": "unused",
    }
    context = QueryContext(workspace, remote=False)
    assert {question: taken(context, question) for question in expected} == expected


def test_a_list_withholds_a_name_that_is_sql(callisto, workspace):
    query = table("(select id from accounts where tier = 'secret') q", "id", "postgres://crm:5432")
    Estate(callisto).events(run("load", [query, "db.app.users"], ["db.core.hub"]))
    config = replace(workspace.config, server=Server(withhold_sql=True))
    context = QueryContext(dataclasses.replace(workspace, config=config), remote=True)
    for question in (
        "what feeds hub, apart from users",
        "which datasets have no owner",
        "what feeds hub >> who owns those",
    ):
        reply = reply_to(context, question)
        assert "secret" not in str(reply.as_json(results=False))
        assert "postgres://crm:5432" in {named.namespace for named in reply.listed}


def test_an_empty_store_says_so(callisto):
    for question in (
        "what depends on orders?",
        "any regressions?",
        "what is unused?",
        "list all tables",
        "help",
    ):
        reply = callisto("ask", *question.split(), "--format", "json").json
        assert (reply["status"], reply["examples"]) == ("refused", []) and "callisto ingest" in reply["text"]
    assert callisto("ask", "x" * 3000).status == 2


def test_names_that_are_the_words_of_questions(callisto, workspace):
    def owned(name, owner, columns="id"):
        return table(name, columns, ownership={"owners": [{"name": owner}]})

    changes = owned("db.app.changes", "data", "id owner history")
    Estate(callisto).events(
        run("build_owners", [changes], [owned("db.core.owners", "growth")]),
        run("daily", ["db.core.owners"], ["db.core.yesterday_orders", "db.core.orders", "db.meta.tables"]),
        run("thanks", ["db.core.orders"], [table("data-quality", None, "bi://x"), "db.core.regressions"]),
    )
    expected = {
        "who owns owners": "who owns `core.owners`",
        "owners of owners": "who owns `core.owners`",
        "owners of orders": "who owns `core.orders`",
        "describe owners": "describe `core.owners`",
        "who owns orders >> what depends on owners": "what depends on `core.owners`",
        "who owns orders >> and changes?": "who owns `app.changes`",
        "does changes feed owners": "whether `app.changes` feeds `core.owners`, and by which way",
        "what changes if I drop changes": "what breaks or changes if `app.changes` is dropped",
        "who is the owner of changes": "who owns `app.changes`",
        "where does owner in changes go": "what depends on `app.changes.owner`",
        "what depends on changes apart from owners": (
            "list everything that is downstream of `app.changes` and not `core.owners`"
        ),
        "what depends on changes >> who are the owners": (
            "who owns everything that is downstream of `app.changes`"
        ),
        "what feeds yesterday_orders": "what feeds `core.yesterday_orders`",
        "what feeds yesterday orders": "what feeds `core.yesterday_orders`",
        "what fed orders yesterday": f"what feeds `core.orders`, as of {yesterday()} 23:59 UTC",
        "what fed yesterday_orders yesterday": (
            f"what feeds `core.yesterday_orders`, as of {yesterday()} 23:59 UTC"
        ),
        "unused tables": "list the tables that are unread for 30 days",
        "what feeds tables": "what feeds `meta.tables`",
        "any regressions?": "which jobs have become slower or costlier",
        "what feeds regressions": "what feeds `core.regressions`",
        "what feeds data-quality": "what feeds `data-quality`",
        "who owns orders >> thanks >> what feeds it": "what feeds `core.orders`",
        "what does the data team own": "what `data` owns",
        "where does the data in orders come from": "what feeds `core.orders`",
    }
    context = QueryContext(workspace, remote=False)
    assert {question: reply_to(context, question).understood for question in expected} == expected


def test_lines_of_input_are_a_conversation(callisto, in_demo, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("what feeds revenue_daily?\n\nwho owns it?\n"))
    assert "The owner of analytics.mart.revenue_daily: analytics." in callisto("ask").out


def test_over_http(demo, context):
    withholding = dataclasses.replace(demo, config=replace(demo.config, server=Server(withhold_sql=True)))
    with serving(withholding) as url:

        def post(**body):
            return requests.post(f"{url}/api/v1/ask", json=body, timeout=60)

        reply = post(question="who owns it", history=[{"question": "describe fx_rates", "answer": ""}]).json()
        assert reply["text"] == ask(context, "who owns fx_rates").text
        assert requests.get(f"{url}/api/v1/ask", timeout=60).json() == {
            "examples": examples(context),
            "model": None,
        }
        assert post(question="what do my uncommitted changes break").json()["status"] == "refused"
        assert [post(**body).status_code for body in ({}, {"question": 1}, {"question": "x" * 3000})] == [
            400
        ] * 3
    for workspace, remote, has_sql in (
        (withholding, True, False),
        (withholding, False, True),
        (demo, True, True),
    ):
        (call,) = ask(QueryContext(workspace, remote=remote), "describe orders_ingest").calls
        assert bool(call.result.job.sql) == has_sql
