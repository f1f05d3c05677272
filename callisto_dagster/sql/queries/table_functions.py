"""Table functions: FLATTEN, UNNEST, explode and their kin, and those that we know nothing about."""

import re
from collections.abc import Sequence
from math import ceil

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.binding import bind_all, bind_call, bind_expression
from callisto_dagster.sql.expressions.columns import field_of
from callisto_dagster.sql.expressions.structs import field_names
from callisto_dagster.sql.expressions.type_errors import check_types
from callisto_dagster.sql.expressions.values import (
    ANY_FIELD,
    CARRY,
    COMPUTE,
    JOIN,
    Rel,
    Unlisted,
    Value,
    opaque,
    rel_of,
)
from callisto_dagster.sql.queries.renaming import alias_columns
from callisto_dagster.sql.queries.scope import Aliases, Scope
from callisto_dagster.sql.queries.table_names import location_at
from callisto_dagster.sql.records import UnlistedColumns
from callisto_dagster.sql.routines.calls import bind_table_call

_FLATTEN = ("seq", "key", "path", "index", "value", "this")
_KNOWN_COLUMNS = {
    **dict.fromkeys(("split_to_table", "strtok_split_to_table"), ("seq", "index", "value")),
    **dict.fromkeys(("json_each", "jsonb_each", "json_each_text", "jsonb_each_text"), ("key", "value")),
    **dict.fromkeys(
        (f"{kind}_array_elements{text}" for kind in ("json", "jsonb") for text in ("", "_text")), ("value",)
    ),
    "string_split": ("value",),
    "generator": (),
}
_SINGLE_COLUMN = frozenset(
    {"generate_series", "exploding_generate_series", "range", "regexp_split_to_table", "string_to_table"}
)
_READS_NO_TABLE = re.compile(r"json|regexp|xml|stack|inline|parse_url|open_?j")


def _element(array: Value, node: exp.Expr | None = None) -> Value:
    return Value(digest("element", array.fp), (array,), CARRY, node=node, path=(ANY_FIELD,), generated=True)


def _derived(source: Value, label: str) -> Value:
    return Value(digest(label, source.fp), (source,), COMPUTE, node=source.node, generated=True)


def _rows_of(call: Value, names: Sequence[str], values: Sequence[Value]) -> Rel:
    return Rel(list(names), list(values), digest("rows", call.fp), Value("", (call,), JOIN))


def elements(array: Value, name: str, with_fields: bool = False, node: exp.Expr | None = None) -> Rel:
    """One row for each element. With `with_fields`, a struct's fields are columns too."""
    element = _element(array, node)
    rel = _rows_of(array, [name], [element])
    rel.element = element
    if with_fields:
        names = field_names(array, element=True)
        if names:
            rel = rel.with_columns(names, [field_of(element, [field]) for field in names])
        elif "struct" in (array.declared or "struct") or "<" not in (array.declared or ""):
            rel.unlisted = (Unlisted(UnlistedColumns(None, element.fp, position=1), element),)
    return rel


def bind_table_function(
    node: exp.Expr, scope: Scope, alias: str | None, columns: Sequence[exp.Expr]
) -> tuple[Rel, str | None]:
    call = node.this if isinstance(node, exp.Table | exp.TableFromRows) and node.this else node
    names = [scope.session.name(column) for column in columns]
    generators, aliases, scope.aliases = list(scope.generators), scope.aliases, None
    scope.correlations += 1
    if isinstance(call, exp.Unnest):
        rel = _unnest(call, scope, alias, names)
    elif isinstance(call, exp.Explode) and scope.session.dialect == "snowflake":
        scope.aliases = _if_no_column(aliases, scope)
        rel = _flatten(call, scope, names)
    elif isinstance(call, exp.Pivot):
        rel = _attributes(call.this, scope)
    elif isinstance(call, exp.Explode):
        rel = _explode(call, scope, names)
    elif known := bind_table_call(call, scope, bind_expression):
        rel = alias_columns(known, columns, scope.session) if columns else known
    else:
        rel = _other(call, scope, alias, names)
    if node.args.get("ordinality") and "ordinality" not in rel.names and not names:
        rel = rel.with_columns(
            [*rel.names, "ordinality"], [*rel.values, Value(digest("ordinality", rel.rows))]
        )
    scope.generators, scope.aliases = generators, aliases
    # BigQuery's `UNNEST(a) AS x` names the element, which sqlglot keeps as a column.
    return rel, names[0] if names and alias is None and rel.element else _function_name(call)


