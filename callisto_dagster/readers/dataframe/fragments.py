"""Pieces of SQL that do not depend on a dialect: names, constants, and the user's own SQL with holes in it.

They are plain strings with marks in them, which `lowering` resolves once the dialect is known.
"""

import math
import re
from typing import Any

from callisto_dagster.model.code import KnownFile
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.readers.dataframe.python import strings
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.marks import (
    ANY_HOLE,
    END,
    FRAMES,
    NAME,
    STRING,
    Place,
    frame_marks,
    hole,
    plain,
)
from callisto_dagster.readers.dataframe.python.natives import UnknownItems, plain_value
from callisto_dagster.readers.dataframe.python.values import CannotFollowError, Text, Unknown, describe
from callisto_dagster.readers.dataframe.session_state import SessionState
from callisto_dagster.readers.part import WORD, UnreadableError
from callisto_dagster.readers.patterns import module_path
from callisto_dagster.readers.sandbox.messages import HOLE, HOLE_END, HOLE_START
from callisto_dagster.readers.scripts.holes import fill_holes

_SIMPLE_TEXT = re.compile(r"[\w .,:/%*+=@#-]*", re.ASCII)

_TOKEN = re.compile(
    rf"--[^\n]*+|/\*.*?\*/|(?P<string>'(?:{ANY_HOLE}|[^'\\]|\\.)*+')|(?P<name>(?:{ANY_HOLE}|[\w$.`\"])++)",
    re.DOTALL,
)
_BEFORE_TABLE = re.compile(r"(?i)\b(?:from|join|using|table|view|into|update|exists|overwrite)\s*$")
_LAST_PART = re.compile(rf"(?:{ANY_HOLE}|[^.{HOLE_START}{HOLE_END}])*+$")
_QUALIFIER = re.compile(rf"(?:{ANY_HOLE}|[^.`\"{HOLE_START}{HOLE_END}])++")
_CALL = re.compile(r"(?<![\w.])(\w++)[ \t]*+\([ \t]*+(\)?)")
_TABLE_PART = re.compile(r'`([^`]*)`|"([^"]*)"|([^.]+)')


class Scalar(Unknown):
    """One value that the job fetches from a frame. Where it is used in SQL, `sql` is its subquery."""

    def __init__(self, py: Evaluator, sql: str) -> None:
        super().__init__(py, plain(sql), is_inert=True)
        self.sql = sql


def name(text: Any, *, exact: bool = False) -> str:
    """A column's name. With `exact`, its case is kept in the dialects where quotes can keep it."""
    text = plain_value(text)
    if not isinstance(text, str) or HOLE_START in text or not text:
        raise CannotFollowError
    return f"{NAME}{'=' if exact else '~'}{text.encode().hex()}{END}"


def column(py: Evaluator, text: Any, *, exact: bool = False) -> str:
    """A column as an expression, marked with the line that names it."""
    return place_of(py, text).mark + name(text, exact=exact)


def place_of(py: Evaluator, text: Any) -> Place:
    """The line of the string itself if it stands in the call being evaluated, else that of the call."""
    own = text.places[0] if isinstance(text, Text) else py.place
    return own if own.file == py.place.file and own.line >= py.place.line else py.place


def string(text: str) -> str:
    return (
        f"'{text}'" if _SIMPLE_TEXT.fullmatch(text) else f"{STRING}{text.encode(errors='replace').hex()}{END}"
    )


def literal(py: Evaluator, value: Any) -> str:
    """A Python value as a constant. One that only a run knows is a function of text that describes it."""
    value = plain_value(value)
    if value is None or isinstance(value, bool):
        return {None: "NULL", True: "TRUE", False: "FALSE"}[value]
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return repr(value) if value >= 0 else f"({value!r})"
    if isinstance(value, float):
        return f"CAST('{value}' AS DOUBLE)"
    if isinstance(value, Scalar):
        return value.sql
    if isinstance(value, str):
        return _with_frames(plain(value))
    if isinstance(value, list | tuple | set):
        return f"array({', '.join(literal(py, item) for item in py.items(value) or ())})"
    if isinstance(value, Unknown) and not isinstance(value, UnknownItems):
        return f"python({_with_frames('{' + value.text + '}')})"  # of no known type
    if hasattr(value, "as_text"):
        return literal(py, value.as_text)
    raise CannotFollowError


def constant(py: Evaluator, value: Any) -> str:
    """Like `literal`, for any value at all. Use it to put an option or a function into a fingerprint."""
    text = describe(value)  # hashed, since it may hold a credential
    return _with_frames(digest(FRAMES.sub("frame", text)) + "".join(frame_marks(text)))


def _with_frames(text: str) -> str:
    """A value that Python computes from the rows of frames depends on all of those rows."""
    quoted = string(FRAMES.sub("frame", text))
    frames = dict.fromkeys(frame_marks(text))
    return (
        f"python({quoted}, {', '.join(f'(SELECT python(*) FROM {f})' for f in frames)})" if frames else quoted
    )


def udf(py: Evaluator, function: Any, *arguments: str) -> str:
    """A call of the user's function: a hash of its code and of all that it uses, over its arguments."""
    return f"udf({', '.join([constant(py, function), *arguments])})"


def dotted(py: Evaluator, *parts: Any) -> str:
    """A table's name as text, from those of its parts that are given."""
    pieces = [piece for part in parts if part for piece in (".", strings.shown(py, part))]
    return strings.concatenated(pieces[1:])


