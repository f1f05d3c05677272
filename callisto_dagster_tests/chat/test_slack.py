"""Real slack-bolt against a Slack on loopback, by signed HTTP and by Socket Mode."""

import json
import threading
import time
from contextlib import closing
from urllib.parse import urlencode

import pytest
import requests
from slack_sdk.signature import SignatureVerifier

from callisto_dagster.chat.ask import ask
from callisto_dagster.chat.slack import connect
from callisto_dagster.render.blocks.document import Bullets, Grid, Paragraph, Strong
from callisto_dagster.render.formats.slack import slack_message
from callisto_dagster_tests.doubles.slack import APP_TOKEN, BOT_TOKEN, running_slack, within_limits
from callisto_dagster_tests.server.running import serving

SECRET = "signing-secret"
QUESTION = "what breaks if I drop stg_orders.amount?"
WAIT = 60


@pytest.fixture
def slack(monkeypatch):
    with running_slack() as double:
        monkeypatch.setenv("SLACK_API_URL", f"{double.url}/api/")
        monkeypatch.setenv("SLACK_BOT_TOKEN", BOT_TOKEN)
        monkeypatch.setenv("SLACK_APP_TOKEN", APP_TOKEN)
        yield double


@pytest.fixture
def send(slack, demo, monkeypatch):
    monkeypatch.setenv("SLACK_SIGNING_SECRET", SECRET)

    def signed(body, secret=SECRET, age=0):
        body, at = body if isinstance(body, str) else json.dumps(body), str(int(time.time()) - age)
        signature = SignatureVerifier(secret).generate_signature(timestamp=at, body=body)
        headers = {"x-slack-request-timestamp": at, "x-slack-signature": signature}
        return requests.post(f"{url}/webhooks/slack", body.encode(), headers=headers, timeout=WAIT)

    with serving(demo) as url:
        yield signed


def mention(text, ts="1.0", **more):
    event = {"type": "app_mention", "user": "U1", "channel": "C1", "ts": ts, "text": f"<@UBOT> {text}"}
    return {"type": "event_callback", "team_id": "T1", "event_id": f"Ev{ts}", "event": event | more}


def command(slack, text):
    place = {"team_id": "T1", "channel_id": "C1", "user_id": "U1"}
    return place | {"command": "/callisto", "text": text, "response_url": f"{slack.url}/respond/1"}


def assert_same_facts(message, answer):
    """Every word and cell of the command line's answer is in the message, and its table is Slack's table."""
    grid = next(block for block in answer["blocks"] if block["type"] == "grid")
    (table,) = (block for block in message["blocks"] if block["type"] == "table")
    cells = [["".join(span["text"] for span in cell) or "–" for cell in row] for row in grid["rows"]]
    assert [[cell["text"] for cell in row] for row in table["rows"]] == [grid["headers"], *cells]
    written = json.dumps(message["blocks"], ensure_ascii=False)
    assert all(span["text"] in written for block in answer["blocks"] for span in block.get("words", ()))


def test_a_mention_is_answered_once_in_its_thread(slack, send, callisto, in_demo):
    assert [send(mention(QUESTION)).status_code for _ in range(3)] == [200] * 3
    message = slack.messages.get(timeout=WAIT)
    assert (message["channel"], message["thread_ts"]) == ("C1", "1.0")
    assert_same_facts(message, callisto("ask", QUESTION, "--format", "json").json)
    send(mention("who owns it?", "2.0", thread_ts="1.0"))
    follow_up = slack.messages.get(timeout=WAIT)
    assert (
        follow_up["thread_ts"] == "1.0" and "`analytics.staging.stg_orders`: analytics" in follow_up["text"]
    )
    assert slack.messages.empty()


