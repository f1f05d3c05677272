"""The options of CREATE and ALTER, read from the tokens, since sqlglot drops some and refuses others."""

import re
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from callisto_dagster.model.code import Skipped
from callisto_dagster.sql.parser.skipping import opening_words, skipped_part
from callisto_dagster.sql.parser.tokens import (
    Tokens,
    after_group,
    after_name,
    between,
    body_start,
    items,
    spelling,
    top_level,
    word,
)

# Descriptions, and choices that only bear on speed or cost.
_HARMLESS = frozenset({
    "COMMENT", "DESCRIPTION", "LABELS", "FRIENDLY_NAME", "WAREHOUSE", "INITIALIZATION_WAREHOUSE",
    "USER_TASK_MANAGED_INITIAL_WAREHOUSE_SIZE", "CLUSTER BY", "DISTKEY", "DISTSTYLE", "SORTKEY", "FILLFACTOR",
})  # fmt: skip
_TRACKS_CHANGES = ["CHANGE_TRACKING", "=", "TRUE"]
# The keys of `creation_marks`.
OR_ALTER, COPY_GRANTS = "or alter", "copy grants"
_LISTS = ("OPTIONS", "TBLPROPERTIES", "PROPERTIES", "WITH")
# The words that start an option which is not written `name = value`.
_STARTS = _HARMLESS | {
    *_LISTS, "PARTITION BY", "PARTITIONED BY", "PARTITION", "PARTITIONED", "CLUSTERED", "USING", "LOCATION",
    "STORED", "ROW", "TAG", "COPY", "CLONE", "LIKE", "AFTER", "WHEN", "RETURNS", "LANGUAGE", "EXECUTE", "ON",
    "DEFAULT", "INHERITS", "TABLESPACE", "BACKUP", "ENCODE", "COMPOUND", "INTERLEAVED", "ORDER BY", "TTL",
    "AGGREGATION", "PRIMARY KEY", "WITHOUT", "STRICT", "SETTINGS", "DISTRIBUTED", "CHARACTER SET",
}  # fmt: skip
# The words before TABLE or VIEW that the binder already takes into account.
_MODELLED = frozenset(
    {"OR", "REPLACE", "ALTER", "TEMP", "TEMPORARY", "VOLATILE", "LOCAL", "MATERIALIZED", "DYNAMIC"}
)
_NEEDS_A_QUERY = frozenset({"VIEW", "DYNAMIC", "MATERIALIZED", "STREAMING", "LIVE"})
_OTHER_OBJECTS = frozenset(
    {"(", "FUNCTION", "PROCEDURE", "STREAM", "TASK", "TRIGGER", "SEMANTIC", "ON", "AS", "TYPE"}
)
_IN_A_BODY = frozenset({"SELECT", "INSERT", "MERGE", "FLOW"})
_QUERIES = ("TABLE", "VALUES", "FROM", "PIVOT", "UNPIVOT")
_EVOLUTION = re.compile(
    r"(ENABLE_SCHEMA_EVOLUTION|MERGESCHEMA|AUTOMERGE \. ENABLED) = TRUE|^\w+ WITH SCHEMA EVOLUTION"
)
_VERBS = frozenset(
    {"ADD", "DROP", "ALTER", "RENAME", "MODIFY", "CHANGE", "SET", "UNSET", "OWNER", "VALIDATE"}
)
_COLUMN = r"(ALTER|MODIFY|CHANGE)(\ COLUMN)?(\ IF\ EXISTS)?\ \S+"
_HARMLESS_ACTION = re.compile(
    rf"""(RECLUSTER|(SUSPEND|RESUME)\ RECLUSTER|(ADD|DROP)\ (SEARCH\ OPTIMIZATION|INDEX|KEY\ \S+\ \()
    |RENAME\ INDEX|UNSET\ COMMENT$|COMMENT(\ =)?\ \?$|ALTER\ (DISTSTYLE|DISTKEY|(COMPOUND\ )?SORTKEY)
    |{_COLUMN}\ ((SET\ )?COMMENT\ \?|UNSET\ COMMENT|SET\ (STATISTICS|STORAGE)\ \S+|ENCODE\ \S+)$
    )(\ |$)""",
    re.VERBOSE,
)
_SKIPPED_ACTION = re.compile(
    rf"""(OWNER|SUSPEND|RESUME|REFRESH|UNSET|SET(?!\ SCHEMA\b)|ENABLE|DISABLE|VALIDATE|REPLICA|(NO\ )?FORCE
    |(ADD|DROP|ALTER|RENAME)\ (CONSTRAINT|PRIMARY\ KEY|FOREIGN\ KEY|UNIQUE|CHECK\ \(|ROW\ ACCESS|ALL\ ROW
        |DATA\ METRIC)
    |{_COLUMN}\ (UN)?SET\ (TAG|MASKING|PROJECTION|MASK)
    )(?=\ |$)""",
    re.VERBOSE,
)
_SETS_OPTIONS = re.compile(rf"SET(?!\ SCHEMA\b)\ |{_COLUMN}\ SET\ (?=OPTIONS)", re.VERBOSE)


