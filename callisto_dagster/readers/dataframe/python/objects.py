"""What the user's own code defines: functions, classes, their instances, and modules."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from callisto_dagster.readers.dataframe.python.code_digest import code_digest
from callisto_dagster.readers.dataframe.python.marks import place_of
from callisto_dagster.readers.dataframe.python.values import (
    MISSING,
    Arguments,
    Builtin,
    CannotFollowError,
    Keywords,
    PythonValue,
    Unknown,
    describe,
)

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.python.evaluator import Evaluator

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass
class Deferred:
    """An import that is followed only when the code first uses the name."""

    load: Callable[[], Any]


@dataclass(eq=False)
class PythonNamespace:
    file: str
    outer: "PythonNamespace | None" = None
    names: dict[str, Any] = field(default_factory=dict)
    followed: dict[str, Deferred] = field(default_factory=dict)  # the imports among those, once begun
    # Where the names that it declares `global` or `nonlocal` are stored.
    shared: "dict[str, PythonNamespace]" = field(default_factory=dict)
    starred: list[PythonValue] = field(default_factory=list)  # the modules of `from m import *`
    is_class: bool = False
    function: "PythonFunction | None" = None
    yielded: list[Any] = field(default_factory=list)

    @property
    def top(self) -> "PythonNamespace":
        return self.outer.top if self.outer else self

    def own(self, name: str) -> Any:
        found = self.names.get(name, MISSING)
        if isinstance(found, Deferred):
            self.followed[name] = self.names.pop(name)  # or an import cycle would never end
            found = self.names[name] = found.load()
        return found

    def find(self, name: str) -> Any:
        if name in self.names and (found := self.own(name)) is not MISSING:
            return found
        if self.outer:
            return self.outer.find(name)
        if not self.starred:
            return MISSING
        # The repository's own modules come first, since we know all of their names.
        modules = reversed(sorted(self.starred, key=lambda module: isinstance(module, PythonModule)))  # noqa: C413
        exported = (module.py.exported(module, name) for module in modules)
        return next((found for found in exported if found is not MISSING), MISSING)

    def store(self, name: str, value: Any) -> None:
        self.shared.get(name, self).names[name] = value


class PythonFunction(PythonValue):
    is_code = True

    def __init__(
        self, py: "Evaluator", node: FunctionNode, namespace: PythonNamespace, defaults: dict[str, Any]
    ) -> None:
        super().__init__(py)
        self.node, self.namespace, self.defaults = node, namespace, defaults
        self.name: str = getattr(node, "name", "lambda")
        self.place = place_of(namespace.file, node.lineno)
        self.kind: Literal["plain", "static", "class", "property"] = "plain"
        self.owner: Class | None = None

    @property
    def parameters(self) -> list[ast.arg]:
        args = self.node.args
        return [*args.posonlyargs, *args.args, *args.kwonlyargs]

    def describe(self, inner: Callable[[Any], str]) -> str:
        """The hash of its code, with the values of all that the code reads from outside."""
        self.py.trace.covered.add(self.place)
        code = code_digest(self.node)
        self.py.spend(10 + 3 * len(code.free_names))
        parts = [inner(list(self.defaults.values()))]
        for name in code.free_names:
            value = self.py.lookup(name, self.namespace)
            used = code.free_attributes.get(name, ())
            is_module = isinstance(value, PythonModule) and used
            parts.append(inner([value.get_attribute(member) for member in used] if is_module else value))
        parts += [inner(self.py.imported_by(node, self.namespace.file)) for node in code.imports]
        return f"function({code.hash}, {', '.join(parts)})"

    def other_attribute(self, name: str) -> Any:
        return self.name if name == "__name__" else super().other_attribute(name)

    def call(self, args: Arguments, keywords: Keywords) -> Any:
        return self.py.run_function(self, args, keywords)


class Partial(PythonValue):
    """A function with some arguments given: a bound method, or `functools.partial`."""

    def __init__(self, py: "Evaluator", function: Any, args: Arguments, keywords: Keywords) -> None:
        super().__init__(py)
        self.function, self.args, self.keywords = function, args, keywords

    def call(self, args: Arguments, keywords: Keywords) -> Any:
        return self.py.call(self.function, [*self.args, *args], {**self.keywords, **keywords})


class Class(PythonValue):
    is_code = True

    def __init__(self, py: "Evaluator", name: str, bases: list[Any], members: dict[str, Any]) -> None:
        super().__init__(py)
        self.name, self.members = name, members
        own = [base for base in bases if isinstance(base, Class)]
        # Keeping each class's last place gives Python's order for all but contrived hierarchies.
        inherited = [ancestor for base in own for ancestor in base.order]
        self.order: list[Class] = [self, *reversed(dict.fromkeys(reversed(inherited)))]
        self.foreign: list[Any] = [base for base in bases if not isinstance(base, Class)]
        self.foreign += [other for base in own for other in base.foreign]
        self.fields: list[str] = list(dict.fromkeys(name for base in own for name in base.fields))
        self.is_record: bool = any(base.is_record for base in own)  # such as a dataclass
        self.is_settings: bool = any(base.is_settings for base in own)  # its fields come from outside
        self.is_pydantic: bool = any(base.is_pydantic for base in own)
        # By field, the class that pydantic makes of a dict which is given for it.
        self.models: dict[str, Class] = {name: one for base in own for name, one in base.models.items()}

    def describe(self, inner: Callable[[Any], str]) -> str:
        return f"class({inner([self.foreign, self.fields, [one.members for one in self.order]])})"

    def member(self, name: str, instance: Any, after: "Class | None" = None) -> Any:
        order = self.order[self.order.index(after) + 1 :] if after in self.order else self.order
        found = next((one.members[name] for one in order if name in one.members), MISSING)
        if not isinstance(found, PythonFunction) or found.kind == "static":
            return found
        if found.kind == "class":
            return Partial(self.py, found, [self], {})
        if instance is None:
            return found
        return (
            found.call([instance], {})
            if found.kind == "property"
            else Partial(self.py, found, [instance], {})
        )

    def other_attribute(self, name: str) -> Any:
        found = self.name if name == "__name__" else self.member(name, None)
        if found is MISSING and self.is_pydantic and name in ("model_validate", "parse_obj"):
            return Builtin(self.py, f"{describe(self)}.{name}", lambda given: self.call((), {**given}))
        return super().other_attribute(name) if found is MISSING else found

    def set_attribute(self, name: str, value: Any) -> None:
        self.members[name] = value

    def items(self) -> list[Any] | None:
        members = [one for one in self.members.values() if isinstance(one, Instance) and one.of is self]
        return [*members] or None

    def get_item(self, key: Any) -> Any:
        return self.members[key] if self.items() else self

    def call(self, args: Arguments, keywords: Keywords) -> Any:
        if members := self.items():  # an Enum
            return {member.attributes["value"]: member for member in members}[args[0]]
        instance = Instance(self.py, self)
        if (initialise := self.member("__init__", instance)) is not MISSING:
            self.py.call(initialise, args, keywords)
        elif self.is_record:
            instance.fill(args, keywords)
        elif self.foreign:
            self.py.call_unknown(describe(self.foreign), self.name, args, keywords)
        return instance


class Instance(PythonValue):
    is_code = True

    def __init__(self, py: "Evaluator", of: Class) -> None:
        super().__init__(py)
        self.of = of
        self.attributes: dict[str, Any] = {}
        self.stands_for_value = False  # a member of an Enum that is also a string

    def fill(self, args: Arguments, keywords: Keywords) -> None:
        given = {**dict(zip(self.of.fields, args, strict=False)), **keywords}
        for name in self.of.fields:
            default = self.of.member(name, None)
            default = default.load() if isinstance(default, Deferred) else default
            if name not in given and "**" in keywords:  # keywords that are not known may hold any field
                default = keywords["**"].get_item(name if default is MISSING else [name, default])
            elif name not in given and (self.of.is_settings or default is MISSING):
                default = self.py.setting("settings", name, default)
            value = given.get(name, default)
            if name in self.of.models and isinstance(value, dict):
                value = self.of.models[name].call((), value)
            self.attributes[name] = value
        if (finish := self.of.member("__post_init__", self)) is not MISSING:
            self.py.call(finish)

    def describe(self, inner: Callable[[Any], str]) -> str:
        return f"{inner(self.of)}({inner(self.attributes)})"

    def other_attribute(self, name: str) -> Any:
        found = self.attributes[name] if name in self.attributes else self.of.member(name, self)
        if found is not MISSING:
            return found
        if name in ("__class__", "__dict__"):
            return self.of if name == "__class__" else self.attributes
        return self.py.named_unknown(name, f"self.{name}")

    def set_attribute(self, name: str, value: Any) -> None:
        self.attributes[name] = value

    def _special(self, name: str, *args: Any, **keywords: Any) -> Any:
        if (method := self.of.member(name, self)) is MISSING:
            raise CannotFollowError
        return self.py.call(method, args, keywords)

    def call(self, args: Arguments, keywords: Keywords) -> Any:
        return self._special("__call__", *args, **keywords)

    def get_item(self, key: Any) -> Any:
        return self._special("__getitem__", key)

    def binary(self, symbol: str, other: Any, reflected: bool) -> Any:
        if symbol in ("==", "!=") and isinstance(other, Instance) and self.of.items():
            return (self is other) == (symbol == "==")
        return NotImplemented

    def items(self) -> list[Any] | None:
        return [self.attributes[name] for name in self.of.fields] if self.of.is_record else None

    def truth(self) -> bool | None:
        return (
            True if all(self.of.member(name, None) is MISSING for name in ("__bool__", "__len__")) else None
        )

    def entered(self) -> Any:
        return self if self.of.member("__enter__", None) is MISSING else self._special("__enter__")


class Super(PythonValue):
    def __init__(self, instance: Instance, after: Class) -> None:
        super().__init__(instance.py)
        self._instance, self._after = instance, after

    def other_attribute(self, name: str) -> Any:
        found = self._instance.of.member(name, self._instance, self._after)
        if found is not MISSING:
            return found
        return Unknown(self.py, f"super.{name}", label=name, is_inert=not self._instance.of.foreign)


class PythonModule(PythonValue):
    """A file of the repository, or a folder of them with no `__init__.py`."""

    def __init__(self, py: "Evaluator", dotted: str, namespace: PythonNamespace) -> None:
        super().__init__(py)
        self.dotted, self.namespace = dotted, namespace
        self.has_run = False  # so that all of its names are known

    def describe(self, inner: Callable[[Any], str]) -> str:
        return inner({name: self.namespace.own(name) for name in sorted(self.namespace.names)})

    def other_attribute(self, name: str) -> Any:
        found = self.namespace.find(name)
        return self.py.submodule(self, name) if found is MISSING else found

    def set_attribute(self, name: str, value: Any) -> None:
        self.namespace.store(name, value)
