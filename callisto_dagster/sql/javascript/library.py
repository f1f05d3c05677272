"""The parts of JavaScript's standard library that code uses to put SQL together."""

import json
import math
import re
from collections.abc import Callable, Iterator
from functools import cmp_to_key, partial
from typing import Any

from callisto_dagster.sql.javascript.values import (
    MAX_ITEMS,
    UNDEFINED,
    JavaScriptError,
    RegExp,
    UniqueItems,
    Unknown,
    check_size,
    described,
    is_same,
    is_unknown,
    items_of,
    joined,
    keys_of,
    plain,
    to_number,
    to_string,
)

Truth = Callable[[Any], bool]
Function = Callable[..., Any]

# An engine has these too. Using one gives an unknown value, and not the error for a missing name.
OTHER_GLOBALS = frozenset({
    "Date", "Map", "Set", "RegExp", "Symbol", "Promise", "Reflect", "Proxy", "Intl", "BigInt", "Function",
    "WeakMap", "WeakSet", "Buffer", "process", "global", "globalThis", "eval", "arguments", "isFinite",
    "encodeURI", "encodeURIComponent", "decodeURI", "decodeURIComponent", "escape", "unescape",
    "structuredClone", "__dirname", "__filename", "RangeError", "SyntaxError", "require",
})  # fmt: skip
PURE_FUNCTIONS = frozenset(
    {"parseInt", "parseFloat", "Number", "floor", "ceil", "round", "min", "max", "abs"}
)
_MOST_MATCHING_STEPS = 10**8


class BuiltinObject(dict[str, Any]):
    """A built-in object such as `Math`. A member that is not listed is unknown, not undefined."""

    def __init__(self, name: str, function: Function | None = None, /, **members: Any) -> None:
        super().__init__(members)
        self.name, self._function = name, function

    def __call__(self, *args: Any) -> Any:
        return self._function(*args) if self._function else Unknown(self.name)


def standard_globals(truth: Truth) -> dict[str, Any]:
    def entries(value: Any) -> list[Any]:
        value = plain(value)
        return [[key, value[key if isinstance(value, dict) else int(key)]] for key in keys_of(value)]

    def assign(target: dict[str, Any], *sources: Any) -> Any:
        target.update(pair for source in sources for pair in entries(source))
        return target

    def numeric(function: Function) -> Function:
        return lambda *args: function(*map(to_number, args))

    def error(message: Any = "") -> dict[str, Any]:
        return {"message": message}

    return {
        "NaN": math.nan,
        "Infinity": math.inf,
        "console": BuiltinObject(
            "console", **dict.fromkeys(("log", "info", "warn", "error"), lambda *_: UNDEFINED)
        ),
        "Object": BuiltinObject(
            "Object",
            keys=keys_of,
            entries=entries,
            values=lambda value: [item for _, item in entries(value)],
            assign=assign,
            freeze=lambda value: value,
            fromEntries=lambda pairs: {to_string(key): item for key, item in items_of(pairs)},
        ),
        "Array": BuiltinObject(
            "Array", _array, isArray=lambda value: isinstance(plain(value, ()), list), **{"from": _array_from}
        ),
        "Math": BuiltinObject(
            "Math",
            **{one.__name__: numeric(one) for one in (min, max, abs, math.floor, math.ceil, math.pow)},
            round=numeric(lambda number: math.floor(number + 0.5)),
        ),
        "JSON": BuiltinObject(
            "JSON", parse=lambda text: json.loads(to_string(plain(text))), stringify=_as_json
        ),
        "String": BuiltinObject("String", lambda value="", *_: to_string(plain(value))),
        "Number": BuiltinObject("Number", lambda value=0, *_: to_number(value)),
        "Boolean": BuiltinObject("Boolean", lambda value=False, *_: truth(value)),
        "parseInt": lambda text, base=10: int(to_string(plain(text)).partition(".")[0], int(base)),
        "parseFloat": lambda text: float(to_string(plain(text))),
        "isNaN": lambda value: math.isnan(to_number(value)),
        "Error": error,
        "TypeError": error,
    }


def _as_json(value: Any) -> str:
    text = ""
    for piece in json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).iterencode(value):
        text += piece
        check_size(len(text))
    return text


def _array(*args: Any) -> list[Any]:
    if len(args) != 1 or not isinstance(args[0], int | float):
        return list(args)
    check_size(args[0], MAX_ITEMS)
    return [UNDEFINED] * int(args[0])


