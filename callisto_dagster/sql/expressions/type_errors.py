"""Argument types that an engine rejects. Only certain errors are listed, since a false one costs trust."""

from collections.abc import Sequence

from sqlglot import exp

from callisto_dagster.sql.expressions.functions import classes, first_argument, is_string_literal
from callisto_dagster.sql.expressions.python_steps import in_python_step, refused_in_python
from callisto_dagster.sql.expressions.tracing import tables_behind
from callisto_dagster.sql.expressions.values import Value
from callisto_dagster.sql.queries.scope import Scope
from callisto_dagster.sql.records import SqlProblem
from callisto_dagster.sql.session import BindSession

_TEXT, _NUMBER, _TIME, _BOOLEAN = "text", "number", "time", "boolean"
_STRICT = ("duckdb", "postgres", "trino", "bigquery")

_DATE_PARTS = (
    "Year Quarter Month Week Day DayOfWeek DayOfMonth DayOfYear Hour Minute Second "
    "Extract DateTrunc TimestampTrunc"
)
_DATE_FUNCTIONS = "DateDiff TimestampDiff DateAdd LastDay TimeToStr Dayname TimeToUnix"
_MATH = "Abs Round Floor Ceil Sqrt Ln Exp Pow Sign Neg Stddev StddevPop StddevSamp Variance VariancePop"
_STRINGS = (
    "Lower Upper Trim Substring Left Right Replace SplitPart Split Like ILike StartsWith Length Reverse Pad "
    "StrPosition RegexpReplace RegexpExtract RegexpLike"
)

# Engines, functions, and the types that they refuse as the first argument.
_FIRST_ARGUMENT: tuple[tuple[tuple[str, ...], str, tuple[str, ...]], ...] = (
    (_STRICT, _DATE_PARTS, (_TEXT, _NUMBER, _BOOLEAN)),
    (("duckdb", "trino", "bigquery"), _DATE_FUNCTIONS, (_TEXT, _BOOLEAN)),
    (_STRICT, _MATH, (_TEXT, _TIME, _BOOLEAN)),
    (_STRICT, "Sum", (_TEXT, _TIME)),
    (("postgres", "trino", "bigquery"), "Sum", (_BOOLEAN,)),
    (_STRICT, "Avg", (_TEXT, _BOOLEAN)),
    (_STRICT, _STRINGS, (_NUMBER, _TIME, _BOOLEAN)),
    (_STRICT, "LogicalAnd LogicalOr", (_TEXT, _NUMBER, _TIME)),
    (("duckdb",), _DATE_FUNCTIONS, (_NUMBER,)),
    (("duckdb",), "MD5 StrToTime", (_NUMBER, _TIME, _BOOLEAN)),
    (("duckdb",), "PercentileCont", (_TEXT, _BOOLEAN)),
    (("snowflake",), _DATE_PARTS, (_TEXT, _NUMBER, _BOOLEAN)),
    (("snowflake",), "Sum Abs Sqrt Ln Exp", (_TIME,)),
    (("snowflake",), "JSONExtract Explode", (_TEXT, _NUMBER, _TIME, _BOOLEAN)),
)
_REFUSED: dict[tuple[str, type], set[str]] = {}
for _engines, _names, _types in _FIRST_ARGUMENT:
    for _engine in _engines:
        for _cls in classes(_names):
            _REFUSED.setdefault((_engine, _cls), set()).update(_types)

_ARITHMETIC = classes("Add Sub Mul Div IntDiv Mod")
_ORDERINGS = classes("GT GTE LT LTE Between")
_EQUALITIES = classes("EQ NEQ")
_MIXERS = classes("Coalesce Case If Greatest Least")
_BOTH_DATES = classes("DateDiff TimestampDiff")
CHECKED = frozenset(cls for _, cls in _REFUSED) | _MIXERS | _ORDERINGS | {exp.In, exp.IntDiv}


def _suspects(node: exp.Expr, inputs: Sequence[Value]) -> list[Value]:
    if type(node) is exp.Extract or len(inputs) == 1:
        return list(inputs[:1])
    first = first_argument(node, inputs)
    return [*([first] if first else []), *(inputs[:1] if type(node) in _BOTH_DATES else ())]