def table(py: Evaluator, written: Any) -> str:
    """A table's dotted name. A database or a schema that only a run knows is spelled as in scripts.

    Snowpark also takes a list of its parts.
    """
    text = dotted(py, *(written if isinstance(written, list | tuple) else [written])).strip()
    filled = (
        _filled(f"FROM {_named_holes(py, text)}", "ansi").removeprefix("FROM ")
        if HOLE_START in text
        else text
    )
    parts = [_table_part(*found) for found in _TABLE_PART.findall(filled)]
    if not 0 < len(parts) <= 3:
        raise CannotFollowError
    return ".".join(parts)


def _table_part(ticked: str, quoted: str, bare: str) -> str:
    return name(quoted, exact=True) if quoted else name(ticked or bare)


def location(py: Evaluator, written: Any) -> str:
    """A path or a URL, as text. A part that only a run knows is named in braces."""
    text = strings.shown(py, written)
    text = _with_default(py, text) if HOLE.fullmatch(text) else text
    if not text or FRAMES.search(text):
        raise CannotFollowError
    if HOLE.fullmatch(text):  # under the job's own name, since another job's parameter is another path
        _label(py, plain(text))
        return f"{module_path(next(iter(py.modules)))}/{{{_path_name(py, text)}}}"
    return HOLE.sub(lambda found: "{" + _label(py, found[1]) + "}", text).rstrip("/")


def _path_name(py: Evaluator, whole: str) -> str:
    """The words of a parameter, or only the last if it is computed. No two in a run share a name."""
    names = py.state.setdefault("names of paths", {})
    if whole not in names:
        text = HOLE.split(whole)[1]
        is_computed = "function(" in text or "..." in text
        label = py.holes[text].label if text in py.holes else ""
        words = "_".join(WORD.findall((label or "path") if is_computed else whole))[:60]
        names[whole] = f"{words}_{len(names) + 1}" if words in names.values() else words
    return str(names[whole])


def _label(py: Evaluator, text: str) -> str:
    py.effect("a parameter in the name of a table or a path", text, only_if_lost=True)
    return "_".join(WORD.findall(py.holes[text].label.lower() if text in py.holes else "")) or "parameter"


def _with_default(py: Evaluator, text: str) -> str:
    def default(found: re.Match[str]) -> str:
        value = py.holes[found[1]].default if found[1] in py.holes else None
        if not isinstance(value, str):
            return found[0]
        _label(py, found[1])
        return value

    return HOLE.sub(default, text)


def _named_holes(py: Evaluator, dotted: str) -> str:
    """A table's own name takes a parameter's default. Its database and schema stay open, to match any."""
    start = found.start() if (found := _LAST_PART.search(dotted)) else 0
    qualifiers = _QUALIFIER.sub(lambda found: _qualifier(py, found[0]), dotted[:start])
    return qualifiers + HOLE.sub(lambda found: hole(_label(py, found[1])), _with_default(py, dotted[start:]))


def _qualifier(py: Evaluator, text: str) -> str:
    """`sales_{env}` keeps its words. A name that the code computes in another way is one parameter."""
    holes = HOLE.findall(text)
    if all("(" not in one for one in holes) or HOLE.fullmatch(text):
        return HOLE.sub(lambda found: hole(_label(py, found[1])), text)
    return hole(_label(py, plain(text)))


def _filled(sql: str, dialect: str) -> str:
    try:
        return fill_holes(sql, "", KnownFile(), dialect)
    except UnreadableError as error:
        raise CannotFollowError from error


def _with_functions(py: Evaluator, sql: str) -> str:
    """A function that the job has registered under a name is called with the hash of its code."""
    registered = py.shared(SessionState).functions

    def call(found: re.Match[str]) -> str:
        function = registered.get(found[1].lower())
        return f"udf({function.used()}{', ' * (not found[2])}{found[2]}" if function else found[0]

    return _CALL.sub(call, sql) if registered else sql


def user_sql(py: Evaluator, text: Any, dialect: str) -> str:
    """SQL that the user wrote, with each line marked and each hole filled.

    Raises CannotFollowError if a hole may stand for a table, a column or a clause.
    """
    if not isinstance(text, str):
        raise CannotFollowError

    def fill(token: re.Match[str]) -> str:
        if HOLE_START not in token[0] or not (token["string"] or token["name"]):
            return HOLE.sub("", token[0])
        whole = HOLE.fullmatch(token[0].strip("'"))
        if whole and isinstance(value := py.holes.get(whole[1]), Scalar):
            return value.sql
        if token["string"] or FRAMES.search(token[0]):
            return _with_frames(plain(token[0][1:-1] if token["string"] else token[0]))
        if not whole or _BEFORE_TABLE.search(text[max(token.start() - 40, 0) : token.start()]):
            return _named_holes(py, token[0])
        return token[0]

    places = text.places if isinstance(text, Text) else (py.place,)
    sql = _filled(_TOKEN.sub(fill, text), dialect) if HOLE_START in text else text
    lines = _with_functions(py, sql).rstrip().rstrip(";").split("\n")
    py.trace.sql_lines.update(text.origins if isinstance(text, Text) else ())
    py.spend(len(sql) // 100)
    marked = "\n".join(places[min(at, len(places) - 1)].mark + line for at, line in enumerate(lines))
    return marked + ("\n" if "--" in lines[-1] or "//" in lines[-1] else "")
