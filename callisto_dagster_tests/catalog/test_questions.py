"""The questions about the estate, asked of one with a fault planted in each branch."""

import pytest

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.times import read_time
from callisto_dagster.services.catalog import open_catalog
from callisto_dagster.services.ingest.files import ingest
from callisto_dagster.services.questions.freshness import freshness
from callisto_dagster.services.questions.search import search
from callisto_dagster.services.questions.show import show
from callisto_dagster.services.questions.tagged import tagged
from callisto_dagster.services.questions.unused import unused
from callisto_dagster.services.questions.why import why
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.catalog.estates import at, run, table
from callisto_dagster_tests.events import write_lines

LAST = 19
BRANCHES = ("healthy", "failed", "silent", "stuck", "few_rows", "narrowed", "edited", "tested", "rewritten")


def source_run(branch, day):
    """The job that fills `db.s.<branch>`, which goes wrong on the last day in the way that its name says."""
    fault = branch if day == LAST else None
    if branch in ("silent", "stuck") and day > LAST - 2:
        return []
    output = table(f"db.s.{branch}", "id" if fault == "narrowed" else "id amount")
    partition = {"dimensions": {"day": day - 1 if fault == "rewritten" else day}}
    output["outputFacets"] = {
        "outputStatistics": {"rowCount": 12 if fault == "few_rows" else 1000 + 20 * day + day % 3 * 15},
        "subset": {"outputCondition": {"type": "partition", "partitions": [partition]}},
    }
    sql = f"select 1 as id, {3 if fault == 'edited' else 2} as amount" if branch == "edited" else None
    state = "FAIL" if fault == "failed" else None if (branch, day) == ("stuck", LAST - 2) else "COMPLETE"
    error = {"errorMessage": {"message": "out of memory"}} if state == "FAIL" else None
    return run(f"load_{branch}", [], [output], sql, day, state, error)


def history():
    pii = {"tags": [{"key": "pii", "value": "true", "field": "email"}]}
    people = table(
        "db.s.people", "id email country notes", tags=pii, documentation={"description": "Our buyers"}
    )
    for day in range(LAST + 1):
        for branch in BRANCHES:
            yield source_run(branch, day)
            state = "FAIL" if (branch, day) == ("failed", LAST) else "COMPLETE"
            yield run(
                f"build_{branch}", [f"db.s.{branch}"], [f"db.m.after_{branch}"], day=day + 0.1, state=state
            )
        result = {"assertion": "not_null", "column": "id", "success": day != LAST}
        yield run(
            "check", [table("db.s.tested", dataQualityAssertions={"assertions": [result]})], day=day + 0.05
        )
        yield run("load_people", [], [people], day=day + 0.02)
        for name, sql in {
            "contacts": "select lower(email) as address, md5(email) as key from db.s.people",
            "keys": "select key, key || address as both from db.m.contacts",
            "counts": "select country, count(distinct email) as n from db.s.people group by 1",
            "joined": "select h.amount from db.s.healthy h join db.s.people using (id) where email > ''",
        }.items():
            yield run(name, [], [f"db.m.{name}"], sql, day + (0.3 if name == "keys" else 0.2))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("questions")
    workspace = open_workspace(home=folder / "home")
    ingest(workspace, [write_lines(folder / "events.jsonl", [one for events in history() for one in events])])
    return workspace


@pytest.fixture
def catalog(built):
    return open_catalog(built)


@pytest.mark.parametrize(
    ("branch", "kind", "words"),
    [
        ("failed", "failed_run", "`load_failed` failed; it last succeeded"),
        ("silent", "stale_source", "has not run for 2 days"),
        ("stuck", "missing_run", "has not ended"),
        ("few_rows", "unusual_rows", "wrote 12 rows"),
        ("narrowed", "schema_change", "lost `amount`"),
        ("edited", "new_version", "from v1 to v2"),
        ("tested", "failed_assertion", "`not_null` failed on `id`"),
        ("rewritten", "unusual_partitions", "the same partitions"),
    ],
)
def test_why_puts_the_planted_fault_first_with_its_run(catalog, branch, kind, words):
    first = why(catalog, f"after_{branch}").suspects[0]
    assert (first.kind, first.dataset.name, first.hops) == (kind, f"db.s.{branch}", 1)
    assert words in first.summary
    assert first.run.run_id


