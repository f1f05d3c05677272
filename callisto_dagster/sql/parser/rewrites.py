"""Rewrites SQL that engines accept and sqlglot does not into SQL with the same lineage."""

import re
from collections.abc import Container, Iterator
from itertools import count

from sqlglot.tokens import Token

from callisto_dagster.sql.parser.options import Header, header_of, query_end
from callisto_dagster.sql.parser.skipping import without_comments
from callisto_dagster.sql.parser.tokens import (
    T,
    Tokens,
    after_group,
    after_name,
    body_start,
    items,
    token_like,
    tokens_for,
    top_level,
    with_commas,
    word,
)

_BEFORE_NAMES = (".", "FUNCTION", "MACRO", "EXISTS", "TABLE", "VIEW", "INTO", "WITH")
_OPERANDS = frozenset({T.VAR, T.IDENTIFIER, T.NUMBER, T.R_PAREN, T.R_BRACKET})
_UNLOAD = re.compile(r"\(\s*(?:'((?:[^'\\]|''|\\.)*)'|\$\$(.*?)\$\$)\s*\)\s*TO\s+('[^']*')", re.I | re.S)
_QUOTED_BODY = re.compile(r"(?:IMMEDIATE\s+)?(?:'((?:[^'\\]|'')*)'|\$\$(.*)\$\$)$", re.I | re.S)
_RENAME = re.compile(r"(?<!\S)(\S+)\s+TO\s+([^\s,]+)", re.I)
_APPEND = re.compile(r"TABLE\s+(\S+)\s+APPEND\s+FROM\s+(\S+)", re.I)
_SEARCH_PATH = re.compile(r"search_path\s*(?:to|=)\s*([\w\"]+)", re.I)
_CONSTRAINTS = ("CONSTRAINT", "PRIMARY KEY", "FOREIGN KEY", "UNIQUE")
# Words that sqlglot does not know, and others with the same lineage.
_PHRASES = {
    "UPDATE ALL BY NAME": "UPDATE SET *",
    "INSERT ALL BY NAME": "INSERT *",
    "REMOVE DUPLICATES": "WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT ROW",
    "OR REFRESH": "OR REPLACE",
    "DEEP CLONE": "CLONE",
    "SNAPSHOT TABLE": "TABLE",
    "WITH SCHEMA EVOLUTION": "",
    "OVERRIDING SYSTEM VALUE": "",
    "WITH ( TABLOCK )": "",
    "WITH ( TABLOCKX )": "",
}
_PIPE_STEPS = {"DROP": "EXCEPT", "RENAME": "RENAME", "SET": "REPLACE"}
_NOT_COLUMNS = ("COLUMN", "PRIMARY KEY", "DEFAULT", "IDENTITY", "EXPRESSION")
_PHRASE_STARTS = frozenset(phrase.split()[0] for phrase in _PHRASES)


def _enclosed(opening: str, inner: Tokens, like: Token) -> Tokens:
    return [*tokens_for(opening, like), *inner, *tokens_for(")", like)]


def with_column_words(tokens: Tokens, dialect: str) -> Tokens:
    """ALTER TABLE may leave out the word COLUMN: `DROP a, b` and `RENAME a TO b`."""
    rewritten: Tokens = []
    if dialect == "snowflake" and word(tokens, 0) == "MODIFY":
        tokens = [*tokens_for("ALTER", tokens[0]), *tokens[1:]]
    for at, token in enumerate(tokens):
        rewritten.append(token)
        verb, name = word(tokens, at), at + (3 if word(tokens, at + 1) == "IF" else 1)
        ends = name == len(tokens) - 1 or word(tokens, name + 1) in (",", "CASCADE", "RESTRICT")
        if verb == "DROP" and ends and word(tokens, name) not in _NOT_COLUMNS:
            is_setting = word(tokens, at - 2) in ("ALTER", "COLUMN", "MODIFY")
            rewritten += [] if is_setting else tokens_for("COLUMN", token)
        elif verb == "RENAME" and word(tokens, at + 2) == "TO":
            rewritten += tokens_for("COLUMN", token)
    return rewritten


def clustering_keys(action: Tokens) -> Tokens | None:
    """The new key that an ALTER's action sets, which is NULL where it drops the key."""
    if (word(action, 0), word(action, 1)) == ("DROP", "CLUSTERING"):
        return tokens_for("NULL", action[0])
    return action[1 + (word(action, 1) == "LINEAR") :] if word(action, 0) == "CLUSTER BY" else None


