"""A store after hundreds of small refreshes, before and after maintenance, against one built at once.

python benchmarks/upkeep.py [--refreshes 200]
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from estate import TRACED, build_models, write_events
from measure import CALLISTO, Cost, measure, show, show_header

from callisto_dagster.services.admin.upkeep import maintain
from callisto_dagster.services.ingest.files import ingest
from callisto_dagster.services.workspace import open_workspace

_MODELS = build_models(100)[:15]
_TRIES = 3


def costs(home: Path, days: list[Path]) -> dict[str, Cost]:
    """Each try is of one more day, on a copy of the store."""
    copy = shutil.copytree(home, home.with_name("copy"))
    refreshes = [measure(CALLISTO, "ingest", day, home=copy) for day in days]
    trace = measure(CALLISTO, "trace", TRACED[0], "--column", TRACED[1], home=copy, best_of=_TRIES)
    shutil.rmtree(copy)
    return {"One more `ingest`": min(refreshes, key=lambda cost: cost.cpu_seconds), "`trace`": trace}


def run(folder: Path, count: int) -> None:
    write_events(folder / "events", _MODELS, range(count + _TRIES))
    days = sorted((folder / "events").iterdir())
    aged = open_workspace(home=folder / "aged")
    for day in days[:count]:
        ingest(aged, [day])
    ingest(open_workspace(home=folder / "fresh"), days[:count])
    fresh, before = costs(folder / "fresh", days[count:]), costs(folder / "aged", days[count:])
    maintain(aged)
    after = costs(folder / "aged", days[count:])
    show_header()
    for work, baseline in fresh.items():
        for state, cost in (("unmaintained", before[work]), ("maintained", after[work])):
            ratio = cost.cpu_seconds / baseline.cpu_seconds
            title = f"{work} after {count} refreshes, {state}, against a fresh store"
            show(title, cost, baseline, ratio, "at most 1.2x", ratio <= 1.2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--refreshes", type=int, default=200)
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), parser.parse_args().refreshes)
