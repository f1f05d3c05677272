"""Every word of a question is used, or it is refused: negations, exceptions, times and follow-ups."""

from datetime import UTC, datetime, timedelta

import pytest

from callisto_dagster.chat.reply import as_markdown
from callisto_dagster.render.blocks.document import Grid
from callisto_dagster_tests.chat.phrasing import reply_to, taken, yesterday

BELOW_FX = {"mart.revenue_daily", "mart.revenue_monthly", "finance_weekly", "trading"} | {
    "view takings",
    "explore takings",
}


def names_in(reply):
    """The first cell of each row of its table."""
    rows = [row for block in reply.blocks if isinstance(block, Grid) for row in block.rows]
    return {row[0][0].split("`")[1] for row in rows}


@pytest.mark.parametrize(
    ("conversation", "names"),
    [
        ("what depends on fx_rates? >> who owns those?", BELOW_FX),
        ("what depends on fx_rates? >> thanks! >> who are the owners?", BELOW_FX),
        ("unused tables >> list the consumers of fx_rates and their owners", BELOW_FX),
        ("what depends on fx_rates apart from trading", BELOW_FX - {"trading"}),
        ("what depends on fx_rates >> not the dashboards", BELOW_FX - {"trading", "finance_weekly"}),
        ("what depends on fx_rates >> which of those does finance own", {"finance_weekly"}),
        ("what depends on fx_rates >> only tables >> and dashboards?", {"trading", "finance_weekly"}),
        ("what depends directly on fx_rates", {"mart.revenue_daily"}),
        ("what depends indirectly on fx_rates", BELOW_FX - {"mart.revenue_daily"}),
        ("what depends on stg_orders but not on stg_customers", BELOW_FX),
        ("which tables depend on both stg_orders and stg_customers", {"mart.orders_by_country"}),
        ("which dashboards don't depend on fx_rates", {"metabase dashboard 12"}),
        ("which dashboards break if I drop stg_orders.amount", {"trading", "finance_weekly"}),
        ("which jobs write revenue_daily", {"marts.revenue_daily"}),
        ("which job loads fx_rates", {"reference.load_fx_rates"}),
        ("which jobs are failing", {"reference.load_fx_rates"}),
        ("tables in staging that hold pii", {"staging.stg_customers"}),
        ("which tables are tagged pii", {"raw.customers"}),
        ("which raw tables have an owner", {"raw.fx_rates"}),
        ("list every spreadsheet", {"regional_targets"}),
        ("which raw tables have no owner", {"raw.customers", "raw.orders", "raw.new_orders"}),
        ("which tables hold pii in plain text", {"raw.customers", "mart.support_context"}),
        ("which of finance's tables are stale", {"raw.fx_rates"}),
        ("what got slower in the last 10 days", {"features.customer_features"}),
        ("what got slower in the last 2 days", set()),
    ],
)
def test_a_list_is_narrowed(context, conversation, names):
    reply = reply_to(context, conversation)
    assert (reply.status, names_in(reply)) == ("answered", names)


def test_tables_without_a_tag_are_none_that_it_reaches(context):
    holding, free = (
        names_in(reply_to(context, f"Which tables {verb} PII?")) for verb in ("contain", "don't contain")
    )
    assert holding == {
        "raw.customers",
        "staging.stg_customers",
        "mart.support_context",
        "ml.customer_features",
    }
    assert free == names_in(reply_to(context, "list all tables")) - holding
    # What feeds the tagged column holds the same addresses, though it has no tag.
    assert (
        "It is not known whether `topics/customers`"
        in reply_to(context, "is there pii in topics/customers").text
    )


@pytest.mark.parametrize(
    ("conversation", "call"),
    [
        ("any regressions? >> which PR was that?", "pull_request 37 acme/pipelines"),
        ("why is customer_features slower >> thanks >> which PR was that?", "pull_request 37 acme/pipelines"),
        (
            "history of orders_ingest >> what changed in v5 >> which PR was that",
            "pull_request 36 acme/pipelines",
        ),
        ("who owns stg_orders >> which PR was that?", "refused"),
        ("history of orders_ingest >> which PR was that?", "ambiguous"),
        ("compare v1 with the current version of orders_ingest", "compare orders_ingest 1 7"),
        ("compare v7 with the latest version of orders_ingest", "compare orders_ingest 7 8"),
        ("compare orders_ingest v1 and v2 >> and with the current one?", "compare orders_ingest 1 7"),
        ("why is finance_weekly wrong >> who owns that job", "owner reference.load_fx_rates job"),
        ("why is finance_weekly wrong >> who owns that", "ambiguous"),
        ("unused tables >> what if I drop the second one", "what_if drop mart.revenue_monthly"),
        ("who owns churn_model >> what else do they own", "owned_by data-science"),
        ("what feeds stg_orders >> and the other way?", "trace staging.stg_orders"),
        ("what if I drop stg_orders.amount >> and in raw.orders?", "what_if drop raw.orders amount"),
        ("trace name=stg_orders >> who owns it", "owner staging.stg_orders"),
        # A question that was refused still changes the subject.
        ("who owns stg_orders >> who owns stg_payments >> what feeds it", "refused"),
        ("what depends on stg_orders >> which tables are biggest >> who owns those", "refused"),
    ],
)
def test_a_follow_up_refers_to_the_last_answer(context, conversation, call):
    assert taken(context, conversation) == call


