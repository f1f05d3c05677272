"""Streams. A stream has the columns of its table or view, and three that say what happened to each row."""

from typing import TYPE_CHECKING

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.objects import RENAMED_TO, object_name
from callisto_dagster.sql.expressions.values import Rel, Value, rel_of
from callisto_dagster.sql.objects.header import ObjectHeader, end_of_name, name_in, read_options, spelled
from callisto_dagster.sql.objects.state import note_creation
from callisto_dagster.sql.objects.statement import ObjectStatement, use_object
from callisto_dagster.sql.parser.tokens import word
from callisto_dagster.sql.queries.scope import BindContext
from callisto_dagster.sql.queries.table_names import table_named
from callisto_dagster.sql.records.declare import declare
from callisto_dagster.sql.session import BindSession
from callisto_dagster.sql.statements.writing import revise_write, store

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser

_METADATA = {"metadata$action": "varchar", "metadata$isupdate": "boolean", "metadata$row_id": "varchar"}
_DIRECTORY = {
    "relative_path": "varchar", "size": "number", "last_modified": "timestamp_tz", "md5": "varchar",
    "etag": "varchar", "file_url": "varchar",
}  # fmt: skip
_SOURCES = ("TABLE", "VIEW", "STAGE", "CLONE")
_MAX_RENAMES = 20


def read_stream(header: ObjectHeader, parser: "ScriptParser") -> ObjectStatement | None:
    rest = header.rest
    at = next((at for at in range(len(rest)) if word(rest, at) in _SOURCES), None)
    if at is None:
        return None
    end = end_of_name(rest, at + 1)
    source = name_in(rest[at + 1 : end], parser)
    given = {name: spelled(name, value) for name, value in read_options(rest[end:]).items()}
    options = digest(*sorted(f"{name} {value}" for name, value in given.items() if value != "FALSE"))
    return CreateStream(header, word(rest, at), source, options) if source else None


class CreateStream(ObjectStatement):
    """`options` is a hash of what decides its rows, such as APPEND_ONLY."""

    lasts = True

    def __init__(self, header: ObjectHeader, on: str, source: exp.Expr, options: str) -> None:
        self._header, self._on, self._source, self._options = header, on, source, options

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        name, source = (table_named(one, session) for one in (self._header.name, self._source))
        if name is None or source is None:
            return
        if self._on == "STAGE":
            rel = _directory(source, self._source, session)
        else:
            rel = session.read(_as_called_now(source, session), self._source)
        followed = tuple(session.found.reads)
        rel = rel if self._on == "CLONE" else self._changes_of(rel)
        store(session.canonical(name), "stream", rel, session, False)
        note_creation(self._header, session)
        revise_write(session, -1, holds=followed)

    def _changes_of(self, source: Rel) -> Rel:
        rows = digest("stream", source.rows, self._options)
        metadata = declare("", _METADATA, seed="stream").columns
        return Rel(
            [*source.names, *_METADATA],
            [*source.values, *(Value(one.value, type=one.type, declared=one.declared) for one in metadata)],
            rows,
            source.control,
            unlisted=source.unlisted,
        )


def _directory(stage: str, node: exp.Expr, session: BindSession) -> Rel:
    """A stage's directory table, which lists its files."""
    known = use_object(object_name("stage", stage), session, node)
    rel = rel_of(declare(f"@{stage}", _DIRECTORY, seed="directory"))
    rel.rows = known.rows if known else digest(stage)
    return rel


def _as_called_now(table: str, session: BindSession) -> str:
    """A stream that exists already goes on following its table under a new name."""
    for _ in range(_MAX_RENAMES if session.is_replay else 0):
        known = session.find(table)
        if not (known and known.gone and known.option(RENAMED_TO)):
            break
        table = known.option(RENAMED_TO)
    return table
