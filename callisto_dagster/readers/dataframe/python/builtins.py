"""Python's built-in functions. On values that are not known, each gives an unknown value and does nothing."""

import builtins
import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from callisto_dagster.readers.dataframe.python import files, magics, natives, strings
from callisto_dagster.readers.dataframe.python.control import Raised
from callisto_dagster.readers.dataframe.python.libraries import External
from callisto_dagster.readers.dataframe.python.limits import check_size
from callisto_dagster.readers.dataframe.python.notebooks import MAGIC
from callisto_dagster.readers.dataframe.python.objects import (
    Class,
    Instance,
    PythonFunction,
    PythonNamespace,
    Super,
)
from callisto_dagster.readers.dataframe.python.values import (
    MISSING,
    NOT_FOLLOWED,
    Builtin,
    CannotFollowError,
    PythonValue,
    Unknown,
    are_inert,
    describe,
    describe_call,
)

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.python.evaluator import Evaluator

_TYPES: dict[str, type] = {kind.__name__: kind for kind in (str, int, float, bool, list, tuple, dict, set)}
_SILENT = ("print", "display", "displayHTML", "help", "breakpoint")


def builtin(py: "Evaluator", name: str, namespace: PythonNamespace) -> Any:
    if name in _IN_A_NAMESPACE:
        return Builtin(py, name, partial(_IN_A_NAMESPACE[name], py, namespace))
    if name in _FUNCTIONS:
        return Builtin(py, name, partial(_applied, py, name))
    if name in _SILENT:
        return Builtin(py, name, partial(_show, py))
    return Unknown(py, name, label=name, is_inert=True) if hasattr(builtins, name) else MISSING


def _applied(py: "Evaluator", name: str, /, *args: Any, **keywords: Any) -> Any:
    # A library's object may stand in for the function, as a column does for `abs`.
    if args and isinstance(args[0], PythonValue) and f"__{name}__" in args[0].operations:
        return py.call(args[0].get_attribute(f"__{name}__"), args[1:], keywords)
    try:
        return _FUNCTIONS[name](py, *args, **keywords)
    except NOT_FOLLOWED as error:
        py.note_failure(error)
        if name in ("setattr", "open"):
            raise
    is_inert = are_inert(args) and (name != "getattr" or isinstance(args[0], Unknown))
    label = getattr(args[0], "label", "") if args else ""
    return Unknown(py, describe_call(name, args, keywords), label=label, is_inert=is_inert)


def _show(py: "Evaluator", *args: Any, file: Any = None, **keywords: Any) -> None:
    if file is not None and not getattr(file, "is_inert", False):
        raise CannotFollowError


def listed(py: "Evaluator", value: Any) -> list[Any]:
    """The items of a collection whose length is known."""
    items = py.items(value)
    if items is None or any(isinstance(item, natives.UnknownItems) for item in items):
        raise CannotFollowError
    return items


