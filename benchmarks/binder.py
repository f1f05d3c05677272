"""The binder against `sqlglot.lineage`, and its growth with size. CPU time, one process, no cached results.

python benchmarks/binder.py [--tpcds CHECKOUT]

CHECKOUT is a copy of sqlglot's repository, whose tests hold the 99 TPC-DS queries and their schema.
"""

import argparse
import ast
import gc
import time
from collections.abc import Callable
from pathlib import Path

import sqlglot
from sqlglot.lineage import lineage
from sqlglot.schema import MappingSchema

from callisto_dagster.sql import bind, declare, parse

Schemas = dict[str, dict[str, str]]


def seconds(rounds: int, *jobs: Callable[[], object]) -> list[float]:
    """The best of several rounds, taken in turns, since other processes can only slow a round down."""
    best = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for at, job in enumerate(jobs):
            gc.collect()
            start = time.process_time()
            job()
            best[at] = min(best[at], time.process_time() - start)
    return best


def binder(queries: list[str], schemas: Schemas) -> Callable[[], None]:
    known = {table: declare(table, columns) for table, columns in schemas.items()}

    def run() -> None:
        for query in queries:
            bound = bind(parse(query, "ansi"), known.get)
            assert bound.results and not bound.errors and not bound.notes, (bound.errors, bound.notes)

    return run


def compare(title: str, queries: list[str], schemas: Schemas, rounds: int, defaults: bool = False) -> None:
    schema = MappingSchema(schemas)

    def peer(trim_selects: bool) -> None:
        for query in queries:
            lineage(None, query, schema, trim_selects=trim_selects)

    def parse_only() -> None:
        for query in queries:
            sqlglot.parse_one(query)

    theirs, ours, parsing = seconds(rounds, lambda: peer(False), binder(queries, schemas), parse_only)
    print(f"{title}: binder {ours:.4f} s, of which parsing about {parsing:.4f} s")
    print(f"  sqlglot.lineage at its fastest (trim_selects=False): {theirs:.3f} s, {theirs / ours:.1f}x")
    if defaults:  # on wide stars that takes minutes
        (by_default,) = seconds(1, lambda: peer(True))
        print(f"  sqlglot.lineage with its defaults: {by_default:.3f} s, {by_default / ours:.1f}x")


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


def star_chain(steps: int) -> str:
    ctes = ", ".join(f"s{n} AS (SELECT * FROM {f's{n - 1}' if n else 't'})" for n in range(steps))
    return f"WITH {ctes} SELECT * FROM s{steps - 1}"


def nested_ctes(depth: int) -> str:
    query = "SELECT c0, c1 FROM t"
    for n in range(depth):
        query = f"WITH s AS ({query}) SELECT c0 + {n} AS c0, c1 FROM s WHERE c1 > {n}"
    return query


def chained_ctes(count: int) -> str:
    steps = (f"s{n + 1} AS (SELECT c0 + {n} AS c0, c1 FROM s{n} WHERE c1 > {n})" for n in range(count))
    return f"WITH s0 AS (SELECT c0, c1 FROM t), {', '.join(steps)} SELECT * FROM s{count}"


def union(branches: int) -> str:
    return " UNION ALL ".join(f"SELECT c0, c1 + {n} AS x FROM t WHERE c2 = {n}" for n in range(branches))


def long_select(kilobytes: int) -> str:
    item = "CASE WHEN c{0} > {1:05} THEN COALESCE(c1, c2) * 2 + c3 ELSE ROUND(c4 / 100, 2) - c5 END"
    item += " AS total_{1:05}"
    return f"SELECT {', '.join(item.format(n % 500, n) for n in range(kilobytes * 10))} FROM t"


def growth(title: str, make: Callable[[int], str], size: int, schemas: Schemas) -> None:
    quarter, whole = seconds(2, binder([make(size // 4)], schemas), binder([make(size)], schemas))
    print(f"{title}: {whole:.3f} s, {whole / quarter:.1f}x the time of a quarter of it")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tpcds", type=Path, metavar="CHECKOUT")
    checkout = parser.parse_args().tpcds
    print(f"sqlglot {sqlglot.__version__}, compiled: {not sqlglot.parser.__file__.endswith('.py')}")
    if checkout:
        queries, schemas = tpcds(checkout)
        compare(f"{len(queries)} TPC-DS queries", queries, schemas, rounds=10, defaults=True)
    wide = {"t": {f"c{n}": "int" for n in range(500)}}
    compare("500 columns through ten stars", [star_chain(10)], wide, rounds=2)
    growth("1 MB statement", long_select, 1000, wide)
    growth("2,000-branch UNION ALL", union, 2000, wide)
    growth("200 nested CTEs", nested_ctes, 200, wide)
    growth("2,000 chained CTEs", chained_ctes, 2000, wide)


if __name__ == "__main__":
    main()
