"""Builds strings. A value that is not known becomes a hole, and each line keeps its place in the code."""

import ast
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from string import Formatter
from typing import TYPE_CHECKING, Any

from callisto_dagster.readers.dataframe.python.limits import check_size
from callisto_dagster.readers.dataframe.python.marks import Place, hole, without_marks
from callisto_dagster.readers.dataframe.python.objects import Instance
from callisto_dagster.readers.dataframe.python.values import (
    MISSING,
    Arguments,
    CannotFollowError,
    Keywords,
    PythonValue,
    Text,
    Unknown,
    describe,
)
from callisto_dagster.readers.sandbox.messages import HOLE_START

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.python.evaluator import Evaluator

_PERCENT = re.compile(r"%(?:\((\w+)\))?([-+0 #]?\d{0,3}(?:\.\d{1,2})?)([sdifr%])")
_SHORT_SPEC = re.compile(r"(?!.*\d{4}).*", re.DOTALL)
_FIELD_PART = re.compile(r"\.(\w+)|\[([^\]]+)\]")


@lru_cache(maxsize=1 << 16)
def literal(node: ast.expr, text: str, file: str) -> Text:
    check_size(len(text), is_text=True)
    first, last = node.lineno, node.end_lineno or node.lineno
    places = [Place(file, min(first + offset, last)) for offset in range(text.count("\n") + 1)]
    return Text(without_marks(text), places, {places[0], Place(file, last)})


def interpolated(node: ast.JoinedStr, pieces: Sequence[str], file: str) -> Text:
    """An f-string. A line that starts in its own text belongs to it, and any other to the value put in."""
    line, last = node.lineno, node.end_lineno or node.lineno
    placed = []
    for part, piece in zip(node.values, pieces, strict=True):
        here = [Place(file, min(line + offset, last)) for offset in range(piece.count("\n") + 1)]
        if isinstance(part, ast.Constant):
            line += len(here) - 1
            placed.append(Text(piece, here, [Place(file, node.lineno)]))
        else:
            placed.append(piece if isinstance(piece, Text) else Text(piece, here[:1] * len(here), ()))
    start = Place(file, node.lineno)
    joined = concatenated(placed)
    return Text(joined, [start, *getattr(joined, "places", ())[1:]], {start, *getattr(joined, "origins", ())})


def concatenated(pieces: Iterable[str]) -> str:
    pieces = list(pieces)
    check_size(sum(map(len, pieces)), is_text=True)
    placed = [piece for piece in pieces if isinstance(piece, Text)]
    if not placed:
        return "".join(pieces)
    places = [placed[0].places[0]]
    for piece in pieces:
        places += piece.places[1:] if isinstance(piece, Text) else places[-1:] * piece.count("\n")
    return Text("".join(pieces), places, frozenset().union(*(piece.origins for piece in placed)))


def derived(original: str, text: str, *others: Any) -> str:
    """`text`, which was made from `original`, with the same places as far as they go."""
    check_size(len(text), is_text=True)
    if not isinstance(original, Text):
        return text
    dropped = original[: len(original) - len(original.lstrip())].count("\n") if text[:1].strip() else 0
    places = original.places[dropped:] or original.places
    count = text.count("\n") + 1
    lines = places[:count] + places[-1:] * (count - len(places))
    return Text(
        text, lines, original.origins.union(*[one.origins for one in others if isinstance(one, Text)])
    )


def is_constant(value: Any, depth: int = 0) -> bool:
    """Whether it is made of Python's own values alone, and is not too deep or too large to print."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple | set | frozenset):
        check_size(len(value) ** (depth + 1) if depth > 1 else len(value), is_text=False)
        return depth < 4 and all(is_constant(item, depth + 1) for item in value)
    return not isinstance(value, PythonValue)


def shown(py: "Evaluator", value: Any, spec: str = "", *, is_repr: bool = False) -> str:
    """What `format` gives."""
    if isinstance(value, Instance):
        method = value.of.member("__str__", value)
        if method is not MISSING or value.stands_for_value:
            value = value.attributes["value"] if method is MISSING else py.call(method)
    if (as_text := getattr(value, "as_text", None)) is not None:
        value = as_text
    if isinstance(value, str) and not (spec or is_repr):
        return value
    if is_constant(value) and describe(value).isascii() and _SHORT_SPEC.match(spec):
        try:
            return format(repr(value) if is_repr else value, spec)
        except (ValueError, TypeError):
            pass
    if isinstance(value, str) and is_repr:
        return concatenated(["'", value, "'"])
    if spec or not isinstance(value, Unknown):
        value = Unknown(py, describe(value) + (f":{describe(spec)}" if spec else ""))
    py.holes[value.text] = value
    return f"'{hole(value.text)}'" if is_repr else hole(value.text)


def formatted(py: "Evaluator", pattern: str, args: Arguments, keywords: Keywords) -> str:
    """`pattern.format(...)`."""
    pieces, position = [], 0
    for text, field, spec, conversion in Formatter().parse(pattern):
        pieces.append(text)
        if field is None:
            continue
        name = re.split(r"[.\[]", field)[0]
        if name == "" or name.isdecimal():
            value, position = args[int(name or position)], position + 1
        else:
            value = keywords[name] if name in keywords else keywords["**"].get_item(name)
        for member, key in _FIELD_PART.findall(field):
            value = py.get_attribute(value, member) if member else value[int(key) if key.isdecimal() else key]
        pieces.append(shown(py, value, spec or "", is_repr=conversion == "r"))
    check_size(sum(map(len, pieces)), is_text=True)
    return derived(pattern, "".join(pieces), *pieces)


def percent(py: "Evaluator", pattern: str, values: Any) -> str:
    """`pattern % values`."""
    given = list(values) if isinstance(values, tuple) else [values]
    size = len(pattern)

    def fill(found: re.Match[str]) -> str:
        nonlocal size
        if found[3] == "%":
            return "%"
        if not (found[1] or given):
            raise CannotFollowError
        value = values[found[1]] if found[1] else given.pop(0)
        is_number = isinstance(value, int | float)
        piece = f"%{found[2]}{found[3]}" % value if is_number else shown(py, value, is_repr=found[3] == "r")
        if found[2] and not is_number:
            if HOLE_START in piece:
                raise CannotFollowError
            piece = f"%{found[2]}s" % piece
        size += len(piece)
        check_size(size, is_text=True)
        return piece

    return derived(pattern, _PERCENT.sub(fill, pattern))
