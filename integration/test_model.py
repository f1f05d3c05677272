"""`ask` with a real model: SmolLM2-135M-Instruct, behind llama.cpp's server on loopback.

It is far too small to be of use. That makes it a good test: it speaks the protocol, and gets things wrong.
"""

import dataclasses
import os
from pathlib import Path

import pytest
import requests
from msgspec.structs import replace

from callisto_dagster.chat.ask import ask
from callisto_dagster.model.config.interfaces import Ask
from callisto_dagster.sample.folder import write_sample
from callisto_dagster.services.derive.refresh import refresh
from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.doubles.loopback import json_server
from callisto_dagster_tests.programs import PATIENCE_SECONDS, free_port, is_listening, program, wait_for

HERE = Path(__file__).parent
WEIGHTS = Path(os.environ.get("INTEGRATION_GGUF", HERE.parent / ".integration" / "model" / "smollm2.gguf"))


@pytest.fixture(scope="module")
def llama(programs):
    port = free_port()
    server = programs.start(
        "llama", program("llama-server"), "--model", WEIGHTS, "--host", "127.0.0.1", "--port", port,
        "--offline", "--no-ui", "--threads", 1, "--parallel", 1, "--ctx-size", 4096, "--predict", 48,
        "--temp", 0, "--chat-template-file", HERE / "model" / "tools.jinja",
    )  # fmt: skip
    url = f"http://127.0.0.1:{port}"
    wait_for("llama.cpp", lambda: is_listening(port) and requests.get(f"{url}/health", timeout=60).ok, server)
    return url


@pytest.fixture(scope="module")
def sample(programs):
    write_sample(folder := programs.folder / "estate-for-the-model")
    refresh(workspace := open_workspace(folder / "callisto.toml", folder / ".callisto"))
    return workspace


@dataclasses.dataclass
class Asked:
    reply: object
    # The same question, with no model.
    plain: object
    # What the model was sent, and what it said, at each step.
    sent: list
    said: list


@pytest.fixture
def asked(llama, sample):
    def converse(question, *, told=None):
        sent, said = [], []

        def record(path, _headers, body):
            """Passes each request on. With `told`, the model gets that in place of its tool's answer."""
            for message in body["messages"]:
                if told and message["role"] == "tool":
                    message["content"] = told
            response = requests.post(llama + path, json=body, timeout=PATIENCE_SECONDS)
            sent.append(body)
            said.extend(choice["message"] for choice in response.json().get("choices", ()))
            return response.status_code, response.content

        with json_server(record) as url:
            settings = Ask(
                model="smollm2", base_url=f"{url}/v1", max_steps=3, timeout_seconds=PATIENCE_SECONDS
            )
            workspace = dataclasses.replace(sample, config=replace(sample.config, ask=settings))
            context = QueryContext(workspace, remote=False)
            reply = ask(context, question)
        return Asked(reply, ask(context, question, use_model=False), sent, said)

    return converse


def test_it_calls_a_tool_and_its_summary_stands_above_the_tools_answer(asked):
    got = asked("what breaks if I drop stg_orders.coupon?")
    (call,) = got.said[0]["tool_calls"]
    answer = got.sent[1]["messages"][-1]
    assert (answer["role"], answer["tool_call_id"]) == ("tool", call["id"]) and "coupon" in answer["content"]
    opening, summary, *rest = got.reply.blocks
    assert got.reply.model == "smollm2" and got.said[-1]["content"] in summary.words[1]
    assert "`stg_orders.coupon` is dropped" in opening.words[0] and rest == got.plain.blocks[1:]


def test_a_summary_that_the_tools_answer_does_not_bear_out_is_left_out(asked):
    got = asked("who owns revenue_daily?", told="**The owner of `revenue_daily`: procurement.**")
    assert "procurement" in got.said[-1]["content"] and "procurement" not in got.reply.text
    assert got.reply.model == "smollm2" and got.reply.blocks[1:] == got.plain.blocks[1:]


def test_when_it_calls_a_tool_that_does_not_exist_the_plain_answer_is_given(asked):
    got = asked("what depends on fx_rates?")
    assert got.reply.model is None and got.reply.blocks[:-1] == got.plain.blocks
    assert "Answered without the model" in got.reply.text


def test_what_it_says_without_a_tool_is_never_shown(asked):
    got = asked("write me a poem")
    assert got.said[0]["content"] and not got.said[0].get("tool_calls")
    assert got.reply.status == "refused" and "found nothing with Callisto's tools" in got.reply.text
