"""Writes a graph to a ladybug file."""

import tempfile
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path

import polars as pl

from callisto_dagster.model.extras import needs_extra
from callisto_dagster.model.property_graph import RelationshipType

with needs_extra("cypher"):
    import ladybug


def build_file(
    file: Path, nodes: Mapping[str, pl.DataFrame], relations: Mapping[RelationshipType, pl.DataFrame]
) -> None:
    """The file appears whole or not at all, since ladybug does not keep a writer from a reader."""
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        draft = Path(scratch, "graph")
        with ladybug.Database(draft) as database, ladybug.Connection(database) as connection:
            for label, rows in nodes.items():
                connection.execute(f"CREATE NODE TABLE {label}({_properties(rows, 0)}PRIMARY KEY (id))")
                if rows.height:
                    connection.execute(f"COPY {label} FROM $rows", {"rows": rows})
            for name, group in groupby(relations, lambda relation: relation.name):
                pairs = list(group)
                ends = "".join(f"FROM {pair.source} TO {pair.target}, " for pair in pairs)
                connection.execute(
                    f"CREATE REL TABLE {name}({ends}{_properties(relations[pairs[0]], 2)}MANY_MANY)"
                )
                for pair in (pair for pair in pairs if relations[pair].height):
                    copy = f"COPY {name} FROM $rows (from='{pair.source}', to='{pair.target}')"
                    connection.execute(copy, {"rows": relations[pair]})
        draft.rename(file)


def _properties(rows: pl.DataFrame, first: int) -> str:
    columns = list(rows.schema.items())[first:]
    return "".join(f"{name} {'BOOLEAN' if kind == pl.Boolean else 'STRING'}, " for name, kind in columns)