def _array_from(source: Any, convert: Function | None = None) -> list[Any]:
    items = _array(to_number(source.get("length", 0))) if isinstance(source, dict) else items_of(source)
    return [convert(item, at) for at, item in enumerate(items)] if convert else items


def unique_items(source: Any = ()) -> UniqueItems:
    items = items_of(source or [])
    return UniqueItems(
        list({id(one) if isinstance(one, list | dict) else one: one for one in items}.values())
    )


def member(owner: Any, name: str, truth: Truth) -> Any:
    """A property of anything but null and undefined."""
    if is_unknown(owner):
        is_date = isinstance(owner, Unknown) and owner.name.startswith("new Date") and name.startswith("set")
        return Unknown(f"{described(owner)}.{name}", owner if is_date else None)
    if isinstance(owner, dict):
        if name in owner:
            return owner[name]
        if name == "hasOwnProperty":
            return lambda key: to_string(plain(key, list(owner))) in owner
        if name in ("toString", "valueOf", "constructor", "__proto__"):
            return Unknown(name)
        return Unknown(f"{owner.name}.{name}") if isinstance(owner, BuiltinObject) else UNDEFINED
    if isinstance(owner, str | list) and name == "length":
        return len(owner)
    if isinstance(owner, str | list) and name.isdigit():
        return owner[int(name)] if int(name) < len(owner) else UNDEFINED
    if method := _methods(owner, truth).get(name):
        return partial(_known_call, method, owner, name)
    raise JavaScriptError(f"it uses `{name}` of a built-in value")


def _known_call(method: Function, owner: Any, name: str, *args: Any) -> Any:
    is_search = name in ("includes", "indexOf", "has")
    searched = owner if is_search and isinstance(owner, list) else ()
    if name not in ("push", "concat", "join", "replace") and any(map(is_unknown, (*args, *searched))):
        return Unknown(f"{described(owner)}.{name}({described(list(args))})")
    result = method(owner, *(args if is_search or name == "push" else map(plain, args)))
    if isinstance(owner, list):
        check_size(max(len(owner), len(result) if isinstance(result, list) else 0), MAX_ITEMS)
    return result


def _methods(owner: Any, truth: Truth) -> dict[str, Function]:
    match owner:
        case str():
            return _STRING
        case list():
            return _ARRAY | _searches(truth)
        case RegExp():
            return {"test": lambda pattern, text: _compiled(pattern, text).search(text) is not None}
        case UniqueItems():
            return {"has": lambda found, item: _index_of(found.items, item) >= 0}
    return {"toString": to_string}


def _slice(owner: Any, start: Any = 0, end: Any = UNDEFINED) -> Any:
    return owner[int(start) : None if end is UNDEFINED else int(end)]


def _substring(text: str, start: Any = 0, end: Any = UNDEFINED) -> str:
    first, last = sorted(max(int(place), 0) for place in (start, len(text) if end is UNDEFINED else end))
    return text[first:last]


def _repeat(text: str, count: float) -> str:
    check_size(len(text) * count)
    return text * int(count)


def _padding(text: str, size: float, filler: str = " ") -> str:
    return _repeat(filler, size)[: max(int(size) - len(text), 0)]


def _compiled(pattern: RegExp, text: str) -> re.Pattern[str]:
    """Refuses a pattern whose matching could take very long on this text."""
    bare = re.sub(r"\\.|\[(?:\\.|[^\]\\])*\]", "x", pattern.source).replace("(?", "(")
    loops, choices = len(re.findall(r"[*+{]", bare)), len(re.findall(r"[?|]", bare))
    if re.search(r"\)[*+{]", bare) or (len(text) + 1) ** (loops + 1) * 2**choices > _MOST_MATCHING_STEPS:
        raise JavaScriptError("it uses a regular expression that may take too long to match")
    flags = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL}
    return re.compile(pattern.source, re.ASCII | sum(flags.get(flag, 0) for flag in pattern.flags))


def _replace(text: str, old: Any, new: Any, *, everywhere: bool = False) -> str:
    pattern = _compiled(old, text) if isinstance(old, RegExp) else re.compile(re.escape(to_string(old)))
    size = len(text)

    def replacement(found: re.Match[str]) -> str:
        nonlocal size
        groups = {"$": "$", "&": found[0]} | {str(at): one or "" for at, one in enumerate(found.groups(), 1)}
        if callable(new):
            result = to_string(new(found[0], *found.groups(), found.start()))
        else:
            result = re.sub(r"\$([$&\d])", lambda mark: groups.get(mark[1], mark[0]), to_string(new))
        check_size(size := size + len(result))
        return result

    is_global = everywhere or (isinstance(old, RegExp) and "g" in old.flags)
    return pattern.sub(replacement, text, count=0 if is_global else 1)