def _function_name(call: exp.Expr) -> str:
    call = call.expression if isinstance(call, exp.Dot) else call
    if isinstance(call, exp.Anonymous):
        return call.name.lower()
    return (call.sql_name() if isinstance(call, exp.Func) else call.key).lower()


def _if_no_column(aliases: Aliases | None, scope: Scope) -> Aliases | None:
    """FLATTEN may take an item of the select list, provided that it needs only the tables before it."""
    if aliases is None or any(source.rel.unlisted for source in scope.inputs):
        return None

    def meaning(name: str, column: Value | None) -> Value | None:
        errors = scope.session.found.errors
        before = len(errors)
        value = None if column else aliases(name, None)
        failed = len(errors) > before
        del errors[before:]
        return None if failed else value

    return meaning


def _attributes(node: exp.Expr, scope: Scope) -> Rel:
    """Redshift's `UNPIVOT object AS value AT name`."""
    source = bind_expression(node.this, scope)
    names = [scope.session.name(node.this.args["alias"]), scope.session.name(node.expression)]
    return _rows_of(source, names, [_element(source), _derived(source, "key")])


def _flatten(call: exp.Expr, scope: Scope, names: Sequence[str]) -> Rel:
    arguments = {
        (arg.this.name.lower() if isinstance(arg, exp.Kwarg) else "input" if at == 0 else str(at)): (
            arg.expression if isinstance(arg, exp.Kwarg) else arg
        )
        for at, arg in enumerate([call.this, *call.expressions])
    }
    bound = {key: bind_expression(arg, scope) for key, arg in sorted(arguments.items())}
    source = bound.get("input") or Value("")
    check_types(call, (source,), scope)
    if "path" in arguments and arguments["path"].is_string:
        source = field_of(source, arguments["path"].name.split("."))
    fp = digest(*(f"{key} {value.fp}" for key, value in bound.items()))
    array = Value(fp, (source,), COMPUTE if "recursive" in bound else CARRY, node=call)
    values = [_element(array) if name == "value" else _derived(array, name) for name in _FLATTEN]
    return _rows_of(array, [*names[:6], *_FLATTEN[len(names) :]], values)


def _explode(call: exp.Expr, scope: Scope, names: Sequence[str]) -> Rel:
    """Spark's explode and posexplode, over an array or a map."""
    source, *options = bind_all([call.this, *call.expressions], scope)
    array = Value(
        digest(call.key, source.fp, *[option.fp for option in options]), (source,), CARRY, node=call
    )
    if scope.session.dialect == "duckdb" and (fields := field_names(source)):
        return _rows_of(array, fields, [field_of(source, [field]) for field in fields])
    placed = isinstance(call, exp.Posexplode)
    is_map = len(names) - placed == 2 if names else (source.declared or "").startswith("map")
    labels = [*(["pos"] if placed else []), *(["key", "value"] if is_map else ["col"])]
    values = [_element(array) if label in ("col", "value") else _derived(array, label) for label in labels]
    rel = _rows_of(array, [*names[: len(labels)], *labels[len(names) :]], values)
    if not names and (not source.declared or scope.session.dialect == "duckdb"):
        rel.unlisted = (Unlisted(UnlistedColumns(None, array.fp, position=len(labels)), _element(array)),)
    return rel


