"""The names that a dbt template can use, for one rendering."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from datetime import datetime
from functools import cached_property
from typing import Any, NoReturn

from jinja2.exceptions import SecurityError
from jinja2.utils import missing

from callisto_dagster.readers.sandbox.branches import PLACEHOLDER, Branches
from callisto_dagster.readers.sandbox.clock import Zone, stopped_datetime
from callisto_dagster.readers.sandbox.dbt_adapter import Adapter, api
from callisto_dagster.readers.sandbox.dbt_helpers import HELPERS
from callisto_dagster.readers.sandbox.dbt_macros import (
    ENVIRONMENT,
    OF_GRAPH_SEARCHES,
    Macros,
    PackageMacros,
    Returned,
    parsed,
)
from callisto_dagster.readers.sandbox.dbt_objects import DbtRelation, NodeConfig
from callisto_dagster.readers.sandbox.environment import StopError
from callisto_dagster.readers.sandbox.hidden_names import NAME_HIDING_ENVIRONMENT
from callisto_dagster.readers.sandbox.messages import (
    CLOCKS,
    DbtJob,
    Name,
    Project,
    RenderResult,
    ref_key,
    source_key,
)
from callisto_dagster.readers.sandbox.opaque import Opaque
from callisto_dagster.readers.sandbox.shared_graph import GRAPH
from callisto_dagster.readers.sandbox.templates import TemplateInterpreter
from callisto_dagster.readers.sandbox.warehouse.connection import SymbolicConnection
from callisto_dagster.readers.sandbox.warehouse.fetches import Assumptions, Fetches

_REQUIRED: Any = object()
_CONSTANTS = {**ENVIRONMENT.globals, **HELPERS}
_PYTHON = re.compile(r"_.*|open|eval|exec|getattr|globals|(os|sys|subprocess|socket|pathlib|importlib)\..*")
_RE_NAMES = (
    "compile", "escape", "findall", "finditer", "fullmatch", "match", "search", "split", "sub", "subn",
)  # fmt: skip
_RE_FLAGS = ("A", "ASCII", "I", "IGNORECASE", "M", "MULTILINE", "S", "DOTALL", "X", "VERBOSE")


# Their values differ from run to run, or from one deployment to another.
_OF_THE_RUN = (
    "flags", "run_started_at", "modules", "invocation_args_dict", "selected_resources", "dbt_version",
)  # fmt: skip


class _TargetValues(dict[str, Any]):
    def __init__(self, values: dict[str, Any], branches: Branches) -> None:
        super().__init__(values)
        self._branches = branches

    def __getitem__(self, name: str) -> Any:
        self._branches.read(f"target.{name}")
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self._branches.read(f"target.{name}")
        return super().get(name, default)


class _Ref:
    """Packages reach the project's own settings through `builtins.ref.config`."""

    def __init__(self, look_up: Callable[..., DbtRelation], project: Project) -> None:
        self._look_up, self._project = look_up, project

    def __call__(self, *args: Any, **kwargs: Any) -> DbtRelation:
        return self._look_up(*args, **kwargs)

    @property
    def config(self) -> dict[str, Any]:
        versions = self._project.versions.items()
        packages = {name: {"project_name": name, "version": version} for name, version in versions}
        return packages[self._project.name] | {"dependencies": packages}


class _Modules(dict[str, object]):
    def __missing__(self, name: str) -> NoReturn:
        raise SecurityError(f"modules.{name}")


