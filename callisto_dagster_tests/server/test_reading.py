import json
import re
from pathlib import Path

import jsonschema
import msgspec
import pytest
import requests

from callisto_dagster.api import connect
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.report import Edit, Report, Unanalysed
from callisto_dagster.server.questions import QUESTIONS
from callisto_dagster.services.questions.withholding import for_readers
from callisto_dagster_tests.questions.examples import EXAMPLES
from callisto_dagster_tests.server.readers import store_report, withholding
from callisto_dagster_tests.server.running import serving

# A route's parameters, and the command line that asks the same.
ASKED = {
    "search": ({"text": "revenue"}, ["revenue"]),
    "show": ({"name": "orders_ingest", "job": True}, ["orders_ingest", "--job"]),
    "trace": ({"name": "stg_orders", "column": "amount"}, ["stg_orders", "-c", "amount"]),
    "compare": ({"job": "orders_ingest"}, ["orders_ingest"]),
    "history": ({"job": "orders_ingest"}, ["orders_ingest"]),
    "regressions": ({}, []),
    "coverage": ({}, []),
    "why": ({"name": "revenue_monthly"}, ["revenue_monthly"]),
    "freshness": ({"name": "revenue_monthly"}, ["revenue_monthly"]),
    "tagged": ({"tag": "pii"}, ["pii"]),
    "unused": ({"days": 7}, ["--days", "7"]),
}
REPORT = Report(
    verdict="unknown",
    files=("a.sql",),
    unanalysed=(Unanalysed(file="a.sql", reason="raised: no secret_rate for DE"),),
    edits=(Edit(dataset=Dataset("db", "a"), kind="redefined", words="`a.net` changes to `gross * ?`."),),
)


def check_schema(url, name, answer):
    document = requests.get(f"{url}/openapi.json").json()
    ok = document["paths"][f"/api/v1/{name}"]["get"]["responses"]["200"]
    jsonschema.validate(
        answer, ok["content"]["application/json"]["schema"] | {"components": document["components"]}
    )


@pytest.fixture(scope="module")
def url(sample):
    with serving(sample) as address:
        yield address


def test_every_question_is_tested_and_documented():
    local = {"working_tree_impact", "working_tree_fix"}
    assert set(QUESTIONS) == EXAMPLES.keys() - local >= {*ASKED, "reports", "report"}
    page = (Path(__file__).parents[2] / "docs/api.md").read_text()
    assert re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE) == list(QUESTIONS)


@pytest.mark.parametrize("name", ASKED)
def test_http_python_and_the_cli_agree_and_fit_the_schema(name, url, sample, callisto, monkeypatch):
    parameters, arguments = ASKED[name]
    config = Path(sample.store.url).parent / "callisto.toml"
    monkeypatch.setenv("CALLISTO_HOME", sample.store.url)
    monkeypatch.setenv("CALLISTO_CONFIG", str(config))
    answer = requests.get(f"{url}/api/v1/{name}", params=parameters, timeout=60).json()
    assert answer == json.loads(msgspec.json.encode(getattr(connect(), name)(**parameters)))
    assert answer == json.loads(callisto(name, *arguments, "--format", "json").out)
    check_schema(url, name, answer)


@pytest.mark.parametrize(
    ("route", "said"),
    [
        ("trace", "`name`: Field required"),
        ("trace?name=stg_order", "Did you mean stg_orders"),
        ("trace?name=stg_orders&depth=0", "`depth`"),
        ("trace?name=stg_orders&as_of=yesterday", "not a date"),
        ("unused?days=99999999", "`days`"),
        ("report?repository=a/b&number=1", "no report on a/b#1"),
    ],
)
def test_bad_input_names_its_cause(url, route, said):
    reply = requests.get(f"{url}/api/v1/{route}", timeout=60)
    assert reply.status_code == 400
    assert said in reply.json()["message"]


def test_an_empty_store_answers_and_the_read_token_guards_it(monkeypatch):
    monkeypatch.setenv("CALLISTO_READ_TOKEN", "reader")
    with serving() as url:
        for name in QUESTIONS:
            assert requests.get(f"{url}/api/v1/{name}").status_code == 401
        for name in ("coverage", "regressions", "unused", "reports", "search?text=a"):
            requests.get(
                f"{url}/api/v1/{name}", headers={"Authorization": "Bearer reader"}
            ).raise_for_status()


def test_the_newest_report_of_each_pull_request_is_listed(workspace):
    store_report(workspace, Report(verdict="safe", files=("a.sql",)), "old", day=1)
    store_report(workspace, REPORT, "new", day=2)
    with serving(workspace) as url:
        listed = requests.get(f"{url}/api/v1/reports").json()
        one = requests.get(f"{url}/api/v1/report?repository=ACME/pipelines&number=7").json()
        check_schema(url, "reports", listed)
        check_schema(url, "report", one)
    assert listed["reports"] == [one["review"]]
    assert (one["review"]["head_commit"], one["report"]["verdict"]) == ("new", "unknown")


def test_withheld_answers_hold_no_sql(url, sample):
    def everything(address):
        asked = (requests.get(f"{address}/api/v1/{n}", params=p, timeout=60) for n, (p, _) in ASKED.items())
        return " ".join(reply.text for reply in asked if reply.ok)

    sql = re.compile(r"\bselect\s|\bwhere \w+ [<>=i]|\bsum\(", re.IGNORECASE)
    assert sql.search(everything(url))
    with serving(withholding(sample)) as guarded:
        withheld = everything(guarded)
    assert not sql.search(withheld)
    assert "revenue_daily" in withheld


def test_a_withheld_report_keeps_names_only(workspace):
    assert for_readers(workspace.config, REPORT) is REPORT
    withheld = for_readers(withholding(workspace).config, REPORT)
    assert withheld.edits[0].words == "`a.net` changes to (withheld)."
    assert "secret_rate" not in withheld.unanalysed[0].reason
