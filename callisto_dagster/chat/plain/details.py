"""What a question gives besides names: a pull request, versions, a period, a new name or a new type.

These are removed before names are looked for, since a new name is in no catalog.
"""

import re
from dataclasses import dataclass

_TYPES = (
    r"(?:n?varchar|char|string|text|(?:big|small|tiny)?int(?:eger|64)?|long|number|numeric|decimal|float"
    r"(?:64)?"
    r"|double|real|bool(?:ean)?|date(?:time)?|timestamp(?:_?[nl]?tz)?|time|variant|json|array|object|struct)"
    r"(?!\w|\.\w)(?: ?\( ?\d+ ?(?:, ?\d+ ?)?\))?"
)
_SAME_CLAUSE = r"(?:(?!\b(?:what|which|who|happens?|do|does)\b)[^?;])*?"
_NEW = r"(?:a |an |the |just )?[`\"']?"
_PULL = re.compile(
    r"(?:https?://[^/\s]+/)?(?P<repository>[\w-]+/[\w.-]+)(?:#|/pull/)(?P<long>\d{1,9})\S*"
    r"|(?:\b(?:pr|mr|pull(?:[ -]?request)?|merge request|merge|merging)[ -]?(?:number |no\.? ?)?#?|#)"
    r"(?P<short>\d{1,9})\b"
    r"(?: (?:in|on|of) (?P<after>[\w-]+/[\w.-]*\w))?",
    re.IGNORECASE,
)
_VERSIONS = re.compile(
    r"(?<![\w./-])(?:v|versions? v?)(\d{1,6})\b(?:\s*(?:and|to|vs\.?|versus|with|against|&|,|->)\s*"
    r"(?:v|version )?(\d{1,6})\b)?",
    re.IGNORECASE,
)
_PERIOD = re.compile(
    r"\b(\d{1,4}|a|one|two|three|six|last|past) (day|week|month|quarter|year)s?\b", re.IGNORECASE
)
_DAYS = {"day": 1, "week": 7, "month": 30, "quarter": 90, "year": 365}
_COUNTS = {"two": 2, "three": 3, "six": 6}
_OLD_TYPE = re.compile(rf"\bfrom {_NEW}{_TYPES}[`\"']?(?= (?:to|into) )", re.IGNORECASE)
_NEW_TYPE = re.compile(
    r"\b(?:(?:re-?typ|chang|convert|cast|switch|turn|mak|made|alter|widen|narrow|stor|migrat|mov|go|went"
    r"|flip|type)"
    rf"\w*\b{_SAME_CLAUSE}(?P<span>(?:\b(?:to|into|as|an?)|->) {_NEW}(?P<type>{_TYPES})[`\"']?)"
    rf"|(?P<become>(?:becomes?|became|becoming|were|was|is) {_NEW}(?P<became>{_TYPES})[`\"']?))"
    rf"(?P<instead> instead of {_NEW}{_TYPES})?",
    re.IGNORECASE,
)
_NEW_NAME = re.compile(
    rf"\b(?:(?:re-?nam|relabel|name of|name change|chang\w+ {_SAME_CLAUSE} name\b)\w*{_SAME_CLAUSE}"
    rf"(?P<span>(?:\b(?:to|as|into)|->|→) {_NEW}(?P<name>"
    rf"(?!happen|break|see|know|worry|something)\w+)[`\"']?)"
    rf"|(?:chang|switch)\w* (?!to\b|made\b){_SAME_CLAUSE}"
    rf"(?P<other>\bto {_NEW}(?P<identifier>\w+_\w+)(?!\.\w)[`\"']?)"
    rf"|call(?:ed|ing)? \S+\.\S+ (?P<given>{_NEW}(?P<nickname>(?!instead)\w+)[`\"']?)"
    rf"|(?P<call>(?:(?:were|was|be|gets?) (?:called|named)|call(?:ed|ing)? it|becomes?|became) {_NEW}"
    rf"(?P<called>\w+)[`\"']?))",
    re.IGNORECASE,
)


@dataclass
class Details:
    # The question with each detail blanked out, so that positions in it stay the same.
    remainder: str
    pull: int | None = None
    repository: str | None = None
    versions: tuple[int, ...] = ()
    days: int | None = None
    new_type: str | None = None
    new_name: str | None = None

    def blank(self, span: tuple[int, int], word: str = "") -> None:
        start, end = span
        self.remainder = self.remainder[:start] + word.ljust(end - start) + self.remainder[end:]


def read_details(question: str) -> Details:
    details = Details(question)
    if found := _PULL.search(question):
        details.pull = int(found["long"] or found["short"])
        details.repository = found["repository"] or found["after"]
        details.blank(found.span(), "pr")
    for found in _VERSIONS.finditer(details.remainder):
        details.versions += tuple(int(number) for number in found.groups() if number)
        details.blank(found.span())
    if found := _PERIOD.search(details.remainder):
        count = int(found[1]) if found[1].isdigit() else _COUNTS.get(found[1].lower(), 1)
        details.days = count * _DAYS[found[2].lower()]
    _read_change(details)
    return details


def _read_change(details: Details) -> None:
    renames = re.search(r"\bre-?nam", details.remainder, re.IGNORECASE)
    if not renames and (found := _NEW_TYPE.search(details.remainder)):
        details.new_type = (found["type"] or found["became"]).lower()
        details.blank(found.span("span" if found["span"] else "become"), "" if found["span"] else "became")
        if found["instead"]:
            details.blank(found.span("instead"))
        if old := _OLD_TYPE.search(found.string):
            details.blank(old.span())
    elif (found := _NEW_NAME.search(details.remainder)) and _is_new_name(found):
        details.new_name = found["name"] or found["identifier"] or found["nickname"] or found["called"]
        details.blank(found.span(found.lastgroup or 0), "renamed" if found["call"] else "")


def _is_new_name(found: re.Match[str]) -> bool:
    """After "becomes", only a word with an underscore is a new name: "becomes slow" is no rename."""
    return not found["call"] or "_" in found["called"] or not found["call"].lower().startswith("bec")