def _end_of_value(tokens: Tokens, at: int) -> int:
    """Where the value that starts here ends: a group in brackets, or a list of names."""
    at += word(tokens, at) in ("=", "LINEAR")
    if word(tokens, at) in ("(", "["):
        return after_group(tokens, at)
    end = after_name(tokens, at)
    while word(tokens, end) == "," and word(tokens, end + 2) != "=":
        end = after_name(tokens, end + 1)
    return end


def _split(tokens: Tokens) -> Iterator[Tokens]:
    """Each option by itself. A harmless one ends with its value, so that it hides nothing after it."""
    at = 0
    starts = [p for p in top_level(tokens) if word(tokens, p) in _STARTS or word(tokens, p + 1) == "="]
    while at < len(tokens):
        first = word(tokens, at)
        if first in _LISTS and word(tokens, at + 1) == "(":
            end = after_group(tokens, at + 1)
            yield from filter(None, items(tokens[at + 2 : end - 1]))
        elif first in (",", "WITH"):
            end = at + 1
        else:
            end = next((place for place in starts if place > at), len(tokens))
            if first in _HARMLESS or first in ("CLONE", "LIKE", "COPY"):
                end = _end_of_value(tokens, at + 1)
            yield tokens[at : end - (word(tokens, end - 1) == ",")]
        at = end


def options_in(tokens: Tokens, dialect: str) -> list[Skipped]:
    found = []
    for option in filter(None, _split(tokens)):
        name = word(option, 0)
        # BigQuery refuses to replace a table with one that is clustered in another way.
        if option[0].text.upper() in _HARMLESS and (name, dialect) != ("CLUSTER BY", "bigquery"):
            continue
        if (name, word(option, 1)) == ("COPY", "GRANTS"):
            piece = skipped_part("the option `copy grants`", option, only_if_lost=True)
            found.append(replace(piece, is_access=dialect == "snowflake"))
        elif name not in ("CLONE", "LIKE", "COPY"):
            what = f"the option `{name.lower()}`" if name[:1].isalpha() else "an option"
            found.append(skipped_part(what, option, spelling(option) == _TRACKS_CHANGES))
    return found


class Header(Struct):
    """The token index at which each part of a CREATE or an ALTER of a table or a view starts."""

    kind: int
    name: int
    columns: int
    options: int
    body: int | None


def header_of(tokens: Tokens) -> Header | None:
    ends = (at for at in range(1, 12) if word(tokens, at) in ("TABLE", "VIEW", *_OTHER_OBJECTS))
    kind = next(ends, 0)
    if word(tokens, kind) not in ("TABLE", "VIEW") or word(tokens, kind + 1) == "FUNCTION":
        return None
    name = kind + 1
    if word(tokens, name) == "IF":
        name += 3 if word(tokens, name + 1) == "NOT" else 2
    name += word(tokens, name) == "ONLY" and word(tokens, 0) == "ALTER"
    columns = after_name(tokens, name)
    if word(tokens, columns - 1) == "IDENTIFIER" and word(tokens, columns) == "(":
        columns = after_group(tokens, columns)
    body = body_start(tokens)
    unmarked = (at for at in top_level(tokens) if at >= columns and _starts_query(tokens, at))
    if (query := next(unmarked, None)) and (body is None or query < body):
        body = query
    is_listed = word(tokens, columns) == "(" and body != columns
    return Header(kind, name, columns, after_group(tokens, columns) if is_listed else columns, body)


def _starts_query(tokens: Tokens, at: int) -> bool:
    if word(tokens, at) == "(":
        is_argument = word(tokens, at - 1) in ("USING", "TEMPLATE")
        return not is_argument and word(tokens, at + 1) in ("SELECT", "WITH")
    if word(tokens, at) == "WITH":
        return word(tokens, at + 2) == "AS" and word(tokens, at + 3) == "("
    return word(tokens, at) == "SELECT" or (word(tokens, at - 1) == "AS" and word(tokens, at) in _QUERIES)


