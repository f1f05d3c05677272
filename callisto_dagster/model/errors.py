"""The errors that users see. The CLI prints them in one place, with no traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class CallistoError(Exception):
    """A problem that the user can act on: what is wrong, where, and what to do next."""

    retryable = False

    def __init__(self, problem: str, *, place: str | None = None, next_step: str | None = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.place = place
        self.next_step = next_step

    def __str__(self) -> str:
        text = f"{self.place}: {self.problem}" if self.place else self.problem
        if not self.next_step:
            return text
        return f"{text if text.endswith(('.', '?')) else text + '.'} {self.next_step}"


class InputError(CallistoError):
    """A file, name or argument that cannot be used as given."""


class ConfigError(CallistoError):
    """A setting or credential that is missing or wrong."""


class SourceError(CallistoError):
    """An outside service failed or refused; the same call may work later."""

    retryable = True


class UnreachablePathError(SourceError):
    """One file or folder cannot be read, though the rest of its source may be fine."""


class StoreError(CallistoError):
    """Our own tables cannot be read or written."""


class DamageError(StoreError):
    """One of our own tables has lost files, or holds some that cannot be decoded."""

    def __init__(self, problem: str, *, place: str) -> None:
        super().__init__(problem, place=place, next_step="Restore it, or run `callisto rebuild`.")


@contextmanager
def noting_failure(problems: list[str]) -> Iterator[None]:
    """Adds a source's error to `problems`, so that other sources are still read. Store errors are raised."""
    try:
        yield
    except (InputError, ConfigError, SourceError) as error:
        problems.append(str(error))


def did_you_mean(given: str, known: Iterable[str]) -> str | None:
    """A sentence that offers the closest known names, or None if none is close."""
    spelled = {name.lower(): name for name in known}
    close = get_close_matches(given.lower(), spelled, n=3, cutoff=0.7)
    return f"Did you mean {' or '.join(spelled[name] for name in close)}?" if close else None
