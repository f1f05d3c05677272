"""The top-level blocks of a macro or snapshot file. Like dbt, this ignores whatever lies between them."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import NamedTuple

# The prefixes of the macros that `adapter.dispatch` chooses among.
ADAPTERS = (
    "athena", "bigquery", "clickhouse", "databricks", "dremio", "duckdb", "exasol", "fabric", "glue", "hive",
    "materialize", "mysql", "oracle", "postgres", "presto", "redshift", "snowflake", "spark", "sqlite",
    "sqlserver", "starrocks", "synapse", "teradata", "trino", "vertica",
)  # fmt: skip
_TAG = re.compile(
    r"\{#.*?(?:#\}|\Z)"
    r"|\{%[-+]?\s*+raw\s*+-?%\}.*?(?:\{%[-+]?\s*+endraw\s*+-?%\}|\Z)"
    r"|\{%[-+]?\s*+(?P<end>end)?(?P<kind>macro|test|snapshot|materialization)\b\s*+(?P<name>\w*+)(?P<close>\s*+[-+]?%\})?",
    re.DOTALL,
)


class Block(NamedTuple):
    kind: str
    name: str
    opening: re.Match[str]
    closing: re.Match[str]


def blocks(text: str) -> Iterator[Block]:
    """Raises ValueError for a block that is never closed."""
    opening, depth = None, 0
    for tag in _TAG.finditer(text):
        if opening is None:
            if tag["kind"] and not tag["end"]:
                opening, depth = tag, 1
        elif tag["kind"] == opening["kind"] and (tag["close"] or not tag["end"]):
            depth += -1 if tag["end"] else 1
            if depth == 0:
                yield Block(opening["kind"], opening["name"], opening, tag)
                opening = None
    if opening:
        raise ValueError(f"the {opening['kind']} `{opening['name']}` is never closed")


def macros_in(text: str) -> dict[str, str]:
    """Each macro's text by name. A generic test is the macro `test_<name>`."""
    found = {}
    for kind, name, opening, closing in blocks(text):
        rest = text[opening.end("name") : closing.start("end")]
        if kind in ("macro", "test"):
            full_name = name if kind == "macro" else f"test_{name}"
            found[full_name] = f"{{% macro {full_name}{rest}endmacro %}}"
        elif kind == "materialization":  # never called, but a change to it reaches its models
            found[f"materialization__{name}"] = found.get(f"materialization__{name}", "") + rest
    return found


@cache
def builtin_macros(package: str) -> dict[str, str]:
    """Our own versions of the macros of `dbt` or `dbt_utils`."""
    return macros_in((files(__package__) / "macros" / f"{package}.jinja").read_text(encoding="utf-8"))
