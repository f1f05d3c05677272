"""Works out the expressions of a Python procedure, as far as they depend only on constants."""

import ast
import operator
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from textwrap import dedent
from typing import Any

from callisto_dagster.sql.javascript.values import UNKNOWN_END, UNKNOWN_START, Unknown, is_unknown
from callisto_dagster.sql.routines.languages.lowering import Lowering, TooLongError

Names = dict[str, Any]

_MAX_STEPS = 200_000
_MAX_SIZE = 1_000_000
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.FloorDiv: operator.floordiv, ast.Div: operator.truediv,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Is: operator.is_, ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items, ast.NotIn: lambda item, items: item not in items,
}  # fmt: skip
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "len": len, "list": list, "tuple": tuple, "sorted": sorted, "int": int, "dict": dict,
    "enumerate": lambda *args: list(enumerate(*args)), "zip": lambda *args: list(zip(*args, strict=False)),
    "range": lambda *args: list(range(*args)[:_MAX_STEPS]),
}  # fmt: skip
# The methods that keep the parts of a string that are not known as they are.
_OF_ANY_TEXT = frozenset({"strip", "lstrip", "rstrip"})
_OF_KNOWN_TEXT = frozenset({"upper", "lower", "split", "splitlines", "startswith", "endswith"})
_OF_COLLECTIONS = frozenset({"append", "extend", "items", "keys", "values", "get", "update"})
# What makes Snowpark send a query and gives back its rows.
_ACTIONS = frozenset(
    {"collect", "collect_nowait", "first", "count", "show", "to_pandas", "toPandas", "to_local_iterator"}
)
_HARMLESS_OF_A_SESSION = re.compile(
    r"get_(current|fully)\w+|use_warehouse|(append|update)_query_tag|query_tag"
)
_FORMAT_FIELD = re.compile(r"\{\{|\}\}|\{(\w*)\}|\{")
_PERCENT_FIELD = re.compile(r"%%|%(?:\((\w+)\))?[sd]|%")
USES_FRAMES = "it uses Snowpark's DataFrames"


class UnfollowedError(Exception):
    """The code cannot be followed. Its text says why."""


class _Session:
    pass


SESSION = _Session()


@dataclass(frozen=True, eq=False)
class _Query:
    """What `session.sql` gives. It runs only when its rows are asked for."""

    text: Any
    binds: list[Any]


def is_known(value: Any) -> bool:
    return not is_unknown(value)


def named(value: Any) -> str:
    """The value as part of an unknown value's name."""
    if isinstance(value, _Session | _Query | ast.AST):
        raise UnfollowedError(
            USES_FRAMES if isinstance(value, _Query) else "it hands on its session or a function"
        )
    if isinstance(value, dict | list | tuple):
        return f"[{', '.join(map(named, value.items() if isinstance(value, dict) else value))}]"
    text = value.name if isinstance(value, Unknown) else str(value)
    if len(text) > _MAX_SIZE:
        raise TooLongError
    return text.replace(UNKNOWN_START, "").replace(UNKNOWN_END, "")


def _text(value: Any) -> str:
    if isinstance(value, str | int | float | None):
        return str(value)
    items = value if isinstance(value, list | tuple) else [Unknown("")]
    is_plain = all(isinstance(item, str | int) and is_known(item) for item in items)
    return str(value) if is_plain else f"{UNKNOWN_START}{named(value)}{UNKNOWN_END}"


def _formatted(pattern: re.Pattern[str], text: str, args: list[Any], keywords: dict[str, Any]) -> str:
    """`str.format` and `%`, with plain fields only."""
    unnumbered = iter(args)

    def field(found: re.Match[str]) -> str:
        if len(found[0]) == 1:
            raise UnfollowedError("it formats a string in a way that is not known")
        if found[0] in ("{{", "}}", "%%"):
            return found[0][0]
        key = found[1]
        return _text(next(unnumbered) if not key else args[int(key)] if key.isdecimal() else keywords[key])

    return pattern.sub(field, text)


