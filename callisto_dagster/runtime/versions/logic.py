"""Reduces a job's SQL to a shape, which ignores layout and literals, and the constants that fill it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.runtime import Mode
from callisto_dagster.runtime.versions.incremental import without_time_filters, without_watermark
from callisto_dagster.runtime.versions.outline import (
    TABLE,
    Outline,
    TableName,
    TableNames,
    closing,
    outlines,
    table_of,
)
from callisto_dagster.runtime.versions.statement_tables import tables_of
from callisto_dagster.runtime.versions.volatile_literals import HOLE, staged_name

# Separates an execution's values where they are stored as one string.
SEPARATOR = "\x1f"
# Starts a constant that is the database and schema of a table.
SCHEMA = "@"
# Starts the shape of a job that has no SQL.
CODE = "code:"

_NUMBERED_HOLE = re.compile(rf"{HOLE}(\d+)\ue001")
_DBT_SCRATCH = re.compile(rf"__dbt_(tmp|backup).*|{HOLE}\d+\ue001$", re.IGNORECASE)
_RANDOM_SUFFIX = re.compile(r"^((?:.*_)?te?mp(?:_.*?)??)_?(?=[a-z]*\d)[a-z0-9]{4,}$")

Names = tuple[str, ...]


class DbtResource(NamedTuple):
    resource: str
    materialization: str | None

    @classmethod
    def of(cls, unique_id: str | None, materialization: str | None) -> "DbtResource | None":
        return cls(unique_id.partition(".")[0], materialization) if unique_id else None


@dataclass(frozen=True)
class Logic:
    """What the SQL texts of one execution say, with holes where their dates were."""

    shape_id: str | None
    # The hash of the whole query, then those of its forms without incremental filters.
    cores: tuple[str, ...]
    constants: tuple[str, ...]
    # The numbers of the holes that are outside comments and housekeeping statements.
    holes: tuple[int, ...]
    mode: Mode | None
    # Table names with no schema.
    scratch: frozenset[str]


def fill(name: str, values: Sequence[str]) -> str:
    """A name from `permanent_tables`, with one execution's dates and ids put back into its holes."""
    return _NUMBERED_HOLE.sub(lambda hole: values[int(hole[1])], name) if HOLE in name else name


@lru_cache(maxsize=32_768)
def read_logic(
    templates: tuple[str, ...], dialect: str | None, target: str, dbt: DbtResource | None
) -> Logic:
    """`target` is the lower-case name of the table that the job fills, or empty."""
    statements = _statements(templates, dialect)
    work = [statement for statement in statements if not statement.is_housekeeping]
    scratch = _scratch_tables([(statement, statement.marked) for statement in statements], target)
    tokens = _model_query(work, target, dbt) if dbt else _script(work, scratch)
    shape, constants = _split(tokens)
    full = without_watermark(tokens, target) if dbt else _script_in_full(work, scratch, target)
    reduced = [full] if full else []
    if dbt and dbt.materialization == "incremental":
        reduced += without_time_filters(tokens)
    return Logic(
        shape_id=digest(*shape) if tokens else None,
        cores=tuple(map(_core_id, [tokens, *reduced])) if tokens else (),
        constants=tuple(constants),
        holes=tuple(map(int, _NUMBERED_HOLE.findall("".join(tokens)))),
        mode=_mode(work, target, dbt, reads_itself=full is not None),
        scratch=frozenset(scratch),
    )


@lru_cache(maxsize=32_768)
def permanent_tables(templates: tuple[str, ...], dialect: str | None, target: str) -> tuple[Names, Names]:
    """What an execution reads and writes, less its scratch tables. This parses, unlike `read_logic`."""
    statements = [(statement, tables_of(statement)) for statement in _statements(templates, dialect)]
    scratch = _scratch_tables(statements, target)
    work = [tables for statement, tables in statements if not statement.is_housekeeping]
    reads = _permanent((name for tables in work for name in tables.reads), scratch)
    return reads, _permanent((name for tables in work for name in tables.writes), scratch)


@lru_cache(maxsize=1)  # `permanent_tables` is called right after `read_logic`.
def _statements(templates: tuple[str, ...], dialect: str | None) -> list[Outline]:
    numbers = count()
    numbered = [re.sub(HOLE, lambda _: f"{HOLE}{next(numbers)}\ue001", text) for text in templates]
    statements = [statement for text in numbered for statement in outlines(text, dialect)]
    # `alter table ... add column` is sent only until it has been done.
    lone = len(statements) == 1
    return [s for s in statements if lone or s.verb != "alter" or s.marked.reads]


def _scratch_tables(statements: Sequence[tuple[Outline, TableNames]], target: str) -> list[str]:
    """Tables that do not outlive the execution, in the order that they appear."""
    scratch: dict[str, bool] = {}
    passed_on = {
        _unnumbered(name.table)
        for _, tables in statements
        for name in tables.reads
        if tables.writes and staged_name(_unnumbered(name.written))
    }
    for statement, tables in statements:
        for name in tables.writes:
            temporary = statement.creates("temp", "temporary", "volatile") or name.table.startswith("#")
            if temporary or "__dbt_" in name.table or _unnumbered(name.table) in passed_on:
                scratch[name.table] = True
            elif statement.verb in ("create", "alter"):
                scratch[name.table] = False
        for name in tables.removes:
            # Holes are numbered, so the same dated name differs from one mention to the next.
            made = [table for table in scratch if _unnumbered(table) == _unnumbered(name.table)]
            scratch.update(dict.fromkeys(made, True))
    own = target.rpartition(".")[2]
    return list(dict.fromkeys(_unnumbered(table) for table, gone in scratch.items() if gone and table != own))


