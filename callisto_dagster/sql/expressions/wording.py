"""SQL as it may be shown: no literals, no comments, no table aliases, and not too long."""

import re
from collections.abc import Callable

from sqlglot import exp

from callisto_dagster.model import fetched
from callisto_dagster.sql.expressions.writer import SqlWriter

_MAX_LENGTH = 400
_LONG_LIST = re.compile(r"\?(?:, \?){8,}")
# The name of a function of pandas or polars, and that of a step of a frame, which no user has written.
_LIBRARY_FUNCTION = re.compile(r'["`\[](\w+\.\w+)["`\]](?=\()')
_STEP = re.compile(r" FROM __(?:python|frame|step)\d+")

Qualifier = Callable[[exp.Column], str | None]


class SqlWording:
    def __init__(self, dialect: str) -> None:
        self._dialect, self._writer = dialect, SqlWriter(dialect)
        self._known: dict[int, tuple[exp.Expr, str]] = {}

    def of(self, node: exp.Expr) -> str:
        known = self._known.get(id(node))
        if known is None:
            known = self._known[id(node)] = (node, _cut(self._writer.write(node)))
        return known[1]

    def both(self, node: exp.Expr, qualifier: Qualifier | None = None) -> tuple[str, str]:
        """The text to show, and the text with its literals, which is only for hashing."""
        writer = SqlWriter(self._dialect, qualifier)
        text = writer.write(node)
        return _cut(text), " ".join([text, *writer.literals])


def tidied(text: str) -> str:
    if fetched.FETCHED in text.lower():
        text = fetched.shown(text)
    if "?, ?" in text:
        text = _LONG_LIST.sub("?, ?, ...", text)
    if "__" in text:
        text = _STEP.sub("", text)
    return _LIBRARY_FUNCTION.sub(lambda found: found[1].lower(), text) if "." in text else text


def _cut(written: str) -> str:
    text = tidied(written)
    return text if len(text) <= _MAX_LENGTH else text[: _MAX_LENGTH - 3] + "..."
