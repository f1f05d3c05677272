"""Keeps the garbage collector from going through the same syntax trees again and again."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


@contextmanager
def freezing_survivors() -> Iterator[None]:
    """For a command whose objects either die young or live until it ends. Each is looked at only once."""

    def set_survivors_aside(phase: str, _: object) -> None:
        if phase == "stop":
            gc.freeze()

    usual = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.callbacks.append(set_survivors_aside)
    try:
        yield
    finally:
        gc.callbacks.remove(set_survivors_aside)
        gc.freeze()
        gc.unfreeze()  # Together these make all objects old, so that the next collection is a small one.
        gc.set_threshold(*usual)


# Python collects once more as it exits, which frees nothing that the system will not.
atexit.register(gc.freeze)
