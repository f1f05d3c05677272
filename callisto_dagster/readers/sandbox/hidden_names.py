"""Proves that a macro treats all names alike. It may only write, join, trim and recase a name, or pass it on.

Every other way for a template to learn something of a value goes through one of these hooks.
"""

from typing import Any

from jinja2.runtime import Context, Macro

from callisto_dagster.readers.sandbox import dbt_macros
from callisto_dagster.readers.sandbox.dbt_helpers import HELPERS
from callisto_dagster.readers.sandbox.environment import StopError
from callisto_dagster.readers.sandbox.messages import HIDDEN_NAME

# These tell a template nothing about the letters of a name.
_ALLOWED_FILTERS = ("trim", "lower", "upper", "string", "as_text")
_ALLOWED_METHODS = ("strip", "lower", "upper")
_ALLOWED_TESTS = ("none", "defined", "undefined", "string", "mapping")


def _refuse_names(*values: object) -> None:
    if HIDDEN_NAME in repr(values):
        raise StopError("it looks into a name")


class NameHidingEnvironment(dbt_macros.DbtEnvironment):
    def invoke(self, context: Context, obj: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        owner, name = getattr(obj, "__self__", None), getattr(obj, "__name__", "")
        module = getattr(obj, "__module__", "")
        is_macro = isinstance(obj, Macro) or (owner is None and module == dbt_macros.__name__)
        if isinstance(owner, dict) and name == "get":
            _refuse_names(list(owner), args[:1])
        elif isinstance(owner, str) and name in _ALLOWED_METHODS:
            _refuse_names(owner if args else None, args)
        elif not (is_macro or obj in (HELPERS["return"], HELPERS["log"])):
            _refuse_names(owner, args, kwargs)
        return super().invoke(context, obj, args, kwargs)

    def call_filter(self, name: str, value: Any, args: Any = (), kwargs: Any = None, *more: Any) -> Any:
        if name not in ("default", "d") and (args or kwargs or name not in _ALLOWED_FILTERS):
            _refuse_names(value, args, kwargs)
        return super().call_filter(name, value, args, kwargs, *more)

    def call_test(self, name: str, value: Any, args: Any = (), kwargs: Any = None, *more: Any) -> Any:
        if name not in _ALLOWED_TESTS:
            _refuse_names(value, args, kwargs)
        return super().call_test(name, value, args, kwargs, *more)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator != "+":
            _refuse_names(left, right)
        return super().call_binop(context, operator, left, right)

    def getattr(self, obj: Any, attribute: str) -> Any:
        if attribute.startswith("format") or isinstance(obj, dict):
            _refuse_names(list(obj) if isinstance(obj, dict) else obj)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        _refuse_names(list(obj) if isinstance(obj, dict) else obj, argument)
        return super().getitem(obj, argument)

    def compare(self, left: Any, how: str, right: Any) -> Any:
        # A name is not missing or empty, and a node has its fields whatever their values.
        if not (how in ("eq", "ne") and right in (None, "")):
            _refuse_names(left, list(right) if isinstance(right, dict) and how in ("in", "notin") else right)
        return super().compare(left, how, right)

    def sliced(self, value: Any, *bounds: Any) -> Any:
        _refuse_names(value)
        return super().sliced(value, *bounds)

    def looped(self, value: Any) -> Any:
        _refuse_names(value)
        return super().looped(value)


NAME_HIDING_ENVIRONMENT = NameHidingEnvironment()
