"""The value of each kind of expression."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from jinja2 import TemplateRuntimeError, Undefined, nodes
from jinja2.runtime import Macro, markup_join
from jinja2.utils import missing

from callisto_dagster.readers.sandbox.branches import Argument
from callisto_dagster.readers.sandbox.interpreter.scope import TemplateScope

_EXECUTE = nodes.Name("execute", "load")


def evaluate(node: nodes.Node, scope: TemplateScope) -> Any:
    return _EXPRESSIONS[type(node)](node, scope)


def load(node: nodes.Name | nodes.NSRef, scope: TemplateScope) -> Any:
    name = node.name
    value = scope.variables[name] if name in scope.variables else scope.resolve(name)
    return scope.run.environment.undefined(name=name) if value is missing else value


def is_taken(node: nodes.If | nodes.CondExpr, scope: TemplateScope) -> bool:
    tracker = scope.run.tracker
    start = len(tracker.reads)
    return tracker.test(start, node, bool(condition(node.test, scope)))


def condition(node: nodes.Node, scope: TemplateScope) -> Any:
    """The value of an expression of which only the truth counts."""
    environment = scope.run.environment
    if isinstance(node, nodes.Not):
        return not condition(node.node, scope)
    if isinstance(node, nodes.And):
        return condition(node.left, scope) and condition(node.right, scope)
    if isinstance(node, nodes.Or):
        left = environment.with_fallback(condition(node.left, scope), node.right)
        return left or condition(node.right, scope)
    value = evaluate(node, scope)
    return value if type(value) is bool else environment.truth(value)


def _conditional(node: nodes.CondExpr, scope: TemplateScope) -> Any:
    if is_taken(node, scope):
        return evaluate(node.expr1, scope)
    if node.expr2 is not None:
        return evaluate(node.expr2, scope)
    place = f"the inline if-expression on line {node.lineno}"
    return Undefined(f"{place} evaluated to false and no else section was defined.")


@lru_cache(maxsize=1 << 12)
def _as_conditional(node: nodes.Or) -> nodes.CondExpr | None:
    """`a and 'x' or y` is an old spelling of `'x' if a else y`."""
    if not isinstance(left := node.left, nodes.And):
        return None
    parts = left.right.nodes if isinstance(left.right, nodes.Concat) else [left.right]
    is_never_false = any(isinstance(part, nodes.Const) and part.value for part in parts)
    return nodes.CondExpr(left.left, left.right, node.right, lineno=node.lineno) if is_never_false else None


def _or(node: nodes.Or, scope: TemplateScope) -> Any:
    if conditional := _as_conditional(node):
        return _conditional(conditional, scope)
    left = scope.run.environment.with_fallback(evaluate(node.left, scope), node.right)
    return left or evaluate(node.right, scope)


def _compare(node: nodes.Compare, scope: TemplateScope) -> Any:
    left, holds = evaluate(node.expr, scope), False
    for operand in node.ops:
        right = evaluate(operand.expr, scope)
        if not (holds := scope.run.environment.compare(left, operand.op, right)):
            break
        left = right
    return holds


def _binary(node: nodes.BinExpr, scope: TemplateScope) -> Any:
    left, right = evaluate(node.left, scope), evaluate(node.right, scope)
    return scope.run.environment.call_binop(scope.run.context, node.operator, left, right)


def _unary(node: nodes.UnaryExpr, scope: TemplateScope) -> Any:
    return scope.run.environment.call_unop(scope.run.context, node.operator, evaluate(node.node, scope))


def _concat(node: nodes.Concat, scope: TemplateScope) -> str:
    values = [evaluate(item, scope) for item in node.nodes]
    return markup_join(values) if scope.escapes else "".join(map(str, values))


def _item(node: nodes.Getitem, scope: TemplateScope) -> Any:
    holder, environment = evaluate(node.node, scope), scope.run.environment
    if isinstance(key := node.arg, nodes.Slice):
        bounds = [part and evaluate(part, scope) for part in (key.start, key.stop, key.step)]
        return environment.sliced(holder, *bounds)
    return environment.getitem(holder, _key(key, node.node, holder, scope))


def _key(node: nodes.Expr, holder_node: nodes.Expr, holder: Any, scope: TemplateScope) -> Any:
    tracker = scope.run.tracker
    start = len(tracker.reads)
    key = evaluate(node, scope)
    if type(holder) is dict:
        tracker.look_up(start, node, key, holder_node, holder)
    return key


def call(node: nodes.Call, scope: TemplateScope, caller: Macro | None = None) -> Any:
    """`caller` is the body of a `call` block."""
    run, callee = scope.run, node.node
    if isinstance(callee, nodes.Name) and callee.name == "config":
        return _configure(node, scope)
    tracked: list[Argument] = []
    if isinstance(callee, nodes.Getattr) and callee.attr == "get" and node.args:
        holder = evaluate(callee.node, scope)
        function = run.environment.getattr(holder, "get")
        args = [_key(node.args[0], callee.node, holder, scope)]
        args += [evaluate(item, scope) for item in node.args[1:]]
    else:
        function = evaluate(callee, scope)
        args = [_argument(item, scope, tracked) for item in node.args]
    kwargs: dict[str, Any] = {"caller": caller} if caller else {}
    for keyword in node.kwargs:
        kwargs[keyword.key] = _argument(keyword.value, scope, tracked)
    _add_unpacked(node, scope, args, kwargs)
    # Only now, since a macro that a later argument calls would take those of the earlier ones.
    run.tracker.arguments += tracked
    return run.environment.invoke(run.context, function, args, kwargs)


def _configure(node: nodes.Call, scope: TemplateScope) -> Any:
    """A call of dbt's `config`. Only the parse pass makes it: its arguments may fail when executing."""
    run = scope.run
    if run.environment.has_parse_pass and load(_EXECUTE, scope):
        return ""

    def setting(name: str, value: nodes.Expr) -> Any:
        start = len(run.tracker.reads)
        found = evaluate(value, scope)
        run.tracker.setting(start, value, name)
        return found

    def settings(item: nodes.Expr) -> Any:
        if not isinstance(item, nodes.Dict):
            return evaluate(item, scope)
        return {
            evaluate(pair.key, scope): setting(str(getattr(pair.key, "value", "")), pair.value)
            for pair in item.items
        }

    function, args = evaluate(node.node, scope), [settings(item) for item in node.args]
    kwargs = {keyword.key: setting(keyword.key, keyword.value) for keyword in node.kwargs}
    _add_unpacked(node, scope, args, kwargs)
    return run.environment.invoke(run.context, function, args, kwargs)


