"""Binds SQL that a script holds as text: EXECUTE IMMEDIATE, and what JavaScript or Python sends."""

import re
from collections.abc import Iterator, Sequence
from itertools import count, islice

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.values import COMPUTE, COPY, Value
from callisto_dagster.sql.limits import MAX_CALL_DEPTH, MAX_CHARACTERS, MAX_TEXTS, LimitError
from callisto_dagster.sql.objects.statement import ObjectStatement
from callisto_dagster.sql.queries.scope import BindContext
from callisto_dagster.sql.routines.scripting.control import only_if
from callisto_dagster.sql.routines.scripting.variables import evaluate, pass_by_position
from callisto_dagster.sql.session import BindSession

Piece = str | Value
Text = tuple[list[Value], list[Piece]]
"""The conditions under which a value is this text, and its constant and other parts."""

_HOLE = "\ue002"
_TOKEN = re.compile(
    rf"--[^\n]*+|/\*.*?\*/|\"[^\"]*+\"|'(?:[^'\\]|\\.|'')*+'|[\w$.]*+{_HOLE}[\w$.{_HOLE}]*+|\w++", re.S
)
_BEFORE_A_VALUE = re.compile(
    r"(?i)(?:[=<>+/%-]|\|\||[\w)]\s*(?<!select )\*|\b(?:between|limit|then|else|like|ilike)"
    r"|\w\s*\((?:[^()]*,)?)\s*$"
)
_CONTEXT = 200
_STEPS_PER_PIECE = 50


def texts_of(value: Value, session: BindSession) -> list[Text]:
    """The texts that a value may be, going by the literals, concatenations and branches behind it."""
    session.spend(_STEPS_PER_PIECE)
    node, inputs = value.node, value.inputs
    if isinstance(node, exp.Literal | exp.RawString | exp.Heredoc) and not inputs:
        return [([], [node.name])]
    if isinstance(node, exp.DPipe | exp.Concat):
        return _joined(_operands(value), session)
    if isinstance(node, exp.Case | exp.If) and len(inputs) > 2:
        found = [
            ([Value(digest(str(at), *[test.fp for test in inputs[-1].inputs]), inputs[-1:]), *tests], pieces)
            for at, one in enumerate(inputs[:-1])
            for tests, pieces in texts_of(one, session)
        ]
        return found if len(found) <= MAX_TEXTS else [([], [value])]
    is_text_cast = isinstance(node, exp.Cast) and value.type == "text"
    if len(inputs) == 1 and (is_text_cast or (value.role == COPY and value.fp == inputs[0].fp)):
        return texts_of(inputs[0], session)
    return [([], [value])]


def _operands(value: Value) -> list[Value]:
    """Loops down the left side of a chain of `||`, which can be thousands long."""
    later: list[Value] = []
    while type(value.node) is exp.DPipe and len(value.inputs) == 2:
        value, right = value.inputs
        later.append(right)
    return [*(value.inputs if isinstance(value.node, exp.Concat) else [value]), *reversed(later)]


def _joined(operands: Sequence[Value], session: BindSession) -> list[Text]:
    found: list[Text] = [([], [])]
    for operand in operands:
        texts = texts_of(operand, session)
        if len(found) * len(texts) > MAX_TEXTS:
            texts = [([], [operand])]
        found = [([*tests, *more], [*pieces, *rest]) for tests, pieces in found for more, rest in texts]
    return found


def _with_markers(pieces: Sequence[Piece]) -> tuple[str, dict[str, Value]] | None:
    """The SQL with a bind marker for each part that is not constant. None if one may be more than a value."""
    text = "".join(piece if isinstance(piece, str) else _HOLE for piece in pieces)
    if len(text) > MAX_CHARACTERS:
        raise LimitError(f"the SQL that it builds is longer than {MAX_CHARACTERS:,} characters")
    holes = (piece for piece in pieces if isinstance(piece, Value))
    markers: dict[str, Value] = {}
    numbers = count(1)

    def fill(token: re.Match[str]) -> str:
        values = list(islice(holes, token[0].count(_HOLE)))
        if not values or token[0].startswith(("--", "/*")):
            return token[0]
        before = text[max(token.start() - _CONTEXT, 0) : token.start()]
        is_number = all(value.type == "number" for value in values)
        is_bare = token[0] == _HOLE and (is_number or _BEFORE_A_VALUE.search(before))
        if not (is_bare or token[0].startswith("'")):
            return token[0]
        name = f"_part_{next(numbers)}"
        whole = Value(digest(token[0], *[value.fp for value in values]), values, COMPUTE)
        markers[name] = values[0] if token[0].strip("'") == _HOLE else whole
        return f":{name}"

    filled = _TOKEN.sub(fill, text) if _HOLE in text else text
    return None if _HOLE in filled else (filled, markers)


def _literals(value: Value) -> Iterator[exp.Expr]:
    while value.inputs:
        value = value.inputs[0]
    if value.node is not None and value.node.meta_get("line") is not None:
        yield value.node


class Execute(ObjectStatement):
    """Where the text is not constant, what can be told of it is bound, and it still counts as not read."""

    def __init__(self, text: exp.Expr, using: Sequence[exp.Expr] = ()) -> None:
        self._text, self._using = text, using

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        if len(session.calling) > MAX_CALL_DEPTH:
            raise LimitError(f"its SQL is nested in strings more than {MAX_CALL_DEPTH} levels deep")
        value = evaluate(self._text, frame)
        named = {one.alias.lower(): evaluate(one.this, frame) for one in self._using if one.alias}
        pass_by_position([evaluate(one, frame) for one in self._using if not one.alias], session)
        line = next((self._first_line(node, session) for node in _literals(value)), session.line)
        for tests, pieces in texts_of(value, session):
            filled = _with_markers(pieces)
            if filled is None or not all(map(_is_certain, filled[1].values())):
                session.unsupported("built at run time", "its SQL is built at run time", None)
            if filled:
                session.variables.update(named | filled[1])
                session.calling.append(filled[0])
                try:
                    with only_if(tests, session):
                        session.run_text(filled[0], line)
                finally:
                    session.calling.pop()

    def _first_line(self, literal: exp.Expr, session: BindSession) -> int:
        return max(session.place(literal)[0] - literal.name.count("\n"), 1)


def _is_certain(value: Value) -> bool:
    """A number or a date cannot be anything but a value, wherever it is pasted."""
    return value.type in ("number", "time", "boolean")
