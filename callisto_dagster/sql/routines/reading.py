"""Reads the statements that create, drop and alter functions and procedures."""

from typing import TYPE_CHECKING

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.leftovers import tree_digest
from callisto_dagster.sql.parser import tokens as cut
from callisto_dagster.sql.parser.skipping import skipped_part
from callisto_dagster.sql.parser.tokens import Tokens, spelling, word
from callisto_dagster.sql.routines.definitions import CreateRoutine, RemoveRoutine
from callisto_dagster.sql.routines.foreign_code import code_digest
from callisto_dagster.sql.routines.header import (
    STRINGS,
    RoutineHeader,
    read_header,
    read_parameters,
    signature_of,
)
from callisto_dagster.sql.routines.routine import Routine

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser

_KINDS = {"FUNCTION": "function", "MACRO": "function", "PROCEDURE": "procedure", "PROC": "procedure"}
_HARMLESS_SETTINGS = frozenset({"COMMENT", "SECURE", "LOG_LEVEL", "TRACE_LEVEL", "METRIC_LEVEL"})


def read_routine(tokens: Tokens, parser: "ScriptParser") -> bool:
    first = word(tokens, 0)
    if first not in ("CREATE", "ALTER", "DROP"):
        return False
    if header := read_header(tokens, parser):
        return header.kind == "function" and _read_function(header, tokens, parser)
    return first != "CREATE" and _read_drop_or_alter(tokens, parser)


def _read_function(header: RoutineHeader, tokens: Tokens, parser: "ScriptParser") -> bool:
    routine = Routine(header, parser.text_of(tokens), "", "")
    skipped = []
    if header.is_sql:
        inner, body = parser.unquoted(header.body)
        routine.body_digest = digest(*spelling(body))
        query = _query_in(body, header)
        statements = inner.statements_in(query) if query else []
        if len(statements) == 1 and isinstance(statements[0].tree, exp.Query | exp.Values):
            routine.result, routine.line_shift = (
                _result_of(statements[0].tree, header),
                statements[0].line_shift,
            )
            skipped = statements[0].skipped
            parser.errors += statements[0].errors
        elif not query:
            parser.note("unsupported", "the body of this function is not understood", tokens)
    else:
        code = header.body[0].text if header.body and header.body[0].token_type in STRINGS else ""
        names = [one.name for one in header.inputs] if header.language != "PYTHON" else []
        written = code_digest(code, header.language) if code else digest(*spelling(header.body))
        routine.body_digest = digest(header.language, written, *names)
    routine.digest = digest(routine.body_digest, _header_digest(header))
    parser.add(CreateRoutine(routine), tokens, skipped)
    return True


def _header_digest(header: RoutineHeader) -> str:
    listed = [*header.parameters, header.returns, *(header.columns or ())]
    described = (f"{one.name} {one.declared} {one.mode} {tree_digest(one.default)}" for one in listed if one)
    return digest(header.options, *described)


def _query_in(body: Tokens, header: RoutineHeader) -> Tokens:
    """The body as one query, if it is a query or an expression."""
    while body and word(body, -1) == ";":
        body = body[:-1]
    if word(body, 0) == "TABLE":  # a table macro of DuckDB
        header.columns, body = [], body[1:]
    body = body[1:] if word(body, 0) == "RETURN" else body
    if not body or word(body, 0) in ("BEGIN", "DECLARE") or len(cut.split(body)) > 1:
        return []
    is_query = header.columns is not None or word(body, 0) in ("SELECT", "WITH")
    return body if is_query else [*cut.tokens_for("SELECT", body[0]), *body]


def _result_of(query: exp.Expr, header: RoutineHeader) -> exp.Expr:
    """A scalar function's SELECT of one expression from no table is that expression."""
    is_bare = isinstance(query, exp.Select) and all(
        key == "expressions" for key, v in query.args.items() if v
    )
    is_scalar = header.columns is None and is_bare and len(query.expressions) == 1
    return query.expressions[0].unalias() if is_scalar else query


def _read_drop_or_alter(tokens: Tokens, parser: "ScriptParser") -> bool:
    at = 2 if word(tokens, 1) in ("TABLE", "TEMPORARY") else 1
    kind = _KINDS.get(word(tokens, at))
    if kind is None or (at == 2 and word(tokens, 0) == "ALTER"):
        return False
    at += 1 + (word(tokens, at + 1) == "TABLE")
    if_exists = word(tokens, at) == "IF"
    start = at + 2 * if_exists
    end = cut.after_name(tokens, start)
    after = cut.after_group(tokens, end) if word(tokens, end) == "(" else end
    name, types = parser.table(tokens[start:end]), read_parameters(tokens[end + 1 : after - 1], parser)
    if name is None or types is None:
        return False
    signature = signature_of(types, parser.dialect) if after > end else None
    action = tokens[after:]
    if word(tokens, 0) == "DROP" and len(action) < 2:
        cascade = [skipped_part("the CASCADE of a DROP", tokens)] if word(action, 0) == "CASCADE" else []
        parser.add(RemoveRoutine(kind, name, signature, if_exists, None), tokens, parser.placed(cascade))
    elif word(action, 0) == "RENAME" and (new_name := parser.table(action[2:])):
        parser.add(RemoveRoutine(kind, name, signature, if_exists, new_name), tokens)
    elif not (word(action, 1) in _HARMLESS_SETTINGS and len(action) < 5):
        parser.skipped += parser.placed([skipped_part(f"the {word(tokens, 0)} of a {kind}", tokens)])
    return True
