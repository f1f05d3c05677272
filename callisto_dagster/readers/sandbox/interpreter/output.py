"""Collects what a template writes, with the template's line for each line of the text."""

from dataclasses import dataclass
from itertools import repeat

from callisto_dagster.readers.sandbox.environment import StopError

MAX_OUTPUT_CHARS = 10_000_000


@dataclass(slots=True)
class Position:
    """The line of the statement that is running."""

    line: int | None = None


class Buffer:
    def __init__(self) -> None:
        self.pieces: list[str] = []

    def write(self, text: str, line: int, is_literal: bool = False) -> None:
        """A literal's lines follow one another in the template. All those of another text are at `line`."""
        self.pieces.append(text)

    def text(self) -> str:
        return "".join(self.pieces)


class MappedBuffer(Buffer):
    def __init__(self) -> None:
        super().__init__()
        self.lines = [1]  # for each line of the text, that of the template which wrote its first word
        self._is_line_blank = True
        self._size = 0

    def write(self, text: str, line: int, is_literal: bool = False) -> None:
        self._size += len(text)
        if self._size > MAX_OUTPUT_CHARS:
            raise StopError(f"its template writes more than {MAX_OUTPUT_CHARS:,} characters")
        self.pieces.append(text)
        if self._is_line_blank and text.partition("\n")[0].strip():
            self.lines[-1], self._is_line_blank = line, False
        if breaks := text.count("\n"):
            self.lines += range(line + 1, line + 1 + breaks) if is_literal else repeat(line, breaks)
            self._is_line_blank = not text.rpartition("\n")[2].strip()
