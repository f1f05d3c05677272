"""The calls that stand in rendered SQL for macros whose code we lack."""

import re
from collections.abc import Sequence

from callisto_dagster.readers.part import WORD
from callisto_dagster.sql import SqlProblem

_PARENTHESIS = re.compile(r"[()]")


class OpaqueCalls:
    def __init__(self, text: str, functions: Sequence[str]) -> None:
        self._text = text
        calls = re.finditer(rf"(?:{'|'.join(map(re.escape, functions))})\s*\(", text) if functions else ()
        # Where the arguments of each call start and end.
        self._spans = [(call.end(), _closing(text, call.end())) for call in calls]
        self.names = frozenset(word for a, b in self._spans for word in WORD.findall(text[a:b].lower()))

    def hold(self, error: SqlProblem) -> bool:
        """Whether the error is about a name among their arguments."""
        if error.name.rpartition(".")[2].lower() not in self.names:
            return False
        before = sum(map(len, self._text.splitlines(keepends=True)[: error.line - 1]))
        return any(start <= before + error.column <= end + 1 for start, end in self._spans)


def _closing(text: str, start: int) -> int:
    depth = 1
    for match in _PARENTHESIS.finditer(text, start):
        depth += 1 if match.group() == "(" else -1
        if not depth:
            return match.start()
    return len(text)
