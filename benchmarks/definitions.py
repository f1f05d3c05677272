"""Counts the definitions at a repository's HEAD that are rendered and bound with nothing left out.

    python benchmarks/definitions.py PATH...

It uses no store and no config, leaves out sources and checks, and prints the reason for every miss.
"""

import sys
from collections import Counter
from pathlib import Path, PurePosixPath

from callisto_dagster import sql
from callisto_dagster.model.code import DeclaredColumn, Definition, ReadOptions
from callisto_dagster.model.traversal import postorder
from callisto_dagster.readers.codebase import Codebase
from callisto_dagster.readers.reader import RepositoryReader
from callisto_dagster.sources.hosts.git.repository import GitRepository


def left_out(codebase: Codebase, one: Definition, known: dict[str, sql.Relation]) -> list[str]:
    """Binds the definition, and adds what it builds to `known`."""

    def columns_of(name: str) -> list[DeclaredColumn] | None:
        is_known = name in known and not known[name].open
        return [DeclaredColumn(column.name) for column in known[name].columns] if is_known else None

    rendering = codebase.render(one, columns_of)
    reasons = [why.reason for why in (rendering.unreadable, rendering.broken) if why]
    if one.kind == "migration":
        reasons += [piece.what for piece in rendering.skipped]
    if one.kind == "seed" and one.target and not reasons:
        known[one.target] = sql.declare(one.target, [(column.name, column.type) for column in one.columns])
    for variant in rendering.variants:
        target = one.target if one.kind == "model" and variant.mode in ("full", "incremental") else None
        script = sql.parse(variant.sql, one.dialect)
        bound = sql.bind(script, known.get, database=one.default_db, schema=one.default_schema, target=target)
        known |= bound.relations if variant.mode == "full" else {}
        reasons += [problem.message for problem in (*bound.errors, *bound.blind_spots)]
    return reasons


def count(folder: Path) -> None:
    read: Counter[str] = Counter()
    found: Counter[str] = Counter()
    with GitRepository(folder) as git, RepositoryReader(ReadOptions()) as reader:
        codebase = reader.read(git.tree(git.resolve("HEAD")))
        definitions, known = codebase.definitions, {}

        def parents(id: str) -> list[str]:
            return [one.id for one in map(codebase.builder, definitions[id].depends_on) if one]

        for one in map(definitions.__getitem__, postorder(definitions, parents)):
            if one.kind not in ("source", "test"):
                kind = f"{one.kind} in {PurePosixPath(one.file).suffix}"
                reasons = left_out(codebase, one, known)
                found[kind] += 1
                read[kind] += not reasons
                if reasons:
                    print(f"    {one.file}: {reasons[0][:150]}")
    print(folder, *(f"{kind}: {read[kind]} of {total}" for kind, total in found.items()), sep="; ")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        count(Path(argument))