def test_a_follow_up_that_comes_before_the_answer_builds_on_its_question(slack, send, monkeypatch):
    send(mention("who owns stg_orders"))
    slack.messages.get(timeout=WAIT)
    began, go_on = threading.Event(), threading.Event()

    def slow_to_answer(context, question, history):
        if "fx_rates" in question:
            began.set()
            go_on.wait(WAIT)
        return ask(context, question, history)

    monkeypatch.setattr("callisto_dagster.chat.slack.ask", slow_to_answer)
    send(mention("what depends on fx_rates", "2.0", thread_ts="1.0"))
    assert began.wait(WAIT)
    send(mention("who owns it?", "3.0", thread_ts="1.0"))
    early = slack.messages.get(timeout=WAIT)
    go_on.set()
    assert early["text"].startswith("I took that as: who owns `raw.fx_rates`.")
    assert "what depends on `raw.fx_rates`" in slack.messages.get(timeout=WAIT)["text"]


def test_a_slash_command_is_answered(slack, send, callisto, in_demo):
    assert send(urlencode(command(slack, "what does PR #42 do?"))).status_code == 200
    message = slack.messages.get(timeout=WAIT)
    assert message["path"] == "/respond/1" and "4.8 GB" in json.dumps(message["blocks"])
    assert_same_facts(message, callisto("ask", "what does PR #42 do?", "--format", "json").json)


def test_only_people_and_fresh_signed_requests_are_answered(slack, send):
    assert send(mention(QUESTION), secret="another").status_code == 401
    assert send(mention(QUESTION), age=600).status_code == 401
    assert send("{not json").status_code == 400
    assert send({"type": "url_verification", "challenge": "abc"}).json() == {"challenge": "abc"}
    send(mention(QUESTION, "3.0", bot_id="B2"))
    send(mention(QUESTION, "4.0", type="message", channel_type="channel"))
    send(mention("who owns fx_rates", "5.0", type="message", channel_type="im"))
    assert slack.messages.get(timeout=WAIT)["thread_ts"] == "5.0" and slack.messages.empty()


def test_refused_blocks_fall_back_to_text(slack, send):
    slack.takes_blocks = False
    send(mention(QUESTION))
    assert "`mart.revenue_daily" in slack.messages.get(timeout=WAIT)["text"]


def test_socket_mode(slack, demo, callisto, in_demo):
    said = []
    with closing(connect(demo, said.append)):
        socket = slack.sockets.get(timeout=WAIT)
        for kind, payload in (
            ("events_api", mention(QUESTION)),
            ("slash_commands", command(slack, QUESTION)),
        ):
            socket.send(json.dumps({"type": kind, "envelope_id": kind, "payload": payload}))
            assert slack.acks.get(timeout=WAIT)["envelope_id"] == kind
            assert_same_facts(
                slack.messages.get(timeout=WAIT), callisto("ask", QUESTION, "--format", "json").json
            )
    assert said == ["Answering as @callisto in Acme."]


@pytest.mark.parametrize(
    ("token", "cause"), [("", "SLACK_APP_TOKEN is not set"), ("xapp-old", "invalid_auth")]
)
def test_a_bad_token_is_named(slack, callisto, monkeypatch, token, cause):
    monkeypatch.setenv("SLACK_APP_TOKEN", token)
    finished = callisto("slack")
    assert finished.status == 2 and cause in finished.err


def test_with_no_secret_the_route_is_off(workspace):
    with serving(workspace) as url:
        assert requests.post(f"{url}/webhooks/slack", json={}, timeout=WAIT).status_code == 403


@pytest.mark.parametrize("name", ["<!channel> <https://example.com|x> &", "&" * 5000, "x"])
def test_any_answer_fits_and_names_stay_text(name):
    grid = Grid(["Name", "Owner"], [[[f"`{name}`"], [name]]] * 500)
    message = slack_message([Paragraph([Strong(name)]), grid, *[Bullets([[name]])] * 80])
    assert within_limits(message) and "<" not in json.dumps(message)
    assert "does not fit" in message["blocks"][-1]["elements"][0]["text"]
