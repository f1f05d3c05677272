"""Decides whether one condition is stricter than another, such as `x > 2` than `x > 1`."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.values import Value

_PLAIN_NUMBER = re.compile(r"\d+(\.\d+)?")
# Dates in this form sort alike as text and as dates.
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MIRRORED: dict[type, type] = {exp.GT: exp.LT, exp.GTE: exp.LTE, exp.LT: exp.GT, exp.LTE: exp.GTE}


class _Constant(NamedTuple):
    kind: str
    value: Decimal


# A bound of a range: the constant, then -1, 0 or 1 for just below it, at it, or just above it.
_Bound = tuple[Decimal, int]
_LOWEST, _HIGHEST = (Decimal("-inf"), 0), (Decimal("inf"), 0)


class _Alternative(NamedTuple):
    """One way for a condition to hold. Where it is no range, `subject` is its whole fingerprint."""

    subject: str
    low: _Bound = _LOWEST
    high: _Bound = _HIGHEST

    def lies_in(self, other: "_Alternative") -> bool:
        return self.subject == other.subject and other.low <= self.low and self.high <= other.high


def _constant(value: Value) -> _Constant | None:
    node, kind, sign = value.node, "", 1
    if type(node) is exp.Cast and node.to.is_type("date"):
        node, kind = node.this, "cast "
    elif type(node) is exp.Neg:
        node, sign = node.this, -1
    if type(node) is not exp.Literal:
        return None
    if node.is_string:
        is_date = _ISO_DATE.fullmatch(node.name) and sign == 1
        return _Constant(f"{kind}date", Decimal(node.name.replace("-", ""))) if is_date else None
    is_number = _PLAIN_NUMBER.fullmatch(node.name) and not kind
    return _Constant("number", sign * Decimal(node.name)) if is_number else None


def _compared(operator: type, subject: Value, other: Value) -> _Alternative | None:
    constant = _constant(other)
    if constant is None or (constant.kind == "number" and subject.type == "text"):
        return None
    low = _LOWEST if operator in (exp.LT, exp.LTE) else (constant.value, 1 if operator is exp.GT else 0)
    high = _HIGHEST if operator in (exp.GT, exp.GTE) else (constant.value, -1 if operator is exp.LT else 0)
    return _Alternative(digest(subject.fp, constant.kind), low, high)


def _equality(left: Value, right: Value) -> _Alternative:
    found = _compared(exp.EQ, left, right) or _compared(exp.EQ, right, left)
    return found or _Alternative(digest("equal", *sorted([left.fp, right.fp])))


def _range(test: Value) -> _Alternative | None:
    operator = type(test.node)
    if operator in _MIRRORED:
        left, right = test.inputs
        return _compared(operator, left, right) or _compared(_MIRRORED[operator], right, left)
    if isinstance(test.node, exp.Between) and not test.node.args.get("symmetric"):
        high, low, subject = test.inputs
        above, below = _compared(exp.GTE, subject, low), _compared(exp.LTE, subject, high)
        if above and below and above.subject == below.subject:
            return above._replace(high=below.high)
    return None


def _alternatives(test: Value) -> Iterator[_Alternative]:
    if type(test.node) is exp.Or:
        yield from (one for part in test.inputs for one in _alternatives(part))
    elif type(test.node) is exp.In and test.node.expressions:
        subject, *items = test.inputs
        yield from (_equality(subject, item) for item in items)
    elif type(test.node) is exp.EQ and len(test.inputs) == 2:
        yield _equality(*test.inputs)
    else:
        yield _range(test) or _Alternative(test.fp)


def _denied(test: Value) -> set[_Alternative]:
    """What a negation rules out; empty if the test is none."""
    if type(test.node) is exp.NEQ and len(test.inputs) == 2:
        return {_equality(*test.inputs)}
    return set(_alternatives(test.inputs[0])) if type(test.node) is exp.Not else set()


def implies(strict: Value, loose: Value) -> bool:
    """Whether `loose` is true wherever `strict` is. False where that cannot be shown."""
    if denied := _denied(loose):
        return denied <= _denied(strict)
    allowed = set(_alternatives(loose))
    ranges = [one for one in allowed if one.low != one.high]
    return all(one in allowed or any(map(one.lies_in, ranges)) for one in _alternatives(strict))
