"""How much SQL the binder accepts. Past a limit, the statement gets a note and the others go on."""

import gc
import sys
from threading import Lock

MAX_CHARACTERS = 10_000_000
MAX_NESTING = 300
MAX_COLUMNS = 20_000
MAX_JOINS = 1_000
MAX_CALL_DEPTH = 20
MAX_BLOCK_DEPTH = 40
MAX_TEXTS = 32
MAX_STEPS = 5_000_000

_FRAMES_PER_LEVEL = 30
_SHALLOW = 20


class LimitError(Exception):
    """The statement is past a limit. Its text says which."""


def free_old_trees() -> None:
    """Syntax trees hold reference cycles. Collecting them early, while in the CPU cache, halves the cost."""
    if gc.isenabled() and gc.get_count()[1]:
        gc.collect(1)


class _Shared:
    def __init__(self) -> None:
        self.lock = Lock()
        self.inside = 0
        self.usual_limit: int | None = None


_SHARED = _Shared()


class ParserLimits:
    """Raises the recursion limit and pauses the garbage collector, both process-wide, to parse or bind.

    Python's recursion limit would stop well short of MAX_NESTING. It is raised for a deep statement, and
    put back when no thread is inside: lowering it under a thread that is deep can end the process.

    The cycle collector would walk the growing tree again and again, which takes a quarter of the time
    and more for a large statement. It waits for the thread that paused it, not for the last to leave,
    so that overlapping requests cannot keep it off.
    """

    def __init__(self, nesting: int) -> None:
        self._deep = nesting > _SHALLOW
        self._pauses = False

    def __enter__(self) -> None:
        with _SHARED.lock:
            _SHARED.inside += 1
            self._pauses = gc.isenabled()
            gc.disable()
            if self._deep and _SHARED.usual_limit is None:
                _SHARED.usual_limit = sys.getrecursionlimit()
                sys.setrecursionlimit(_SHARED.usual_limit + MAX_NESTING * _FRAMES_PER_LEVEL)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        with _SHARED.lock:
            _SHARED.inside -= 1
            if not _SHARED.inside and _SHARED.usual_limit is not None:
                sys.setrecursionlimit(_SHARED.usual_limit)
                _SHARED.usual_limit = None
            if self._pauses:
                gc.enable()
