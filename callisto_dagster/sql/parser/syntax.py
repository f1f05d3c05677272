"""Finds syntax errors that the engine is sure to raise. sqlglot misses some, and refuses much valid SQL.

A statement is written as one letter for each token, and patterns over the letters find the faults.
"""

import re
from collections.abc import Callable, Iterator

from sqlglot.errors import TokenError

from callisto_dagster.sql.dialects import tokenizer_of
from callisto_dagster.sql.parser.tokens import T, Tokens, column_of
from callisto_dagster.sql.records import SqlProblem

_KINDS = {
    ",": "COMMA", "(": "L_PAREN", ")": "R_PAREN", "[": "L_BRACKET", "]": "R_BRACKET", "{": "L_BRACE",
    "}": "R_BRACE", "S": "SELECT", "F": "FROM", "W": "WHERE", "G": "GROUP_BY", "O": "ORDER_BY", "H": "HAVING",
    "Q": "QUALIFY", "L": "LIMIT", "U": "UNION INTERSECT", "J": "JOIN", "N": "ON", "A": "AND OR", "C": "CASE",
    "w": "WHEN", "T": "THEN", "E": "ELSE", "e": "END", "a": "ALIAS", "D": "DISTINCT", "h": "WITH", "n": "NOT",
    "P": "PARTITION_BY", "V": "VALUES", "s": "SET", "j": "LEFT RIGHT INNER FULL", "1": "NUMBER",
    "=": "EQ NEQ LTE GTE", "<": "LT", ">": "GT", "+": "PLUS DASH", "/": "SLASH DPIPE", "*": "STAR",
    ".": "DOT COLON", "@": "PARAMETER", "|": "PIPE_GT", "M": "MATCH_RECOGNIZE", "u": "USING", "I": "IS",
    "l": "ALL", "f": "FUNCTION", "B": "BETWEEN", "i": "IN", "k": "CROSS NATURAL POSITIONAL",
}  # fmt: skip
_LETTERS = dict.fromkeys(T, "x") | {
    getattr(T, name): letter for letter, names in _KINDS.items() for name in names.split()
}
# A keyword is no keyword in IS DISTINCT FROM, as a parameter, in a path, as an alias, or as an option's key.
_NAMES = re.compile(
    r"(?<=[In])DF|@\w?(?:[./]\w?)*|(?<=\.)[A-Za-z*]|(?<=a)[A-Za-z](?=[,)F$])|(?<=[(,])[A-Za-z](?==[^=])"
)
# Where these engines expect a value, they also take a reserved word for a column's name.
_FREE_NAMES = re.compile(r"(?<=[SD,(WANGOP=wTE])[FWNCTEwHJU](?=[,)=<>.aFAITEe$])")
_RESERVING = frozenset({
    "snowflake", "bigquery", "duckdb", "postgres", "redshift", "trino", "presto", "athena", "mysql", "tsql",
    "fabric", "oracle", "sqlite",
})  # fmt: skip
_CHECKED = re.compile(r"SELECT|WITH|FROM|INSERT|UPDATE|DELETE|MERGE|\(")

_CLAUSE = r"(?:[FWGOHU)$]|L1)"
_NO_VALUE = rf"(?:{_CLAUSE}|[,ATEJ]|[jk]+J)"
# Each fault's pattern and message. sqlglot takes the first few without a complaint.
_SQLGLOT_ACCEPTS = {
    "doubled_comma": (r",,", "two commas follow each other"),
    "leading_comma": (r"(?<=[(GOPFWH]),|(?<=S)D?,", "a list starts with a comma"),
    "trailing_comma": (rf",(?={_CLAUSE}|S|[jk]*J|Qx)", "a list ends with a comma"),
    "empty_select_list": (rf"SD?(?={_CLAUSE})", "SELECT has no columns"),
    "empty_clause": (rf"[GOP](?={_CLAUSE})", "GROUP BY, ORDER BY or PARTITION BY has no keys"),
    "missing_condition": (rf"(?:[WH]|(?<=[x)])N)(?={_NO_VALUE})", "WHERE, HAVING or ON has no condition"),
    "missing_query": (r"U[lD]?(?=[)$U])", "a set operation has no second query"),
    "doubled_keyword": (r"SS|FF|WW|JJ|NN|DD|aaa|aa(?=[x(])|TT|ww|ii|BB", "a keyword is written twice"),
    "missing_alias": (r"(?<=[x)1e])a(?=[,)$]|F[x(])", "AS has no name after it"),
}
_REFUSED = {
    "missing_operand": (
        rf"An?(?={_NO_VALUE})|(?<=[x)1e])[=<>+/](?=[FWGOHU$ATEJ])|(?<=[x)1e])[=+/](?=[,)])|(?<=[(wN,])A|(?<=[x)1][=,])=",
        "an operator lacks a value on one side",
    ),
    "missing_table": (rf"[FJ](?={_CLAUSE}|[N,]|[jk]*J)", "FROM or JOIN has no table"),
    "incomplete_case": (r"w(?=T)|[TE](?=[wE,)$])|Ce(?=[a,F])", "a branch of CASE is incomplete"),
    "comma_between_ctes": (r"(?<=\))xa\((?=[Sh])", "a comma is missing between two CTEs"),
}
_MESSAGES = {name: message for name, (_, message) in (_SQLGLOT_ACCEPTS | _REFUSED).items()} | {
    "clause_order": "its clauses are out of order, or one is written twice",
    "join_without_condition": "a JOIN has no ON or USING",
    "conflict_marker": "a merge conflict is not resolved",
    "unbalanced_parentheses": "the parentheses do not pair up",
    "case_without_end": "a CASE has no END",
    "unclosed_quote": "a quote or a comment is opened and never closed",
}
_PATTERNS = {
    parsed: re.compile("|".join(f"(?P<{name}>{pattern})" for name, (pattern, _) in faults.items()))
    for parsed, faults in ((True, _SQLGLOT_ACCEPTS), (False, _SQLGLOT_ACCEPTS | _REFUSED))
}
# Without named groups, and led by the letters that a fault can start with, the search is much quicker.
_ANY_ACCEPTED = re.compile(
    f"(?=[,DSGOPWHNUFJaTwiB])(?:{'|'.join(each for each, _ in _SQLGLOT_ACCEPTS.values())})"
)

