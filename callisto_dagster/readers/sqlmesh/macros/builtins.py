"""The built-in macros that write SQL from their arguments. Each reads the same columns as SQLMesh's own."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlglot import exp

from callisto_dagster.model.code import DeclaredColumn
from callisto_dagster.model.spelling import column_name, split_name
from callisto_dagster.readers.sqlmesh.tokens import Tokens, items, name_of, text_of
from callisto_dagster.sql.dialects import grammar_of

_PERIODS = ("day", "week", "month", "quarter", "year")


class MacroTables(NamedTuple):
    dialect: str
    columns_of: Callable[[Tokens], Sequence[DeclaredColumn] | None]


def in_sql(column: str, dialect: str) -> str:
    """A column's spelling as SQL, in quotes since it may be a keyword."""
    bare = column.strip('"')
    folded = next(one for one in (bare, bare.upper()) if column_name(one, True, dialect) == column)
    return exp.to_identifier(folded, quoted=True).sql(grammar_of(dialect))


def _spelled(name: Tokens, dialect: str) -> str:
    return column_name(name_of(name), name[0].kind == "quoted" and name[0].text[0] != "'", dialect)


def star(
    warehouse: MacroTables,
    relation: Tokens,
    alias: Tokens = (),
    exclude: Tokens = (),
    prefix: Tokens = (),
    suffix: Tokens = (),
    quote_identifiers: Tokens = (),
    except_: Tokens = (),
) -> str:
    dialect, table = warehouse.dialect, text_of(alias or relation[-1:])
    left_out = {_spelled(one, dialect): name_of(one) for one in items(exclude or except_)}
    before, after = name_of(prefix), name_of(suffix)
    columns = warehouse.columns_of(relation)
    if columns is None:
        if before or after:
            raise LookupError(text_of(relation))
        return f"{table}.*" + (f" EXCEPT ({', '.join(left_out.values())})" if left_out else "")
    selected = []
    for name in (in_sql(one.name, dialect) for one in columns if one.name not in left_out):
        new = f"{before}{name[1:-1]}{after}"
        quoted = new if text_of(quote_identifiers).lower() == "false" else f"{name[0]}{new}{name[-1]}"
        selected.append(f"{table}.{name} AS {quoted}")
    return ", ".join(selected)


def union(warehouse: MacroTables, *tables: Tokens, is_all: bool, takes_others: bool) -> str:
    """The columns that all the tables have."""
    known = [warehouse.columns_of(table) for table in tables]
    if None in known:
        raise LookupError(text_of(tables[known.index(None)]))
    names = [[column.name for column in columns or ()] for columns in known]
    shared = ", ".join(
        in_sql(name, warehouse.dialect) for name in names[0] if all(name in one for one in names)
    )
    queries = [f"SELECT {shared} FROM {text_of(table)}" for table in (tables if takes_others else tables[:1])]
    return (" UNION ALL " if is_all else " UNION DISTINCT ").join(queries)


def generate_surrogate_key(_: MacroTables, *fields: Tokens, hash_function: Tokens = ()) -> str:
    parts = (f"COALESCE(CAST({text_of(one)} AS TEXT), '_sqlmesh_surrogate_key_null_')" for one in fields)
    separated = ", '|', ".join(parts)
    return f"{name_of(hash_function) or 'MD5'}(CONCAT({separated}))"


def _null_safe(sign: str) -> Callable[..., str]:
    def macro(_: MacroTables, *fields: Tokens) -> str:
        all_null = " AND ".join(f"({text_of(one)}) IS NULL" for one in fields)
        result = f" {sign} ".join(f"COALESCE({text_of(one)}, 0)" for one in fields)
        return f"CASE WHEN {all_null} THEN NULL ELSE {result} END"

    return macro


def safe_div(_: MacroTables, numerator: Tokens, denominator: Tokens) -> str:
    return f"({text_of(numerator)}) / NULLIF({text_of(denominator)}, 0)"


