"""Every registered question has the same parameters and the same answer on every front end."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import anyio
import jsonschema
import msgspec
import pytest
import requests
from mcp import Client

from callisto_dagster.api import Callisto, connect
from callisto_dagster.chat.ask import ask
from callisto_dagster.chat.mcp_server import build_server
from callisto_dagster.chat.reply import as_markdown
from callisto_dagster.cli.main import build_command
from callisto_dagster.model.errors import InputError
from callisto_dagster.render.formats.slack import slack_message
from callisto_dagster.services.questions.question import Question
from callisto_dagster.services.questions.registry import questions, route
from callisto_dagster.services.questions.withholding import for_readers
from callisto_dagster_tests.chat.conftest import context, demo, in_demo  # noqa: F401
from callisto_dagster_tests.chat.test_slack import WAIT, mention, send, slack  # noqa: F401
from callisto_dagster_tests.questions.examples import EXAMPLES, command_arguments, tool_arguments
from callisto_dagster_tests.server.readers import withholding
from callisto_dagster_tests.server.running import serving

# ruff: noqa: F811


@pytest.fixture(scope="module")
def url(demo):
    with serving(demo) as address:
        yield address


@pytest.fixture(scope="module")
def openapi(url):
    return requests.get(f"{url}/openapi.json", timeout=WAIT).json()


def comparable(answer):
    """As JSON, less a report's age, which moves with the clock."""
    found = json.loads(msgspec.json.encode(answer))
    return {key: value for key, value in found.items() if key != "lineage_age_seconds"}


def message(name):
    pairs = (f'{key}="{value}"' for key, value in tool_arguments(name).items())
    return " ".join([questions()[name].tool_name(), *pairs])


def over_mcp(workspace, name):
    async def talk():
        async with Client(build_server(workspace)) as client:
            called = questions()[name].tool_name()
            (tool,) = (tool for tool in (await client.list_tools()).tools if tool.name == called)
            return tool, await client.call_tool(called, tool_arguments(name))

    return anyio.run(talk)


def test_every_question_has_an_example_and_names_of_its_own():
    declared = [kind for kind in Question.__subclasses__() if kind.__module__.startswith("callisto_dagster.")]
    assert sorted(kind.called for kind in declared) == sorted(EXAMPLES) == list(questions())
    assert len({kind.tool_name() for kind in declared}) == len(declared)


@pytest.mark.parametrize("name", questions())
def test_parameters_and_answers_agree(name, demo, context, in_demo, url, openapi, callisto, monkeypatch):
    monkeypatch.chdir(in_demo)
    kind, method, command = questions()[name], getattr(connect(), name), name.replace("_", "-")
    fields, expected = list(kind.__struct_fields__), comparable(method(**EXAMPLES[name]))
    assert list(inspect.signature(method).parameters) == fields

    assert [one.name for one in build_command().commands[command].params][: len(fields)] == fields
    assert comparable(callisto(command, *command_arguments(name), "--format", "json").json) == expected
    text = callisto(command, *command_arguments(name))
    assert text.status == 0 and text.out.strip()

    tool, result = over_mcp(demo, name)
    assert tuple(tool.input_schema["properties"]) == kind.__struct_encode_fields__
    assert comparable(result.structured_content) == expected

    reply = ask(context, message(name))
    assert [comparable(call.result) for call in reply.calls] == [expected]
    assert (
        reply.text.startswith("I took that as: ") and as_markdown(reply.blocks[1:]) == result.content[0].text
    )

    got = requests.get(f"{url}/api/v1/{name}", params=EXAMPLES[name], timeout=WAIT)
    asked = requests.post(f"{url}/api/v1/ask", json={"question": message(name)}, timeout=WAIT).json()
    if kind.local:
        assert (got.status_code, asked["status"]) == (404, "refused")
    else:
        assert (comparable(got.json()), asked["text"]) == (expected, reply.text)
        operation = openapi["paths"][f"/api/v1/{name}"]["get"]
        assert [one["name"] for one in operation.get("parameters", ())] == fields
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(got.json(), schema | {"components": openapi["components"]})


def test_slack_answers_each(slack, send, context):
    for number, name in enumerate(questions(remote=True)):
        send(mention(message(name), f"{number}.0"))
        reply = ask(context, message(name))
        assert reply.status == "answered"
        assert slack.messages.get(timeout=WAIT)["blocks"] == slack_message(reply.blocks)["blocks"], name


def test_every_route_needs_the_token_and_withholds_sql(demo, monkeypatch):
    monkeypatch.setenv("CALLISTO_READ_TOKEN", "reader")
    guarded, changed = withholding(demo), set()
    examples = EXAMPLES | {"what_if": {"action": "retype", "name": "stg_orders.amount", "to": "number(10,2)"}}
    with serving(guarded) as url:
        for name in questions(remote=True):
            address, whole = f"{url}/api/v1/{name}", getattr(Callisto(guarded), name)(**examples[name])
            assert requests.get(address, examples[name], timeout=WAIT).status_code == 401
            got = requests.get(
                address, examples[name], headers={"Authorization": "Bearer reader"}, timeout=WAIT
            )
            assert comparable(got.json()) == comparable(for_readers(guarded.config, whole)), name
            changed |= {name} if comparable(got.json()) != comparable(whole) else set()
    assert {"show", "history", "compare"} <= changed
    assert "what_if" not in changed  # It names types, and no SQL.


@pytest.mark.parametrize(
    ("said", "words"),
    [
        ("trace name=stg_orders as_of=2001-01-01", "was not yet seen"),
        ("why name=stg_orders at=yesterday", "not a date"),
        ("trace name=stg_orders deep=2", "It takes name, column"),
        ("what_if action=burn name=stg_orders", "burn"),
        ("route source=stg_orders", "target"),
    ],
)
def test_a_wrong_call_in_chat_is_explained(context, said, words):
    reply = ask(context, said)
    assert reply.status == "refused" and words in reply.text


def test_an_unknown_action_is_refused(in_demo, url, callisto):
    with pytest.raises(InputError, match="drop, rename, retype"):
        connect().what_if("burn", "stg_orders")
    assert callisto("what-if", "burn", "stg_orders").status == 2
    assert requests.get(f"{url}/api/v1/what_if?action=burn&name=stg_orders", timeout=WAIT).status_code == 400


ASK_EVERYWHERE = """
import json, sys, msgspec, requests
from callisto_dagster.services.questions import registry
registry.__path__.append(sys.argv[1])
from callisto_dagster.api import connect
from callisto_dagster.chat import tools
from callisto_dagster.cli.main import main
from callisto_dagster_tests.server.running import serving
ends = {"source": "stg_orders.amount", "target": "finance_weekly"}
with serving() as url:
    said = {"question": "way source=stg_orders.amount target=finance_weekly"}
    print(requests.post(url + "/api/v1/ask", json=said).json()["status"])
    in_python = json.loads(msgspec.json.encode(connect().way(**ends)))
    print(requests.get(url + "/api/v1/way", ends).json() == in_python)
print(tools.schema(tools.offered(remote=True)["way"])["required"])
main(["way", *ends.values()])
"""


def test_one_new_module_reaches_every_front_end(in_demo, tmp_path):
    (tmp_path / "way.py").write_text(Path(route.__file__).read_text().replace('"route"', '"way"'))
    command = [sys.executable, "-c", ASK_EVERYWHERE, str(tmp_path)]
    ran = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert ran.stdout.splitlines()[:3] == ["answered", "True", "['source', 'target']"], ran.stderr
    assert "staging.stg_orders.amount feeds finance_weekly" in ran.stdout
