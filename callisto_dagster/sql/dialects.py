"""Where engines differ in how they resolve names. Any dialect not named here gets the lenient defaults."""

from functools import cache
from threading import local

from msgspec import Struct
from msgspec.structs import replace
from sqlglot.dialects import DIALECT_MODULE_NAMES
from sqlglot.dialects.dialect import Dialect
from sqlglot.tokens import Tokenizer

from callisto_dagster.model.errors import InputError, did_you_mean


class Rules(Struct, frozen=True):
    name: str = "ansi"
    family: str = ""
    """The engine whose type rules it shares."""
    name_parts: int = 3
    """2 where a lone default database stands for the schema."""
    alias_in_select: bool = True
    alias_in_where: bool = True
    alias_in_join: bool = False
    alias_first: bool = False
    """In GROUP BY, HAVING, QUALIFY and ORDER BY, an alias beats a column of the same name."""
    structs: bool = True
    """`a.b` may be a field of column `a`, and a table's alias may stand for its whole row."""
    checks_fields: bool = False
    """A struct has a fixed set of fields, and reading another is an error."""
    implicit_recursion: bool = False
    implicit_lateral: bool = False
    checks_unused_ctes: bool = False
    checks_grouping: bool = True
    numbers_duplicates: bool = False
    """A repeated column name becomes `name_1` instead of being an error."""
    using_in_place: bool = False
    """`*` leaves a USING column where the left side has it, instead of first."""
    using_takes_columns: bool = False
    """A USING column belongs to neither side, so `t.*` leaves it out."""
    names_casts: bool = True
    """An unaliased cast of a column keeps the column's name."""
    values_names: tuple[str, int] = ("column", 1)
    rename_keeps_schema: bool = True


_STRICT = Rules(alias_in_select=False, alias_in_where=False)
_SPARK = Rules(checks_fields=True, name_parts=2, alias_in_where=False, values_names=("col", 1))
_TRINO = replace(
    _STRICT,
    family="trino",
    checks_fields=True,
    values_names=("_col", 0),
    names_casts=False,
    using_takes_columns=True,
)
_TSQL = replace(_STRICT, structs=False, implicit_recursion=True, checks_unused_ctes=True)
_MYSQL = replace(
    _STRICT,
    name_parts=2,
    structs=False,
    checks_grouping=False,
    values_names=("column_", 0),
    rename_keeps_schema=False,
)
_RULES = {
    "snowflake": Rules(
        family="snowflake",
        alias_in_join=True,
        structs=False,
        implicit_recursion=True,
        names_casts=False,
        rename_keeps_schema=False,
    ),
    "duckdb": Rules(
        family="duckdb",
        checks_fields=True,
        implicit_lateral=True,
        numbers_duplicates=True,
        using_in_place=True,
        names_casts=False,
        values_names=("col", 0),
    ),
    "postgres": replace(_STRICT, family="postgres", checks_unused_ctes=True),
    "redshift": Rules(),
    "bigquery": replace(_STRICT, family="bigquery", checks_fields=True, alias_first=True),
    "spark": _SPARK,
    "spark2": replace(_SPARK, alias_in_select=False),
    "databricks": _SPARK,
    "hive": replace(_STRICT, checks_fields=True, name_parts=2, values_names=("col", 1)),
    "trino": _TRINO,
    "presto": _TRINO,
    "athena": _TRINO,
    "tsql": _TSQL,
    "fabric": _TSQL,
    "mysql": _MYSQL,
    "oracle": replace(_STRICT, name_parts=2, implicit_recursion=True, checks_grouping=False),
    "sqlite": Rules(name_parts=2, checks_grouping=False, numbers_duplicates=True, implicit_recursion=True),
    "clickhouse": Rules(name_parts=2, alias_first=True, alias_in_join=True, checks_grouping=False),
}
_SYNONYMS = {"postgresql": "postgres", "mssql": "tsql", "sqlserver": "tsql", "t-sql": "tsql"}


def dialect_name(given: str) -> str:
    """sqlglot's name for a dialect, or `ansi`.

    >>> dialect_name("PostgreSQL")
    'postgres'
    """
    name = given.strip().lower()
    name = _SYNONYMS.get(name, name)
    if name == "ansi" or name in DIALECT_MODULE_NAMES:
        return name
    known = ["ansi", *sorted(DIALECT_MODULE_NAMES)]
    hint = did_you_mean(name, known) or f"Use one of: {', '.join(known)}."
    raise InputError(f"there is no SQL dialect named {given!r}", next_step=hint)


@cache
def rules_of(name: str) -> Rules:
    return replace(_RULES.get(name) or Rules(checks_grouping=False), name=name)


@cache
def grammar_of(name: str) -> Dialect:
    return Dialect.get_or_raise(None if name == "ansi" else name)


_THREAD = local()


def tokenizer_of(name: str) -> Tokenizer:
    """A tokenizer is kept for each thread, since making one takes as long as reading a short statement."""
    made: dict[str, Tokenizer] = vars(_THREAD)
    if name not in made:
        made[name] = grammar_of(name).tokenizer()
    return made[name]
