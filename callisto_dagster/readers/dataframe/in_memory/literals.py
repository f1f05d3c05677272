"""Frames that a job makes of its own values."""

from collections.abc import Sequence
from typing import Any

from callisto_dagster.readers.dataframe.in_memory import functions
from callisto_dagster.readers.dataframe.in_memory.names import Label, label_of, sql_name
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.values import CannotFollowError, Unknown, describe


def of_values(py: Evaluator, data: Any, labels: Sequence[Label] | None) -> FrameState:
    """`data` is a dict of columns, a list of dicts, a list of rows, or a value that only a run knows."""
    cells = _by_column([] if data is None else data, labels)
    if cells is None:
        return FrameState.of_unknown(Unknown(py, f"DataFrame({describe([data, labels])})"))
    lengths = {len(one) if isinstance(one, list | tuple) else None for one in cells.values()}
    if lengths == {1} and all(hasattr(one[0], "sql") for one in cells.values()):
        items = [f"{one[0].sql} AS {sql_name(label)}" for label, one in cells.items()]
        return FrameState.of_sql(py, f"SELECT {', '.join(items)}", cells)
    # Where the number of rows is not known, any value may decide it.
    rows = functions.constant(py, list(cells.values()) if None in lengths else sorted(lengths))
    values = {
        label: functions.call("DataFrame.values", functions.constant(py, one)) for label, one in cells.items()
    }
    items = [f"__tagged({rows})", *(f"{sql} AS {sql_name(label)}" for label, sql in values.items())]
    return FrameState.of_sql(py, f"SELECT {', '.join(items)} FROM (VALUES (1), (2)) AS given (n)", cells)


def _by_column(data: Any, labels: Sequence[Label] | None) -> dict[Label, Any] | None:
    if isinstance(data, dict):
        return {label_of(label): data.get(label) for label in labels or data}
    if isinstance(data, list) and data and all(isinstance(row, dict) for row in data):
        names = labels or list(dict.fromkeys(label_of(name) for row in data for name in row))
        return {label: [row.get(label) for row in data] for label in names}
    if isinstance(data, list) and all(isinstance(row, list | tuple) for row in data) and (labels or not data):
        return {label: [row[at] for row in data] for at, label in enumerate(labels or ())}
    if labels is None:
        return None
    if not labels:
        raise CannotFollowError
    return {label: {"column": at, "of": data} for at, label in enumerate(labels)}
