"""What a refresh costs: against the length of the history behind it, and against a full build.

python benchmarks/refresh.py [--models 1000] [--only history|share]
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from estate import DAYS, build_models, write_events
from measure import CALLISTO, Cost, measure, show, show_header

_SHORT, _LONG = 10, 100
_TRIES = 5


def ingest_into_copies(events: Path, *homes: Path) -> list[Cost]:
    """For each store, the cheapest of a few tries. They take turns, since the machine's speed drifts."""
    tries: dict[Path, list[Cost]] = {home: [] for home in homes}
    for home in homes * _TRIES:
        copy = shutil.copytree(home, home.with_name("copy"))
        tries[home].append(measure(CALLISTO, "ingest", events, home=copy))
        shutil.rmtree(copy)
    return [min(costs, key=lambda cost: cost.cpu_seconds) for costs in tries.values()]


def against_history(folder: Path, count: int) -> None:
    """Both stores end on the same day, and are then given the same next one."""
    models = build_models(count)
    write_events(folder / "older", models, range(_LONG - _SHORT))
    write_events(folder / "recent", models, range(_LONG - _SHORT, _LONG))
    write_events(folder / "next", models, [_LONG])
    for home, paths in (("short", ["recent"]), ("long", ["older", "recent"])):
        measure(CALLISTO, "ingest", *(folder / path for path in paths), home=folder / home)
    costs = ingest_into_copies(folder / "next", folder / "short", folder / "long")
    ratio = costs[1].cpu_seconds / costs[0].cpu_seconds
    work = f"One more day of {count:,} models after {_LONG} days, against the same after {_SHORT}"
    show(work, costs[1], costs[0], ratio, "at most 1.25x", ratio <= 1.25)


def against_build(folder: Path, count: int) -> None:
    models = build_models(count)
    write_events(folder / "events", models, range(DAYS))
    write_events(folder / "more", models[: count * DAYS // 100], [DAYS])
    build = measure(CALLISTO, "ingest", folder / "events", home=folder / "home")
    (more,) = ingest_into_copies(folder / "more", folder / "home")
    percent = 100 * more.cpu_seconds / build.cpu_seconds
    work = f"1% more than {count * DAYS * 2:,} events, against the full build: {percent:.1f}%"
    show(work, more, build, percent / 100, "at most 3%", percent <= 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=1000, help="the usual size, a multiple of 100")
    parser.add_argument("--only", choices=("history", "share"))
    options = parser.parse_args()
    show_header()
    for name, compare, size in (("history", against_history, 1), ("share", against_build, 10)):
        if options.only in (None, name):
            with tempfile.TemporaryDirectory() as scratch:
                compare(Path(scratch), size * options.models)