@pytest.mark.parametrize(
    ("conversation", "call"),
    [
        ("how is churn_model connected to raw.customers", "route raw.customers churn_model"),
        ("what is between raw.orders and revenue_daily", "route raw.orders mart.revenue_daily"),
        ("what has stg_orders as an input", "trace staging.stg_orders"),
        ("is anything sitting on top of channel_sales?", "trace mart.channel_sales"),
        ("what does revenue_daily wait for", "trace mart.revenue_daily upstream"),
        ("what feeds stg_orders >> only one level up", "trace staging.stg_orders upstream 1"),
        ("who loads fx_rates", "show raw.fx_rates"),
        ("has the fx feed landed yet?", "freshness raw.fx_rates"),
        ("how long does orders_ingest usually take?", "history orders_ingest"),
        ("how long did orders_ingest take today", "show orders_ingest job"),
        ("how long has fx_rates been broken", "why raw.fx_rates"),
        ("trading is showing yesterday's numbers, what's going on?", "why trading"),
        ("why is finance_weekly late >> what else is affected", "trace raw.fx_rates"),
        ("who owns revenue_daily >> no sorry I meant fx_rates", "owner raw.fx_rates"),
        ("compare v1 and v2 of orders_ingest >> now 3 and 4", "compare orders_ingest 3 4"),
        ("history of orders_ingest >> compare 3 with 4", "compare orders_ingest 3 4"),
        ("how does PR 42 affect the runtime of orders_ingest", "compare orders_ingest 42"),
        ("does PR 42 make revenue_daily slower", "refused"),
        ("who looks at trading", "refused"),
        ("is the trading dashboard still used", "refused"),
        ("can you refresh revenue_daily?", "refused"),
        ("tag stg_orders as pii", "refused"),
        ("who should own raw.orders?", "refused"),
        ("do all dashboards depend on fx_rates?", "refused"),
        ("what if I delete data from stg_orders", "refused"),
        ("what is late because of fx_rates", "refused"),
        ("what makes revenue_daily", "refused"),
        ("the trading dashboard disappeared?", "refused"),
    ],
)
def test_a_small_word_decides_the_question(context, conversation, call):
    assert taken(context, conversation) == call


def test_times(context):
    (why,) = reply_to(context, "why was revenue_daily late yesterday?").calls
    assert why.tool.at == f"{yesterday()}T23:59:59Z" and why.result.at.date() == yesterday()
    day = datetime.now(UTC) - timedelta(days=3)
    for said in ("3 days ago", f"on {day:%A}", f"on {day:%b} {day.day}", f"as of {day:%Y-%m-%d}"):
        assert taken(context, f"what fed stg_orders {said}").endswith(f"{day:%Y-%m-%d}T23:59:59Z")
    assert taken(context, "why was fx_rates wrong yesterday at 9am").endswith("T09:00:00Z")
    assert "Yes: it was updated at" in reply_to(context, f"was revenue_daily updated on {day:%A}?").text
    assert "No update of it" in reply_to(context, "has fx_rates been updated in the last 2 hours?").text


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ("what depends on stg_orders, sorted by size", "`sorted` and `size`"),
        ("In Europe, what depends on stg_orders?", "`Europe`"),
        ("what only depends on stg_orders", "`only`"),
        ("what no longer depends on stg_orders", "`no longer`"),
        ("what depends on raw.orders but not via stg_orders", "`via`"),
        ("which tables are unused or have pii", "`or`"),
        ("who owned stg_orders yesterday", "`yesterday`"),
        ("who read stg_orders yesterday", "`yesterday`"),
        ("what fed stg_orders on 2026-13-45", "`2026-13-45`"),
        ("what doesn't PR 42 break", "`doesn't`"),
        ("which jobs got faster", "`faster`"),
        ("which jobs got slower today", "`today`"),
        ("what changed in orders_ingest today", "`today`"),
        ("which jobs are expensive", "`expensive`"),
        ("which tables are safe if I drop stg_orders.amount", "`safe`"),
        ("what breaks if I drop some of stg_orders", "`some`"),
        ("what depends on all of stg_orders and stg_customers", "`all`"),
        ("which of my tables are unused", "`my`"),
        ("which tables do we own", "`own`"),
        ("which dashboards use revenue_daily a lot", "`a lot`"),
        ("how many people use revenue_daily", "`people`"),
        ("has load_fx_rates ever failed", "`ever`"),
        ("how often is revenue_daily late", "`how often`"),
        ("is stg_orders useful", "`useful`"),
        ("who made PR 42", "`who`"),
    ],
)
def test_a_refusal_names_what_was_not_understood(context, question, words):
    reply = reply_to(context, question)
    assert reply.status == "refused" and words in as_markdown(reply.blocks)


def test_an_answer_opens_with_what_was_understood_and_what_was_left_aside(context):
    reply = reply_to(context, "I'm prepping for a board meeting. Which dashboards use daily revenue?")
    assert as_markdown(reply.blocks[:1]).strip() == (
        "I took that as: list the dashboards that are downstream of `mart.revenue_daily`. "
        "Taking `daily revenue` to mean `mart.revenue_daily`. "
        "I left aside `I'm prepping for a board meeting`."
    )


@pytest.mark.parametrize(
    ("question", "verdict"),
    [
        ("does raw.orders feed revenue_daily directly?", "Not directly."),
        ("does finance own fx_rates?", "Yes: `raw.fx_rates` is owned by `finance`."),
        ("does revenue_daily hold PII?", "No: as far as is known, `mart.revenue_daily` is not reached by"),
        ("is trading safe if I drop fx_rates?", "**`trading` is affected if"),
        ("did orders_ingest fail last night?", "No recent failed run is known"),
        ("did load_fx_rates fail?", "A recent run failed, of `reference.load_fx_rates`."),
        ("can we retire the trading dashboard?", "no effect on other data is known"),
        ("what if I drop `explore takings`?", "cannot be checked without its code"),
        ("what depends on stg_orders but not stg_customers", "I could not use"),
    ],
)
def test_verdict(context, question, verdict):
    assert verdict in reply_to(context, question).text