# These two are looked for among the tokens of one pair of parentheses.
_SAME_QUERY = r"[^()SFUNJsV|]*?"
_OUT_OF_ORDER = re.compile(
    rf"F[^()SFUsV|]*?(?:(?:[WGO]|L1){_SAME_QUERY}(W)|(?:[GO]|L1){_SAME_QUERY}(G)|L1{_SAME_QUERY}(O))"
)
_BARE_JOIN = re.compile(r"(J)(?<!kJ)(?<!kjJ)(?<!kjxJ)[xa.]+(?=[WGOHU)$])")
_INNERMOST = re.compile(r"\([^()]*\)")
_MAX_LEVELS = 50
_NEEDS_JOIN_CONDITION = frozenset({"postgres", "redshift", "duckdb", "trino", "presto", "athena", "tsql"})

_LONE_BETWEEN = re.compile(r"B(?<=[x)n]B)[x1]+(?=[FWGOHUT)$])")

_STRICT = frozenset({
    "postgres", "trino", "presto", "athena", "spark", "spark2", "databricks", "hive", "mysql", "tsql",
    "fabric", "sqlite", "oracle",
})  # fmt: skip
# The engines known to refuse a comma at the end of a list, by the letter that opens the list.
_NO_TRAILING_COMMA = {
    "S": _STRICT,
    "F": _STRICT | {"bigquery", "redshift"},
    "h": _STRICT | {"bigquery", "redshift"},
    "definition": (_STRICT | {"redshift"}) - {"tsql", "fabric"},
    **dict.fromkeys("GOPWHs(", _STRICT | {"bigquery", "redshift", "snowflake"}),
}
_LOOSE_TEXT = re.compile(r"^\s*(\\|prompt\b|rem\b|!)|\bfrom\s+stdin\b|\bq'", re.I | re.M)


def _opener(letters: str, at: int, marks: str) -> str:
    """The nearest of these marks, or open bracket, that stands before this position and at its depth."""
    depth = 0
    for letter in reversed(letters[:at]):
        if letter in ")]}":
            depth += 1
        elif depth:
            depth -= letter in "([{"
        elif letter in marks or letter in "([{":
            return letter
    return ""


def _is_refused(fault: str, letters: str, at: int, dialect: str) -> bool | None:
    """Whether this engine refuses what a pattern found. None where they all do."""
    if fault == "trailing_comma":
        opener = _opener(letters, at, {"F": "Ss", "S": "Sh"}.get(letters[at + 1], "SFGOPWHs"))
        if opener == "(" and not re.search("[SVW]", letters[:at]):
            opener = "definition"
        is_argument = letters[at + 1] == "S" and letters[at - 1] != ")"
        return "|" not in letters and not is_argument and dialect in _NO_TRAILING_COMMA.get(opener, ())
    if fault in ("doubled_comma", "leading_comma"):
        return False if _opener(letters, at, "") in ("[", "{") else None
    if fault == "empty_select_list":
        return dialect in _RESERVING | _STRICT and dialect not in ("postgres", "redshift")
    if fault == "comma_between_ctes":
        return dialect in _NO_TRAILING_COMMA["h"] and _opener(letters, at, "Sh") == "h"
    if fault == "missing_alias":
        return dialect in _RESERVING and dialect not in ("postgres", "redshift", "duckdb")
    return False if fault == "missing_operand" and "M" in letters else None


def _unfinished(letters: str) -> tuple[str, int] | None:
    """sqlglot does without the THEN after a WHEN, and without the AND after a BETWEEN."""
    if "C" in letters and letters.count("w") > letters.count("T") and not letters.startswith("hf"):
        return "incomplete_case", letters.index("C")
    found = _LONE_BETWEEN.search(letters) if "B" in letters else None
    return ("missing_operand", found.start()) if found else None


