"""A seed's columns, from its header, and a hash of each column's values."""

import csv
import io
import re
from itertools import islice

from callisto_dagster.model.code import DeclaredColumn, Rendering, Unreadable
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.spelling import column_name
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.part import UnreadableError, read_text
from callisto_dagster.readers.yaml_file import entry

_NUMBER_TYPE = re.compile(
    r"(?i)((small|big)?int(eger|64)?|decimal|numeric|number|float(64)?|double)( ?\(.*)?"
)
_WORDS = re.compile(r"[A-Za-z][A-Za-z /]*")
_NO_WORDS = ("null", "nan", "inf", "infinity", "true", "false")
# These turn text that is no number into null or zero.
_LOADS_ANY_TEXT = ("spark", "databricks", "hive", "athena", "mysql", "sqlite")


def seed_columns(node: DbtNode, dialect: str) -> tuple[DeclaredColumn, ...]:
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


def render_seed(node: DbtNode, columns: tuple[DeclaredColumn, ...], dialect: str) -> Rendering:
    try:
        _, *rows = _rows(node)
    except UnreadableError as error:
        return Rendering(unreadable=error.unreadable)
    if dialect not in _LOADS_ANY_TEXT and (misfit := _misfit(columns, rows)):
        reason = f"`column_types` makes {code(misfit)} a number, and it holds words"
        return Rendering(broken=Unreadable(node.file, reason, "Fix the values or the type."))
    return Rendering(seed_values=seed_values(columns, rows))


def seed_values(columns: tuple[DeclaredColumn, ...], rows: list[list[str]]) -> dict[str, str]:
    # Rows are sorted first, so that reordering the file's rows or columns changes no hash.
    order = sorted(range(len(columns)), key=lambda at: columns[at].name)
    first = next((at for at in order if len({tuple(row[at : at + 1]) for row in rows}) == len(rows)), None)
    rows.sort(key=lambda row: [row[at : at + 1] for at in (order if first is None else [first])])
    return {column.name: repr_digest([row[at : at + 1] for row in rows]) for at, column in enumerate(columns)}


def _misfit(columns: tuple[DeclaredColumn, ...], rows: list[list[str]]) -> str | None:
    for at, column in enumerate(columns):
        if _NUMBER_TYPE.fullmatch(column.type or ""):
            values = {row[at].strip() for row in rows if len(row) > at}
            if any(_WORDS.fullmatch(value) and value.lower() not in _NO_WORDS for value in values):
                return column.name
    return None


def _rows(node: DbtNode, limit: int | None = None) -> list[list[str]]:
    return seed_rows(node.package.tree, node.path, node.file, str(node.config.get("delimiter") or ","), limit)


def seed_rows(tree: Tree, path: str, file: str, delimiter: str, limit: int | None = None) -> list[list[str]]:
    """`file` is the path to report."""
    text = read_text(tree, path)
    try:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter)
        rows = list(islice(filter(None, reader), limit))
    except (csv.Error, TypeError, ValueError) as error:
        raise UnreadableError(file, f"the CSV cannot be read: {error}", "Fix the file.") from error
    if not rows:
        raise UnreadableError(file, "the seed has no header", "Add one.")
    if len(rows[0]) == 1 and (separator := next((mark for mark in ";\t|" if mark in rows[0][0]), None)):
        reason = f"its header is one column that holds {separator!r}"
        raise UnreadableError(file, reason, "Save it with commas, or set the seed's `delimiter`.", 1)
    if not all(map(str.strip, rows[0])) or any(len(row) > len(rows[0]) for row in rows):
        reason = "its first row does not name every column"
        raise UnreadableError(file, reason, "Put the header first, with no title above it.", 1)
    return rows
