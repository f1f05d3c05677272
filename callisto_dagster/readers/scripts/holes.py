"""Fills holes, the places of parameters with no known value, where the surrounding SQL shows their role."""

import re

from callisto_dagster.model.code import KnownFile
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.spelling import split_name
from callisto_dagster.readers.part import WORD, UnreadableError
from callisto_dagster.readers.sandbox.messages import HOLE, HOLE_END, HOLE_START, SET_VARIABLE, is_run_time

_OWN_NAME = re.compile(rf"\.(?:{HOLE.pattern}|[^.{HOLE_START}{HOLE_END}])*+$")
_TOKEN = re.compile(
    r"(?P<comment>--[^\n]*+|/\*.*?(?:\*/|\Z))|(?P<string>'(?:[^'\\]|\\.)*+')"
    rf"|(?P<name>(?:{HOLE_START}[^{HOLE_END}]*+{HOLE_END}|[\w$.\"`@]|(?<=[\w{HOLE_END}])-(?=[^\W\d]\w*+[-.]))++)",
    re.DOTALL,
)
# In these dialects, what stands in double quotes is text and not a name.
_QUOTES_TEXT = ("bigquery", "mysql", "hive", "spark", "databricks")
_TOKEN_OR_QUOTED_TEXT = re.compile(rf'"(?:[^"\\\n]|\\.)*+"|{_TOKEN.pattern}', re.DOTALL)
_BEFORE_VALUE = re.compile(
    r"(?i)(?:[=<>+/%-]|\|\||[\w)]\s*(?<!select )\*"
    r"|\b(?:between(?:\s+\S+\s+and)?|limit|offset|top|then|else|like|ilike|interval|in)"
    r"|\b(?:in|values)\s*\((?:[^()]*,)?|\w\((?:[^()]*,)?)\s*$"
)
_AFTER_VALUE = re.compile(r"(?i)\s*(?:::|as\s+\w)")
_BEFORE_TARGET = re.compile(r"(?i)\b(?:table|view|into|update|exists|delete\s+from)\s*$")
_BEFORE_TABLE = re.compile(r"(?i)\b(?:from|join|using)\s*$")
_EXISTS = r"(?:\s+if(?:\s+not)?\s+exists)?"
_BEFORE_QUALIFIER = re.compile(rf"(?i)\b(?:database|schema){_EXISTS}\s*(?:=\s*)?$")
_BEFORE_SETTING = re.compile(rf"(?i)\b(?:warehouse|role|user|integration){_EXISTS}\s*(?:=\s*)?$")
_OPERATORS = str.maketrans({"+": " plus ", "-": " minus ", "*": " times ", "/": " over ", "%": " modulo "})
_CASE_FILTER = re.compile(r"\|\s*(?:upper|lower)\b")
_CONTEXT_CHARS = 200
# How a parameter with no value is written in the name of a database or a schema.
PARAMETER = re.compile(r"__\w+__")


def fill_holes(sql: str, file: str, known: KnownFile, dialect: str) -> str:
    """Raises UnreadableError for a hole that may stand for a table, a list of columns or a clause."""

    def fill(token: re.Match[str]) -> str:
        holes = HOLE.findall(token[0])
        if not holes:
            return token[0]
        if token["name"] is None:
            return HOLE.sub(lambda hole: "{" + re.sub(r"['\"\\\n*]", "", hole[1]) + "}", token[0])
        before = sql[max(token.start() - _CONTEXT_CHARS, 0) : token.start()]
        filled = _fill_name(token[0], before, sql[token.end() : token.end() + _CONTEXT_CHARS], known)
        if filled is None:
            reason = f"{code(holes[0])} stands for a table, columns or a clause, and its value is not known"
            raise UnreadableError(file, reason, SET_VARIABLE, sql.count("\n", 0, token.start()) + 1)
        return filled

    tokens = _TOKEN_OR_QUOTED_TEXT if dialect in _QUOTES_TEXT else _TOKEN
    return tokens.sub(fill, sql) if HOLE_START in sql else sql


def _fill_name(name: str, before: str, after: str, known: KnownFile) -> str | None:
    plain = _spelled(name)
    is_one_hole = HOLE.fullmatch(name) is not None
    # The table's own name is written out, at most with the run's date in it.
    last = HOLE.sub(lambda hole: "" if is_run_time(hole[1]) else HOLE_START, name).rpartition(".")[2]
    if _BEFORE_QUALIFIER.search(before):
        return _spelled(name, "__")
    if _BEFORE_TARGET.search(before) and known.target:
        same_table = split_name(known.target)[-1][0].lower() == last.strip('"`').lower()
        if same_table or is_one_hole:
            return known.target
    if not is_one_hole and HOLE_START not in last:
        return _with_known_qualifiers(name, known)
    if name.startswith("@") or _BEFORE_SETTING.search(before):
        return plain
    if not is_one_hole or _BEFORE_TABLE.search(before) or _BEFORE_TARGET.search(before):
        return None
    is_value = is_run_time(name[1:]) or _BEFORE_VALUE.search(before) or _AFTER_VALUE.match(after)
    return _bind_marker(plain, before) if is_value else None


def _spelled(name: str, mark: str = "") -> str:
    def spell(hole: re.Match[str]) -> str:
        # Unquoted names are the same in any letter case.
        expression = _CASE_FILTER.sub("", hole[1]) if mark else hole[1]
        return mark + "_".join(WORD.findall(expression.translate(_OPERATORS))) + mark

    return HOLE.sub(spell, name)


def _bind_marker(name: str, before: str) -> str:
    keyword = "".join(before.lower().split()[-1:])
    return {"in": f"(:{name})", "interval": f"'{{{name}}}'"}.get(keyword, f":{name}")


def _with_known_qualifiers(name: str, known: KnownFile) -> str:
    """Spells a name with holes in its qualifiers. An unknown database is assumed to be the job's own."""
    own = _OWN_NAME.search(name)
    start = own.start() if own else 0
    plain = _spelled(name[:start], "__") + _spelled(name[start:])
    database = known.default_db or (
        known.target.split(".")[0] if known.target and known.target.count(".") == 2 else None
    )
    first = HOLE.match(name)
    if database and first and plain.count(".") == 2 and name[first.end()] == ".":
        return f"{database}.{plain.partition('.')[2]}"
    return plain
