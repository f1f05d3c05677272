"""JavaScript's values, and the conversions between them."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

MAX_CHARACTERS = 10_000_000
MAX_ITEMS = 100_000
# These surround the name of an unknown value inside a string.
UNKNOWN_START, UNKNOWN_END = "\ue000", "\ue001"

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


class JavaScriptError(Exception):
    """The code cannot be followed. With `is_thrown`, an engine would stop here too."""

    def __init__(self, reason: str, *, is_thrown: bool = False, value: object = None) -> None:
        super().__init__(reason)
        self.reason, self.is_thrown, self.value = reason, is_thrown, value
        # The innermost place, filled in as the error passes up.
        self.file, self.line = "", 0


class Undefined:
    def __repr__(self) -> str:
        return "undefined"

    def __bool__(self) -> bool:
        return False


UNDEFINED = Undefined()


@dataclass(unsafe_hash=True)
class Unknown:
    """A value that only running the code would give. Its name says how it was made."""

    name: str
    # For a method such as a date's `setMonth`: the object that calling it changes.
    changes: "Unknown | None" = field(default=None, compare=False)


@dataclass(frozen=True)
class Setting:
    """A known value that a deployment may override.

    `note` is told which other values would make the code do something else; None if that cannot be told.
    """

    name: str
    value: Any
    note: Callable[[Iterable[object] | None], None]


@dataclass(frozen=True)
class RegExp:
    source: str
    flags: str


def plain(value: Any, others: Iterable[object] | None = None) -> Any:
    """A setting's value. `others` are the values for which this use of it would turn out differently."""
    if isinstance(value, Setting):
        value.note(others)
        return value.value
    return value


def is_unknown(value: object) -> bool:
    return isinstance(value, Unknown) or (isinstance(value, str) and UNKNOWN_START in value)


def is_nullish(value: object) -> bool:
    return value is None or value is UNDEFINED


def described(value: object) -> str:
    """The value as part of an unknown value's name."""
    if isinstance(value, dict):
        return "{" + joined((f"{key}: {described(item)}" for key, item in value.items()), ", ") + "}"
    if isinstance(value, RegExp):
        return f"/{value.source}/{value.flags}"
    if callable(value):
        return "function"
    return to_string(value).replace(UNKNOWN_START, "").replace(UNKNOWN_END, "")


def to_string(value: object) -> str:
    """
    >>> [to_string(one) for one in (2.0, None, True, [1, None, "a"], {})]
    ['2', 'null', 'true', '1,,a', '[object Object]']
    """
    if isinstance(value, Setting) and value.value is UNDEFINED:
        value = Unknown(value.name)
    match value := plain(value, ()):
        case str():
            return value
        case bool():
            return str(value).lower()
        case int() | float():
            return _number_text(value)
        case None:
            return "null"
        case Undefined():
            return "undefined"
        case list():
            return joined(value, ",")
        case Unknown():
            return f"{UNKNOWN_START}{value.name}{UNKNOWN_END}"
        case dict() if "toString" not in value:
            return "[object Object]"
    raise JavaScriptError("it turns a function or a pattern into text")


def _number_text(number: float) -> str:
    if math.isfinite(number):
        return str(int(number)) if number == int(number) and abs(number) < 1e21 else repr(number)
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def joined(items: Iterable[object], separator: str) -> str:
    texts, size = [], 0
    for item in items:
        texts.append("" if is_nullish(item) else to_string(item))
        size += len(texts[-1]) + len(separator) + 1
        check_size(size)
    return separator.join(texts)


def check_size(size: float, limit: int = MAX_CHARACTERS) -> None:
    if size > limit:
        raise JavaScriptError(f"it builds a value that is longer than {limit:,}")


def to_number(value: object) -> float:
    value = plain(value)
    if isinstance(value, int | float):
        return float(value)
    text = "" if value is None else to_string(value).strip()
    if is_unknown(text):
        raise JavaScriptError("it needs a number that only running it would give")
    return float(text) if _NUMBER.fullmatch(text) else math.nan if text else 0.0


def is_same(left: object, right: object, *, strictly: bool = True) -> bool:
    left, right = plain(left, [plain(right, ())]), plain(right, [plain(left, ())])
    kinds = {type_of(left), type_of(right)}
    if is_nullish(left) or is_nullish(right):
        return left is right or (not strictly and is_nullish(left) and is_nullish(right))
    if len(kinds) == 1:
        return left is right if kinds & {"object", "function"} else left == right
    return not strictly and to_number(left) == to_number(right)


def type_of(value: object) -> str:
    kinds = {str: "string", bool: "boolean", int: "number", float: "number", Undefined: "undefined"}
    return kinds.get(type(value), "function" if callable(value) else "object")


def keys_of(value: object) -> list[str]:
    """An object's keys, in JavaScript's order: whole numbers first."""
    value = plain(value)
    if is_unknown(value):
        raise JavaScriptError("it loops over a value that only running it would give")
    if isinstance(value, dict):
        numbers = sorted((key for key in value if re.fullmatch(r"0|[1-9]\d{0,8}", key)), key=int)
        return list(dict.fromkeys([*numbers, *value]))
    return [str(at) for at in range(len(value))] if isinstance(value, list | str) else []


def items_of(value: object) -> list[Any]:
    """What `for ... of` and `...` give."""
    value = plain(value)
    if isinstance(value, list | str) and not is_unknown(value):
        check_size(len(value), MAX_ITEMS)
        return list(value)
    if isinstance(value, UniqueItems):
        return list(value.items)
    raise JavaScriptError("it loops over a value that is not a known list")


@dataclass(eq=False)
class UniqueItems:
    """A `Set`."""

    items: list[Any]
