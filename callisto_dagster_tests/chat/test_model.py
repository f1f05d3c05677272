"""Real pydantic-ai and real provider clients, against a scripted model on loopback."""

import dataclasses
import sys
import time

import pytest
from msgspec.structs import replace

from callisto_dagster.chat.ask import ask
from callisto_dagster.chat.reply import Turn
from callisto_dagster.model.config.interfaces import Ask
from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster.services.questions.registry import questions
from callisto_dagster_tests.doubles.language_model import LanguageModel
from callisto_dagster_tests.doubles.loopback import json_server

DROP = ("what_if", {"action": "drop", "name": "stg_orders", "column": "amount", "to": None})
PLAIN = "what breaks if I drop stg_orders.amount?"


@pytest.fixture
def model(demo):
    scripted = LanguageModel()

    def asked(question, *script, history=(), remote=False, **settings):
        scripted.script = script
        section = Ask(**{"model": "qwen3:8b", "base_url": url} | settings)
        workspace = dataclasses.replace(demo, config=replace(demo.config, ask=section))
        return ask(QueryContext(workspace, remote=remote), question, history)

    with json_server(scripted.answer) as url:
        scripted.ask = asked
        yield scripted


@pytest.mark.parametrize("name", ["qwen3:8b", "anthropic:claude-test"])
def test_it_calls_tools_and_their_output_is_shown(model, context, name):
    summary = "1 model fails: `mart.revenue_daily`."
    reply = model.ask("could the money column go?", ("search", {"text": "amount"}), DROP, summary, model=name)
    assert reply.model == name and summary in reply.text
    assert reply.understood == "what breaks or changes if `stg_orders.amount` is dropped"
    assert reply.understood in reply.blocks[0].words[0] and reply.blocks[2:] == ask(context, PLAIN).blocks[1:]
    assert "mart.revenue_daily" in str(model.requests[-1]["messages"][-1])


def test_a_follow_up_carries_the_conversation(model):
    history = [Turn("what feeds revenue_daily?", "`staging.stg_orders`")]
    reply = model.ask(
        "whose is that?", ("owner", {"name": "stg_orders"}), "It is analytics'.", history=history
    )
    said = [message["content"] for message in model.requests[0]["messages"]][1:]
    assert said == ["what feeds revenue_daily?", "`staging.stg_orders`", "whose is that?"]
    assert reply.calls[0].result.owners == ["analytics"]


@pytest.mark.parametrize(
    "summary",
    [
        "17 models fail.",
        "It scans 1 TB.",
        "It breaks `mart.profit`.",
        "It is owned by marketing.",
        "The marketing team owns it.",
        "It is safe to drop.",
        "Nothing breaks.",
        "| model | effect |\n|---|---|\n| revenue_daily | fine |",
        "See https://example.com",
    ],
)
def test_a_summary_that_the_tools_do_not_bear_out_is_left_out(model, context, summary):
    assert model.ask("could it go?", DROP, summary).blocks[1:] == ask(context, PLAIN).blocks[1:]


def test_a_bad_call_is_explained_to_the_model(model):
    reply = model.ask("x", ("trace", {"name": "stg_ordres"}), ("trace", {"table": "x"}), DROP, "Done.")
    errors = [request["messages"][-1]["content"] for request in model.requests[1:3]]
    assert "Did you mean stg_orders" in errors[0] and "It takes name, column" in errors[1]
    assert [call.tool.called for call in reply.calls] == ["what_if"]


@pytest.mark.parametrize(
    ("script", "settings", "cause"),
    [
        ([500], {}, "status 500"),
        ([DROP, 429], {}, "status 429"),
        ([b"<html>"], {}, "could not be reached or understood"),
        ([b'{"choices": []}'], {}, "could not be reached or understood"),
        ([("drop_table", {})], {}, "could not be reached or understood"),
        (["Go ahead, it has no readers."], {}, "found nothing with Callisto's tools"),
        ([lambda: time.sleep(0.6) or "Late."], {"timeout_seconds": 0.2}, "after 0.2 seconds"),
        ([], {"api_key_env": "CALLISTO_NO_SUCH_KEY"}, "CALLISTO_NO_SUCH_KEY is not set"),
    ],
)
def test_when_it_fails_the_plain_answer_is_given(model, context, script, settings, cause):
    reply = model.ask(PLAIN, *script, **settings)
    assert reply.model is None and reply.blocks[:-1] == ask(context, PLAIN).blocks
    assert cause in reply.blocks[-1].words[0]


def test_a_loop_ends_at_the_cap(model):
    reply = model.ask("who owns stg_orders", ("coverage", {}), max_steps=3)
    assert len(model.requests) == 3 and "after 3 steps" in reply.text
    assert [call.tool.called for call in reply.calls] == ["owner"]


def test_keys_go_only_where_they_are_meant_to(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hosted-secret")
    monkeypatch.setenv("LOCAL_KEY", "local-secret")
    model.ask(PLAIN, 401)
    reply = model.ask(PLAIN, 401, api_key_env="LOCAL_KEY")
    assert [headers["authorization"] for headers in model.headers] == ["Bearer none", "Bearer local-secret"]
    assert "secret" not in reply.text


def test_a_remote_reader_is_not_offered_our_files(model):
    assert model.ask("hm", "Which table do you mean?", remote=True).status == "ambiguous"
    offered = {tool["function"]["name"] for tool in model.requests[0]["tools"]}
    assert "what_if" in offered and "working_tree_impact" not in offered
    assert offered == {kind.tool_name() for kind in questions().values() if not kind.local}


def test_without_the_extra_it_is_named(model, monkeypatch):
    monkeypatch.delitem(sys.modules, "callisto_dagster.chat.llm", raising=False)
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)
    reply = model.ask(PLAIN)
    assert reply.status == "answered" and "`llm` extra" in reply.text and not model.requests
