"""Evaluates expressions, and assigns to their targets."""

import ast
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from callisto_dagster.readers.dataframe.python import natives, operators, strings
from callisto_dagster.readers.dataframe.python.libraries import External
from callisto_dagster.readers.dataframe.python.limits import check_size
from callisto_dagster.readers.dataframe.python.marks import place_of
from callisto_dagster.readers.dataframe.python.objects import FunctionNode, PythonFunction, PythonNamespace
from callisto_dagster.readers.dataframe.python.values import (
    BoundOperation,
    Builtin,
    PythonValue,
    Unknown,
    describe,
)

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.python.evaluator import Evaluator

Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
# The commonest values. Asking one for its `vars` makes it larger and slower.
_WITHOUT_SQL = frozenset({Unknown, External, PythonFunction, BoundOperation, Builtin, natives.NativeMethod})


def evaluate(py: "Evaluator", node: ast.expr, namespace: PythonNamespace) -> Any:
    py.spend()
    value = _HANDLERS.get(type(node), _unsupported)(py, node, namespace)
    # A library's column holds its SQL, which doubles each time that it is combined with itself.
    if (
        isinstance(value, PythonValue)
        and type(value) not in _WITHOUT_SQL
        and isinstance(sql := vars(value).get("sql"), str)
    ):
        check_size(len(sql), is_text=True)
        py.spend(len(sql) // 5000)
    return value


def _unsupported(py: "Evaluator", node: ast.expr, namespace: PythonNamespace) -> Any:
    return py.call_unknown(ast.dump(node), "", (), {})


def _at(py: "Evaluator", node: ast.expr, namespace: PythonNamespace) -> None:
    """In a chain of calls, each belongs to the line on which its method is named."""
    line = node.end_lineno if isinstance(node, ast.Attribute) else node.lineno
    py.place = place_of(namespace.file, line or node.lineno)


def _constant(py: "Evaluator", node: ast.Constant, namespace: PythonNamespace) -> Any:
    return strings.literal(node, node.value, namespace.file) if isinstance(node.value, str) else node.value


def _attribute(py: "Evaluator", node: ast.Attribute, namespace: PythonNamespace) -> Any:
    owner = evaluate(py, node.value, namespace)
    _at(py, node, namespace)
    return py.get_attribute(owner, node.attr)


def _spread(py: "Evaluator", nodes: Sequence[ast.expr], namespace: PythonNamespace) -> list[Any]:
    """The values of a list or of a call's arguments. A `*` over unknown items stays as one item."""
    values = []
    for node in nodes:
        if not isinstance(node, ast.Starred):
            values.append(evaluate(py, node, namespace))
            continue
        value = evaluate(py, node.value, namespace)
        items = py.items(value)
        values += natives.unknown_items(py, value) if items is None else items
        check_size(len(values), is_text=False)
    return values


def _call(py: "Evaluator", node: ast.Call, namespace: PythonNamespace) -> Any:
    callee = evaluate(py, node.func, namespace)
    args = _spread(py, node.args, namespace)
    keywords: dict[str, Any] = {}
    for named in node.keywords:
        value = evaluate(py, named.value, namespace)
        if named.arg:
            keywords[named.arg] = value
        elif isinstance(value, dict) and all(isinstance(key, str) for key in value):
            keywords |= value
        else:
            keywords["**"] = Unknown(py, describe([keywords["**"], value] if "**" in keywords else value))
    _at(py, node.func, namespace)
    py.namespace = namespace
    return py.call(callee, args, keywords)


def _slice(py: "Evaluator", node: ast.Slice, namespace: PythonNamespace) -> Any:
    return slice(*(part and evaluate(py, part, namespace) for part in (node.lower, node.upper, node.step)))


def _subscript(py: "Evaluator", node: ast.Subscript, namespace: PythonNamespace) -> Any:
    owner, key = evaluate(py, node.value, namespace), evaluate(py, node.slice, namespace)
    _at(py, node.slice, namespace)
    return operators.get_item(py, owner, key)


def _dict(py: "Evaluator", node: ast.Dict, namespace: PythonNamespace) -> Any:
    pairs: list[tuple[Any, Any]] = []
    for key, item in zip(node.keys, node.values, strict=True):
        if key is not None:
            pairs.append((evaluate(py, key, namespace), evaluate(py, item, namespace)))
        else:
            value = evaluate(py, item, namespace)
            pairs += value.items() if isinstance(value, dict) else [(Unknown(py, "**"), value)]
    return operators.collect(py, dict, pairs)


def _binary(py: "Evaluator", node: ast.BinOp, namespace: PythonNamespace) -> Any:
    left, right = evaluate(py, node.left, namespace), evaluate(py, node.right, namespace)
    _at(py, node.right, namespace)
    return operators.binary(py, node.op, left, right)


def _unary(py: "Evaluator", node: ast.UnaryOp, namespace: PythonNamespace) -> Any:
    return operators.unary(py, node.op, evaluate(py, node.operand, namespace))


def _boolean(py: "Evaluator", node: ast.BoolOp, namespace: PythonNamespace) -> Any:
    stops_at = isinstance(node.op, ast.Or)
    for part in node.values[:-1]:
        value = evaluate(py, part, namespace)
        is_setting = stops_at and isinstance(value, Unknown) and value.label and value.is_inert
        if is_setting and len(node.values) == 2 and isinstance(last := node.values[1], ast.Constant):
            text = f"{value.text} or {describe(last.value)}"
            return Unknown(py, text, label=value.label, default=last.value, is_inert=True)
        if isinstance(value, Unknown) and all(map(_is_simple, node.values[1:])):
            rest = [evaluate(py, one, namespace) for one in node.values[node.values.index(part) + 1 :]]
            if all(isinstance(one, Unknown | bool) for one in rest):
                return Unknown(py, f"{'any' if stops_at else 'all'}{describe([value, *rest])}")
        if py.is_true(value) == stops_at:
            return value
    return evaluate(py, node.values[-1], namespace)


def _is_simple(node: ast.expr) -> bool:
    """Whether it is a test that can be evaluated even if Python would not get to it."""
    is_test = isinstance(node, ast.Compare | ast.UnaryOp | ast.Name | ast.Attribute | ast.BoolOp)
    return is_test and not any(isinstance(inner, ast.Call | ast.NamedExpr) for inner in ast.walk(node))


def _compare(py: "Evaluator", node: ast.Compare, namespace: PythonNamespace) -> Any:
    left, result = evaluate(py, node.left, namespace), True
    for at, (op, operand) in enumerate(zip(node.ops, node.comparators, strict=True)):
        if at and not py.is_true(result):
            break
        right = evaluate(py, operand, namespace)
        result, left = operators.compare(py, op, left, right), right
    return result


def _conditional(py: "Evaluator", node: ast.IfExp, namespace: PythonNamespace) -> Any:
    return evaluate(
        py, node.body if py.is_true(evaluate(py, node.test, namespace)) else node.orelse, namespace
    )


def _formatted(py: "Evaluator", node: ast.JoinedStr, namespace: PythonNamespace) -> Any:
    pieces: list[str] = []
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            value = evaluate(py, part.value, namespace)
            spec = evaluate(py, part.format_spec, namespace) if part.format_spec else ""
            pieces.append(strings.shown(py, value, spec, is_repr=part.conversion == ord("r")))
        else:
            pieces.append(evaluate(py, part, namespace))
    return strings.interpolated(node, pieces, namespace.file)


def make_function(py: "Evaluator", node: FunctionNode, namespace: PythonNamespace) -> PythonFunction:
    defaults = {name: evaluate(py, value, namespace) for name, value in _defaults(node.args)}
    outer = namespace.outer if namespace.is_class and namespace.outer else namespace
    function = PythonFunction(py, node, outer, defaults)
    function.place = place_of(namespace.file, node.lineno)
    return function


@lru_cache(maxsize=4096)
def _defaults(args: ast.arguments) -> list[tuple[str, ast.expr]]:
    positional = [*args.posonlyargs, *args.args]
    pairs = [*zip(positional[::-1], args.defaults[::-1], strict=False)]
    pairs += [(name, value) for name, value in zip(args.kwonlyargs, args.kw_defaults, strict=True) if value]
    return [(name.arg, value) for name, value in pairs]


def each_of(py: "Evaluator", over: Any, number: int = 1) -> Unknown:
    """One item of a collection that is not known."""
    return Unknown(py, f"item {number} of {describe(over)}", label="item")


def _comprehension(py: "Evaluator", node: Comprehension, outer: PythonNamespace) -> Any:
    namespace = PythonNamespace(outer.file, outer, function=outer.function)
    unknown: list[Any] = []

    def produce(level: int) -> list[Any]:
        if level == len(node.generators):
            if isinstance(node, ast.DictComp):
                return [(evaluate(py, node.key, namespace), evaluate(py, node.value, namespace))]
            return [evaluate(py, node.elt, namespace)]
        clause = node.generators[level]

        def apply(item: Any) -> list[Any]:
            assign(py, clause.target, item, namespace)
            for condition in clause.ifs:
                test = evaluate(py, condition, namespace)
                if isinstance(test, Unknown) and unknown:
                    unknown.append(test)
                elif not py.is_true(test):
                    return []
            return produce(level + 1)

        def for_item(item: Any) -> list[Any]:
            if not isinstance(item, natives.UnknownItems):
                return apply(item)
            if (results := item.comprehension(apply)) is None:
                unknown.append(item)
            return apply(each_of(py, item)) if results is None else results

        over = evaluate(py, clause.iter, namespace)
        if (items := py.items(over)) is not None:
            results = [result for item in items for result in for_item(item)]
            check_size(len(results), is_text=False)
            return results
        if isinstance(over, PythonValue) and (results := over.comprehension(apply) or []):
            return results
        unknown.append(over)
        return apply(each_of(py, over))

    results = produce(0)
    if unknown:
        return Unknown(py, f"{describe(results)} for {describe(unknown)}")
    kind = dict if isinstance(node, ast.DictComp) else set if isinstance(node, ast.SetComp) else list
    return operators.collect(py, kind, results)


def _named(py: "Evaluator", node: ast.NamedExpr, namespace: PythonNamespace) -> Any:
    value = evaluate(py, node.value, namespace)
    namespace.store(node.target.id, value)
    return value


def _yield(py: "Evaluator", node: ast.Yield | ast.YieldFrom, namespace: PythonNamespace) -> None:
    nodes = [ast.Starred(node.value) if isinstance(node, ast.YieldFrom) else node.value] if node.value else []
    namespace.yielded += _spread(py, nodes, namespace)
    check_size(len(namespace.yielded), is_text=False)


def assign(py: "Evaluator", target: ast.expr, value: Any, namespace: PythonNamespace) -> None:
    match target:
        case ast.Name(id=name):
            namespace.store(name, value)
        case ast.Attribute(value=owner, attr=name):
            found = evaluate(py, owner, namespace)
            _at(py, target, namespace)
            operators.set_attribute(py, found, name, value)
        case ast.Subscript(value=owner, slice=index):
            found, key = evaluate(py, owner, namespace), evaluate(py, index, namespace)
            _at(py, target, namespace)
            operators.set_item(py, found, key, value)
        case ast.Tuple(elts=targets) | ast.List(elts=targets):
            for part, item in zip(targets, _unpacked(py, targets, value), strict=True):
                assign(py, part.value if isinstance(part, ast.Starred) else part, item, namespace)


def _unpacked(py: "Evaluator", targets: list[ast.expr], value: Any) -> list[Any]:
    items = py.items(value)
    star = next((at for at, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if items is not None and star is not None and len(items) >= len(targets) - 1:
        end = len(items) - (len(targets) - star - 1)
        return [*items[:star], items[star:end], *items[end:]]
    if items is not None and len(items) == len(targets):
        return items
    whole = value if isinstance(value, Unknown) else Unknown(py, describe(value))
    is_plain = star is None
    return [whole.get_item(at if is_plain else [at, star, len(targets)]) for at in range(len(targets))]


_HANDLERS: dict[type, Callable[["Evaluator", Any, PythonNamespace], Any]] = {
    ast.Constant: _constant, ast.Attribute: _attribute, ast.Call: _call, ast.Subscript: _subscript,
    ast.Slice: _slice, ast.Dict: _dict, ast.BinOp: _binary, ast.BoolOp: _boolean, ast.Compare: _compare,
    ast.IfExp: _conditional, ast.JoinedStr: _formatted, ast.Lambda: make_function, ast.NamedExpr: _named,
    ast.Yield: _yield, ast.YieldFrom: _yield,
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp), _comprehension),
    ast.Name: lambda py, node, namespace: py.lookup(node.id, namespace),
    ast.List: lambda py, node, namespace: _spread(py, node.elts, namespace),
    ast.Tuple: lambda py, node, namespace: tuple(_spread(py, node.elts, namespace)),
    ast.Set: lambda py, node, namespace: operators.collect(py, set, _spread(py, node.elts, namespace)),
    ast.UnaryOp: _unary,
    ast.Await: lambda py, node, namespace: evaluate(py, node.value, namespace),
}  # fmt: skip
