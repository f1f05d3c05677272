"""Folders as they really are: with other people's files, dead links, and parts that may not be read."""

import gzip
import json
import os
import random
from pathlib import Path

import pytest

from callisto_dagster.defs.checks import no_rejects
from callisto_dagster.model.tables.avro import AVRO_DATASETS
from callisto_dagster.model.tables.events import EVENT_FILES, RAW_EVENTS, RAW_REJECTS, EventFileRow, RejectRow
from callisto_dagster.model.tables.snowflake import COLUMNS
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.steps import avro, events, snowflake
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.sources.events import accept
from callisto_dagster_tests.events import event, write_lines
from callisto_dagster_tests.sources.test_event_layouts import KINDS, RUN_IDS, write

CUSTOMERS = [{"name": f"Ann Lee {n}", "job": "teacher", "dataset": {"id": n}} for n in range(40)]
CSV = "name,job,\n" + "".join(f"{n},Ann Lee {n},\n" for n in range(40))
OTHER_FILES = {
    "customers": CSV.encode(),
    "customers.csv.gz": gzip.compress(CSV.encode()),
    "customers.json": json.dumps(CUSTOMERS, indent=2).encode(),
    "customers.jsonl": "".join(json.dumps(one) + "\n" for one in CUSTOMERS).encode(),
    "app.log.1": b"[INFO] {Ann Lee} signed in\n" * 40,
    "archive": b"PK\x03\x04Ann Lee" + random.Random(1).randbytes(5_000),
}


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "callisto.toml").write_text('[events]\npaths = ["events"]\n[[avro]]\npath = "lake"')
    write_lines(tmp_path / "events/good.jsonl", [event(run="good")])
    return open_workspace()


@pytest.fixture
def forbid(monkeypatch):
    """Makes the folders called `private` unreadable, which a file mode would not do for root."""
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("private"):
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    return lambda: monkeypatch.setattr(os, "scandir", refusing)


def run_ids(workspace):
    return sorted(workspace.store.frame(RAW_EVENTS)["run_id"])


def test_a_file_that_holds_no_events_is_refused_once_and_not_stored(workspace):
    for name, content in OTHER_FILES.items():
        Path("events", name).write_bytes(content)
    for added in (b"41,Ann Lee,\n", b""):
        run_step(workspace, events.STEP)
        rejects = workspace.store.rows(RAW_REJECTS)
        assert sorted(Path(row.origin).name for row in rejects) == sorted(OTHER_FILES)
        assert all("holds no OpenLineage event" in row.reason for row in rejects)
        assert "Ann Lee" not in repr(rejects)
        Path("events/customers").write_bytes(CSV.encode() + added)
    assert run_ids(workspace) == ["good"]

    for name in OTHER_FILES:
        Path("events", name).unlink()
    run_step(workspace, events.STEP)
    assert workspace.store.count(RAW_REJECTS) == 0


def test_other_lines_among_events_are_listed_without_their_content(workspace, monkeypatch):
    monkeypatch.setattr(accept, "MAX_OTHER_ITEMS", 3)
    Path("events/mixed.jsonl").write_text(CSV + json.dumps(event(run="last")))
    run_step(workspace, events.STEP)
    rejects = sorted(workspace.store.rows(RAW_REJECTS), key=lambda row: row.line)
    assert [(row.line, row.content) for row in rejects] == [(1, ""), (2, ""), (3, ""), (4, "")]
    assert "38 more items" in rejects[-1].reason
    assert run_ids(workspace) == ["good", "last"]


def test_what_an_earlier_release_set_aside_is_tried_again(workspace, tmp_path):
    by_hand = tmp_path / "by-hand.json"
    by_hand.write_text(json.dumps(event(run="by hand"))[:-1] + "\n}")
    status, long = by_hand.stat(), json.dumps(event(run="long", n=0)).replace(": 0", ": " + "9" * 5_000)
    stamp = f"{status.st_size} bytes at {status.st_mtime_ns}"
    workspace.store.add(EVENT_FILES, [EventFileRow(str(by_hand), stamp), EventFileRow("/gone/customers", "")])
    kept = [("/gone/customers", line) for line in CSV.splitlines()] + [
        (str(by_hand), "}"),
        ("callisto serve", long),
    ]
    rejects = [
        RejectRow(str(n), origin, n, "not valid JSON", text) for n, (origin, text) in enumerate(kept, 1)
    ]
    workspace.store.add(RAW_REJECTS, rejects)
    run_step(workspace, events.STEP)
    assert run_ids(workspace) == ["by hand", "good", "long"]
    assert [(row.origin, row.content) for row in workspace.store.rows(RAW_REJECTS)] == [
        ("/gone/customers", "")
    ]


