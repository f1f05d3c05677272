"""Turns frames into SQL statements, with one CTE for each step and a map back to the Python lines."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, Literal

from sqlglot import exp

from callisto_dagster.model.code import Variant
from callisto_dagster.model.spelling import last_part
from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.frame import Engine, Frame
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.marks import (
    END,
    FRAMES,
    NAME,
    PLACES,
    QUALIFIERS,
    STRING,
    Place,
)
from callisto_dagster.readers.dataframe.python.trace import Action
from callisto_dagster.readers.dataframe.session_state import SessionState
from callisto_dagster.readers.sql_text import dotted_names
from callisto_dagster.sql.dialects import grammar_of
from callisto_dagster.sql.expressions.python_steps import PYTHON_STEP
from callisto_dagster.sql.queries.earlier_steps import PLAIN_STEP, VISIBLE_STEP

WriteMode = Literal["replace", "append", "insert", "overwrite", "overwrite by name", "create once", "view"]

_STATEMENTS: dict[WriteMode, str] = {
    "replace": "CREATE OR REPLACE TABLE {} AS",
    "create once": "CREATE TABLE IF NOT EXISTS {} AS",
    "view": "CREATE OR REPLACE VIEW {} AS",
    "append": "INSERT INTO {} BY NAME",
    "insert": "INSERT INTO {}",
    "overwrite": "INSERT OVERWRITE TABLE {}",
    "overwrite by name": "INSERT OVERWRITE TABLE {} BY NAME",
}
_NAMES = re.compile(f"{NAME}([=~])([0-9a-f]*){END}")
_STRINGS = re.compile(f"{STRING}([0-9a-f]*){END}")
_PLAIN_WORD = re.compile(r"[A-Za-z_][\w$]*", re.ASCII)
_UPPER_CASE = ("snowflake", "oracle", "exasol", "ansi")


def _prefix(engine: Engine) -> str:
    """A step's name tells the binder whose rules hold in it."""
    return PYTHON_STEP if engine.is_python else VISIBLE_STEP if engine.sees_earlier_steps else PLAIN_STEP


def query_of(frame: Frame) -> str:
    """A SELECT that needs no other frame. Its steps are numbered from 1, however many others the job has."""
    steps = frame.steps
    frame.py.spend(len(steps))
    names = {str(step.number): f"{_prefix(step.engine)}{at}" for at, step in enumerate(steps, 1)}
    ctes = ",\n".join(f"{names[str(step.number)]} AS ({step.sql})" for step in steps)
    text = f"WITH {ctes} {frame.py.place.mark}SELECT * FROM {frame}"
    text = QUALIFIERS.sub(lambda found: f"{names[found[1]]}." if found[1] in names else "", text)
    pieces = FRAMES.split(text)
    pieces[1::2] = map(names.__getitem__, pieces[1::2])
    return "".join(pieces)


def run_statement(py: Evaluator, dialect: str, target: str, sql: str) -> None:
    """Records a statement that changes `target`. Each frame named in it becomes a subquery."""
    frames = [py.trace.frames[int(number)] for number in FRAMES.findall(sql)]
    sql = FRAMES.sub(lambda found: f"({query_of(py.trace.frames[int(found[1])])})", QUALIFIERS.sub("", sql))
    _record(py, dialect, target, py.place.mark + sql, frames)


def write_table(frame: Frame, written: Any, mode: WriteMode, *, evolves: bool = False) -> None:
    """`append` matches columns by name, and `insert` by position. With `evolves` they may add columns."""
    py, target = frame.py, fragments.table(frame.py, written)
    frame = frame.evolving() if evolves else frame
    sql = f"{py.place.mark}{_STATEMENTS[mode].format(target)} {query_of(frame)}"
    _record(py, frame.engine.dialect, target, sql, [frame])


def write_query(frame: Frame, target: str) -> None:
    """A bare SELECT, for a tool that itself builds the table."""
    _record(frame.py, frame.engine.dialect, target, frame.py.place.mark + query_of(frame), [frame])


