"""Reads the statements that define Snowflake's policies and tags, or put them on a table."""

import re
from typing import TYPE_CHECKING

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.objects.policies.attachments import ChangePolicies
from callisto_dagster.sql.objects.policies.clauses import ClauseError, PolicyClauses, end_of_name, policy_kind
from callisto_dagster.sql.objects.policies.definitions import (
    CreatePolicy,
    CreateTag,
    RemovePolicy,
    SetPolicyBody,
    SetTagPolicies,
)
from callisto_dagster.sql.parser import tokens as cut
from callisto_dagster.sql.parser.options import header_of
from callisto_dagster.sql.parser.skipping import without_comments
from callisto_dagster.sql.parser.tokens import Tokens, spelling, word
from callisto_dagster.sql.routines.header import RoutineHeader, read_parameters
from callisto_dagster.sql.routines.routine import Routine

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser

_MAY_HAVE_ONE = re.compile(r"polic|tag\b")
_DESCRIPTIVE = ("COMMENT", "TAG", "ALLOWED_VALUES")


def read_policy(tokens: Tokens, parser: "ScriptParser") -> bool:
    verb = word(tokens, 0)
    if parser.dialect != "snowflake" or verb not in ("CREATE", "ALTER", "DROP"):
        return False
    if not _MAY_HAVE_ONE.search(parser.text_of(tokens).lower()):
        return False
    at = 3 if word(tokens, 1) == "OR" else 1
    found = ("tag", at + 1) if word(tokens, at) == "TAG" else policy_kind(tokens, at)
    if found is None:
        return verb != "DROP" and _read_attachments(tokens, parser)
    kind, start = "tag" if found[0] == "tag" else "policy", found[1]
    start += 2 + (word(tokens, start + 1) == "NOT") if word(tokens, start) == "IF" else 0
    end = end_of_name(tokens, start)
    name, rest = parser.table(tokens[start:end]), tokens[end:]
    if name is None:
        return False
    header = RoutineHeader(kind, name, frozenset(spelling(tokens[:start])), [])
    if verb == "ALTER":
        return _read_alter(header, rest, tokens, parser)
    if verb == "DROP":
        parser.add(RemovePolicy(kind, name, None), tokens)
    elif kind == "policy":
        return _read_create(header, rest, tokens, parser)
    elif "PROPAGATE" in spelling(rest):
        return False
    else:
        parser.add(CreateTag(name, "REPLACE" in header.flags), tokens)
    return True


def _read_create(header: RoutineHeader, rest: Tokens, tokens: Tokens, parser: "ScriptParser") -> bool:
    after = cut.after_group(rest, 1)
    parameters = read_parameters(rest[2 : after - 1], parser)
    arrow = next((at for at in range(after, len(rest)) if word(rest, at) == "->"), None)
    if spelling(rest[:2]) != ["AS", "("] or parameters is None or arrow is None:
        return False
    header.parameters = parameters
    if routine := _with_body(header, rest[arrow + 1 :], tokens, parser):
        parser.add(CreatePolicy(routine), tokens)
    return routine is not None


def _with_body(header: RoutineHeader, rest: Tokens, tokens: Tokens, parser: "ScriptParser") -> Routine | None:
    ends = (at for at in cut.top_level(rest) if word(rest, at) == "EXEMPT_OTHER_POLICIES")
    end = next(ends, len(rest))
    body = without_comments(rest[:end])
    header.options = digest("exempt") if "TRUE" in spelling(rest[end:]) else ""
    if not body:
        return None
    content = digest(*spelling(body))
    described = (f"{one.name} {one.declared}" for one in header.parameters)
    result: exp.Expr | None = parser.checked_expression(body)
    text = parser.text_of(tokens)
    return Routine(
        header, text, digest(content, header.options, *described), content, result, parser.line_shift
    )


def _read_alter(header: RoutineHeader, rest: Tokens, tokens: Tokens, parser: "ScriptParser") -> bool:
    verb = word(rest, 0)
    if word(rest, 1) in _DESCRIPTIVE:
        return True
    if verb == "RENAME" and (new_name := parser.table(rest[2:])):
        parser.add(RemovePolicy(header.kind, header.name, new_name), tokens)
    elif spelling(rest[:3]) == ["SET", "BODY", "->"] and (
        routine := _with_body(header, rest[3:], tokens, parser)
    ):
        parser.add(SetPolicyBody(routine, "EXISTS" in header.flags), tokens)
    elif header.kind == "tag" and verb in ("SET", "UNSET"):
        items = cut.items(rest[1 : len(rest) - (word(rest, -1) == "FORCE")])
        policies = [
            parser.table(item[2:]) if policy_kind(item, 0) == ("masking", 2) else None for item in items
        ]
        if None in policies:
            return False
        parser.add(SetTagPolicies(header.name, list(filter(None, policies)), verb == "UNSET"), tokens)
    else:
        return False
    return True


def _read_attachments(tokens: Tokens, parser: "ScriptParser") -> bool:
    header = header_of(tokens)
    table = parser.table(tokens[header.name : header.columns]) if header else None
    if header is None or table is None:
        return False
    clauses = PolicyClauses(parser)
    try:
        rest = (clauses.of_create if word(tokens, 0) == "CREATE" else clauses.of_alter)(tokens, header)
    except ClauseError:
        return False
    if clauses.changes:
        parser.read_statement(rest)
        parser.add(ChangePolicies(table, clauses.changes), tokens)
    return bool(clauses.changes)