def test_cut_files_fail_a_check_until_they_are_whole(workspace):
    def failing():
        run_step(workspace, events.STEP)
        workspace.store.publish(events.STEP.writes, "")
        return sorted(Path(found.partition(":")[0]).name for found in no_rejects(workspace))

    chance, files = random.Random(3), {}
    for kind in KINDS:
        data, spans = write(kind, chance)
        files[kind] = data, chance.randrange(spans[2][0] + 1, spans[2][1])
        files[f"{kind}.gz"] = (packed := gzip.compress(data)), chance.randrange(2, len(packed) // 3)
    for name, (data, cut) in files.items():
        Path("events", name).write_bytes(data[:cut])
    assert (failing(), run_ids(workspace)) == (sorted(files), ["good", *RUN_IDS[:2]])
    for name, (data, _) in files.items():
        Path("events", name).write_bytes(data)
    assert (failing(), run_ids(workspace)) == ([], ["good", *RUN_IDS])


def test_an_entry_that_cannot_be_read_costs_only_itself(workspace, forbid, callisto):
    write_lines(Path("events/private/a.jsonl"), [event(run="private")])
    write_lines(Path("events/z", os.fsdecode(b"caf\xe9.jsonl")), [event(run="latin")])
    write_lines(Path("events/table/_delta_log/00000000000000000000.json"), ["damaged"])
    for name, target in {"dead.jsonl": "nowhere", "loop": "loop", "dead.txt": "nowhere", "up": ".."}.items():
        Path("events", name).symlink_to(target)
    os.mkfifo("events/pipe")
    forbid()
    outcome = run_step(workspace, events.STEP)
    named = sorted(Path(problem.partition(":")[0]).name for problem in outcome.problems)
    assert (named, run_ids(workspace)) == (["dead.jsonl", "loop", "private", "table"], ["good", "latin"])
    assert ["up: a link to a folder" in note for note in outcome.notes] == [True]
    finished = callisto("ingest", "events")
    assert (finished.status, "Mend or remove the link" in finished.err) == (2, True)


def test_an_avro_entry_that_cannot_be_read_keeps_its_dataset_and_blocks_no_other(workspace, forbid):
    def put(folder):
        schema = {"type": "record", "name": folder, "fields": [{"name": "id", "type": "long"}]}
        return write_lines(Path("lake", folder, f"{folder}.avsc"), [schema])

    put("private"), put("orders")
    linked = put("linked")
    assert run_step(workspace, avro.STEP).facts["datasets"] == 3
    put("new")
    linked.unlink()
    linked.symlink_to("nowhere")
    Path("lake/orders/loop.avro").symlink_to("loop.avro")
    forbid()
    problems = run_step(workspace, avro.STEP).problems
    assert sorted(Path(one.partition(":")[0]).name for one in problems) == [
        "linked.avsc",
        "loop.avro",
        "private",
    ]
    assert workspace.store.count(AVRO_DATASETS) == 4


@pytest.mark.parametrize("out_of_reach", ["private", "columns.csv"])
def test_an_export_that_cannot_be_read_is_named_and_keeps_its_rows(forbid, out_of_reach):
    def put(file, table):
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        header = "TABLE_CATALOG,TABLE_SCHEMA,TABLE_NAME,COLUMN_NAME,ORDINAL_POSITION,DATA_TYPE"
        Path(file).write_text(f"{header}\nDB,S,{table},ID,1,TEXT\n")

    Path("callisto.toml").write_text('[[snowflake]]\naccount = "acme-prod"\nexports = "exports"')
    workspace = open_workspace()
    put("exports/private/columns.csv", "A")
    run_step(workspace, snowflake.STEP)
    put("exports/public/columns.csv", "B")
    if out_of_reach == "private":
        forbid()
    else:
        Path("exports/private/columns.csv").unlink()
        Path("exports/private/columns.csv").symlink_to("nowhere")
    problems = run_step(workspace, snowflake.STEP).problems
    assert [f"{out_of_reach}: cannot be read" in problem for problem in problems] == [True]
    assert sorted(workspace.store.frame(COLUMNS)["name"].str.to_lowercase()) == ["db.s.a", "db.s.b"]
