"""The 48 pull requests of `shop/`, whose effect is known from running them."""

import json
import re
from functools import cache
from pathlib import Path

import pytest

from callisto_dagster.services.ingest.files import ingest
from callisto_dagster.services.review.impact import Proposal, review, what_if
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.doubles.git import Git
from callisto_dagster_tests.impact.scoring import Files, Outcome, Score

SHOP = Path(__file__).parent / "shop"
SCENARIOS = sorted(path.name for path in (SHOP / "scenarios").iterdir())
SCHEMAS = json.loads((SHOP / "schemas.json").read_text())
COLUMNS = {name.rpartition(".")[2]: list(columns) for name, columns in SCHEMAS["models"].items()}


def models_in(folder):
    return {f"models/{path.name}": path.read_text() for path in folder.glob("*.sql")}


BASE = models_in(SHOP / "base" / "models")


@cache
def truth_of(scenario):
    return json.loads((SHOP / "scenarios" / scenario / "truth.json").read_text())


def edits_of(scenario):
    deleted = {f"models/{Path(name).name}": None for name in truth_of(scenario)["deleted_files"]}
    return models_in(SHOP / "scenarios" / scenario) | deleted


def outcome_of(scenario):
    outcome = Outcome()
    for full_name, model in truth_of(scenario)["models"].items():
        name = full_name.rpartition(".")[2]
        if model["status"] == "fails":
            outcome.failing.add(name)
        listed = [column for column, effect in model.get("columns", {}).items() if effect != "added"]
        outcome.affected |= {
            (name, c) for c in (listed if model["status"] == "built" else COLUMNS.get(name, ()))
        }
    return outcome


def as_bare_selects(files):
    return {
        path: text and re.sub(r"create or replace table \S+ as", "", text) for path, text in files.items()
    }


def scored(workspace, written=dict, dialect=None):
    score = Score()
    for scenario in SCENARIOS:
        base, head = Files(written(BASE)), Files(written(BASE | edits_of(scenario)))
        truth = outcome_of(scenario)
        report = review(workspace, Proposal(base=base, head=head, dialect=dialect))
        score.add(scenario, truth, report, COLUMNS, must_be_safe=not (truth.affected or truth.failing))
    print(score)
    return score


@pytest.fixture(scope="module")
def shop_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("shop")
    ingest(open_workspace(home=home), [SHOP / "events.jsonl"])
    return home


@pytest.fixture
def shop(shop_home, monkeypatch):
    monkeypatch.setenv("CALLISTO_HOME", str(shop_home))
    return open_workspace()


def test_with_events_nothing_is_missed_and_no_alarm_is_false(shop):
    score = scored(shop)
    assert score.mistakes == []
    assert score.precision >= 0.85


@pytest.mark.parametrize("written", [dict, as_bare_selects])
def test_an_empty_store_does_as_well(workspace, written):
    score = scored(workspace, written, "duckdb")
    assert score.mistakes == []
    assert score.precision >= 0.85


def test_models_outside_the_repository_are_judged_from_the_catalog(shop):
    score = Score()
    for scenario in SCENARIOS:
        edits, truth = edits_of(scenario), outcome_of(scenario)
        base = Files({path: BASE.get(path) for path in edits})
        report = review(shop, Proposal(base=base, head=Files(edits), dialect="duckdb"))
        score.add(scenario, truth, report, COLUMNS, must_be_safe=not (truth.affected or truth.failing))
    assert score.mistakes == []
    assert score.precision >= 0.85


@pytest.fixture
def impact(shop, callisto, tmp_path):
    """Runs the command on a bare repository that holds one scenario."""

    def run(scenario, *options):
        git = Git(tmp_path / "shop.git")
        git.commit("main", BASE)
        git.commit(scenario, edits_of(scenario), start="main")
        return callisto("impact", "--repo", git.folder, "--base", "main", "--head", scenario, *options)

    return run


def test_the_command_finds_the_model_that_a_rename_breaks(impact):
    finished = impact("rename-used-column", "--format", "json", "--fail-on", "breaks,unknown")
    report = finished.json
    assert (finished.status, report["verdict"], report["unanalysed"]) == (1, "breaks", [])
    failing = report["impacts"][0]
    assert failing["dataset"] == {
        "namespace": "duckdb://warehouse",
        "name": "analytics.intermediate.int_order_lines",
    }
    assert (failing["effect"], failing["column"], failing["evidence"]) == ("fails", None, "parsed")
    assert failing["file"] == "models/int_order_lines.sql"
    assert [edit["kind"] for edit in report["edits"]] == ["renamed"]


def test_the_command_calls_a_reformatting_safe(impact):
    finished = impact("refactor-format-and-comments", "--format", "json", "--fail-on", "changes")
    assert (finished.status, finished.json["verdict"], finished.json["impacts"]) == (0, "safe", [])


@pytest.mark.parametrize("output", ["text", "markdown"])
def test_the_command_prints_the_failure_in_each_format(impact, output):
    finished = impact("rename-used-column", "--format", output)
    assert finished.status == 0
    assert "int_order_lines.sql" in finished.out


def named(report, effect):
    return {(i.dataset.name.rpartition(".")[2], i.column) for i in report.impacts if i.effect == effect}


def test_what_if_a_column_is_dropped(shop):
    report = what_if(shop, "drop", "REVENUE_DAILY", "Margin")
    assert named(report, "fails") == {("finance_weekly", None), ("finance_weekly", "margin")}
    assert named(report, "removed") == {("revenue_daily", "margin")}


def test_what_if_a_column_is_renamed(shop):
    report = what_if(shop, "rename", "stg_orders", "note", "Remark")
    assert report.verdict == "changes"
    assert [edit.words for edit in report.edits] == ["`stg_orders.note` is renamed to `remark`."]
    assert ("fct_orders", "remark") in named(report, "added")


def test_what_if_a_column_is_retyped(shop):
    report = what_if(shop, "retype", "cash_daily", "entry_date", "varchar")
    assert ("finance_weekly", None) in named(report, "fails")


def test_what_if_a_table_is_dropped(shop):
    report = what_if(shop, "drop", "raw.refunds")
    assert named(report, "fails") == {("stg_refunds", None)}
    assert ("cash_daily", None) in named(report, "blocked")
