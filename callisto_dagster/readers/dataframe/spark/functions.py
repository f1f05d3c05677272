"""`pyspark.sql.functions` and `snowflake.snowpark.functions`. Most are the SQL function of the same name."""

import builtins
from collections.abc import Callable
from functools import partial
from typing import Any

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.column_names import EachName
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.natives import UnknownItems, flat, is_known
from callisto_dagster.readers.dataframe.python.objects import Instance, Partial, PythonFunction
from callisto_dagster.readers.dataframe.python.outside_calls import call_later
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    Builtin,
    CannotFollowError,
    Keywords,
    PythonValue,
    Unknown,
    describe_call,
    operation,
)
from callisto_dagster.readers.dataframe.session_state import SessionState
from callisto_dagster.readers.dataframe.spark.column import (
    DIRECTIONS,
    SparkColumn,
    as_column,
    as_condition,
    as_key,
    as_value,
    reference,
)
from callisto_dagster.readers.dataframe.spark.datatypes import DataType, StructType
from callisto_dagster.readers.dataframe.spark.flavors import Flavor
from callisto_dagster.readers.dataframe.spark.signatures import ALIASES, SIGNATURES

# `from pyspark.sql.functions import *` hides these built-ins, and no others.
_HIDDEN_BUILT_INS = frozenset(
    {"abs", "ascii", "bin", "filter", "hash", "hex", "max", "min", "pow", "round", "slice", "sum"}
)
_NOT_FUNCTIONS = frozenset(
    {"spark", "session", "dbutils", "display", "displayHTML", "sc", "sqlContext", "dbt"}
)
_DISTINCT = {"countDistinct": "count", "count_distinct": "count", "sumDistinct": "sum", "sum_distinct": "sum"}
_NAMED_AFTER_CALL = (
    "sum", "avg", "min", "max", "count", "first", "last", "collect_list", "collect_set", "median", "year",
    "quarter", "month", "hour", "upper", "lower",
)  # fmt: skip
_TABLE_FUNCTIONS = ("explode", "explode_outer", "flatten")


def function(flavor: Flavor, name: str) -> Callable[..., Any] | None:
    """What `functions.<name>` does, as `f(py, *args, **keywords)`."""
    if name in _SPECIAL:
        return partial(_SPECIAL[name], flavor)
    is_built_in = hasattr(builtins, name) and name not in _HIDDEN_BUILT_INS
    if (
        is_built_in
        or name in _NOT_FUNCTIONS
        or not (name.isidentifier() and name.isascii() and name[0].islower())
    ):
        return None
    return partial(_called, flavor, name)


def _called(flavor: Flavor, name: str, py: Evaluator, /, *args: Any, **keywords: Any) -> SparkColumn:
    if name in DIRECTIONS:
        return as_column(py, flavor, *args, **keywords).sorted(name)
    parameters = SIGNATURES[flavor.is_snowpark].get(name, ())
    takes_any_number = not parameters or parameters[-1].startswith("...")
    given = flat(args) if takes_any_number else list(args)
    for parameter in parameters[len(given) :]:
        if parameter.rstrip("'") not in keywords:
            break
        given.append(keywords.pop(parameter.rstrip("'")))
    is_literal = [parameter.endswith("'") for parameter in parameters] + [parameters[-1:] == ("...'",)] * len(
        given
    )
    sql = [_argument(py, flavor, one, literal) for one, literal in zip(given, is_literal, strict=False)]
    called = _DISTINCT.get(name) or ALIASES[flavor.is_snowpark].get(name, name)
    column = SparkColumn(
        py, flavor, f"{py.place.mark}{called}({'DISTINCT ' * (name in _DISTINCT)}{', '.join(sql)})"
    )
    if keywords:
        return column.unfollowed(
            "keywords", (), {key: _keyword(py, flavor, key, one) for key, one in keywords.items()}
        )
    column.name = _implied_name(flavor, called, name, given)
    column.is_table_function = flavor.is_snowpark and name in _TABLE_FUNCTIONS
    column.aliases = [f"c{at}" for at in range(len(given) - 1)] if name == "json_tuple" else ()
    return column


def _keyword(py: Evaluator, flavor: Flavor, key: str, value: Any) -> Any:
    return as_column(py, flavor, value) if key.rstrip("12") in ("col", "e") else value