def _connected(word: str) -> Callable[..., str]:
    def macro(_: MacroTables, *conditions: Tokens) -> str:
        texts = [text for text in map(text_of, conditions) if text.lower() != "null"]
        return f" {word} ".join(f"({text})" for text in texts) or "TRUE"

    return macro


def haversine_distance(
    _: MacroTables, lat1: Tokens, lon1: Tokens, lat2: Tokens, lon2: Tokens, unit: Tokens = ()
) -> str:
    y1, x1, y2, x2 = (f"({text_of(one)})" for one in (lat1, lon1, lat2, lon2))
    north, east = (f"POWER(SIN(RADIANS(({end} - {start}) / 2)), 2)" for start, end in ((y1, y2), (x1, x2)))
    rate = {"mi": 1.0, "km": 1.60934}[name_of(unit) or "mi"]
    return f"7922 * ASIN(SQRT({north} + COS(RADIANS({y1})) * COS(RADIANS({y2})) * {east})) * {rate}"


def pivot(
    warehouse: MacroTables,
    column: Tokens,
    values: Tokens,
    alias: Tokens = (),
    agg: Tokens = (),
    cmp: Tokens = (),
    prefix: Tokens = (),
    suffix: Tokens = (),
    then_value: Tokens = (),
    else_value: Tokens = (),
    quote: Tokens = (),
    distinct: Tokens = (),
) -> str:
    selected = []
    for value in items(values):
        test = f"{text_of(column)} {name_of(cmp) or '='} {text_of(value)}"
        case = f"CASE WHEN {test} THEN {text_of(then_value) or 1} ELSE {text_of(else_value) or 0} END"
        sql = f"{name_of(agg) or 'SUM'}({'DISTINCT ' * (text_of(distinct).lower() == 'true')}{case})"
        name = exp.to_identifier(
            name_of(prefix) + name_of(value) + name_of(suffix), quoted=text_of(quote).lower() != "false"
        )
        selected.append(
            sql
            if text_of(alias).lower() == "false"
            else f"{sql} AS {name.sql(grammar_of(warehouse.dialect))}"
        )
    return ", ".join(selected)


def deduplicate(_: MacroTables, relation: Tokens, partition_by: Tokens, order_by: Tokens) -> str:
    keys, order = ", ".join(map(text_of, items(partition_by))), ", ".join(map(name_of, items(order_by)))
    window = f"PARTITION BY {keys} ORDER BY {order}"
    return f"SELECT * FROM {text_of(relation)} QUALIFY ROW_NUMBER() OVER ({window}) = 1"


def date_spine(warehouse: MacroTables, datepart: Tokens, start_date: Tokens, end_date: Tokens) -> str:
    period = _PERIODS[_PERIODS.index(name_of(datepart).lower())]
    dates = f"GENERATE_DATE_ARRAY({text_of(start_date)}, {text_of(end_date)}, INTERVAL '1' {period})"
    alias = "day" if warehouse.dialect == "bigquery" else "spine(day)"
    return f"SELECT CAST(day AS DATE) AS date_{period} FROM UNNEST({dates}) AS {alias}"


def resolve_template(_: MacroTables, template: Tokens, mode: Tokens = (), *, this_model: str) -> str:
    parts = ["", "", *(text for text, _ in split_name(this_model))][-3:]
    text = name_of(template)
    for name, part in zip(("catalog", "schema", "table"), parts, strict=True):
        text = text.replace(f"@{{{name}_name}}", part)
    return text.lstrip(".") if name_of(mode).lower() == "table" else f"'{text}'"


BUILTINS: dict[str, Callable[..., str]] = {
    **{
        one.__name__: one
        for one in (
            star,
            generate_surrogate_key,
            safe_div,
            haversine_distance,
            pivot,
            deduplicate,
            date_spine,
        )
    },
    "safe_add": _null_safe("+"),
    "safe_sub": _null_safe("-"),
    "and": _connected("AND"),
    "or": _connected("OR"),
}
