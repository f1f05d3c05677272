"""Tells which calls of a procedure take which arm, where a branch compares a parameter with strings."""

from collections.abc import Callable, Sequence

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.values import COMPUTE, Value
from callisto_dagster.sql.queries.scope import BindContext
from callisto_dagster.sql.routines.scripting.variables import evaluate

_SPELLINGS: dict[type, Callable[[str], str]] = {exp.Upper: str.upper, exp.Lower: str.lower}


def chosen_by_argument(tests: Sequence[exp.Expr | None], frame: BindContext) -> list[Value | None]:
    """A condition for each arm that differs only if the calls which take that arm do. Else an empty list."""
    compared = [test.unnest() for test in tests if test]
    is_either_or = len(tests) == 2 and len(compared) == 1  # Another choice changes both of its arms anyway.
    if not frame.session.flow.constants or is_either_or:
        return []
    if not all(type(one) is exp.EQ and one.expression.is_string for one in compared):
        return []
    subject, labels = compared[0].this.unnest(), [one.expression.name for one in compared]
    if any(one.this.unnest() != subject for one in compared) or len(set(labels)) < len(labels):
        return []
    spell = _SPELLINGS.get(type(subject))
    value = evaluate(subject.this if spell else subject, frame)
    argument = frame.session.flow.constants.get(value.fp)
    if argument is None:
        return []
    calls = [(spell(text) if spell else text, context) for text, context in argument.calls]

    def condition(label: str | None) -> Value:
        taking = (context for text, context in calls if (text if text in labels else None) == label)
        test = repr(sorted(labels) if label is None else label)
        fp = digest("arm", str(argument.place), spell.__name__ if spell else "", test, *sorted(taking))
        return Value(fp, (value,), COMPUTE)

    return list(map(condition, [*labels, None][: len(tests)]))
