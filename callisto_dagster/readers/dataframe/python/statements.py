"""Executes statements."""

import ast
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from callisto_dagster.readers.dataframe.python import functions, imports, operators
from callisto_dagster.readers.dataframe.python.control import Broke, Continued, Raised, Returned
from callisto_dagster.readers.dataframe.python.expressions import (
    assign,
    each_of,
    evaluate,
    make_function,
)
from callisto_dagster.readers.dataframe.python.harmless import only_logs, only_raises
from callisto_dagster.readers.dataframe.python.marks import Place, place_of
from callisto_dagster.readers.dataframe.python.natives import UnknownItems
from callisto_dagster.readers.dataframe.python.objects import PythonNamespace
from callisto_dagster.readers.dataframe.python.trace import Action
from callisto_dagster.readers.dataframe.python.values import PythonValue, Unknown, describe

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.python.evaluator import Evaluator

_LEAVES = (ast.Return, ast.Raise, ast.Continue, ast.Break)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_CATCH_ALL = ("Exception", "BaseException")


def execute(py: "Evaluator", body: list[ast.stmt], namespace: PythonNamespace) -> None:
    if body:
        py.trace.taken.add(place_of(namespace.file, body[0].lineno))
    for node in body:
        py.spend()
        py.place = place_of(namespace.file, node.lineno)
        if namespace.function is None and not isinstance(node, _FUNCTIONS):
            py.trace.covered.add(py.place)
        _HANDLERS.get(type(node), _unsupported)(py, node, namespace)


def _unsupported(py: "Evaluator", node: ast.stmt, namespace: PythonNamespace) -> None:
    py.effect("a statement", ast.dump(node))


def _expression(py: "Evaluator", node: ast.Expr, namespace: PythonNamespace) -> None:
    evaluate(py, node.value, namespace)


def _assign(py: "Evaluator", node: ast.Assign | ast.AnnAssign, namespace: PythonNamespace) -> None:
    if node.value is not None:
        value = evaluate(py, node.value, namespace)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            assign(py, target, value, namespace)


def _update(py: "Evaluator", node: ast.AugAssign, namespace: PythonNamespace) -> None:
    old, change = evaluate(py, node.target, namespace), evaluate(py, node.value, namespace)
    assign(py, node.target, operators.in_place(py, node.op, old, change), namespace)


def _delete(py: "Evaluator", node: ast.Delete, namespace: PythonNamespace) -> None:
    for target in node.targets:
        if isinstance(target, ast.Subscript):
            owner = evaluate(py, target.value, namespace)
            operators.delete_item(py, owner, evaluate(py, target.slice, namespace))
        elif isinstance(target, ast.Name):
            namespace.names.pop(target.id, None)
        else:
            _unsupported(py, node, namespace)


def _return(py: "Evaluator", node: ast.Return, namespace: PythonNamespace) -> None:
    raise Returned(evaluate(py, node.value, namespace) if node.value else None)


def _raise(py: "Evaluator", node: ast.Raise, namespace: PythonNamespace) -> None:
    raised = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
    raise Raised(ast.unparse(raised).rpartition(".")[2] if raised else "Exception")


def _jump(py: "Evaluator", node: ast.Break | ast.Continue, namespace: PythonNamespace) -> None:
    raise Broke if isinstance(node, ast.Break) else Continued


def _is_undecided(value: Any) -> bool:
    return isinstance(value, PythonValue) and value.truth() is None


def _guard(py: "Evaluator", stops: Any) -> None:
    py.effect("a check that may stop the job", describe(stops))


def _assert(py: "Evaluator", node: ast.Assert, namespace: PythonNamespace) -> None:
    test = evaluate(py, node.test, namespace)
    if _is_undecided(test) or not py.is_true(test):
        _guard(py, operators.negated(py, test))


def _if(py: "Evaluator", node: ast.If, namespace: PythonNamespace) -> None:
    test = evaluate(py, node.test, namespace)
    py.place = Place(namespace.file, node.lineno)
    if not _is_undecided(test):
        taken, other = (node.body, node.orelse) if py.is_true(test) else (node.orelse, node.body)
        if other and getattr(getattr(node.test, "left", None), "id", "") != "__name__":
            py.trace.untaken[Place(namespace.file, other[0].lineno)] = other
        execute(py, taken, namespace)
    elif only_raises(node.body):
        _guard(py, test)
        execute(py, node.orelse, namespace)
    elif only_raises(node.orelse):
        _guard(py, operators.negated(py, test))
        execute(py, node.body, namespace)
    elif not (only_logs(node.body) and only_logs(node.orelse)):
        execute(py, node.body if py.is_true(test, not _leaves(node.body[-1])) else node.orelse, namespace)


