"""The exceptions by which the evaluator leaves a function, a loop or the program."""

from typing import Any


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
