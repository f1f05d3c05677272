"""What dbt checks at build time that a model's SQL does not show: contracts and `on_schema_change`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from callisto_dagster.model.code import Definition, Incremental
from callisto_dagster.model.code_spans import code
from callisto_dagster.sql import Column
from callisto_dagster.sql.records.datatypes import read_type

# dbt's aliases, and the names that every warehouse takes for one type.
_SYNONYMS = {"string": "varchar", "text": "varchar", "charactervarying": "varchar", "integer": "int"}
_SYNONYMS |= {"bool": "boolean", "numeric": "decimal", "number": "decimal", "doubleprecision": "double"}
_ALL_INTEGERS = dict.fromkeys(("bigint", "smallint", "tinyint", "int64"), "int")
_ADAPTER_SYNONYMS = {
    "snowflake": _ALL_INTEGERS | {"number": "int", "numeric": "int", "decimal": "int", "double": "float"},
    "bigquery": _ALL_INTEGERS | {"float64": "float"},
}
_KINDS = {
    "integer": re.compile(r"(tiny|small|big)?int(eger|64)?"),
    "decimal": re.compile(r"(decimal|numeric|number)(\(.*)?"),
    "float": re.compile(r"float\d*|double( precision)?|real"),
    "date": re.compile(r"date"),
    "timestamp": re.compile(r"(timestamp|datetime).*"),
}
# These dialects lack a boolean type or a date type.
_LOOSELY_TYPED = ("mysql", "tsql", "fabric", "oracle", "sqlite", "teradata", "ansi")


class ColumnChanges(NamedTuple):
    added: Sequence[str]
    removed: Sequence[str]
    retyped: Sequence[str]


def contract_breaches(definition: Definition, columns: Sequence[Column]) -> list[tuple[str, str]]:
    """Each column on which a model with exactly these columns breaks its enforced contract, and why."""
    contract = definition.contract
    if contract is None:
        return []
    promised = {column.name for column in contract.columns}
    built = {column.name: column for column in columns}
    reasons = [(c.name, "requires {}", c.line) for c in contract.columns if c.name not in built]
    reasons += [(name, "does not list {}", None) for name in built if name not in promised]
    reasons += [
        (column.name, "gives {} another type", column.line)
        for column in contract.columns
        if column.name in built and _cannot_be(built[column.name], column.type, definition.dialect)
    ]
    return [
        (name, f"its contract {said.format(code(name))} ({contract.file}{f':{line}' if line else ''})")
        for name, said, line in reasons
    ]


def _cannot_be(column: Column, promised: str | None, dialect: str) -> bool:
    coarse, name = read_type(promised)
    if "unknown" in (coarse, column.type) or dialect in _LOOSELY_TYPED:
        return False
    return coarse != column.type or _are_distinct(name or "", column.declared or "", dialect)


def next_run_failure(base: Definition, head: Definition, columns: ColumnChanges) -> str | None:
    """Why the next run fails on the table that production already holds, or None if it does not."""
    if base.incremental is None or head.incremental is None or base.target != head.target:
        return None
    policy = head.incremental.on_schema_change
    setting = _setting(head.incremental)
    if policy == "fail" and (changed := [*columns.added, *columns.removed, *columns.retyped]):
        return f"{setting} the next run fails on {_listed(changed)}"
    if policy in ("ignore", "add_only") and columns.removed:
        return f"{setting} the next run fails, since the table still has {_listed(columns.removed)}"
    return None


def full_refresh_warning(base: Definition, head: Definition, columns: ColumnChanges) -> str | None:
    """Why the table that production already holds needs rebuilding, or None if the next run copes."""
    before, after = base.incremental, head.incremental
    if before is None or after is None or base.target != head.target:
        return None
    reasons = []
    if set(before.unique_key) != set(after.unique_key):
        reasons.append(
            f"its unique key changes from {_listed(before.unique_key)} to {_listed(after.unique_key)}, "
            "and existing rows were merged on the old one"
        )
    reasons += _column_reasons(after, columns)
    if failure := next_run_failure(base, head, columns):
        reasons.append(failure)
    if not reasons:
        return None
    cure = "needs its table migrated" if head.materialization == "snapshot" else "needs a full refresh"
    return f"{code(head.name)} {cure}: {'; '.join(reasons)}."


def _setting(incremental: Incremental) -> str:
    return f"with {code(incremental.setting or f'on_schema_change: {incremental.on_schema_change}')}"


def _column_reasons(incremental: Incremental, columns: ColumnChanges) -> list[str]:
    """What a successful incremental run leaves out of date in the existing table."""
    policy, setting = incremental.on_schema_change, _setting(incremental)
    if policy == "fail":
        return []
    added, removed, retyped = columns
    reasons = []
    if added and policy == "ignore":
        reasons.append(f"{setting} the table does not get {_listed(added)}")
    elif added:
        reasons.append(f"existing rows stay null in {_listed(added)}")
    if removed and policy == "append_new_columns":
        reasons.append(f"{setting} the table keeps {_listed(removed)}, null in new rows")
    if retyped and policy != "sync_all_columns":
        reasons.append(f"{setting} the table keeps the old type of {_listed(retyped)}")
    return reasons


def _listed(names: Sequence[str], limit: int = 5) -> str:
    shown = ", ".join(map(code, names[:limit])) or "none"
    return f"{shown} and {len(names) - limit} more" if len(names) > limit else shown


def type_name(written: str | None, dialect: str) -> str:
    """
    >>> type_name("STRING", "postgres"), type_name("NUMBER(10, 2)", "snowflake")
    ('varchar', 'int(10,2)')
    """
    name, bracket, size = "".join((written or "").lower().split()).partition("(")
    return (_SYNONYMS | _ADAPTER_SYNONYMS.get(dialect, {})).get(name, name) + bracket + size


def _are_distinct(one: str, other: str, dialect: str) -> bool:
    """Whether two types are of different kinds, or are integers of widths that the adapter tells apart."""
    kinds = {next((k for k, names in _KINDS.items() if names.fullmatch(name)), None) for name in (one, other)}
    if dialect == "snowflake" and kinds == {"integer", "decimal"}:
        return False
    if kinds == {"integer"} and dialect in ("postgres", "redshift", "duckdb"):
        return type_name(one, dialect) != type_name(other, dialect)
    return len(kinds) == 2 and None not in kinds
