"""Column lineage of SQL on its own, with no store: one file, or a batch of statements with their schemas."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

import msgspec
from msgspec import Struct

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import EdgeType
from callisto_dagster.model.objects import object_kind
from callisto_dagster.model.spelling import column_name, respell, split_name
from callisto_dagster.sql import Bound, Relation, Source, SqlProblem, bind, declare, parse
from callisto_dagster.sql.limits import ParserLimits

Schemas = dict[str, dict[str, str | None]]

_QUOTED = re.compile(r'(?=(?<!\w)"([^"\n]{1,255})")')


class End(Struct, frozen=True, gc=False):
    dataset: str | None
    column: str | None


class StatementEdge(Struct, frozen=True, gc=False, omit_defaults=True):
    source: End = msgspec.field(name="from")
    to: End
    type: EdgeType
    subtype: str
    path: str = ""
    masked: bool = False
    expression: str = ""


class Lineage(Struct):
    id: str | int | None
    edges: list[StatementEdge]
    error: str | None
    """Why the engine would refuse the SQL, or why it could not be read. Edges may still be there."""
    notes: list[str]


class LineageRequest(Struct):
    sql: str
    id: str | int | None = None
    dialect: str | None = None
    schema: Schemas | None = None
    default_db: str | None = None
    default_schema: str | None = None


class _Identified(Struct):
    id: str | int | None = None


@lru_cache(maxsize=4096)
def _bare(dotted: str) -> str:
    return ".".join(text for text, _ in split_name(dotted)).lower()


class _GivenSchemas:
    """Looks tables up ignoring case, and by suffix where one of the two names has fewer parts."""

    def __init__(self, schemas: Schemas, sql: str, dialect: str) -> None:
        self._schemas, self._dialect = schemas, dialect
        self._tables = {_bare(table): table for table in schemas}
        # A column is taken to be spelled as the SQL quotes it, until binding shows otherwise.
        quoted = _QUOTED.findall(sql) if '"' in sql else ()
        self._spellings = {text.lower(): column_name(text, True, dialect) for text in quoted}

    def respell(self, errors: list[SqlProblem]) -> bool:
        """Adopts the spelling of each column that was not found. Returns whether any differs."""
        missed = {e.name.strip('"').lower(): e.name for e in errors if e.kind == "unknown_column"}
        fresh = {bare: name for bare, name in missed.items() if self._spellings.get(bare, bare) != name}
        self._spellings |= fresh
        return bool(fresh)

    def find(self, name: str) -> Relation | None:
        bare = _bare(name)
        similar = (
            table for table in self._tables if table.endswith(f".{bare}") or bare.endswith(f".{table}")
        )
        close = [bare] if bare in self._tables else list(similar)
        if len(close) != 1:
            return None
        given = self._tables[close[0]]
        fullest = name if len(bare) >= len(close[0]) else respell(given, self._dialect)
        columns, spellings = tuple(self._schemas[given].items()), tuple(self._spellings.items())
        return _declared(fullest, columns, spellings, self._dialect)


@lru_cache(maxsize=256)
def _declared(
    name: str,
    columns: tuple[tuple[str, str | None], ...],
    spellings: tuple[tuple[str, str], ...],
    dialect: str,
) -> Relation:
    """The lines of a batch mostly repeat their schemas, so each table is prepared once."""
    twins, known = Counter(column.lower() for column, _ in columns), dict(spellings)

    def spelled(column: str) -> str:
        lower = column.lower()
        return column_name(column, True, dialect) if twins[lower] > 1 else known.get(lower, lower)

    return declare(name, [(spelled(column), kind) for column, kind in columns])


def _edge(source: Source, to: End) -> StatementEdge:
    start = End(source.table, source.column)
    return StatementEdge(
        start, to, source.type, source.subtype, source.path, source.masked, source.expression
    )


def _edges(bound: Bound) -> Iterator[StatementEdge]:
    """Guesses are left to the notes. `*` stands for the columns of a table whose schema is not known."""
    written = [
        write.relation for write in (*bound.writes, *bound.unread_temporaries) if not object_kind(write.name)
    ]
    for relation in (*written, *bound.results):
        name = relation.name or None
        for column in relation.columns:
            yield from (
                _edge(source, End(name, column.name)) for source in column.sources if not source.guessed
            )
        yield from (
            _edge(Source(part.table, "*"), End(name, "*")) for part in relation.unlisted if part.table
        )
        yield from (_edge(source, End(name, None)) for source in relation.row_sources if not source.guessed)


def _in_words(problem: SqlProblem) -> str:
    return f"line {problem.line}, column {problem.column}: {problem.message}"


def lineage_of(request: LineageRequest, dialect: str) -> Lineage:
    """`dialect` applies where the request names none."""
    script = parse(request.sql, request.dialect or dialect)
    schemas = _GivenSchemas(request.schema or {}, request.sql, script.dialect)
    attempt = partial(
        bind,
        script,
        schemas.find,
        database=request.default_db,
        schema=request.default_schema,
        word_sources=True,
    )
    bound = attempt()
    if schemas.respell(bound.errors):
        bound = min(bound, attempt(), key=lambda each: len(each.errors))
    faults = sorted([*bound.errors, *bound.blind_spots])
    blind = set(bound.blind_spots)
    notes = [_in_words(note) for note in bound.notes if note not in blind]
    return Lineage(
        request.id, list(dict.fromkeys(_edges(bound))), "; ".join(map(_in_words, faults)) or None, notes
    )


def _bytes_of(file: Path) -> bytes:
    try:
        return file.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise InputError(
            error.strerror or "cannot be read", place=str(file), next_step="Check the path."
        ) from error


def _read(file: Path) -> str:
    try:
        return _bytes_of(file).decode()
    except UnicodeDecodeError as error:
        raise InputError("is not UTF-8 text", place=str(file), next_step="Save it as UTF-8.") from error


def file_lineage(
    file: Path, dialect: str, schemas: Path | None, database: str | None, schema: str | None
) -> Lineage:
    """Raises InputError if no statement of the file can be read."""
    try:
        known = msgspec.json.decode(_read(schemas), type=Schemas) if schemas else None
    except msgspec.DecodeError as error:
        shape = 'Write it as {"table": {"column": "type"}}.'
        raise InputError(f"is not a schema file: {error}", place=str(schemas), next_step=shape) from error
    text = _read(file)
    script = parse(text, dialect)
    if script.notes and not script.statements:
        first = script.notes[0]
        place = f"{file}:{first.line}:{first.column}"
        raise InputError(first.message, place=place, next_step="Check the SQL there, and --dialect.")
    return lineage_of(LineageRequest(text, str(file), dialect, known, database, schema), dialect)


def batch_lineage(file: Path, dialect: str) -> Iterator[Lineage]:
    """One result for each line that is not blank."""
    for number, line in enumerate(_bytes_of(file).splitlines(), 1):
        if not line.strip():
            continue
        try:
            # With the collector paused for the whole line, it visits the syntax tree once, to free it.
            with ParserLimits(0):
                lineage = lineage_of(msgspec.json.decode(line, type=LineageRequest), dialect)
            yield lineage
        except (msgspec.DecodeError, UnicodeDecodeError, InputError, RecursionError) as error:
            yield Lineage(_id_of(line), [], f"line {number} of the batch: {error}", [])


def _id_of(line: bytes) -> str | int | None:
    try:
        return msgspec.json.decode(line, type=_Identified).id
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
