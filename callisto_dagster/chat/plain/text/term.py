"""One unit of meaning in a message."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from callisto_dagster.chat.plain.names.mentions import Mention
from callisto_dagster.chat.plain.text.senses import Sense


class TimeWindow(NamedTuple):
    """A stretch of time. A day is the whole of that day, and "the last week" ends now."""

    start: datetime
    end: datetime


@dataclass(frozen=True, eq=False)
class Term:
    """A word, a phrase, a name, a number or a time, with all that it may mean."""

    senses: frozenset[Sense]
    message: str
    start: int
    end: int
    # Its words in lower case, with typos mended, and the word that stands before it.
    words: str = ""
    follows: str = ""
    # A kind, a tag, an owner, a repository, a new name or a new type. For a name, the kind said with it.
    value: str = ""
    number: int | None = None
    window: TimeWindow | None = None
    mention: Mention | None = None

    @property
    def text(self) -> str:
        return self.message[self.start : self.end]

    def means(self, *senses: Sense) -> bool:
        return not self.senses.isdisjoint(senses)
