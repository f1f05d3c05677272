"""The schemas that a user gives to `sql-lineage`, as tables that the binder can look up."""

import re
from collections import Counter
from functools import lru_cache

import msgspec

from callisto_dagster.model.spelling import column_name, respell, split_name
from callisto_dagster.sql import Relation, SqlProblem, declare

Schemas = dict[str, dict[str, str | None]]
_Spellings = tuple[tuple[str, str], ...]

_QUOTED = re.compile(r'"(?<!\w")(?=([^"\n]{1,255})")')


def _bare(dotted: str) -> str:
    return ".".join(text for text, _ in split_name(dotted)).lower()


class _SchemaIndex:
    """Looks tables up ignoring case, and by suffix where one of the two names has fewer parts."""

    def __init__(self, schemas: Schemas, dialect: str) -> None:
        self._schemas, self._dialect = schemas, dialect
        self._tables = {_bare(table): table for table in schemas}
        self.columns = {column.lower() for columns in schemas.values() for column in columns}
        self.find = lru_cache(maxsize=1024)(self._find)

    def _find(self, name: str, spellings: _Spellings) -> Relation | None:
        bare = _bare(name)
        similar = (
            table for table in self._tables if table.endswith(f".{bare}") or bare.endswith(f".{table}")
        )
        close = [bare] if bare in self._tables else list(similar)
        if len(close) != 1:
            return None
        given = self._tables[close[0]]
        fullest = name if len(bare) >= len(close[0]) else respell(given, self._dialect)
        columns = self._schemas[given]
        twins, known = Counter(map(str.lower, columns)), dict(spellings)

        def spelled(column: str) -> str:
            lower = column.lower()
            return column_name(column, True, self._dialect) if twins[lower] > 1 else known.get(lower, lower)

        return declare(fullest, [(spelled(column), kind) for column, kind in columns.items()])


@lru_cache(maxsize=8)
def _index_of(schemas_json: bytes, dialect: str) -> _SchemaIndex:
    try:
        return _SchemaIndex(msgspec.json.decode(schemas_json, type=Schemas | None) or {}, dialect)
    except msgspec.ValidationError as error:
        raise msgspec.ValidationError(f"in `schema`: {error}") from error


class GivenSchemas:
    """For one script. A column is spelled as the script quotes it, until binding shows otherwise."""

    def __init__(self, schemas_json: bytes, sql: str, dialect: str) -> None:
        self._index = _index_of(schemas_json, dialect)
        self._spellings = {text.lower(): column_name(text, True, dialect) for text in _QUOTED.findall(sql)}

    def respell(self, errors: list[SqlProblem]) -> bool:
        """Adopts the spelling of each column that was not found. Returns whether any differs."""
        missed = {e.name.strip('"').lower(): e.name for e in errors if e.kind == "unknown_column"}
        fresh = {bare: name for bare, name in missed.items() if self._spellings.get(bare, bare) != name}
        self._spellings |= fresh
        return bool(fresh)

    def find(self, name: str) -> Relation | None:
        used = [pair for pair in self._spellings.items() if pair[0] in self._index.columns]
        return self._index.find(name, tuple(used))