def test_why_tells_a_symptom_from_its_cause(catalog):
    cause, symptom = why(catalog, "after_failed").suspects
    assert cause.error == "out of memory"
    assert "may follow from `db.s.failed`" in symptom.summary


def test_why_finds_nothing_in_steady_growth_or_before_the_fault(built, catalog):
    assert why(catalog, "after_healthy").suspects == []
    earlier = open_catalog(built, read_time(at(LAST - 3 + 0.5), ""))
    assert [why(earlier, f"after_{branch}").suspects for branch in BRANCHES] == [[]] * len(BRANCHES)


def test_freshness_follows_the_input_that_landed_last(catalog):
    answer = freshness(catalog, "joined")
    assert [link.dataset.name for link in answer.chain] == ["db.s.people", "db.m.joined"]
    assert answer.chain[-1].waited_ms == pytest.approx((0.2 - 0.021) * 86_400_000)
    assert (answer.oldest_input.dataset.name, answer.cadence_s, answer.late) == (
        "db.s.healthy",
        86_400,
        False,
    )
    assert freshness(catalog, "s.silent").late


def test_tagged_says_what_is_left_of_the_value(catalog):
    found = {(one.node.name[5:], one.node.column): one.exposure for one in tagged(catalog, "PII").reached}
    assert found == {
        ("contacts", "address"): "transformed",
        ("contacts", "key"): "hashed",
        ("keys", "key"): "hashed",
        ("keys", "both"): "transformed",
        ("counts", "n"): "aggregated",
        ("joined", None): "selects_rows",
    }
    with pytest.raises(InputError, match="Did you mean pii"):
        tagged(catalog, "piii")


def test_unused_lists_what_nothing_reads_with_its_cost_and_how_sure_that_is(catalog):
    answer = unused(catalog, 10)
    tables = {one.dataset.name: one for one in answer.tables}
    assert set(tables) == {
        f"db.m.{name}" for name in ("keys", "counts", "joined", *(f"after_{b}" for b in BRANCHES))
    }
    assert (tables["db.m.keys"].cost.runs, tables["db.m.keys"].cost.credits) == (10, None)
    assert [(one.dataset.name, one.columns) for one in answer.columns] == [("db.s.people", ["notes"])]
    assert [one.certainty for one in answer.sight] == ["low"]


@pytest.mark.parametrize(
    ("text", "name", "column", "matched"),
    [
        ("PEOPLE", "db.s.people", None, "name"),
        ("after healthy", "db.m.after_healthy", None, "name"),
        ("people.email", "db.s.people", "email", "name"),
        ("buyers", "db.s.people", None, "description"),
        ("pii", "db.s.people", "email", "tag"),
        ("contcats", "db.m.contacts", None, "similar"),
    ],
)
def test_search(catalog, text, name, column, matched):
    best = search(catalog, text).matches[0]
    assert (best.name, best.column, best.matched) == (name, column, matched)


def test_show_a_dataset_or_the_job_of_the_same_name(catalog):
    dataset = show(catalog, "contacts").dataset
    assert [one.column for one in dataset.columns] == ["address", "key"]
    assert ([one.name for one in dataset.upstream], len(dataset.runs)) == (["db.s.people"], 10)
    assert "md5(email)" in show(catalog, "contacts", job=True).job.sql[0]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("why after_failed", "Its error: out of memory"),
        ("freshness s.silent", "is late"),
        ("tagged pii", "hashed"),
        ("unused --days 10", "low certainty"),
        ("search (", "Nothing matches"),
        ("show load_people", "every 24 hours"),
    ],
)
def test_each_command_answers_in_words_and_json_and_survives_an_empty_store(
    callisto, built, monkeypatch, command, words
):
    assert callisto(*command.split()).status in (0, 2)
    monkeypatch.setenv("CALLISTO_HOME", built.store.url)
    assert words in callisto(*command.split()).out
    assert callisto(*command.split(), "--format", "json").json
