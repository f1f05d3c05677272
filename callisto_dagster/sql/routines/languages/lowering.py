"""Collects the SQL that a JavaScript or Python procedure sends, as statements of procedural SQL.

While the code is followed, a value that only running it would give is an `Unknown`, named after how it was
made. The name holds a mark for each parameter, query result and choice between two values that went into it.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from callisto_dagster.sql.javascript.values import UNKNOWN_END, UNKNOWN_START, Undefined, Unknown, described
from callisto_dagster.sql.objects.statement import ObjectStatement
from callisto_dagster.sql.records import SqlProblem
from callisto_dagster.sql.routines.header import Parameter
from callisto_dagster.sql.routines.scripting.control import (
    BeginBlock,
    EndBlock,
    Problems,
    Return,
    ScriptBranch,
)
from callisto_dagster.sql.routines.scripting.dynamic import Execute
from callisto_dagster.sql.routines.scripting.variables import Assign, AssignRows

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser, Statement

_MARK = re.compile("\ue003(\\d+)\ue004")
_UNKNOWN = re.compile(f"{UNKNOWN_START}(.*?){UNKNOWN_END}", re.S)
# The names of values that can only be numbers: a count of rows, or arithmetic other than `+`.
_NUMBER = re.compile(
    r"\ue003\d+\ue004\.(?:getNumRows\w+|getRowCount|count)\(\)"
    r"|[\d.\ue003\ue004]+(?: [-*/] [\d.\ue003\ue004]+)+"
)
MAX_STATEMENTS = 1_000


def _both(one: exp.Expr, other: exp.Expr) -> exp.Expr:
    return exp.And(this=one, expression=other)


class TooLongError(Exception):
    """The code sends more statements than are followed."""


class Lowering:
    """`first_line` is that of the code, counted as the parser counts."""

    def __init__(self, parser: "ScriptParser", code: str, first_line: int) -> None:
        self._parser, self._code, self._first_line = parser, code, first_line
        self.statements: list[Statement] = []
        self.conditions: list[exp.Expr] = []
        self._variables: list[str] = []

    def _marked(self, variable: str) -> Unknown:
        self._variables.append(variable)
        return Unknown(f"\ue003{len(self._variables) - 1}\ue004")

    def _fresh(self) -> tuple[str, Unknown]:
        name = f"_value_{len(self._variables)}"
        return name, self._marked(name)

    def parameter(self, parameter: Parameter) -> Unknown:
        return self._marked(parameter.name)

    def expression(self, value: Any) -> exp.Expr:
        """A value of the code as an expression of SQL over the script's variables."""
        if isinstance(value, Unknown):
            used = [
                exp.Placeholder(this=self._variables[int(number)]) for number in _MARK.findall(value.name)
            ]
            if _MARK.fullmatch(value.name):
                return used[0]
            made = exp.List(expressions=[exp.Literal.string(_MARK.sub("?", value.name)), *used])
            return (
                exp.Cast(this=made, to=exp.DataType.build("double"))
                if _NUMBER.fullmatch(value.name)
                else made
            )
        if isinstance(value, str):
            pieces = [
                self.expression(Unknown(text)) if at % 2 else exp.Literal.string(text)
                for at, text in enumerate(_UNKNOWN.split(value))
                if text
            ]
            return (
                exp.Concat(expressions=pieces) if pieces[1:] else next(iter(pieces), exp.Literal.string(""))
            )
        if isinstance(value, bool):
            return exp.Boolean(this=value)
        if isinstance(value, int | float):
            return exp.Literal.number(described(value))
        if value is None or isinstance(value, Undefined):
            return exp.Null()
        if isinstance(value, dict):
            value = list(value.items())
        if isinstance(value, list | tuple):
            return exp.Tuple(expressions=[self.expression(item) for item in value])
        return exp.Literal.string("a value that is not followed")

    def add(self, action: ObjectStatement, line: int) -> None:
        """Adds a statement that runs under the current conditions. `line` counts from the code's start."""
        statement = self._statement(action, line)
        if self.conditions:
            test = reduce(_both, (one.copy() for one in self.conditions))
            statement = self._statement(ScriptBranch([(test, [statement])]), line)
        self._append(statement)

    def _append(self, statement: "Statement") -> None:
        if len(self.statements) >= MAX_STATEMENTS:
            raise TooLongError
        self.statements.append(statement)

    def _statement(self, action: ObjectStatement, line: int) -> "Statement":
        return self._parser.statement(action, self._first_line + line - 1)

    def execute(self, text: Any, binds: Sequence[Any], line: int) -> Unknown:
        """Gives the result of the SQL."""
        line = self._line_of(text) or line
        name, result = self._fresh()
        execute = Execute(self.expression(text), [self.expression(value) for value in binds])
        self.add(AssignRows(name, [self._statement(execute, line)]), line)
        return result

    def _line_of(self, text: Any) -> int | None:
        """Where the SQL starts in the code, if its first line stands there just once."""
        lines = text.split(UNKNOWN_START)[0].split("\n") if isinstance(text, str) else []
        blank = next((at for at, line in enumerate(lines) if line.strip()), None)
        if blank is None or self._code.count(lines[blank]) != 1:
            return None
        return self._code.count("\n", 0, self._code.index(lines[blank])) + 1 - blank

    def choice(self, condition: Any, one: Any, other: Any, line: int) -> Any:
        """A value that depends on a condition. Both stay known, since either may be SQL."""
        if one is other or (type(one) is type(other) and isinstance(one, str | int | float) and one == other):
            return one
        name, result = self._fresh()
        arm = exp.If(this=self.expression(condition), true=self.expression(one))
        value = exp.Case(ifs=[arm], default=self.expression(other))
        self._append(self._statement(Assign(name, value), line))
        return f"{UNKNOWN_START}{result.name}{UNKNOWN_END}" if isinstance(one, str) else result

    def condition(self, value: Any, holds: bool = True) -> exp.Expr:
        test = self.expression(value)
        return test if holds else exp.Not(this=test)

    @contextmanager
    def only_if(self, *conditions: exp.Expr) -> Iterator[None]:
        """Also drops, at its end, the conditions that an early return has added since."""
        around = self.conditions
        self.conditions = [*around, *conditions]
        try:
            yield
        finally:
            self.conditions = around

    @contextmanager
    def handling(self, line: int) -> Iterator[None]:
        """What is added inside runs only after an error."""
        around, self.statements = self.statements, []
        try:
            with self.only_if():
                yield
        finally:
            handler, self.statements = self.statements, around
            self._append(self._statement(BeginBlock([]), line))
            self._append(self._statement(EndBlock([("OTHER", handler)]), line))

    def finish(self, result: Any, line: int) -> None:
        self._append(self._statement(Return(self.expression(result)), line))

    def give_up(self, reason: str, line: int) -> None:
        statement = self._statement(Problems([]), line)
        statement.action = Problems([SqlProblem(statement.line, 1, "unsupported", "procedure", reason)])
        self.statements.append(statement)