def _on_constants(function: Callable[..., Any]) -> Callable[..., Any]:
    def run(py: "Evaluator", *args: Any, **keywords: Any) -> Any:
        if not natives.is_known([*args, *keywords.values()]):
            raise CannotFollowError
        py.spend(sum(len(one) // 50 for one in args if isinstance(one, str | list | tuple | set | dict)))
        return function(*args, **keywords)

    return run


def _list(py: "Evaluator", value: Any = ()) -> list[Any]:
    items = py.items(value)
    if items is None and isinstance(value, PythonValue):
        items = value.comprehension(lambda item: [item])
    return listed(py, value) if items is None else items


def _next(py: "Evaluator", iterator: Any, *default: Any) -> Any:
    """An iterator is kept as the list of what it has yet to give."""
    if not isinstance(iterator, list):
        raise CannotFollowError
    return iterator.pop(0) if listed(py, iterator) else default[0]


def _zip(py: "Evaluator", *values: Any, strict: bool = False) -> list[tuple[Any, ...]]:
    return list(zip(*(listed(py, one) for one in values), strict=False))


def _dict(py: "Evaluator", value: Any = (), /, **keywords: Any) -> dict[Any, Any]:
    return dict(value if isinstance(value, dict) else listed(py, value), **keywords)


def _range(py: "Evaluator", *bounds: int) -> list[int]:
    numbers = range(*bounds)
    check_size((numbers.stop - numbers.start) // numbers.step, is_text=False)
    py.spend(len(numbers) // 50)
    return list(numbers)


def _sorted(py: "Evaluator", value: Any, key: Any = None, reverse: bool = False) -> list[Any]:
    items = listed(py, value)
    keys = [py.call(key, [item]) for item in items] if key else items
    if not natives.is_known([keys, reverse]):
        raise CannotFollowError
    return [
        item for _, item in sorted(zip(keys, items, strict=True), key=operator.itemgetter(0), reverse=reverse)
    ]


def _sum(py: "Evaluator", value: Any, start: Any = 0) -> Any:
    for item in listed(py, value):
        start = py.call(py.external("operator.add"), [start, item])
    return start


def _str(py: "Evaluator", value: Any = "") -> Any:
    return value if isinstance(value, Unknown) else strings.shown(py, value)


def _bool(py: "Evaluator", value: Any = False) -> Any:
    return value if isinstance(value, Unknown) else py.is_true(value)


def _isinstance(py: "Evaluator", value: Any, kinds: Any) -> bool:
    if isinstance(value, Unknown):
        raise CannotFollowError
    answers = [_is_of(value, kind) for kind in (kinds if isinstance(kinds, tuple) else (kinds,))]
    if not any(answers) and None in answers:
        raise CannotFollowError
    return any(answers)


def _is_of(value: Any, kind: Any) -> bool | None:
    if isinstance(kind, Class):
        return isinstance(value, Instance) and kind in value.of.order
    if isinstance(kind, Builtin) and kind.name in _TYPES:
        return None if hasattr(value, "is_among") else isinstance(value, _TYPES[kind.name])
    if isinstance(kind, External) and hasattr(value, "is_instance_of"):
        return bool(value.is_instance_of(kind.name))
    if isinstance(kind, External) and kind.name in ("DataFrame", "Column", "LazyFrame", "Series", "Expr"):
        return (
            False
            if not isinstance(value, PythonValue)
            else (kind.name in getattr(value, "type_names", ())) or None
        )
    return None


def _getattr(py: "Evaluator", owner: Any, name: str, default: Any = MISSING) -> Any:
    if not (isinstance(name, str) and natives.is_known(name)):
        raise CannotFollowError
    if (
        isinstance(owner, PythonValue) and hasattr(owner, "defaults") and "get" in owner.operations
    ):  # parsed arguments
        return py.get_attribute(owner, name)
    if default is not MISSING and not py.is_true(_hasattr(py, owner, name)):
        return default
    return py.get_attribute(owner, name)


def _hasattr(py: "Evaluator", owner: Any, name: str) -> Any:
    if isinstance(owner, Instance) and not owner.of.foreign and natives.is_known(name):
        return name in owner.attributes or owner.of.member(name, None) is not MISSING
    return Unknown(py, describe_call("hasattr", [owner, name], {}))


def _of_kind(kind: Any) -> Callable[["Evaluator", PythonFunction], PythonFunction]:
    def mark(py: "Evaluator", function: Any) -> PythonFunction:
        if not isinstance(function, PythonFunction):
            raise CannotFollowError
        function.kind = kind
        return function

    return mark


def _exit(py: "Evaluator", *status: Any) -> None:
    raise Raised("SystemExit")


def _super(py: "Evaluator", namespace: PythonNamespace, *args: Any) -> Super:
    function = namespace.function
    if function is None or function.owner is None:
        raise CannotFollowError
    instance = namespace.find(function.parameters[0].arg)
    if not isinstance(instance, Instance):
        raise CannotFollowError
    return Super(instance, function.owner)


def _names(py: "Evaluator", namespace: PythonNamespace) -> dict[str, Any]:
    return {name: namespace.own(name) for name in list(namespace.names)}


def _run_text(py: "Evaluator", namespace: PythonNamespace, *args: Any) -> Unknown:
    """`exec` and `eval` can reach every name in sight."""
    visible = describe([_names(py, namespace), _names(py, namespace.top)])
    return py.call_unknown(visible, "eval", args, {})


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{one.__name__: _on_constants(one) for one in (int, float, abs, min, max, divmod, ord, chr)},
    "round": _on_constants(lambda number, digits=None: round(number, digits and max(min(digits, 99), -99))),
    "len": lambda py, value: len(listed(py, value)),
    "list": _list,
    "tuple": lambda py, value=(): tuple(_list(py, value)),
    "set": lambda py, value=(): set(listed(py, value)),
    "frozenset": lambda py, value=(): set(listed(py, value)),
    "iter": listed,
    "next": _next,
    "reversed": lambda py, value: listed(py, value)[::-1],
    "enumerate": lambda py, value, start=0: list(enumerate(listed(py, value), start)),
    "zip": _zip,
    "map": lambda py, function, *values: [py.call(function, row) for row in _zip(py, *values)],
    "filter": lambda py, f, value: [v for v in listed(py, value) if py.is_true(py.call(f, [v]) if f else v)],
    "any": _on_constants(any),
    "all": _on_constants(all),
    "format": lambda py, value, spec="": strings.shown(py, value, spec),
    "repr": lambda py, value: strings.shown(py, value, is_repr=True),
    "type": lambda py, value: value.of,
    "vars": lambda py, value: value.attributes,
    "setattr": lambda py, owner, name, value: owner.set_attribute(name + "", value),
    "dict": _dict, "range": _range, "sorted": _sorted, "sum": _sum, "str": _str, "bool": _bool,
    "isinstance": _isinstance, "getattr": _getattr, "hasattr": _hasattr, "open": files.open_file,
    "staticmethod": _of_kind("static"), "classmethod": _of_kind("class"), "property": _of_kind("property"),
    "exit": _exit, "quit": _exit,
}  # fmt: skip
_IN_A_NAMESPACE: dict[str, Callable[..., Any]] = {
    "super": _super, "locals": _names, "globals": lambda py, namespace: _names(py, namespace.top),
    "exec": _run_text, "eval": _run_text, MAGIC: magics.run_magic,
}  # fmt: skip
