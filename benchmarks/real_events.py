"""`ingest` of real producers' events, sent again each day with new run ids, times and counts.

python benchmarks/real_events.py FOLDER [--days 100] [--keep FOLDER]
"""

import argparse
import json
import random
import re
import shutil
import sys
import tempfile
from datetime import date, timedelta
from functools import cache
from pathlib import Path
from uuid import UUID

from measure import CALLISTO, measure, show_header
from scale import JSON_LOOP, compare

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_DATE = re.compile(r"20[12]\d-[01]\d-[0-3]\d(?=[T ])")
# The digits below a hundredth of a second, which seldom decide the order of two events.
_FRACTION = re.compile(r"(?<=:\d\d\.\d\d)\d+")
_COUNT = re.compile(r'("(?:rowCount|size|fileCount|billedBytes)": )(\d+)')


def read_samples(folder: Path) -> str:
    """The events of the folder's .json and .jsonl files, as JSON lines."""
    events = []
    for file in sorted(set(folder.rglob("*.json*")) - set(folder.rglob("_delta_log/*"))):
        text = file.read_text()
        for value in map(json.loads, text.splitlines() if file.suffix == ".jsonl" else [text]):
            events += value if isinstance(value, list) else [value]
    return "".join(json.dumps(event) + "\n" for event in events)


def days_earlier(text: str, days: int) -> str:
    """Values that were equal stay equal, so runs keep their events and their parents."""
    chance = random.Random(days)
    new_id = cache(lambda _: str(UUID(int=chance.getrandbits(128))))
    fraction = cache(lambda digits: "".join(chance.choices("0123456789", k=len(digits))))
    count = cache(lambda digits: int(digits) + chance.randrange(1000))
    text = _UUID.sub(lambda found: new_id(found[0]), text)
    text = _DATE.sub(lambda found: str(date.fromisoformat(found[0]) - timedelta(days=days)), text)
    text = _FRACTION.sub(lambda found: fraction(found[0]), text)
    return _COUNT.sub(lambda found: f"{found[1]}{count(found[2])}", text)


def run(samples: Path, days: int, folder: Path) -> None:
    text, events, home = read_samples(samples), folder / "events", folder / "home"
    if not events.exists():
        events.mkdir(parents=True)
        for day in range(days):
            (events / f"day-{day:03}.jsonl").write_text(days_earlier(text, days - day))
    shutil.rmtree(home, ignore_errors=True)
    loop = measure(sys.executable, "-c", JSON_LOOP, events)
    ingest = measure(CALLISTO, "ingest", events, home=home)
    show_header()
    compare(f"`ingest`, {len(text.splitlines()) * days:,} real events, against `json.loads`", ingest, loop, 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, help="a folder of events that real producers sent")
    parser.add_argument("--days", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="a folder to build in and leave behind")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(options.samples, options.days, options.keep or Path(scratch))
