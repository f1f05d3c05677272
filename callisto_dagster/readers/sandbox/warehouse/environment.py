"""Routes Jinja's filters, tests, calls and operators through `operations`."""

import re
from collections.abc import Callable
from functools import wraps
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from jinja2 import Undefined
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import safe_range

from callisto_dagster.model.fetched import SINGLE
from callisto_dagster.readers.sandbox.environment import Environment
from callisto_dagster.readers.sandbox.warehouse import operations
from callisto_dagster.readers.sandbox.warehouse.fetches import Fetches, derived
from callisto_dagster.readers.sandbox.warehouse.operations import active, is_many, placeholder_in
from callisto_dagster.readers.sandbox.warehouse.results import Cell, Count, Items

_COMPARING_TESTS = {
    "==": "eq", "eq": "eq", "equalto": "eq", "!=": "ne", "ne": "ne", "in": "in", ">": "gt", "gt": "gt",
    "greaterthan": "gt", ">=": "gteq", "ge": "gteq", "<": "lt", "lt": "lt", "lessthan": "lt", "<=": "lteq",
    "le": "lteq",
}  # fmt: skip
_VALUE_TESTS = ("none", "odd", "even", "divisibleby", "number", "integer", "float", "true", "false")
_FUNCTIONS = (FunctionType, MethodType, BuiltinFunctionType)
_COUNTERS = ("index", "index0", "revindex", "revindex0", "length")
# The functions of dbt's context that take a value apart.
_CONVERTERS = ("_from_json", "_from_yaml", "_md5")


class FetchingEnvironment(Environment):
    def intercept(self) -> None:
        """Call it once all filters are there."""
        self.filters |= {name: _filter(name, run) for name, run in self.filters.items()}
        self.tests |= {name: _test(name, self.tests[name]) for name in _VALUE_TESTS}
        self.tests |= {name: _comparison(how) for name, how in _COMPARING_TESTS.items()}

    def compare(self, left: Any, how: str, right: Any) -> Any:
        return operations.compare(left, how, right)

    def truth(self, value: Any) -> Any:
        return operations.truth(value)

    def sliced(self, value: Any, *bounds: Any) -> Any:
        return operations.apply("slice", value, bounds, lambda: value[slice(*bounds)])

    def with_fallback(self, value: Any, fallback: object) -> Any:
        fetches = active()
        if not (fetches and (one := placeholder_in(value))):
            return value
        if is_many(value):
            fetches.of(one).use("or", repr(fallback))
        return Cell(derived(value, "or", repr(fallback))) if isinstance(value, Cell) else value

    def looped(self, value: Any) -> Any:
        fetches = active()
        if fetches and is_many(value) and (one := placeholder_in(value)) and not isinstance(value, dict):
            fetches.of(one).is_looped |= not fetches.of(one).lists_columns
        return value

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        return operations.calculate(left, operator, right, lambda: self.binop_table[operator](left, right))

    def getattr(self, obj: Any, attribute: str) -> Any:
        found: Any = super().getattr(obj, attribute)
        if not isinstance(obj, Cell | LoopContext) or not (fetches := active()):
            return found
        if isinstance(obj, Cell) and isinstance(found, Undefined):
            return Cell(derived(obj, attribute))
        if isinstance(obj, LoopContext) and attribute in _COUNTERS and (one := placeholder_in(obj._current)):
            return Count.of(found, fetches.of(one), SINGLE if attribute == "length" else one.row)
        return found

    def getitem(self, obj: Any, argument: Any) -> Any:
        def run() -> Any:
            return Environment.getitem(self, obj, argument)

        if not active():
            return run()
        if isinstance(obj, dict):
            return operations.look_up(obj, argument, run)
        is_position = type(argument) is int and type(obj) in (list, str)
        if is_position or isinstance(obj, Cell):
            return operations.apply("item", obj, (argument,), run)
        return run()

    def invoke(self, context: Context, obj: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if fetches := active():
            return self._invoke_with(fetches, context, obj, args, kwargs)
        # Jinja's way to call costs more than most calls. None of our functions is unsafe or takes a context.
        if type(obj) in _FUNCTIONS:
            return obj(*args, **kwargs)
        return super().invoke(context, obj, args, kwargs)

    def _invoke_with(
        self, fetches: Fetches, context: Context, obj: Any, args: list[Any], kwargs: dict[str, Any]
    ) -> Any:
        def run() -> Any:
            return self.call(context, obj, *args, **kwargs)

        owner, name = getattr(obj, "__self__", None), getattr(obj, "__name__", "")
        options = [pair for pair in kwargs.items() if not pair[0].startswith("_")]
        if isinstance(owner, dict) and name == "get" and args:
            return operations.look_up(owner, args[0], run, has_default=True)
        if isinstance(owner, str | list | tuple | dict | set):
            return operations.apply(name, owner, (*args, *options), run)
        values = (*args, *kwargs.values())
        subject = next((one for one in values if isinstance(one, str | Count) and placeholder_in(one)), None)
        if subject is None:
            return run()
        if obj is safe_range and (one := placeholder_in(subject)):
            fetch = fetches.of(one)
            fetch.decides_rows |= not fetch.lists_columns
            if isinstance(subject, Count):
                return run()
            return Items(2, lambda row, index: Cell(derived(subject, "range", tuple(args), row, index)))
        if _is_of_library(obj, owner) or name in _CONVERTERS:
            others = [owner, *(one for one in args if one is not subject), *options]
            return operations.apply(
                name, subject, (*others, args.index(subject) if subject in args else ""), run
            )
        return run()


def _is_of_library(function: object, owner: object) -> bool:
    """Whether it is a function of `modules`, or a method of a date or a pattern."""
    module = getattr(function, "__module__", None) or type(owner).__module__
    return isinstance(owner, type | re.Pattern) or module in ("re", "datetime") or module.endswith(".clock")


def _filter(name: str, function: Any) -> Callable[..., Any]:
    at = int(hasattr(function, "jinja_pass_arg"))

    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        if not active():
            return function(*args, **kwargs)
        arguments = (*args[at + 1 :], *kwargs.items())
        return operations.apply(name, args[at], arguments, lambda: function(*args, **kwargs))

    return run


def _test(name: str, function: Any) -> Callable[..., Any]:
    return lambda value, *args: operations.test(name, value, args, lambda: function(value, *args))


def _comparison(how: str) -> Callable[[Any, Any], Any]:
    return lambda left, right: operations.compare(left, how, right)
