"""A first `callisto refresh` of a long ACCESS_HISTORY, killed halfway and run again, against the double.

python benchmarks/snowflake_first_read.py [ROWS]
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import CALLISTO

from callisto_dagster.model.tables.snowflake import ACCESSES
from callisto_dagster.store.store import Store
from callisto_dagster_tests.doubles.snowflake import SnowflakeDouble, serving

_SHAPES, _COLUMNS, _DAYS = 2_000, 12, 29


def _record(table: str, sources: str | None = None) -> str:
    """The JSON of one accessed table, in which `#` stands for the number of the query's shape."""
    columns = [{"columnId": n, "columnName": f"COLUMN_{n}"} for n in range(_COLUMNS)]
    for column in columns if sources else ():
        source = {"objectDomain": "Table", "objectName": sources, "columnName": column["columnName"]}
        column |= {"directSources": [source], "baseSources": [source]}
    return json.dumps([{"objectDomain": "Table", "objectId": 1, "objectName": table, "columns": columns}])


def fill(snowflake: SnowflakeDouble, rows: int) -> None:
    """One query in five writes a table. A view generates the rows, so the double holds none of them."""
    read, written = _record("SHOP.RAW.T#"), _record("SHOP.MART.T#", "SHOP.RAW.T#")
    start = time.time() - _DAYS * 86_400
    snowflake.replace_view(
        "access_history",
        f"""select md5(n::varchar) as query_id,
            to_timestamp({start} + n * {_DAYS * 86_400 / rows}) as query_start_time,
            'USER_' || n % 50 as user_name, null::varchar as root_query_id,
            replace('{read}', '#', (n % {_SHAPES})::varchar) as direct_objects_accessed,
            direct_objects_accessed as base_objects_accessed,
            if(n % 5 = 0, replace('{written}', '#', (n % {_SHAPES})::varchar), '[]') as objects_modified
        from range({rows}) numbers(n)""",
    )


def refresh(folder: Path, store: Store, kill_at: int | None) -> str:
    environment = os.environ | {"CALLISTO_HOME": store.url, "SNOWFLAKE_TOKEN": "token"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([CALLISTO, "refresh"], cwd=folder, env=environment, **quiet)
    peak_kb = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        # The peak that `wait4` gives would include the memory of this process, which runs the double.
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            peak_kb = int(found[1])
        if kill_at and store.count(ACCESSES) >= kill_at:
            process.kill()
        time.sleep(1 if kill_at else 0.1)
    _, status, used = ended
    process.returncode = os.waitstatus_to_exitcode(status)
    return (
        f"exit {process.returncode}, {store.count(ACCESSES):,} rows stored, "
        f"{used.ru_utime + used.ru_stime:.0f} CPU s, peak {peak_kb / 1000:,.0f} MB"
    )


def main(rows: int) -> None:
    with tempfile.TemporaryDirectory() as name, serving() as snowflake:
        folder = Path(name)
        fill(snowflake, rows)
        (folder / "callisto.toml").write_text(snowflake.login_config)
        store = Store(folder / "store")
        for label, kill_at in (("killed halfway", rows // 2), ("run again", None)):
            snowflake.statements.clear()
            result = refresh(folder, store, kill_at)
            windows = sum("access_history" in sql and "order by query" in sql for sql in snowflake.statements)
            print(f"{label}: {result}, {windows} windows asked for", flush=True)
        assert store.count(ACCESSES) == rows


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
