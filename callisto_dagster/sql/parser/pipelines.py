"""The statements of Databricks' declarative pipelines, rewritten as plain ones with the same lineage.

That covers streaming and live tables, their expectations, `CREATE FLOW`, `APPLY CHANGES` and `AUTO CDC`.
"""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.parser import tokens as cut
from callisto_dagster.sql.parser.skipping import opening_words, skipped_part
from callisto_dagster.sql.parser.tokens import T, Tokens, word

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser

_DATASET = re.compile(
    r"CREATE(?: OR (?:REFRESH|REPLACE))?(?: TEMPORARY| PRIVATE)?"
    r" (?:(?:STREAMING |INCREMENTAL )(?:LIVE )?|LIVE |MATERIALIZED )"
    r"(TABLE|VIEW)(?: IF NOT EXISTS)?"
)
_CDC_CLAUSES = {
    ("KEYS",), ("WHERE",), ("IGNORE", "NULL", "UPDATES"), ("APPLY", "AS", "DELETE", "WHEN"),
    ("APPLY", "AS", "TRUNCATE", "WHEN"), ("SEQUENCE", "BY"), ("COLUMNS",), ("STORED", "AS"),
    ("TRACK", "HISTORY"),
}  # fmt: skip
_DECIDING = ("KEYS", "WHERE", "APPLY AS DELETE WHEN", "APPLY AS TRUNCATE WHEN", "SEQUENCE BY")


@dataclass
class PipelineTable:
    """What a script has said of a table so far."""

    has_columns: bool = False
    is_filled: bool = False
    # Each expectation's condition, and whether a row that fails it is dropped.
    expectations: list[tuple[Tokens, bool]] = field(default_factory=list)


def without_live(tokens: Tokens) -> Tokens:
    """`LIVE.orders` is the pipeline's own table `orders`."""
    starts = {
        at
        for at in range(1, len(tokens) - 2)
        if (word(tokens, at), word(tokens, at + 1)) == ("LIVE", ".")
        and (
            word(tokens, at - 1) in ("FROM", "JOIN", "INTO", "STREAM")
            or (word(tokens, at - 2), word(tokens, at - 1)) == ("STREAM", "(")
        )
    }
    return [token for at, token in enumerate(tokens) if at not in starts and at - 1 not in starts]


def read_pipeline(tokens: Tokens, parser: "ScriptParser") -> bool:
    """True if it has taken the statement."""
    opening = opening_words(tokens[:9])
    if opening.startswith("APPLY CHANGES INTO"):
        return _flow(tokens, None, parser)
    if opening.startswith(("CREATE FLOW", "CREATE OR REFRESH FLOW")):
        start = next((at + 1 for at in cut.top_level(tokens) if word(tokens, at) == "AS"), len(tokens))
        return _flow(tokens[start:], None, parser)
    found = _DATASET.match(opening)
    if found is None:
        return False
    is_materialized = "MATERIALIZED" in found[0]
    if is_materialized and "REFRESH" not in found[0] and "EXPECT" not in cut.spelling(tokens):
        return False
    return _dataset(tokens, len(found[0].split()), "TABLE" if is_materialized else found[1], parser)


def _sql(text: str, like: Tokens) -> Tokens:
    tokens = cut.tokens_for(text, like[0])
    for token in tokens:
        if token.text.startswith("'"):
            token.token_type, token.text = T.STRING, token.text.strip("'")
    return tokens


def _table(name: Tokens, parser: "ScriptParser") -> PipelineTable:
    return parser.pipeline_tables.setdefault("".join(one.text.lower() for one in name), PipelineTable())


def _dataset(tokens: Tokens, start: int, kind: str, parser: "ScriptParser") -> bool:
    end = cut.after_name(tokens, start)
    name, columns = tokens[start:end], []
    table = _table(name, parser)
    if word(tokens, end) == "(":
        listed, end = (
            cut.items(tokens[end + 1 : cut.after_group(tokens, end) - 1]),
            cut.after_group(tokens, end),
        )
        columns = [item for item in listed if item and not _expectation(item, table, parser)]
    rest = tokens[end:]
    body = next((at for at in cut.top_level(rest) if word(rest, at) in ("AS", "FLOW")), len(rest))
    listing = [*_sql("(", name), *cut.with_commas(columns, name[0]), *_sql(")", name)] if columns else []
    heading = [*_sql(f"CREATE OR REPLACE {kind}", tokens), *name, *listing, *rest[:body]]
    if word(rest, body) == "AS":
        parser.read_statement([*heading, rest[body], *_checked(rest[body + 1 :], table)])
        return True
    table.has_columns = bool(columns)
    if columns:
        parser.read_statement(heading)
    elif options := [token for token in cut.spelling(rest[:body]) if token in ("FILTER", "LOCATION")]:
        parser.skipped += parser.placed([skipped_part(f"the {options[0]} of a streaming table", tokens)])
    return _flow(rest[body + 1 :], name, parser) if rest[body:] else True


