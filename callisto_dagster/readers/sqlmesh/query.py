"""Turns a model's expanded query into the SELECT whose result SQLMesh stores."""

from functools import lru_cache

from sqlglot import exp, parse, parse_one
from sqlglot.errors import ErrorLevel, SqlglotError

from callisto_dagster import sql
from callisto_dagster.model.code import Variant
from callisto_dagster.readers.lines import at_line, concatenated
from callisto_dagster.readers.sqlmesh.properties import ModelProperties
from callisto_dagster.readers.sqlmesh.tokens import SqlMeshToken, Tokens, as_sql, items, text_of
from callisto_dagster.sql.dialects import grammar_of

_AFTER_SELECT_LIST = ("from", "union", "intersect", "where", "order", "limit")


def stored_query(tokens: Tokens, properties: ModelProperties, dialect: str, line: int) -> Variant:
    query = executable(_with_named_casts(tokens, dialect), dialect)
    declared = items(properties.given.get("columns", ()))
    if properties.materialization == "snapshot":
        query = _selecting([at_line(one, line) for one in ("*", *_validity(properties))], query)
    if declared:
        casts = [
            at_line(f"CAST({one[0].text} AS {text_of(one[1:])}) AS {one[0].text}", one[0].line)
            for one in declared
        ]
        listed = {one[0].word for one in declared}
        added = _validity_names(properties) if properties.materialization == "snapshot" else ()
        query = _selecting(
            [*casts, *(at_line(name, line) for name in added if name.lower() not in listed)], query
        )
    return query


def _selecting(columns: list[Variant], query: Variant) -> Variant:
    line = columns[0].file_line(1)
    parts = [
        at_line("SELECT", line),
        concatenated(columns, separator=",\n"),
        at_line("FROM (", line),
        query,
        at_line(") AS query", line),
    ]
    return concatenated(parts, separator="\n")


def _validity_names(properties: ModelProperties) -> list[str]:
    return [properties.text(f"{name}_name", name) for name in ("valid_from", "valid_to")]


def _validity(properties: ModelProperties) -> list[str]:
    """The two columns that a slowly changing dimension adds. They depend on the columns that it watches."""
    is_by_column = properties.kind == "scd_type_2_by_column"
    watched = (
        properties.expressions("columns")
        if is_by_column
        else [properties.text("updated_at_name", "updated_at")]
    )
    changed = " OR ".join(f"({one}) IS NOT NULL" for one in watched) or "TRUE"
    type = properties.text("time_data_type", "TIMESTAMP")
    moments = (":execution_ts", ":end_ts")
    return [
        f"CAST(CASE WHEN {changed} THEN {moment} END AS {type}) AS {name}"
        for name, moment in zip(_validity_names(properties), moments, strict=True)
    ]


def executable(tokens: Tokens, dialect: str) -> Variant:
    """SQLMesh parses SQL with sqlglot and writes it out again, so it takes more than the engine would."""
    written = as_sql(tokens)
    if not sql.parse(written.sql, dialect).errors:
        return written
    try:
        grammar = grammar_of(dialect)
        trees = filter(None, parse(written.sql, dialect=grammar))
        again = ";\n".join(tree.sql(grammar, unsupported_level=ErrorLevel.IGNORE) for tree in trees)
    except (SqlglotError, RecursionError):
        return written
    return written if sql.parse(again, dialect).errors else at_line(again, written.file_line(1))


def _with_named_casts(tokens: Tokens, dialect: str) -> list[SqlMeshToken]:
    """SQLMesh names `id::INT` after its column, whatever the engine would call it."""
    found: list[SqlMeshToken] = []
    start = None  # of the selected expression that is being read
    for token in (*tokens, SqlMeshToken("", 0)):
        is_end = token.word in _AFTER_SELECT_LIST or not token.text
        if start is not None and (is_end or token.text == ","):
            item = found[start:]
            if any(one.text == "::" or one.word.endswith("cast") for one in item) and all(
                one.word != "as" for one in item
            ):
                name = _name_of_cast(text_of(item), dialect)
                found += [SqlMeshToken(text, item[-1].line) for text in ("AS", name)] if name else []
            start = None if is_end else len(found) + 1
        found.append(
            token if token.inner is None else token._replace(inner=_with_named_casts(token.inner, dialect))
        )
        if token.word == "select" or (token.word == "distinct" and start == len(found) - 1):
            start = len(found)
    return found[:-1]


@lru_cache(maxsize=4096)
def _name_of_cast(expression: str, dialect: str) -> str | None:
    try:
        node = parse_one(expression, dialect=grammar_of(dialect))
    except (SqlglotError, RecursionError):
        return None
    while isinstance(node, exp.Cast):
        node = node.this
        if isinstance(node, exp.Column):
            return str(node.this.sql(grammar_of(dialect)))
    return None
