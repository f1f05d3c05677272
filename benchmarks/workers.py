"""A first build as a Dagster job, by wall time: with one worker, and with two.

python benchmarks/workers.py [--models 1000] [--days 300] [--against worker|process] [--keep FOLDER]

It needs two idle cores. Each run is of `dagster job execute`, and their tables are compared.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl
from estate import build_models, write_events
from measure import Cost, measure, show, show_header

from callisto_dagster.services.derive.refresh import snapshot_tables
from callisto_dagster.store.store import Store

DAGSTER = Path(sys.executable).with_name("dagster")
# These say when and in what portions rows arrived.
_ARRIVAL = ("batch", "received_at")
_RUN_CONFIG = "loggers: {console: {config: {log_level: ERROR}}}\n"
_WORKERS = "execution: {{config: {{max_concurrent: {}}}}}"
# Each baseline's `[dagster]` settings and run config.
_BASELINES = {
    "worker": ('executor = "multiprocess"\nshards = 1', _WORKERS.format(1)),
    "process": ('executor = "in_process"', ""),
}


def build(folder: Path, name: str, settings: str, run_config: str) -> Cost:
    home, instance = folder / name, folder / f"{name}-dagster"
    for old in (home, instance):
        shutil.rmtree(old, ignore_errors=True)
    instance.mkdir()
    (instance / "dagster.yaml").write_text("telemetry: {enabled: false}\n")
    (instance / "run.yaml").write_text(_RUN_CONFIG + run_config)
    (config := folder / f"{name}.toml").write_text(f'[events]\npaths = ["events"]\n[dagster]\n{settings}\n')
    job = ("-m", "callisto_dagster.definitions", "-j", "refresh", "--config", instance / "run.yaml")
    variables = (f"CALLISTO_CONFIG={config}", f"DAGSTER_HOME={instance}")
    return measure("env", *variables, DAGSTER, "job", "execute", *job, home=home)


def table_hashes(home: Path) -> dict[str, int]:
    """For each table, a hash of its rows that is blind to their order."""
    snapshot, hashes = Store(home).snapshot(), {}
    for table in snapshot_tables():
        rows = snapshot.scan(table).drop(_ARRIVAL, strict=False)
        hashes[table.name] = rows.select(pl.struct(pl.all()).hash().sum()).collect().item()
    return hashes


def run(folder: Path, count: int, days: int, against: str) -> None:
    if not (folder / "events").exists():
        write_events(folder / "events", build_models(count), range(days))
    two = build(folder, "two", 'executor = "multiprocess"', _WORKERS.format(2))
    one = build(folder, "one", *_BASELINES[against])
    found, expected = table_hashes(folder / "two"), table_hashes(folder / "one")
    differing = ", ".join(table for table in expected if found[table] != expected[table])
    ratio = two.wall_seconds / one.wall_seconds
    work = f"Two workers against one {against}. Tables that differ: {differing or 'none'}"
    show_header()
    # Workers are children of a fork server, so only the wall time covers them.
    times = [f"{cost.wall_seconds:.0f} s wall" for cost in (two, one)]
    show(work, times[0], times[1], ratio, "at most 0.7x", ratio <= 0.7 and not differing)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=1000, help="a multiple of 100")
    parser.add_argument("--days", type=int, default=300)
    parser.add_argument("--against", choices=_BASELINES, default="worker")
    parser.add_argument("--keep", type=Path, help="a folder to build in and leave; its events are used again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run((options.keep or Path(scratch)).resolve(), options.models, options.days, options.against)
