"""The arguments of a call that sqlglot leaves out of its tree, found by trying the function's builder."""

import re
from functools import lru_cache

from sqlglot import exp

from callisto_dagster.model.code import Skipped
from callisto_dagster.sql.dialects import grammar_of
from callisto_dagster.sql.parser.skipping import skipped_part
from callisto_dagster.sql.parser.tokens import T, Tokens, after_group, items, top_level

_MAX_ARGUMENTS = 10
# In a call that holds one of these, commas do not separate positional arguments.
_OTHER_LISTS = frozenset({T.ORDER_BY, T.DISTINCT, T.SELECT, T.FARROW, T.LT, T.LIMIT})
_SAMPLES = (exp.column, exp.Literal.string, lambda name: exp.Literal.number(sum(map(ord, name))))


@lru_cache(maxsize=64)
def _custom_built(dialect: str) -> frozenset[str]:
    """The functions with a builder of their own. The standard builder keeps every argument."""
    parser = grammar_of(dialect).parser_class
    names = (
        name
        for name, builder in parser.FUNCTIONS.items()
        if getattr(builder, "__name__", "") != "from_arg_list"
    )
    return frozenset(names).difference(parser.FUNCTION_PARSERS, ["UNNEST"])


def _built(dialect: str, function: str, arguments: list[exp.Expr]) -> object:
    grammar = grammar_of(dialect)
    builder = grammar.parser_class.FUNCTIONS[function]
    try:
        try:
            return builder(arguments)
        except TypeError:
            return builder(arguments, dialect=grammar)
    except Exception:  # A builder may refuse these arguments in any way, and then the trial tells nothing.
        return object()


@lru_cache(maxsize=4096)
def _dropped(dialect: str, function: str, count: int) -> tuple[int, ...]:
    def is_ignored(place: int) -> bool:
        return all(
            _built(dialect, function, [sample(f"a{at}") for at in range(count)])
            == _built(
                dialect, function, [sample("other" if at == place else f"a{at}") for at in range(count)]
            )
            for sample in _SAMPLES
        )

    return tuple(filter(is_ignored, range(count)))


def dropped_arguments(tokens: Tokens, letters: str, dialect: str) -> list[Skipped]:
    """Each argument that changes nothing in the tree. `letters` is what `syntax.letters_of` returns."""
    found = []
    suspects = _custom_built(dialect)
    for at in (bracket.start() for bracket in re.finditer(r"\(", letters)):
        function = tokens[at - 1].text.upper()
        if function not in suspects or letters[at - 2] == ".":
            continue
        inside = tokens[at + 1 : after_group(tokens, at) - 1]
        if any(inside[place].token_type in _OTHER_LISTS for place in top_level(inside)):
            continue
        arguments = list(filter(None, items(inside)))
        for place in () if arguments[_MAX_ARGUMENTS:] else _dropped(dialect, function, len(arguments)):
            found.append(skipped_part(f"argument {place + 1} of {function}", arguments[place]))
    return found
