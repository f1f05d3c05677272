"""The names of polars and what each stands for, with its ways to read and write."""

import re
from functools import partial
from typing import Any

from callisto_dagster.readers.dataframe.in_memory import databases, functions, literals, renaming, storage
from callisto_dagster.readers.dataframe.in_memory.names import label_of, labels_of, sql_name
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.polars import builders, combining, methods
from callisto_dagster.readers.dataframe.polars.dataframe import DataFrame
from callisto_dagster.readers.dataframe.polars.expression import Expr, OutputColumn
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.libraries import External, Library
from callisto_dagster.readers.dataframe.python.values import PythonValue, Unknown, describe, describe_call

_FORMATS = ("csv", "parquet", "ipc", "json", "ndjson", "delta", "avro", "excel")
_DEFAULTS = "separator=',' has_header=True include_header=True encoding='utf8' try_parse_dates=False"
# Only a frame of polars has these.
_OF_A_FRAME = re.compile(
    r"with_columns|lazy|drop_nulls|(?:write|sink)_(?:database|csv|parquet|delta|ipc|ndjson)"
)
_INERT = r"polars\.(?:(?!DataFrame|LazyFrame|Series|SQLContext)[A-Z]|exceptions|datatypes|__version__)"


def _adopt(value: Unknown, name: str) -> PythonValue | None:
    is_frame = _OF_A_FRAME.fullmatch(name) and not isinstance(value, External)
    return DataFrame(FrameState.of_unknown(value)) if is_frame else None


def _with_types(state: FrameState, types: Any) -> FrameState:
    if not types:
        return state
    columns = {label_of(name): Expr(state.py, [OutputColumn(sql_name(name), name)]) for name in types.keys()}  # noqa: SIM118
    return state.with_existing(
        {name: methods.cast(column, types[name]).sql for name, column in columns.items()}
    )


def _read_database(
    py: Evaluator, query: Any, connection: Any = None, *, uri: Any = None, schema_overrides: Any = None,
    execute_options: Any = None, engine: Any = None, batch_size: Any = None, infer_schema_length: Any = None,
) -> DataFrame:  # fmt: skip
    parameters = execute_options["parameters"] if execute_options else None
    state = databases.read_query(py, query, uri if connection is None else connection, parameters)
    return DataFrame(_with_types(state, schema_overrides))


def _read_file(file_format: str, is_lazy: bool, py: Evaluator, /, source: Any, **options: Any) -> DataFrame:
    kept, names = options.pop("columns", None), options.pop("new_columns", None)
    types = options.pop("schema_overrides", None) or options.pop("dtypes", None)
    added = [options.pop(key) for key in ("row_index_name", "include_file_paths") if options.get(key)]
    state = storage.read_files(py, source, file_format, options, _DEFAULTS)
    if names is not None:
        state = renaming.with_names(state, names)
    state = _with_types(state if kept is None else state.selecting(labels_of(kept)), types)
    if added:
        state = state.with_columns(
            {name: functions.call("read.source", functions.first_row([])) for name in added}
        )
    return DataFrame(DataFrame(state).lazy() if is_lazy else state)


def _construct(py: Evaluator, data: Any = None, schema: Any = None, **options: Any) -> DataFrame:
    """`pl.DataFrame(...)`, and the functions that take another library's frame."""
    if hasattr(data, "frame") and schema is None and not options.keys() - {"rechunk"}:
        return DataFrame.of_frame(data.frame)
    if isinstance(data, Unknown) and schema is None:
        return DataFrame(FrameState.of_unknown(Unknown(py, describe_call("DataFrame", [data], options))))
    state = literals.of_values(py, data, None if schema is None else labels_of(py.items(schema)))
    state = _with_types(state, schema if isinstance(schema, dict) else options.pop("schema_overrides", None))
    return DataFrame(
        state.same_rows(state.frame.tagged(functions.constant(py, options))) if options else state
    )


def _write_database(
    df: DataFrame, table_name: Any, connection: Any, *, if_table_exists: str = "fail", engine: Any = None,
    engine_options: Any = None,
) -> Unknown:  # fmt: skip
    storage.write_table(
        df.state, table_name, storage.write_mode(df.py, if_table_exists), [connection, engine_options]
    )
    return Unknown(df.py, "the number of rows written", is_inert=True)


def _write_file(file_format: str, df: DataFrame, /, *args: Any, **options: Any) -> Any:
    paths = [*args, *(options.pop(key) for key in ("file", "path", "target", "workbook") if key in options)]
    if not paths:  # It returns the text.
        return Unknown(
            df.py, describe_call(f"{describe(df)}.write_{file_format}", args, options), is_inert=True
        )
    (path,) = paths
    if options.get("mode") == "merge":
        return df.unfollowed("write_delta", paths, options)
    df.state.columns(labels_of(options.get("partition_by") or []))
    storage.write_files(df.state, path, file_format, options, _DEFAULTS)
    return None


DataFrame.operations |= {
    "write_database": _write_database,
    "sql": lambda df, query, table_name="self": databases.query_frames(df.py, query, {table_name: df}),
    **{f"{verb}_{name}": partial(_write_file, name) for verb in ("write", "sink") for name in _FORMATS},
}

LIBRARY = Library(adopt=_adopt, inert=_INERT, wrappers={"polars": DataFrame.of_frame})
LIBRARY.values["polars.col"] = builders.Col
LIBRARY.functions |= {
    f"polars.{name}": function
    for name, function in {
        **builders.FUNCTIONS,
        **dict.fromkeys(
            ("DataFrame", "from_pandas", "from_arrow", "from_dict", "from_dicts", "from_records"), _construct
        ),
        "LazyFrame": lambda py, /, *args, **keywords: DataFrame(_construct(py, *args, **keywords).lazy()),
        **dict.fromkeys(("read_database", "read_database_uri"), _read_database),
        **{f"read_{name}": partial(_read_file, name, False) for name in _FORMATS},
        **{f"scan_{name}": partial(_read_file, name, True) for name in _FORMATS},
        "concat": combining.concat,
        "sql": lambda py, query, eager=False: DataFrame(databases.query_frames(py, query)),
        "collect_all": lambda py, frames, **how: [DataFrame(one.collect()) for one in frames],
    }.items()
}
