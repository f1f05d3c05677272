"""Follows which of a template's values come from outside the repository, for `Branches`.

`start` is how many settings the rendering had read before it evaluated the expression.
"""

import re
from collections.abc import Callable, Mapping, Set, Sized
from functools import cached_property, lru_cache
from typing import Any

from jinja2 import nodes
from xxhash import xxh3_64_hexdigest

from callisto_dagster.readers.sandbox.branches import PLACEHOLDER, UNDECIDED, Branches, ValueOrigin
from callisto_dagster.readers.sandbox.interpreter.parsing import stored_names
from callisto_dagster.readers.sandbox.messages import Conditional, Untaken

_LOADED_NAME = re.compile(r"Name\(name='(\w+)', ctx='load'\)")
_LAYOUT = re.compile(r"(?:\s|\\[nt])+")
_OPPOSITES = {"ne": "eq", "notin": "in"}
_LONGEST_ORIGIN = 2_000


class _Site:
    """An expression of a template, and the code that depends on it."""

    def __init__(
        self, expression: nodes.Node, arms: tuple[object, object] = (None, None), is_negated: bool = False
    ) -> None:
        """`arms` are the trees that run if the expression is false, and if it is true."""
        self._expression, self._arms, self.is_negated = expression, arms, is_negated
        self.line = expression.lineno or 1
        found = [expression] if isinstance(expression, nodes.Name) else expression.find_all(nodes.Name)
        self.names = dict.fromkeys(name.name for name in found)

    def spelled(self, known: Mapping[str, ValueOrigin]) -> str:
        """A name stands for the expression that it was set to, so that naming a condition changes nothing."""
        if not known:
            return self._text
        return _LOADED_NAME.sub(lambda name: known[name[1]].text if name[1] in known else name[0], self._text)

    @cached_property
    def _text(self) -> str:
        return repr(self._expression)

    @cached_property
    def arms(self) -> list[str]:
        return ["" if arm == "" else _code(arm) for arm in self._arms]


