"""Defining and calling the user's functions and classes."""

import ast
import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.dataframe.python.control import Returned
from callisto_dagster.readers.dataframe.python.libraries import External
from callisto_dagster.readers.dataframe.python.limits import MAX_CALL_DEPTH, EvaluationLimitError
from callisto_dagster.readers.dataframe.python.marks import Place
from callisto_dagster.readers.dataframe.python.natives import UnknownItems
from callisto_dagster.readers.dataframe.python.objects import Class, Instance, PythonFunction, PythonNamespace
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    CannotFollowError,
    Keywords,
    Unknown,
    describe,
)

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.python.evaluator import Evaluator

_PLAIN_BASE = re.compile(
    r"object|\w*(?:Error|Exception|Warning)|str|int|abc\.|logging\.|enum\.|typing(?:_extensions)?\."
)
_RECORD_BASE = re.compile(r"typing\.NamedTuple|pydantic\w*\.(?:\w+\.)*Base(?:Model|Settings)|msgspec\.Struct")
_SETTINGS_BASE = re.compile(r"pydantic\w*\.(?:\w+\.)*BaseSettings|dagster\.Config$")
_ONE_CLASS = re.compile(r"(?:Optional\[)?(\w+)(?:\]| \| None)?")


def run_function(py: "Evaluator", function: PythonFunction, args: Arguments, keywords: Keywords) -> Any:
    if py.depth >= MAX_CALL_DEPTH:
        raise EvaluationLimitError(f"nests calls more than {MAX_CALL_DEPTH} deep")
    if _walks_nested_data(function.node) and any(map(_holds_unknown, (*args, *keywords.values()))):
        raise CannotFollowError  # on data that only a run knows, the walk would have no end
    namespace = PythonNamespace(function.place.file, function.namespace, _bound(function, args, keywords))
    namespace.function = function
    py.trace.covered.add(function.place)
    py.trace.called.add(function.place)
    place, result = py.place, None
    py.depth += 1
    try:
        py.execute(_body(function.node), namespace)
    except Returned as returned:
        result = returned.value
    finally:
        py.depth, py.place = py.depth - 1, place
    return Yielded(namespace.yielded) if _is_generator(function.node) else result


@lru_cache(maxsize=4096)
def _walks_nested_data(function: ast.AST) -> bool:
    """Whether it calls itself by name, and tests the types of values."""
    called = {getattr(node.func, "id", "") for node in ast.walk(function) if isinstance(node, ast.Call)}
    return {getattr(function, "name", None), "isinstance"} <= called


def _holds_unknown(value: Any) -> bool:
    return any(type(one) is Unknown for one in (value if isinstance(value, dict) else [value]))


class Yielded(list[Any]):
    """All that a generator yields. It is run to its end when it is called."""


@lru_cache(maxsize=4096)
def _body(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> list[ast.stmt]:
    return (
        [ast.copy_location(ast.Return(node.body), node.body)] if isinstance(node, ast.Lambda) else node.body
    )


@lru_cache(maxsize=4096)
def _is_generator(function: ast.AST) -> bool:
    pending = list(ast.iter_child_nodes(function))
    for node in pending:
        if isinstance(node, ast.Yield | ast.YieldFrom):
            return True
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            pending += ast.iter_child_nodes(node)
    return False


def _bound(function: PythonFunction, args: Arguments, keywords: Keywords) -> dict[str, Any]:
    signature = function.node.args
    positional = [one.arg for one in (*signature.posonlyargs, *signature.args)]
    if args and type(rest := args[-1]) is UnknownItems and not signature.vararg:
        missing = [name for name in positional[len(args) - 1 :] if name not in keywords]
        args = [*args[:-1], *(rest.get_item(at) for at in range(len(missing)))]
    known = [one.arg for one in function.parameters]
    names = function.defaults | dict(zip(positional, args, strict=False))
    names |= {name: value for name, value in keywords.items() if name in known}
    extra = {name: value for name, value in keywords.items() if name not in known}
    if spread := extra.get("**"):  # keywords that are not known
        given = {*positional[: len(args)], *keywords}
        names |= {name: spread.get_item(name) for name in known if name not in given}
    is_too_many = (args[len(positional) :] and not signature.vararg) or (
        extra.keys() - {"**"} and not signature.kwarg
    )
    if is_too_many or not names.keys() >= set(known):
        raise CannotFollowError
    if signature.vararg:
        names[signature.vararg.arg] = tuple(args[len(positional) :])
    if signature.kwarg:
        names[signature.kwarg.arg] = extra.get("**", extra) if len(extra) == 1 else extra
    return names


def decorated(py: "Evaluator", defined: PythonFunction | Class, decorators: list[Any]) -> Any:
    """A decorator from outside the repository is taken to leave its function as it is."""
    value: Any = defined
    for decorator in reversed(decorators):
        if not isinstance(decorator, Unknown) or (isinstance(decorator, External) and decorator.run):
            value = py.call(decorator, [value])
        elif not decorator.is_inert:
            fields = _data_members(defined) if isinstance(defined, Class) else ""
            py.effect(f"a decorator of {code(defined.name)}", f"@{decorator.text} {describe(fields)}")
    return value


def make_class(py: "Evaluator", node: ast.ClassDef, bases: list[Any], body: PythonNamespace) -> Class:
    outside = [describe(base) for base in bases if not isinstance(base, Class)]
    is_record = any(_RECORD_BASE.match(base) or _SETTINGS_BASE.match(base) for base in outside)
    kept = [
        base
        for base in bases
        if isinstance(base, Class) or not (is_record or _PLAIN_BASE.match(describe(base)))
    ]
    made = Class(py, node.name, kept, {name: body.own(name) for name in list(body.names)})
    annotated = (one.target for one in node.body if isinstance(one, ast.AnnAssign))
    made.fields = list(dict.fromkeys([*made.fields, *(t.id for t in annotated if isinstance(t, ast.Name))]))
    made.is_record |= is_record
    made.is_pydantic |= is_record and any(base.startswith("pydantic") for base in outside)
    made.models |= _nested_models(node, body) if made.is_pydantic else {}
    made.is_settings |= any(map(_SETTINGS_BASE.match, outside))
    for member in made.members.values():
        if isinstance(member, PythonFunction) and member.owner is None:
            member.owner = made
    if any(base.startswith("enum.") for base in outside):
        _make_members(made, is_plain="enum.StrEnum" in outside or len(outside) > 1)
    if made.foreign:  # a framework may act on what the class declares
        py.place = Place(body.file, node.lineno)
        py.effect(f"the class {code(node.name)}", describe([made.foreign, made.fields, _data_members(made)]))
    return made


def _nested_models(node: ast.ClassDef, body: PythonNamespace) -> dict[str, Class]:
    """The fields whose annotation names one record class, as `Paths` and `Paths | None` do."""
    models = {}
    for field in node.body:
        if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name):
            named = _ONE_CLASS.fullmatch(ast.unparse(field.annotation))
            found = named and body.find(named[1])
            if isinstance(found, Class) and found.is_record:
                models[field.target.id] = found
    return models


def _data_members(made: Class) -> dict[str, Any]:
    return {name: value for name, value in made.members.items() if not isinstance(value, PythonFunction)}


def _make_members(enum: Class, *, is_plain: bool) -> None:
    for name, value in _data_members(enum).items():
        member = enum.members[name] = Instance(enum.py, enum)
        member.attributes = {"name": name, "value": value}
        member.stands_for_value = is_plain
