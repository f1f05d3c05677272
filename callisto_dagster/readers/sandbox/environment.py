"""Jinja's sandbox made strict, and the error that stops a template."""

import operator
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from jinja2 import Undefined
from jinja2.exceptions import SecurityError
from jinja2.loaders import DictLoader
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from callisto_dagster.readers.sandbox.messages import USE_MANIFEST, Failure

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "eq": operator.eq, "ne": operator.ne, "gt": operator.gt, "gteq": operator.ge, "lt": operator.lt,
    "lteq": operator.le, "in": lambda a, b: a in b, "notin": lambda a, b: a not in b,
}  # fmt: skip


class StopError(Exception):
    """The template cannot be rendered here."""

    def __init__(
        self, reason: str, remedy: str = USE_MANIFEST, *, certain: bool = False, is_raised: bool = False
    ) -> None:
        super().__init__(reason)
        self.failure = Failure(reason, remedy, certain=certain, is_raised=is_raised)


class Environment(SandboxedEnvironment):
    """It adds hooks, like Jinja's `call_binop`, for calls, comparisons, slices, conditions and loops."""

    has_parse_pass = False  # dbt first renders each template with `execute` set to false

    def __init__(self, undefined: type[Undefined], includes: Mapping[str, str]) -> None:
        super().__init__(
            extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"],
            undefined=undefined,
            loader=DictLoader(includes),
            optimized=False,
        )
        self._safe_attributes: dict[tuple[type, str], bool] = {}

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """Jinja's answer depends only on the type and the name."""
        key = type(obj), attr
        if key not in self._safe_attributes:
            self._safe_attributes[key] = super().is_safe_attribute(obj, attr, value)
        return self._safe_attributes[key]

    def unsafe_undefined(self, obj: Any, attribute: str) -> NoReturn:
        # Jinja would print nothing and go on, and the template would pass as read.
        raise SecurityError(attribute)

    def invoke(self, context: Context, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return self.call(context, function, *args, **kwargs)

    def compare(self, left: Any, how: str, right: Any) -> Any:
        return COMPARISONS[how](left, right)

    def sliced(self, value: Any, *bounds: Any) -> Any:
        return value[slice(*bounds)]

    def truth(self, value: Any) -> Any:
        """Takes each value whose truth a condition tests."""
        return value

    def looped(self, value: Any) -> Any:
        """Takes what a loop goes over."""
        return value

    def with_fallback(self, value: Any, fallback: object) -> Any:
        """Takes the left side of `or`, or what a loop with an `else` goes over. `fallback` is a tree."""
        return value
