"""Where not every value of a setting can be tried, any code that no compilation reached may still run."""

from collections.abc import Iterator, Sequence
from typing import Any

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.readers.dataform.session import DataformSession
from callisto_dagster.sql.javascript.expressions import VariableScope
from callisto_dagster.sql.javascript.interpreter import Closure
from callisto_dagster.sql.javascript.syntax import SyntaxNode
from callisto_dagster.sql.javascript.values import Setting

SET_VARIABLES = "Set production's `variables` for this repository, or review it yourself."


def unreached(sessions: Sequence[DataformSession], setting: str) -> Iterator[Skipped]:
    """Each branch that was never taken and each entry that was never looked up, with all that it uses."""
    taken = {choice for session in sessions for choice in session.taken}
    passed_over = {choice: found for session in sessions for choice, found in session.passed_over.items()}
    for choice, (value, scope) in passed_over.items():
        if choice not in taken:
            what = f"code that may run for another {code(setting)}"
            yield Skipped(what=what, digest=digest(*_parts(value, scope)), remedy=SET_VARIABLES)


def _parts(start: Any, outer: VariableScope) -> Iterator[str]:
    """The text of a value or of some code, and of the values that the code names."""
    waiting, seen = [(start, outer)], {}
    while waiting:
        value, scope = waiting.pop()
        if isinstance(value, SyntaxNode | Closure | list | dict):
            if id(value) in seen:
                continue
            seen[id(value)] = value
        match value:
            case SyntaxNode():
                yield value.text
                waiting += [(token, scope) for token in value.tokens]
                if value.kind.endswith("identifier") and (holder := scope.holder(value.text)):
                    waiting.append((holder.names[value.text], scope))
            case Closure():
                waiting.append((value.node, value.scope))
            case list():
                waiting += [(one, scope) for one in value]
            case dict():
                waiting += [(one, scope) for pair in value.items() for one in pair]
            case Setting():
                yield value.name
            case _ if not callable(value):
                yield repr(value)
