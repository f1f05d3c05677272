"""Runs each kind of statement."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from jinja2 import TemplateRuntimeError, nodes
from jinja2.compiler import find_undeclared
from jinja2.runtime import Context, LoopContext, Macro
from jinja2.utils import Namespace, missing
from markupsafe import Markup, escape

from callisto_dagster.readers.sandbox.interpreter import other_files
from callisto_dagster.readers.sandbox.interpreter.expressions import (
    apply,
    call,
    condition,
    evaluate,
    is_taken,
    load,
)
from callisto_dagster.readers.sandbox.interpreter.output import Buffer, Position
from callisto_dagster.readers.sandbox.interpreter.parsing import stored_names
from callisto_dagster.readers.sandbox.interpreter.scope import TemplateRun, TemplateScope

# A macro takes these too if its body reads them. `Macro` passes them in this order.
_IMPLICIT = ("caller", "kwargs", "varargs")


class _Break(BaseException):
    pass


class _Continue(BaseException):
    pass


def run_template(run: TemplateRun, output: Buffer, position: Position) -> None:
    run.context.blocks = {block.name: [_block(block, run)] for block in run.template.blocks}
    scope = TemplateScope(run, run.template.body, {}, output, position)
    execute(scope.body, scope)
    other_files.write_extended(scope, output)


def execute(body: list[nodes.Node], scope: TemplateScope) -> None:
    for node in body:
        scope.position.line = node.lineno
        _STATEMENTS[type(node)](node, scope)


def _captured(scope: TemplateScope) -> str:
    execute(scope.body, scope)
    return Markup(scope.output.text()) if scope.escapes else scope.output.text()


def _output(node: nodes.Output, scope: TemplateScope) -> None:
    write, as_text = scope.output.write, escape if scope.escapes else str
    for child in node.nodes:
        if isinstance(child, nodes.TemplateData):
            write(child.data, child.lineno, True)
        else:
            scope.position.line = child.lineno
            write(as_text(evaluate(child, scope)), child.lineno)


def _if(node: nodes.If, scope: TemplateScope) -> None:
    for branch in (node, *node.elif_):
        scope.position.line = branch.lineno
        if is_taken(branch, scope):
            execute(branch.body, scope)
            return
    execute(node.else_, scope)


def _for(node: nodes.For, scope: TemplateScope) -> None:
    tracker, environment = scope.run.tracker, scope.run.environment
    start = len(tracker.reads)
    items = tracker.loop(start, node, evaluate(node.iter, scope))
    if node.else_:
        items = environment.with_fallback(items, node.else_)
    _loop(node, scope, environment.looped(items), 0)


def _loop(node: nodes.For, scope: TemplateScope, items: Iterable[Any], depth: int) -> None:
    def recurse(reciter: Iterable[Any], loop_render_func: object, depth: int = 0) -> str:
        inner = scope.inner([], Buffer())
        _loop(node, inner, reciter, depth)
        return inner.output.text()

    def passing(test: nodes.Node) -> Iterator[Any]:
        inner, tracker = scope.inner([]), scope.run.tracker
        for item in items:
            inner.assign(node.target, item)
            start = len(tracker.reads)
            if tracker.passes(start, node, bool(condition(test, inner))):
                yield item

    kept = items if node.test is None else passing(node.test)
    is_empty = True
    undefined = scope.run.environment.undefined
    for item, loop in LoopContext(kept, undefined, recurse if node.recursive else None, depth):
        inner = scope.inner(node.body)
        inner.variables["loop"] = loop
        inner.assign(node.target, item)
        try:
            execute(node.body, inner)
            is_empty = False  # To Jinja, a pass that is cut short does not count.
        except _Continue:
            pass
        except _Break:
            break
        scope.position.line = node.lineno
    if is_empty and node.else_:
        execute(node.else_, scope.inner(node.else_))


def _break(node: nodes.Break | nodes.Continue, scope: TemplateScope) -> None:
    raise _Break if isinstance(node, nodes.Break) else _Continue


def _assign(node: nodes.Assign, scope: TemplateScope) -> None:
    tracker = scope.run.tracker
    _check_namespaces(node.target, scope)
    start = len(tracker.reads)
    value = evaluate(node.node, scope)
    tracker.assign(start, node)
    scope.assign(node.target, value)


def _assign_block(node: nodes.AssignBlock, scope: TemplateScope) -> None:
    tracker, inner = scope.run.tracker, scope.inner(node.body, Buffer())
    _check_namespaces(node.target, scope)
    start, text = len(tracker.reads), _captured(inner)
    scope.position.line = node.lineno
    scope.assign(node.target, apply(node.filter, inner, text) if node.filter else text)
    tracker.assign(start, node)


def _check_namespaces(target: nodes.Node, scope: TemplateScope) -> None:
    if isinstance(target, nodes.NSRef) and not isinstance(load(target, scope), Namespace):
        raise TemplateRuntimeError("cannot assign attribute on non-namespace object")
    for inner in target.items if isinstance(target, nodes.Tuple) else ():
        _check_namespaces(inner, scope)


def _with(node: nodes.With, scope: TemplateScope) -> None:
    inner = scope.inner(node.body)
    for target, value in zip(node.targets, node.values, strict=True):
        _set_to(target, value, scope, inner)
    execute(node.body, inner)


def _set_to(target: nodes.Node, value: nodes.Expr, scope: TemplateScope, inner: TemplateScope) -> None:
    """Evaluates the value in `scope`, and assigns it in `inner`."""
    tracker = scope.run.tracker
    start = len(tracker.reads)
    inner.assign(target, evaluate(value, scope))
    tracker.bind(stored_names(target), tracker.origin_of(start, value))


def _filter_block(node: nodes.FilterBlock, scope: TemplateScope) -> None:
    inner = scope.inner(node.body, Buffer())
    text = _captured(inner)
    scope.position.line = node.lineno
    scope.output.write(apply(node.filter, inner, text), node.lineno, is_literal=True)


def _autoescape(node: nodes.ScopedEvalContextModifier, scope: TemplateScope) -> None:
    inner, settings = scope.inner(node.body), scope.run.context.eval_ctx
    inner.escapes = settings.autoescape = bool(evaluate(node.options[0].value, scope))
    execute(node.body, inner)
    settings.autoescape = scope.escapes


def macro(node: nodes.Macro | nodes.CallBlock, scope: TemplateScope, name: str | None) -> Macro:
    run = scope.run
    names, parameters, defaults = _signature(node, not run.template.words.isdisjoint(_IMPLICIT))

    def body(*values: Any) -> str:
        variables = scope.variables.copy()
        variables.update(zip(parameters, values, strict=True))
        inner = TemplateScope(run, node.body, variables, Buffer(), Position(), scope, scope.escapes)
        if names and isinstance(node, nodes.Macro):
            run.tracker.enter(names, variables)
        for one in names:
            if variables[one] is missing and one in defaults:
                _set_to(*defaults[one], inner, inner)
            elif variables[one] is missing:
                variables[one] = run.environment.undefined(f"parameter {one!r} was not provided", name=one)
        execute(node.body, inner)
        return inner.output.text()

    implicit = parameters[len(names) :]
    caller, kwargs, varargs = "caller" in parameters, "kwargs" in implicit, "varargs" in implicit
    return Macro(run.environment, body, name, tuple(names), kwargs, varargs, caller, scope.escapes)  # type: ignore[arg-type]


@lru_cache(maxsize=1 << 12)
def _signature(
    node: nodes.Macro | nodes.CallBlock, may_take_more: bool
) -> tuple[list[str], list[str], dict[str, tuple[nodes.Name, nodes.Expr]]]:
    """The parameters that it declares, all that it takes, and their defaults."""
    names = [argument.name for argument in node.args]
    read = find_undeclared(node.body, _IMPLICIT) if may_take_more else set()
    implicit = [name for name in _IMPLICIT if name in read and name not in names]
    defaults = zip(reversed(node.args), reversed(node.defaults), strict=False)
    return names, names + implicit, {target.name: (target, default) for target, default in defaults}


def _define(node: nodes.Macro, scope: TemplateScope) -> None:
    scope.variables[node.name] = macro(node, scope, node.name)


def _call_block(node: nodes.CallBlock, scope: TemplateScope) -> None:
    scope.output.write(call(node.call, scope, macro(node, scope, None)), node.lineno)


def _block(node: nodes.Block, run: TemplateRun) -> Callable[[Context], Iterator[str]]:
    """A `block` as the templates that Jinja compiles call it."""

    def render(context: Context) -> Iterator[str]:
        own = TemplateRun(run.template, run.environment, context, run.tracker)
        variables = {"super": context.super(node.name, render)}
        yield _captured(TemplateScope(own, node.body, variables, Buffer(), Position()))

    return render


_STATEMENTS: dict[type[nodes.Node], Callable[[Any, TemplateScope], object]] = {
    nodes.Output: _output,
    nodes.If: _if,
    nodes.For: _for,
    nodes.Break: _break,
    nodes.Continue: _break,
    nodes.Assign: _assign,
    nodes.AssignBlock: _assign_block,
    nodes.ExprStmt: lambda node, scope: evaluate(node.node, scope),
    nodes.With: _with,
    nodes.FilterBlock: _filter_block,
    nodes.Scope: lambda node, scope: execute(node.body, scope),
    nodes.ScopedEvalContextModifier: _autoescape,
    nodes.Macro: _define,
    nodes.CallBlock: _call_block,
    nodes.Include: other_files.include,
    nodes.Import: other_files.import_module,
    nodes.FromImport: other_files.import_names,
    nodes.Extends: other_files.extend,
    nodes.Block: other_files.write_block,
}