def write_files(frame: Frame, path: Any) -> None:
    """Put the format and the options into the frame's fingerprint first, with `Frame.tagged`."""
    py, target = frame.py, fragments.location(frame.py, path)
    sql = f"{py.place.mark}INSERT OVERWRITE DIRECTORY {fragments.string(target)} {query_of(frame)}"
    _record(py, frame.engine.dialect, target, sql, [frame])


def _record(py: Evaluator, dialect: str, target: str, sql: str, frames: Sequence[Frame]) -> None:
    if py.importing:  # the imported module is a job of its own
        return
    lineage = 0
    for frame in frames:
        lineage |= frame.lineage
    guessed = _behind_unknown_code(py, lineage)
    states_dialect = any(frame.engine.sees_earlier_steps for frame in frames)
    sql = with_defaults(py, sql)
    py.trace.events.append(
        Action("write", _key(target), sql, dialect, lineage, py.place, guessed, states_dialect)
    )


def _key(target: str) -> str:
    shown = _NAMES.sub(lambda found: _decoded(found[2]), target)
    return shown if "/" in shown else re.sub(r'[`"]', "", shown).lower()


def has_written(py: Evaluator, target: str) -> bool:
    """Whether the job has filled this table by now."""
    actions = (event for event in py.trace.events if isinstance(event, Action))
    return any(one.target == _key(target) and "select" in one.sql.lower() for one in actions)


def _behind_unknown_code(py: Evaluator, lineage: int) -> frozenset[str]:
    """The last word of each table that goes through code which we cannot follow."""
    hidden = 0
    for frame in py.trace.frames:
        hidden |= frame.lineage if frame.is_opaque and lineage >> frame.number & 1 else 0
    texts = (PLACES.sub("", frame.sql) for frame in py.trace.frames if hidden >> frame.number & 1)
    named = (dotted_names(_NAMES.sub(lambda found: _decoded(found[2]), text)) for text in texts)
    return frozenset(last_part(name) for text in named for name in text.split())


def with_defaults(py: Evaluator, sql: str) -> str:
    """Puts the session's USE statements before a statement."""
    return "".join(f"{statement};\n" for statement in py.shared(SessionState).use.values()) + sql


def _decoded(hexadecimal: str) -> str:
    return bytes.fromhex(hexadecimal).decode()


@lru_cache(maxsize=4096)
def _spelled(text: str, is_exact: bool, dialect: str) -> str:
    if not is_exact and _PLAIN_WORD.fullmatch(text):
        text = text.upper() if dialect in _UPPER_CASE else text.lower()
        if text.lower() not in _keywords(dialect):
            return text.lower()
    return exp.to_identifier(text, quoted=True).sql(grammar_of(dialect))


@cache
def _keywords(dialect: str) -> frozenset[str]:
    """The words that may need quotes. Other names go without, so that reports show them as they are."""
    grammar = grammar_of(dialect)
    phrases = [*grammar.tokenizer_class.KEYWORDS, *grammar.parser_class.NO_PAREN_FUNCTION_PARSERS]
    return frozenset(word for phrase in phrases for word in phrase.lower().split())


def finished(sql: str, dialect: str, start: Place) -> Variant:
    """Resolves the last marks. `start` is in the job's own file; each other place begins a line."""
    sql = _NAMES.sub(lambda found: _spelled(_decoded(found[2]), found[1] == "=", dialect), sql)
    sql = _STRINGS.sub(lambda found: exp.Literal.string(_decoded(found[1])).sql(grammar_of(dialect)), sql)
    lines, places = [""], [start]
    pieces = PLACES.split(sql)
    marked = zip([start, *map(Place, pieces[1::3], map(int, pieces[2::3]))], pieces[::3], strict=True)
    for place, text in marked:
        if place != places[-1] and lines[-1].strip():
            lines.append("")
            places.append(place)
        places[-1] = place
        first, *others = text.split("\n")
        lines[-1] += first
        lines += others
        places += [place] * len(others)
    is_elsewhere = any(place.file != start.file for place in places)
    files = tuple("" if place.file == start.file else place.file for place in places) if is_elsewhere else ()
    return Variant("full", "\n".join(lines), tuple(place.line for place in places), files=files)
