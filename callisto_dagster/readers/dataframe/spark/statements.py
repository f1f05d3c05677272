"""`spark.sql`: the user's own statements, with the session's temporary views and functions in reach."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from callisto_dagster.readers.dataframe import fragments, lowering
from callisto_dagster.readers.dataframe.frame import Frame
from callisto_dagster.readers.dataframe.python import strings
from callisto_dagster.readers.dataframe.python.marks import ANY_HOLE
from callisto_dagster.readers.dataframe.python.values import CannotFollowError, Text, Unknown, describe
from callisto_dagster.readers.dataframe.session_state import SessionState
from callisto_dagster.readers.dataframe.spark.actions import DataFrame, use_view, view_key
from callisto_dagster.readers.dataframe.spark.column import as_value
from callisto_dagster.readers.part import WORD
from callisto_dagster.readers.sql_text import without_comments, without_layout

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.spark.session import Session


_NAME = rf"(?:{ANY_HOLE}|`[^`]*+`|\"[^\"]*+\"|[\w.$])++"
_QUOTED = rf"{ANY_HOLE}|--[^\n]*+|/\*.*?\*/|\$\$.*?\$\$|'(?:[^'\\]|\\.)*+'|\"(?:[^\"\\]|\\.)*+\"|`[^`]*+`"
_SEMICOLON = re.compile(rf"{_QUOTED}|(;)", re.DOTALL)
_MARKER = re.compile(rf"{_QUOTED}|(?<![\w:\])]):(\w+)|(\?)", re.DOTALL)
_WIDGET = re.compile(r"\$\{([\w.]+)\}|(?<![\w$])\$([A-Za-z_]\w*)")
_QUERY = re.compile(r"(?i)[\s(]*+(?:select|with|from|values|table)\b")
_CHANGES = re.compile(r"(?i)\b(?:insert\s++(?:into|overwrite)|merge\s++into)\b")
_TEMPORARY_VIEW = re.compile(
    rf"(?is)\A(?:\s|--[^\n]*+|/\*.*?\*/)*+(?:create\s++(?:or\s++replace\s++)?temp(?:orary)?\s++(?:view|table)"
    rf"|cache\s++(?:lazy\s++)?table)\s++(?:if\s++not\s++exists\s++)?({_NAME})\s++as\b"
)
_USE = re.compile(rf"(?i)\s*+use\s++(?:(catalog|database|schema|warehouse|role)\s++)?({_NAME})\s*+")
_SET = re.compile(r"(?is)\s*+set\s++([\w.]++)\s*+=\s*+(.*?)\s*+")
_TARGET = re.compile(
    r"(?i)\b(?:(?:create|replace|alter|drop|truncate)\s++(?:\w++\s++){0,5}?(?:table|view|stream|task|stage)|into(?:\s++table)?"
    rf"|overwrite(?:\s++table)?|update|delete\s++from)\s++(?:if\s++(?:not\s++)?exists\s++)?({_NAME})"
)
_HARMLESS = re.compile(
    r"(?i)\s*+(?:optimize|vacuum(?!.*retain)|analyze|refresh\s++table|msck|show|describe|desc|explain"
    r"|cache|uncache|clear|comment"
    r"|create\s++(?:catalog|database|schema|volume)\s++if\s++not|alter\s++warehouse)\b"
)


def run_sql(session: "Session", text: Any, arguments: Any = None, named: dict[str, Any] | None = None) -> Any:
    """`arguments` fill `:name` and `?`. The `named` values fill `{name}`, and may be frames."""
    py = session.py
    if not isinstance(text, str):
        raise CannotFollowError
    if named:
        text = strings.formatted(
            py, text, (), {name: _reference(session, name, one) for name, one in named.items()}
        )
    text = _with_parameters(session, text, arguments)
    result: Any = None
    for statement in _statements(text):
        try:
            result = _run(session, statement)
        except CannotFollowError:
            # The reader of scripts may still make something of it.
            result = py.call_unknown(
                "session.sql", "sql", [without_layout(statement), *_views_in(session, statement).values()], {}
            )
    return result


def _reference(session: "Session", name: str, value: Any) -> Any:
    if not isinstance(value, DataFrame):
        return as_value(session.py, session.flavor, value)
    value.create_temporary_view(f"given_{name}")
    return f"given_{name}"


def _with_parameters(session: "Session", text: str, arguments: Any) -> str:
    py = session.py
    positional = iter(arguments if isinstance(arguments, list | tuple) else ())

    def marker(found: re.Match[str]) -> str:
        if found[1] and isinstance(arguments, dict) and found[1] in arguments:
            return as_value(py, session.flavor, arguments[found[1]])
        return as_value(py, session.flavor, next(positional, None)) if found[2] else found[0]

    filled = text
    if arguments is not None:
        if not isinstance(arguments, dict | list | tuple):
            raise CannotFollowError
        filled = _MARKER.sub(marker, filled)
    if "$" in filled and not session.flavor.is_snowpark:
        known = py.widgets
        filled = _WIDGET.sub(
            lambda found: (
                strings.shown(py, session.variable(found[1] or found[2]))
                if found[1] or found[2] in known
                else found[0]
            ),
            filled,
        )
    return strings.derived(text, filled) if filled != text else text


def _statements(text: str) -> Iterator[str]:
    is_block = re.search(r"(?i)\bbegin\b", text) is not None
    ends = [] if is_block else [found.end() for found in _SEMICOLON.finditer(text) if found[1]]
    for start, end in zip([0, *ends], [*ends, len(text) + 1], strict=True):
        if without_comments(text[start : end - 1]).strip():
            yield _slice(text, start, end - 1)


def _slice(text: str, start: int, end: int | None = None) -> str:
    if not isinstance(text, Text):
        return text[start:end]
    return Text(text[start:end], text.places[text.count("\n", 0, start) :] or text.places, text.origins)


def _views_in(session: "Session", sql: str) -> dict[str, DataFrame]:
    words = set(WORD.findall(without_comments(sql).lower()))
    return {
        name: use_view(session.py, name) for name in session.py.shared(SessionState).views if name in words
    }


def _lowered(session: "Session", sql: str) -> str:
    return fragments.user_sql(session.py, sql, session.flavor.engine.dialect)


def _query(session: "Session", sql: str) -> DataFrame:
    py, flavor = session.py, session.flavor
    views = [
        f"{flavor.name(name)} AS (SELECT * FROM {view.frame})"
        for name, view in _views_in(session, sql).items()
    ]
    opening = f"WITH {', '.join(views)} " if views else ""
    py.trace.reads += 1
    return DataFrame(
        Frame(py, flavor.engine, f"{opening}SELECT * FROM ({_lowered(session, sql)}) AS query"), flavor
    )


def _run(session: "Session", sql: str) -> Any:
    py = session.py
    bare = without_comments(sql)
    done = Unknown(py, f"sql({describe(without_layout(bare))})", is_inert=True)
    if _QUERY.match(bare) and not _CHANGES.search(bare):
        return _query(session, sql)
    if found := _TEMPORARY_VIEW.match(sql):
        _query(session, _slice(sql, found.end())).create_temporary_view(found[1])
    elif found := _USE.fullmatch(bare):
        session.use((found[1] or "").lower(), found[2])
    elif (found := _SET.fullmatch(bare)) and "." in found[1]:
        session.set_option(found[1], found[2].strip("'\""))
    elif not _HARMLESS.match(bare):
        _change(session, sql, _TARGET.search(bare))
    py.trace.sql_lines.update(sql.origins if isinstance(sql, Text) else ())
    return done


def _change(session: "Session", sql: str, target: re.Match[str] | None) -> None:
    py, flavor = session.py, session.flavor
    drops = target is not None and target[0].lower().startswith("drop")
    if target and view_key(target[1]) in py.shared(SessionState).views:
        if not drops:
            raise CannotFollowError
        del py.shared(SessionState).views[view_key(target[1])]
        return
    name = "" if target is None else target[1] if "/" in target[1] else fragments.table(py, target[1])
    if drops and lowering.has_written(py, name):
        # A staging table stays, so that what is built from it keeps its lineage.
        py.effect("the DROP of a staging table", describe(name), only_if_lost=True)
        return
    views = _views_in(session, sql).items()
    before = "".join(f"CREATE TEMPORARY VIEW {flavor.name(one)} AS {view.frame};\n" for one, view in views)
    lowering.run_statement(py, flavor.engine.dialect, name, before + _lowered(session, sql))
