"""Callisto on a usual estate and on one ten times its size, each figure beside its baseline.

python benchmarks/scale.py [--models 1000] [--keep FOLDER]
"""

import argparse
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from estate import DAYS, TRACED, build_models, write_events, write_repository
from measure import CALLISTO, Cost, measure, show, show_header

_JSON_LOOP = """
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
    impact: Cost

    @property
    def home(self) -> Path:
        return self.folder / "home"


def compare(work: str, ours: Cost, baseline: Cost, limit: float) -> None:
    ratio = ours.cpu_seconds / baseline.cpu_seconds
    show(work, ours, baseline, ratio, f"at most {limit:g}x", ratio <= limit)


def build(folder: Path, count: int) -> Built:
    models, home = build_models(count), folder / "home"
    write_events(folder / "events", models, range(DAYS))
    write_repository(folder / "repo", models)
    (folder / "callisto.toml").write_text('[events]\npaths = ["events"]\n')
    loop = measure(sys.executable, "-c", _JSON_LOOP, folder / "events")
    ingest = measure(CALLISTO, "ingest", folder / "events", home=home)
    compare(
        f"`ingest`, {count:,} models and {count * DAYS * 2:,} events, against `json.loads`", ingest, loop, 4
    )
    change = ("--repo", folder / "repo", "--base", "main", "--head", "change")
    return Built(folder, ingest, measure(CALLISTO, "impact", *change, home=home, best_of=3))


def refreshes(large: Built, count: int) -> None:
    refresh = (CALLISTO, "refresh", "--config", large.folder / "callisto.toml")
    as_job = ("env", f"CALLISTO_CONFIG={refresh[-1]}", sys.executable, "-c", _DAGSTER_JOB)
    job = measure(*as_job, home=large.folder / "dagster-home")
    compare("The full refresh as a Dagster job, against the CLI", job, large.ingest, 1.5)
    shutil.rmtree(large.folder / "dagster-home")

    write_events(large.folder / "events", build_models(count)[: count // 2], [DAYS])
    compare(
        "Refresh after 1% more events, against the full build",
        measure(*refresh, home=large.home),
        large.ingest,
        0.1,
    )
    before = set(large.home.glob("tables/*/_delta_log/*.json"))
    idle = measure(*refresh, home=large.home)
    commits = len(set(large.home.glob("tables/*/_delta_log/*.json")) - before)
    ratio = idle.cpu_seconds / large.ingest.cpu_seconds
    show(
        f"Refresh with nothing new: {commits} Delta commits",
        idle,
        large.ingest,
        ratio,
        "no commit",
        not commits,
    )


def run(folder: Path, count: int) -> None:
    show_header()
    usual, large = build(folder / "usual", count), build(folder / "large", 10 * count)
    compare("`ingest` at ten times the size, against the usual size", large.ingest, usual.ingest, 12)
    peak = large.ingest.peak_mb
    show("Its peak memory", f"{peak:,.0f} MB", "2,000 MB", peak / 2000, "at most 2 GB", peak <= 2000)
    compare("`impact` at ten times the size, against the usual size", large.impact, usual.impact, 2)
    imports = measure(sys.executable, "-c", "import polars, deltalake", best_of=5)
    trace = measure(CALLISTO, "trace", TRACED[0], "--column", TRACED[1], home=large.home, best_of=3)
    compare(
        "`trace` of one column at the large size, against importing polars and deltalake", trace, imports, 3
    )
    refreshes(large, 10 * count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=1000, help="the usual size, a multiple of 100")
    parser.add_argument("--keep", type=Path, help="a new folder to build in and leave behind, for profiling")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(options.keep or Path(scratch), options.models)