def with_whole_numbers(tokens: Tokens) -> Tokens:
    """sqlglot reads `100_000` as a number and an alias, and the empty binary `0x` as a name."""
    rewritten: Tokens = []
    for token in tokens:
        follows = rewritten and rewritten[-1].token_type is T.NUMBER and rewritten[-1].end + 1 == token.start
        if follows and re.fullmatch(r"(_\d+)+", token.text):
            number = rewritten[-1]
            rewritten[-1] = token_like(T.NUMBER, number.text + token.text.replace("_", ""), number)
        elif token.text == "0x" and token.end == token.start + 1:
            rewritten.append(token_like(T.HEX_STRING, "", token))
        else:
            rewritten.append(token)
    return rewritten


def with_own_functions(tokens: Tokens, names: Container[str]) -> Tokens:
    """Keeps sqlglot from taking a user's function, such as `safe_divide`, for another engine's.

    It looks a name up as it is written, so a space after it is enough.
    """
    return [
        token_like(T.VAR, f"{token.text} ", token)
        if word(tokens, at) in names
        and word(tokens, at + 1) == "("
        and word(tokens, at - 1) not in _BEFORE_NAMES
        else token
        for at, token in enumerate(tokens)
    ]


def with_plain_tsql(tokens: Tokens) -> Tokens:
    """sqlglot misreads two forms without a complaint: `'name' = x`, and `(SELECT ...).value(...)`."""
    rewritten = list(tokens)
    for at, token in enumerate(tokens):
        if token.token_type is T.STRING:
            if word(tokens, at + 1) == "=" and word(tokens, at - 1) in ("SELECT", "DISTINCT", ","):
                rewritten[at] = token_like(T.IDENTIFIER, token.text, token)
        elif token.token_type is T.DOT and [word(tokens, at + n) for n in (-1, 1, 2)] == [")", "VALUE", "("]:
            rewritten[at] = token_like(T.PLUS, "+", token)
    return rewritten


def without_history_options(tokens: Tokens) -> Tokens:
    """sqlglot never returns from `SYSTEM_VERSIONING = ON (...)` if that holds a word it does not know."""
    for at in range(len(tokens)):
        if word(tokens, at) in ("SYSTEM_VERSIONING", "DATA_DELETION"):
            start = next((p for p in range(at + 1, at + 4) if word(tokens, p) == "("), None)
            if start:
                return [*tokens[:start], *without_history_options(tokens[after_group(tokens, start) :])]
    return tokens


def with_plain_markers(tokens: Tokens) -> Tokens:
    """Python's `%(day)s` and `%s` become `:day` and `:s1`, which every dialect reads."""
    percent = T.MOD
    if not any(token.token_type is percent for token in tokens):
        return tokens
    rewritten: Tokens = []
    at, numbers = 0, count(1)
    while at < len(tokens):
        token = tokens[at]
        width = 0
        if token.token_type is percent:
            if [word(tokens, at + n) for n in (1, 3, 4)] in (["(", ")", "S"], ["(", ")", "D"]):
                width = 5
            elif word(tokens, at + 1) in ("S", "D") and tokens[at + 1].start == token.end + 1:
                width = 0 if rewritten and rewritten[-1].token_type in _OPERANDS else 2
        if width:
            name = tokens[at + (2 if width == 5 else 1)]
            label = name.text if width == 5 else f"{name.text}{next(numbers)}"
            marker = [token_like(T.COLON, ":", token), token_like(T.VAR, label, name)]
            needs_list = word(rewritten, -1) == "IN"
            rewritten += _enclosed("(", marker, token) if needs_list else marker
        else:
            rewritten.append(token)
        at += width or 1
    return rewritten


def _without_options(tokens: Tokens, header: Header) -> Tokens | None:
    """A CREATE TABLE or VIEW, less what stands between its name or columns and its query."""
    kept = {"OR", "REPLACE", "TEMP", "TEMPORARY", "MATERIALIZED", "DYNAMIC"}
    head = [tokens[0], *(tokens[at] for at in range(1, header.kind) if word(tokens, at) in kept)]
    head = [token for token in head if word(tokens, 2) != "ALTER" or token is not tokens[1]]
    head += tokens[header.kind : header.columns]
    listed = tokens[header.columns : header.options]
    if header.body is None:
        return head + _with_formulas_in_parentheses(listed) if listed else None
    query = tokens[header.body : query_end(tokens, header.body)]
    return [*head, *(listed and _bare_columns(listed)), *tokens_for("AS", query[0]), *query]