def _split(text: str, separator: Any) -> list[str]:
    if isinstance(separator, RegExp):
        return _compiled(separator, text).split(text)
    return text.split(separator) if separator else items_of(text)


_STRING: dict[str, Function] = {
    "toUpperCase": str.upper,
    "toLowerCase": str.lower,
    "trim": str.strip,
    "trimStart": str.lstrip,
    "trimEnd": str.rstrip,
    "startsWith": str.startswith,
    "endsWith": str.endswith,
    "toString": str,
    "includes": lambda text, part: to_string(plain(part)) in text,
    "indexOf": lambda text, part: text.find(to_string(plain(part))),
    "lastIndexOf": str.rfind,
    "charAt": lambda text, at=0: _substring(text, at, at + 1),
    "slice": _slice,
    "substring": _substring,
    "substr": lambda text, start, size=UNDEFINED: _slice(_slice(text, start), 0, size),
    "concat": lambda *texts: joined(map(to_string, texts), ""),
    "repeat": _repeat,
    "padStart": lambda text, *args: _padding(text, *args) + text,
    "padEnd": lambda text, *args: text + _padding(text, *args),
    "replace": _replace,
    "replaceAll": partial(_replace, everywhere=True),
    "split": _split,
}


def _index_of(items: list[Any], wanted: Any) -> int:
    wanted = plain(wanted, items)
    return next((at for at, item in enumerate(items) if is_same(item, wanted)), -1)


def _flat(items: list[Any]) -> list[Any]:
    check_size(sum(len(item) for item in items if isinstance(item, list)), MAX_ITEMS)
    return [inner for item in items for inner in (item if isinstance(item, list) else [item])]


def _map(items: list[Any], function: Function) -> list[Any]:
    return [function(item, at, items) for at, item in enumerate(list(items))]


def _reduce(items: list[Any], function: Function, *start: Any) -> Any:
    result, *rest = [*start, *items]
    for at, item in enumerate(rest, 1 - len(start)):
        result = function(result, item, at, items)
    return result


def _set_to(items: list[Any], new: list[Any]) -> list[Any]:
    items[:] = new
    return items


def _sort(items: list[Any], compare: Function | None = None) -> list[Any]:
    key: Function = cmp_to_key(compare) if compare else to_string
    return _set_to(items, sorted(items, key=key))


def _push(items: list[Any], *new: Any) -> int:
    items.extend(new)
    return len(items)


def _searches(truth: Truth) -> dict[str, Function]:
    def matching(items: list[Any], test: Function, wanted: bool = True) -> Iterator[tuple[int, Any]]:
        return (pair for pair in enumerate(list(items)) if truth(test(pair[1], pair[0], items)) == wanted)

    return {
        "filter": lambda items, test: [item for _, item in matching(items, test)],
        "find": lambda items, test: next(matching(items, test), (-1, UNDEFINED))[1],
        "findIndex": lambda items, test: next(matching(items, test), (-1, UNDEFINED))[0],
        "some": lambda items, test: any(matching(items, test)),
        "every": lambda items, test: not any(matching(items, test, False)),
    }


_ARRAY: dict[str, Function] = {
    "join": lambda items, separator=",": joined(items, to_string(separator)),
    "toString": to_string,
    "map": _map,
    "flatMap": lambda items, function: _flat(_map(items, function)),
    "forEach": lambda items, function: (_map(items, function), UNDEFINED)[1],
    "reduce": _reduce,
    "flat": _flat,
    "concat": lambda *parts: _flat(list(parts)),
    "slice": _slice,
    "includes": lambda items, item: _index_of(items, item) >= 0,
    "indexOf": _index_of,
    "at": lambda items, at: items[int(at)],
    "keys": lambda items: list(range(len(items))),
    "entries": lambda items: [list(pair) for pair in enumerate(items)],
    "push": _push,
    "unshift": lambda items, *new: len(_set_to(items, [*new, *items])),
    "pop": lambda items: items.pop() if items else UNDEFINED,
    "shift": lambda items: items.pop(0) if items else UNDEFINED,
    "fill": lambda items, value: _set_to(items, [value] * len(items)),
    "reverse": lambda items: _set_to(items, items[::-1]),
    "sort": _sort,
}
