"""The peak memory of `ingest` as the history grows, up to five million events.

python benchmarks/memory.py [--models 10000] [--days 25 250]

The estate's first day is sent again and again through a pipe, with new dates and run ids, to spare the disk.
"""

import argparse
import json
import os
import random
import tempfile
from datetime import timedelta
from pathlib import Path
from threading import Thread

from estate import FIRST_DAY, build_models, run_events
from measure import CALLISTO, measure, show, show_header

_DATE, _NUMBER = "<the date>", "<no>"
_LIMIT_MB = 2_000


def first_day(count: int) -> list[bytes]:
    """Its lines, with marks where the days differ."""
    chance, lines = random.Random(0), []
    for number, model in enumerate(build_models(count)):
        for event in run_events(model, FIRST_DAY + timedelta(minutes=number % 100), chance):
            for run in (event["run"], event["run"]["facets"]["parent"]["run"]):
                run["runId"] = run["runId"][: -len(_NUMBER)] + _NUMBER
            lines.append(f"{json.dumps(event)}\n".replace(str(FIRST_DAY.date()), _DATE).encode())
    return lines


def send(pipe: Path, lines: list[bytes], days: int) -> None:
    with pipe.open("wb") as file:
        for day in range(days):
            date, number = str(FIRST_DAY.date() + timedelta(days=day)).encode(), b"%04d" % day
            file.writelines(
                line.replace(_DATE.encode(), date).replace(_NUMBER.encode(), number) for line in lines
            )


def run(lines: list[bytes], days: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.mkfifo(pipe := Path(scratch, "events.jsonl"))
        Thread(target=send, args=(pipe, lines, days), daemon=True).start()
        cost = measure(CALLISTO, "ingest", pipe, home=Path(scratch, "home"))
    work, limit = f"`ingest` of {len(lines) * days:,} events", f"{_LIMIT_MB:,} MB"
    show(work, cost, limit, cost.peak_mb / _LIMIT_MB, "at most 2 GB", cost.peak_mb <= _LIMIT_MB)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=10_000, help="a multiple of 100")
    parser.add_argument("--days", type=int, nargs="+", default=[25, 250])
    options = parser.parse_args()
    show_header()
    day = first_day(options.models)
    for length in options.days:
        run(day, length)
