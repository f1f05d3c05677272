"""One pull request's life, through Dagster and the real clients."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from callisto_dagster.sample import jobs
from callisto_dagster.sample.events import write_events
from callisto_dagster.sample.exports import write_exports
from callisto_dagster.sample.folder import write_sample
from callisto_dagster.sample.history import RENAME_COLUMN, write_repository
from callisto_dagster.sample.runs import SampleRun, all_runs
from callisto_dagster_tests.defs.reviewing import Daemon, shown
from callisto_dagster_tests.doubles.git import Git

pytest_plugins = ["callisto_dagster_tests.doubles.github"]

SAMPLE_REPOSITORY = Path(jobs.__file__).with_name("files") / "repo"
BUCKETS = '[events]\npaths = ["s3://acme-lineage"]\n[[avro]]\npath = "s3://acme-lake"\n'
FOLDERS = '[events]\npaths = ["events"]\n[[snowflake]]\naccount = "acme-prod"\nexports = "snowflake"\n'


def test_three_live_sources_and_a_sensor_tick_give_one_comment(github, s3, snowflake, tmp_path):
    sample = tmp_path / "sample"
    write_sample(sample)
    for bucket, folder in (("acme-lineage", sample / "events"), ("acme-lake", sample / "lake")):
        for file in filter(Path.is_file, folder.rglob("*")):
            s3.put(f"s3://{bucket}/{file.relative_to(folder).as_posix()}", file.read_bytes())
    snowflake.load(sample / "snowflake", timedelta())
    github.git, github.next_number = Git(sample / "repo"), RENAME_COLUMN.pull_request
    Path("callisto.toml").write_text(BUCKETS + s3.config + snowflake.config + github.config())
    daemon = Daemon()
    daemon.refresh()
    assert snowflake.logins[0]["AUTHENTICATOR"] == "SNOWFLAKE_JWT"
    assert any(path.endswith(".avro") and part for _, path, part in s3.requests)

    assert daemon.tick() == []
    number = github.propose(RENAME_COLUMN.name)
    (run,) = daemon.tick()
    (comment,) = github.comments
    headline = "1 model fails, 3 downstream columns affected; `orders_ingest` scans 4x the bytes"
    assert f"### Callisto: {headline}\n" in comment["body"]
    assert "| May break | `finance_weekly.net_revenue` (dashboard" in comment["body"]
    assert "| Bytes scanned | 1.2 GB | 4.8 GB | 4x |" in comment["body"]
    assert headline in shown(run)["report"]
    assert daemon.tick() == []

    reader = "sql/revenue_daily.sql"
    head = github.push(
        number, {reader: github.git("show", f"main:{reader}").replace("amount", "order_amount")}
    )
    assert [shown(run)["verdict"] for run in daemon.tick()] == ["changes"]
    assert "Already fixed in this change" in comment["body"]
    assert f"Commit {head[:7]}" in comment["body"]
    assert github.writes == [f"POST issues/{number}/comments", f"PATCH issues/comments/{comment['id']}"]


def test_one_comment_goes_from_baseline_to_ci_to_production(github, tmp_path):
    end = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(days=2)
    commits = write_repository(shutil.copytree(SAMPLE_REPOSITORY, tmp_path / "repo"), end)
    github.git, github.clock = Git(tmp_path / "repo"), end - timedelta(hours=2)
    github.next_number = RENAME_COLUMN.pull_request
    Path("callisto.toml").write_text(FOLDERS + github.config())
    daemon = Daemon()

    def after(runs):
        """The comment once these are the runs that have been reported."""
        for folder in ("events", "snowflake"):
            shutil.rmtree(folder, ignore_errors=True)
        write_events(Path("events"), runs)
        write_exports(Path("snowflake"), runs, max(run.end for run in runs))
        daemon.refresh()
        assert [run.success for run in daemon.tick()] == [True]
        assert daemon.tick() == []
        (comment,) = github.comments
        return comment["body"]

    assert daemon.tick() == []
    number = github.propose(RENAME_COLUMN.name)
    runs = all_runs(commits, end)
    baseline = after([run for run in runs if not run.pull_request])
    assert "| `orders_ingest` | v7, production (14 runs) |\n" in baseline
    assert "4x" not in baseline

    in_ci = after(runs)
    assert "`orders_ingest` scans 4x the bytes" in in_ci
    assert "| v7, production (14 runs) | v8, this pull request (3 runs) | Change |" in in_ci

    github.clock = end
    squashed = replace(commits[RENAME_COLUMN.name][-1], sha=github.merge(number, "squash"))
    daemon.tick()
    cost = replace(jobs.ORDERS_INGEST_PROPOSED, bytes_scanned=6_000 * jobs.MB)
    deployed = [
        SampleRun(jobs.ORDERS_INGEST, end + timedelta(hours=3 + 6 * n), cost, squashed) for n in range(4)
    ]
    in_production = after(runs + deployed)
    assert "`orders_ingest` scans 5x the bytes" in in_production
    assert "| v7, production (14 runs) | v8, production (4 runs) | Change |" in in_production
    assert "### Callisto: 1 model fails" in in_production
    assert [write.split()[0] for write in github.writes].count("POST") == 1
