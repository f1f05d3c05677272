"""The share of a repository's DataFrame writes that are read in full.

    python benchmarks/frame_writes.py PATH [PATH ...] [--revision HEAD]

A write is found by its spelling alone, without the evaluator: a call such as `saveAsTable`, a pipeline's
decorator, or a `.sql` call whose text changes a table. Tests are left out. A write is read in full if it is
lowered to SQL, none of its table's rows come from code that is not followed, and that SQL binds.
"""

import argparse
import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from callisto_dagster import sql
from callisto_dagster.model.code import ReadOptions
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dataframe.jobs.job import FrameSql
from callisto_dagster.readers.dataframe.libraries import USES_FRAMES
from callisto_dagster.readers.dataframe.python.marks import Place
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.reader import RepositoryReader
from callisto_dagster.readers.unread import kinds
from callisto_dagster.sources.hosts.git.repository import GitRepository

WRITES = re.compile(
    r"saveAsTable|save_as_table|insertInto|toTable|copy_into_table|create_or_replace_(view|dynamic_table)"
    r"|write_pandas|to_(sql|parquet|csv|gbq)|(write|sink)_(database|parquet|csv|delta)|apply_changes"
    r"|create_auto_cdc_flow"
)
# These are writes only at the end of a chain that holds the word beside them.
CHAINED = {
    **dict.fromkeys(("save", "parquet", "csv", "json", "orc", "jdbc", "start"), ".write"),
    **dict.fromkeys(("append", "create", "createOrReplace", "overwritePartitions"), ".writeTo("),
    "execute": ".merge(",
    "merge": "when_",
}
DECORATOR = re.compile(r"(dlt|dp)\.(table|view|materialized_view|temporary_view|append_flow)\b")
CHANGES = re.compile(
    r"(?is)\b(insert\s+(into|overwrite)|merge\s+into|delete\s+from|update\s+\S+\s+set"
    r"|create\s+(or\s+replace\s+)?(table|view))\b"
)


def is_write(call: ast.Call) -> bool:
    name = getattr(call.func, "attr", "")
    if name in CHAINED:
        return CHAINED[name] in ast.unparse(call)
    if name in ("sql", ""):
        texts = (one.value for one in ast.walk(call) if isinstance(one, ast.Constant))
        is_sql = name == "sql" or getattr(call.func, "id", "") == "%magic"
        return is_sql and bool(CHANGES.search(" ".join(map(str, texts))))
    return bool(WRITES.fullmatch(name))


def write_places(tree: Tree) -> Iterator[Place]:
    sources = PythonSources(tree)
    for path in sorted(tree.files):
        if not path.endswith((".py", ".ipynb")) or kinds.why_ignored(path, tree):
            continue
        module = sources.module(path) if USES_FRAMES.search(sources.text(path)) else None
        for node in ast.walk(module) if module else ():
            if isinstance(node, ast.Call) and is_write(node):
                line = node.func.end_lineno if isinstance(node.func, ast.Attribute) else node.lineno
                yield Place(path, line or node.lineno)
            elif any(DECORATOR.match(ast.unparse(one)) for one in getattr(node, "decorator_list", ())):
                yield Place(path, node.lineno)


def shortfall(written: FrameSql) -> str | None:
    for variant in written.variants:
        if "__opaque(" in variant.sql:
            return "its rows come through code that is not followed"
        bound = sql.bind(sql.parse(variant.sql, written.dialect), lambda name: None)
        if problems := [*bound.errors, *bound.blind_spots]:
            return f"its SQL does not bind: {problems[0].message}"
    return None


def measure(tree: Tree) -> tuple[int, int]:
    with RepositoryReader(ReadOptions()) as reader:
        jobs = [job for part in reader.read(tree).parts for job in getattr(part, "jobs", ())]
    outcomes: dict[Place, list[str | None]] = defaultdict(list)
    for written in (one for job in jobs for one in job.sql if one.kind == "write"):
        why = shortfall(written)
        for place in written.statements:
            outcomes[place].append(why)
    places = sorted(set(write_places(tree)))
    missed = {place: next(filter(None, outcomes.get(place, ["it is not lowered"])), None) for place in places}
    for place, why in missed.items():
        if why:
            print(f"  {place.file}:{place.line}: {why}")
    return sum(why is None for why in missed.values()), len(places)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--revision", default="HEAD")
    arguments = parser.parse_args()
    for path in arguments.paths:
        with GitRepository(path) as git:
            commit = git.resolve(arguments.revision)
            read, total = measure(git.tree(commit))
        print(f"{path} at {commit[:7]}: {read} of {total} writes read in full ({read / max(total, 1):.0%})")


if __name__ == "__main__":
    main()
