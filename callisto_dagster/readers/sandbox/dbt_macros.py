"""Finds and calls macros in dbt's order: the calling package, the root project, then dbt's own."""

import json
from collections.abc import Callable
from copy import copy
from functools import lru_cache
from typing import Any

from jinja2 import Undefined
from jinja2.runtime import Context
from jinja2.sandbox import modifies_known_mutable
from jinja2.utils import missing

from callisto_dagster.model.cache import cache_key
from callisto_dagster.readers.dbt.templates.blocks import ADAPTERS, builtin_macros
from callisto_dagster.readers.sandbox.branches import Branches
from callisto_dagster.readers.sandbox.environment import StopError
from callisto_dagster.readers.sandbox.interpreter.parsing import ParsedTemplate, parse
from callisto_dagster.readers.sandbox.messages import DbtJob, GraphSearch, Project
from callisto_dagster.readers.sandbox.shared_graph import GRAPH
from callisto_dagster.readers.sandbox.templates import TemplateInterpreter
from callisto_dagster.readers.sandbox.warehouse.environment import FetchingEnvironment
from callisto_dagster.readers.sandbox.warehouse.operations import placeholder_in

Macro = Callable[..., Any]

_PARENT_ADAPTERS = {"redshift": "postgres", "databricks": "spark"}
# dbt_utils held the cross-database macros before dbt did, and older projects still call them there.
_BUILTIN_HOMES = {"dbt": ("dbt",), "dbt_utils": ("dbt_utils", "dbt")}
# The only global names that a `GraphSearch` may use.
OF_GRAPH_SEARCHES = ("graph", "execute", "return")
_OF_ANY_DICT = frozenset(dir(dict))
_FILTERS: dict[str, Callable[..., Any]] = {
    "as_text": str,
    "as_bool": lambda value: {"true": True, "false": False}.get(str(value).lower(), value),
    "as_number": lambda value: value,
    "as_native": lambda value: value,
    "is_list": lambda value: isinstance(value, list),
    "tojson": lambda value, **options: json.dumps(value, default=str, **options),
}
# How Jinja starts its complaint about the arguments of a macro.
_MISCALLED = "macro 'dbt_macro'"


class Returned(BaseException):
    """Carries the value of `return()` out of a macro."""


class Unknown(Undefined):
    """An undefined name, which may be a package or a macro whose source we lack."""

    __slots__ = ()

    def __str__(self) -> str:
        if "." in (name := _free_name(self) or ""):
            raise StopError(f"it uses `{name}`, which is not defined")
        return ""


def _free_name(value: object) -> str | None:
    return value._undefined_name if isinstance(value, Unknown) and value._undefined_obj is missing else None


