"""Routes Jinja's filters, tests, calls and operators through `operations`."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any

from jinja2 import Undefined, nodes, pass_context
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import safe_range
from jinja2.visitor import NodeTransformer

from callisto_dagster.model.fetched import SINGLE
from callisto_dagster.readers.sandbox.templates import Environment
from callisto_dagster.readers.sandbox.warehouse import operations
from callisto_dagster.readers.sandbox.warehouse.fetches import derived
from callisto_dagster.readers.sandbox.warehouse.operations import active, is_many, placeholder_in
from callisto_dagster.readers.sandbox.warehouse.results import Cell, Count, Items

_COMPARING_TESTS = {
    "==": "eq", "eq": "eq", "equalto": "eq", "!=": "ne", "ne": "ne", "in": "in", ">": "gt", "gt": "gt",
    "greaterthan": "gt", ">=": "gteq", "ge": "gteq", "<": "lt", "lt": "lt", "lessthan": "lt", "<=": "lteq",
    "le": "lteq",
}  # fmt: skip
_VALUE_TESTS = ("none", "odd", "even", "divisibleby", "number", "integer", "float", "true", "false")
_COUNTERS = ("index", "index0", "revindex", "revindex0", "length")
# The functions of dbt's context that take a value apart.
_CONVERTERS = ("_from_json", "_from_yaml", "_md5")


class FetchingEnvironment(Environment):
    intercepted_binops = frozenset({"+", "-", "*", "/", "//", "%"})

    def intercept(self) -> None:
        """Call it once all filters are there. Those whose names hold a space are our own."""
        self.filters |= {name: _filter(name, run) for name, run in self.filters.items() if " " not in name}
        self.filters |= {f"fetched {name}": _own_filter(run) for name, run in _OWN_FILTERS.items()}
        self.tests |= {name: _test(name, self.tests[name]) for name in _VALUE_TESTS}
        self.tests |= {name: _comparison(how) for name, how in _COMPARING_TESTS.items()}

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        return operations.calculate(left, operator, right, lambda: self.binop_table[operator](left, right))

    def getattr(self, obj: Any, attribute: str) -> Any:
        found: Any = super().getattr(obj, attribute)
        if not (fetches := active()):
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

    def call(self, context: Context, obj: Any, /, *args: Any, **kwargs: Any) -> Any:
        def run() -> Any:
            return Environment.call(self, context, obj, *args, **kwargs)

        if not (fetches := active()):
            return run()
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
            return Items(2, lambda row, index: Cell(derived(subject, "range", args, row, index)))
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


def _own_filter(function: Callable[..., Any]) -> Callable[..., Any]:
    # Taking the context keeps Jinja from running the filter while it compiles.
    return pass_context(lambda _, *args: function(*args))


def _sliced(value: Any, *bounds: Any) -> Any:
    return operations.apply("slice", value, bounds, lambda: value[slice(*bounds)])


def _with_fallback(value: Any, code: str) -> Any:
    """The left side of `or`, or what a loop with an `else` goes over. `code` is that of the fallback."""
    fetches = active()
    one = fetches and placeholder_in(value)
    if fetches and one and is_many(value):
        fetches.of(one).use("or", code)
    return Cell(derived(value, "or", code)) if one and isinstance(value, Cell) else value


def _looped(value: Any) -> Any:
    fetches = active()
    if fetches and is_many(value) and (one := placeholder_in(value)) and not isinstance(value, dict):
        fetches.of(one).is_looped |= not fetches.of(one).lists_columns
    return value


_OWN_FILTERS: dict[str, Callable[..., Any]] = {
    "compare": operations.compare,
    "truth": operations.truth,
    "slice": _sliced,
    "fallback": _with_fallback,
    "loop": _looped,
}


class Intercepting(NodeTransformer):
    """Turns the syntax that Jinja compiles to plain Python into filters."""

    def visit_Compare(self, node: nodes.Compare) -> nodes.Node:
        self.generic_visit(node)
        if len(node.ops) > 1:
            return node
        return _call("compare", node.expr, nodes.Const(node.ops[0].op), node.ops[0].expr)

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        self.generic_visit(node)
        if not isinstance(bounds := node.arg, nodes.Slice):
            return node
        parts = (part or nodes.Const(None) for part in (bounds.start, bounds.stop, bounds.step))
        return _call("slice", node.node, *parts)

    def visit_Or(self, node: nodes.Or) -> nodes.Node:
        code = _code(node.right)
        self.generic_visit(node)
        node.left = _call("fallback", node.left, code)
        return node

    def visit_Filter(self, node: nodes.Filter) -> nodes.Node:
        if node.name == "branch test":
            node.args[1] = _tested(node.args[1])
        return self.generic_visit(node)

    def visit_For(self, node: nodes.For) -> nodes.Node:
        node.test = node.test and _tested(node.test)
        code = _code(node.else_)
        self.generic_visit(node)
        node.iter = _call("loop", _call("fallback", node.iter, code) if node.else_ else node.iter)
        return node


def _code(tree: object) -> nodes.Const:
    """Without the numbers that `Tracking` gives its sites, which differ between two renderings."""
    return nodes.Const(re.sub(r"(name='branch \w+', args=\[Const\(value=)\d+", r"\1", repr(tree)))


def _tested(node: Any) -> Any:
    if isinstance(node, nodes.Not):
        node.node = _tested(node.node)
    elif isinstance(node, nodes.And | nodes.Or):
        node.left, node.right = _tested(node.left), _tested(node.right)
    elif not isinstance(node, nodes.Compare | nodes.Test | nodes.Const):
        return _call("truth", node)
    return node


def _call(name: str, subject: Any, *args: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(subject, f"fetched {name}", list(args), [], None, None, lineno=subject.lineno)