def _leaves(statement: ast.stmt) -> bool:
    """The first evaluation prefers a branch that goes on, so that it meets all later conditions."""
    match statement:
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr="exit") | ast.Name(id="exit"))):
            return True
    return isinstance(statement, _LEAVES)


def _goes_on(py: "Evaluator", body: list[ast.stmt], namespace: PythonNamespace) -> bool:
    """Runs one pass of a loop. False after a `break`."""
    try:
        execute(py, body, namespace)
    except Broke:
        return False
    except Continued:
        pass
    return True


def _unknown_passes(py: "Evaluator", over: Any, one_pass: Callable[[int], bool]) -> None:
    """Runs a loop of unknown length once, and again if a frame may be carried from pass to pass."""
    place, frames, events = py.place, len(py.trace.frames), len(py.trace.events)
    goes_on = one_pass(1)
    writes = any(isinstance(event, Action) for event in py.trace.events[events:])
    builds = len(py.trace.frames) > frames
    if builds and goes_on and not writes:
        one_pass(2)
    if builds or len(py.trace.events) > events:
        py.place = place
        py.effect("what a loop runs over", describe(over))


def _for(py: "Evaluator", node: ast.For | ast.AsyncFor, namespace: PythonNamespace) -> None:
    over = evaluate(py, node.iter, namespace)

    def one_pass(item: Any) -> bool:
        assign(py, node.target, item.looped() if isinstance(item, UnknownItems) else item, namespace)
        return _goes_on(py, node.body, namespace)

    items = py.items(over)
    if items is None and not only_logs(node.body):
        before = dict(namespace.names)
        _unknown_passes(py, over, lambda number: one_pass(each_of(py, over, number)))
        _forget_counters(py, before, over, namespace)
    if all(map(one_pass, items or ())):
        execute(py, node.orelse, namespace)


def _forget_counters(py: "Evaluator", before: dict[str, Any], over: Any, namespace: PythonNamespace) -> None:
    """A constant that a loop of unknown length has changed is no longer known."""
    for name, old in before.items():
        new = namespace.names.get(name)
        if isinstance(new, int | float) and new is not old:
            namespace.names[name] = Unknown(py, f"after {describe([over, old, new])}", is_inert=True)


def _while(py: "Evaluator", node: ast.While, namespace: PythonNamespace) -> None:
    while True:
        test, decisions = evaluate(py, node.test, namespace), len(py.trace.decisions)
        if _is_undecided(test):
            before = dict(namespace.names)
            _unknown_passes(py, test, lambda _: _goes_on(py, node.body, namespace))
            _forget_counters(py, before, test, namespace)
            return
        if not py.is_true(test):
            execute(py, node.orelse, namespace)
            return
        if not _goes_on(py, node.body, namespace):
            return
        # `while True` with a `break` that only a run can decide, as when polling.
        if isinstance(node.test, ast.Constant) and len(py.trace.decisions) > decisions:
            py.effect("what a loop runs over", "until it breaks")
            return


def _with(py: "Evaluator", node: ast.With | ast.AsyncWith, namespace: PythonNamespace) -> None:
    for item in node.items:
        manager = evaluate(py, item.context_expr, namespace)
        if isinstance(manager, functions.Yielded):
            manager = manager[0] if manager else None
        elif isinstance(manager, PythonValue):
            manager = manager.entered()
        if item.optional_vars:
            assign(py, item.optional_vars, manager, namespace)
    execute(py, node.body, namespace)


def _caught(handler: ast.ExceptHandler) -> list[str]:
    types = getattr(handler.type, "elts", [handler.type]) if handler.type else []
    return [ast.unparse(one).rpartition(".")[2] for one in types] or ["BaseException"]


@lru_cache(maxsize=4096)
def _possible_handlers(node: ast.Try) -> list[ast.ExceptHandler]:
    may_fail = any(isinstance(inner, ast.Call) for part in node.body for inner in ast.walk(part))
    return [handler for handler in node.handlers if may_fail and not only_raises(handler.body)]