def _argument(py: Evaluator, flavor: Flavor, value: Any, is_literal: bool) -> str:
    if isinstance(value, DataType | StructType):
        return fragments.string(value.text)
    if isinstance(value, PythonFunction):
        return _lambda(py, flavor, value)
    if isinstance(value, dict):
        return fragments.constant(py, value)
    if (isinstance(value, SparkColumn) and value.each) or (
        isinstance(value, UnknownItems) and not isinstance(value, EachName)
    ):
        return f"python({fragments.constant(py, value)}, *)"
    if isinstance(value, EachName) and not is_literal:
        return as_column(py, flavor, value).sql if value.is_single else as_key(py, flavor, value)
    is_name = isinstance(value, str) and not is_literal
    return as_column(py, flavor, value).sql if is_name else as_value(py, flavor, value)


def _lambda(py: Evaluator, flavor: Flavor, function: PythonFunction) -> str:
    """The function that `transform` or `filter` applies to an array's elements."""
    names = [f"x{py.depth}_{at}" if py.depth or at else "element" for at in range(len(function.parameters))]
    body = as_value(py, flavor, py.call(function, [SparkColumn(py, flavor, name) for name in names]))
    return f"({', '.join(names)}) -> {body}" if names[1:] else f"{names[0]} -> {body}"


def _implied_name(flavor: Flavor, called: str, name: str, given: list[Any]) -> str | None:
    """The name that the engine gives a simple call with no alias."""
    if called not in _NAMED_AFTER_CALL or len(given) != 1 or not isinstance(given[0], str | SparkColumn):
        return None
    inner = given[0] if isinstance(given[0], str) else given[0].name if given[0].is_reference else None
    if inner is None or not is_known(inner):
        return None
    text = f"{called}({'DISTINCT ' * (name in _DISTINCT)}{'1' if inner == '*' else inner})"
    return text.upper() if flavor.is_snowpark else text


def _col(flavor: Flavor, py: Evaluator, col: Any, name: Any = None) -> SparkColumn:
    return reference(py, flavor, col) if name is None else reference(py, flavor, name, f"{flavor.name(col)}.")


def _lit(flavor: Flavor, py: Evaluator, col: Any) -> SparkColumn:
    return SparkColumn(py, flavor, as_value(py, flavor, col))


def _expr(flavor: Flavor, py: Evaluator, sql: str) -> SparkColumn:
    return SqlColumn(py, flavor, fragments.user_sql(py, sql, flavor.engine.dialect))


class SqlColumn(SparkColumn):
    """`expr(...)`. In a select list it stands as it was written, since it may have an alias."""

    def __init__(self, py: Evaluator, flavor: Flavor, written: str) -> None:
        super().__init__(py, flavor, f"({written})")
        self.written = written


def _when(flavor: Flavor, py: Evaluator, condition: Any, value: Any) -> SparkColumn:
    return SparkColumn(
        py, flavor, f"CASE WHEN {as_condition(py, flavor, condition)} THEN {as_value(py, flavor, value)} END"
    )


def _struct(flavor: Flavor, py: Evaluator, *cols: Any) -> SparkColumn:
    fields = []
    for value in flat(cols):
        if isinstance(value, UnknownItems) or getattr(value, "each", None):
            return SparkColumn(py, flavor, f"python({fragments.constant(py, cols)}, *)")
        column = as_column(py, flavor, value)
        name = column.aliases[0] if column.aliases else None if column.is_star else column.name
        fields.append(f"{column.sql} AS {flavor.name(name)}" if name else column.sql)
    return SparkColumn(py, flavor, f"struct({', '.join(fields)})")


def _time_window(
    name: str, flavor: Flavor, py: Evaluator, time_column: Any, *spans: Any, **named: Any
) -> SparkColumn:
    """Spark's `window` and `session_window` give a struct of `start` and `end`."""
    over = f"{as_column(py, flavor, time_column).sql}, {fragments.constant(py, [name, spans, named])}"
    bounds = (f"window_{bound}({over}) AS {fragments.name(bound)}" for bound in ("start", "end"))
    return SparkColumn(py, flavor, f"struct({', '.join(bounds)})", name)


