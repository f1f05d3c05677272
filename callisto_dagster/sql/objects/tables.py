"""Dynamic tables and external tables, whose options say how they are filled."""

from typing import TYPE_CHECKING

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest, narrowed
from callisto_dagster.model.objects import EXECUTED, STATE, SUSPENDED, object_kind
from callisto_dagster.sql.expressions.binding import bind_expression
from callisto_dagster.sql.expressions.values import CARRY, Rel, Value
from callisto_dagster.sql.objects.files import FileFormat, format_digest, options_digest
from callisto_dagster.sql.objects.header import ObjectHeader, hashed, option_spans, position_of, read_options
from callisto_dagster.sql.objects.stages import read_file_format
from callisto_dagster.sql.objects.state import note_creation, with_options
from callisto_dagster.sql.objects.statement import ObjectStatement
from callisto_dagster.sql.parser import tokens as cut
from callisto_dagster.sql.parser.options import header_of
from callisto_dagster.sql.parser.tokens import Tokens, spelling, tokens_for, word
from callisto_dagster.sql.queries.inputs import read_files
from callisto_dagster.sql.queries.joins import FromClause
from callisto_dagster.sql.queries.scope import BindContext, Input, Scope
from callisto_dagster.sql.queries.table_names import location_at, table_named
from callisto_dagster.sql.records import Relation
from callisto_dagster.sql.records.scans import split_scans, with_scans
from callisto_dagster.sql.statements.alter import target_of
from callisto_dagster.sql.statements.definitions import new_column
from callisto_dagster.sql.statements.writing import contents, revise_write, store

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser, Statement

# These decide how fresh a table is, and not what its rows hold.
_OF_REFRESH = ("target_lag", "refresh_mode", "scheduler", "auto_refresh", "refresh_on_create")
_WITHOUT_EFFECT = {"refresh_mode": digest("AUTO"), "auto_refresh": digest("TRUE")}
# `narrowed` adds fingerprints up, so the second of these undoes the first.
_STOPPED = digest(SUSPENDED)
_STARTED = f"{2**64 - int(_STOPPED, 16):x}"


def _taken_out(tokens: Tokens, names: tuple[str, ...]) -> tuple[Tokens, Tokens]:
    """The options of these names, and all else."""
    taken: Tokens = []
    left: Tokens = []
    for name, start, end in option_spans(tokens):
        (taken if name in names else left).extend(tokens[start:end])
    return taken, left


def _refresh_options(tokens: Tokens) -> dict[str, str]:
    found = hashed(read_options(tokens), harmless=["initialize"])
    return {name: value for name, value in found.items() if _WITHOUT_EFFECT.get(name) != value}


def read_dynamic_table(header: ObjectHeader, parser: "ScriptParser") -> ObjectStatement | None:
    """Reads it as a plain CREATE, and then as the MERGE or INSERT of its REFRESH USING, if it has one."""
    tokens, parts = header.tokens, header_of(header.tokens)
    if parts is None:
        return None
    using = position_of(tokens, "REFRESH", "USING", "(")
    end = parts.body or len(tokens) if using is None else using
    taken, left = _taken_out(tokens[parts.options : end], (*_OF_REFRESH, "initialize"))
    if not (taken if using is None else word(tokens, using + 3) in ("MERGE", "INSERT")):
        return None
    if using is None:
        statements = parser.statements_in([*tokens[: parts.options], *left, *tokens[end:]])
    else:
        after = cut.after_group(tokens, using + 2)
        opening = [token for token in tokens[: parts.options] if word([token], 0) != "DYNAMIC"]
        statements = parser.statements_in([*opening, *left, *tokens[after:]])
        statements += parser.statements_in(_refresh(tokens[using + 3 : after - 1], header))
    return CreateDynamicTable(header, statements, _refresh_options(taken))


def _refresh(tokens: Tokens, header: ObjectHeader) -> Tokens:
    """The statement with the table's name for SELF, and with the default spelled out in `CHANGES()`."""
    written: Tokens = []
    for at, token in enumerate(tokens):
        before, current, after = (word(tokens, at + step) for step in (-1, 0, 1))
        if current == "SELF" and before in ("INTO", "FROM", "JOIN"):
            written += header.tokens[header.start : header.end]
            written += [token] if after == "USING" else []
        elif (before, current, after) == ("CHANGES", "(", ")"):
            written += tokens_for("( INFORMATION => DEFAULT", token)
        else:
            written.append(token)
    return written


class CreateDynamicTable(ObjectStatement):
    lasts = True

    def __init__(self, header: ObjectHeader, statements: list["Statement"], options: dict[str, str]) -> None:
        self._header, self._statements, self._options = header, statements, options

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        first = len(session.bound.writes)
        session.run(self._statements)
        if writes := session.bound.writes[first:]:
            revise_write(session, first, kind="dynamic_table")
            revise_write(session, -1, relation=with_options(writes[-1].relation, self._options))


