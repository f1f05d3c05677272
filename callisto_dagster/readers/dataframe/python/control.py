"""The exceptions by which the evaluator leaves a function, a loop or the program."""

from typing import Any

from callisto_dagster.readers.dataframe.python.limits import EvaluationLimitError


class ControlFlow(BaseException):
    pass


class Returned(ControlFlow):
    def __init__(self, value: Any) -> None:
        self.value = value


class Broke(ControlFlow):
    pass


class Continued(ControlFlow):
    pass


class Raised(ControlFlow):
    """The program raises an exception, or exits."""

    def __init__(self, name: str) -> None:
        self.name = name


# What ends an evaluation early.
STOPS = (ControlFlow, EvaluationLimitError, RecursionError)