class Tracker:
    """For one template or macro, during one rendering."""

    def __init__(self, branches: Branches, words: Set[str]) -> None:
        """`words` are the names that the template reads."""
        self._branches, self.reads, self.arguments = branches, branches.reads, branches.arguments
        self._origins = {name: ValueOrigin(name, (name,)) for name in branches.outside & words}
        self._loop_names: set[str] = set()

    def test(self, start: int, node: nodes.If | nodes.CondExpr, taken: bool) -> bool:
        """Whether to take the branch: as its condition says, unless that is forced."""
        origin = self._origin(start, node, _of_statement)
        return taken if origin is None else self._choose(_of_statement(node), origin, taken, "if")

    def passes(self, start: int, node: nodes.For, is_kept: bool) -> bool:
        """Like `test`, for the `if` by which a loop picks its items."""
        origin = self._origin(start, node, _of_loop_filter)
        return is_kept if origin is None else self._choose(_of_loop_filter(node), origin, is_kept, "if")

    def loop(self, start: int, node: nodes.For, items: Any) -> Any:
        """What to loop over."""
        origin, targets = self._origin(start, node, _of_statement), stored_names(node.target)
        # A condition on an item stays the same condition when the list is edited.
        self.bind(targets, origin and ValueOrigin("an item", origin.settings, origin.can_force))
        self._loop_names.update(targets)
        items = [] if items is None and origin and self._branches.forced else items
        if isinstance(items, str) and items.startswith(PLACEHOLDER):  # it stands for a list
            return [items]
        is_empty = origin and isinstance(items, Sized) and not items
        if origin and is_empty and self._choose(_of_statement(node), origin, False, "for"):
            return [(PLACEHOLDER,) * len(targets) if targets[1:] else PLACEHOLDER]
        return items

    def assign(self, start: int, node: nodes.Assign | nodes.AssignBlock) -> None:
        if self._origins or start < len(self.reads):
            self.bind(stored_names(node.target), self._origin(start, node, _of_statement))

    def bind(self, names: list[str], origin: ValueOrigin | None) -> None:
        for name in names:
            if origin:
                self._origins[name] = origin
            else:
                self._origins.pop(name, None)

    def origin_of(self, start: int, node: nodes.Expr) -> ValueOrigin | None:
        return self._origin(start, node, _of_expression)

    def enter(self, parameters: list[str], values: Mapping[str, object]) -> None:
        """Gives a macro's parameters the origins of the arguments that were last passed."""
        for name in parameters if self.arguments or self._origins else ():
            found = (origin for given, origin in reversed(self.arguments) if given is values[name])
            self.bind([name], next(found, None))
        self.arguments.clear()

    def setting(self, start: int, node: nodes.Expr, name: str) -> None:
        """Takes an argument of `config`."""
        if origin := self.origin_of(start, node):
            self._branches.note_conditional(name, Conditional(_digest(origin.text), origin.settings))

    def look_up(
        self, start: int, node: nodes.Expr, key: object, holder: nodes.Expr, entries: dict[Any, Any]
    ) -> None:
        """For a written dictionary that is indexed by a setting, records its other entries as untaken."""
        origin = self.origin_of(start, node)
        if origin is None or not _calls_only_var(holder):
            return
        choice, line = _digest("entry" + origin.text), _of_expression(node).line
        for name, value in entries.items():
            code = _digest(repr((name, value)))
            if name == key:
                self._branches.taken.add(code)
            else:
                self._branches.record(Untaken(choice, True, origin.settings, code, line, False, False))

    def _origin(self, start: int, node: nodes.Node, site_of: Callable[[Any], _Site]) -> ValueOrigin | None:
        if not self._origins and start >= len(self.reads):
            return None
        site, reads = site_of(node), self.reads[start:]
        known = {name: self._origins[name] for name in site.names if name in self._origins}
        if not (known or reads):
            return None
        text = " ".join(dict.fromkeys([read.text for read in reads if read.text])) or site.spelled(known)
        settings: dict[str, None] = {}
        can_force = True
        for origin in (*reads, *known.values()):
            settings |= dict.fromkeys(origin.settings)
            can_force &= origin.can_force
        return ValueOrigin(text if len(text) < _LONGEST_ORIGIN else _digest(text), tuple(settings), can_force)

    def _choose(self, site: _Site, origin: ValueOrigin, taken: bool, kind: str) -> bool:
        branches, key = self._branches, _digest(kind + origin.text)
        # A condition on a loop variable is not forced: it would hold for every item, as no real setting does.
        can_force = origin.can_force and (kind == "for" or self._loop_names.isdisjoint(site.names))
        branches.taken.add(site.arms[taken])
        if key in branches.forced and can_force:
            return branches.forced[key] != site.is_negated
        value, code = taken == site.is_negated, site.arms[not taken]
        is_undecided = UNDECIDED in origin.settings
        branches.record(Untaken(key, value, origin.settings, code, site.line, is_undecided, can_force))
        return taken


_of_expression = lru_cache(maxsize=1 << 15)(_Site)


@lru_cache(maxsize=1 << 15)
def _of_statement(node: nodes.If | nodes.CondExpr | nodes.For | nodes.Assign | nodes.AssignBlock) -> _Site:
    if isinstance(node, nodes.Assign):
        return _Site(node.node)
    if isinstance(node, nodes.AssignBlock):
        return _Site(nodes.Const(_code(node.body), lineno=node.lineno))
    if isinstance(node, nodes.For):
        return _Site(node.iter, ("", node.body))
    test, is_negated = _positive(node.test)
    if isinstance(node, nodes.If):
        return _Site(test, ([*node.elif_, *node.else_], node.body), is_negated)
    return _Site(test, (node.expr2, node.expr1), is_negated)


@lru_cache(maxsize=1 << 15)
def _of_loop_filter(node: nodes.For) -> _Site:
    assert node.test
    test, is_negated = _positive(node.test)
    return _Site(test, ([], node.body), is_negated)


def _calls_only_var(node: nodes.Expr) -> bool:
    calls = [node] if isinstance(node, nodes.Call) else node.find_all(nodes.Call)
    return all(getattr(call.node, "name", "") == "var" for call in calls)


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


def _code(arm: object) -> str:
    """A hash of a branch's code that ignores layout, followed by the names that it reads."""
    text = repr(arm)
    return " ".join([_digest(_LAYOUT.sub("", text)), *dict.fromkeys(_LOADED_NAME.findall(text))])


def _digest(text: str) -> str:
    return xxh3_64_hexdigest(text.encode(errors="replace"))
