"""Words for how one piece of SQL differs from another. They show the part that differs, and little else."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from callisto_dagster.impact.explain import words

# Texts up to this long are shown whole. Of longer ones, an excerpt is at most this long.
_LONGEST = 72
_OPENING = 28
# The tokens shown on each side of a difference. Differences that are nearer than this count as one.
_CONTEXT = 3
# Matching takes quadratic time, so between longer texts all but the common start and end is one difference.
_MOST_TOKENS = 600
_TOKEN = re.compile(r"\s*(?:'(?:[^']|'')*'|[\w.$]+|[<>=!|:]+|\S)")
_STARTS_AN_ITEM = frozenset({"WHEN", "AND", "OR", ",", "+", "-", "*", "/", "||", "ELSE"})
_OPENS_A_LIST = ("(", "BY")


class _Hunk(NamedTuple):
    old_start: int
    old_end: int
    new_start: int
    new_end: int


class TextDifference(NamedTuple):
    """Such as `gains` and "`OR x IS NULL`", or `changes` and "from `a` to `b`"."""

    verb: str
    rest: str

    def __str__(self) -> str:
        return f"{self.verb} {self.rest}"


def difference(old: str, new: str) -> TextDifference:
    """The two texts must differ.

    >>> long = "CASE WHEN kind = 'walk' THEN steps * 2 WHEN kind = 'ride' THEN minutes * 30 ELSE 0 END"
    >>> print(difference(long, long.replace("30", "45")))
    changes from `… THEN minutes * 30 ELSE 0 END` to `… THEN minutes * 45 ELSE 0 END`
    >>> print(difference(long, long.replace("ELSE", "WHEN kind = 'swim' THEN 9 ELSE")))
    gains `WHEN kind = 'swim' THEN 9`
    >>> print(difference(long, f"ROUND({long}, 2)"))
    is now inside `ROUND(…, 2)`
    """
    if max(len(old), len(new)) <= _LONGEST:
        return _from_to(old, new)
    for inner, outer, verb in ((old, new, "is now inside"), (new, old, "is no longer inside")):
        before, found, after = outer.partition(inner or outer)
        if (
            found
            and before.endswith(("(", " "))
            and after
            and len(before + after) < _LONGEST < len(inner) * 3
        ):
            return TextDifference(verb, words.code(f"{before}…{after}"))
    olds, news = _TOKEN.findall(old), _TOKEN.findall(new)
    hunk, *others = _hunks(olds, news) or [_Hunk(0, len(olds), 0, len(news))]
    verb, rest = _one_sided(olds, news, hunk) or _from_to(
        _excerpt(olds, hunk.old_start, hunk.old_end), _excerpt(news, hunk.new_start, hunk.new_end)
    )
    more = f", and differs in {len(others):,} more place{'s' * (len(others) > 1)}" if others else ""
    return TextDifference(verb, rest + more)


def opening(text: str) -> str:
    """Enough of a text to tell which one is meant."""
    return words.code(_cut(text, _OPENING))


def likeness(one: str, other: str) -> float:
    """The share of their names and literals that two texts have in common."""
    these, those = ({token.strip() for token in _TOKEN.findall(text)} for text in (one, other))
    return len(these & those) / (len(these | those) or 1)


def _from_to(old: str, new: str) -> TextDifference:
    if _cut(old) == _cut(new):  # One long name or literal differs near its end.
        start = max(_common_start(old, new) - _OPENING, 0)
        old, new = f"…{old[start:]}", f"…{new[start:]}"
    if _cut(old).split() == _cut(new).split():
        return TextDifference("changes", f"in the spaces of {words.code(_cut(new))}")
    return TextDifference("changes", f"from {words.code(_cut(old))} to {words.code(_cut(new))}")


def _hunks(olds: list[str], news: list[str]) -> list[_Hunk]:
    old, new = ([token.strip() for token in side] for side in (olds, news))
    start = _common_start(old, new)
    end = _common_start(old[start:][::-1], new[start:][::-1])
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    whole = [_Hunk(start, start + len(old), start, start + len(new))] if old or new else []
    if not (old and new) or max(len(old), len(new)) > _MOST_TOKENS:
        return whole
    hunks: list[_Hunk] = []
    for tag, *ends in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        hunk = _Hunk(*(start + at for at in ends))
        if tag == "equal":
            continue
        if hunks and hunk.old_start - hunks[-1].old_end <= _CONTEXT:
            hunks[-1] = hunks[-1]._replace(old_end=hunk.old_end, new_end=hunk.new_end)
        else:
            hunks.append(hunk)
    return hunks


def _common_start(one: Sequence[str], other: Sequence[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))


def _one_sided(olds: list[str], news: list[str], hunk: _Hunk) -> TextDifference | None:
    """For whole items that are only added or only taken out, such as a branch of a CASE."""
    if hunk.old_start == hunk.old_end:
        verb, tokens, start, end = "gains", news, hunk.new_start, hunk.new_end
    elif hunk.new_start == hunk.new_end:
        verb, tokens, start, end = "loses", olds, hunk.old_start, hunk.old_end
    else:
        return None
    # Where items look alike, the same insertion can be read as starting at several places.
    starts = [start]
    while start and tokens[start - 1].strip() == tokens[end - 1].strip():
        start, end = start - 1, end - 1
        starts.append(start)
    for at in sorted(starts, key=lambda at: tokens[at].strip() != "WHEN"):
        item = tokens[at : at + end - start]
        is_whole = item[0].strip() in _STARTS_AN_ITEM or (
            item[-1] == "," and tokens[at - 1].strip() in _OPENS_A_LIST
        )
        text = "".join(item).strip(", ")
        # A number alone does not tell where it stands.
        if is_whole and _is_balanced(item) and not text.isdigit():
            return TextDifference(verb, words.code(_cut(text, _LONGEST + _OPENING)))
    return None


def _is_balanced(tokens: list[str]) -> bool:
    depth = 0
    for token in tokens:
        depth += {"(": 1, ")": -1}.get(token.strip(), 0)
        if depth < 0:
            return False
    return depth == 0


def _excerpt(tokens: list[str], start: int, end: int) -> str:
    first, last = max(start - _CONTEXT, 0), end + _CONTEXT
    first = 0 if len("".join(tokens[:start])) <= _OPENING else first
    while first < start - 1 and len("".join(tokens[first:start])) > _OPENING:
        first += 1
    # It reads better if it does not stop just before a bracket closes.
    while last < len(tokens) and ")" in (one.strip() for one in tokens[last : last + 2]):
        last += 1
    first += 0 < first < start and tokens[first] == ","
    text = "".join(tokens[first:last]).strip()
    return ("… " if first else "") + text + (" …" if last < len(tokens) else "")


def _cut(text: str, longest: int = _LONGEST) -> str:
    return text if len(text) <= longest else text[: longest - 1].rstrip() + "…"
