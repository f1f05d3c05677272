"""The methods of an expression, and its namespaces such as `str` and `dt`."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.in_memory import functions
from callisto_dagster.readers.dataframe.polars.expression import Expr, OutputColumn, expression, expressions
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.natives import flat
from callisto_dagster.readers.dataframe.python.values import (
    Builtin,
    CannotFollowError,
    PythonValue,
    attribute,
    describe,
    operation,
)

_ROW_BY_ROW = functions.signatures(
    """
    round(decimals=0) round_sig_figs floor ceil sqrt cbrt exp log log10 log1p sign sin cos tan arcsin arccos
    arctan radians degrees clip(lower_bound=None upper_bound=None) fill_nan(value) is_nan is_not_nan
    is_finite is_infinite replace(old new) replace_strict(old new) hash cut(breaks) to_physical eq_missing
    ne_missing xor repeat_by is_close
    """
)
_ROLLING = ("rolling_sum", "rolling_mean", "rolling_min", "rolling_max", "rolling_std", "rolling_median")
_ACROSS_ROWS = functions.signatures(
    """
    cum_sum(reverse=False) cum_max(reverse=False) cum_min(reverse=False) cum_prod(reverse=False) cum_count
    shift(n=1) diff(n=1) pct_change(n=1) forward_fill backward_fill interpolate rle_id qcut is_duplicated
    is_unique is_first_distinct is_last_distinct ewm_mean ewm_std ewm_var
    """
    + " ".join(f"{name}(window_size) {name}_by(by window_size)" for name in _ROLLING)
)
_OTHER_ROWS = functions.signatures(
    """
    drop_nulls drop_nans head(n=10) tail(n=10) limit(n=10) slice sort(descending=False) reverse explode
    flatten top_k(k=5) bottom_k(k=5) mode sample shuffle gather_every
    """
)
AGGREGATES = functions.signatures(
    """
    sum mean min max median count std(ddof=1) var(ddof=1) n_unique approx_n_unique quantile(quantile)
    product any(ignore_nulls=True) all(ignore_nulls=True) first last get skew kurtosis null_count arg_max
    arg_min implode item
    """
)
# In these, a string is a column's name.
_NAMES_COLUMNS = ("clip", "repeat_by", *(name for name in _ACROSS_ROWS if name.endswith("_by")))
_TYPES = {
    "String": "VARCHAR", "Utf8": "VARCHAR", "str": "VARCHAR", "Int64": "BIGINT", "int": "BIGINT",
    "Int32": "INT", "Float64": "DOUBLE", "float": "DOUBLE", "Boolean": "BOOLEAN", "bool": "BOOLEAN",
    "Date": "DATE", "Datetime": "TIMESTAMP",
}  # fmt: skip
_TIME_PARTS = ("year", "quarter", "month", "day", "hour", "minute", "second")
_IN_SQL = {
    "str.to_uppercase": "upper({})", "str.to_lowercase": "lower({})", "str.strip_chars": "trim({})",
    "str.len_chars": "length({})", "dt.date": "CAST({} AS DATE)",
    **{f"dt.{part}": part + "({})" for part in _TIME_PARTS},
}  # fmt: skip
_NAMESPACE_SIGNATURES = functions.signatures(
    """
    str.contains(pattern literal=False) str.replace(pattern value literal=False) str.slice(offset
    length=None) str.replace_all(pattern value literal=False) str.split(by) str.to_date(format=None)
    str.to_datetime(format=None) str.strptime(dtype format=None) str.extract(pattern group_index=1)
    dt.truncate(every) dt.strftime(format)
    """
)


def called(name: str, signature: str, expr: Expr, /, *args: Any, **keywords: Any) -> Expr:
    """The method `name` as a call. Any of its arguments may be an expression."""
    given: list[Expr] = []

    def operand(value: Any) -> str:
        is_named = name.removeprefix("Expr.") in _NAMES_COLUMNS and not (given and name.endswith("_by"))
        given.append(expression(expr.py, value, names_column=is_named and isinstance(value, str)))
        return ""

    keys = functions.options(signature, args, keywords, operand)

    def build(own: str, *others: str) -> str:
        values = iter(others)
        return functions.call(name, own, *(key or next(values) for key in keys))

    return expr.apply(build, *given)


def _across_rows(name: str, signature: str, expr: Expr, /, *args: Any, **keywords: Any) -> Expr:
    result = called(f"Expr.{name}", signature, expr, *args, **keywords)
    changes_rows = expr.changes_rows or name in _OTHER_ROWS
    return result.apply(lambda sql: sql + functions.ROW_WINDOW, is_single=False, changes_rows=changes_rows)


def aggregated(name: str, expr: Expr, /, *args: Any, **keywords: Any) -> Expr:
    how = functions.options(
        AGGREGATES.get(name, ""), args, keywords, lambda one: expression(expr.py, one).sql
    )
    return expr.apply(
        lambda sql: functions.aggregate("Expr", name, sql, how), is_single=True, changes_rows=False
    )


def _length(expr: Expr) -> Expr:
    """It counts rows, whatever their values, unless the expression has chosen some."""
    return aggregated("len" if expr.changes_rows else "size", expr)


def _rank(expr: Expr, method: str = "average", *, descending: bool = False) -> Expr:
    def build(sql: str) -> str:
        ranked = functions.call(
            "Expr.rank", sql, *(functions.constant(expr.py, one) for one in (method, descending))
        )
        return ranked + functions.ROW_WINDOW

    return expr.apply(build, is_single=False)


def cast(expr: Expr, dtype: Any, *, strict: bool = True) -> Expr:
    kind = _TYPES.get(describe(dtype).removeprefix("polars."))
    if kind is None or not strict:
        return called("Expr.cast", "", expr, dtype, strict)
    return expr.apply(lambda sql: f"CAST({sql} AS {kind})")


def fill_null(expr: Expr, value: Any = None, strategy: Any = None, limit: Any = None) -> Expr:
    if strategy is not None:
        return _across_rows(f"{strategy}_fill", "limit=None", expr, limit)
    return expr.apply("coalesce({}, {})".format, expression(expr.py, value))


def _is_between(expr: Expr, lower_bound: Any, upper_bound: Any, closed: str = "both") -> Any:
    low, high = {"both": (">=", "<="), "left": (">=", "<"), "right": (">", "<="), "none": (">", "<")}[closed]
    bounds = [
        expression(expr.py, one, names_column=isinstance(one, str)) for one in (lower_bound, upper_bound)
    ]
    return expr.binary(low, bounds[0], False).binary("&", expr.binary(high, bounds[1], False), False)


def _is_in(expr: Expr, other: Any) -> Expr:
    if isinstance(other, Expr | str):
        return called("Expr.is_in", "", expr, expression(expr.py, other, names_column=True))
    values = other.to_list() if hasattr(other, "as_expression") else other
    return expr.apply(lambda sql: functions.membership(expr.py, sql, values))


def _columns(py: Evaluator, values: Any) -> list[Expr]:
    return [one for given in expressions(py, values) for one in given.each_as_one()]


def _over(
    expr: Expr, partition_by: Any = (), *more: Any, order_by: Any = (), descending: bool = False
) -> Expr:
    keys, order = _columns(expr.py, [partition_by, *more]), _columns(expr.py, [order_by])

    def build(sql: str, *others: str) -> str:
        sorting = ", ".join(f"{one}{' DESC' * descending}" for one in others[len(keys) :])
        return functions.over(
            sql, [functions.over(one) for one in others[: len(keys)]], sorting and f"ORDER BY {sorting}"
        )

    return expr.apply(build, *keys, *order, is_single=False, changes_rows=False)


def all_of(py: Evaluator, predicates: Any, constraints: dict[str, Any]) -> Expr:
    """The condition of `filter` and `when`, where a keyword says that a column equals a value."""
    equal = [
        Expr.of_names(py, [name]).binary("==", value, False)
        for name, value in constraints.items()
        if name != "**"
    ]
    if len(equal) < len(constraints):
        raise CannotFollowError
    return reduce(lambda left, right: left.binary("&", right, False), _columns(py, [*predicates, *equal]))


def _filter(expr: Expr, /, *predicates: Any, **constraints: Any) -> Expr:
    test = all_of(expr.py, predicates, constraints)
    return expr.apply(lambda sql, chosen: functions.choice([(chosen, sql)], "NULL"), test, changes_rows=True)


def _sort_by(expr: Expr, /, *by: Any, **how: Any) -> Expr:
    keys = _columns(expr.py, [*by, how.pop("by", ())])
    options = functions.named_options(expr.py, how, "descending=False")

    def build(sql: str, *others: str) -> str:
        sorted_call = functions.call("Expr.sort_by", sql, *options)
        return f"{sorted_call} OVER (ORDER BY {', '.join(others)})"

    return expr.apply(build, *keys, changes_rows=True)


def _mapped(expr: Expr, function: Any, return_dtype: Any = None, **how: Any) -> Expr:
    options = functions.named_options(expr.py, {"return_dtype": return_dtype, **how}, "skip_nulls=True")
    return expr.apply(lambda sql: fragments.udf(expr.py, function, sql, *options))


def _connected(symbol: str, expr: Expr, /, *others: Any) -> Any:
    return reduce(lambda left, right: left.binary(symbol, right, False), flat(others), expr)


class Accessor(PythonValue):
    """`expr.str`, `expr.dt`, `expr.list` and the like. Their methods go row by row."""

    def __init__(self, expr: Expr, kind: str) -> None:
        super().__init__(expr.py)
        self.expr, self.kind = expr, kind

    def other_attribute(self, name: str) -> Any:
        return Builtin(self.py, f"{describe(self)}.{name}", partial(self._call, f"{self.kind}.{name}"))

    def get_item(self, key: Any) -> Expr:
        return self._call("struct.field" if self.kind == "struct" else f"{self.kind}.get", key)

    def _call(self, name: str, /, *args: Any, **keywords: Any) -> Expr:
        expr = self.expr
        if name in _IN_SQL and not (args or keywords):
            return expr.apply(_IN_SQL[name].format)
        if name in ("str.join", "str.concat"):
            return aggregated(name, expr, *args, **keywords)
        if name == "struct.field" and "*" not in args:
            fields = [OutputColumn(called(name, "", expr, one).sql, one) for one in flat(args)]
            return expr.changed(outputs=fields)
        if name in ("struct.field", "struct.unnest", "list.explode", "cat.get_categories"):
            return expr.unfollowed(name, args, keywords)  # type: ignore[no-any-return]
        if name == "list.eval":
            args = (Builtin(self.py, describe(args), list),)
        return called(name, _NAMESPACE_SIGNATURES.get(name, ""), expr, *args, **keywords)


class Naming(PythonValue):
    """`expr.name`."""

    def __init__(self, expr: Expr) -> None:
        super().__init__(expr.py)
        self.expr = expr

    def _renamed(self, step: tuple[str, ...], rename: Callable[[str], str]) -> Expr:
        outputs = [OutputColumn(sql, rename(name)) for sql, name in self.expr.outputs]
        return self.expr.changed(outputs=outputs, renaming=(*self.expr.renaming, step))

    @operation()
    def suffix(self, suffix: str) -> Expr:
        return self._renamed(("affix", "", suffix), lambda name: name + suffix)

    @operation()
    def prefix(self, prefix: str) -> Expr:
        return self._renamed(("affix", prefix, ""), lambda name: prefix + name)

    @operation()
    def to_lowercase(self) -> Expr:
        return self._renamed(("lower",), str.lower)

    @operation()
    def to_uppercase(self) -> Expr:
        return self._renamed(("upper",), str.upper)

    @operation()
    def keep(self) -> Expr:
        return (
            self.expr
            if self.expr.each is not None or self.expr.outputs[1:]
            else self.expr.alias(self.expr.reads[0])
        )


def _map_batches(expr: Expr, /, *args: Any, **keywords: Any) -> Expr:
    return _mapped(expr, *args, **keywords).apply(lambda sql: sql + functions.ROW_WINDOW)


def _unique(expr: Expr, maintain_order: bool = False) -> Expr:
    build = partial(functions.call, "Expr.unique")
    return expr.apply(build, changes_rows=True, is_distinct=not expr.changes_rows)


_OPERATORS = {**functions.OPERATOR_METHODS, "and_": "&", "or_": "|"}
_NAMESPACES = ("str", "dt", "list", "arr", "struct", "cat", "bin")
Expr.operations |= {
    **{name: partial(called, f"Expr.{name}", signature) for name, signature in _ROW_BY_ROW.items()},
    **{name: partial(_across_rows, name, one) for name, one in (_ACROSS_ROWS | _OTHER_ROWS).items()},
    **{name: partial(aggregated, name) for name in AGGREGATES},
    **{name: partial(_connected, symbol) for name, symbol in _OPERATORS.items()},
    **{kind: attribute(kind)(partial(Accessor, kind=kind)) for kind in _NAMESPACES},
    "name": attribute("name")(partial(Naming)),
    **dict.fromkeys(("abs", "__abs__"), lambda expr: expr.apply("abs({})".format)),
    "is_null": lambda expr: expr.apply("({} IS NULL)".format),
    "is_not_null": lambda expr: expr.apply("(NOT {} IS NULL)".format),
    "not_": lambda expr: expr.unary("~"),
    "neg": lambda expr: expr.unary("-"),
    "pipe": lambda expr, function, /, *args, **keywords: expr.py.call(function, [expr, *args], keywords),
    "alias": Expr.alias, "exclude": Expr.exclude, "len": _length, "rank": _rank, "cast": cast,
    "fill_null": fill_null, "is_between": _is_between, "is_in": _is_in, "over": _over, "filter": _filter,
    "sort_by": _sort_by, "unique": _unique, "map_elements": _mapped, "apply": _mapped,
    "map_batches": _map_batches,
}  # fmt: skip
