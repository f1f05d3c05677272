"""Chooses the dialect of a model's SQL. LookML names only a connection, whose dialect is set in Looker."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice

from callisto_dagster.identity.naming import dialect_of
from callisto_dagster.model.code import ChosenDialect, LookerConnection, ReadOptions
from callisto_dagster.model.spelling import respell
from callisto_dagster.readers.dialects import Dialects
from callisto_dagster.readers.lookml.project.syntax import LookmlParameter
from callisto_dagster.readers.lookml.queries.expressions import REFERENCE
from callisto_dagster.readers.lookml.queries.liquid import without_tags
from callisto_dagster.sql import detect_dialect

_SAMPLE = 200
# Looker quotes names as the engine does when it makes a view from a table.
_QUOTING = {
    "bigquery": re.compile(r"`[\w-]+\.[\w.-]+`|`[\w-]+`\.`?\w+`?\.\w"),
    "snowflake": re.compile(r'\$\{TABLE\}\."[A-Z_\d]+"'),
    "postgres": re.compile(r'\$\{TABLE\}\."[a-z_\d]+"'),
    "mysql": re.compile(r"\$\{TABLE\}\.`"),
}


def choose_dialect(
    views: Iterable[LookmlParameter],
    path: str,
    connection: LookerConnection | None,
    options: ReadOptions,
    dialects: Dialects,
) -> ChosenDialect:
    if stated := connection and dialect_of(connection.namespace):
        return ChosenDialect(stated, "option")
    usual = dialects.of(path)
    if usual.source == "option":
        return usual
    sample = list(islice(views, _SAMPLE))
    tables = (respell(view.text("sql_table_name").replace("`", ""), "") for view in sample)
    if known := Counter(filter(None, map(options.dialect_of_table, filter(None, tables)))):
        return ChosenDialect(known.most_common(1)[0][0], "catalog")
    if not usual.is_guessed:
        return usual
    texts = [
        "\n".join([view.text("sql_table_name"), *(one.text("sql") for one in view.children)])
        for view in sample
    ]
    found = detect_dialect(REFERENCE.sub("x", without_tags(text)) for text in texts)
    if found and found.proved:
        return ChosenDialect(found.dialect, "sql")
    quoting = next((name for name, pattern in _QUOTING.items() if any(map(pattern.search, texts))), None)
    if quoting or (found and usual.source == "default"):
        return ChosenDialect(quoting or (found.dialect if found else usual.dialect), "guess")
    return usual
