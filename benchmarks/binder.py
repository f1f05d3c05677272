"""`callisto sql-lineage --batch` against `sqlglot.lineage`, and its growth with size, in CPU time.

python benchmarks/binder.py [--tpcds CHECKOUT]

CHECKOUT is a copy of sqlglot's repository, whose tests hold the 99 TPC-DS queries and their schema.
"""

import argparse
import ast
import gc
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import sqlglot
from measure import CALLISTO, measure
from sqlglot.lineage import lineage
from sqlglot.schema import MappingSchema

Schemas = dict[str, dict[str, str]]


def peer_seconds(queries: list[str], schemas: Schemas) -> float:
    """At its fastest: all columns at once, a prepared schema, and no trimming."""
    schema = MappingSchema(schemas)
    gc.collect()
    start = time.process_time()
    for query in queries:
        lineage(None, query, schema, trim_selects=False)
    return time.process_time() - start


def command(folder: Path, queries: list[str], schemas: Schemas) -> Callable[[], float]:
    """A function that times the whole command on these queries, which are first checked to bind."""
    file = folder / f"{len(list(folder.iterdir()))}.jsonl"
    lines = ({"id": at, "sql": sql, "dialect": "ansi", "schema": schemas} for at, sql in enumerate(queries))
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))
    arguments = (CALLISTO, "sql-lineage", "--batch", file)
    answers = subprocess.run(arguments, capture_output=True, check=True).stdout.splitlines()
    assert [json.loads(answer)["error"] for answer in answers] == [None] * len(queries)
    return lambda: measure(*arguments).cpu_seconds


def best(rounds: int, *jobs: Callable[[], float]) -> list[float]:
    """The best of several rounds, taken in turns, since other processes can only slow a round down."""
    return [min(times) for times in zip(*([job() for job in jobs] for _ in range(rounds)), strict=True)]


def compare(title: str, folder: Path, queries: list[str], schemas: Schemas, rounds: int) -> None:
    jobs = (command(folder, queries, schemas), command(folder, ["SELECT 1"], {}))
    whole, start_up, theirs = best(rounds, *jobs, lambda: peer_seconds(queries, schemas))
    ours = whole - start_up
    print(f"{title}: {ours:.3f} s after {start_up:.3f} s of start-up")
    print(f"  sqlglot.lineage with trim_selects=False: {theirs:.3f} s, {theirs / ours:.1f}x")


def tpcds(checkout: Path) -> tuple[list[str], Schemas]:
    text = (checkout / "tests/fixtures/optimizer/tpc-ds/tpc-ds.sql").read_text(encoding="utf-8")
    sql = "\n".join(line for line in text.splitlines() if not line.startswith(("#", "--")))
    # The file holds each query followed by its optimised form.
    queries = [query for query in sql.split(";") if query.strip()][::2]
    helpers = ast.parse((checkout / "tests/helpers.py").read_text(encoding="utf-8"))
    assigned = {
        ast.unparse(node.targets[0]): node.value for node in helpers.body if isinstance(node, ast.Assign)
    }
    return queries, ast.literal_eval(assigned["TPCDS_SCHEMA"])


def chained_ctes(count: int) -> str:
    steps = (f"s{n + 1} AS (SELECT c0 + {n} AS c0, c1 FROM s{n} WHERE c1 > {n})" for n in range(count))
    return f"WITH s0 AS (SELECT c0, c1 FROM t), {', '.join(steps)} SELECT * FROM s{count}"


def union(branches: int) -> str:
    return " UNION ALL ".join(f"SELECT c0, c1 + {n} AS x FROM t WHERE c2 = {n}" for n in range(branches))


def long_select(kilobytes: int) -> str:
    item = "CASE WHEN c{0} > {1:05} THEN COALESCE(c1, c2) * 2 + c3 ELSE ROUND(c4 / 100, 2) - c5 END"
    item += " AS total_{1:05}"
    return f"SELECT {', '.join(item.format(n % 500, n) for n in range(kilobytes * 10))} FROM t"


def growth(title: str, folder: Path, make: Callable[[int], str], size: int, schemas: Schemas) -> None:
    jobs = [command(folder, [sql], schemas) for sql in ("SELECT 1", make(size // 4), make(size))]
    start_up, quarter, whole = best(3, *jobs)
    ratio = (whole - start_up) / (quarter - start_up)
    print(f"{title}: {whole - start_up:.2f} s, {ratio:.1f}x the time of a quarter of it")


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tpcds", type=Path, metavar="CHECKOUT")
    checkout = parser.parse_args().tpcds
    print(f"sqlglot {sqlglot.__version__}, compiled: {not sqlglot.parser.__file__.endswith('.py')}")
    if checkout:
        queries, schemas = tpcds(checkout)
        compare(f"{len(queries)} TPC-DS queries", folder, queries, schemas, rounds=10)
    wide = {"t": {f"c{n}": "int" for n in range(500)}}
    growth("1 MB statement", folder, long_select, 1000, wide)
    growth("8,000-branch UNION ALL", folder, union, 8000, wide)
    growth("8,000 chained CTEs", folder, chained_ctes, 8000, wide)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