def _unnest(call: exp.Expr, scope: Scope, alias: str | None, names: Sequence[str]) -> Rel:
    dialect = scope.session.dialect
    arrays = bind_all(call.expressions, scope)
    if len(arrays) == 1 and len(names) < 2:
        default = "unnest" if dialect == "duckdb" else alias or "unnest"
        with_fields = dialect in ("bigquery", "redshift") or (
            not names and dialect not in ("duckdb", "postgres")
        )
        rel = elements(arrays[0], names[0] if names else default, with_fields, call)
    else:
        every = Value(digest(*(array.fp for array in arrays)), arrays, COMPUTE, node=call)
        names = names or ["unnest"] * len(arrays)
        rel = _rows_of(every, names, _spread(arrays, len(names), every))
    offset = call.args.get("offset")
    if offset:
        name = scope.session.name(offset) if isinstance(offset, exp.Expr) else "ordinality"
        position = Value(digest("offset", rel.rows), arrays, COMPUTE, "number", call)
        rel = rel.with_columns([*rel.names, name], [*rel.values, position])
    return rel


def _spread(arrays: Sequence[Value], width: int, every: Value) -> list[Value]:
    """The columns of several arrays, where a map or an array of rows gives more than one."""
    if width == len(arrays):
        return [_element(array) for array in arrays]
    values: list[Value] = []
    for array in arrays:
        fields = field_names(array, element=True)
        if fields:
            values += [field_of(_element(array), [field]) for field in fields]
        elif (array.declared or "").startswith("map"):
            values += [_derived(array, "key"), _element(array)]
        else:
            values.append(_element(array))
    return values if len(values) == width else [_derived(every, str(at)) for at in range(width)]


def _with_options(call: exp.Expr) -> exp.Expr:
    """In DuckDB's `read_csv('a.csv', header = true)`, `header` names an option and not a column."""
    copy = call.copy()
    for argument in list(copy.iter_expressions()):
        if isinstance(argument, exp.EQ) and isinstance(argument.this, exp.Column):
            argument.set("this", exp.Literal.string(argument.this.name.lower()))
    return copy


def _other(call: exp.Expr, scope: Scope, alias: str | None, names: Sequence[str]) -> Rel:
    session = scope.session
    name = _function_name(call)
    files = next((arg for arg in call.iter_expressions() if arg.is_string), None)
    value = bind_call(_with_options(call) if session.dialect == "duckdb" else call, scope)
    if files and (name.startswith("read_") or name.endswith("_scan")):
        rel = rel_of(session.read_location(location_at(files.name, session)))
        rel.rows = digest(rel.rows, value.fp)
        return rel
    if isinstance(call, exp.Inline):
        array = value.inputs[0]
        fields = field_names(array, element=True)
        if fields and len(names) in (0, len(fields)):
            return _rows_of(value, names or fields, [field_of(_element(array), [field]) for field in fields])
    if isinstance(call, exp.Stack) and (names or call.this.is_int):
        cells = bind_all(call.expressions, scope)
        names = names or [f"col{at}" for at in range(ceil(len(cells) / max(int(call.name), 1)))]
        picks = [cells[at :: len(names)] for at in range(len(names))]
        values = [Value(digest(value.fp, str(at)), pick, CARRY) for at, pick in enumerate(picks)]
        return _rows_of(value, names, values)
    declared = [
        session.name(node) for node in call.find_all(exp.JSONColumnDef, exp.OpenJSONColumnDef) if node.this
    ]
    known = _KNOWN_COLUMNS.get(name, (alias or name,) if name in _SINGLE_COLUMN else None)
    if known is None and not declared and not _READS_NO_TABLE.match(name):
        session.note(
            "unresolved", name, f"what the table function {name} reads and returns is not known", call
        )
    labels = [*names, *(declared or known or ())[len(names) :]]
    rel = _rows_of(value, labels, [_derived(value, str(at)) for at in range(len(labels))])
    if len(labels) == 1:
        rel.element = rel.values[0]
    if (known is None and not declared) or (name in _SINGLE_COLUMN and not names) or name == "string_split":
        unknown = opaque(value.fp, _derived(value, "any"))
        rel.unlisted = () if names and known is None and session.dialect != "postgres" else unknown.unlisted
    return rel
