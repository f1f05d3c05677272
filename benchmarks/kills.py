"""Kills `callisto refresh` and `callisto ingest` at random moments, and checks what each kill leaves.

    python -m benchmarks.kills [KILLS] [SEED]

The sample arrives in waves. After each kill, a reader must see the tables from before it, and the next
refresh must give those of an undisturbed store. Half of the killed stores meet the next wave unrepaired.
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from benchmarks.measure import CALLISTO
from callisto_dagster.services.derive.refresh import refresh
from callisto_dagster_tests.faults.estate import Estate, copy_store
from callisto_dagster_tests.faults.tables import ORDERLESS, contents, differences

WAVES = 5
COMMANDS = (["refresh"], ["refresh"], ["ingest", "events"])


def run(estate: Estate, home: Path, command: list[str], seconds: float | None) -> float | None:
    """Kills it that long after it took the lock. Returns how long it ran from there, or None if killed."""
    environment = os.environ | {"CALLISTO_HOME": str(home)}
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        [CALLISTO, *command], cwd=estate.folder, env=environment, stdout=quiet, stderr=quiet
    ) as process:
        while not (home / "write.lock").exists() and process.poll() is None:
            time.sleep(0.01)
        started = time.perf_counter()
        with suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
        process.kill()
    if process.returncode not in (0, -signal.SIGKILL):
        raise SystemExit(f"{command[0]} ended with {process.returncode} in {home}")
    return None if process.returncode else time.perf_counter() - started


def kill(estate: Estate, home: Path, longest: float, chance: random.Random) -> Path:
    """A copy of the store, on which a command was killed before it published."""
    command, published = chance.choice(COMMANDS), estate.open(home).store.snapshot().row
    while True:
        copy = copy_of(home)
        took = run(estate, copy, command, chance.uniform(0, longest))
        if took is None and estate.open(copy).store.snapshot().row == published:
            return copy
        longest = took or longest


def copy_of(home: Path) -> Path:
    return copy_store(home, home.with_name(uuid4().hex))


def last_written(home: Path) -> str:
    commits = home.glob("tables/*/_delta_log/*.json")
    newest = max(commits, key=lambda file: file.stat().st_mtime, default=None)
    return newest.parents[1].name if newest else "nothing"


def main(folder: Path, kills: int = 50, seed: int = 0) -> None:
    chance, estate = random.Random(seed), Estate(folder / "estate", WAVES, seed, days=7, repository=True)
    calm, stores, places = folder / "calm", [folder / "empty"] * (kills // WAVES), Counter[str]()
    stores[0].mkdir()
    for wave in estate.waves:
        estate.deliver(wave)
        (calm / "write.lock").unlink(missing_ok=True)
        seconds = run(estate, calm, ["refresh"], None) or 0
        expected = contents(estate.open(calm), ORDERLESS)
        for number, home in enumerate(stores):
            killed = kill(estate, home, seconds, chance)
            places[last_written(killed)] += 1
            if wrong := differences(contents(estate.open(killed)), contents(estate.open(home))):
                raise SystemExit(f"A reader saw part of a refresh: {wrong}")
            repaired = copy_of(killed)
            refresh(estate.open(repaired))
            if wrong := differences(contents(estate.open(repaired)), expected):
                raise SystemExit(f"After a kill that followed {last_written(killed)}: {wrong}")
            stores[number] = chance.choice([killed, repaired])
        print(f"wave {wave + 1}: {places.total()} kills, no difference", flush=True)
    print(f"The last commit before a kill was to {len(places)} different tables: {dict(places)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), *map(int, sys.argv[1:]))
