"""What the graph costs: a first build against a later refresh, and a column's trace against an empty one.

    python benchmarks/catalog.py --models 10000 --columns 100

Every figure is CPU time, and each ratio compares two that were measured in this run.
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from callisto_dagster.model.config.events import Events
from callisto_dagster.model.config.root import Config
from callisto_dagster.services.refresh import all_steps, take_snapshot
from callisto_dagster.services.step import run_step
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.store.store import Store

LAYERS = 10


def events(models: int, columns: int, day: int, edited: bool = False) -> Iterator[dict[str, object]]:
    """Layers of models, each of which joins two of the layer before. `edited` changes one in the middle."""
    choose, width = random.Random(0), models // LAYERS
    for layer in range(1, LAYERS + 1):
        for place in range(width):
            inputs = [f"db.l{layer - 1}.t{other}" for other in choose.sample(range(width), 2)]
            items = [f"{'ab'[number % 2]}.c{number}" for number in range(columns)]
            if edited and (layer, place) == (LAYERS // 2, 0):
                items[1] = "a.c1 + b.c2 as c1"
            sql = f"select {', '.join(items)} from {inputs[0]} a join {inputs[1]} b on a.c0 = b.c0"
            yield {
                "eventType": "COMPLETE",
                "eventTime": f"2026-03-{day:02}T{layer:02}:00:00Z",
                "job": {"namespace": "jobs", "name": f"l{layer}_t{place}", "facets": {"sql": {"query": sql}}},
                "run": {"runId": f"{day}-{layer}-{place}"},
                "inputs": [{"namespace": "snowflake://acme", "name": name} for name in inputs],
                "outputs": [{"namespace": "snowflake://acme", "name": f"db.l{layer}.t{place}"}],
            }


def catalog_seconds(workspace: Workspace, file: Path, batch: Iterator[dict[str, object]]) -> float:
    file.write_text("".join(f"{json.dumps(event)}\n" for event in batch))
    seconds = 0.0
    for step in all_steps():
        started = time.process_time()
        outcome = run_step(workspace, step)
        if step.name == "catalog":
            seconds = time.process_time() - started
            print(
                f"{file.stem}: {seconds:.1f} s, {outcome.facts['scripts bound']:,} scripts bound", flush=True
            )
    take_snapshot(workspace)
    return seconds


def trace_seconds(home: Path, *arguments: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [str(Path(sys.executable).with_name("callisto")), "trace", *arguments, "--format", "json"]
    done = subprocess.run(
        command, env=os.environ | {"CALLISTO_HOME": str(home)}, capture_output=True, check=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"trace {' '.join(arguments)}: {seconds:.2f} s, {len(json.loads(done.stdout)['edges']):,} edges")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=2000)
    parser.add_argument("--columns", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="A new folder to build in, which is then left in place.")
    options = parser.parse_args()
    size = (options.models, options.columns)
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        (inbox := folder / "events").mkdir(parents=True)
        home = folder / "store"
        workspace = Workspace(Config(events=Events(paths=(str(inbox),))), Store(home))
        first = catalog_seconds(workspace, inbox / "first.jsonl", events(*size, 1))
        again = catalog_seconds(workspace, inbox / "rerun.jsonl", events(*size, 2))
        edited = catalog_seconds(workspace, inbox / "one-edit.jsonl", events(*size, 3, edited=True))
        print(f"against the first build: rerun {again / first:.2f}, one edit {edited / first:.2f}")
        print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB")
        empty = trace_seconds(home, f"l{LAYERS}.t0")
        column = trace_seconds(home, "l1.t0", "--column", "c3")
        widest = trace_seconds(home, f"l{LAYERS}.t0", "--column", "c3", "--upstream")
        print(
            f"against a trace with no edges: downstream {column / empty:.1f}, upstream {widest / empty:.1f}"
        )


if __name__ == "__main__":
    main()
