"""Where frames go: tables and files."""

from functools import partial
from typing import Any

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.in_memory import functions, storage
from callisto_dagster.readers.dataframe.in_memory.frames import state_of
from callisto_dagster.readers.dataframe.in_memory.names import label_of, labels_of, sql_name
from callisto_dagster.readers.dataframe.lowering import WriteMode
from callisto_dagster.readers.dataframe.pandas.dataframe import DataFrame
from callisto_dagster.readers.dataframe.pandas.series import Series
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.values import (
    CannotFollowError,
    Unknown,
    describe,
    describe_call,
)

_UNNAMED_IN_FILES = ("Unnamed: 0", "Unnamed: 0.1")  # as pandas reads an unnamed index back
_CSV_DEFAULTS = "sep=',' header=True encoding='utf-8' mode='w' na_rep=''"


def to_sql(
    df: Any, name: Any, con: Any, schema: Any = None, if_exists: str = "fail", index: Any = True,
    index_label: Any = None, chunksize: Any = None, dtype: Any = None, method: Any = None,
) -> Unknown:  # fmt: skip
    py = df.py
    state = DataFrame(state_of(df)).stored(index, index_label)
    if isinstance(dtype, dict):
        types = {label_of(key): functions.constant(py, kind) for key, kind in dtype.items()}
        state = state.with_existing(
            {key: functions.call("DataFrame.to_sql", sql_name(key), kind) for key, kind in types.items()}
        )
    elif dtype is not None:
        state = state.same_rows(state.frame.tagged(functions.constant(py, dtype)))
    if method not in (None, "multi") and not describe(method).endswith(".pd_writer"):
        state = state.same_rows(state.frame.tagged(functions.constant(py, method)))  # It may be an upsert.
    storage.write_table(state, fragments.dotted(py, schema, name), storage.write_mode(py, if_exists), con)
    return Unknown(py, "the number of rows written", is_inert=True)


def to_gbq(
    df: Any,
    destination_table: Any,
    project_id: Any = None,
    if_exists: str = "fail",
    chunksize: Any = None,
    **options: Any,
) -> None:
    settings = {key: value for key, value in options.items() if key not in storage.HARMLESS_OPTIONS}
    storage.write_table(
        DataFrame(state_of(df)).stored(False),
        destination_table,
        storage.write_mode(df.py, if_exists),
        [project_id, settings],
    )


def write_pandas(
    py: Evaluator, conn: Any, df: Any, table_name: Any, database: Any = None, schema: Any = None, *,
    auto_create_table: bool = False, overwrite: bool = False, chunk_size: Any = None, parallel: Any = None,
    compression: Any = None, **options: Any,
) -> Unknown:  # fmt: skip
    mode: WriteMode = "append"
    if py.is_true(overwrite):
        mode = "replace" if py.is_true(auto_create_table) else "overwrite by name"
    state = DataFrame(state_of(df)).stored(False)
    storage.write_table(
        state, fragments.dotted(py, database, schema, table_name), mode, [conn, dict(sorted(options.items()))]
    )
    return Unknown(py, "what write_pandas returns", is_inert=True)


def to_file(file_format: str, df: Any, /, *args: Any, **options: Any) -> Any:
    py, keys = df.py, ("path_or_buf", "path", "excel_writer")
    paths = [*args[:1], *(options.pop(key) for key in keys if key in options)]
    if not paths or paths[0] is None:  # It returns the text.
        return Unknown(py, describe_call(f"{describe(df)}.to_{file_format}", args, options), is_inert=True)
    if args[2:] or (args[1:] and file_format != "excel"):
        raise CannotFollowError
    options |= {"sheet_name": args[1]} if args[1:] else {}
    frame = DataFrame(state_of(df))
    if (kept := options.pop("columns", None)) is not None:
        frame = DataFrame(frame.state.selecting(labels_of(kept)))
    is_text = file_format in ("csv", "excel")
    index = options.pop("index", True if is_text else None)
    state = frame.stored(index, options.pop("index_label", None), _UNNAMED_IN_FILES)
    state.columns(labels_of(options.get("partition_cols") or []))
    storage.write_files(state, paths[0], file_format, options, _CSV_DEFAULTS)
    return None


def _as_text(name: str, df: Any, /, buf: Any = None, **options: Any) -> Unknown:
    if buf is not None:
        raise CannotFollowError
    return Unknown(df.py, describe_call(f"{describe(df)}.{name}", [], options), is_inert=True)


for _owner in (DataFrame, Series):
    _owner.operations |= {"to_sql": to_sql, "to_gbq": to_gbq}
    _owner.operations |= {
        name: partial(_as_text, name) for name in ("to_string", "to_markdown", "to_html", "to_latex")
    }
    for _format in ("csv", "parquet", "json", "excel", "feather", "orc", "pickle"):
        _owner.operations[f"to_{_format}"] = partial(to_file, _format)
