"""`ingest`, `refresh`, `status` and `runs`, as a user types them."""

import subprocess
import sys

from callisto_dagster_tests.events import dataset, event, write_lines

RUN = [event("START", inputs=[dataset("shop.public.orders")]), event(at="2026-01-05T10:00:38Z")]


def commits(home):
    return sorted(home.glob("tables/*/_delta_log/*.json"))


def test_ingest_then_status_and_runs(callisto, tmp_path, home):
    file = write_lines(tmp_path / "in" / "events.jsonl", [*RUN, {"not": "an event"}])
    finished = callisto("ingest", "in")
    assert (finished.status, f"{file}:3: not an OpenLineage event" in finished.err) == (0, True)
    held = callisto("status", "--format", "json").json
    assert [held[key] for key in ("events", "rejected", "runs", "jobs", "datasets")] == [2, 1, 1, 1, 1]
    (run,) = callisto("runs", "LOAD", "--format", "json").json["runs"]
    assert (run["job"], run["state"], run["duration_ms"]) == (
        {"namespace": "etl", "name": "load"},
        "COMPLETE",
        38000,
    )
    assert "38 s" in callisto("runs").out
    assert "not an OpenLineage event" in callisto("status", "--rejects").out
    assert "Did you mean load?" in callisto("runs", "laod").err

    before = commits(home)
    assert callisto("ingest", "in").status == 0
    assert commits(home) == before


def test_unusable_input_ends_with_2_and_the_next_step(callisto, tmp_path):
    (tmp_path / "notes.json").write_text("hello")
    for path, message in (
        ("absent", "no such file"),
        ("notes.json", "no usable"),
        ("notes.json", "no usable"),
    ):
        finished = callisto("ingest", path)
        assert (finished.status, message in finished.err) == (2, True)


def test_an_empty_store_says_how_to_fill_it(callisto, home):
    assert "callisto ingest" in callisto("status").out
    assert callisto("runs", "--format", "json").json["runs"] == []
    assert not home.exists()


def test_a_failing_source_keeps_its_rows_and_the_others_go_on(callisto, tmp_path, home):
    (tmp_path / "callisto.toml").write_text('[events]\npaths = ["first", "second"]')
    write_lines(tmp_path / "first" / "a.jsonl", RUN[:1])
    assert "second: cannot be read" in callisto("refresh").err
    (tmp_path / "first").rename(tmp_path / "gone")
    write_lines(tmp_path / "second" / "b.jsonl", RUN[1:])
    steps = callisto("refresh", "--format", "json").json["steps"]
    assert "configured" in steps["snowflake"]["skipped"]
    held = callisto("status", "--format", "json").json
    assert (held["events"], len(held["problems"])) == (2, 1)

    before = commits(home)
    callisto("refresh")
    assert commits(home) == before


def test_help_imports_nothing_heavy():
    program = (
        "import sys; from callisto_dagster.cli.main import build_command; build_command();"
        "print(sorted({'dagster', 'polars', 'sqlglot', 'deltalake'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"