class DbtEnvironment(FetchingEnvironment):
    has_parse_pass = True

    def __init__(self) -> None:
        super().__init__(Unknown, {})
        self.filters |= _FILTERS
        self.intercept()

    def getattr(self, obj: Any, attribute: str) -> Any:
        if type(obj) is dict and attribute in obj and attribute not in _OF_ANY_DICT:
            return obj[attribute]
        name = _free_name(obj)
        if name and "." not in name and not attribute.startswith("__"):
            return Unknown(name=f"{name}.{attribute}")
        return super().getattr(obj, attribute)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        # A method of the class takes what it edits as an argument, as in `dict.update(node, ...)`.
        if (obj is dict and attr != "fromkeys") or (GRAPH.holds(obj) and modifies_known_mutable(obj, attr)):
            GRAPH.is_edited = True
        return super().is_safe_attribute(obj, attr, value)

    def invoke(self, context: Context, obj: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if name := _free_name(obj):
            return super().invoke(context, context["call unknown"], [name, *args], kwargs)
        return super().invoke(context, obj, args, kwargs)


ENVIRONMENT = DbtEnvironment()


@lru_cache(maxsize=4096)
def parsed(text: str) -> ParsedTemplate:
    return parse(ENVIRONMENT, text)


class Macros:
    def __init__(
        self, project: Project, job: DbtJob, interpreter: TemplateInterpreter, branches: Branches
    ) -> None:
        self._project = project
        self._branches = branches
        forced = (name for name in (*ADAPTERS, "default") if f"adapter {name}" in branches.forced)
        self.adapter = next(forced, str(project.target["type"]))
        self._package, self._is_parsing = job.package, job.parsing
        self._interpreter = interpreter
        self._bound: dict[str, Macro] = {}
        self.caller = job.package  # the package of the macro that is running
        self.looked_up: dict[str, None] = {}
        self.other_uses = 0  # how often a template used a global name that `OF_GRAPH_SEARCHES` lacks
        self.searches: dict[GraphSearch, str] = {}  # each with a hash of what it found
        self.graph_uses = 0  # how often a template used `graph` outside those searches

    def is_package(self, name: str) -> bool:
        return name in self._project.macros or name in _BUILTIN_HOMES

    def own(self, name: str) -> Macro | None:
        """A macro of the project, by its bare name."""
        self.looked_up[str(name)] = None
        for package in (self._package, self._project.name, self.caller):
            if macro := self._defined(package, name):
                # An overridden `ref` may read `target`, which must not make its callers depend on that.
                return self._branches.unrecorded(macro) if name in ("ref", "source") else macro
        return None

    def of_package(self, package: str, name: str) -> Macro | None:
        self.looked_up[str(name)] = None
        # Our dbt_utils macros take precedence over a real copy, since they cope with unknown columns.
        if self._builtin(package, name):
            return self.dispatch(name, package)
        return self._defined(package, name)

    def dispatch(self, name: str, namespace: str | None) -> Macro | None:
        self.looked_up[str(name)] = None
        prefixes = [self.adapter, _PARENT_ADAPTERS.get(self.adapter), "default"]
        names = [f"{prefix}__{name}" for prefix in prefixes if prefix]
        for package in self._search_order(namespace):
            if builtin := self._builtin(package, name):
                return builtin
            for candidate in names:
                if macro := self._defined(package, candidate):
                    self._offer_others(name, namespace, candidate)
                    return macro
        return self._builtin(namespace or "dbt", name)

    def _offer_others(self, name: str, namespace: str | None, chosen: str) -> None:
        if self.adapter != self._project.target["type"]:
            return
        for package in self._search_order(namespace):
            for adapter in (*ADAPTERS, "default"):
                other = f"{adapter}__{name}"
                if other != chosen and other in self._project.macros.get(package, {}):
                    self._branches.offer(f"adapter {adapter}", "target.type", f"- {other}")

    def _search_order(self, namespace: str | None) -> list[str]:
        if namespace is None:
            return [self._package, self._project.name, self.caller]
        return self._project.dispatch.get(namespace) or [self._project.name, namespace]

    def _defined(self, package: str, name: str) -> Macro | None:
        text = self._project.macros.get(package, {}).get(name)
        return None if text is None else self._bind(package, text)

    def _builtin(self, package: str, name: str) -> Macro | None:
        for home in _BUILTIN_HOMES.get(package, ()):
            if text := builtin_macros(home).get(name.removeprefix("default__")):
                return self._bind(home, text)
        return None

    def _bind(self, package: str, text: str) -> Macro:
        def call(*args: Any, **kwargs: Any) -> Any:
            outer, self.caller = self.caller, package
            try:
                if text not in self._bound:
                    self._bound[text] = self._interpreter.macro(parsed(text), "dbt_macro")
                return self._bound[text](*args, **kwargs)
            except Returned as returned:
                return returned.args[0]
            except TypeError as error:
                if not str(error).startswith(_MISCALLED):
                    raise
                name = text.partition("(")[0].split()[-1]
                reason = f"the macro `{name}`{str(error).removeprefix(_MISCALLED)}"
                raise StopError(reason, "Fix the call.", certain=package not in _BUILTIN_HOMES) from error
            finally:
                self.caller = outer

        def search(*args: Any, **kwargs: Any) -> Any:
            return self._search_graph(text, call, args, kwargs)

        return search if self._project.graph and "graph" in text else call

    def repeat(self, search: GraphSearch) -> None:
        """Makes a search that was first made of another graph. Its result goes into `searches`."""
        self._bind(self._package, search.macro)(*search.args, **dict(search.kwargs))

    def _search_graph(self, text: str, macro: Macro, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Runs a macro, unless it gave nodes before for these arguments, and used nothing but `graph`.

        Such a macro goes through thousands of nodes, and hundreds of models may call it.
        """
        values = (*args, *kwargs.values())
        is_plain = all(type(value) is str for value in values) and not placeholder_in(values)
        is_tracked = self._branches.arguments or any(map(self.own, OF_GRAPH_SEARCHES))
        if not is_plain or is_tracked or GRAPH.is_edited or "random" in text:
            return macro(*args, **kwargs)
        known = GRAPH.searches(self._project.graph)
        search = GraphSearch(text, self._is_parsing, args, tuple(kwargs.items()))
        if search not in known:
            other_uses, graph_uses = self.other_uses, self.graph_uses
            found = macro(*args, **kwargs)
            is_part = found is None or GRAPH.holds(found)
            is_list_of_parts = type(found) is list and all(map(GRAPH.holds, found))
            if self.other_uses != other_uses or GRAPH.is_edited or not (is_part or is_list_of_parts):
                return found
            known[search], self.graph_uses = (found, cache_key("nodes", repr(found)).hex()), graph_uses
        found, self.searches[search] = known[search]
        return found if GRAPH.holds(found) else copy(found)


class PackageMacros:
    """A package's macros, as `package.name`."""

    def __init__(self, macros: Macros, package: str) -> None:
        self._macros = macros
        self._package = package

    def __getitem__(self, name: str) -> Macro | Unknown:
        return self._macros.of_package(self._package, name) or Unknown(name=f"{self._package}.{name}")

    def get(self, name: str, default: object = None) -> object:
        return self._macros.of_package(self._package, name) or default
