"""The registry's file as people edit it, typos included."""

from pathlib import Path

import pytest

from callisto_dagster.catalog.build.registry import usable_entries
from callisto_dagster.model.tables.catalog import CONSUMERS
from callisto_dagster.model.tables.control import REGISTRY_FILE
from callisto_dagster.model.tables.events import RUNS
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.steps.registry import STEP
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.events import dataset, event, write_lines

FIRST = "consumers:\n  - name: board\n    reads: shop.public.a\n"
GOOD = f"{FIRST}  - name: mailer\n    kind: sync\n"


@pytest.fixture
def configured():
    Path("callisto.toml").write_text('[catalog]\nregistry = "consumers.yml"\n[events]\npaths = ["events"]')
    return open_workspace()


def saved(workspace, text):
    """The problems, and the consumers that are in use, once the file has this text."""
    Path("consumers.yml").unlink(missing_ok=True)
    if text is not None:
        Path("consumers.yml").write_text(text)
    problems = run_step(workspace, STEP).problems
    rows = workspace.store.rows(REGISTRY_FILE)
    return " ".join(problems), [one.name for row in rows for one in usable_entries(row.content).consumers]


def test_a_typo_stops_no_refresh_and_is_listed_until_it_is_mended(configured, callisto):
    for run, text in enumerate((GOOD, GOOD.replace("kind", "knid"), GOOD), 1):
        write_lines(Path(f"events/{run}.jsonl"), [event(run=f"r{run}", outputs=[dataset("shop.public.a")])])
        Path("consumers.yml").write_text(text)
        ended, snapshot = callisto("refresh"), configured.store.snapshot()
        assert (ended.status, snapshot.count(RUNS), snapshot.count(CONSUMERS)) == (0, run, 2)
        for said in (ended.err, str(callisto("status", "--format", "json").json["problems"])):
            assert ("Did you mean kind" in said) == (text != GOOD)


def test_each_kind_of_fault_keeps_the_last_good_version(configured):
    saved(configured, GOOD)
    faults = {
        GOOD.replace("    kind", "\tkind"): "consumers.yml:5: not valid YAML",
        GOOD.replace("sync", "snyc"): "`consumers[1]`",
        GOOD.replace("consumers", "consumer"): "Did you mean consumers",
        "- name: board": "no keys",
        "": "cut short",
        None: "cannot be read",
    }
    for text, cause in faults.items():
        problems, consumers = saved(configured, text)
        assert cause in problems and consumers == ["board", "mailer"], text


def test_with_no_good_version_the_other_entries_are_used(configured):
    problems, consumers = saved(configured, GOOD.replace("sync", "snyc"))
    assert "not a kind of consumer" in problems and consumers == ["board"]


def test_ordinary_edits_are_not_taken_for_cuts(configured):
    edits = [
        GOOD,
        FIRST,
        GOOD,
        FIRST.strip(),
        GOOD,
        GOOD.replace("    kind: sync\n", ""),
        GOOD + "  - name: new",
    ]
    for text in edits:
        problems, consumers = saved(configured, text)
        assert (problems, len(consumers)) == ("", text.count("name")), text
    assert saved(configured, "")[0]
    assert saved(configured, "") == ("", [])


def test_credentials_are_not_stored_and_a_tag_may_be_called_secret(configured):
    saved(
        configured,
        f"{FIRST}    url: https://bi/x?token=hunter2 # password=hunter2\ntags:\n  secret: a.b.c1\n",
    )
    (row,) = configured.store.rows(REGISTRY_FILE)
    assert b"hunter2" not in row.content and usable_entries(row.content).tags == {"secret": "a.b.c1"}