class _Variables:
    def __init__(self, context: "DbtContext", project: Project, job: DbtJob, branches: Branches) -> None:
        self._context = context
        self.looked_up: dict[str, None] = {}
        self._branches = branches
        self._fixed = project.fixed_variables
        self._values = project.variables.get(job.package, {})
        self._retired = project.retired_variables
        self._parsing, self._is_conditional = job.parsing, job.is_conditional

    def has_var(self, name: str) -> bool:
        self.looked_up[str(name)] = None
        if name not in self._fixed:
            self._branches.read(name)
        return name in self._values

    def __call__(self, name: str, default: Any = _REQUIRED) -> Any:
        if self.has_var(name):
            value = deepcopy(self._values[name])  # the next template must not see this one's edits
            return self._context.render_text(value) if isinstance(value, str) else value
        if default is not _REQUIRED:
            return default
        if self._parsing:
            return None
        if self._branches.forced or self._is_conditional:
            return f"{PLACEHOLDER}_{name}"
        if name in self._retired:
            raise StopError(f"the variable `{name}` is no longer defined", "Define it again.", certain=True)
        raise StopError(
            f"the variable `{name}` has no value", "Set it under `variables` for this repository."
        )


class DbtContext(Mapping[str, Any]):
    """Looks names up on demand: a project can hold thousands of macros, and a model uses a few."""

    def __init__(
        self, project: Project, job: DbtJob, clock: datetime, reply: RenderResult, assumptions: Assumptions
    ) -> None:
        self._project = project
        self._job = job
        self._reply = reply
        self._branches = Branches(job.forced, reply, _OF_THE_RUN)
        environment = NAME_HIDING_ENVIRONMENT if job.hides_names else ENVIRONMENT
        self._interpreter = TemplateInterpreter(environment, self, self._branches)
        self._macros = Macros(project, job, self._interpreter, self._branches)
        self._fetches = Fetches(assumptions, self._branches)
        self._connection = SymbolicConnection(project, job, reply, self._fetches)
        self._adapter = Adapter(project, job, self._macros, self._connection, self._branches)
        self._variables = _Variables(self, project, job, self._branches)
        self._clock = clock
        self._names = {**_CONSTANTS, **self._of_run(clock), **self._of_node()}
        self._found: dict[tuple[str, str], Any] = {}

    def render(self) -> None:
        GRAPH.undo_edits()
        try:
            with self._branches.recording(), self._fetches.recording():
                if self._job.search:
                    self._macros.repeat(self._job.search)
                self._interpreter.render_into(self._reply, parsed(self._job.text))
            if not self._job.wants_text:
                self._reply.text, self._reply.lines = "", []
            self._connection.finish()
        except Returned as returned:
            raise StopError("it calls `return` outside a macro", "Fix the template.") from returned
        finally:
            self._reply.variables = list(self._variables.looked_up)
            self._reply.names = list(self._macros.looked_up)
            if self._project.graph and not self._macros.graph_uses:
                self._reply.searches = list(self._macros.searches.items())

    def render_text(self, text: str) -> str:
        if "{{" not in text and "{%" not in text:
            return text
        return self._interpreter.render(parsed(text))

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return self._found[name, self._macros.caller]

    def __contains__(self, name: Any) -> bool:
        self._macros.other_uses += name not in OF_GRAPH_SEARCHES
        self._macros.graph_uses += name == "graph"
        key = name, self._macros.caller
        if key not in self._found:
            self._found[key] = self._find(name)
        return self._found[key] is not missing

    def _find(self, name: str) -> Any:
        if macro := self._macros.own(name):
            return macro
        if name == "graph":
            return GRAPH.decoded(self._project.graph)
        if name == "modules":
            return self._modules
        if name == "builtins":
            return self._builtins
        if name in self._names:
            return self._names[name]
        if self._macros.is_package(name):
            return PackageMacros(self._macros, name)
        return self._macros.of_package("dbt", name) or missing

    @cached_property
    def _builtins(self) -> dict[str, Any]:
        return {name: value for name, value in self._names.items() if name not in CLOCKS}

    @cached_property
    def _modules(self) -> _Modules:
        return _Modules(
            datetime=dict(vars(stopped_datetime(self._clock))),
            re={name: getattr(re, name) for name in (*_RE_NAMES, *_RE_FLAGS)},
            itertools={name: value for name, value in vars(itertools).items() if name[0] != "_"},
            pytz={"timezone": lambda name: Zone(), "utc": Zone(), "UTC": Zone()},
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def _of_run(self, clock: datetime) -> dict[str, Any]:
        return {
            "target": _TargetValues(self._project.target | {"type": self._macros.adapter}, self._branches),
            "project_name": self._project.name,
            "execute": not self._job.parsing,
            "flags": {"FULL_REFRESH": False, "WHICH": "run", "STORE_FAILURES": False},
            "run_started_at": clock,
            "invocation_args_dict": {"which": "run", "vars": {}},
            "selected_resources": [],
            "adapter": self._adapter,
            "api": api(self._adapter, self._project.dialect),
            "load_relation": self._adapter.load_relation,
            "load_cached_relation": self._adapter.load_relation,
            **{name: getattr(self._connection, name) for name in ("run_query", "statement", "load_result")},
        }

    def _of_node(self) -> dict[str, Any]:
        job = self._job
        this = self._relation(job.this or self._stand_in(job.node.get("name")))
        return {
            "context": self,
            "model": job.node,
            "this": this,
            "database": this.database,
            "schema": this.schema,
            "config": NodeConfig(self._own_config, self._reply.configs),
            "ref": _Ref(self._ref, self._project),
            "source": self._source,
            "function": self._function,
            "var": self._variables,
            "env_var": self._env_var,
            "render": self.render_text,
            "is_incremental": lambda: job.incremental,
            "should_full_refresh": lambda: not job.incremental,
            "call unknown": self._call_unknown,
        }

    def _own_config(self) -> Any:
        self._macros.looked_up["model"] = None
        return self._job.node.get("config", {})

    def _relation(self, name: Name) -> DbtRelation:
        return DbtRelation(name.database, name.schema, name.identifier, self._project.dialect, name.quoted)

    def _stand_in(self, identifier: object, schema: str | None = None) -> Name:
        target = self._project.target
        return Name(target["database"], schema or target["schema"], str(identifier), self._project.quoted)

    def _ref(
        self, first: str, second: str | None = None, *, version: object = None, v: object = None
    ) -> DbtRelation:
        package, name = (first, second) if second else (None, first)
        version = v if version is None else version
        stand_in = self._stand_in(name if version is None else f"{name}_v{version}", package)
        return self._look_up(ref_key(name, package, version), stand_in)

    def _function(self, first: str, second: str | None = None) -> str:
        name = second or first
        if name in self._project.retired_functions:
            raise StopError(
                f"the function `{name}` no longer exists", "Restore it or its callers.", certain=True
            )
        return self._project.functions.get(name, name)

    def _source(self, source_name: str, table_name: str) -> DbtRelation:
        return self._look_up(source_key(source_name, table_name), self._stand_in(table_name, source_name))

    def _look_up(self, key: str, stand_in: Name) -> DbtRelation:
        """A missing key gets a stand-in. The parent process decides whether that is an error."""
        if key not in self._reply.keys:
            self._reply.keys.append(key)
        return self._relation(self._job.relations.get(key) or stand_in)

    def _env_var(self, var: str, default: Any = None) -> Any:
        if var not in self._project.env:
            self._branches.read(var)
        if var in self._project.env or default is not None:
            return self._project.env.get(var, default)
        # As part of a relation's name, it only has to agree on both sides.
        if self._job.parsing or self._job.forced or self._job.is_conditional:
            return str(var)
        reason = f"it reads the environment variable `{var}`, which templates cannot see"
        raise StopError(reason, "Give it a default, or set it under `env` for this repository.")

    def _call_unknown(self, name: str, /, *args: Any, **kwargs: Any) -> Opaque | str:
        if _PYTHON.fullmatch(name):
            raise SecurityError(name)
        if self._job.parsing:
            return name
        self._macros.looked_up[name] = None
        if name in self._project.retired_macros:
            raise StopError(
                f"the macro `{name}` no longer exists", "Restore it or its callers.", certain=True
            )
        self._reply.opaque.append(name)
        return Opaque(name, self._project.package_versions.get(name.partition(".")[0], ""), args, kwargs)