class PythonExpressions(ABC):
    def __init__(self, lowering: Lowering) -> None:
        self.lowering, self.line = lowering, 1
        self.globals: Names = {}
        self.enclosing: dict[ast.FunctionDef, Names] = {}
        self._steps = 0

    @abstractmethod
    def enter(self, function: ast.FunctionDef, args: list[Any], keywords: dict[str, Any]) -> Any: ...

    @abstractmethod
    def either(self, condition: Any, arms: list[Callable[[], Any]], names: Names) -> list[Any]:
        """Follows the arm for a true condition and that for a false one, if any. Joins their variables."""

    def choice(self, condition: Any, one: Any, other: Any) -> Any:
        if isinstance(one, _Query) and isinstance(other, _Query) and one.binds == other.binds:
            return _Query(self.choice(condition, one.text, other.text), one.binds)
        return self.lowering.choice(condition, self.result_of(one), self.result_of(other), self.line)

    def result_of(self, value: Any) -> Any:
        return (
            self.lowering.execute(value.text, value.binds, self.line) if isinstance(value, _Query) else value
        )

    def assign(self, target: ast.expr, value: Any, names: Names) -> None:
        if isinstance(target, ast.Name):
            names[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            for at, part in enumerate(target.elts):
                self.assign(part, self._item(value, at), names)
        elif isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name):
            owner, key = self.value(target.value, names), self.value(target.slice, names)
            if isinstance(owner, dict) and isinstance(key, str | int) and is_known(key):
                owner[key] = value
            else:
                names[target.value.id] = Unknown(named([owner, key, value]))
        elif not (isinstance(target, ast.Attribute) and target.attr == "query_tag"):
            raise UnfollowedError("it assigns to an attribute")

    def value(self, node: ast.expr, names: Names) -> Any:
        self._steps += 1
        try:
            found = self._value(node, names)
        except (TypeError, ValueError, LookupError, ArithmeticError, StopIteration) as error:
            raise UnfollowedError("one of its expressions gives no value") from error
        self._steps += len(found) // 100 if isinstance(found, str | list | tuple) else 0
        if self._steps > _MAX_STEPS:
            raise TooLongError
        return found

    def _value(self, node: ast.expr, names: Names) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return names[name] if name in names else self.globals.get(name, Unknown(name))
            case ast.JoinedStr(parts):
                return "".join(_text(self.value(part, names)) for part in parts)
            case ast.FormattedValue(value, -1, None):
                return self.value(value, names)
            case ast.List(items) | ast.Tuple(items) if not any(isinstance(one, ast.Starred) for one in items):
                values = [self.value(item, names) for item in items]
                return values if isinstance(node, ast.List) else tuple(values)
            case ast.Dict(keys, values) if None not in keys:
                pairs = zip(filter(None, keys), values, strict=True)
                return {self.value(key, names): self.value(value, names) for key, value in pairs}
        return self._computed(node, names)

    def _computed(self, node: ast.expr, names: Names) -> Any:
        match node:
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                return self._operate(sign, self.value(left, names), self.value(right, names))
            case ast.UnaryOp(ast.Not() | ast.USub() as sign, operand):
                value = self.value(operand, names)
                if is_unknown(value):
                    return Unknown(f"{type(sign).__name__}({named(value)})")
                return not value if isinstance(sign, ast.Not) else -value
            case ast.IfExp(test, one, other):
                condition = self.value(test, names)
                if is_known(condition):
                    return self.value(one if condition else other, names)
                arms = [lambda: self.value(one, names), lambda: self.value(other, names)]
                return self.choice(condition, *self.either(condition, arms, names))
            case ast.Subscript(owner, key) if not isinstance(key, ast.Slice):
                return self._item(self.value(owner, names), self.value(key, names))
            case ast.Attribute(owner, name):
                return Unknown(f"{named(self.value(owner, names))}.{name}")
            case ast.Call():
                return self._call(node, names)
            case ast.ListComp(item, [source]) | ast.GeneratorExp(item, [source]):
                return self._comprehension(item, source, dict(names))
        return Unknown(f"{type(node).__name__}({', '.join(self._parts(node, names))})")

    def _parts(self, node: ast.expr, names: Names) -> Iterator[str]:
        """What went into an expression of a kind that is not worked out."""
        if isinstance(node, ast.Lambda | ast.DictComp | ast.SetComp | ast.ListComp | ast.GeneratorExp):
            yield ast.dump(node)
            used = (part for part in ast.walk(node) if isinstance(part, ast.Name))
            yield from (named(self.value(part, names)) for part in used)
            return
        for _, field in ast.iter_fields(node):
            for part in field if isinstance(field, list) else [field]:
                if isinstance(part, ast.expr):
                    yield named(self.value(part, names))
                else:
                    yield type(part).__name__ if isinstance(part, ast.AST) else str(part)

    def _comprehension(self, item: ast.expr, source: ast.comprehension, names: Names) -> Any:
        over = self.value(source.iter, names)
        is_listed = isinstance(over, list | tuple | dict)
        found: list[Any] = []
        undecided: list[Any] = []
        for one in list(over) if is_listed else [Unknown(f"an item of {named(over)}")]:
            self.assign(source.target, one, names)
            tests = [self.value(test, names) for test in source.ifs]
            undecided += filter(is_unknown, tests)
            if all(tests):
                with self.lowering.only_if(*map(self.lowering.condition, filter(is_unknown, [over, *tests]))):
                    found.append(self.value(item, names))
        return found if is_listed and not undecided else Unknown(named([over, undecided, found]))

    def _item(self, owner: Any, key: Any) -> Any:
        return owner[key] if is_known(owner) and is_known(key) else Unknown(f"{named(owner)}[{named(key)}]")

    def _operate(self, sign: ast.AST, left: Any, right: Any) -> Any:
        if isinstance(sign, ast.Mod) and isinstance(left, str):
            args = list(right) if isinstance(right, tuple) else [right]
            return _formatted(_PERCENT_FIELD, left, args, right if isinstance(right, dict) else {})
        if isinstance(sign, ast.Add) and (isinstance(left, str) or isinstance(right, str)):
            return _text(left) + _text(right)
        holds_unknown = isinstance(right, list | tuple) and any(map(is_unknown, right))
        if is_known(left) and is_known(right) and not holds_unknown and type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](left, right)
        return Unknown(f"({named(left)} {type(sign).__name__} {named(right)})")

    def _call(self, node: ast.Call, names: Names) -> Any:
        callee = node.func
        owner = self.value(callee.value if isinstance(callee, ast.Attribute) else callee, names)
        args = [self.value(one, names) for one in node.args]
        keywords = {one.arg or "**": self.value(one.value, names) for one in node.keywords}
        self.line = node.lineno
        if isinstance(callee, ast.Attribute):
            found = self._method(owner, callee.attr, args, keywords)
            if (
                isinstance(owner, Unknown)
                and isinstance(callee.value, ast.Name)
                and callee.attr in ("append", "extend")
            ):
                names[callee.value.id] = found
            return found
        if isinstance(owner, ast.FunctionDef):
            return self.enter(owner, args, keywords)
        return self._function(named(owner), args, keywords)

    def _function(self, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        if name in ("eval", "exec", "getattr", "__import__"):
            raise UnfollowedError("it runs code that it builds")
        if name.endswith("get_active_session"):
            return SESSION
        if name in ("str", "textwrap.dedent") and len(args) == 1:
            return _text(args[0]) if name == "str" else dedent(_text(args[0]))
        if name in _FUNCTIONS and all(map(is_known, args)):
            return _FUNCTIONS[name](*args, **keywords)
        return Unknown(f"{name}({named([*args, keywords])})")

    def _method(self, owner: Any, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        if owner is SESSION:
            return self._of_the_session(name, args, keywords)
        if isinstance(owner, _Query) and name in _ACTIONS:
            return Unknown(f"{self.result_of(owner).name}.{name}()")
        if isinstance(owner, str) and name == "format":
            return _formatted(_FORMAT_FIELD, owner, args, keywords)
        if isinstance(owner, str) and name == "join" and isinstance(args[0], list | tuple | dict):
            if len(owner) * len(args[0]) > _MAX_SIZE:
                raise TooLongError
            return owner.join(map(_text, args[0]))
        if isinstance(owner, str) and name == "replace" and is_known(owner) and is_known(args[0]):
            if len(owner) * len(_text(args[1])) > _MAX_SIZE * 100:
                raise TooLongError
            return owner.replace(args[0], _text(args[1]), *args[2:])
        is_text = isinstance(owner, str) and (
            name in _OF_ANY_TEXT or (name in _OF_KNOWN_TEXT and is_known(owner))
        )
        is_collection = isinstance(owner, list | dict) and name in _OF_COLLECTIONS and hasattr(owner, name)
        if (is_text or is_collection) and (name == "append" or all(map(is_known, args))):
            found = getattr(owner, name)(*args, **keywords)
            return list(found) if name in ("items", "keys", "values") else found
        if isinstance(owner, list | dict) and name != "get":
            raise UnfollowedError(f"it calls `{name}` in a way that is not known")
        return self._function(f"{named(owner)}.{name}", args, keywords)

    def _of_the_session(self, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
        if name == "sql":
            binds = args[1] if args[1:] else keywords.get("params") or []
            if not isinstance(binds, list | tuple):
                raise UnfollowedError("the values that it binds are not a known list")
            return _Query(args[0] if args else keywords["query"], list(binds))
        if name == "call":
            markers = ", ".join("?" for _ in args[1:])
            return self.lowering.execute(f"call {_text(args[0])}({markers})", args[1:], self.line)
        if name in ("use_schema", "use_database", "use_role"):
            return self.lowering.execute(f"use {name[4:]} {_text(args[0])}", [], self.line)
        if _HARMLESS_OF_A_SESSION.fullmatch(name):
            return Unknown(f"session.{name}()")
        raise UnfollowedError(USES_FRAMES)
