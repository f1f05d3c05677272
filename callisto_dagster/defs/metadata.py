"""The asset key of each table, and metadata in the forms that the Dagster UI can show."""

import re
from base64 import b64encode
from collections.abc import Sequence
from typing import Any

import dagster as dg

from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.control import SNAPSHOT
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.render.tables import flat_columns, type_name

# Any asset or check that reads `store.snapshot()` depends on this key.
SNAPSHOT_KEY = dg.AssetKey(SNAPSHOT.name)

_MAX_BULLETS = 50
_MAX_CAUSES = 5
_MARKUP = re.compile(r"[!-/:-@\[-`{-~]")


def key_of(table: Table[Any]) -> dg.AssetKey:
    return dg.AssetKey(table.name)


def table_spec_metadata(table: Table[Any]) -> dict[str, Any]:
    columns = [
        dg.TableColumn(
            column.name,
            type_name(column.type),
            column.meaning or None,
            dg.TableColumnConstraints(nullable=column.nullable, unique=(column.name,) == table.key),
        )
        for column in flat_columns(table.columns)
    ]
    return {"dagster/column_schema": dg.TableSchema(columns), "key": ", ".join(table.key)}


def image(svg: str, alt: str) -> str:
    """Markdown for a picture. The UI draws neither Mermaid nor column lineage, but it does show this."""
    return f"![{as_text(alt)}](data:image/svg+xml;base64,{b64encode(svg.encode()).decode()})"


def as_text(words: str) -> str:
    """Escapes users' text, so that the UI shows it on one line and never reads it as Markdown."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(words.split()))


def bullets(lines: Sequence[str]) -> dg.MarkdownMetadataValue:
    more = [f"and {len(lines) - _MAX_BULLETS:,} more"] if len(lines) > _MAX_BULLETS else []
    return dg.MetadataValue.md("\n".join(f"- {as_text(line)}" for line in [*lines[:_MAX_BULLETS], *more]))


def cause_entries(causes: Sequence[str]) -> dict[str, Any]:
    """The first few as plain text, which the UI shows in place. It folds Markdown away."""
    names = ["cause", *(f"cause {number}" for number in range(2, _MAX_CAUSES + 1))]
    return {name: dg.MetadataValue.text(cause) for name, cause in zip(names, causes, strict=False)}


def outcome_metadata(outcome: Outcome) -> dict[str, Any]:
    metadata: dict[str, Any] = dict(outcome.facts)
    if outcome.skipped:
        metadata["skipped"] = outcome.skipped
    if outcome.notes:
        metadata["notes"] = bullets(outcome.notes)
    return metadata
