"""Column lineage of SQL on its own, with no store: one file, or a batch of statements with their schemas."""

import codecs
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import EdgeType
from callisto_dagster.model.objects import object_kind
from callisto_dagster.services.questions.given_schemas import GivenSchemas, Schemas
from callisto_dagster.sql import Bound, Source, SqlProblem, bind, parse
from callisto_dagster.sql.limits import ParserLimits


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
    schema: Raw = Raw(b"null")
    """`Schemas` as JSON. The lines of a batch mostly repeat it, so it is decoded once for all of them."""
    default_db: str | None = None
    default_schema: str | None = None


class _Identified(Struct):
    id: str | int | None = None


def _edges(bound: Bound) -> list[StatementEdge]:
    """Guesses are left to the notes. `*` stands for the columns of a table whose schema is not known."""
    written = [
        write.relation for write in (*bound.writes, *bound.unread_temporaries) if not object_kind(write.name)
    ]
    fed: list[tuple[End, Sequence[Source]]] = []
    for relation in (*written, *bound.results):
        name = relation.name or None
        fed += [(End(name, column.name), column.sources) for column in relation.columns]
        fed += [(End(name, "*"), [Source(part.table, "*")]) for part in relation.unlisted if part.table]
        fed.append((End(name, None), relation.row_sources))
    edges = [
        StatementEdge(
            End(one.table, one.column), to, one.type, one.subtype, one.path, one.masked, one.expression
        )
        for to, sources in fed
        for one in sources
        if not one.guessed
    ]
    return list(dict.fromkeys(edges))


def _in_words(problem: SqlProblem) -> str:
    return f"line {problem.line}, column {problem.column}: {problem.message}"


def lineage_of(request: LineageRequest, dialect: str) -> Lineage:
    """`dialect` applies where the request names none."""
    script = parse(request.sql, request.dialect or dialect, lists_skipped=False)
    schemas = GivenSchemas(bytes(request.schema), request.sql, script.dialect)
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
    return Lineage(request.id, _edges(bound), "; ".join(map(_in_words, faults)) or None, notes)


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
    script = parse(text, dialect, lists_skipped=False)
    if script.notes and not script.statements:
        first = script.notes[0]
        place = f"{file}:{first.line}:{first.column}"
        raise InputError(first.message, place=place, next_step="Check the SQL there, and --dialect.")
    given = Raw(msgspec.json.encode(known))
    return lineage_of(LineageRequest(text, str(file), dialect, given, database, schema), dialect)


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