def _call_function(flavor: Flavor, py: Evaluator, name: Any, *args: Any) -> SparkColumn:
    """A function of the engine or of the catalog, by its name."""
    if registered := py.shared(SessionState).functions.get(name.lower()):
        return SparkColumn(py, flavor, registered.call(args, {}).sql)
    if not all(part.isidentifier() for part in name.split(".")):
        raise CannotFollowError
    given = (_argument(py, flavor, one, flavor.is_snowpark) for one in flat(args))
    return SparkColumn(py, flavor, f"{py.place.mark}{name}({', '.join(given)})")


def _builtin(flavor: Flavor, py: Evaluator, name: str) -> Builtin:
    return Builtin(py, f"builtin {name}", partial(_call_function, flavor, py, name))


class UserFunction(PythonValue):
    """A UDF. It counts as a hash of its code, and of all that the code uses, over its arguments."""

    def __init__(self, py: Evaluator, flavor: Flavor, function: Any, options: Any) -> None:
        super().__init__(py)
        self.flavor, self.function, self.options = flavor, function, options

    def call(self, args: Arguments, keywords: Keywords) -> SparkColumn:
        given = [_argument(self.py, self.flavor, one, False) for one in [*flat(args), *keywords.values()]]
        named = [fragments.constant(self.py, list(keywords))] if keywords else []
        return SparkColumn(
            self.py, self.flavor, f"{self.py.place.mark}udf({', '.join([self.used(), *given, *named])})"
        )

    def used(self) -> str:
        """The constant that stands for its code in a call."""
        self.py.shared(SessionState).used_functions.add(self)
        return fragments.constant(self.py, [self.function, self.options])

    @operation("asNondeterministic")
    def same(self) -> "UserFunction":
        return self


def make_udf(flavor: Flavor, py: Evaluator, *args: Any, **keywords: Any) -> Any:
    """`udf(f, type)`, or `udf(type)` as a decorator."""
    given = [
        *args,
        *(keywords.pop(key) for key in ("f", "func", "returnType", "return_type") if key in keywords),
    ]
    code = next(
        (
            one
            for one in given[:1]
            if isinstance(one, PythonFunction | Partial | Builtin | Unknown | Instance)
        ),
        None,
    )
    if code is None:
        return Builtin(
            py,
            describe_call("udf", given, keywords),
            lambda decorated: make_udf(flavor, py, decorated, *given, **keywords),
        )
    types = [getattr(one, "text", one) for one in given[1:]] or ["string"]
    made = UserFunction(
        py, flavor, code, [types, {key: one for key, one in keywords.items() if key != "session"}]
    )
    if isinstance(keywords.get("name"), str):
        register(py, keywords["name"], made, is_permanent=bool(keywords.get("is_permanent")))
    return made


def register(py: Evaluator, name: str, function: UserFunction, *, is_permanent: bool = False) -> None:
    """Makes it callable by name from the job's SQL."""
    py.shared(SessionState).functions[name.lower()] = function

    def publish() -> None:
        if is_permanent or function not in py.shared(SessionState).used_functions:
            py.effect("a function that other code may call", f"{name} {fragments.constant(py, function)}")

    call_later(py, lambda: call_later(py, publish))


def _test(suffix: str) -> Callable[..., SparkColumn]:
    return lambda flavor, py, col: SparkColumn(py, flavor, f"({as_column(py, flavor, col).sql} {suffix})")


def _cast(flavor: Flavor, py: Evaluator, column: Any, to: Any) -> SparkColumn:
    return as_column(py, flavor, column).cast(to)


_SPECIAL: dict[str, Callable[..., Any]] = {
    "col": _col, "column": _col, "lit": _lit, "expr": _expr, "sql_expr": _expr, "when": _when,
    "struct": _struct, "call_udf": _call_function, "call_function": _call_function,
    "call_builtin": _call_function, "builtin": _builtin, "function": _builtin, "udf": make_udf,
    "pandas_udf": make_udf, "isnull": _test("IS NULL"), "is_null": _test("IS NULL"),
    "isnotnull": _test("IS NOT NULL"), "cast": _cast,
    "not_": lambda flavor, py, col: as_column(py, flavor, col).unary("~"),
    "broadcast": lambda flavor, py, df: df,
    **{name: partial(_time_window, name) for name in ("window", "session_window")},
    # Its values follow the order of the rows.
    "monotonically_increasing_id": lambda flavor, py: SparkColumn(py, flavor, "python(row_number() OVER ())"),
}  # fmt: skip
