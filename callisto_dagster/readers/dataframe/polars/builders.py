"""The functions that start an expression: `col`, `when`, `sum_horizontal`, the selectors and the like."""

import re
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from callisto_dagster.readers.dataframe.in_memory import functions
from callisto_dagster.readers.dataframe.polars import methods
from callisto_dagster.readers.dataframe.polars.expression import (
    Expr,
    OutputColumn,
    Selection,
    expression,
    expressions,
)
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.libraries import External
from callisto_dagster.readers.dataframe.python.natives import flat
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    CannotFollowError,
    Keywords,
    PythonValue,
    describe,
    operation,
)

_COARSE_TYPES = {
    **dict.fromkeys(("numeric", "integer", "float", "decimal", "Int", "UInt", "Float", "Decimal"), "number"),
    **dict.fromkeys(("string", "String", "Utf8"), "text"),
    **dict.fromkeys(("temporal", "datetime", "date", "Date"), "time"),
    **dict.fromkeys(("boolean", "Boolean"), "boolean"),
}
_ACROSS_COLUMNS = functions.words(
    """
    sum_horizontal mean_horizontal min_horizontal max_horizontal concat_str concat_list struct date datetime
    duration from_epoch
    """
)


class Col(PythonValue):
    """`pl.col`, which may be called or have a name read from it."""

    def call(self, args: Arguments, keywords: Keywords) -> Expr:
        names = flat([*args, *keywords.values()])
        if all(isinstance(name, External) for name in names):
            return _by_type(self.py, *(name.name for name in names))
        return Expr.of_names(self.py, names)

    def other_attribute(self, name: str) -> Expr:
        return Expr.of_names(self.py, [name])


class Selector(Expr):
    """Its `|`, `&`, `-` and `~` are those of sets."""

    each: Selection

    def __init__(self, py: Evaluator, each: Selection) -> None:
        super().__init__(py, Expr.of_selection(py, each).outputs)
        self.each = each

    def binary(self, symbol: str, other: Any, reflected: bool) -> Any:
        if not isinstance(other, Selector) or symbol not in "|&-":
            return super().binary(symbol, other, reflected)
        result = self._combined(symbol, other)
        result.reads = self.reads + other.reads
        return result

    def _combined(self, symbol: str, other: "Selector") -> "Selector":
        own, theirs = self.each, other.unary("~").each if symbol == "-" else other.each
        if symbol != "|" and not (own.pattern and theirs.pattern) and not (own.types and theirs.types):
            both = Selection(
                own.pattern or theirs.pattern, own.types or theirs.types, own.excluding + theirs.excluding
            )
            return Selector(self.py, both)
        if (
            symbol == "|"
            and own.pattern
            and theirs.pattern
            and replace(own, pattern="") == replace(theirs, pattern="")
        ):
            return Selector(self.py, replace(own, pattern=f"{own.pattern}|{theirs.pattern}"))
        if (
            symbol == "|"
            and own.types
            and theirs.types
            and replace(own, types=()) == replace(theirs, types=())
        ):
            return Selector(self.py, replace(own, types=own.types + theirs.types))
        raise CannotFollowError

    def unary(self, symbol: str) -> Any:
        return Selector(self.py, opposite(self.each)) if symbol == "~" else super().unary(symbol)


def opposite(each: Any) -> Selection:
    if not isinstance(each, Selection) or each.excluding or bool(each.pattern) == bool(each.types):
        raise CannotFollowError
    if each.pattern:
        return Selection(f"^(?!.*(?:{each.pattern}))")
    return Selection(types=tuple(sorted(set(_COARSE_TYPES.values()) - set(each.types))))


def _by_type(py: Evaluator, *names: str) -> Selector:
    """The binder knows only coarse types, so this may take in more columns than polars does."""
    py.note_detail("the types by which columns are selected", describe(sorted(names)))
    kinds = {
        _COARSE_TYPES[re.sub(r"\d+$|(?<=Date)time", "", name) if name != "Utf8" else name] for name in names
    }
    return Selector(py, Selection(types=tuple(sorted(kinds))))


def _by_name(form: str, py: Evaluator, /, *texts: Any) -> Selector:
    return Selector(py, Selection("|".join(form.format(re.escape(text)) for text in flat(texts))))


def _by_whole_name(py: Evaluator, *names: Any, require_all: bool = True) -> Selector:
    selector = _by_name("^{}$", py, *names)
    selector.reads = flat(names) if require_all else []
    return selector


class When(Expr):
    """`when(...).then(...)`, with `test` while it waits for its next `then`."""

    def __init__(self, py: Evaluator, branches: list[Expr], test: Expr | None) -> None:
        super().__init__(py, [])
        self.branches, self.test = branches, test
        if test is None:
            vars(self).update({**vars(self.otherwise(None)), "branches": branches})

    @operation()
    def when(self, /, *predicates: Any, **constraints: Any) -> "When":
        return When(self.py, self.branches, methods.all_of(self.py, predicates, constraints))

    @operation()
    def then(self, statement: Any) -> "When":
        return When(self.py, [*self.branches, self.test, _result(self.py, statement)], None)  # type: ignore[list-item]

    @operation()
    def otherwise(self, statement: Any) -> Expr:
        """The result takes the name of the first `then`."""

        def build(first: str, test: str, *others: str) -> str:
            return functions.choice(
                [(test, first), *zip(others[:-1:2], others[1::2], strict=True)], others[-1]
            )

        test, first, *others = self.branches
        return first.apply(build, test, *others, _result(self.py, statement))


