"""CREATE and ALTER of the objects that are only a set of options: stages, file formats and sequences."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.objects.files import (
    FILE_FORMAT,
    FileFormat,
    format_digest,
    options_digest,
    without_defaults,
)
from callisto_dagster.sql.objects.header import (
    OTHER_CLAUSES,
    ObjectHeader,
    Options,
    hashed,
    name_in,
    option_spans,
    position_of,
    read_options,
    unset_names,
)
from callisto_dagster.sql.objects.state import create_object, full_name, object_to_alter, with_options
from callisto_dagster.sql.objects.statement import ObjectStatement, define_object
from callisto_dagster.sql.parser.tokens import T, Tokens, tokens_for, word
from callisto_dagster.sql.queries.scope import BindContext
from callisto_dagster.sql.queries.table_names import location_at
from callisto_dagster.sql.records import Relation
from callisto_dagster.sql.statements.writing import revise_write

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser

# These decide whether a stage's files can be reached and listed, and not what is in them.
_OF_ACCESS = frozenset(
    {"storage_integration", "credentials", "encryption", "directory", "use_privatelink_endpoint"}
)
_OF_A_SEQUENCE = {"start": digest("1"), "increment": digest("1")}


def read_file_format(options: Options, parser: "ScriptParser") -> FileFormat | None:
    """Takes the FILE_FORMAT out of a statement's options."""
    value = options.pop(FILE_FORMAT, None)
    if value is None:
        return None
    is_list = word(value, 0) == "(" and word(value, 2) == "="
    inner = (
        read_options(value[1:-1])
        if is_list
        else {"format_name": value[1:-1] if word(value, 0) == "(" else value}
    )
    name = name_in(inner["format_name"], parser) if list(inner) == ["format_name"] else None
    return name or hashed(inner)


def read_copy(tokens: Tokens, parser: "ScriptParser") -> bool:
    """Reads a COPY without its FILE_FORMAT, which sqlglot refuses in some forms, and keeps that beside it."""
    start = position_of(tokens, "FILE_FORMAT", "=")
    if start is None or word(tokens, 1) != "INTO":
        return False
    end = start + next(option_spans(tokens[start:]))[2]
    rest = [*tokens[:start], *tokens[end + (word(tokens, end) == ",") :]]
    if position_of(rest, "FILE_FORMAT", "=") is not None:
        return False
    for statement in parser.statements_in(rest):
        statement.tree.meta[FILE_FORMAT] = read_file_format(read_options(tokens[start:end]), parser)
        parser.statements.append(statement)
    return True


def read_settings(header: ObjectHeader, parser: "ScriptParser") -> ObjectStatement | None:
    rest, action = header.rest, word(header.rest, 0) if header.verb == "ALTER" else ""
    if action == "UNSET":
        return SetOptions(header, {}, unset=unset_names(rest[1:]))
    if action != "SET" and (word(rest, 0) == "CLONE" or (action and header.kind != "sequence")):
        return None
    rest = rest[action == "SET" :]
    options = read_options(_with_equals_signs(rest) if header.kind == "sequence" else rest)
    if header.kind != "sequence" and OTHER_CLAUSES in options:
        return None
    file_format = read_file_format(options, parser)
    url = options["url"][0].text if options.get("url") else None
    return SetOptions(header, hashed(options), file_format, url)


def _with_equals_signs(tokens: Tokens) -> Tokens:
    """`START WITH 1 INCREMENT BY 2` as `START = 1 INCREMENT = 2`."""
    written: Tokens = []
    for at, token in enumerate(tokens):
        follows_name = at > 0 and word(tokens, at - 1) in ("START", "INCREMENT", "WITH", "BY")
        if word(tokens, at) in ("START", "INCREMENT"):
            written += [token, *tokens_for("=", token)]
        elif word(tokens, at) not in ("WITH", "BY") and not (follows_name and token.token_type is T.EQ):
            written.append(token)
    return written


class SetOptions(ObjectStatement):
    """Its rows are a hash of the options that bear on data, for those who use it to take into their own."""

    def __init__(
        self,
        header: ObjectHeader,
        options: dict[str, str],
        file_format: FileFormat | None = None,
        url: str | None = None,
        unset: list[str] | None = None,
    ) -> None:
        self._header, self._options, self._unset = header, options, unset or []
        self._file_format, self._url = file_format, url
        # A stage goes on using the file format that it names.
        self.lasts = header.kind == "stage"

    def bind(self, frame: BindContext) -> None:
        session, header = frame.session, self._header
        given = dict(self._options)
        if self._file_format is not None:
            given[FILE_FORMAT] = format_digest(self._file_format, session)
        if header.verb == "ALTER":
            if earlier := object_to_alter(header, session):
                define_object(earlier.name, session, self._configured(earlier, given), "alter")
        elif name := full_name(header.kind, header.name, session):
            relation = self._configured(Relation(session.canonical(name)), given)
            create_object(header, name, relation, session)
        if self._url and session.written and not header.is_temporary:
            revise_write(session, -1, location=location_at(self._url, session))

    def _configured(self, earlier: Relation, given: dict[str, str]) -> Relation:
        kind = self._header.kind
        options = dict(with_options(earlier, given, self._unset).options)
        if kind == "file format" and not earlier.open:
            options = without_defaults(options)
        elif kind == "sequence" and not earlier.open:
            options = _OF_A_SEQUENCE | options
        of_data = {name: value for name, value in options.items() if name not in (*_OF_ACCESS, FILE_FORMAT)}
        # Where no option says what it holds, only its name does.
        if earlier.open or kind == "sequence" or (kind == "stage" and "url" not in options):
            of_data[""] = digest(earlier.name)
        return replace(earlier, rows=options_digest(of_data), options=tuple(sorted(options.items())))
