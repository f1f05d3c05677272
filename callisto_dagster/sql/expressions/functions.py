"""What the binder knows about functions: their result types, and which multiply rows."""

import re
from collections.abc import Sequence

from sqlglot import exp

from callisto_dagster.sql.expressions import treatments
from callisto_dagster.sql.expressions.values import Value
from callisto_dagster.sql.records import CoarseType
from callisto_dagster.sql.records.datatypes import read_type


def classes(names: str) -> frozenset[type]:
    return frozenset(getattr(exp, name) for name in names.split())


GENERATORS = classes("Explode ExplodeOuter Posexplode PosexplodeOuter Inline Unnest ExplodingGenerateSeries")
GENERATOR_NAMES = re.compile(
    r"jsonb?_(array_elements|each|object_keys|to_recordset|populate_recordset|path_query)(_text)?"
    r"|regexp_(split_to_table|matches)|string_to_table|generate_subscripts|stack|inline_outer|arrayjoin"
)
NOTABLE = GENERATORS.union(treatments.BY_CLASS)
KEEP_FIELDS = classes("ParseJSON Coalesce ToVariant Kwarg Limit Distinct IgnoreNulls")
ORDER_BLIND = classes("Sum Avg Count CountIf Min Max LogicalAnd LogicalOr Median Stddev StddevPop StddevSamp")
PICKS_A_ROW = classes("Lag Lead FirstValue LastValue NthValue")

_RESULTS: dict[CoarseType, str] = {
    "number": "Count CountIf ApproxDistinct RowNumber Rank DenseRank Ntile PercentRank CumeDist Length "
    "DateDiff TimestampDiff DatetimeDiff Year Quarter Month Week Day DayOfWeek DayOfMonth DayOfYear Hour "
    "Minute Second Sqrt Ln Log Exp Pow Sign StrPosition ArraySize Stddev StddevPop StddevSamp Variance "
    "VariancePop ToNumber SafeDivide",
    "text": "Lower Upper Initcap Trim Left Right Replace SplitPart RegexpReplace MD5 ConcatWs GroupConcat "
    "TimeToStr ToChar Pad",
    "time": "CurrentDate CurrentTimestamp CurrentDatetime Date StrToDate StrToTime TsOrDsToDate UnixToTime "
    "LastDay DateFromParts TimestampFromParts ConvertTimezone AddMonths",
    "boolean": "Is In Between Like ILike RegexpLike Boolean StartsWith LogicalAnd LogicalOr",
    "semi-structured": "Array ArrayAgg Map VarMap StarMap ParseJSON Split ToVariant",
}
_RESULT_OF = {cls: coarse for coarse, names in _RESULTS.items() for cls in classes(names)}
_SIZELESS: dict[str | None, str] = {
    **{name: name for name in ("int", "bigint", "date", "boolean", "text")},
    **{"integer": "int", "varchar": "text", "string": "text"},
}
_LIKE_ALL_ARGUMENTS = classes("Coalesce Greatest Least")
# These give their first argument's type, provided that it is one of the types listed.
_LIKE_FIRST_ARGUMENT: dict[type, tuple[str, ...]] = {
    **dict.fromkeys(classes("Sum Abs Round Floor Ceil Neg"), ("number",)),
    **dict.fromkeys(classes("Avg Median"), ("number", "time")),
    **dict.fromkeys(classes("DateTrunc TimestampTrunc DateAdd DateSub TimestampAdd"), ("time",)),
    **dict.fromkeys(classes("Substring Concat Reverse"), ("text",)),
    **dict.fromkeys(
        classes("Min Max AnyValue Nullif Distinct IgnoreNulls ArgMax ArgMin First Last") | PICKS_A_ROW,
        ("number", "text", "time", "boolean", "semi-structured"),
    ),
}


def is_string_literal(value: Value) -> bool:
    """Whether it is a quoted literal, which takes whatever type is needed. Once selected, it is text."""
    node = value.node
    return type(node) is exp.Literal and value.type == "text" and type(node.parent) is not exp.Alias


def common_type(values: Sequence[Value]) -> CoarseType:
    given = [value for value in values if type(value.node) is not exp.Null]
    types = {value.type for value in given if not is_string_literal(value)} or {value.type for value in given}
    return types.pop() if len(types) == 1 else "unknown"


def first_argument(node: exp.Expr, inputs: Sequence[Value]) -> Value | None:
    """The value of `this`, given the inputs as they are bound: in the order of the arguments' names."""
    if not isinstance(node.args.get("this"), exp.Expr):
        return inputs[0] if len(inputs) == 1 else None
    later = sum(isinstance(arg, exp.Expr) for key, arg in node.args.items() if key > "this")
    return inputs[-1 - later] if later < len(inputs) else None


def result_type(node: exp.Expr, inputs: Sequence[Value]) -> CoarseType:
    cls = type(node)
    if cls in _RESULT_OF:
        return _RESULT_OF[cls]
    if cls is exp.Extract:
        return "time" if node.name.lower() in ("date", "time", "datetime") else "number"
    if cls in _LIKE_ALL_ARGUMENTS:
        return common_type(inputs)
    if cls in _LIKE_FIRST_ARGUMENT:
        first = inputs[0] if len(inputs) == 1 else first_argument(node, inputs)
        if first is not None and first.type in _LIKE_FIRST_ARGUMENT[cls]:
            return first.type
    return "unknown"


def operator_type(cls: type, left: Value, right: Value) -> CoarseType:
    if cls is exp.DPipe:
        types = (left.type, right.type)
        return "text" if "text" in types and "semi-structured" not in types else "unknown"
    moved = right.type == "number" or type(right.node) is exp.Interval
    return "time" if left.type == "time" and moved and cls in (exp.Add, exp.Sub) else "unknown"


def is_same_type(known: str | None, wanted: str | None, dialect: str) -> bool:
    """Whether a cast changes nothing. Types with a size never count, since metadata may omit the size."""
    if wanted == "varchar" and dialect in ("tsql", "fabric", "redshift"):
        return False  # there, it has a default size
    return known in _SIZELESS and _SIZELESS[known] == _SIZELESS.get(wanted)


def type_of(node: exp.Expr) -> tuple[CoarseType, str | None]:
    """The coarse type and the name of a type written in SQL."""
    kind = node.args.get("this")
    sizes = node.args.get("expressions")
    plain = not node.args.get("nested") and not node.args.get("kind")
    if plain and isinstance(kind, exp.DType) and all(type(size) is exp.DataTypeParam for size in sizes or ()):
        return read_type(f"{kind.value}({','.join(size.name for size in sizes)})" if sizes else kind.value)
    if node.find(exp.ColumnConstraint):
        node = node.copy()
        for rule in list(node.find_all(exp.ColumnConstraint)):
            if isinstance(rule.args.get("kind"), exp.CommentColumnConstraint | exp.Properties):
                rule.pop()  # A field's description is no part of its type.
    return read_type(node.sql(comments=False))
