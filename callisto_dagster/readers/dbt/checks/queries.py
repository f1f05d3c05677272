"""Small queries that stand for what dbt asks of a table's columns."""

import re
from collections.abc import Iterable
from functools import lru_cache

from callisto_dagster.model.code import DeclaredColumn
from callisto_dagster.readers.sandbox.dbt_objects import DbtColumn

NAME = re.compile(r"""[^\W\d][\w$]*+|"[^"]+"|`[^`]+`""")


def select(expressions: Iterable[str], table: str) -> str:
    return "select " + "\n, ".join(list(expressions) or ["1"]) + f"\nfrom {table}"


def quoted(spelled: str, dialect: str) -> str:
    """SQL for a column whose name is in our spelling. It may be a reserved word."""
    return DbtColumn.of(DeclaredColumn(spelled), dialect).quoted


@lru_cache(maxsize=4096)
def is_sound(expression: str, dialect: str) -> bool:
    """Whether we can read an expression that a setting holds. One that we cannot proves no fault."""
    from callisto_dagster.sql import bind, parse  # late, so that the sandbox never loads sqlglot

    if not expression.strip() or "{{" in expression or "{%" in expression:
        return False
    bound = bind(parse(select([expression], "t"), dialect), lambda _: None)
    return bool(bound.results) and not (bound.errors or bound.blind_spots)