def _result(py: Evaluator, value: Any) -> Expr:
    return expression(py, value, names_column=isinstance(value, str))


def _across(py: Evaluator, values: Any, build: Any) -> Expr:
    first, *others = [one for given in expressions(py, values) for one in given.each_as_one()]
    return first.apply(build, *others)


def _across_columns(name: str, py: Evaluator, /, *values: Any, **keywords: Any) -> Expr:
    is_parts = name in ("struct", "date", "datetime", "duration")
    named = {
        key: one
        for key, one in sorted(keywords.items())
        if isinstance(one, Expr) or (is_parts and "time_" not in key)
    }
    given = expressions(py, [*values, *named.values()])
    fields = [[one.name for each in given for one in each.outputs] if name == "struct" else [], list(named)]
    how = functions.named_options(py, {key: one for key, one in keywords.items() if key not in named})
    how += [functions.constant(py, fields)] if any(fields) else []
    result = _across(py, given, lambda *sql: functions.call(f"polars.{name}", *sql, *how))
    return result.alias(name) if is_parts and name != "struct" else result


def _reduced(joiner: str, py: Evaluator, /, *values: Any) -> Expr:
    def build(*sql: str) -> str:
        return (
            f"({joiner.join(sql)})"
            if sql[1:]
            else functions.call(f"polars.{joiner.strip().lower()}_horizontal", *sql)
        )

    return _across(py, values, build)


def _of_columns(name: str, py: Evaluator, /, *names: Any, **keywords: Any) -> Any:
    if not names and name in ("all", "count"):
        return Selector(py, Selection()).changed() if name == "all" else _row_count(py).alias("count")
    return Expr.operations[name](Expr.of_names(py, flat(names)), **keywords)


def _row_count(py: Evaluator) -> Expr:
    return Expr(py, [OutputColumn(functions.aggregate("Expr", "size", ""), "len")]).changed(is_single=True)


def _literal(py: Evaluator, value: Any, dtype: Any = None) -> Expr:
    return expression(py, value) if dtype is None else methods.cast(expression(py, value), dtype)


def _int_range(py: Evaluator, /, *bounds: Any, **keywords: Any) -> Expr:
    given = [
        *map(partial(_result, py), bounds),
        *(expression(py, one) for _, one in sorted(keywords.items())),
    ]
    numbered = _across(
        py, given, lambda *sql: functions.call("polars.int_range", *sql) + functions.ROW_WINDOW
    )
    return numbered.changed(is_single=False)


def _fold(py: Evaluator, acc: Any, function: Any, exprs: Any) -> Any:
    columns = [
        one.changed(outputs=[one.outputs[0]._replace(sql=one.sql)]) for one in expressions(py, [exprs])
    ]
    return reduce(lambda total, one: py.call(function, [total, one]), columns, expression(py, acc))


FUNCTIONS: dict[str, Any] = {
    "lit": _literal,
    "len": _row_count,
    "when": lambda py, /, *predicates, **constraints: When(
        py, [], methods.all_of(py, predicates, constraints)
    ),
    "exclude": lambda py, *names: Selector(py, Selection()).exclude(*names),
    "element": lambda py: Expr(py, [OutputColumn("element", "")]),
    "coalesce": lambda py, *values: _across(py, values, lambda *sql: f"coalesce({', '.join(sql)})"),
    "format": lambda py, text, *values: _across_columns("format", py, expression(py, text), *values),
    "all_horizontal": partial(_reduced, " AND "),
    "any_horizontal": partial(_reduced, " OR "),
    "fold": _fold,
    **dict.fromkeys(("int_range", "arange"), _int_range),
    **{name: partial(_across_columns, name) for name in _ACROSS_COLUMNS},
    **{
        name: partial(_of_columns, name)
        for name in (*methods.AGGREGATES, "cum_sum", "cum_count")
        if name != "quantile"
    },
    "selectors.all": lambda py: Selector(py, Selection()),
    "selectors.matches": lambda py, pattern: Selector(py, Selection(pattern + "")),
    "selectors.by_name": _by_whole_name,
    "selectors.starts_with": partial(_by_name, "^{}"),
    "selectors.ends_with": partial(_by_name, "{}$"),
    "selectors.contains": partial(_by_name, "{}"),
    "selectors.exclude": lambda py, *names: Selector(py, Selection()).exclude(*names),
    "selectors.by_dtype": lambda py, *kinds: _by_type(py, *(kind.name for kind in flat(kinds))),
    **{
        f"selectors.{name}": lambda py, name=name: _by_type(py, name)
        for name in _COARSE_TYPES
        if name.islower()
    },
}
