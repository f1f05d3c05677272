"""Marks inside text that stand for a place in the code or for a frame. Lowering resolves them."""

import re
from functools import lru_cache
from typing import NamedTuple

from callisto_dagster.readers.sandbox.messages import HOLE_END, HOLE_START

# Private-use characters. `without_marks` keeps them out of the user's own strings.
PLACE, FRAME, QUALIFIER, NAME, STRING, END = "\ue010", "\ue011", "\ue012", "\ue013", "\ue014", "\ue01f"

PLACES = re.compile(f"{PLACE}([^{END}]*):(\\d+){END}")
FRAMES = re.compile(f"{FRAME}(\\d+){END}")
_FRAME_MARKS = re.compile(f"{FRAME}\\d+{END}")
QUALIFIERS = re.compile(f"{QUALIFIER}(\\d+){END}")
ANY_HOLE = f"{HOLE_START}[^{HOLE_END}]*+{HOLE_END}"  # for use inside other patterns
_RESERVED = re.compile("[\ue000-\ue01f]")


class Place(NamedTuple):
    file: str
    line: int

    @property
    def mark(self) -> str:
        """SQL after this mark belongs to this place, until the next mark."""
        return f"{PLACE}{self.file}:{self.line}{END}"


# Finding a place again takes a third of the time to make one.
place_of = lru_cache(maxsize=1 << 16)(Place)


def without_marks(text: str) -> str:
    return text if text.isascii() else _RESERVED.sub(lambda found: f"\ufffd{ord(found[0]):x}", text)


def hole(text: str) -> str:
    """Stands in a string for a value that only a run knows."""
    return f"{HOLE_START}{text}{HOLE_END}"


def frame_marks(text: str) -> list[str]:
    return _FRAME_MARKS.findall(text)


def plain(text: str) -> str:
    """The text without places, and with braces around its holes."""
    if text.isascii():
        return text
    text = PLACES.sub("", text) if PLACE in text else text
    text = QUALIFIERS.sub("", text) if QUALIFIER in text else text
    return text.replace(HOLE_START, "{").replace(HOLE_END, "}")
