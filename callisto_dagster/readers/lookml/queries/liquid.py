"""Follows the Liquid in LookML's SQL, once for each way in which its conditions can turn out.

Nothing is evaluated: a condition is only told apart from others by its text.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeVar

MAX_RENDERINGS = 100

Result = TypeVar("Result")
# Where a tag stands in SQL: by itself, as a part of a name, or inside quotes.
Position = Literal["value", "name", "quoted"]

_TAG = re.compile(r"(\{%(?:(?!\{%|%\}).)*+%\}|\{\{(?:(?!\{\{|\}\}).)*+\}\})", re.DOTALL)
_CONNECTIVE = re.compile(r"""('[^']*'|"[^"]*")|\s+(and|or)\s+""")
_WHEN_VALUE = re.compile(r"""'[^']*'|"[^"]*"|(?!or\b)[\w.-]+""")
_FILTER_TAGS = ("condition", "incrementcondition")


class LiquidError(Exception):
    """The template cannot be followed. Its text says why."""


@dataclass
class Choices:
    """What one rendering takes each condition or parameter to be. Any other takes its first option."""

    chosen: Mapping[str, str] = field(default_factory=dict)
    # The options of everything that was asked, by the place that asked and the question.
    asked: dict[tuple[object, str], Sequence[str]] = field(default_factory=dict)

    def pick(self, question: str, options: Sequence[str], place: object) -> str:
        self.asked[place, question] = options
        return self.chosen.get(question, options[0])


def renderings(render: Callable[[Choices], Result]) -> Iterator[tuple[Choices, Result]]:
    """Renders with each option of each question in turn, which reaches every branch that can be reached."""
    waiting, seen, tried = [Choices()], set[tuple[object, str]](), set[frozenset[tuple[str, str]]]()
    for choices in waiting:
        yield choices, render(choices)
        for (place, question), options in choices.asked.items():
            if (place, question) in seen:
                continue
            seen.add((place, question))
            for chosen in ({**choices.chosen, question: option} for option in options[1:]):
                if frozenset(chosen.items()) not in tried:
                    tried.add(frozenset(chosen.items()))
                    waiting.append(Choices(chosen))
        if len(waiting) > MAX_RENDERINGS:
            raise LiquidError(f"its Liquid can turn out in more than {MAX_RENDERINGS} ways")


class LiquidContext(Protocol):
    def holds(self, test: str, place: tuple[str, int]) -> bool:
        """Whether one comparison or variable is true. `place` is the template and the tag's number in it."""

    def value(self, tag: str, argument: str, place: tuple[str, int], position: Position) -> str:
        """The SQL for `{% tag argument %}`, or for `{{ argument }}` with an empty tag."""

    def filtered(self, name: str) -> tuple[str, str]:
        """What stands before and after the SQL in `{% condition name %}`."""


@dataclass
class _Branch:
    is_active: bool
    # An earlier branch was taken, or the whole block is in one that is not.
    is_settled: bool
    subject: str = ""


def without_tags(text: str) -> str:
    return _TAG.sub(" ", text)


def render(text: str, context: LiquidContext) -> str:
    """Keeps every line break, so that the SQL's lines stay those of the file."""
    if "{%" not in text and "{{" not in text:
        return text
    return _Renderer(text, context).run()


class _Renderer:
    def __init__(self, text: str, context: LiquidContext) -> None:
        self._text, self._context = text, context
        self._pieces = _TAG.split(text)
        self._branches = [_Branch(True, True)]
        self._closers: list[str] = []
        self._is_raw, self._open_quote = False, ""

    def run(self) -> str:
        written = []
        for number, piece in enumerate(self._pieces):
            is_text = number % 2 == 0 or (self._is_raw and "endraw" not in piece)
            if is_text and self._branches[-1].is_active:
                self._note_quotes(piece)
                written.append(piece)
            else:
                written.append(("" if is_text else self._tag(piece, number)) + "\n" * piece.count("\n"))
        if self._branches[1:] or self._closers:
            raise LiquidError("a Liquid tag is never closed")
        return "".join(written)

    def _note_quotes(self, sql: str) -> None:
        for mark in re.findall(r"""--[^\n'"`]*+(?:['"`]\w[^\n]*+)?|['"`]""", sql):
            if mark == self._open_quote:
                self._open_quote = ""
            elif not self._open_quote and len(mark) == 1:
                self._open_quote = mark

    def _tag(self, piece: str, number: int) -> str:
        inner = " ".join(piece[2:-2].strip("-").split())
        tag, _, argument = inner.partition(" ") if piece.startswith("{%") else ("", "", inner)
        if self._steers(tag, argument, (self._text, number)) or not self._branches[-1].is_active:
            return ""
        if tag in ("raw", "endraw"):
            self._is_raw = tag == "raw"
            return ""
        if tag in _FILTER_TAGS:
            opening, closing = self._context.filtered(argument)
            self._closers.append(closing)
            return opening
        if tag.removeprefix("end") in _FILTER_TAGS and self._closers:
            return self._closers.pop()
        before, after = self._pieces[number - 1][-1:], self._pieces[number + 1][:1]
        position: Position = "name" if re.search(r"[\w.]", before + after) else "value"
        return self._context.value(
            tag, argument, (self._text, number), "quoted" if self._open_quote else position
        )

    def _steers(self, tag: str, argument: str, place: tuple[str, int]) -> bool:
        """Handles a tag that opens, continues or closes a branch. False for any other."""
        branches, is_active = self._branches, self._branches[-1].is_active
        if tag in ("if", "unless"):
            is_taken = is_active and self._is_true(argument, place) == (tag == "if")
            branches.append(_Branch(is_taken, is_taken or not is_active))
        elif tag in ("case", "comment"):
            branches.append(_Branch(False, tag == "comment" or not is_active, argument))
        elif tag not in ("elsif", "else", "when", "endif", "endunless", "endcase", "endcomment"):
            return False
        elif not branches[1:]:
            raise LiquidError(f"Liquid's `{tag}` follows no opening tag")
        elif tag.startswith("end"):
            branches.pop()
        else:
            last = branches[-1]
            if tag == "when":
                argument = " or ".join(f"{last.subject} == {one}" for one in _WHEN_VALUE.findall(argument))
            last.is_active = not last.is_settled and (tag == "else" or self._is_true(argument, place))
            last.is_settled |= last.is_active
        return True

    def _is_true(self, condition: str, place: tuple[str, int]) -> bool:
        """Liquid's `and` and `or` have no precedence: each governs all that follows it."""
        start = 0
        for found in (found for found in _CONNECTIVE.finditer(condition) if found[2]):
            holds = self._context.holds(condition[start : found.start()], place)
            if holds == (found[2] == "or"):
                return holds
            start = found.end()
        return self._context.holds(condition[start:], place)
