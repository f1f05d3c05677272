"""The terms that are written by a pattern: pull requests, versions, times, and a new name or type."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta

from dateutil import parser
from dateutil.relativedelta import relativedelta

from callisto_dagster.chat.plain.text.senses import Sense
from callisto_dagster.chat.plain.text.term import Term, TimeWindow

_NUMBER_WORDS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_COUNTS = {word: number for number, word in enumerate(_NUMBER_WORDS, 1)} | {
    "thirty": 30,
    "sixty": 60,
    "ninety": 90,
}
_COUNT = rf"(?P<count>\d{{1,4}}|{'|'.join(_COUNTS)})"
_UNITS = {
    "hour": relativedelta(hours=1),
    "day": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "fortnight": relativedelta(weeks=2),
    "month": relativedelta(days=30),
    "quarter": relativedelta(days=90),
    "year": relativedelta(days=365),
}
_TYPE = (
    r"(?:n?varchar|char|string|text|(?:big|small|tiny)?int(?:eger|64)?|long|number|numeric|decimal"
    r"|float(?:64)?|double|real|bool(?:ean)?|date(?:time)?|timestamp(?:_?[nl]?tz)?|time|variant"
    r"|json|array|object|struct)(?!\w|\.\w)(?: ?\( ?\d+ ?(?:, ?\d+ ?)?\))?"
)
_MONTH = (
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
)
_NTH = r"\d\d?(?:st|nd|rd|th)?"


def _pattern(text: str) -> re.Pattern[str]:
    """It matches only whole words, and no part of a name such as `yesterday_orders` or `sales.v2`."""
    return re.compile(rf"(?<![\w./`-])(?:{text})(?![\w`]|[./-]\w)", re.IGNORECASE)


_PULL = _pattern(
    r"(?:https?://[^/\s]+/)?(?P<repository>[\w-]+/[\w.-]+)(?:#|/pull/)(?P<long>\d{1,9})(?:/\w+)*"
    r"|(?:(?:pr|mr|pull(?:[ -]?req(?:uest)?)?|merge request)[ -]?(?:number |no\.? ?)?#?|#"
    r"|(?<=merge )|(?<=merging ))(?P<short>\d{1,9})(?: (?:in|on|of) (?P<after>[\w-]+/[\w.-]*\w))?"
)
_CHANGES = re.compile(
    r"\b(?:re-?[nt]|relabel|chang|conver|cast|switch|turn|mak|made|alter|widen|migrat|type)|\bif\b", re.I
)
_RENAMES = re.compile(r"\b(?:re-?n[am]{2}|relabel)|\bchang.* name\b|\bname chang", re.IGNORECASE)
_NEW_TYPE = _pattern(
    rf"(?:from (?:an? )?{_TYPE} )?(?:(?:to|into|as|->|becomes?|became|becoming|were|was|is)(?: an?)?|an?) "
    rf"[`\"']?(?P<new>{_TYPE})[`\"']?(?: type)?(?: instead of (?:an? )?{_TYPE})?"
)
_NEW_NAME = _pattern(
    r"(?:to|as|into|->|→) (?:just )?[`\"']?(?!(?:happen|break|see|know|worry|tell|warn|be|the)\b)"
    r"(?P<new>something else|\w+)[`\"']?"
)
_CALLED = _pattern(
    r"(?:(?:were|was|be|gets?) (?:called|named)|call(?:ed)? it|becomes?|became) "
    r"[`\"']?(?P<new>\w+_\w+)[`\"']?"
)
_CALL_INSTEAD = re.compile(r"\b(?P<verb>call(?:ed)?) \S+\.\S+ (?P<new>\w+_\w+)\b", re.IGNORECASE)
_VERSION = _pattern(r"(?:v\.? ?|versions? v?)(?P<count>\d{1,6})")
_HOPS = _pattern(
    rf"(?:(?:up to|at most|max) )?{_COUNT}[ -](?:hop|level|step|layer)s?(?: (?:away|deep))?"
    r"(?: (?P<way>up|down))?|depth (?:of )?(?P<depth>\d{1,3})"
)
_PERIOD = _pattern(
    rf"(?:(?:more than|at least) )?(?P<which>(?:last|past|previous|this) )?"
    rf"(?:(?:{_COUNT}\+?|(?P<a>an?)|(?P<couple>(?:a )?couple(?: of)?))[ -]?)?"
    rf"(?P<unit>{'|'.join(_UNITS)}|(?<=\d)[dh])s?(?P<ago> ago| back)?"
)
_DAY = _pattern(
    r"(?:(?P<before>day before )?(?P<yesterday>yest(?:erday|erdy|eday|rday|reday))(?:'s)?"
    r"|(?P<today>today)(?= at \d)"
    r"|(?P<last>last )?(?P<weekday>(?:mon|tues|wednes|thurs|fri|satur|sun)day)"
    rf"|(?P<date>\d{{4}}-\d\d-\d\d|(?:{_MONTH} {_NTH}|{_NTH} (?:of )?{_MONTH})(?:,? \d{{4}})?))"
    r"(?: (?P<part>morning|afternoon|evening|night))?"
    r"(?:(?:t|,? at | around | )(?P<clock>noon|\d\d?(?::\d\d){1,2}(?: ?[ap]m)?|\d\d? ?[ap]m)(?:z| utc)?)?"
)
_NUMBER = _pattern(rf"(?!one){_COUNT}")
_TIMES = _pattern(r"\d+(?:\.\d+)? ?(?:x|times)")
_ENDS_OF_PARTS = {"morning": time(12), "afternoon": time(18)}


def _term(found: re.Match[str], message: str, *senses: Sense, group: str | int = 0) -> Term:
    return Term(frozenset(senses), message, *found.span(group), words=found[group].lower())


def blanked(message: str, terms: list[Term]) -> str:
    """The message with NUL characters in place of these terms, so that all else keeps its position."""
    for term in terms:
        message = message[: term.start] + "\0".ljust(term.end - term.start) + message[term.end :]
    return message


def before_names(message: str) -> list[Term]:
    """Pull requests and new names, which would otherwise be looked for in the catalog."""
    pulls = [
        replace(
            _term(found, message, Sense.PULL_NUMBER),
            number=int(found["long"] or found["short"]),
            value=found["repository"] or found["after"] or "",
        )
        for found in _PULL.finditer(message)
    ]
    return [*pulls, *_new_value(blanked(message, pulls), message)]


def _new_value(rest: str, message: str) -> list[Term]:
    def new(found: re.Match[str], sense: Sense, group: str | int = 0) -> Term:
        value = "" if " else" in found["new"] else found["new"]
        return replace(_term(found, message, sense, group=group), value=value)

    if (verb := _RENAMES.search(rest)) and (found := _NEW_NAME.search(rest, verb.end())):
        return [new(found, Sense.NEW_NAME)]
    if _CHANGES.search(rest) and (found := _NEW_TYPE.search(rest)):
        return [new(found, Sense.NEW_TYPE)]
    if found := _CALLED.search(rest):
        return [new(found, Sense.NEW_NAME)]
    if found := _CALL_INSTEAD.search(rest):
        return [_term(found, message, Sense.RENAME, group="verb"), new(found, Sense.NEW_NAME, "new")]
    # In "change amount to order_amount", only the underscore shows that a new name is meant.
    verb = re.search(r"\bchang(?:e|ed|ing) (?!to\b|made\b)", rest, re.IGNORECASE)
    if verb and (found := _NEW_NAME.search(rest, verb.end())) and "_" in found["new"]:
        return [new(found, Sense.NEW_NAME)]
    return []


def after_names(rest: str, message: str) -> list[Term]:
    """Times, versions and other numbers. `rest` is the message with its names blanked."""
    terms: list[Term] = []
    for read in (_days, _periods, _counted):
        terms += read(blanked(rest, terms), message)
    numbers = _NUMBER.finditer(blanked(rest, terms))
    return terms + [replace(_term(found, message, Sense.NUMBER), number=_count(found)) for found in numbers]


def _count(found: re.Match[str]) -> int:
    return _COUNTS.get(found["count"].lower()) or int(found["count"])


def _counted(rest: str, message: str) -> Iterator[Term]:
    for found in _VERSION.finditer(rest):
        yield replace(_term(found, message, Sense.VERSION_NUMBER), number=_count(found))
    for found in _HOPS.finditer(rest):
        if hops := int(found["depth"]) if found["depth"] else _count(found):
            yield replace(_term(found, message, Sense.HOPS), number=hops)
            if way := found["way"]:
                yield _term(found, message, Sense(f"{way.lower()}stream"), group="way")
    yield from (_term(found, message, Sense.MORE) for found in _TIMES.finditer(rest))


def _periods(rest: str, message: str) -> Iterator[Term]:
    now = datetime.now(UTC)
    for found in _PERIOD.finditer(rest):
        count = _count(found) if found["count"] else 2 if found["couple"] else 1
        unit = next(length for name, length in _UNITS.items() if name.startswith(found["unit"].lower()))
        if not (found["which"] or found["count"] or found["a"] or found["couple"]) or not 0 < count < 1000:
            continue
        start = now - unit * count
        if found["ago"]:
            window = TimeWindow(start, start) if unit.hours else _whole_day(start)
            yield replace(_term(found, message, Sense.MOMENT), window=window)
        else:
            yield replace(_term(found, message, Sense.PERIOD), window=TimeWindow(start, now))


def _whole_day(day: datetime) -> TimeWindow:
    return TimeWindow(datetime.combine(day, time.min, UTC), datetime.combine(day, time.max, UTC))


def _days(rest: str, message: str) -> Iterator[Term]:
    for found in _DAY.finditer(rest):
        try:
            window = _whole_day(_day(found))
            if clock := found["clock"]:
                at = parser.parse(clock.lower().replace("noon", "12:00"), default=window.start)
                window = TimeWindow(at, at)
        except (ValueError, OverflowError):
            continue
        if not clock and (end := _ENDS_OF_PARTS.get((found["part"] or "").lower())):
            window = window._replace(end=datetime.combine(window.start, end, UTC))
        yield replace(_term(found, message, Sense.MOMENT), window=window)


def _day(found: re.Match[str]) -> datetime:
    """A weekday, or a date without a year, is the latest such day that has begun."""
    today = _whole_day(datetime.now(UTC)).start
    if found["yesterday"] or found["today"]:
        return today - timedelta(days=bool(found["yesterday"]) + bool(found["before"]))
    day = parser.parse(found["weekday"] or found["date"], default=today)
    if found["weekday"]:
        return day - timedelta(weeks=day > today or bool(found["last"]))
    has_year = re.search(r"\d{4}", found["date"])
    return day if has_year or day <= today else day - relativedelta(years=1)