def _try(py: "Evaluator", node: ast.Try, namespace: PythonNamespace) -> None:
    """Any call may fail, so each handler that does more than log and raise again is one more outcome."""
    possible = _possible_handlers(node)
    outcomes = ["nothing", *(" or ".join(_caught(handler)) for handler in possible)]
    chosen = py.choose("what is raised", outcomes, key=f"{py.place}") if possible else 0
    handler = possible[chosen - 1] if chosen else None
    try:
        if handler is None:
            handler = _attempt(py, node, namespace)
        if handler is not None:
            namespace.store(handler.name or "", Unknown(py, "the exception", is_inert=True))
            execute(py, handler.body, namespace)
    except (Returned, Broke, Continued, Raised):
        execute(py, node.finalbody, namespace)
        raise
    execute(py, node.finalbody, namespace)


def _attempt(py: "Evaluator", node: ast.Try, namespace: PythonNamespace) -> ast.ExceptHandler | None:
    try:
        execute(py, node.body, namespace)
    except Raised as raised:
        wanted = {raised.name, *(() if raised.name == "SystemExit" else _CATCH_ALL)}
        for handler in node.handlers:
            if not wanted.isdisjoint(_caught(handler)):
                return handler
        raise
    execute(py, node.orelse, namespace)
    return None


def _match(py: "Evaluator", node: ast.Match, namespace: PythonNamespace) -> None:
    subject = evaluate(py, node.subject, namespace)
    for case in node.cases:
        fits = _fits(py, subject, case.pattern, namespace)
        if fits and (case.guard is None or py.is_true(evaluate(py, case.guard, namespace))):
            execute(py, case.body, namespace)
            return


def _fits(py: "Evaluator", subject: Any, pattern: ast.pattern, namespace: PythonNamespace) -> bool:
    match pattern:
        case ast.MatchValue(value=value):
            return py.is_true(operators.compare(py, ast.Eq(), subject, evaluate(py, value, namespace)))
        case ast.MatchSingleton(value=constant):
            return py.is_true(operators.compare(py, ast.Is(), subject, constant))
        case ast.MatchOr(patterns=options):
            return any(_fits(py, subject, option, namespace) for option in options)
        case ast.MatchAs(pattern=inner, name=name):
            namespace.store(name or "", subject)
            return inner is None or _fits(py, subject, inner, namespace)
    return py.is_true(Unknown(py, f"{describe(subject)} matches {ast.unparse(pattern)}"))


def _define(
    py: "Evaluator", node: ast.FunctionDef | ast.AsyncFunctionDef, namespace: PythonNamespace
) -> None:
    decorators = [evaluate(py, one, namespace) for one in node.decorator_list]
    function = make_function(py, node, namespace)
    py.functions.append(function)
    py.place = function.place
    namespace.store(node.name, functions.decorated(py, function, decorators))


def _define_class(py: "Evaluator", node: ast.ClassDef, namespace: PythonNamespace) -> None:
    decorators = [evaluate(py, one, namespace) for one in node.decorator_list]
    bases = [evaluate(py, one, namespace) for one in node.bases]
    body = PythonNamespace(namespace.file, namespace, is_class=True)
    execute(py, node.body, body)
    namespace.store(
        node.name, functions.decorated(py, functions.make_class(py, node, bases, body), decorators)
    )


def _share(py: "Evaluator", node: ast.Global | ast.Nonlocal, namespace: PythonNamespace) -> None:
    for name in node.names:
        holder = namespace.top if isinstance(node, ast.Global) else namespace.outer or namespace
        while holder.outer and name not in holder.names:
            holder = holder.outer
        namespace.shared[name] = holder


_HANDLERS: dict[type, Callable[["Evaluator", Any, PythonNamespace], None]] = {
    ast.Expr: _expression, ast.Assign: _assign, ast.AnnAssign: _assign, ast.AugAssign: _update,
    ast.Delete: _delete, ast.Return: _return, ast.Raise: _raise, ast.Break: _jump, ast.Continue: _jump,
    ast.Assert: _assert, ast.If: _if, ast.For: _for, ast.AsyncFor: _for, ast.While: _while,
    ast.With: _with, ast.AsyncWith: _with, ast.Try: _try, ast.TryStar: _try, ast.Match: _match,
    ast.FunctionDef: _define, ast.AsyncFunctionDef: _define, ast.ClassDef: _define_class,
    ast.Import: imports.bind, ast.ImportFrom: imports.bind, ast.Global: _share, ast.Nonlocal: _share,
    ast.Pass: lambda py, node, namespace: None,
}  # fmt: skip
