"""The names that an Airflow or schemachange template can use."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn

from jinja2 import Undefined, meta

from callisto_dagster.readers.sandbox.branches import UNDECIDED, Branches
from callisto_dagster.readers.sandbox.environment import Environment, StopError
from callisto_dagster.readers.sandbox.interpreter.parsing import parse
from callisto_dagster.readers.sandbox.messages import (
    HOLE_END,
    HOLE_START,
    SET_VARIABLE,
    RenderResult,
    ScriptJob,
)
from callisto_dagster.readers.sandbox.templates import TemplateInterpreter

_CURRENT: ContextVar[tuple[ScriptJob, RenderResult, Branches]] = ContextVar("script")


class Hole(Undefined):
    """A value that only the scheduler knows. It prints as the expression that made it, so edits show."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("jinja_pass_arg", "unsafe_callable", "alters_data"):
            raise AttributeError(name)
        return self._derived(f".{name}")

    def __getitem__(self, key: object) -> "Hole":  # type: ignore[override]
        if str(key).startswith("__"):
            raise AttributeError(key)
        return self._derived(f".{key}")

    def __call__(self, *args: object, **kwargs: object) -> "Hole":  # type: ignore[override]
        shown = [*map(_shown, args), *(f"{key}={_shown(value)}" for key, value in kwargs.items())]
        return self._derived(f"({', '.join(shown)})")

    def __add__(self, other: object) -> "Hole":  # type: ignore[override]
        return self._derived(f" + {_shown(other)}")

    def __sub__(self, other: object) -> "Hole":  # type: ignore[override]
        return self._derived(f" - {_shown(other)}")

    def __str__(self) -> str:
        return f"{HOLE_START}{self._undefined_name}{HOLE_END}"

    def _refuse(self, *_: object) -> NoReturn:
        raise StopError(f"its SQL depends on the value of `{self._undefined_name}`", SET_VARIABLE)

    __iter__ = __len__ = __contains__ = __lt__ = __gt__ = __int__ = _refuse

    def __eq__(self, other: object) -> bool:
        return bool(self._derived(f" == {_shown(other)}"))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __bool__(self) -> bool:
        """False unless the job says otherwise. The caller renders the template again for the other answer."""
        job, reply, branches = _CURRENT.get()
        condition = str(self._undefined_name)
        branches.read(UNDECIDED)
        if condition not in reply.undecided:
            reply.undecided.append(condition)
        return condition in job.assumed

    def _derived(self, suffix: str) -> "Hole":
        return Hole(name=f"{self._undefined_name}{suffix}")


def _shown(value: object) -> str:
    return str(value).replace(HOLE_START, "").replace(HOLE_END, "")


class _Values:
    """`params` or `var.value`: known values, and holes for the rest."""

    def __init__(self, label: str, values: dict[str, Any]) -> None:
        self._label = label
        self._values = values

    def __getitem__(self, name: str) -> Any:
        return self._values[name] if name in self._values else Hole(name=f"{self._label}.{name}")

    def get(self, name: str, default: object = None) -> Any:
        return self[name] if default is None else self._values.get(name, default)


def _keeping_holes(name: str, apply: Callable[..., object]) -> Callable[..., object]:
    """A text filter that leaves a hole a hole, so that a condition on its result stays undecided."""

    def filtered(value: object, *arguments: object) -> object:
        return value._derived(f" | {name}") if isinstance(value, Hole) else apply(value, *arguments)

    return filtered


def render_script(job: ScriptJob, reply: RenderResult) -> None:
    def env_var(name: str, default: str | None = None) -> str | Hole:
        return job.env.get(name, Hole(name=name) if default is None else default)

    def outside_dbt(*_: object, **__: object) -> NoReturn:
        raise StopError("it is dbt code outside the folders of any dbt project", "Check its dbt_project.yml.")

    environment = Environment(Hole, job.includes)
    for name in ("ds", "ds_nodash", "ts", "ts_nodash", "ts_nodash_with_tz"):
        environment.filters[name] = lambda value, name=name: Hole(name=f"{_shown(value)} | {name}")
    for name in ("upper", "lower", "trim"):
        environment.filters[name] = _keeping_holes(name, environment.filters[name])
    stored = _Values("var", job.variables)
    context = {
        **environment.globals,
        **job.variables,
        **dict.fromkeys(("ref", "source", "config"), outside_dbt),
        "params": _Values("params", job.variables),
        "var": {"value": stored, "json": stored, "get": stored.get},
        "env_var": env_var,
    }
    template = parse(environment, job.text)
    # A caller that we do not know of may pass other values, so these all count as settings.
    given = meta.find_undeclared_variables(environment.parse(job.text))
    branches = Branches({}, reply, given - job.fixed_variables)
    _CURRENT.set((job, reply, branches))
    with branches.recording():
        TemplateInterpreter(environment, context, branches).render_into(reply, template)