def _refused(node: exp.Expr, inputs: Sequence[Value], engine: str) -> list[Value]:
    """The arguments that the engine would complain about."""
    cls = type(node)
    if refused := _REFUSED.get((engine, cls)):
        if cls is exp.JSONExtract and not node.args.get("variant_extract"):
            return []
        return [v for v in _suspects(node, inputs) if v.type in refused and not is_string_literal(v)]
    typed = [value for value in inputs if value.type != "unknown" and not is_string_literal(value)]
    if cls in _ARITHMETIC:
        return typed if engine in _STRICT and _bad_arithmetic(cls, inputs[0], inputs[1], engine) else []
    compares = cls in _MIXERS or cls in _ORDERINGS or (cls in _EQUALITIES and engine != "duckdb")
    if cls is exp.In:
        compares = engine != "duckdb" or node.args.get("query") is not None
    return typed if compares and _clash({value.type for value in typed}, engine) else []


def _bad_arithmetic(cls: type, left: Value, right: Value, engine: str) -> bool:
    types = ["unknown" if is_string_literal(value) else value.type for value in (left, right)]
    # In Postgres, JSON and extensions have operators that take text, so there the other side must be known.
    if _BOOLEAN in types or (_TEXT in types and (engine != "postgres" or _NUMBER in types)):
        return True
    if cls not in (exp.Add, exp.Sub):
        return _TIME in types
    if _NUMBER in types and any(type(value.node) is exp.Interval for value in (left, right)):
        return True
    if _NUMBER in types and any((value.declared or "").startswith("timestamp") for value in (left, right)):
        return True
    if cls is exp.Sub:
        return types == [_NUMBER, _TIME]
    return all((value.declared or "").startswith(("date", "timestamp")) for value in (left, right))


def _clash(types: set[str], engine: str) -> bool:
    if engine == "snowflake":  # it coerces text and flags when it reads the rows
        return {_NUMBER, _TIME} <= types
    if engine == "duckdb" and _NUMBER in types:
        types = types - {_BOOLEAN}
    return len(types & {_TEXT, _NUMBER, _TIME, _BOOLEAN}) > 1


def check_union(name: str, values: Sequence[Value], node: exp.Expr, session: BindSession) -> None:
    engine = session.rules.family
    typed = [value for value in values if type(value.node) is not exp.Literal or value.type != _TEXT]
    widens = engine == "duckdb" and any(value.type in (_TEXT, "unknown") for value in values)
    if not widens and _clash({value.type for value in typed}, engine) and not in_python_step(node):
        types = " and ".join(sorted({value.type for value in typed} - {"unknown"}))
        message = f"column {name} of a set operation mixes {types}"
        session.error("type", "union", message, node, tables_behind(Value("", typed), session))


def check_types(node: exp.Expr, inputs: Sequence[Value], scope: Scope) -> None:
    engine = scope.session.rules.family
    refused = _refused(node, inputs, engine) if engine else []
    in_python = refused_in_python(node, inputs)
    is_python = bool(refused or in_python) and in_python_step(node)
    if not (refused := in_python if is_python else refused):
        return
    name = _SHOWN.get(type(node)) or (node.sql_name().lower() if isinstance(node, exp.Func) else node.key)
    types = " and ".join(dict.fromkeys(value.type for value in refused))
    message = f"{name} does not take {types}: {scope.session.words.of(node)}"
    session, tables = scope.session, tables_behind(Value("", refused), scope.session)
    if is_python:  # It holds in any dialect.
        session.found.errors.append(SqlProblem(*session.place(node), "type", name, message, tables))
    else:
        session.error("type", name, message, node, tables)


_SHOWN: dict[type, str] = {
    exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.Neg: "-", exp.GT: ">",
    exp.GTE: ">=", exp.LT: "<", exp.LTE: "<=", exp.EQ: "=", exp.NEQ: "<>", exp.TimestampTrunc: "date_trunc",
    exp.JSONExtract: "a path", exp.Explode: "flatten",
}  # fmt: skip
