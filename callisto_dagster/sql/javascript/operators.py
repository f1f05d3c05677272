"""JavaScript's binary operators on values that are already worked out."""

import math
import operator
from collections.abc import Callable
from typing import Any

from callisto_dagster.sql.javascript.values import (
    JavaScriptError,
    Setting,
    Unknown,
    described,
    is_same,
    is_unknown,
    joined,
    keys_of,
    plain,
    to_number,
    to_string,
)

_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": math.fmod,
    "**": math.pow,
}
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def operate(sign: str, left: Any, right: Any) -> Any:
    values = [one.value if isinstance(one, Setting) else one for one in (left, right)]
    if sign == "+" and any(isinstance(one, str | list | dict) for one in values):
        return joined(map(to_string, (left, right)), "")
    if is_unknown(left) or is_unknown(right):
        return Unknown(f"{described(left)} {sign} {described(right)}")
    if sign in ("==", "===", "!=", "!=="):
        return is_same(left, right, strictly=len(sign) == 3) == sign.startswith("=")
    if sign == "in":
        return to_string(plain(left, keys_of(right))) in keys_of(right)
    left, right = plain(left), plain(right)
    if sign in _ORDER:
        is_text = isinstance(left, str) and isinstance(right, str)
        return _ORDER[sign](left, right) if is_text else _ORDER[sign](to_number(left), to_number(right))
    if sign in _ARITHMETIC:
        return _ARITHMETIC[sign](to_number(left), to_number(right))
    raise JavaScriptError(f"it uses the operator `{sign}`")
