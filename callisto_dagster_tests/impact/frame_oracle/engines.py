"""Runs a generated job in the real library. Only the reads and the write are replaced, by tables in memory.

A table is its column names and its rows. As a script, this serves PySpark over standard input and output, so
it imports nothing of Callisto's: PySpark has an environment of its own.
"""

import json
import subprocess
import sys
import warnings
from contextlib import ExitStack, contextmanager
from datetime import datetime
from numbers import Real
from unittest.mock import patch

SPARK_SETTINGS = {
    "spark.master": "local[1]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
}


def _table(names, rows):
    """Refuses a repeated name, as a database would, and gives values that compare across libraries."""
    if len(set(names)) < len(names):
        raise ValueError("a column name is repeated")
    return {"columns": list(names), "rows": [[_plain(value) for value in row] for row in rows]}


def _plain(value):
    if value is None or str(value) in ("nan", "NaT", "<NA>"):
        return None
    if isinstance(value, datetime):
        return value.date().isoformat()
    return round(float(value), 6) if isinstance(value, Real) else str(value)


def _values(table):
    """Each column's name, type and values."""
    for place, (name, kind) in enumerate(zip(table["columns"], table["types"], strict=True)):
        yield name, kind, [row[place] for row in table["rows"]]


def _run(code, written, patches):
    """What the code writes, or the error that it raises."""
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        for owner, name, replacement in patches:
            stack.enter_context(patch.object(owner, name, replacement))
        try:
            exec(code, {"__name__": "__main__"})
        except Exception as error:
            return {"error": f"{type(error).__name__}: {error}"[:200]}
    return written[0]


def run_pandas(code, tables):
    import pandas as pd

    types, written = {"int": "float64", "text": "str", "time": "datetime64[us]"}, []

    def read(query, connection):
        columns = _values(tables[query.split()[-1]])
        return pd.DataFrame({name: pd.Series(values, dtype=types[kind]) for name, kind, values in columns})

    def write(frame, *args, **options):
        written.append(_table(list(frame.columns), frame.itertuples(index=False)))

    return _run(
        code, written, [(pd, "read_sql", read), (pd, "read_sql_table", read), (pd.DataFrame, "to_sql", write)]
    )


def run_polars(code, tables):
    import polars as pl

    written = []

    def series(name, kind, values):
        if kind == "int":
            return pl.Series(name, values, pl.Float64).cast(pl.Int64)
        text = pl.Series(name, values, pl.String)
        return text.str.to_datetime("%Y-%m-%d") if kind == "time" else text

    def read(query, uri):
        return pl.DataFrame([series(*column) for column in _values(tables[query.split()[-1]])])

    def write(frame, *args, **options):
        written.append(_table(frame.columns, frame.rows()))

    return _run(code, written, [(pl, "read_database_uri", read), (pl.DataFrame, "write_database", write)])


def _spark_view(name, table):
    """A view over literals, which Spark reads without starting a Python worker."""
    types = {"int": "double", "text": "string", "time": "timestamp"}
    rows = table["rows"] or [[None] * len(table["columns"])]
    values = ", ".join(f"({', '.join('null' if v is None else repr(v) for v in row)})" for row in rows)
    casts = ", ".join(f"cast({column} as {types[kind]}) as {column}" for column, kind, _ in _values(table))
    source = f"values {values} as t({', '.join(table['columns'])}) limit {len(table['rows'])}"
    return f"create or replace temporary view {name} as select {casts} from {source}"


def _serve_spark():
    from pyspark.sql import DataFrameWriter, SparkSession

    spark = SparkSession.builder.config(map=SPARK_SETTINGS).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    views, written = {}, []

    def write(writer, *args, **options):
        written[:] = [_table(writer._df.columns, writer._df.collect())]

    for line in sys.stdin:
        code, tables = json.loads(line)
        for name, table in tables.items():
            if views.get(name) != table:
                spark.sql(_spark_view(name, table))
        views |= tables
        print(json.dumps(_run(code, written, [(DataFrameWriter, "saveAsTable", write)])), flush=True)


@contextmanager
def pyspark(python, folder):
    """Gives a function like `run_pandas`. One JVM, started on first use, runs all of the jobs."""
    with ExitStack() as stack:
        started = []

        def run(code, tables):
            if not started:
                log = stack.enter_context((folder / "spark.log").open("w"))
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
                command = ["env", "SPARK_LOCAL_IP=127.0.0.1", "TZ=UTC", python, "-P", __file__]
                started.append(stack.enter_context(subprocess.Popen(command, cwd=folder, text=True, **pipes)))
            print(json.dumps([code, tables]), file=started[0].stdin, flush=True)
            answer = started[0].stdout.readline()
            assert answer, (folder / "spark.log").read_text()[-2000:]
            return json.loads(answer)

        yield run


if __name__ == "__main__":
    _serve_spark()
