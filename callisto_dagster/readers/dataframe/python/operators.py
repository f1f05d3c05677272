"""Operators, subscripts and attribute assignment, on constants and on the evaluator's own values."""

import ast
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from callisto_dagster.readers.dataframe.python import natives, strings
from callisto_dagster.readers.dataframe.python.limits import check_bits, check_size
from callisto_dagster.readers.dataframe.python.objects import Class, Instance, PythonFunction
from callisto_dagster.readers.dataframe.python.values import NOT_FOLLOWED, PythonValue, Unknown, describe

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.python.evaluator import Evaluator

_OPERATORS: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Add: ("+", operator.add), ast.Sub: ("-", operator.sub), ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv), ast.FloorDiv: ("//", operator.floordiv), ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow), ast.BitAnd: ("&", operator.and_), ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor), ast.LShift: ("<<", operator.lshift), ast.RShift: (">>", operator.rshift),
    ast.MatMult: ("@", operator.matmul), ast.Eq: ("==", operator.eq), ast.NotEq: ("!=", operator.ne),
    ast.Lt: ("<", operator.lt), ast.LtE: ("<=", operator.le), ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
}  # fmt: skip
_UNARY: dict[type, tuple[str, Callable[[Any], Any]]] = {
    ast.USub: ("-", operator.neg), ast.UAdd: ("+", operator.pos), ast.Invert: ("~", operator.invert),
}  # fmt: skip


def _by_library(py: "Evaluator", symbol: str, left: Any, right: Any) -> Any:
    for value, other, reflected in ((left, right, False), (right, left, True)):
        if isinstance(value, PythonValue):
            try:
                if (result := value.binary(symbol, other, reflected)) is not NotImplemented:
                    return result
            except NOT_FOLLOWED as error:
                py.note_failure(error)
                return value.unfollowed(f"r{symbol}" if reflected else symbol, [other], {})
    return NotImplemented


def _unknown(py: "Evaluator", symbol: str, left: Any, right: Any) -> Unknown:
    operands = [one for one in (left, right) if isinstance(one, PythonValue)]
    is_inert = all(isinstance(one, Unknown) and one.is_inert for one in operands)
    return Unknown(py, f"({describe(left)} {symbol} {describe(right)})", is_inert=is_inert)


def binary(py: "Evaluator", op: ast.operator, left: Any, right: Any) -> Any:
    symbol, apply = _OPERATORS[type(op)]
    if (result := _by_library(py, symbol, left, right)) is not NotImplemented:
        return result
    try:
        if symbol == "%" and isinstance(left, str):
            return strings.percent(py, left, right)
        if symbol == "+" and (isinstance(left, str) or isinstance(right, str)):
            return strings.concatenated([strings.shown(py, left), strings.shown(py, right)])
        if not isinstance(left, PythonValue) and not isinstance(right, PythonValue):
            _check_result(py, symbol, left, right)
            return apply(left, right)
    except NOT_FOLLOWED as error:
        py.note_failure(error)
    if symbol in (">>", "<<"):
        return _task_order(py, symbol, left, right)
    return _unknown(py, symbol, left, right)


def _task_order(py: "Evaluator", symbol: str, left: Any, right: Any) -> Any:
    """Airflow's `a >> b`. A task is known by its id, so that an edit to the task is no edit to the order."""
    sides = [one if isinstance(one, list | tuple) else [one] for one in (left, right)]
    firsts, seconds = sides if symbol == ">>" else sides[::-1]
    for pair in ((first, second) for first in firsts for second in seconds):
        py.spend()
        names = [getattr(task, "task_id", None) or task for task in pair]
        py.effect("the order of two tasks", describe(names), only_if_lost=True)
    return right