def _unnumbered(text: str) -> str:
    return _NUMBERED_HOLE.sub(HOLE, text) if HOLE in text else text


def _permanent(names: Iterable[TableName], scratch: Sequence[str]) -> Names:
    kept = (n.written for n in names if _unnumbered(n.table) not in scratch and "__dbt_" not in n.table)
    return tuple(dict.fromkeys(kept))


def _script(work: Sequence[Outline], scratch: Sequence[str]) -> list[str]:
    """The tokens of all statements, with scratch tables numbered and random suffixes dropped."""
    tokens = []
    for statement in work:
        for token in statement.tokens:
            if token.startswith(TABLE):
                table = _unnumbered(table_of(token))
                if table in scratch:
                    token = f"scratch-{scratch.index(table)}"
                elif staged := staged_name(_unnumbered(token[1:].replace(TABLE, "."))):
                    token = token[: token.rindex(TABLE) + 1] + staged.rpartition(".")[2].replace(HOLE, "")
                elif plain := _RANDOM_SUFFIX.match(table):
                    token = token[: token.rindex(TABLE) + 1] + plain[1]
            tokens.append(token)
        tokens.append(";")
    return tokens


def _script_in_full(work: Sequence[Outline], scratch: Sequence[str], target: str) -> list[str] | None:
    """A script less its watermark filters, or None if it has none."""
    reduced = []
    for statement in work:
        reads_target = any(name.table == target.rpartition(".")[2] for name in statement.marked.reads)
        tokens = without_watermark(statement.tokens, target) if reads_target else None
        reduced.append(replace(statement, tokens=tokens or statement.tokens))
    return _script(reduced, scratch) if reduced != list(work) else None


def _model_query(work: Sequence[Outline], target: str, dbt: DbtResource) -> list[str]:
    """The SELECT that a dbt node's file holds: the same whether dbt reports it bare or as it was run."""
    if dbt.resource == "seed":
        return []
    own = target.rpartition(".")[2]
    queries = [statement for statement in work if "select" in statement.tokens]
    builds = [s for s in queries if any(_DBT_SCRATCH.sub("", name.table) == own for name in s.marked.writes)]
    bare = [statement for statement in queries if not statement.marked.writes]
    if not (chosen := builds[:1] or bare[-1:]):
        return []
    tokens = _query_of(chosen[0])
    return _snapshot_query(tokens) if dbt.resource == "snapshot" else tokens


def _query_of(statement: Outline) -> list[str]:
    tokens = statement.tokens
    if statement.marked.writes:
        start = next(i for i, token in enumerate(tokens) if token == "select" or _opens_cte(tokens, i))
        opening = start
        while tokens[opening - 1] == "(":
            opening -= 1
        enclosed = opening < start and (
            statement.verb == "merge" or closing(tokens, opening) >= len(tokens) - 1
        )
        tokens = tokens[opening : closing(tokens, opening) + 1] if enclosed else tokens[opening:]
    while tokens[:1] == ["("] and closing(tokens, 0) == len(tokens) - 1:
        tokens = tokens[1:-1]
    return tokens


def _opens_cte(tokens: list[str], index: int) -> bool:
    return tokens[index] == "with" and index > 0 and tokens[index - 1] in ("as", "(")


def _snapshot_query(tokens: list[str]) -> list[str]:
    """dbt wraps a snapshot's query in one way on its first run, and in another after that."""
    if tokens[:4] == ["with", "snapshot_query", "as", "("]:
        return tokens[4 : closing(tokens, 3)]
    if tokens[-2:] == [")", "sbq"]:
        opening = next(i for i, t in enumerate(tokens) if t == "(" and closing(tokens, i) == len(tokens) - 2)
        return tokens[opening + 1 : -2]
    return tokens


def _mode(work: Sequence[Outline], target: str, dbt: DbtResource | None, reads_itself: bool) -> Mode | None:
    if reads_itself:
        return "incremental"
    if dbt is None:
        return "view" if work and all(statement.creates("view") for statement in work) else None
    if dbt.resource not in ("model", "snapshot"):
        return None
    own = target.rpartition(".")[2]
    into_target = [s for s in work if any(name.table == own for name in s.marked.writes)]
    if dbt.materialization not in ("table", "view"):
        if any(s.verb in ("merge", "insert") for s in into_target):
            return "incremental"
        if into_target:
            return "view" if any("view" in statement.tokens[:6] for statement in into_target) else "full"
    modes: dict[str | None, Mode] = {"table": "full", "view": "view"}
    return modes.get(dbt.materialization)


def _split(tokens: Sequence[str]) -> tuple[list[str], list[str]]:
    """The shape and its constants. A list of literals is one constant, however long it is."""
    shape: list[str] = []
    constants: list[str] = []
    for token in tokens:
        token = _unnumbered(token)
        if token[0] == TABLE:
            place, _, table = token[1:].partition(TABLE)
            shape.append(TABLE + table)
            constants.append(SCHEMA + place)
        elif token[0] not in "'0123456789":
            shape.append(token)
        elif shape[-2:] == ["?", ","] or shape[-4:] == ["?", ")", ",", "("]:
            del shape[-1 if shape[-1] == "," else -3 :]
            constants[-1] += "," + token.replace(SEPARATOR, " ")
        else:
            shape.append("?")
            constants.append(token.replace(SEPARATOR, " "))
    return shape, constants


def _core_id(tokens: Sequence[str]) -> str:
    return digest(*(table_of(t) if t[0] == TABLE else _unnumbered(t) for t in tokens))
