"""Pipeline code outside dbt projects."""

from pathlib import PurePosixPath

from callisto_dagster.model.code import Definition, KnownFile, ReadOptions, Rendering, Variant
from callisto_dagster.model.spelling import table_part
from callisto_dagster.model.tree import Tree
from callisto_dagster.repo.part import Item, Part, UnreadableError, digest, read_text, ready


def read_scripts(tree: Tree, paths: list[str], options: ReadOptions) -> Part:
    part = Part()
    for path in paths:
        if not path.lower().endswith((".sql", ".avsc")):
            continue
        part.files.add(path)
        known = options.known_files.get(path, KnownFile())
        dialect = options.dialect or known.dialect or "snowflake"
        try:
            text = read_text(tree, path)
        except UnreadableError as error:
            part.problems.append(error.unreadable)
            continue
        name = PurePosixPath(path).stem
        definition = Definition(
            id=path,
            kind="avro" if path.lower().endswith(".avsc") else "script",
            name=name,
            file=path,
            fingerprint=digest(text),
            dialect=dialect,
            target=known.target or table_part(name, False, dialect),
            default_db=options.default_db or known.default_db,
            default_schema=options.default_schema or known.default_schema,
        )
        part.items.append(Item(definition, ready(Rendering((Variant("full", text),))), text))
    return part