def _check_result(py: "Evaluator", symbol: str, left: Any, right: Any) -> None:
    """Refuses a huge constant before it is built."""
    if isinstance(left, int) and isinstance(right, int):
        grown = {
            "**": left.bit_length() * right if abs(left) > 1 else 0,
            "<<": right,
            "*": right.bit_length(),
        }
        check_bits(left.bit_length() + grown.get(symbol, 0))
        return
    sized = [one for one in (left, right) if isinstance(one, str | bytes | list | tuple | set | dict)]
    counts = [one for one in (left, right) if isinstance(one, int) and symbol == "*"]
    if symbol == "%" and isinstance(left, bytes):
        raise TypeError
    if sized:
        size = sum(map(len, sized)) * max(counts, default=1)
        check_size(size, is_text=isinstance(sized[0], str | bytes))
        py.spend(max(size, 0) // 500)


def in_place(py: "Evaluator", op: ast.operator, old: Any, change: Any) -> Any:
    if isinstance(old, list) and isinstance(op, ast.Add):
        py.call(py.get_attribute(old, "extend"), [change])
        return old
    result = binary(py, op, old, change)
    if isinstance(old, dict | set) and isinstance(result, type(old)):
        old.clear()
        old.update(result)
        return old
    return result


def negated(py: "Evaluator", value: Any) -> Any:
    known = value.truth() if isinstance(value, PythonValue) else natives.truth(value)
    if known is not None:
        return not known
    if isinstance(value, Unknown) and value.negates:
        return value.negates
    result = Unknown(py, f"not {describe(value)}", is_inert=True)
    result.negates = value if isinstance(value, Unknown) else Unknown(py, describe(value))
    return result


def unary(py: "Evaluator", op: ast.unaryop, value: Any) -> Any:
    if isinstance(op, ast.Not):
        return negated(py, value)
    symbol, apply = _UNARY[type(op)]
    try:
        return value.unary(symbol) if isinstance(value, PythonValue) else apply(value)
    except NOT_FOLLOWED:
        return Unknown(py, f"{symbol}{describe(value)}", is_inert=getattr(value, "is_inert", False))


def compare(py: "Evaluator", op: ast.cmpop, left: Any, right: Any) -> Any:
    if isinstance(op, ast.In | ast.NotIn):
        found = _contains(py, right, left)
        return found if isinstance(op, ast.In) else negated(py, found)
    if isinstance(op, ast.Is | ast.IsNot):
        is_known = not isinstance(left, Unknown) and not isinstance(right, Unknown)
        same = left is right if is_known else _unknown(py, "is", left, right)
        return same if isinstance(op, ast.Is) else negated(py, same)
    symbol, apply = _OPERATORS[type(op)]
    if (result := _by_library(py, symbol, left, right)) is not NotImplemented:
        return result
    left, right = natives.plain_value(left), natives.plain_value(right)
    if natives.is_known(left) and natives.is_known(right):
        try:
            return apply(left, right)
        except TypeError:
            pass
    if symbol not in ("==", "!="):
        return _unknown(py, symbol, left, right)
    subject, constant = (right, left) if natives.is_known(left) else (left, right)
    equal = _unknown(py, "==", subject, constant)
    equal.equates = (describe(subject), constant) if natives.is_known(constant) else None
    return equal if symbol == "==" else negated(py, equal)


def _contains(py: "Evaluator", holder: Any, item: Any) -> Any:
    if isinstance(holder, PythonValue):
        return holder.contains(item)
    if (among := getattr(item, "is_among", None)) is not None:
        return among(holder)
    item = natives.plain_value(item)
    if isinstance(holder, str | list | tuple | set | dict) and natives.is_known(item):
        py.spend(len(holder) // 500)
        members = holder if isinstance(holder, str) else [natives.plain_value(one) for one in holder]
        can_ask = isinstance(item, str) or not isinstance(members, str)
        if can_ask and (item in members or natives.is_known(members)):
            return item in members
    return _unknown(py, "in", item, list(holder) if isinstance(holder, dict) else holder)


def collect(py: "Evaluator", kind: type, items: list[Any]) -> Any:
    """A list, set or dict of these items, or an unknown value if Python would refuse them."""
    try:
        return kind(items)
    except TypeError:
        return Unknown(py, describe(items))


def get_item(py: "Evaluator", owner: Any, key: Any) -> Any:
    try:
        if isinstance(owner, PythonValue):
            return owner.get_item(key)
        return natives.get_item(py, owner, key)
    except NOT_FOLLOWED as error:
        py.note_failure(error)
    if isinstance(owner, PythonValue) and not isinstance(owner, PythonFunction | Class | Instance):
        return owner.unfollowed("__getitem__", [key], {})
    return Unknown(py, f"{describe(owner)}[{describe(key)}]", label=key if isinstance(key, str) else "")


def _change(py: "Evaluator", owner: Any, name: str, change: Callable[[], object], *args: Any) -> None:
    try:
        change()
    except NOT_FOLLOWED as error:
        py.note_failure(error)
        if isinstance(owner, PythonValue):
            owner.unfollowed(name, args, {})
        else:
            py.call_unknown(describe(owner), name, args, {})


def set_item(py: "Evaluator", owner: Any, key: Any, value: Any) -> None:
    store = owner.set_item if isinstance(owner, PythonValue) else lambda k, v: operator.setitem(owner, k, v)
    _change(py, owner, "__setitem__", lambda: store(key, value), key, value)
    if isinstance(owner, list | dict):
        check_size(len(owner), is_text=False)


def delete_item(py: "Evaluator", owner: Any, key: Any) -> None:
    delete = owner.delete_item if isinstance(owner, PythonValue) else lambda k: operator.delitem(owner, k)
    _change(py, owner, "__delitem__", lambda: delete(key), key)


def set_attribute(py: "Evaluator", owner: Any, name: str, value: Any) -> None:
    _change(py, owner, "__setattr__", lambda: owner.set_attribute(name, value), name, value)
