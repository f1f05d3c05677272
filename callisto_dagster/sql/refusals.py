"""Argument types that an engine refuses. Only sure refusals are listed: a false failure costs trust."""

from collections.abc import Sequence

from sqlglot import exp

from callisto_dagster.sql.functions import classes, first_argument, is_string_literal
from callisto_dagster.sql.scope import Scope
from callisto_dagster.sql.tracing import tables_behind
from callisto_dagster.sql.values import Value

_TEXT, _NUMBER, _TIME, _BOOLEAN = "text", "number", "time", "boolean"
_STRICT = ("duckdb", "postgres", "trino", "bigquery")

_DATE_PARTS = "Year Quarter Month Week Day DayOfWeek DayOfMonth DayOfYear Hour Minute Second"
_TRUNCATIONS = "DateTrunc TimestampTrunc"
_MATH = "Abs Round Floor Ceil Sqrt Ln Exp Neg Stddev StddevPop StddevSamp Variance VariancePop"
_STRINGS = (
    "Lower Upper Trim Substring Left Right Replace SplitPart Like ILike StartsWith Length RegexpReplace"
)

# Engines, functions, and the types that they refuse as the first argument.
_FIRST_ARGUMENT: tuple[tuple[tuple[str, ...], str, tuple[str, ...]], ...] = (
    ((*_STRICT, "snowflake"), f"{_TRUNCATIONS} {_DATE_PARTS} Extract", (_TEXT, _BOOLEAN)),
    (("duckdb", "postgres", "trino", "bigquery"), f"{_DATE_PARTS} {_TRUNCATIONS} Extract", (_NUMBER,)),
    (("duckdb", "trino", "bigquery"), "DateDiff TimestampDiff DateAdd LastDay TimeToStr", (_TEXT, _BOOLEAN)),
    (("duckdb",), "DateDiff LastDay TimeToStr", (_NUMBER,)),
    (_STRICT, f"Sum Avg {_MATH}", (_TEXT,)),
    (_STRICT, _MATH, (_BOOLEAN,)),
    ((*_STRICT, "snowflake"), "Sum Abs Sqrt Ln Exp", (_TIME,)),
    (("duckdb",), "Round Floor Ceil Neg", (_TIME,)),
    (("postgres", "trino", "bigquery"), "Sum", (_BOOLEAN,)),
    (_STRICT, "Avg", (_BOOLEAN,)),
    (_STRICT, _STRINGS, (_NUMBER, _TIME, _BOOLEAN)),
    (("duckdb",), "MD5 StrToTime", (_NUMBER, _TIME, _BOOLEAN)),
    (("snowflake",), "JSONExtract", (_TEXT, _NUMBER, _TIME, _BOOLEAN)),
)
_REFUSED: dict[tuple[str, type], set[str]] = {}
for _engines, _names, _types in _FIRST_ARGUMENT:
    for _engine in _engines:
        for _cls in classes(_names):
            _REFUSED.setdefault((_engine, _cls), set()).update(_types)

_ARITHMETIC = classes("Add Sub Mul Div Mod")
_ORDERINGS = classes("GT GTE LT LTE Between")
_EQUALITIES = classes("EQ NEQ")
_MIXERS = classes("Coalesce Case If Greatest Least")
_BOTH_DATES = classes("DateDiff TimestampDiff")
CHECKED = frozenset(cls for _, cls in _REFUSED) | _MIXERS | _ORDERINGS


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
    if engine not in _STRICT:
        return []
    typed = [value for value in inputs if value.type != "unknown" and not is_string_literal(value)]
    return typed if _clash(cls, {value.type for value in typed}, engine) else []


def _clash(cls: type, types: set[str], engine: str) -> bool:
    if cls in _ARITHMETIC:
        # Postgres lets extensions and JSON define operators on text, so it needs the other side too.
        on_text = _TEXT in types and (engine != "postgres" or _NUMBER in types)
        return on_text or (_TIME in types and cls not in (exp.Add, exp.Sub))
    if cls in _MIXERS or cls in _ORDERINGS or (cls in _EQUALITIES and engine != "duckdb"):
        scalars = types & {_TEXT, _NUMBER, _TIME}
        return len(scalars) > 1
    return False


def check_types(node: exp.Expr, inputs: Sequence[Value], scope: Scope) -> None:
    engine = scope.session.rules.family
    refused = _refused(node, inputs, engine) if engine else []
    if not refused:
        return
    name = _SHOWN.get(type(node)) or (node.sql_name().lower() if isinstance(node, exp.Func) else node.key)
    types = " and ".join(dict.fromkeys(value.type for value in refused))
    message = f"{name} does not take {types}: {scope.session.words.of(node)}"
    scope.session.error("type", name, message, node, tables_behind(Value("", refused), scope.session))


_SHOWN: dict[type, str] = {
    exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.Neg: "-", exp.GT: ">",
    exp.GTE: ">=", exp.LT: "<", exp.LTE: "<=", exp.EQ: "=", exp.NEQ: "<>", exp.TimestampTrunc: "date_trunc",
    exp.JSONExtract: "a path",
}  # fmt: skip
