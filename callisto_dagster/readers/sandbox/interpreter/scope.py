"""The variables that a piece of a template sees, and the place to which it writes."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

from jinja2 import Template, nodes
from jinja2.idtracking import VAR_LOAD_UNDEFINED
from jinja2.runtime import Context, TemplateReference
from jinja2.utils import missing

from callisto_dagster.readers.sandbox.environment import Environment
from callisto_dagster.readers.sandbox.interpreter.output import Buffer, Position
from callisto_dagster.readers.sandbox.interpreter.parsing import ParsedTemplate
from callisto_dagster.readers.sandbox.tracking import Tracker


@dataclass(slots=True)
class TemplateRun:
    """One template or macro, during one rendering."""

    template: ParsedTemplate
    environment: Environment
    context: Context
    tracker: Tracker
    extended: Template | None = None


@dataclass(slots=True)
class TemplateScope:
    """A template, or the body of a loop, a macro or another block. An `if` has no scope of its own."""

    run: TemplateRun
    body: list[nodes.Node]
    variables: dict[str, Any]
    output: Buffer
    position: Position
    outer: "TemplateScope | None" = None
    escapes: bool = False  # inside `autoescape`

    def inner(self, body: list[nodes.Node], output: Buffer | None = None) -> "TemplateScope":
        variables = self.variables.copy()
        return TemplateScope(
            self.run, body, variables, output or self.output, self.position, self, self.escapes
        )

    def resolve(self, name: str) -> Any:
        """The value of a name that is no variable yet, or `missing`."""
        context = self.run.context
        value = TemplateReference(context) if name == "self" else context.resolve_or_missing(name)
        if value is not missing and name in self.run.template.assigned and self._is_set_later(name):
            return missing
        self.variables[name] = value
        return value

    def assign(self, target: nodes.Node, value: Any) -> None:
        if isinstance(target, nodes.Name):
            self.variables[target.name] = value
        elif isinstance(target, nodes.NSRef):
            self.variables[target.name][target.attr] = value
        else:
            assert isinstance(target, nodes.Tuple)
            for inner, item in zip(target.items, _unpacked(value, len(target.items)), strict=True):
                self.assign(inner, item)

    def _is_set_later(self, name: str) -> bool | None:
        """Jinja hides a global name from the blocks of a scope that sets the name before it reads it.

        The outermost scope that uses the name decides. None if none does.
        """
        if self.outer and (is_hidden := self.outer._is_set_later(name)) is not None:
            return is_hidden
        symbols = self.run.template.symbols(self.body)
        return symbols.loads[symbols.refs[name]][0] == VAR_LOAD_UNDEFINED if name in symbols.refs else None


def _unpacked(value: Any, count: int) -> list[Any]:
    """Fails in the words of Python's own unpacking."""
    try:
        iterator = iter(value)
    except TypeError:
        raise TypeError(f"cannot unpack non-iterable {type(value).__name__} object") from None
    items = list(islice(iterator, count + 1))
    if len(items) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(items) < count:
        raise ValueError(f"not enough values to unpack (expected {count}, got {len(items)})")
    return items
