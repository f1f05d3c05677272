"""Callisto on a usual estate and on one ten times its size, each figure beside its baseline.

python benchmarks/scale.py [--models 1000] [--keep FOLDER]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from estate import DAYS, TRACED, build_models, write_events, write_repository
from measure import CALLISTO, Cost, measure, show, show_header

JSON_LOOP = """
import json, pathlib, sys
for file in pathlib.Path(sys.argv[1]).iterdir():
    for line in file.open("rb"):
        json.loads(line)
"""
_DAGSTER_JOB = """
from callisto_dagster.definitions import defs
quiet = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
assert defs.resolve_job_def("refresh").execute_in_process(run_config=quiet).success
"""


@dataclass(frozen=True)
class Built:
    folder: Path
    ingest: Cost

    @property
    def home(self) -> Path:
        return self.folder / "home"


def compare(work: str, ours: Cost, baseline: Cost, limit: float) -> None:
    ratio = ours.cpu_seconds / baseline.cpu_seconds
    show(work, ours, baseline, ratio, f"at most {limit:g}x", ratio <= limit)


def build(folder: Path, count: int) -> Built:
    models, home = build_models(count), folder / "home"
    if not (folder / "repo").exists():
        write_events(folder / "events", models, range(DAYS))
        write_repository(folder / "repo", models)
    (folder / "events" / f"day-{DAYS:03}.jsonl").unlink(missing_ok=True)
    shutil.rmtree(home, ignore_errors=True)
    (folder / "callisto.toml").write_text('[events]\npaths = ["events"]\n')
    loop = measure(sys.executable, "-c", JSON_LOOP, folder / "events")
    ingest = measure(CALLISTO, "ingest", folder / "events", home=home)
    compare(
        f"`ingest`, {count:,} models and {count * DAYS * 2:,} events, against `json.loads`", ingest, loop, 3
    )
    return Built(folder, ingest)


def impact(built: Built) -> Cost:
    change = ("--repo", built.folder / "repo", "--base", "main", "--head", "change")
    return measure(CALLISTO, "impact", *change, home=built.home, best_of=5)


def refreshes(large: Built, count: int) -> None:
    refresh = (CALLISTO, "refresh", "--config", large.folder / "callisto.toml")
    write_events(large.folder / "events", build_models(count)[: count // 2], [DAYS])
    more = measure(*refresh, home=large.home)
    compare("Refresh after 1% more events, against the full build", more, large.ingest, 0.03)

    before = set(large.home.glob("tables/*/_delta_log/*.json"))
    idle = measure(*refresh, home=large.home)
    commits = len(set(large.home.glob("tables/*/_delta_log/*.json")) - before)
    steps = json.loads(output(*refresh, "--format", "json", home=large.home).stdout)["steps"]
    bound = steps["catalog"]["facts"].get("scripts bound", 0)
    work = f"Refresh with nothing new: {commits} Delta commits, {bound} scripts bound"
    ratio = idle.cpu_seconds / large.ingest.cpu_seconds
    show(work, idle, large.ingest, ratio, "no commit, no binding", not (commits or bound))
    (large.folder / "events" / f"day-{DAYS:03}.jsonl").unlink()


def in_dagster(large: Built) -> None:
    home, config = large.folder / "dagster-home", large.folder / "callisto.toml"
    shutil.rmtree(home, ignore_errors=True)
    job = measure("env", f"CALLISTO_CONFIG={config}", sys.executable, "-c", _DAGSTER_JOB, home=home)
    compare("The full refresh as a Dagster job, against the CLI", job, large.ingest, 1.5)


def output(*command: str | Path, home: Path) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"CALLISTO_HOME": str(home)}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


def help_imports(home: Path) -> None:
    lines = output(sys.executable, "-X", "importtime", CALLISTO, "--help", home=home).stderr.splitlines()
    heavy = {line.rpartition("|")[2].strip() for line in lines} & {"dagster", "polars", "sqlglot"}
    show("Of Dagster, polars and sqlglot, `--help` imports", heavy or "none", "", 0, "none", not heavy)


def run(folder: Path, count: int) -> None:
    show_header()
    usual, large = build(folder / "usual", count), build(folder / "large", 10 * count)
    compare("`ingest` at ten times the size, against the usual size", large.ingest, usual.ingest, 12)
    peak = large.ingest.peak_mb
    show("Its peak memory", f"{peak:,.0f} MB", "2,000 MB", peak / 2000, "at most 2 GB", peak <= 2000)
    refreshes(large, 10 * count)
    compare("`impact` at ten times the size, against the usual size", impact(large), impact(usual), 2)
    imports = measure(sys.executable, "-c", "import polars, deltalake", best_of=3)
    trace = measure(CALLISTO, "trace", TRACED[0], "--column", TRACED[1], home=large.home, best_of=3)
    compare(
        "`trace` of one column at the large size, against importing polars and deltalake", trace, imports, 3
    )
    help_imports(large.home)
    in_dagster(large)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=1000, help="the usual size, a multiple of 100")
    parser.add_argument(
        "--keep", type=Path, help="a folder to build in and leave behind; its estates are used again"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(options.keep or Path(scratch), options.models)
