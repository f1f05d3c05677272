"""How names are found and written in source text, whatever template or program holds the SQL."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from sqlglot import Dialect

from callisto_dagster.model.spelling import column_name

_COMMENT = re.compile(
    r"('(?:[^'\\\n]|\\.)*+'|\"[^\"\n]*+\")"
    r"|--[^\n]*+|/\*.*?(?:\*/|\Z)|\{#.*?(?:#\}|\Z)|^[ \t]*+(?:#[ \t]|//)[^\n]*+",
    re.DOTALL | re.MULTILINE,
)
_BACKTICKS = ("bigquery", "mysql", "hive", "spark", "spark2", "databricks", "starrocks", "doris")
_PLAIN = re.compile(r"[a-z_][a-z\d_]*")
# The words that may follow a table in FROM, and so are not its alias.
CLAUSE_WORDS = frozenset((
    "where", "group", "order", "having", "qualify", "window", "limit", "offset", "fetch", "union", "except",
    "intersect", "minus", "join", "inner", "left", "right", "full", "cross", "natural", "asof", "semi",
    "anti", "outer", "lateral", "on", "using", "set", "when", "returning", "pivot", "unpivot", "select",
))  # fmt: skip


@dataclass(frozen=True)
class NewName:
    """A column's name before and after, as `model.spelling` has each and as the defining file writes it."""

    old: str
    new: str
    old_written: str
    new_written: str

    def in_place_of(self, word: str) -> str:
        """The new name, in the letter case that a reader's spelling of the old one suggests."""
        if word == self.old_written:
            return self.new_written
        if word.isupper():
            return self.new_written.upper()
        return self.new_written.lower() if word.islower() and self.new_written.isupper() else self.new_written

    def as_sql(self, word: str, dialect: str, is_quoted: bool = False) -> str:
        return sql_name(self.new, dialect, self.in_place_of(word), is_quoted)


def one_way(names: Collection[NewName]) -> list[NewName]:
    """Where one column takes another's name, an edited file does not show which of the two it means."""
    return [name for name in names if all(name.old != other.new for other in names)]


def bare(name: str) -> str:
    """A column's name without the quotes that `model.spelling` may keep."""
    return name[1:-1].replace('""', '"') if name.startswith('"') else name


def sql_name(name: str, dialect: str, written: str = "", is_quoted: bool = False) -> str:
    """A column as SQL must write it, in the letter case of `written` where that makes no difference.

    >>> [sql_name(name, "snowflake") for name in ("total", "order", "Net Value", '"total"')]
    ['total', '"ORDER"', '"Net Value"', '"total"']
    """
    written = written or bare(name)
    if not is_quoted and _PLAIN.fullmatch(name) and name not in _reserved_words():
        return written
    spellings = (written, bare(name), name.upper())
    exact = next((one for one in spellings if column_name(one, True, dialect) == name), written)
    mark = "`" if dialect in _BACKTICKS else '"'
    return mark + exact.replace(mark, mark * 2) + mark


@cache
def _reserved_words() -> frozenset[str]:
    """sqlglot lists none for most dialects. Quoting a word that another engine reserves does no harm."""
    generators = (Dialect.get_or_raise(name).generator_class for name in ("duckdb", "bigquery"))
    return frozenset(word for generator in generators for word in generator.RESERVED_KEYWORDS)


def word_pattern(*names: str) -> str:
    r"""Matches any of the names as a whole word, also after the `\n` of a string."""
    words = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return rf"(?:(?<![\w$])|(?<=\\[nt]))(?i:{words})(?![\w$])"


def blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def blank_comments(text: str) -> str:
    """The text with spaces in place of its comments, so that all else keeps its position."""
    return _COMMENT.sub(lambda found: found[1] or blank(found[0]), text)


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def has_upper_keywords(sql: str) -> bool:
    return sql.count("SELECT") + sql.count("FROM") > sql.count("select") + sql.count("from")


def keyword(word: str, sql: str) -> str:
    """In the letter case of the SQL's other keywords."""
    return word.upper() if has_upper_keywords(sql) else word