def _argument(node: nodes.Expr, scope: TemplateScope, tracked: list[Argument]) -> Any:
    """Its value, which is added to `tracked` if it depends on a setting."""
    if isinstance(node, nodes.Const):
        return node.value
    tracker = scope.run.tracker
    start = len(tracker.reads)
    value = evaluate(node, scope)
    if origin := tracker.origin_of(start, node):
        tracked.append((value, origin))
    return value


def _add_unpacked(
    node: nodes.Call | nodes.Filter | nodes.Test,
    scope: TemplateScope,
    args: list[Any],
    kwargs: dict[str, Any],
) -> None:
    """Adds what follows `*` to `args`, and what follows `**` to `kwargs`."""
    if node.dyn_args is not None:
        args += evaluate(node.dyn_args, scope)
    if node.dyn_kwargs is not None:
        kwargs.update(**evaluate(node.dyn_kwargs, scope), **kwargs)


def apply(node: nodes.Filter | nodes.Test, scope: TemplateScope, captured: str = "") -> Any:
    """A filter or a test. The first filter of a block takes the block's text, which is `captured`."""
    if node.node is None:
        value: Any = captured
    elif isinstance(node.node, nodes.Filter):
        value = apply(node.node, scope, captured)
    else:
        value = evaluate(node.node, scope)
    args = [evaluate(item, scope) for item in node.args]
    kwargs = {str(keyword.key): evaluate(keyword.value, scope) for keyword in node.kwargs}
    _add_unpacked(node, scope, args, kwargs)
    environment, is_test = scope.run.environment, isinstance(node, nodes.Test)
    if node.name not in (environment.tests if is_test else environment.filters):
        raise TemplateRuntimeError(f"No {'test' if is_test else 'filter'} named {node.name!r} found.")
    run = environment.call_test if is_test else environment.call_filter
    return run(node.name, value, args, kwargs, scope.run.context)


_EXPRESSIONS: dict[type[nodes.Node], Callable[[Any, TemplateScope], Any]] = {
    nodes.Const: lambda node, scope: node.value,
    nodes.Name: load,
    nodes.List: lambda node, scope: [evaluate(item, scope) for item in node.items],
    nodes.Tuple: lambda node, scope: tuple([evaluate(item, scope) for item in node.items]),
    nodes.Dict: lambda node, scope: {
        evaluate(pair.key, scope): evaluate(pair.value, scope) for pair in node.items
    },
    nodes.Getattr: lambda node, scope: scope.run.environment.getattr(evaluate(node.node, scope), node.attr),
    nodes.Getitem: _item,
    nodes.Call: call,
    nodes.Filter: apply,
    nodes.Test: apply,
    nodes.CondExpr: _conditional,
    nodes.Compare: _compare,
    nodes.Concat: _concat,
    nodes.And: lambda node, scope: evaluate(node.left, scope) and evaluate(node.right, scope),
    nodes.Or: _or,
    nodes.Not: lambda node, scope: not evaluate(node.node, scope),
    nodes.Pow: lambda node, scope: evaluate(node.left, scope) ** evaluate(node.right, scope),
    **dict.fromkeys((nodes.Neg, nodes.Pos), _unary),
    **dict.fromkeys((nodes.Add, nodes.Sub, nodes.Mul, nodes.Div, nodes.FloorDiv, nodes.Mod), _binary),
}
