"""Keeps a store that release 0.1.0 (commit 0394357) wrote, with its input, on which that release went wrong.

python -m callisto_dagster_tests.faults.make_released_store CHECKOUT_OF_THAT_COMMIT
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tarfile
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

from callisto_dagster.sample import folder as sample
from callisto_dagster_tests.events import dataset, event, write_lines
from callisto_dagster_tests.faults.estate import Estate
from callisto_dagster_tests.faults.make_store import STORES, unowned

ARCHIVE = STORES / "release-0.1.0.tar.xz"
# The store names its files by their full paths.
WRITTEN_IN = Path("/tmp/callisto-0.1.0")
END = datetime(2025, 6, 2, 12, tzinfo=UTC)

_SERVE = """
from pathlib import Path
from callisto_dagster.services.receive import check_body, keep
from callisto_dagster.store.spool import Spool
keep(Spool(Path("home")), check_body(Path("posted.json").read_bytes()))
"""
_COUNT = """
import json
from callisto_dagster.services.upkeep import all_tables
from callisto_dagster.store.store import Store
print(json.dumps({table.name: Store().count(table) for table in all_tables()}, indent=1))
"""


def _run(name, kind="COMPLETE", at="2025-06-02T09:00:00Z", sql=None, job_facets=None, **more):
    job_facets = (job_facets or {}) | ({"sql": {"query": sql}} if sql else {})
    return event(kind, at, name, f"{name} {at[:4]}", job_facets=job_facets, **more)


def _write_events(folder):
    source, target = [dataset("shop.public.a")], [dataset("shop.public.b")]
    spark = {"jobType": {"integration": "SPARK", "jobType": "SQL_JOB"}}
    jdbc = 'create table t using jdbc options (user "etl", password "hunter2"); SET fs.s3a.secret.key=hunter2'
    failure = {"errorMessage": {"message": "Bash command failed: PGPASSWORD=hunter2 psql"}}
    oracle = [dataset("t", "jdbc:oracle:thin:etl/hunter2@db:1521")]
    write_lines(
        folder / "odd.jsonl",
        [
            _run("jdbc", sql=jdbc, outputs=[dataset("shop.public.t")]),
            _run("bash", "FAIL", run_facets=failure, inputs=oracle, outputs=target),
            {"eventTime": "2025-06-02T09:00:00Z", "dataset": oracle[0]},
            _run("copy", sql="insert into shop.public.b select id from shop.public.a", outputs=target),
            _run("copy", at="2062-06-02T09:00:00Z", inputs=source, outputs=target),
            _run("etl.write", "FAIL", job_facets=spark, inputs=source),
            _run("etl.write", at="2025-06-02T09:00:01Z", job_facets=spark, inputs=source),
            _run("shards", inputs=source, outputs=[dataset("p.d.t$20250602", "bigquery")]),
        ],
    )
    array = json.dumps([_run(f"part_{n}", inputs=source) for n in range(40)], indent=1)
    (folder / "cut.json.gz").write_bytes(gzip.compress(array.encode(), mtime=0)[:-40])
    (folder / "braces.json").write_text(json.dumps(_run("braces", inputs=source))[:-1] + "\n}\n")
    (folder / "customers.csv.gz").write_bytes(gzip.compress(b"name,card\nhunter2,1\nhunter2,2\n", mtime=0))
    posted = _run("posted", run_facets=failure, inputs=source)
    (folder.parent / "posted.json").write_text(json.dumps(posted)[:-1] + "\n}")


def _write_exports(folder):
    (columns,) = folder.rglob("columns.csv")
    header, _, *rest = columns.read_text().splitlines(keepends=True)
    columns.with_name("columns (1).csv").write_text("".join([header, *rest]))
    text = "QUERY_ID,END_TIME,QUERY_TEXT\nq,2025-06-02 09:00Z,create user u password=hunter2\n"
    (folder / "query_history_by_hand.csv").write_text(text)


def _write_input(folder):
    with patch.object(sample, "datetime", wraps=datetime) as clock:
        clock.now.return_value = END
        Estate(folder, waves=1, days=1, repository=True).deliver(0)
    for unused in ("sample", "wave-0", "repo/.git/hooks"):
        shutil.rmtree(folder / unused, ignore_errors=True)
    _write_events(folder / "events")
    _write_exports(folder / "snowflake")
    for file in folder.rglob("*"):
        seconds = min(int(file.stat().st_mtime), int(END.timestamp()))
        os.utime(file, (seconds, seconds))


def main(checkout, folder):
    def released(code, *arguments):
        variables = os.environ | {"PYTHONPATH": str(checkout), "CALLISTO_HOME": "home"}
        command = [sys.executable, "-c", code, *arguments]
        return subprocess.run(command, cwd=folder, env=variables, check=True, stdout=subprocess.PIPE).stdout

    _write_input(folder)
    config, command = folder / "callisto.toml", "from callisto_dagster.cli.main import main; main()"
    right = config.read_text()
    for text in (right.replace("acme-prod", "acme-prd"), right):
        config.write_text(text)
        released(command, "refresh")
    released(_SERVE)
    (folder / "counts.json").write_bytes(released(_COUNT))
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        archive.add(
            folder, ".", filter=lambda member: unowned(member).replace(mtime=member.mtime, deep=False)
        )


if __name__ == "__main__":
    WRITTEN_IN.mkdir()
    try:
        main(Path(sys.argv[1]).resolve(), WRITTEN_IN)
    finally:
        shutil.rmtree(WRITTEN_IN)
