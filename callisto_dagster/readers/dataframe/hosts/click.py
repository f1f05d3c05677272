"""Commands of `click`: each option is a setting that the command's function is given."""

from typing import Any

from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.libraries import Library
from callisto_dagster.readers.dataframe.python.objects import PythonFunction
from callisto_dagster.readers.dataframe.python.outside_calls import call_from_outside
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    Builtin,
    CannotFollowError,
    Keywords,
    PythonValue,
    describe,
    operation,
)

LIBRARY = Library()
_DESCRIPTIONS = ("help", "short_help", "epilog", "metavar", "show_default")


def _note(py: Evaluator, what: str, names: Arguments, options: Keywords) -> None:
    """Whatever starts the job relies on these names, and the options decide what a value becomes."""
    kept = {key: value for key, value in sorted(options.items()) if key not in _DESCRIPTIONS}
    py.effect(what, describe([names, kept]), only_if_lost=True)


class Command(PythonValue):
    """Calling a group runs only its own function. Each command in it is a job of its own."""

    def __init__(self, py: Evaluator, function: PythonFunction) -> None:
        super().__init__(py)
        self.function = function

    def call(self, args: Arguments, keywords: Keywords) -> Any:
        if args or keywords:
            raise CannotFollowError
        return call_from_outside(self.py, self.function)

    @operation("command", "group")
    def command(self, *names: Any, **options: Any) -> Any:
        return _command(self.py, *names, **options)


@LIBRARY.function("click.command", "click.group")
def _command(py: Evaluator, *names: Any, **options: Any) -> Any:
    if names and isinstance(names[0], PythonFunction):
        return _command(py).call(names, {})

    def decorate(function: Any) -> Command:
        if not isinstance(function, PythonFunction):
            raise CannotFollowError
        _note(py, "a command", names or [function.name], options)
        return Command(py, function)

    return Builtin(py, "click.command", decorate)


@LIBRARY.function("click.option", "click.argument")
def _option(py: Evaluator, *flags: str, default: Any = None, **options: Any) -> Builtin:
    spellings = [flag.partition("/")[0] for flag in flags]
    own = [one for one in spellings if one.isidentifier()] or [one for one in spellings if one[:2] == "--"]
    name = (own or spellings)[0].lstrip("-").replace("-", "_").lower()

    def decorate(function: Any) -> Any:
        _note(py, "an option of a command", flags, options)
        function.defaults[name] = py.setting("args", name, default)
        return function

    return Builtin(py, "click.option", decorate)