def _bare_columns(listed: Tokens) -> Tokens:
    """`(a INT WITH TAG (...), b)` as `(a, b)`."""
    names = [column[:1] for column in items(listed[1:-1]) if column and word(column, 0) not in _CONSTRAINTS]
    return [listed[0], *with_commas(names, listed[0]), listed[-1]] if names else []


def _phrase_at(tokens: Tokens, at: int) -> str | None:
    if word(tokens, at) not in _PHRASE_STARTS:
        return None
    ahead = " ".join(word(tokens, at + n) for n in range(5)) + " "
    return next((phrase for phrase in _PHRASES if ahead.startswith(phrase + " ")), None)


def _with_common_phrases(tokens: Tokens) -> Tokens:
    rewritten: Tokens = []
    skip = 0
    for at, token in enumerate(tokens):
        before, current, after = word(tokens, at - 1), word(tokens, at), word(tokens, at + 1)
        if skip:
            skip -= 1
        elif phrase := _phrase_at(tokens, at):
            rewritten += tokens_for(_PHRASES[phrase], token)
            skip = phrase.count(" ")
        elif current == "TABLE" and (at == 0 or before in ("AS", "ALL", "UNION", "EXCEPT")):
            rewritten += tokens_for("SELECT * FROM", token)
        elif (at, current, after) == (0, "REPLACE", "TABLE"):
            rewritten += tokens_for("CREATE OR REPLACE", token)
        elif current == "&" and tokens[at - 1].token_type not in _OPERANDS:  # SnowSQL's variables
            rewritten += tokens_for(":", token)
        elif current in ("+", "-", "*", "/") and after == "=" and at:
            start = at - (3 if word(tokens, at - 2) == "." else 1)
            rewritten += [*tokens_for("=", token), *tokens[start:at], token]
            skip = 1
        else:
            rewritten.append(token)
    return rewritten


def _with_json_keys_apart(tokens: Tokens) -> Tokens:
    """In `json_object(t.label : value)`, sqlglot takes a column named KEY or VALUE for syntax."""
    rewritten = list(tokens)
    for start in (at + 1 for at in range(len(tokens)) if word(tokens, at) == "JSON_OBJECT"):
        for at in range(start + 1, after_group(tokens, start) - 1):
            is_name = word(tokens, at - 1) in (":", ".") or word(tokens, at + 1) in (":", ".")
            if is_name and word(tokens, at) in ("KEY", "VALUE"):
                rewritten[at] = token_like(T.IDENTIFIER, tokens[at].text, tokens[at])
    return rewritten


def _with_plain_pipes(tokens: Tokens) -> Tokens:
    """BigQuery's `|> DROP`, `|> RENAME` and `|> SET`, as a star with a modifier."""
    for at in reversed(range(len(tokens))):
        modifier = _PIPE_STEPS.get(word(tokens, at + 1)) if tokens[at].token_type is T.PIPE_GT else None
        if modifier is None:
            continue
        like, rest = tokens[at + 1], tokens[at + 2 :]
        end = next((p for p in top_level(rest) if rest[p].token_type in (T.PIPE_GT, T.R_PAREN)), len(rest))
        parts = items(rest[:end])
        if modifier == "REPLACE":
            parts = [[*part[2:], *tokens_for("AS", part[1]), part[0]] for part in parts if part[1:]]
        step = _enclosed(f"SELECT * {modifier} (", with_commas(parts, like), like)
        tokens = [*tokens[: at + 1], *step, *rest[end:]]
    return tokens


def _with_unnest(tokens: Tokens) -> Tokens:
    """BigQuery lets a path stand for UNNEST in FROM. sqlglot does too, but not before WITH OFFSET."""
    for at in reversed(range(len(tokens))):
        if (word(tokens, at), word(tokens, at + 1)) != ("WITH", "OFFSET"):
            continue
        before = (p for p in reversed(range(at)) if word(tokens, p) in ("FROM", "JOIN", ",", ")"))
        start = next(before, at) + 1
        end = after_name(tokens, start)
        if word(tokens, start + 1) == ".":
            call = _enclosed("UNNEST (", tokens[start:end], tokens[start])
            tokens = [*tokens[:start], *call, *tokens[end:]]
    return tokens


def _with_formulas_in_parentheses(listed: Tokens) -> Tokens:
    """Snowflake does without them in `(day DATE AS to_date(x))`."""
    rewritten: Tokens = []
    for column in items(listed[1:-1]):
        at = next((at + 1 for at in top_level(column) if word(column, at) == "AS"), None)
        if at and word(column, at - 2) not in ("ALWAYS", "DEFAULT"):
            column = [*column[:at], *_enclosed("(", column[at:], column[0])]
        rewritten += [*tokens_for(",", listed[0]), *column]
    return [listed[0], *rewritten[1:], listed[-1]]


