"""Calls that come from outside the code: a scheduler's of a task, or a pipeline's of a table's function."""

import ast
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from callisto_dagster.readers.dataframe.python.expressions import evaluate
from callisto_dagster.readers.dataframe.python.objects import Instance, PythonFunction
from callisto_dagster.readers.dataframe.python.values import MISSING, NOT_FOLLOWED
from callisto_dagster.readers.scripts.python_code import python_logic

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.python.evaluator import Evaluator


def call_later(py: "Evaluator", run: Callable[[], object]) -> None:
    """For what a framework calls once the whole file has run. An imported file is a job of its own."""
    place = py.place

    def run_at_its_place() -> None:
        py.place = place
        try:
            run()
        except NOT_FOLLOWED as error:
            py.note_failure(error)
            py.place = place
            py.effect("what the framework does with a function", python_logic(py.sources.text(place.file)))

    if not py.importing:
        py.deferred.append(run_at_its_place)


def annotation_of(py: "Evaluator", function: PythonFunction, parameter: ast.arg) -> Any:
    is_plain = isinstance(parameter.annotation, ast.Name | ast.Attribute)
    return (
        evaluate(py, parameter.annotation, function.namespace) if parameter.annotation and is_plain else None
    )


def call_from_outside(
    py: "Evaluator", function: PythonFunction, given: Mapping[str, Any] | None = None
) -> Any:
    """Calls a function with the arguments that are `given`, and unknown values for the others."""
    owner, given = function.owner, given or {}
    if owner is None or function.kind == "static":
        return py.call(function, (), _arguments(py, function, 0, given))
    receiver: Any = owner
    if function.kind != "class":
        initialise = owner.member("__init__", None)
        receiver = py.call(
            owner, (), _arguments(py, initialise, 1, {}) if isinstance(initialise, PythonFunction) else {}
        )
        receiver = receiver if isinstance(receiver, Instance) else Instance(py, owner)
    return py.call(function, [receiver], _arguments(py, function, 1, given))


def _arguments(
    py: "Evaluator", function: PythonFunction, skip: int, given: Mapping[str, Any]
) -> dict[str, Any]:
    """A default that is a name, a number or a list is taken as it is. A flag may be set either way."""
    arguments = {}
    for parameter in (one for one in function.parameters[skip:] if one.arg not in given):
        name, default = parameter.arg, function.defaults.get(parameter.arg, MISSING)
        annotation = ast.unparse(parameter.annotation).rpartition(".")[2] if parameter.annotation else ""
        if default is MISSING or default is None or isinstance(default, bool):
            text = f"argument {name}" + (f" or {default}" if isinstance(default, bool) else "")
            arguments[name] = py.environment.libraries.by_name(py, annotation) or py.named_unknown(name, text)
    known = {one.arg for one in function.parameters}
    if function.node.args.kwarg and given.keys() <= known:
        arguments["**"] = py.named_unknown("keywords", "argument keywords")
    return arguments | dict(given)
