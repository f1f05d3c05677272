"""Airflow's tasks that call Python, its variables, and the hooks that return frames."""

from functools import partial
from typing import Any

from callisto_dagster.readers.dataframe.in_memory.databases import Connection, connect
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.harmless import without_descriptions
from callisto_dagster.readers.dataframe.python.libraries import External, Library
from callisto_dagster.readers.dataframe.python.objects import Partial, PythonFunction
from callisto_dagster.readers.dataframe.python.outside_calls import call_from_outside, call_later
from callisto_dagster.readers.dataframe.python.standard_library import Settings
from callisto_dagster.readers.dataframe.python.values import (
    MISSING,
    Arguments,
    Builtin,
    CannotFollowError,
    Keywords,
    PythonValue,
    Unknown,
    describe,
    operation,
)

_CALLS_PYTHON = ("PythonOperator", "PythonVirtualenvOperator", "ExternalPythonOperator")
_OF_ANY_TASK = ("task_id", "dag", "task_group", "provide_context", "multiple_outputs", "requirements")


def _note_settings(py: Evaluator, options: Keywords) -> None:
    kept = {key: one for key, one in without_descriptions("task", options).items() if key not in _OF_ANY_TASK}
    if kept:
        py.effect("the settings of a task", describe(sorted(kept.items())))


def _operator(
    py: Evaluator, python_callable: Any, op_args: Any = (), op_kwargs: Any = None, **options: Any
) -> Any:
    function, args, given = python_callable, list(op_args or ()), dict(op_kwargs or {})
    if isinstance(function, Partial):
        function, args, given = function.function, [*function.args, *args], {**function.keywords, **given}
    if not isinstance(function, PythonFunction):
        raise CannotFollowError
    given |= dict(zip((one.arg for one in function.parameters), args, strict=False))
    _note_settings(py, options)

    def run() -> None:
        if (result := call_from_outside(py, function, given)) is not None:
            py.effect("what a task returns", describe(result), takes_rows=True, only_if_lost=True)

    call_later(py, run)
    return Unknown(py, f"task {describe(options.get('task_id'))}", is_inert=True)


def _task(py: Evaluator, function: Any = None, /, **options: Any) -> Any:
    """`@task`. Calling the task in its DAG is taken to run it, which passes frames from task to task."""
    if function is None:
        return Builtin(py, "task", partial(_task, py, **options))
    _note_settings(py, options)
    return _Task(py, function)


class _Task(PythonValue):
    def __init__(self, py: Evaluator, function: PythonFunction) -> None:
        super().__init__(py)
        self.function = function

    def call(self, args: Arguments, keywords: Keywords) -> Any:
        given = dict(zip((one.arg for one in self.function.parameters), args, strict=False))
        result = call_from_outside(self.py, self.function, given | dict(keywords))
        return Unknown(self.py, f"task {self.function.name}", is_inert=True) if result is None else result

    @operation()
    def override(self, **options: Any) -> "_Task":
        _note_settings(self.py, options)
        return self


def _hook(name: str, py: Evaluator, /, *args: Any, **keywords: Any) -> Connection:
    hook = connect(name, py, *args, **keywords)
    py.effect("a connection", hook.source, only_if_lost=True)
    return hook


def _variable(py: Evaluator, key: Any, default_var: Any = None, default: Any = None, **options: Any) -> Any:
    return Settings(py, "variable").get(key, default_var or default)


def _other(py: Evaluator, dotted: str) -> Any:
    *_, owner, name = "", *dotted.split(".")
    if name in _CALLS_PYTHON:
        return External(py, dotted, _operator)
    if name == "task" or (owner == "task" and name in ("python", "pyspark", "snowpark", "virtualenv")):
        return External(py, dotted, _task)
    if (owner, name) == ("Variable", "get"):
        return External(py, dotted, _variable)
    if name.endswith("Hook") and name != "BaseHook":
        return External(py, dotted, partial(_hook, name))
    return Unknown(py, name, is_inert=True) if name in ("days_ago", "get_current_context") else MISSING


LIBRARY = Library(other=_other)
