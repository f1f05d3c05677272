"""How many planted regressions are tied to the right version, on generated histories of 200 jobs.

python benchmarks/regressions.py [FIRST_SEED LAST_SEED]
"""

import sys
import tempfile
from contextlib import chdir

from callisto_dagster.model.tables.runtime import REGRESSIONS
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.runtime import generated
from callisto_dagster_tests.runtime.events import load


def main(first: int = 200, last: int = 209) -> None:
    for seed in range(first, last + 1):
        plans = generated.plans(seed)
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            store = load(open_workspace(home="home"), generated.history(seed, plans), with_regressions=True)
            found, false_alarms = generated.score(plans, store.rows(REGRESSIONS))
        print(f"seed {seed}: {found} of 20 found, false alarms: {len(false_alarms)}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
