"""Tells a literal that someone edited from a run parameter, by how it changes over production's runs."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple

from callisto_dagster.runtime.versions.volatile_literals import time_of

# A date counts as written in the code once this many runs in a row have used it.
_FIXED_RUNS = 4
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


def is_parameter(values: Sequence[str], times: Sequence[datetime], *, beside_year: bool) -> bool:
    """For a literal that is no date: a batch number, a watermark, or one part of the run's date."""
    changes = sum(a != b for a, b in pairwise(values))
    if changes >= _MIN_CHANGES and changes >= _MIN_CHANGING_SHARE * (len(values) - 1):
        return True
    streaks = _streaks(values, times)
    return changes > 0 and all(_calendar_turned(old, new, beside_year) for old, new in pairwise(streaks))


def date_labels(values: Sequence[str], times: Sequence[datetime]) -> list[str]:
    """For each run, a label for the last edit of this date literal. Empty before the first edit."""
    if len(values) <= _FIXED_RUNS or len(set(values)) == 1:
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
        elif old.runs >= _FIXED_RUNS and not _followed_clock(old, new):
            edited.setdefault(old.value, label)
            label = edited[new.value] = new.value
        labels += [label] * new.runs
    return labels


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
    return streaks[-1].runs >= _FIXED_RUNS and not (len(streaks) > 1 and _followed_clock(*streaks[-2:]))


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
    small = ["%d", "%H"] if beside_year else ["%d"] if old.runs >= _FIXED_RUNS else []
    for lag in (timedelta(), _DAY, _DAY / 24):
        then, now = old.last_at - lag, new.first_at - lag
        for layout in ("%Y", "%m", "%Y%m", *small):
            written = [streak.value.strip("'").lstrip("0") for streak in (old, new)]
            if written == [time.strftime(layout).lstrip("0") for time in (then, now)]:
                return True
    return False
