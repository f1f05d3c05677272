"""Names that are SQL, and the names that stand in for them where SQL is withheld.

Spark names a JDBC source after its query, and an unnamed column after its expression.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import polars as pl

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.tables.catalog import COLUMN_LINEAGE, COLUMNS, DATASETS, JOBS
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.runtime import JOB_VERSIONS
from callisto_dagster.store.reader import Snapshot

# The fields of tables and answers that hold the name of a dataset, a job or a column.
NAME_FIELDS = frozenset(
    {"name", "from_name", "to_name", "job_name", "cause_name", "dataset", "broken", "mended"}
    | {"column", "columns", "from_column", "to_column", "renamed_to"}
)
_SQL = re.compile(
    r"\bselect\b[\s(*].*\bfrom\b|\(\s*(select|values)\b|^\W*select\s.*[(*,=\d]|\b(where|having)\s.*[=<>']"
    r"|\b(insert\s+(into|overwrite)|(merge|copy)\s+into|delete\s+from|update\s+\S+\s+set|case\s+when)\b"
    r"|\bcreate\s+(\w+\s+){0,3}(table|view)\s|\b(call|exec|execute)\s+[\w.]+\s*[(@']"
    r"|[(,=<>]\s*'[^']*'|\(.*\s([*%=<>]+\s|[-+/]\s\d).*\)|\w\([^()]*,[^()]*\)",
    re.IGNORECASE | re.DOTALL,
)
# The pattern's time grows faster than the text, and no real name that long is anything but SQL.
_LONGEST_NAME = 1000
_HOLDERS: tuple[tuple[Table[Any], str], ...] = (
    (DATASETS, "name"),
    (JOBS, "name"),
    (JOB_VERSIONS, "job_name"),
    (COLUMNS, "column"),
    (COLUMN_LINEAGE, "to_column"),
)


@lru_cache(65_536)
def without_sql(name: str) -> str:
    """
    >>> without_sql("(select id from orders where country = 'DE') q")[:9], without_sql("Sales (EU - net)")
    ('withheld_', 'Sales (EU - net)')
    """
    is_sql = len(name) > _LONGEST_NAME or _SQL.search(name)
    return f"withheld_{digest(name)[:10]}" if is_sql else name


def without_sql_names(snapshot: Snapshot) -> Snapshot:
    """The snapshot with each such name replaced, so that searches, links and errors all use the new one."""
    names = [snapshot.scan(table).select(name=column) for table, column in _HOLDERS]
    doubtful = pl.concat(names).filter(pl.col("name").str.contains(r"[\s(]")).unique().collect()["name"]
    renamed = {name: new for name in doubtful if (new := without_sql(name)) != name}
    return RenamedSnapshot(snapshot, renamed) if renamed else snapshot


class RenamedSnapshot(Snapshot):
    def __init__(self, snapshot: Snapshot, renamed: Mapping[str, str]) -> None:
        vars(self).update(vars(snapshot))
        self._renamed = dict(renamed)

    def scan(self, table: Table[Any]) -> pl.LazyFrame:
        rows, columns = super().scan(table), []
        for name, kind in rows.collect_schema().items():
            item = kind.inner if isinstance(kind, pl.List) else None
            if name in NAME_FIELDS and kind == pl.String:
                columns.append(pl.col(name).replace(self._renamed))
            elif isinstance(item, pl.Struct) and "name" in item.to_schema():
                renamed = pl.element().struct.with_fields(pl.field("name").replace(self._renamed))
                columns.append(pl.col(name).list.eval(renamed))
        return rows.with_columns(columns)
