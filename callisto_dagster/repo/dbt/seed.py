"""A seed's columns, from its header, and a hash of each column's values."""

import csv
import io
from itertools import islice

from callisto_dagster.model.code import DeclaredColumn, Rendering
from callisto_dagster.model.spelling import column_name
from callisto_dagster.repo.dbt.node import Node
from callisto_dagster.repo.part import UnreadableError, digest, read_text
from callisto_dagster.repo.yaml_file import entry


def seed_columns(node: Node, dialect: str) -> tuple[DeclaredColumn, ...]:
    try:
        header = _rows(node, limit=1)[0]
    except UnreadableError:
        return ()
    quoted = node.config.get("quote_columns", dialect != "snowflake") is True
    types = {name.lower(): str(type) for name, type in entry(node.config.get("column_types")).items()}
    return tuple(
        DeclaredColumn(
            column_name(name if quoted else name.strip(), quoted, dialect), types.get(name.lower()), 1
        )
        for name in header
    )


def render_seed(node: Node, columns: tuple[DeclaredColumn, ...]) -> Rendering:
    try:
        _, *rows = _rows(node)
    except UnreadableError as error:
        return Rendering(unreadable=error.unreadable)
    # Ordered by the columns in name order, so that moving rows or columns about changes no hash.
    order = sorted(range(len(columns)), key=lambda at: columns[at].name)
    first = next((at for at in order if len({tuple(row[at : at + 1]) for row in rows}) == len(rows)), None)
    rows.sort(key=lambda row: [row[at : at + 1] for at in (order if first is None else [first])])
    return Rendering(
        seed_values={
            column.name: digest([row[at : at + 1] for row in rows]) for at, column in enumerate(columns)
        }
    )


def _rows(node: Node, limit: int | None = None) -> list[list[str]]:
    text = read_text(node.package.tree, node.path)
    try:
        reader = csv.reader(io.StringIO(text), delimiter=str(node.config.get("delimiter") or ","))
        rows = list(islice(filter(None, reader), limit))
    except (csv.Error, TypeError, ValueError) as error:
        raise UnreadableError(node.file, f"the CSV cannot be read: {error}", "Fix the file.") from error
    if not rows:
        raise UnreadableError(node.file, "the seed has no header", "Add one.")
    if len(rows[0]) == 1 and (separator := next((mark for mark in ";\t|" if mark in rows[0][0]), None)):
        reason = f"its header is one column that holds {separator!r}"
        raise UnreadableError(node.file, reason, "Save it with commas, or set the seed's `delimiter`.", 1)
    if not all(map(str.strip, rows[0])) or any(len(row) > len(rows[0]) for row in rows):
        reason = "its first row does not name every column"
        raise UnreadableError(node.file, reason, "Put the header first, with no title above it.", 1)
    return rows
