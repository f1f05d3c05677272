"""How much SQL the binder accepts. Past a limit, the statement gets a note and the others go on."""

import gc
import sys

MAX_CHARACTERS = 10_000_000
MAX_NESTING = 300
MAX_COLUMNS = 20_000
MAX_JOINS = 1_000
MAX_STEPS = 5_000_000

_FRAMES_PER_LEVEL = 30
_SHALLOW = 20


class LimitError(Exception):
    """The statement is past a limit. Its text says which."""


class Room:
    """Clears the way for parsing or binding one statement.

    Python's recursion limit would stop well short of MAX_NESTING. Its cycle collector would walk the
    growing tree again and again, which takes a quarter of the time and more for a large statement.
    """

    def __init__(self, nesting: int) -> None:
        self._extra = nesting * _FRAMES_PER_LEVEL if nesting > _SHALLOW else 0
        self._collects = gc.isenabled()

    def __enter__(self) -> None:
        gc.disable()
        if self._extra:
            sys.setrecursionlimit(sys.getrecursionlimit() + self._extra)

    def __exit__(self, *failure: object) -> None:
        if self._extra:
            sys.setrecursionlimit(sys.getrecursionlimit() - self._extra)
        if self._collects:
            gc.enable()
