"""Counts how much of a folder's LookML and Tableau files is read, and prints the cause of every miss.

    python benchmarks/dashboards.py PATH

A view, explore, dashboard or workbook counts as read if every one of its fields becomes SQL that the binder
understands. A field that then fails is listed too: read those against the code.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

from callisto_dagster.model.code import Definition, ReadOptions
from callisto_dagster.readers.codebase import Codebase
from callisto_dagster.readers.reader import RepositoryReader
from callisto_dagster.sources.hosts.git.files import FolderTree
from callisto_dagster.sql.fields import FieldScript


def misses(codebase: Codebase, definition: Definition, counts: Counter[str]) -> list[str]:
    sql = codebase.render(definition, lambda _: None).consumer
    assert sql is not None
    script = FieldScript(sql, definition.dialect, definition.default_db, definition.default_schema)
    found = []
    for bound in script.by_field(script.bind(lambda _: None)):
        counts["fields"] += 1
        place = f"{bound.field.file}:{bound.field.line}"
        if why := bound.why_unbound:
            found.append(f"{place}: {why.reason}")
        elif bound.field.broken or bound.errors:
            print(f"fails {place}: {bound.field.broken or bound.errors[0].message}")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    started, counts, read = time.process_time(), Counter[str](), Counter[str]()
    with RepositoryReader(
        ReadOptions(include=("*.lkml", "*.lookml", "*.t[wd][bs]", "*.t[wd][bs]x"))
    ) as reader:
        codebase = reader.read(FolderTree(parser.parse_args().path))
        parsed = time.process_time()
        for definition in codebase.definitions.values():
            if definition.consumer:
                missed = misses(codebase, definition, counts)
                counts[definition.consumer.kind] += 1
                read[definition.consumer.kind] += not missed
                if missed:
                    print(f"{definition.name}, {len(missed)} fields, such as {missed[0]}")
    for problem in codebase.problems:
        print(f"refused {problem.file}: {problem}")
    for path in sorted(codebase.files):
        for piece in (one for one in codebase.skipped(path) if not one.only_if_lost):
            print(f"skipped {path}:{piece.line}: {piece.what}")
    print(*(f"{kind}: {read[kind]} of {counts[kind]} read" for kind in read), sep="\n")
    binding = time.process_time() - parsed
    print(f"{counts['fields']:,} fields; {parsed - started:.1f} s to parse, {binding:.1f} s to bind")


if __name__ == "__main__":
    main()
