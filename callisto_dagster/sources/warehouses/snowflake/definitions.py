"""From the views of tasks, routines, policies and the like to the SQL that would create each object.

The binder then reads the account's objects as it reads a repository's. Every name is written in quotes.
"""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import msgspec
import polars as pl

from callisto_dagster.model.secrets import scrub
from callisto_dagster.model.spelling import split_name
from callisto_dagster.model.tables.snowflake import DefinitionKind
from callisto_dagster.sources.warehouses.snowflake import definition_views as views
from callisto_dagster.sources.warehouses.snowflake.names import full_name, quoted, scrubbed
from callisto_dagster.sources.warehouses.snowflake.usage_view import UsageView

# One row of a view, by column.
Row = dict[str, Any]

_PLAIN_TYPE = r"\w+(?: precision)?(?:\s*\((?:[^()]|\([^()]*\))*\))?"
_PARAMETER = re.compile(rf'(?:^\(?|,)\s*("(?:[^"]|"")+"|[^\s,()]+)\s+({_PLAIN_TYPE})', re.IGNORECASE)
_FORMAT_OPTIONS = ("record_delimiter", "field_delimiter", "field_optionally_enclosed_by")


class DefinitionWriter(NamedTuple):
    kind: DefinitionKind
    # Takes a row and its object's name in SQL. None where the row lacks what defines the object.
    sql_of: Callable[[Row, str], str | None]


def definitions(view: UsageView, frame: pl.DataFrame) -> pl.DataFrame:
    """The rows of `raw_snowflake_definitions` for the view's objects that exist."""
    kind, sql_of = LOWERINGS[view]
    texts = [name for name, type_ in view.columns.items() if type_ == "text" and name not in view.keys]
    rows = (
        frame.filter(view.is_live)
        .drop_nulls(view.keys)
        .with_columns(scrubbed(name).alias(name) for name in texts)
    )
    if view in views.SEMANTIC:
        # CREATE OR REPLACE gives a new id, and the old parts may be marked as deleted later.
        number = pl.col("semantic_view_id").cast(pl.Int64, strict=False)
        rows = rows.filter(number.eq_missing(number.max().over(view.keys)))
    sql = [sql_of(row, _name(row, view.keys)) for row in rows.iter_rows(named=True)]
    owner = next((name for name in view.columns if name.endswith("owner")), None)
    return rows.select(
        name=full_name(*view.keys),
        kind=pl.lit(kind),
        part=pl.concat_str(pl.lit(None, pl.String), *view.parts, separator=".", ignore_nulls=True),
        sql=pl.Series([text and scrub(text) for text in sql], dtype=pl.String),
        owner=pl.col(owner) if owner else pl.lit(None, pl.String),
        suspended=pl.col("state").str.to_lowercase() == "suspended" if "state" in view.columns else False,
    ).head(rows.height)


def listed_names(text: str | None) -> list[str]:
    """The names in an ARRAY, which arrives as JSON, or in a list with commas."""
    try:
        return msgspec.json.decode(text or "[]", type=list[str])
    except msgspec.DecodeError:
        return [name.strip(' "') for name in (text or "").strip("[] \n").split(",") if name.strip(' "')]


def _name(row: Row, columns: Iterable[str]) -> str:
    return ".".join(quoted(row[column]) for column in columns if row[column])


def _dotted(text: str) -> str:
    """A full name that Snowflake wrote out. Its parts are as stored, whether or not they come in quotes."""
    return ".".join(quoted(part) for part, _ in split_name(text))


def _column_list(names: Iterable[str]) -> str:
    return f"({', '.join(map(quoted, names))})"


