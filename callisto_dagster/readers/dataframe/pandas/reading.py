"""Where frames come from: queries, tables, files and the job's own values."""

from typing import Any

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.in_memory import databases, functions, literals, renaming, storage
from callisto_dagster.readers.dataframe.in_memory.names import label_of, labels_of, sql_name
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.pandas import columns, elementwise
from callisto_dagster.readers.dataframe.pandas.dataframe import DataFrame
from callisto_dagster.readers.dataframe.pandas.series import Series, common_state, operand
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.values import CannotFollowError, Unknown, describe

_CSV_DEFAULTS = "sep=',' header=0 encoding='utf-8' sheet_name=0 lines=False nrows=None skiprows=None"


def _prepared(
    state: FrameState, kept: Any = None, dtype: Any = None, parse_dates: Any = None, index_col: Any = None,
    chunksize: Any = None,
) -> Any:  # fmt: skip
    """Applies the options that all readers share."""
    positions = [
        one for given in (kept, dtype, parse_dates) if isinstance(given, list | dict) for one in given
    ]
    if any(isinstance(one, int) for one in positions):
        raise CannotFollowError
    py, df = state.py, DataFrame(state if kept is None else state.selecting(labels_of(kept)))
    if isinstance(dtype, dict):
        casts = {
            label_of(name): elementwise.cast(py, sql_name(label_of(name)), kind)
            for name, kind in dtype.items()
        }
        df.state = df.state.with_existing(casts)
    elif dtype is not None:
        df.state = columns.astype(df, dtype)
    if parse_dates is True:  # It applies to the index.
        df.state = df.state.same_rows(df.state.frame.tagged("'dates in the index'"))
    elif parse_dates:
        formats = parse_dates if isinstance(parse_dates, dict) else dict.fromkeys(labels_of(parse_dates))
        dates = {name: Series(df.state, sql_name(name)) for name in formats}
        df.state = df.state.with_existing(
            {n: to_datetime(py, one, format=formats[n]).sql for n, one in dates.items()}
        )
    if index_col is not None and index_col is not False:
        if isinstance(index_col, int):
            # The first column is taken to be the unnamed index that `to_csv` writes.
            df.state = df.state.dropping(["Unnamed: 0"], must_exist=False)
            df.state = df.state.same_rows(df.state.frame.tagged(fragments.constant(py, index_col)))
        else:
            df.state = columns.set_index(df, index_col)
    return df if chunksize is None else [df]


def to_datetime(py: Evaluator, arg: Any, /, *args: Any, **keywords: Any) -> Any:
    if not isinstance(arg, Series):
        raise CannotFollowError
    how = elementwise.options(
        arg, "errors='raise' dayfirst=False yearfirst=False utc=False format=None", args, keywords
    )
    return arg.with_sql(
        f"CAST({functions.call('pandas.to_datetime', arg.sql, *how) if how else arg.sql} AS TIMESTAMP)"
    )


def read_sql(
    py: Evaluator, sql: Any, con: Any = None, index_col: Any = None, *, params: Any = None,
    columns: Any = None, dtype_backend: Any = None, **options: Any,
) -> Any:  # fmt: skip
    is_table = isinstance(sql, str) and len(sql.split()) == 1
    state = databases.read_table(py, sql, con) if is_table else databases.read_query(py, sql, con, params)
    return _prepared(state, columns if is_table else None, index_col=index_col, **options)


def read_sql_table(
    py: Evaluator,
    table_name: Any,
    con: Any,
    schema: Any = None,
    index_col: Any = None,
    *,
    columns: Any = None,
    **options: Any,
) -> Any:
    kept = columns and [*labels_of(index_col or []), *columns]
    return _prepared(
        databases.read_table(py, fragments.dotted(py, schema, table_name), con),
        kept,
        index_col=index_col,
        **options,
    )


def read_gbq(py: Evaluator, query_or_table: Any, project_id: Any = None, **options: Any) -> Any:
    settings = {key: value for key, value in options.items() if key not in storage.HARMLESS_OPTIONS}
    return read_sql(py, query_or_table, Unknown(py, f"bigquery {describe([project_id, settings])}"))


def read_file(file_format: str, py: Evaluator, /, *args: Any, **options: Any) -> Any:
    keys = ("filepath_or_buffer", "path", "io", "path_or_buf")
    (path,) = [*args[:1], *(options.pop(key) for key in keys if key in options)]
    if args[1:]:
        (options["sheet_name" if file_format == "excel" else "positional"],) = args[1:]
    kept = options.pop("columns", None) or options.pop("usecols", None)
    shared = {
        key: options.pop(key) for key in ("dtype", "parse_dates", "index_col", "chunksize") if key in options
    }
    names = options.pop("names", None)
    if "delimiter" in options:
        options["sep"] = options.pop("delimiter")
    if (
        options.get("sheet_name", 0) is None
        or isinstance(options.get("sheet_name"), list)
        or options.get("iterator")
    ):
        raise CannotFollowError
    filtered = [one[0] for one in options.get("filters") or ()]
    converted = list(options.get("converters") or ())
    state = storage.read_files(py, path, file_format, options, _CSV_DEFAULTS)
    if filtered:
        state = state.filtered(functions.call("pandas.read_parquet", *state.columns(labels_of(filtered))))
    if converted:
        state = state.with_existing({name: functions.call("read.csv", sql_name(name)) for name in converted})
    return _prepared(state if names is None else renaming.with_names(state, names), kept, **shared)


def construct(py: Evaluator, data: Any = None, columns: Any = None) -> DataFrame:
    """`pd.DataFrame(...)`."""
    if isinstance(data, databases.QueryRows):
        state = data.cursor.result()
        is_own = columns is None or (isinstance(columns, Unknown) and data.cursor.source in columns.text)
        return DataFrame(state if is_own else renaming.with_names(state, columns))
    if isinstance(data, DataFrame | Series):
        state = data.state if isinstance(data, DataFrame) else data.as_state()
        return DataFrame(
            state if columns is None else state.or_null(labels_of(columns)).selecting(labels_of(columns))
        )
    if isinstance(data, dict) and columns is None and any(isinstance(one, Series) for one in data.values()):
        state = common_state(data.values())
        values = {label_of(name): operand(state, one) for name, one in data.items()}
        return DataFrame(state.with_columns(values).selecting(list(values)))
    return DataFrame(literals.of_values(py, data, None if columns is None else labels_of(py.items(columns))))
