"""Hands each statement about one of Snowflake's objects to the code that reads its kind."""

from typing import TYPE_CHECKING

from callisto_dagster.model.objects import RUNS_BY_ITSELF
from callisto_dagster.sql.objects.grants import read_dropped_role, read_grant
from callisto_dagster.sql.objects.header import ObjectHeader, name_in, read_header, read_options, unset_names
from callisto_dagster.sql.objects.schemas import read_schema_change
from callisto_dagster.sql.objects.search import read_search_service
from callisto_dagster.sql.objects.semantic_views import read_semantic_view
from callisto_dagster.sql.objects.stages import read_copy, read_settings
from callisto_dagster.sql.objects.state import DropObject, RenameObject
from callisto_dagster.sql.objects.statement import ObjectStatement
from callisto_dagster.sql.objects.streams import read_stream
from callisto_dagster.sql.objects.tables import read_dynamic_table, read_external_table, read_table_change
from callisto_dagster.sql.objects.task_reading import read_enabling, read_task
from callisto_dagster.sql.parser.tokens import Tokens, word

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser

_PREFIXES = ("DYNAMIC", "ICEBERG")
_TABLES = ("dynamic table", "external table")


def read_object(tokens: Tokens, parser: "ScriptParser") -> bool:
    first = word(tokens, 0)
    if parser.dialect != "snowflake":
        return False
    if first in ("GRANT", "REVOKE"):
        return read_grant(tokens, parser)
    if first == "DROP" and "ROLE" in (word(tokens, 1), word(tokens, 2)):
        return read_dropped_role(tokens, parser)
    if first == "COPY":
        return read_copy(tokens, parser)
    if first in ("SELECT", "CALL"):
        return read_enabling(tokens, parser)
    header = read_header(tokens, parser) if first in ("CREATE", "ALTER", "DROP", "EXECUTE") else None
    if header is None or (first == "EXECUTE" and header.kind not in RUNS_BY_ITSELF):
        return False
    if header.kind in ("schema", "database"):
        return read_schema_change(header, parser)
    if _is_harmless(header):
        return True
    if first != "DROP" and header.kind in RUNS_BY_ITSELF:
        return read_task(header, parser)
    if (first, header.kind) == ("CREATE", "semantic view"):
        return read_semantic_view(header, parser)
    if first != "DROP" and header.kind == "search service":
        return read_search_service(header, parser)
    statement = _statement(header, parser)
    if statement:
        parser.add(statement, tokens)
    elif first == "ALTER" and header.kind == "dynamic table":  # All else is as for any table.
        parser.read_statement(
            [token for token in tokens[: header.start] if word([token], 0) not in _PREFIXES]
            + tokens[header.start :]
        )
        return True
    return statement is not None


def _is_harmless(header: ObjectHeader) -> bool:
    action, rest = word(header.rest, 0), header.rest[1:]
    if header.verb != "ALTER":
        return False
    if header.kind == "stage" and action == "REFRESH":  # It lists the stage's files anew.
        return True
    return (action == "SET" and not read_options(rest)) or (action, unset_names(rest)) == (
        "UNSET",
        ["comment"],
    )


def _statement(header: ObjectHeader, parser: "ScriptParser") -> ObjectStatement | None:
    rest = header.rest
    if header.verb == "DROP":
        return DropObject(header) if word(rest, 0) in ("", "RESTRICT", "CASCADE") else None
    if header.kind in _TABLES and header.verb == "ALTER":
        return read_table_change(header)
    if header.kind in _TABLES:
        return (read_dynamic_table if header.kind == "dynamic table" else read_external_table)(header, parser)
    if (word(rest, 0), word(rest, 1)) == ("RENAME", "TO"):
        new_name = name_in(rest[2:], parser)
        return RenameObject(header, new_name) if new_name else None
    if header.kind == "stream":
        return read_stream(header, parser) if header.verb == "CREATE" else None
    return read_settings(header, parser) if header.kind != "semantic view" else None