def query_end(tokens: Tokens, body: int) -> int:
    """Where the options that follow a definition's query begin, such as WITH NO DATA."""
    last = range(max(body + 1, len(tokens) - 8), len(tokens))
    after = ("NO", "DATA", "CHECK", "CASCADED", "LOCAL", "READ")
    ends = (at for at in last if word(tokens, at) == "WITH" and word(tokens, at + 1) in after)
    return next((at for at in ends if word(tokens, at + 2) != "AS"), len(tokens))


def _before_query(tokens: Tokens, header: Header) -> Tokens:
    if header.body is None:
        return tokens[header.options :]
    return tokens[header.options : header.body - (word(tokens, header.body - 1) == "AS")]


def create_options(tokens: Tokens, header: Header, dialect: str) -> list[Skipped]:
    found = options_in(_before_query(tokens, header), dialect)
    if header.body is not None:
        found += options_in(tokens[query_end(tokens, header.body) :], dialect)
    words = [word(tokens, at) for at in range(header.kind)]
    if others := [tokens[at] for at in range(1, header.kind) if words[at] not in _MODELLED]:
        found.append(skipped_part(f"the kind of {word(tokens, header.kind).lower()}", others))
    if {"TEMP", "TEMPORARY", "VOLATILE"}.intersection(words):
        return found
    is_guarded = word(tokens, header.kind + 1) == "IF"
    if dialect == "snowflake" and (word(tokens, 1) == "OR" or (is_guarded and header.body is None)):
        # The binder tells these apart. All that is left to lose is that the script can be run twice.
        what = "IF NOT EXISTS" if is_guarded else f"OR {word(tokens, 2)}"
        return [*found, skipped_part(what, tokens[:1], only_if_lost=True)]
    if is_guarded:
        # Only a table that lists its columns is the same whether or not it was there.
        clause = tokens[header.kind + 1 : header.name]
        found.append(skipped_part("IF NOT EXISTS", clause, only_if_lost=header.body is None))
    if word(tokens, 1) == "OR":
        empties = header.body is None and word(tokens, 2) == "REPLACE"
        found.append(skipped_part(f"OR {word(tokens, 2)}", tokens[1:3], only_if_lost=not empties))
    return found


def creation_marks(tokens: Tokens, header: Header) -> dict[str, bool]:
    """What the tree of a CREATE does not always show."""
    options = spelling(_before_query(tokens, header))
    return {OR_ALTER: word(tokens, 2) == "ALTER", COPY_GRANTS: ("COPY", "GRANTS") in pairwise(options)}


def has_unknown_body(tokens: Tokens, header: Header, is_rewritten: bool) -> bool:
    """Whether something that may fill the table stands among its options."""
    options = _before_query(tokens, header)
    words = [word(options, at) for at in range(len(options))]
    if _IN_A_BODY.intersection(words):
        return True
    if header.body is not None or "CLONE" in words:
        return False
    if _NEEDS_A_QUERY.intersection(word(tokens, at) for at in range(header.kind + 1)):
        return True
    return is_rewritten and any(
        word(option, 0) not in _STARTS and word(option, 1) != "=" for option in _split(options)
    )


def _actions(tokens: Tokens) -> list[Tokens]:
    """Splits an ALTER into actions. Not every comma ends one, as in `DROP a, b`."""
    commas = [at for at in top_level(tokens) if word(tokens, at) == "," and word(tokens, at + 1) in _VERBS]
    return between(tokens, commas)


def alter_actions(tokens: Tokens, header: Header, dialect: str) -> tuple[list[Tokens], list[Skipped]]:
    """The actions of an ALTER that the binder applies, and the others, which are reported as skipped."""
    bound, skipped = [], []
    for action in _actions(tokens[header.columns :]) if header.body is None else [tokens[header.columns :]]:
        opening = opening_words(action)
        if _HARMLESS_ACTION.match(opening):
            continue
        if found := _SETS_OPTIONS.match(opening):
            start = found.group().count(" ")
            options = options_in(action[start:], dialect)
            skipped += [skipped_part("an option of a column", action)] if options and start > 1 else options
        elif _SKIPPED_ACTION.match(opening):
            skipped.append(skipped_part(f"the {word(action, 0)} action of an ALTER", action))
        else:
            bound.append(action)
    return bound, skipped


def lets_table_evolve(tokens: Tokens) -> bool:
    """Whether a statement lets its table gain the columns that a load brings."""
    texts = " ".join(token.text.upper() for token in tokens)
    return bool(_EVOLUTION.search(texts))