def _pivot_statement(tokens: Tokens) -> int | None:
    """Where DuckDB's PIVOT or UNPIVOT stands in the place of a query."""
    pivots = (at for at in top_level(tokens) if word(tokens, at) in ("PIVOT", "UNPIVOT", "SELECT"))
    at = next(pivots, None)
    return at if at and word(tokens, at) != "SELECT" else None


def _recursive_view(tokens: Tokens, at: int, body: int) -> Tokens:
    """The view as a recursive CTE of the same name. `at` is the position of RECURSIVE."""
    columns = next((place for place in range(at, body) if word(tokens, place) == "("), body - 1)
    like, name = tokens[body], tokens[columns - 1]
    cte = [*tokens_for("AS WITH RECURSIVE", like), *tokens[columns - 1 : body], *tokens_for("(", like)]
    view = [*tokens[:at], *tokens[at + 1 : columns]]
    return [*view, *cte, *tokens[body:], *tokens_for(") SELECT * FROM", like), name]


def variants(tokens: Tokens) -> Iterator[Tokens]:
    """Other ways to write a statement that could not be parsed, to be tried in turn."""
    common = _with_unnest(_with_plain_pipes(_with_json_keys_apart(_with_common_phrases(tokens))))
    if common != tokens:
        yield common
    opening = [word(common, at) for at in range(5)]
    body = body_start(common)
    if pivot := _pivot_statement(common):
        yield [*common[:pivot], *_enclosed("SELECT * FROM (", common[pivot:], common[pivot])]
    elif opening[0] == "CREATE" and "RECURSIVE" in opening and body:
        yield _recursive_view(common, opening.index("RECURSIVE"), body)
    elif opening[0] == "CREATE" and (header := header_of(common)):
        yield from filter(None, [_without_options(common, header)])
    elif opening[:2] == ["DELETE", "FROM"]:
        yield [common[0], *common[2:]]
    elif opening[0] == "INSERT" and "DIRECTORY" in opening:
        query = next((at for at in top_level(common) if word(common, at) in ("SELECT", "WITH")), 0)
        yield [*common[: opening.index("DIRECTORY") + 2], *common[query:]]


def lost_tokens(tokens: Tokens, rewritten: Tokens) -> Tokens:
    """The tokens that a rewritten statement has lost, except for phrases that it replaced with equal ones."""
    kept = set(map(id, rewritten))
    for at in range(len(tokens)):
        phrase = _phrase_at(tokens, at)
        if phrase and phrase not in ("OVERRIDING SYSTEM VALUE", "WITH SCHEMA EVOLUTION"):
            kept.update(map(id, tokens[at : at + len(phrase.split())]))
    places = {token.start for token in rewritten}
    lost = (token for token in tokens if id(token) not in kept and token.start not in places)
    return [token for token in without_comments(list(lost)) if token.text not in ("(", ",", ")")]


def unread_options(verb: str, rest: str) -> str:
    """The end of a command, which `in_plain_sql` leaves out."""
    found = {"UNLOAD": _UNLOAD, "ALTER": _APPEND, "SET": _SEARCH_PATH}.get(verb, _QUOTED_BODY).match(rest)
    return rest[found.end() :] if found else ""


def in_plain_sql(verb: str, rest: str) -> str | None:
    """The statements behind a command that sqlglot keeps as text."""
    if verb == "UNLOAD" and (found := _UNLOAD.match(rest)):
        query = found.group(2) or re.sub(r"'{2}|\\'", "'", found.group(1) or "")
        return f"COPY ({query}) TO {found.group(3)}"
    if verb in ("EXECUTE", "DO") and (found := _QUOTED_BODY.match(rest)):
        return found.group(2) or (found.group(1) or "").replace("'" * 2, "'")
    if verb == "RENAME" and rest.upper().startswith("TABLE"):
        return (
            ";".join(f"ALTER TABLE {old} RENAME TO {new}" for old, new in _RENAME.findall(rest[5:])) or None
        )
    if verb == "ALTER" and (found := _APPEND.match(rest)):
        target, source = found.groups()
        return f"INSERT INTO {target} BY NAME SELECT * FROM {source}; TRUNCATE TABLE {source}"
    if verb == "SET" and (found := _SEARCH_PATH.match(rest)):
        return f"SET search_path = {found.group(1)}"
    return f"INSERT OR REPLACE {rest}" if verb == "REPLACE" else None
