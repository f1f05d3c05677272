"""Loads a generated QUERY_HISTORY export, and compares that with only parsing it with the csv module.

python benchmarks/snowflake_exports.py [QUERIES]
"""

import csv
import resource
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from callisto_dagster.services.steps.snowflake import STEP
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.sources.warehouses.snowflake.views import QUERY_HISTORY

START = datetime(2026, 1, 1, tzinfo=UTC)


def query(number: int) -> list[object]:
    columns = ", ".join(f"column_{n}" for n in range(40))
    moment = (START + timedelta(seconds=number)).strftime("%Y-%m-%d %H:%M:%S.000 +0000")
    own = {"query_id": f"{number:036x}", "query_text": f"select {columns}\nfrom t{number % 20_000}"}
    by_kind = {"text": "SUCCESS", "id": number // 10, "count": number * 7, "ratio": 0.5, "time": moment}
    return [own.get(name, by_kind[kind]) for name, kind in QUERY_HISTORY.columns.items()]


def main(queries: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "query_history.csv")
        with file.open("w", newline="") as stream:
            writer = csv.writer(stream)
            writer.writerow(QUERY_HISTORY.columns)
            writer.writerows(map(query, range(queries)))
        workspace = open_workspace(home=Path(folder, "store"))
        started = time.process_time()
        with file.open(newline="") as stream:
            assert sum(1 for _ in csv.reader(stream)) == queries + 1
        parsed = time.process_time()
        assert STEP.load and STEP.load(workspace, [file], "acme").facts["new queries"] == queries
        loading = time.process_time() - parsed
        print(f"{queries:,} queries, {file.stat().st_size / 1e6:.0f} MB: {loading:.1f} CPU s")
        print(f"{loading / (parsed - started):.1f} times the csv module alone")
        print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200_000)
