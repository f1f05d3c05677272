"""What a time in a question is used for: a moment to look at, a window to look in, or a number of days."""

from datetime import UTC, datetime
from math import ceil

from callisto_dagster.chat.plain.readers.clause import AskClause
from callisto_dagster.chat.plain.text.senses import Sense as S
from callisto_dagster.chat.plain.text.term import TimeWindow
from callisto_dagster.model.units import moment
from callisto_dagster.services.questions.registry.datasets import DEFAULT_DAYS


def take_moment(clause: AskClause) -> str | None:
    """The end of the day or time that is named, as the tools take it."""
    term = clause.first(S.MOMENT, S.PERIOD)
    if not (term and term.window):
        return None
    # "Last week" can stand for a week ago, where "in the last week" and "last 3 days" cannot.
    is_ago = term.words.startswith("last") and term.words.count(" ") == 1 and term.follows != "the"
    if not (term.means(S.MOMENT) or is_ago):
        return None
    clause.use([term])
    return f"{term.window.start if term.means(S.PERIOD) else term.window.end:%Y-%m-%dT%H:%M:%SZ}"


def take_window(clause: AskClause) -> TimeWindow | None:
    term = clause.first(S.MOMENT, S.PERIOD)
    if not (term and term.window):
        return None
    clause.use([term])
    return TimeWindow(term.window.start, datetime.now(UTC)) if clause.take(S.SINCE) else term.window


def in_words(window: TimeWindow) -> str:
    return f"between {moment(window.start)} and {moment(window.end)}"


def take_days(clause: AskClause) -> int:
    """For how long something has been unused. `unused` counts back from the store's newest event."""
    clause.take(S.RECENT, S.NOW, S.STILL)
    term = clause.first(S.PERIOD, S.MOMENT) if clause.has(S.SINCE) else clause.first(S.PERIOD)
    if not (term and term.window):
        return DEFAULT_DAYS
    clause.use([term, clause.first(S.SINCE)])
    start, end = term.window
    if term.means(S.MOMENT):
        end = clause.context.catalog.now or end
    return max(ceil((end - start).total_seconds() / 86_400), 1)