def _string(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def _lines(*lines: str | None) -> str:
    """Each clause has a line to itself, since the user's SQL before it may end in a comment."""
    return "\n".join(filter(None, lines))


def _parameters(signature: str | None, suffix: str = "") -> str:
    """The parameters of a signature such as `(A NUMBER, B VARCHAR)`, each with the suffix."""
    found = _PARAMETER.findall(signature or "")
    return f"({', '.join(f'{name} {type_}{suffix}' for name, type_ in found)})"


def _routine(kind: str, row: Row, name: str) -> str | None:
    body = row[f"{kind}_definition"]
    # Without its parameters, a function's body cannot be bound. A procedure's statements still can.
    if not body or (kind == "function" and not row["argument_signature"]):
        return None
    return _lines(
        # The views do not say which arguments have a default, so leaving one out must not look like an error.
        f"create or replace {kind} {name}{_parameters(row['argument_signature'], ' default unknown')}",
        f"returns {row['data_type'] or 'variant'} language {row[f'{kind}_language'] or 'sql'} as",
        _string(body) if "$$" in body else f"$$\n{body}\n$$",
    )


def _policy(kind: str, row: Row, name: str) -> str | None:
    if not (row["policy_body"] and _PARAMETER.search(row["policy_signature"] or "")):
        return None
    returns = row["policy_return_type"] or ("variant" if kind == "masking" else "boolean")
    return _lines(
        f"create or replace {kind} policy {name} as {_parameters(row['policy_signature'])}",
        f"returns {returns} ->",
        row["policy_body"],
    )


class _TaskRelations(msgspec.Struct, rename="pascal"):
    predecessors: list[str] = []
    finalized_root_task: str | None = None


def _task(row: Row, name: str) -> str | None:
    if not row["definition"]:
        return None
    try:
        relations = msgspec.json.decode(row["task_relations"] or "{}", type=_TaskRelations)
    except msgspec.DecodeError:
        relations = _TaskRelations()
    after = listed_names(row["predecessors"]) or relations.predecessors
    return _lines(
        f"create or replace task {name}",
        *_schedule(row),
        relations.finalized_root_task and f"finalize = {_dotted(relations.finalized_root_task)}",
        f"after {', '.join(map(_dotted, after))}" if after else None,
        row["condition"] and f"when {row['condition']}",
        "as",
        row["definition"],
    )


def _schedule(row: Row) -> list[str | None]:
    return [
        row["warehouse"] and f"warehouse = {quoted(row['warehouse'])}",
        row["schedule"] and f"schedule = {_string(row['schedule'])}",
    ]


def _alert(row: Row, name: str) -> str | None:
    if not row["condition"]:
        return None
    return _lines(
        f"create or replace alert {name}",
        *_schedule(row),
        "if (exists (",
        row["condition"].rstrip(";"),
        ")) then",
        row["action"] or "select 1",
    )


def _stream(row: Row, name: str) -> str | None:
    # In place of a source that the role may not see, SHOW writes a sentence.
    if len(split_name(row["table_name"] or "")) != 3:
        return None
    source = (row["source_type"] or "table").lower().replace("_", " ").replace("directory table", "stage")
    mode = (row["mode"] or "").lower()
    option = f" {mode} = true" if mode in ("append_only", "insert_only") else ""
    return f"create or replace stream {name} on {source} {_dotted(row['table_name'])}{option}"


def _file_format(row: Row, name: str) -> str:
    return _lines(
        f"create or replace file format {name}",
        row["file_format_type"] and f"type = {row['file_format_type']}",
        *(f"{option} = {_string(row[option])}" for option in _FORMAT_OPTIONS if row[option]),
        f"skip_header = {row['skip_header']}" if row["skip_header"] else None,
    )


def _search_service(row: Row, name: str) -> str | None:
    if not (row["definition"] and row["search_column"]):
        return None
    attributes = listed_names(row["attribute_columns"])
    return _lines(
        f"create or replace cortex search service {name} on {quoted(row['search_column'])}",
        f"attributes {', '.join(map(quoted, attributes))}" if attributes else None,
        row["warehouse"] and f"warehouse = {quoted(row['warehouse'])}",
        row["target_lag"] and f"target_lag = {_string(row['target_lag'])}",
        "as",
        row["definition"],
    )


# A semantic view is spread over several views. Each row gives one item of a clause of its CREATE statement.


def _semantic_view(row: Row, name: str) -> str:
    return f"create or replace semantic view {name}"


def _semantic_table(row: Row, _: str) -> str | None:
    base = _name(row, ("base_table_database_name", "base_table_schema_name", "base_table_name"))
    source = f"(\n{row['definition']}\n)" if row["definition"] else base
    if not (source and row["semantic_table_name"]):
        return None
    try:
        unique = msgspec.json.decode(row["unique_keys"] or "[]", type=list[list[str]])
    except msgspec.DecodeError:
        unique = []
    primary = listed_names(row["primary_keys"])
    return _lines(
        f"{quoted(row['semantic_table_name'])} as {source}",
        f"primary key {_column_list(primary)}" if primary else None,
        *(f"unique {_column_list(key)}" for key in unique),
    )


def _semantic_relationship(row: Row, _: str) -> str | None:
    own, other = listed_names(row["foreign_keys"]), listed_names(row["ref_keys"])
    if not (own and row["semantic_table_name"] and row["ref_semantic_table_name"]):
        return None
    # A range join gives JSON objects in place of the names.
    is_plain = other and not any("{" in key for key in other)
    return (
        f"{quoted(row['semantic_table_name'])} {_column_list(own)} "
        f"references {quoted(row['ref_semantic_table_name'])} {_column_list(other) if is_plain else ''}"
    )


def _semantic_expression(kind: str, row: Row, _: str) -> str | None:
    own = f"semantic_{kind}_name"
    if not (row[own] and row["expression"]):
        return None
    return f"{_name(row, ('semantic_table_name', own))} as {row['expression']}"


LOWERINGS: dict[UsageView, DefinitionWriter] = {
    views.FUNCTIONS: DefinitionWriter("function", partial(_routine, "function")),
    views.PROCEDURES: DefinitionWriter("procedure", partial(_routine, "procedure")),
    views.MASKING_POLICIES: DefinitionWriter("masking policy", partial(_policy, "masking")),
    views.ROW_ACCESS_POLICIES: DefinitionWriter("row access policy", partial(_policy, "row access")),
    views.TASKS: DefinitionWriter("task", _task),
    views.ALERTS: DefinitionWriter("alert", _alert),
    views.STREAMS: DefinitionWriter("stream", _stream),
    views.FILE_FORMATS: DefinitionWriter("file format", _file_format),
    views.SEARCH_SERVICES: DefinitionWriter("search service", _search_service),
    views.SEMANTIC_VIEWS: DefinitionWriter("semantic view", _semantic_view),
    views.SEMANTIC_TABLES: DefinitionWriter("semantic table", _semantic_table),
    views.SEMANTIC_RELATIONSHIPS: DefinitionWriter("semantic relationship", _semantic_relationship),
    views.SEMANTIC_FACTS: DefinitionWriter("semantic fact", partial(_semantic_expression, "fact")),
    views.SEMANTIC_DIMENSIONS: DefinitionWriter(
        "semantic dimension", partial(_semantic_expression, "dimension")
    ),
    views.SEMANTIC_METRICS: DefinitionWriter("semantic metric", partial(_semantic_expression, "metric")),
}
