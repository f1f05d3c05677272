"""Wraps a template's conditions, loops, assignments and arguments in the filters of `branches`."""

import re
from dataclasses import dataclass
from itertools import count
from typing import Any, cast

from jinja2 import nodes
from jinja2.visitor import NodeTransformer
from xxhash import xxh3_64_hexdigest

LOADED_NAME = re.compile(r"Name\(name='(\w+)', ctx='load'\)")
_TEXT = re.compile(r"(?:\s|\\[nt])+")
_OPPOSITES = {"ne": "eq", "notin": "in"}


@dataclass(frozen=True)
class Site:
    """An expression of a template, and the code that depends on it."""

    template: int
    text: str
    names: tuple[str, ...]  # that it reads
    line: int
    is_negated: bool = False
    arms: tuple[str, str] = ("", "")  # the code that runs if it is false, and if it is true
    targets: tuple[str, ...] = ()  # the names that take its value


SITES: list[Site] = []
_TEMPLATES = count()


class Tracking(NodeTransformer):
    """Wraps a template's expressions in the filters."""

    def __init__(self) -> None:
        self._template = next(_TEMPLATES)

    def visit_If(self, node: nodes.If) -> nodes.Node:
        return self._condition(node, [*node.elif_, *node.else_], node.body)

    def visit_CondExpr(self, node: nodes.CondExpr) -> nodes.Node:
        return self._condition(node, node.expr2, node.expr1)

    def visit_For(self, node: nodes.For) -> nodes.Node:
        site = self._site(node.iter, arms=("", _code(node.body)), targets=_stored(node.target))
        self.generic_visit(node)
        node.iter = _wrapped("loop", site, node.iter)
        return node

    def visit_Assign(self, node: nodes.Assign) -> nodes.Node:
        site = self._site(node.node, targets=_stored(node.target))
        self.generic_visit(node)
        node.node = _wrapped("assign", site, node.node)
        return node

    def visit_AssignBlock(self, node: nodes.AssignBlock) -> list[nodes.Node]:
        """A block has no expression to wrap, so the start of its reads is kept in a variable."""
        site = self._site(nodes.Const(_code(node.body), lineno=node.lineno), targets=_stored(node.target))
        self.generic_visit(node)
        assign, name = _wrapped("assign", site, nodes.Const(None, lineno=node.lineno)), f"_block_{site}"
        before = nodes.Assign(nodes.Name(name, "store"), assign.node).set_lineno(node.lineno)
        assign.node = nodes.Name(name, "load")
        return [before, node, nodes.ExprStmt(assign).set_lineno(node.lineno)]

    def visit_Macro(self, node: nodes.Macro) -> nodes.Node:
        self.generic_visit(node)
        if names := tuple(argument.name for argument in node.args):
            site = self._site(nodes.Const(None, lineno=node.lineno), targets=names)
            values = nodes.List([nodes.Name(name, "load") for name in names], lineno=node.lineno)
            node.body.insert(0, nodes.ExprStmt(_wrapped("enter", site, values)).set_lineno(node.lineno))
        return node

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        node.arg = self._key(node.node, node.arg)
        node.node = self.visit(node.node)
        return node

    def _key(self, entries: nodes.Expr, key: nodes.Expr) -> nodes.Expr:
        """Wraps a dictionary's key. That evaluates the dictionary twice, so it may call nothing but `var`."""
        calls = [entries] if isinstance(entries, nodes.Call) else entries.find_all(nodes.Call)
        is_pure = all(getattr(call.node, "name", "") == "var" for call in calls)
        if isinstance(key, nodes.Const | nodes.Slice) or not is_pure:
            return cast(nodes.Expr, self.visit(key))
        site = self._site(key)
        pair = nodes.List([entries, _wrapped("index", site, self.visit(key))], lineno=key.lineno)
        return _wrapped("look_up", site, pair)

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        if isinstance(node.node, nodes.Getattr) and node.node.attr == "get" and node.args:
            node.args[0] = self._key(node.node.node, node.args[0])
            node.node = self.visit(node.node)
            node.args[1:] = map(self.visit, node.args[1:])
            return node
        is_config = isinstance(node.node, nodes.Name) and node.node.name == "config"
        node.node = self.visit(node.node)
        if is_config and node.args and isinstance(node.args[0], nodes.Dict):
            for pair in node.args[0].items:
                pair.value = self._argument("config", str(getattr(pair.key, "value", "")), pair.value)
            return node
        node.args = [self._argument("argument", "", value) for value in node.args]
        for keyword in node.kwargs:
            keyword.value = self._argument("config" if is_config else "argument", keyword.key, keyword.value)
        return node

    def _argument(self, kind: str, name: str, value: nodes.Expr) -> nodes.Expr:
        if isinstance(value, nodes.Const) or (
            value.find(nodes.Name) is None and not isinstance(value, nodes.Name)
        ):
            return value
        return _wrapped(kind, self._site(value, targets=(name,)), self.visit(value))

    def _condition(self, node: nodes.If | nodes.CondExpr, otherwise: object, then: object) -> nodes.Node:
        test, is_negated = _positive(node.test)
        site = self._site(test, is_negated=is_negated, arms=(_code(otherwise), _code(then)))
        self.generic_visit(node)
        node.test = _wrapped("test", site, node.test)
        return node

    def _site(self, expression: nodes.Node, **details: Any) -> int:
        text = repr(expression)
        names = tuple(dict.fromkeys(LOADED_NAME.findall(text)))
        SITES.append(Site(self._template, text, names, expression.lineno or 1, **details))
        return len(SITES) - 1


def _wrapped(kind: str, site: int, value: nodes.Node) -> nodes.Filter:
    start = nodes.Filter(nodes.Const(None), "branch start", [], [], None, None)
    wrapped = nodes.Filter(start, f"branch {kind}", [nodes.Const(site), value], [], None, None)
    for node in (wrapped, start, *wrapped.args[:1]):
        node.lineno = value.lineno
    return wrapped


def _positive(test: nodes.Node) -> tuple[nodes.Node, bool]:
    """The condition in one spelling, and whether that is its opposite: `a != b` and `not b == a` agree."""
    if isinstance(test, nodes.Not):
        inner, is_negated = _positive(test.node)
        return inner, not is_negated
    if not (isinstance(test, nodes.Compare) and len(test.ops) == 1):
        return test, False
    (operand,) = test.ops
    operator, sides = _OPPOSITES.get(operand.op, operand.op), [test.expr, operand.expr]
    left, right = sorted(sides, key=lambda side: isinstance(side, nodes.Const)) if operator == "eq" else sides
    return nodes.Compare(left, [nodes.Operand(operator, right)], lineno=test.lineno), operand.op != operator


def _stored(target: nodes.Node) -> tuple[str, ...]:
    found = [target] if isinstance(target, nodes.Name | nodes.NSRef) else target.find_all(nodes.Name)
    return tuple(node.name for node in found)


def _code(arm: object) -> str:
    """A hash of a branch's code that ignores layout, followed by the names that it reads."""
    text = repr(arm)
    return " ".join([text_digest(_TEXT.sub("", text)), *dict.fromkeys(LOADED_NAME.findall(text))])


def text_digest(text: str) -> str:
    return xxh3_64_hexdigest(text.encode(errors="replace"))
