"""Where a node's table is in production, and whether a model builds the table of a source."""

import re

from callisto_dagster.model.spelling import split_name
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.resources.resources import Resources
from callisto_dagster.readers.sandbox.messages import UNKNOWN_DATABASE, Name

_BARE = re.compile(r"[^\W\d][\w$]*")


def production_name(resources: Resources, node: DbtNode, own: Name) -> Name:
    """The catalog's name for the relation, except for any part of the name that the change edits."""
    project, options = resources.project, resources.project.options
    known = options.known_models.get(node.unique_id) or (
        node.kind != "snapshot" and options.known_files.get(node.file)
    )
    if not (known and known.target):
        return own
    before = resources.name_at_base(node) or own
    theirs = [("", False), ("", False), *split_name(known.target)][-3:]
    parts = [
        (text, quoted or not _BARE.fullmatch(text) or project.dialect == "bigquery")
        if now == then
        else (now, on)
        for (text, quoted), now, then, on in zip(theirs, _parts(own), _parts(before), own.quoted, strict=True)
    ]
    return Name(parts[0][0], parts[1][0], parts[2][0], (parts[0][1], parts[1][1], parts[2][1]))


def may_build(project: DbtProject, node: DbtNode, source: Name) -> bool:
    assert node.own_name
    if node.materialization == "ephemeral":
        return False
    database, schema, _ = (part.lower() for part in _parts(source))
    own_database, own_schema, _ = (part.lower() for part in _parts(node.own_name))
    same_database = database == own_database or UNKNOWN_DATABASE in (database, own_database)
    if project.target.is_production:
        return same_database and schema == own_schema
    # Our target is a developer's or a guess: only the model's own config says where production puts it.
    custom = str(node.config.get("schema") or "").lower()
    if custom and (schema == custom or schema.endswith(f"_{custom}")):
        return same_database or not node.config.get("database")
    return same_database and schema == own_schema


def _parts(name: Name) -> list[str]:
    return [part or "" for part in (name.database, name.schema, name.identifier)]