def _expectation(item: Tokens, table: PipelineTable, parser: "ScriptParser") -> bool:
    if (word(item, 0), word(item, 2)) != ("CONSTRAINT", "EXPECT"):
        return False
    end = cut.after_group(item, 3)
    outcome = cut.spelling(item[end:])
    table.expectations.append((item[3:end], "DROP" in outcome))
    if "FAIL" in outcome:
        parser.skipped += parser.placed([skipped_part("an expectation that may stop the pipeline", item[3:])])
    return True


def _checked(query: Tokens, table: PipelineTable) -> Tokens:
    """An expectation's columns must exist, and one that drops rows is a filter."""
    for condition, drops in table.expectations if query else ():
        source = [*_sql("FROM (", query), *query, *_sql(") AS checked", query)]
        if drops:
            query = [*_sql("SELECT *", query), *source, *_sql("WHERE", condition), *condition]
        else:
            query = [*_sql("SELECT __require", query), *condition, *_sql(", *", query), *source]
    return query


def _flow(tokens: Tokens, name: Tokens | None, parser: "ScriptParser") -> bool:
    """`tokens` start with INSERT, AUTO CDC or APPLY CHANGES. `name` is given for a flow inside a CREATE."""
    is_insert = word(tokens, 0) == "INSERT"
    at = 1 if is_insert else 2
    while word(tokens, at) in ("ONCE", "INTO"):
        at += 1
    if name is None:
        end = cut.after_name(tokens, at)
        name, at = tokens[at:end], end
    if is_insert:
        query = tokens[at + 2 :] if (word(tokens, at), word(tokens, at + 1)) == ("BY", "NAME") else None
    else:
        query = _changes(tokens[at:]) if word(tokens, at) == "FROM" else None
    if not (name and query):
        return False
    table = _table(name, parser)
    opening, closing = "CREATE OR REPLACE TABLE", "AS"
    if table.has_columns or table.is_filled:
        opening, closing = "INSERT INTO", "BY NAME"
    before = len(parser.statements)
    parser.read_statement([*_sql(opening, tokens), *name, *_sql(closing, name), *_checked(query, table)])
    for statement in parser.statements[before:]:
        statement.evolves = not table.has_columns and table.is_filled
    table.is_filled = True
    return True


def _clauses(tokens: Tokens) -> dict[str, Tokens]:
    """The clauses of AUTO CDC by their keywords. The tokenizer may keep two words in one token."""
    starts = {0: ("FROM", 1)}
    for at in cut.top_level(tokens):
        words = " ".join(cut.spelling(tokens[at : at + 4])).split()
        for keywords in (one for one in _CDC_CLAUSES if tuple(words[: len(one)]) == one and at):
            width = next(
                n
                for n in range(1, 5)
                if " ".join(cut.spelling(tokens[at : at + n])).split() >= list(keywords)
            )
            starts[at] = (" ".join(keywords), width)
    clauses: dict[str, Tokens] = {}
    for at, end in pairwise([*starts, len(tokens)]):
        name, width = starts[at]
        clauses[name + " again" * (name in clauses)] = tokens[at + width : end]
    return clauses


def _changes(tokens: Tokens) -> Tokens | None:
    """A SELECT of the columns that the changes fill. Its keys, order and conditions decide the rows."""
    clauses = _clauses(tokens)
    if not (clauses["FROM"] and clauses.get("KEYS")):
        return None
    chosen = clauses.pop("COLUMNS", []) or _sql("*", tokens)
    if word(chosen, 0) == "(":
        chosen = chosen[1:-1]
    source, order = clauses.pop("FROM"), clauses.get("SEQUENCE BY")
    deciding = [clauses.pop(key, []) or _sql("NULL", tokens) for key in _DECIDING]
    keeps_history = "2" in cut.spelling(clauses.pop("STORED AS", []))
    how = digest(
        str(keeps_history), *(f"{key} {cut.spelling(rest)}" for key, rest in sorted(clauses.items()))
    )
    arguments = cut.with_commas([_sql(f"'{how}'", tokens), *deciding], tokens[0])
    items = [[*_sql("__tagged ( changes (", tokens), *arguments, *_sql(") )", tokens)], chosen]
    for end in ("__START_AT", "__END_AT") if keeps_history and order else ():
        items.append(
            [*_sql(f"{end.strip('_').lower()} (", tokens), *(order or ()), *_sql(f") AS {end}", tokens)]
        )
    return [*_sql("SELECT", tokens), *cut.with_commas(items, tokens[0]), *_sql("FROM", source), *source]