def read_table_change(header: ObjectHeader) -> ObjectStatement | None:
    """An ALTER that suspends, resumes or refreshes the table, or says how often it is refreshed."""
    rest = header.rest
    action = word(rest, 0)
    if action in ("SUSPEND", "RESUME") and not rest[1:]:
        return AlterRefresh(header, {}, suspends=action == "SUSPEND")
    if action == "REFRESH":
        return AlterRefresh(header, {EXECUTED: digest(*spelling(rest))})
    taken, left = _taken_out(rest[1:], (*_OF_REFRESH, "warehouse", "comment", ""))
    options = hashed(read_options(taken), harmless=["warehouse"])
    return AlterRefresh(header, options) if action == "SET" and options and not left else None


class AlterRefresh(ObjectStatement):
    # It is bound again after the CREATE before it is.
    lasts = True

    def __init__(self, header: ObjectHeader, options: dict[str, str], suspends: bool | None = None) -> None:
        self._header, self._options, self._suspends = header, options, suspends

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        name = target_of(self._header.name, session)
        if name is None:
            return
        rel = contents(name, session, self._header.name, missing_ok=self._header.if_exists)
        options = dict(session.options(name)) | self._options
        if self._suspends and STATE not in options:
            rel, options[STATE] = replace(rel, rows=_narrowed(rel.rows, _STOPPED)), SUSPENDED
        elif self._suspends is False and STATE in options:
            del options[STATE]
            rel = replace(rel, rows=_narrowed(rel.rows, _STARTED))
        store(name, "alter", rel, session, options=tuple(sorted(options.items())))


def _narrowed(rows: str, step: str) -> str:
    """`narrowed`, keeping the scans, since a table's columns are the same functions of fewer rows."""
    plain, scans = split_scans(rows)
    return with_scans(narrowed(plain, step), scans)


def read_external_table(header: ObjectHeader, parser: "ScriptParser") -> ObjectStatement | None:
    rest = header.rest
    end = cut.after_group(rest, 0) if word(rest, 0) == "(" else 0
    options = read_options(rest[end:])
    where = options.pop("location", None)
    columns = [_column(item, parser) for item in cut.items(rest[1 : end - 1])] if end else []
    if not where or None in columns or position_of(rest, "USING", "TEMPLATE") is not None:
        return None
    file_format = read_file_format(options, parser)
    refresh = {name: options.pop(name) for name in _OF_REFRESH if name in options}
    location = where[0].text if len(where) == 1 else parser.text_of(where)
    listed = [column for column in columns if column]
    return CreateExternalTable(header, location, file_format, listed, hashed(options), hashed(refresh))


def _column(tokens: Tokens, parser: "ScriptParser") -> tuple[exp.Expr, exp.Expr] | None:
    """`name type AS formula`, as a column's definition and its formula."""
    at = position_of(tokens, "AS")
    if not at or at < 2:
        return None
    formula = parser.expression(tokens[at + 1 : position_of(tokens, "COMMENT")])
    like = tokens[0]
    cast = parser.expression(
        [*tokens_for("CAST (", like), like, *tokens_for("AS", like), *tokens[1:at], *tokens_for(")", like)]
    )
    if formula is None or not isinstance(cast, exp.Cast) or not isinstance(cast.this, exp.Column):
        return None
    return exp.ColumnDef(this=cast.this.this, kind=cast.to), formula


class CreateExternalTable(ObjectStatement):
    """Each record of its files is in the column VALUE, and the other columns are formulas over that."""

    lasts = True

    def __init__(
        self,
        header: ObjectHeader,
        location: str,
        file_format: FileFormat | None,
        columns: list[tuple[exp.Expr, exp.Expr]],
        options: dict[str, str],
        refresh: dict[str, str],
    ) -> None:
        self._header, self._location, self._file_format = header, location, file_format
        self._columns, self._options, self._refresh = columns, options, refresh

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        name = table_named(self._header.name, session)
        if name is None:
            return
        name, location = session.canonical(name), location_at(self._location, session)
        files = read_files(location, session, format_digest(self._file_format, session))
        whole = files.unlisted_value("$1")
        record = Value(digest("record"), [whole] if whole else files.values, CARRY, "semi-structured")
        rel = Rel(["value"], [record], digest(files.rows, options_digest(self._options)), files.control)
        scope = Scope(frame)
        FromClause(scope).start(Input(Rel(["value"], [record], rel.rows, rel.control)))
        for column, formula in self._columns:
            typed, value = new_column(name, column, session), bind_expression(formula, scope)
            rel.names.append(session.name(column))
            rel.values.append(replace(typed, fp=digest(typed.declared or "", value.fp), inputs=(value,)))
        options = with_options(Relation(name), self._refresh).options
        held = tuple(one for one in session.found.reads if object_kind(one))
        store(name, "table", rel, session, False, options=options, location=location, holds=held)
        note_creation(self._header, session)
