"""Feeds odd input to one of our readers for a while, and prints a small case for each distinct crash.

python -m benchmarks.fuzz events|config|sql [CPU_SECONDS] [FIRST_SEED] [FOLDER_OF_MORE_EVENTS]
"""

import json
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

from callisto_dagster.sources.events.files import list_path
from callisto_dagster.sources.events.stream import Bookmark
from callisto_dagster_tests.faults import mutants, readers


def crash_of(read: Callable[[list[Any]], object], cases: list[Any]) -> str | None:
    try:
        read(cases)
    except BaseException as error:  # A panic in polars is no Exception.
        if isinstance(error, KeyboardInterrupt):
            raise
        ours = [
            one for one in traceback.extract_tb(error.__traceback__) if "/callisto_dagster/" in one.filename
        ]
        return f"{type(error).__name__} at {ours[-1].filename}:{ours[-1].lineno}: {str(error)[:200]}"
    return None


def smallest(read: Callable[[list[Any]], object], cases: list[Any]) -> list[Any]:
    while len(cases) > 1:
        halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
        if not (half := next((half for half in halves if crash_of(read, half)), None)):
            break
        cases = half
    return cases


def main(folder: Path, reader: str, seconds: str = "60", first_seed: str = "0", more: str = "") -> None:
    events = readers.good_events(folder / "sample")
    for file in list_path(Path(more)).files if more else ():
        events += [item.value for item in file.read(Bookmark()) if isinstance(item.value, dict)]
    make, read = {
        "events": (
            lambda seed: mutants.odd_events(events, seed, 1_500),
            lambda cases: readers.refresh_over(cases, Path(tempfile.mkdtemp(dir=folder))),
        ),
        "config": (lambda seed: mutants.odd_configs(seed, 5), readers.read_configs),
        "sql": (lambda seed: mutants.odd_statements(readers.good_statements(), seed, 20), readers.bind_all),
    }[reader]
    seen, tried = set[str](), 0
    for seed in count(int(first_seed)):
        cases = list(make(seed))
        tried += len(cases)
        if (crash := crash_of(read, cases)) and (place := crash.partition(": ")[0]) not in seen:
            seen.add(place)
            print(f"seed {seed}: {crash}\n{json.dumps(smallest(read, cases)[:2])}\n", flush=True)
        if time.process_time() > float(seconds):
            break
    print(f"{tried:,} cases, {len(seen)} distinct crashes")
    sys.exit(bool(seen))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), *sys.argv[1:])
