"""How much SQL the binder accepts. Past a limit, the statement gets a note and the others go on."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

MAX_CHARACTERS = 10_000_000
MAX_NESTING = 300
MAX_COLUMNS = 20_000
MAX_JOINS = 1_000
MAX_STEPS = 5_000_000

_FRAMES_PER_LEVEL = 30
_SHALLOW = 20


class LimitError(Exception):
    """The statement is past a limit. Its text says which."""


@contextmanager
def room_for(nesting: int) -> Iterator[None]:
    """Python's default recursion limit would stop well short of MAX_NESTING."""
    if nesting <= _SHALLOW:
        yield
        return
    extra = nesting * _FRAMES_PER_LEVEL
    sys.setrecursionlimit(sys.getrecursionlimit() + extra)
    try:
        yield
    finally:
        sys.setrecursionlimit(sys.getrecursionlimit() - extra)
