"""Edits to the YAML templates that decide whether and where a table is built."""

from collections.abc import Iterator

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.readers.dbt.project.earlier import Earlier
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.places import SettingLocations
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.templates.usage import template_logic

_REMEDY = "Set production's `variables`, `env` and `dbt_target` for this repository."


def placed_otherwise(
    project: DbtProject, node: DbtNode, id: str, earlier: Earlier, places: SettingLocations
) -> Iterator[Skipped]:
    """Both sides must call this. A table that moves as we render it is reported anyway."""
    has_moved = earlier.differs(f"place of {id}", repr((node.enabled, node.own_name)))
    replies = {key: project.parse(text, node.package.name) for key, text in node.templated.items()}
    choices = {
        key: template_logic(node.templated[key]).replace('"', "'")
        for key, reply in replies.items()
        if reply.untaken or (key == "enabled" and reply.settings)
    }
    edited = [key for key, reply in replies.items() if earlier.differs(f"{key} of {id}", str(reply.settings))]
    if earlier.differs(f"choices of {id}", repr(choices)):
        edited += choices or ["enabled"]
    for key in () if has_moved else edited[:1]:
        file, line = places.of_config(node, key)
        what = "a template that decides whether and where tables are built under other settings"
        yield Skipped(what=what, digest=repr_digest(choices, key), file=file, line=line, remedy=_REMEDY)
