"""Reads the statements that create, drop and alter functions and procedures."""

import re
from typing import TYPE_CHECKING

from sqlglot import exp

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.parser import tokens as cut
from callisto_dagster.sql.parser.leftovers import tree_digest
from callisto_dagster.sql.parser.rewrites import with_plain_markers
from callisto_dagster.sql.parser.skipping import skipped_part, skipped_statement
from callisto_dagster.sql.parser.tokens import Tokens, spelling, word
from callisto_dagster.sql.routines.definitions import CreateRoutine, RemoveRoutine
from callisto_dagster.sql.routines.header import (
    STRINGS,
    RoutineHeader,
    read_header,
    read_parameters,
    signature_of,
)
from callisto_dagster.sql.routines.languages.foreign_code import code_digest
from callisto_dagster.sql.routines.languages.javascript_body import follow_javascript
from callisto_dagster.sql.routines.languages.lowering import Lowering
from callisto_dagster.sql.routines.languages.python_body import follow_python
from callisto_dagster.sql.routines.procedure_body import ProcedureBody
from callisto_dagster.sql.routines.procedures import ProcedureCall
from callisto_dagster.sql.routines.routine import Routine
from callisto_dagster.sql.routines.scripting.control import Problems

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser

_CHANGE = re.compile(
    r"(BEGIN|;|THEN|ELSE|LOOP|) (INSERT|UPDATE|DELETE|MERGE|TRUNCATE|CREATE|CALL|EXECUTE) [^(]"
)
_KINDS = {"FUNCTION": "function", "MACRO": "function", "PROCEDURE": "procedure", "PROC": "procedure"}
_HARMLESS_SETTINGS = frozenset({"COMMENT", "SECURE", "LOG_LEVEL", "TRACE_LEVEL", "METRIC_LEVEL"})


def read_routine(tokens: Tokens, parser: "ScriptParser") -> bool:
    first = word(tokens, 0)
    if first == "CALL":
        return _read_call(tokens, parser)
    if first == "WITH":
        return _read_anonymous(tokens, parser)
    if first not in ("CREATE", "ALTER", "DROP"):
        return False
    header = read_header(tokens, parser)
    if header is None:
        return first != "CREATE" and _read_drop_or_alter(tokens, parser)
    if header.kind == "procedure" and parser.is_tsql:
        return False  # It runs to the end of its batch, and is read statement by statement.
    routine = Routine(header, parser.text_of(tokens), "", "", functions=parser.functions)
    notes, errors, pieces = len(parser.notes), len(parser.errors), len(parser.skipped)
    skipped = (_read_sql if header.is_sql else _read_code)(routine, tokens, parser)
    routine.digest = digest(routine.body_digest, _header_digest(header))
    if "SECURE" in header.flags:
        skipped += parser.placed([skipped_part("SECURE", tokens[:1], only_if_lost=True)])
    parser.add(CreateRoutine(routine), tokens, skipped)
    if routine.changes_tables:
        problems = Problems(parser.notes[notes:], parser.errors[errors:], parser.skipped[pieces:])
        del parser.notes[notes:], parser.errors[errors:], parser.skipped[pieces:]
        routine.statements = [parser.statement(problems, tokens[0].line), *routine.statements]
        if not header.is_temporary:  # A temporary one runs where it is called.
            parser.add(ProcedureBody(routine), tokens)
    return True


def _read_anonymous(tokens: Tokens, parser: "ScriptParser") -> bool:
    """Snowflake's `WITH p AS PROCEDURE ... CALL p()` is a temporary procedure and its call."""
    call = max((at for at in cut.top_level(tokens) if word(tokens, at) == "CALL"), default=0)
    if call < 5 or not parser.may_quote:
        return False
    name, rest = parser.text_of(tokens[1:2]), parser.text_of(tokens[4:call])
    inner, body = parser.within(
        f"create temp procedure {name} {rest};\n{parser.text_of(tokens[call:])}", tokens[4].line
    )
    parser.statements += inner.statements_in(body)
    return True


def _read_call(tokens: Tokens, parser: "ScriptParser") -> bool:
    if skipped_statement(tokens) is not None:
        return False
    end = cut.after_name(tokens, 1)
    end = cut.after_group(tokens, end) if word(tokens, end - 1) == "IDENTIFIER" else end
    name = parser.table(tokens[1:end])
    if name is None or word(tokens, end) != "(" or cut.after_group(tokens, end) != len(tokens):
        return False
    call = parser.expression([*cut.tokens_for("PROCEDURE_", tokens[0]), *with_plain_markers(tokens[end:])])
    if isinstance(call, exp.Anonymous):
        parser.add(ProcedureCall(name, call.expressions), tokens)
    return isinstance(call, exp.Anonymous)


def _read_sql(routine: Routine, tokens: Tokens, parser: "ScriptParser") -> list[Skipped]:
    header = routine.header
    inner, body = parser.unquoted(header.body)
    routine.body_digest, routine.line_shift = digest(*spelling(body)), inner.line_shift
    is_procedure = header.kind == "procedure"
    routine.changes_tables = is_procedure or any(
        _CHANGE.match(f"{word(body, at - 1)} {word(body, at)} {word(body, at + 1)}")
        for at in range(len(body))
    )
    if parser.is_tsql and word(body, 0) == "BEGIN":
        last = max((at for at in range(len(body)) if word(body, at) == "RETURN"), default=1)
        routine.statements, body = inner.statements_in(body[1:last]), body[last:-1]
    query = [] if routine.changes_tables else _query_in(body, header)
    if header.returns and "trigger" in (header.returns.declared or ""):
        parser.note("unsupported", "what a trigger does is not followed", tokens)
    elif not query:
        routine.statements = inner.statements_in(body)
    elif len(found := inner.statements_in(query)) == 1 and isinstance(found[0].tree, exp.Query | exp.Values):
        routine.result = _result_of(found[0].tree, header)
        parser.errors += found[0].errors
        return found[0].skipped
    return []


def _read_code(routine: Routine, tokens: Tokens, parser: "ScriptParser") -> list[Skipped]:
    """A routine in another language, or one whose code is elsewhere."""
    header = routine.header
    quoted = header.body[0] if header.body and header.body[0].token_type in STRINGS else None
    names = [one.name for one in header.inputs] if header.language != "PYTHON" else []
    written = code_digest(quoted.text, header.language) if quoted else digest(*spelling(header.body))
    routine.body_digest = digest(header.language, written, *names)
    if header.kind != "procedure":
        return []
    routine.changes_tables, routine.line_shift = True, parser.line_shift
    if quoted is None or parser.dialect != "snowflake" or header.language not in ("JAVASCRIPT", "PYTHON"):
        why = (
            f"a procedure in {header.language.capitalize()}"
            if quoted
            else "a procedure whose code is elsewhere"
        )
        parser.note("unsupported", f"what {why} does is not known", tokens)
        return []
    code = quoted.text.replace("\r\n", "\n")
    lowering = Lowering(parser, code, quoted.line - parser.text_of([quoted]).count("\n"))
    if header.language == "PYTHON":
        follow_python(code, header.handler, header.inputs, lowering)
    else:
        follow_javascript(code, header.inputs, lowering)
    routine.statements = lowering.statements
    return []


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
