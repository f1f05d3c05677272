"""Finds the branches of a template that other variables, targets or days would take, and forces them.

Each condition, loop, assignment and argument is wrapped in a filter as the template is compiled. The
filters track which values come from outside the repository. A condition on constants needs no second look.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from typing import Any, cast

from jinja2 import nodes, pass_context
from jinja2.visitor import NodeTransformer
from xxhash import xxh3_64_hexdigest

from callisto_dagster.readers.sandbox.messages import Conditional, RenderResult, Untaken

# What a variable with no value, or an empty list, holds in a branch that is forced.
PLACEHOLDER = "unknown_value"
# What a condition reads when it asks about a parameter that only the scheduler knows.
UNDECIDED = "an unknown parameter"

_NAME = re.compile(r"Name\(name='(\w+)', ctx='load'\)")
_TEXT = re.compile(r"(?:\s|\\[nt])+")
_OPPOSITES = {"ne": "eq", "notin": "in"}


@dataclass(frozen=True)
class _Site:
    """An expression of a template, and the code that depends on it."""

    template: int
    text: str
    names: tuple[str, ...]  # that it reads
    line: int
    is_negated: bool = False
    arms: tuple[str, str] = ("", "")  # the code that runs if it is false, and if it is true
    targets: tuple[str, ...] = ()  # the names that take its value


@dataclass(frozen=True)
class _Origin:
    """The expression by which a value depends on settings outside the repository, and those settings."""

    text: str
    settings: tuple[str, ...]
    can_force: bool = True


_SITES: list[_Site] = []
_TEMPLATES = count()


class Branches:
    """Records the settings that one rendering reads and the branches that it skips, and forces others."""

    def __init__(self, forced: Mapping[str, bool], reply: RenderResult, outside: Iterable[str] = ()) -> None:
        """`outside` has the global names whose values come from outside the repository."""
        self.forced = forced
        self._reply = reply
        self._outside = {name: _Origin(name, (name,)) for name in outside}
        self._reads: list[_Origin] = []  # the text is empty unless `decide` gave one
        self._origins: dict[tuple[int, str], _Origin | None] = {}
        self._arguments: list[tuple[object, _Origin]] = []
        self._loop_names: set[tuple[int, str]] = set()
        self._taken: set[str] = set()  # the arms that ran
        self._seen: set[tuple[str, bool]] = set()
        self._index: _Origin | None = None  # of the key that was last looked up

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)
            untaken = self._reply.untaken
            self._reply.untaken = [one for one in untaken if one.can_force or one.code not in self._taken]
            self._reply.settings = list(dict.fromkeys(read.settings[0] for read in self._reads))

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        """Settings read inside this block do not count as dependencies of the enclosing expression."""
        start = len(self._reads)
        try:
            yield
        finally:
            del self._reads[start:]

    def read(self, setting: str) -> None:
        self._reads.append(_Origin("", (setting,)))

    def decide(self, setting: str, question: str, *, can_force: bool = True) -> None:
        """Like `read`, for a condition that is known by its question, however the template spells that."""
        self._reads.append(_Origin(question, (setting,), can_force))

    def offer(self, key: str, setting: str, code: str) -> None:
        """Records a choice that no `if` makes, such as that of a macro for another adapter."""
        self._record(Untaken(key, True, (setting,), code))

    def is_forced(self, setting: str, code: str) -> bool:
        """Whether to make the unusual choice that only this setting decides."""
        self.offer(setting, setting, code)
        return setting in self.forced

    def _record(self, branch: Untaken) -> None:
        if (branch.key + branch.code, branch.value) not in self._seen:
            self._seen.add((branch.key + branch.code, branch.value))
            self._reply.untaken.append(branch)

    def _origin(self, site: _Site, start: int) -> _Origin | None:
        known = {
            name: origin
            for name in site.names
            if (origin := self._origins.get((site.template, name), self._outside.get(name)))
        }
        if not known and start >= len(self._reads):
            return None
        # A name stands for the expression that it was set to, so that naming a condition changes nothing.
        text = _NAME.sub(lambda found: known[found[1]].text if found[1] in known else found[0], site.text)
        text = " ".join(dict.fromkeys(read.text for read in self._reads[start:] if read.text)) or text
        origins = (*self._reads[start:], *known.values())
        settings = tuple(dict.fromkeys(name for origin in origins for name in origin.settings))
        can_force = all(origin.can_force for origin in origins)
        return _Origin(text if len(text) < 2_000 else _digest(text), settings, can_force)

    def _choose(self, site: _Site, origin: _Origin, taken: bool, kind: str) -> bool:
        key = _digest(kind + origin.text)
        # A condition on a loop variable is not forced: it would hold for every item, as no real setting does.
        can_force = kind == "for" or not any((site.template, name) in self._loop_names for name in site.names)
        can_force &= origin.can_force
        self._taken.add(site.arms[taken])
        if key in self.forced and can_force:
            return self.forced[key] != site.is_negated
        other = not taken
        self._record(
            Untaken(
                key,
                other != site.is_negated,
                origin.settings,
                site.arms[other],
                site.line,
                UNDECIDED in origin.settings,
                can_force,
            )
        )
        return taken

    def test(self, start: int, site: _Site, value: Any) -> Any:
        taken = bool(value)
        origin = self._origin(site, start)
        return taken if origin is None else self._choose(site, origin, taken, "if")

    def loop(self, start: int, site: _Site, value: Any) -> Any:
        origin = self._origin(site, start)
        self._bind(site, origin)
        self._loop_names.update((site.template, name) for name in site.targets)
        value = [] if value is None and origin and self.forced else value
        if isinstance(value, str) and value.startswith(PLACEHOLDER):  # it stands for a list
            return [value]
        if origin and isinstance(value, Sized) and not value and self._choose(site, origin, False, "for"):
            return [(PLACEHOLDER,) * len(site.targets) if site.targets[1:] else PLACEHOLDER]
        return value

    def assign(self, start: int, site: _Site, value: Any) -> Any:
        self._bind(site, self._origin(site, start))
        return value

    def argument(self, start: int, site: _Site, value: Any) -> Any:
        if origin := self._origin(site, start):
            self._arguments.append((value, origin))
        return value

    def index(self, start: int, site: _Site, value: Any) -> Any:
        self._index = self._origin(site, start)
        return value

    def look_up(self, _: int, site: _Site, values: list[Any]) -> Any:
        """For a dictionary indexed by a setting, records its other entries as untaken branches."""
        entries, key = values
        if self._index and type(entries) is dict:
            for name, value in entries.items():
                code = _digest(repr((name, value)))
                if name == key:
                    self._taken.add(code)
                else:
                    choice = _digest("entry" + self._index.text)
                    self._record(Untaken(choice, True, self._index.settings, code, site.line, False, False))
        return key

    def enter(self, _: int, site: _Site, values: list[Any]) -> None:
        """Gives a macro's parameters the origins of the arguments that were last evaluated."""
        for name, value in zip(site.targets, values, strict=True):
            found = (origin for given, origin in reversed(self._arguments) if given is value)
            self._origins[site.template, name] = next(found, None)
        self._arguments.clear()

    def config(self, start: int, site: _Site, value: Any) -> Any:
        if origin := self._origin(site, start):
            self._reply.conditional[site.targets[0]] = Conditional(_digest(origin.text), origin.settings)
        return value

    def _bind(self, site: _Site, origin: _Origin | None) -> None:
        for name in site.targets:
            self._origins[site.template, name] = origin


_CURRENT: ContextVar[Branches] = ContextVar("branches")


def note_undecided() -> None:
    _CURRENT.get().read(UNDECIDED)


def _filter(method: Any) -> Any:
    # Taking the context keeps Jinja from running the filter while it compiles.
    return pass_context(lambda _, start, site, value: method(_CURRENT.get(), start, _SITES[site], value))


# No template can spell a filter whose name holds a space.
FILTERS = {
    "branch start": pass_context(lambda *_: len(_CURRENT.get()._reads)),
    **{
        f"branch {name}": _filter(getattr(Branches, name))
        for name in ("test", "loop", "assign", "argument", "index", "look_up", "enter", "config")
    },
}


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
        names = tuple(dict.fromkeys(_NAME.findall(text)))
        _SITES.append(_Site(self._template, text, names, expression.lineno or 1, **details))
        return len(_SITES) - 1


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
    return " ".join([_digest(_TEXT.sub("", text)), *dict.fromkeys(_NAME.findall(text))])


def _digest(text: str) -> str:
    return xxh3_64_hexdigest(text.encode(errors="replace"))
