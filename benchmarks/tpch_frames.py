"""Compares the lineage of the TPC-H queries in polars and pandas with that of the same queries in SQL.

    python benchmarks/tpch_frames.py CHECKOUT

CHECKOUT is a clone of pola-rs/polars-benchmark. None of its code runs. Its queries only time their results,
so each library's `utils.py` is replaced by one that reads tables and writes the result.
"""

import argparse
import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from callisto_dagster import sql
from callisto_dagster.model.code import ReadOptions
from callisto_dagster.readers.reader import RepositoryReader
from callisto_dagster_tests.impact.scoring import Files

GETTERS = {"line_item": "lineitem", "part_supp": "partsupp"} | {
    name: name for name in ("orders", "customer", "region", "nation", "supplier", "part")
}
# For each library: its import, how it reads a table, and how it writes a query's result.
UTILITIES = {
    "polars": (
        "import polars as pl",
        "pl.read_database('select * from {}', 'duckdb').lazy()",
        "query.collect().write_database",
    ),
    "pandas": ("import pandas as pd", "pd.read_sql_table('{}', 'duckdb')", "query().to_sql"),
    "duckdb": ("import duckdb, polars", "'{}'", "query.pl().write_database"),
}
_EQUATED = re.compile(r"(?:\w+\.)?(\w+key) = (?:\w+\.)?(\w+key)")

Sources = frozenset[str]


@dataclass
class Lineage:
    columns: dict[str, Sources]  # the direct sources of each output column
    counts: set[str]  # the output columns that count rows or values


def tables_in(checkout: Path) -> dict[str, sql.Relation]:
    module = ast.parse((checkout / "scripts/prepare_data.py").read_text())
    listed = next(
        node.value
        for node in module.body
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Dict)
    )
    return {
        name: sql.declare(name, dict.fromkeys(columns)) for name, columns in ast.literal_eval(listed).items()
    }


def utilities(library: str) -> str:
    imports, read, write = UTILITIES[library]
    getters = [f"def get_{name}_ds():\n    return {read.format(table)}\n" for name, table in GETTERS.items()]
    options = ", index=False" if library == "pandas" else ""
    return "\n".join(
        [imports, *getters, f"def run_query(number, query):\n    {write}('result', 'duckdb'{options})\n"]
    )


def statements(path: Path) -> Iterator[str]:
    """The SQL that Callisto makes of one query's file."""
    library = path.parent.name
    text = path.read_text()
    if library == "duckdb":
        # One query creates a view first. As a CTE, that is part of the query's lineage.
        text = re.sub(
            r'(?s)ddl = f"""\s*create or replace temporary view (.*?)"""(.*?query_str = f""")',
            r"\2with \1",
            text,
        )
        text = re.sub(r"(?s)(with revenue [^)]*\) as)(.*?l_suppkey\s*)(?=select\s+s_)", r"\1 (\2)", text)
    files = {f"queries/{library}/{path.name}": text, f"queries/{library}/utils.py": utilities(library)}
    with RepositoryReader(ReadOptions(dialect="duckdb")) as reader:
        for part in reader.read(Files(files)).parts:
            for job in getattr(part, "jobs", ()):
                yield from (one.variants[0].sql for one in job.sql if one.target == "result")


def lineage_of(path: Path, tables: dict[str, sql.Relation]) -> Lineage | None:
    with suppress(StopIteration):
        bound = sql.bind(sql.parse(next(statements(path)), "duckdb"), tables.get, explain=True)
        if bound.errors or bound.blind_spots or bound.writes[0].relation.open:
            return None
        columns = bound.writes[0].relation.columns
        sources = {c.name: frozenset(s.column for s in c.sources if s.type == "DIRECT") for c in columns}
        counts = {c.name for c in columns if re.match(r"(?i)count\((?!distinct)", c.expression)}
        return Lineage(sources, counts)
    return None


def differences(
    expected: Lineage, found: Lineage, equated: list[tuple[str, str]]
) -> Iterator[tuple[str, bool]]:
    """Each column that differs, and whether the two programs take the same value from different columns."""
    if len(expected.columns) != len(found.columns):
        yield "the number of columns differs", False
    for (name, ours), (other, theirs) in zip(expected.columns.items(), found.columns.items(), strict=False):
        if ours != theirs:
            is_equal_key = any(ours ^ theirs == set(pair) for pair in equated)
            is_count = name in expected.counts and other in found.counts
            yield f"{name}: {sorted(ours)} in SQL, {sorted(theirs)} here", is_equal_key or is_count


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkout", type=Path)
    checkout = parser.parse_args().checkout
    tables = tables_in(checkout)
    for library in ("polars", "pandas"):
        paths = sorted((checkout / "queries" / library).glob("q*.py"), key=lambda path: int(path.stem[1:]))
        exact = explained = 0
        for path in paths:
            reference = checkout / "queries/duckdb" / path.name
            expected, found = lineage_of(reference, tables), lineage_of(path, tables)
            differing = [(f"not read in {'SQL' if found else library}", False)]
            if expected and found:
                differing = list(differences(expected, found, _EQUATED.findall(reference.read_text())))
            exact += not differing
            explained += all(is_explained for _, is_explained in differing)
            for text, _ in differing:
                print(f"  {library} {path.stem}: {text}")
        print(f"{library}: {exact} of {len(paths)} the same; {explained} up to joined keys and counts")


if __name__ == "__main__":
    main()
