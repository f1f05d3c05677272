"""Tells a literal that someone edited from a run parameter, by how it changes over production's runs."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple

from msgspec import Struct

from callisto_dagster.runtime.versions.volatile_literals import time_of

# A date counts as written in the code once this many runs in a row have used it.
FIXED_RUNS = 4
# Any other literal is a parameter once it has changed this often, on at least this share of runs.
_MIN_CHANGES, _MIN_CHANGING_SHARE = 5, 0.6
_DAY = timedelta(days=1)
# A look-back window is fixed once this many dates in a row lie equally far back, within the drift in days.
_STEADY_DATES, _DRIFT_DAYS = 3, 3


class Streak(NamedTuple):
    """Consecutive runs with one value."""

    value: str
    runs: int
    first_at: datetime
    last_at: datetime

    def extended(self, at: datetime) -> "Streak":
        return Streak(self.value, self.runs + 1, self.first_at, at)


class LiteralHistory(Struct, array_like=True):
    """How a literal that is no date has changed over production's runs."""

    last: Streak
    runs: int
    changes: int
    beside_year: bool
    follows_calendar: bool

    @classmethod
    def of(cls, values: Sequence[str], times: Sequence[datetime], *, beside_year: bool) -> "LiteralHistory":
        streaks = _streaks(values, times)
        follows = all(_calendar_turned(old, new, beside_year) for old, new in pairwise(streaks))
        return cls(streaks[-1], len(values), len(streaks) - 1, beside_year, follows)

    @property
    def holds(self) -> bool:
        """Whether it is a parameter: a batch number, a watermark, or one part of the run's date."""
        changes_often = self.changes >= max(_MIN_CHANGES, _MIN_CHANGING_SHARE * (self.runs - 1))
        return changes_often or (self.changes > 0 and self.follows_calendar)

    def advance(self, value: str, at: datetime) -> bool:
        """Takes in one more run, and returns whether it is still a parameter."""
        old, self.runs = self.last, self.runs + 1
        if value == old.value:
            self.last = old.extended(at)
        else:
            self.last, self.changes = Streak(value, 1, at, at), self.changes + 1
            self.follows_calendar = self.follows_calendar and _calendar_turned(
                old, self.last, self.beside_year
            )
        return self.holds


class ChangingDate(Struct, array_like=True):
    """What `date_labels` needs to know of a date's history to give the next run the latest one's label."""

    last: Streak
    # How many of the latest dates lie equally far back, up to `_STEADY_DATES`.
    steady: int
    # Dates that have a label of their own: those on either side of an edit, and those of previews alone.
    labelled: list[str]

    @classmethod
    def of(
        cls, values: Sequence[str], times: Sequence[datetime], previewed: Collection[str]
    ) -> "ChangingDate":
        streaks = _streaks(values, times)
        edited = {one.value for pair in pairwise(streaks) if _is_edit(*pair) for one in pair}
        _, alike = next(groupby(reversed(streaks[-_STEADY_DATES:]), key=_days_back))
        return cls(streaks[-1], len(list(alike)), sorted(edited | set(previewed).difference(values)))

    def advance(self, value: str, at: datetime) -> bool:
        """Takes in one more run. False if that run, or an earlier one, may get another label."""
        old = self.last
        if value == old.value:
            self.last = old.extended(at)
            return True
        self.last = Streak(value, 1, at, at)
        days = _days_back(self.last)
        steady = self.steady + 1 if days == _days_back(old) else 1
        self.steady = min(steady, _STEADY_DATES)
        fixes_window = steady == _STEADY_DATES and days is not None
        return not (fixes_window or value in self.labelled or _is_edit(old, self.last))


def date_labels(values: Sequence[str], times: Sequence[datetime]) -> list[str]:
    """For each run, a label for the last edit of this date literal. Empty before the first edit."""
    if len(values) <= FIXED_RUNS or len(set(values)) == 1:
        return [""] * len(values)
    streaks = _streaks(values, times)
    edits = _edited_dates(streaks)
    return edits if any(edits) else _edited_windows(streaks)


def _edited_dates(streaks: Sequence[Streak]) -> list[str]:
    label, labels = "", [""] * streaks[0].runs
    edited: dict[str, str] = {}
    for old, new in pairwise(streaks):
        if new.value in edited:
            label = edited[new.value]
        elif _is_edit(old, new):
            edited.setdefault(old.value, label)
            label = edited[new.value] = new.value
        labels += [label] * new.runs
    return labels


def _is_edit(old: Streak, new: Streak) -> bool:
    return old.runs >= FIXED_RUNS and not _followed_clock(old, new)


def _edited_windows(streaks: Sequence[Streak]) -> list[str]:
    """Labels edits of a rolling date, such as `ds - 7` to `ds - 30`, by its distance from the run."""
    label, labels = "", []
    known: dict[int, str] = {}
    for days, group in groupby(streaks, key=_days_back):
        alike = list(group)
        if days is not None and len(alike) >= _STEADY_DATES:
            near = (seen for seen in known if abs(seen - days) <= max(_DRIFT_DAYS, abs(seen) / 10))
            label = known.setdefault(next(near, days), f"{days} days back" if known else "")
        labels += [label] * sum(streak.runs for streak in alike)
    return labels


def _days_back(streak: Streak) -> int | None:
    named = time_of(streak.value)
    return (streak.first_at.date() - named.date()).days if named else None


def is_fixed_date(values: Sequence[str], times: Sequence[datetime]) -> bool:
    """Whether the latest date is written in the code, as far as its history shows."""
    streaks = _streaks(values, times)
    return streaks[-1].runs >= FIXED_RUNS and not (len(streaks) > 1 and _followed_clock(*streaks[-2:]))


def _streaks(values: Sequence[str], times: Sequence[datetime]) -> list[Streak]:
    streaks, start = [], 0
    for value, group in groupby(values):
        runs = len(list(group))
        streaks.append(Streak(value, runs, times[start], times[start + runs - 1]))
        start += runs
    return streaks


def _followed_clock(old: Streak, new: Streak) -> bool:
    """Whether a date moved on with the calendar, as today's date or the first of the month does."""
    before, after = time_of(old.value), time_of(new.value)
    if before is None or after is None or after <= before:
        return False
    step = after - before
    if old.last_at - old.first_at > step + _DAY:
        return False
    kept_pace = abs(new.first_at - old.first_at - step) <= max(_DAY, step / 10)
    caught_up = abs(new.first_at - after) <= 2 * _DAY and step <= 93 * _DAY
    new_month = (new.first_at + _DAY / 2).month != (old.last_at - _DAY * 1.5).month
    turned = new_month and (28 <= step.days <= 31 or (step.days in (365, 366) and new.first_at.month == 1))
    return kept_pace or caught_up or turned


def _calendar_turned(old: Streak, new: Streak, beside_year: bool) -> bool:
    """Whether a number went from one run's year, month, day or hour to the next one's."""
    # A day of the month looks like any small threshold, so it needs a year beside it or many equal runs.
    parts = 5 if beside_year else 4 if old.runs >= FIXED_RUNS else 3
    written = old.value.strip("'").lstrip("0"), new.value.strip("'").lstrip("0")
    for lag in (timedelta(), _DAY, _DAY / 24):
        then, now = _calendar_parts(old.last_at - lag), _calendar_parts(new.first_at - lag)
        if written in zip(then[:parts], now[:parts], strict=True):
            return True
    return False


def _calendar_parts(at: datetime) -> list[str]:
    """Its year, month, both together, day and hour, with no leading zero."""
    return [str(part or "") for part in (at.year, at.month, at.year * 100 + at.month, at.day, at.hour)]