def _misplaced(letters: str, dialect: str) -> tuple[str, int] | None:
    """sqlglot takes a query's clauses in any order, and any JOIN without a condition."""
    if dialect not in _RESERVING:
        return None
    # T-SQL needs no semicolon between two statements.
    patterns = {} if dialect in ("tsql", "fabric") else {"clause_order": _OUT_OF_ORDER}
    patterns |= {"join_without_condition": _BARE_JOIN} if dialect in _NEEDS_JOIN_CONDITION else {}
    # Shrinking each group is much quicker than blanking it, but loses the fault's place.
    if not _at_any_depth(patterns, letters, "xx"):
        return None
    return _at_any_depth(patterns, letters, lambda group: "x" * len(group[0]))


def _at_any_depth(
    patterns: dict[str, re.Pattern[str]], letters: str, blank: str | Callable[[re.Match[str]], str]
) -> tuple[str, int] | None:
    """The first fault, looking again each time that the innermost parentheses have become `blank`."""
    for _ in range(_MAX_LEVELS):
        for fault, pattern in patterns.items():
            if found := pattern.search(letters):
                return fault, found.start(found.lastindex or 0)
        letters, count = _INNERMOST.subn(blank, letters)
        if not count:
            break
    return None


def _faults(letters: str, dialect: str, parsed: bool, balanced: bool) -> Iterator[tuple[str, int, bool]]:
    """Each fault's name and place, and whether another engine might accept it."""
    free = _FREE_NAMES.sub("x", letters)
    for found in _PATTERNS[parsed].finditer(letters if dialect in _RESERVING else free):
        fault, at = found.lastgroup or "", found.start()
        refused = _is_refused(fault, letters, at, dialect)
        if refused is not False:
            yield fault, at, bool(refused) or not _PATTERNS[parsed].match(free, at)
    if unfinished := _unfinished(free):
        yield *unfinished, False
    if parsed:
        return
    if not balanced and letters.count("(") != letters.count(")"):
        yield "unbalanced_parentheses", 0, False
    elif not letters.startswith("hf") and len(re.findall("C(?=[^,)]*w)", free)) > free.count("e"):
        # Trino's WITH FUNCTION is left out, since its CASE statement holds semicolons.
        yield "case_without_end", free.index("C"), False


def _error(fault: str, line: int, column: int, by_dialect: bool) -> SqlProblem:
    return SqlProblem(line, column, "syntax", fault, _MESSAGES[fault], (), "dialect" if by_dialect else "")


def is_balanced(tokens: Tokens) -> bool:
    kinds = [token.token_type for token in tokens]
    return kinds.count(T.L_PAREN) == kinds.count(T.R_PAREN)


def letters_of(tokens: Tokens) -> str:
    """One letter for each token, and `$` for the end."""
    return "".join([_LETTERS[token.token_type] for token in tokens]) + "$"


def syntax_errors(
    tokens: Tokens, letters: str, dialect: str, is_definition: bool, parsed: bool, balanced: bool = True
) -> list[SqlProblem]:
    """The first syntax error of a statement, if it has one.

    `balanced` says that the script's parentheses pair up, though a semicolon may stand between two of them.
    """
    if marker := not parsed and re.search("<{7}", letters):
        token = tokens[marker.start()]
        return [_error("conflict_marker", token.line, column_of(token), False)]
    if not (is_definition or _CHECKED.fullmatch(tokens[0].text.upper())):
        return []
    is_suspect = not parsed or _ANY_ACCEPTED.search(letters) or _unfinished(letters)
    if not is_suspect and dialect not in _RESERVING:
        return []
    letters = _NAMES.sub(lambda name: "x" * len(name.group()), letters)
    for fault, at, by_dialect in _faults(letters, dialect, parsed, balanced) if is_suspect else ():
        return [_error(fault, tokens[at].line, column_of(tokens[at]), by_dialect)]
    if misplaced := _misplaced(letters, dialect):
        fault, at = misplaced
        return [_error(fault, tokens[at].line, column_of(tokens[at]), fault != "clause_order")]
    return []


def _reads_to_the_end(text: str, dialect: str) -> bool:
    try:
        tokenizer_of(dialect).tokenize(text)
    except TokenError:
        return False
    return True


def unclosed(text: str, error: TokenError, line: int) -> list[SqlProblem]:
    """The error for a script that could not be cut into tokens, if a quote or a comment is why."""
    cause = error.__cause__ or error.__context__
    in_comment = isinstance(cause, IndexError) and text.rfind("/*") > text.rfind("*/")
    if not (in_comment or str(cause).startswith("Missing")) or _LOOSE_TEXT.search(text):
        return []
    # Engines differ in their escapes, their comments and their quotes.
    by_dialect = any(_reads_to_the_end(text, each) for each in ("snowflake", "bigquery", "postgres", "tsql"))
    return [_error("unclosed_quote", line, 1, by_dialect)]
