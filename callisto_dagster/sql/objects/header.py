"""Reads how a statement about an object opens, and the `name = value` options that follow."""

import re
from collections.abc import Container, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.parser import tokens as cut
from callisto_dagster.sql.parser.skipping import opening_words
from callisto_dagster.sql.parser.tokens import T, Tokens, spelling, word

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser

Options = dict[str, Tokens]
"""Each option's value, by its name in lower case."""
# The name under which `read_options` gathers the words that are part of no `name = value`.
OTHER_CLAUSES = "other clauses"

_OPENING = re.compile(
    r"(?P<verb>CREATE|ALTER|DROP|EXECUTE)(?: OR (?P<otherwise>REPLACE|ALTER))?"
    r"(?: (?P<lifetime>TEMP|TEMPORARY|VOLATILE|TRANSIENT))?"
    r" (?P<kind>STREAM|TASK|PIPE|ALERT|STAGE|FILE FORMAT|SEQUENCE|SEMANTIC VIEW|CORTEX SEARCH SERVICE"
    r"|SCHEMA|DATABASE(?! ROLE \w)|DYNAMIC(?: ICEBERG)? TABLE|EXTERNAL TABLE)"
    r"(?P<guard> IF(?: NOT)? EXISTS)?(?= )"
)
_KINDS = {"cortex search service": "search service", "dynamic iceberg table": "dynamic table"}
_STRINGS = (T.STRING, T.RAW_STRING)
# The options whose values are keywords, with or without quotes.
_KEYWORD_OPTIONS = frozenset(
    {"type", "compression", "encoding", "binary_format", "on_error", "refresh_mode", "target_lag"}
)
_KEYWORDS = frozenset({"TRUE", "FALSE", "AUTO", "NONE"})
_INTERVAL = re.compile(r"\s*(\d{1,9})\s*(s|m|h|d)(?:econds?|inutes?|ours?|ays?)?\s*", re.IGNORECASE)
_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}


class ObjectHeader(Struct):
    verb: str
    kind: str
    """In lower case, such as `file format`."""
    name: exp.Expr
    tokens: Tokens
    """The whole statement."""
    start: int
    end: int
    """Where the name starts and ends."""
    replaces: bool
    in_place: bool
    """OR ALTER or IF NOT EXISTS: an object of that name stays the same object."""
    if_exists: bool
    is_temporary: bool

    @property
    def rest(self) -> Tokens:
        return self.tokens[self.end :]

    @property
    def copies_grants(self) -> bool:
        return position_of(self.rest, "COPY", "GRANTS") is not None


def read_header(tokens: Tokens, parser: "ScriptParser") -> ObjectHeader | None:
    found = _OPENING.match(opening_words(tokens[:12]))
    if found is None:
        return None
    start = next(at for at in range(13) if len(opening_words(tokens[:at])) >= found.end())
    end = end_of_name(tokens, start)
    name = name_in(tokens[start:end], parser)
    if name is None:
        return None
    kind, guard = found["kind"].lower(), found["guard"] or ""
    return ObjectHeader(
        found["verb"],
        _KINDS.get(kind, kind),
        name,
        tokens,
        start,
        end,
        replaces=found["otherwise"] == "REPLACE",
        in_place=found["otherwise"] == "ALTER" or "NOT" in guard,
        if_exists=guard == " IF EXISTS",
        is_temporary=found["lifetime"] not in (None, "TRANSIENT"),
    )


def end_of_name(tokens: Tokens, at: int) -> int:
    if word(tokens, at) == "IDENTIFIER" and word(tokens, at + 1) == "(":
        return cut.after_group(tokens, at + 1)
    return cut.after_name(tokens, at)


def name_in(tokens: Tokens, parser: "ScriptParser") -> exp.Expr | None:
    """The tree of a name, which may also be written as a string."""
    if len(tokens) == 1 and tokens[0].token_type in _STRINGS:
        return exp.Literal.string(tokens[0].text)
    if len(tokens) == 1 and word(tokens, 0).isidentifier():  # The name may be a keyword, such as JSON.
        tokens = [cut.token_like(T.VAR, tokens[0].text, tokens[0])]
    return parser.table(tokens)


def position_of(tokens: Tokens, *words: str) -> int | None:
    """Where these words first follow each other, outside all parentheses."""
    for at in cut.top_level(tokens):
        if word(tokens, at - 1 if at else len(tokens)) != "." and all(
            word(tokens, at + offset) == wanted for offset, wanted in enumerate(words)
        ):
            return at
    return None


def _end_of_value(tokens: Tokens, at: int) -> int:
    if at >= len(tokens) or tokens[at].token_type in _STRINGS:
        return min(at + 1, len(tokens))
    if word(tokens, at) == "(":
        return cut.after_group(tokens, at)
    if word(tokens, at) != "@":
        return end_of_name(tokens, at)
    ends = (end for end in range(at + 1, len(tokens)) if tokens[end].start > tokens[end - 1].end + 1)
    return next(ends, len(tokens))


def option_spans(tokens: Tokens) -> Iterator[tuple[str, int, int]]:
    """The name, start and end of each `name = value`, and of each other word or group."""
    at = 0
    while at < len(tokens):
        current = word(tokens, at)
        if current and word(tokens, at + 1) == "=":
            name, end = current.lower(), _end_of_value(tokens, at + 2)
        elif current in ("TAG", "CONTACT") and word(tokens, at + 1) == "(":
            name, end = "", cut.after_group(tokens, at + 1)
        elif (current, word(tokens, at + 1)) == ("COPY", "GRANTS"):
            name, end = "", at + 2
        elif current in (",", "WITH"):
            name, end = "", at + 1
        else:
            name, end = OTHER_CLAUSES, cut.after_group(tokens, at)
        yield name, at, end
        at = end


def read_options(tokens: Tokens) -> Options:
    """Leaves out descriptions, tags, contacts and COPY GRANTS."""
    options: Options = {}
    for name, start, end in option_spans(tokens):
        if name == OTHER_CLAUSES:
            options.setdefault(name, []).extend(tokens[start:end])
        elif name not in ("", "comment"):
            options[name] = tokens[start + 2 : end]
    return options


def spelled(name: str, value: Tokens) -> str:
    """An option's value, the same however it is written."""
    if word(value, 0) == "(" and word(value, 2) == "=":
        inner = read_options(value[1:-1])
        return repr(sorted((key, spelled(key, given)) for key, given in inner.items()))
    if len(value) != 1:
        return " ".join(spelling(value))
    text = value[0].text
    if name in ("schedule", "target_lag") and (found := _INTERVAL.fullmatch(text)):
        return f"{int(found[1]) * _SECONDS[found[2].lower()]} seconds"
    is_keyword = name in _KEYWORD_OPTIONS or text.upper() in _KEYWORDS or word(value, 0)
    return " ".join(text.upper().split()) if is_keyword or name == "schedule" else text


def hashed(options: Options, harmless: Container[str] = ()) -> dict[str, str]:
    """A hash of each option that matters. No value is kept, since it may be a credential."""
    return {name: digest(spelled(name, value)) for name, value in options.items() if name not in harmless}


def unset_names(tokens: Tokens) -> list[str]:
    """The options that follow UNSET."""
    return [token.text.lower() for token in tokens if token.token_type is not T.COMMA]
