"""Declarative pipelines: `@dlt.table`, and the same under `pyspark.pipelines`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.dataframe import fragments, lowering
from callisto_dagster.readers.dataframe.frame import Frame
from callisto_dagster.readers.dataframe.lowering import WriteMode
from callisto_dagster.readers.dataframe.python import strings
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.marks import plain
from callisto_dagster.readers.dataframe.python.natives import flat
from callisto_dagster.readers.dataframe.python.objects import PythonFunction
from callisto_dagster.readers.dataframe.python.outside_calls import call_later
from callisto_dagster.readers.dataframe.python.values import Builtin, CannotFollowError, Unknown, describe
from callisto_dagster.readers.dataframe.spark.actions import DataFrame
from callisto_dagster.readers.dataframe.spark.column import as_condition
from callisto_dagster.readers.dataframe.spark.datatypes import fields_of
from callisto_dagster.readers.dataframe.spark.flavors import SPARK
from callisto_dagster.readers.dataframe.spark.session import Session

_PRIVATE = ("temporary", "private")
_HARMLESS = ("comment", "table_properties", "cluster_by_auto", *_PRIVATE)
_LAYOUT = ("partition_cols", "cluster_by")
# What each expectation does to a row that fails it.
_EXPECTATIONS = {
    "expect": "keep", "expect_all": "keep", "expect_or_drop": "drop", "expect_all_or_drop": "drop",
    "expect_or_fail": "fail", "expect_all_or_fail": "fail",
}  # fmt: skip

Expectations = list[tuple[str, Any]]


@dataclass
class _Pipeline:
    expectations: dict[object, Expectations] = field(default_factory=dict)  # by function, or by table
    flows: dict[str, list[Frame]] = field(default_factory=dict)


def _expectations(py: Evaluator, key: object) -> Expectations:
    return py.shared(_Pipeline).expectations.setdefault(key, [])


def _checked(source: DataFrame, expectations: Expectations) -> Frame:
    frame = source.frame
    for outcome, rule in expectations:
        condition = as_condition(source.py, SPARK, rule)
        frame = frame.filter(condition) if outcome == "drop" else frame.require([condition])
        if outcome == "fail":
            source.py.effect("an expectation that may stop the pipeline", describe(condition))
    return frame


def _as_frame(py: Evaluator, result: Any) -> DataFrame:
    if isinstance(result, Unknown):
        return DataFrame(Frame.of_unknown(result, SPARK.engine), SPARK)
    if not isinstance(getattr(result, "frame", None), Frame):
        raise CannotFollowError
    return result if isinstance(result, DataFrame) else DataFrame(result.frame, SPARK)


def _dataset(
    mode: WriteMode, py: Evaluator, function: Any = None, /, name: Any = None, **options: Any
) -> Any:
    if not isinstance(function, PythonFunction):
        return Builtin(py, "dataset", partial(_dataset, mode, py, name=function or name, **options))

    def build() -> None:
        target = options.pop("target", None)
        source = _as_frame(py, py.call(function)).spread(*(options.pop(key, None) or [] for key in _LAYOUT))
        frame = _checked(source, [*_expectations(py, function), *_expectations(py, str(target).lower())])
        if (schema := options.pop("schema", None)) is not None:
            frame = frame.require([fragments.name(column) for column, _ in fields_of(schema)])
            options["types"] = fields_of(schema)
        is_private = mode == "view" or any(options.get(key) for key in _PRIVATE)
        py.note_detail(f"whether {code(plain(str(name or function.name)))} is published", str(is_private))
        frame = frame.with_options({key: value for key, value in options.items() if key not in _HARMLESS})

        if target is None:
            lowering.write_table(frame, name or function.name, mode)
        else:
            _add_flow(frame, target)

    call_later(py, build)
    return function


def _add_flow(frame: Frame, target: Any) -> None:
    """A streaming table holds the rows of all its flows, so it is written once the last is known."""
    py = frame.py
    flows = py.shared(_Pipeline).flows.setdefault(describe(target).lower(), [])
    flows.append(frame)

    def write() -> None:
        lowering.write_table(Frame.stacked(flows), target, "replace")

    if len(flows) == 1:
        call_later(py, write)


def _expect(outcome: str, py: Evaluator, name: Any, inv: Any = None) -> Builtin:
    rules = list(name.values()) if inv is None and isinstance(name, dict) else [name if inv is None else inv]

    def decorate(function: Any) -> Any:
        _expectations(py, function).extend((outcome, rule) for rule in rules)
        return function

    return Builtin(py, "expectation", decorate)


def _streaming_table(py: Evaluator, name: Any, **options: Any) -> None:
    """Its flows define its columns."""
    for key, outcome in _EXPECTATIONS.items():
        _expectations(py, str(name).lower()).extend((outcome, rule) for rule in options.pop(key, {}).values())
    if shaping := {key: value for key, value in options.items() if key not in (*_HARMLESS, *_LAYOUT)}:
        py.effect("the settings of a streaming table", describe([name, shaping]), only_if_lost=True)


def _apply_changes(
    py: Evaluator,
    target: Any,
    source: Any,
    keys: Any,
    sequence_by: Any = None,
    column_list: Any = None,
    except_column_list: Any = None,
    stored_as_scd_type: Any = 1,
    name: Any = None,
    **options: Any,
) -> None:
    def build() -> None:
        rows = Session(py, SPARK).table(strings.shown(py, source))
        conditions = [options.pop(key, None) for key in ("apply_as_deletes", "apply_as_truncates")]
        deciding = [as_condition(py, SPARK, one) if one is not None else "NULL" for one in conditions]
        order = "NULL" if sequence_by is None else rows.column(sequence_by).sql
        how = ", ".join([fragments.constant(py, [str(stored_as_scd_type), options]), order, *deciding])
        frame = _checked(rows, _expectations(py, str(target).lower()))
        kept = rows.same_columns(frame.tagged(f"python({how}, {', '.join(rows.keys(keys))})"))
        if str(stored_as_scd_type) == "2":
            kept = kept.next(
                kept.frame.with_columns({fragments.name(end): f"python('{end}', {order})" for end in _PERIOD})
            )
        if column_list:
            kept = kept.select(*flat([column_list]), *_PERIOD * (str(stored_as_scd_type) == "2"))
        dropped = [kept.column(one).sql for one in flat([except_column_list or []])]
        _add_flow(kept.frame.drop(dropped, must_exist=True) if dropped else kept.frame, target)

    call_later(py, build)


_PERIOD = ("__START_AT", "__END_AT")

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("table", "create_table", "materialized_view"), partial(_dataset, "replace")),
    **dict.fromkeys(("view", "create_view", "temporary_view"), partial(_dataset, "view")),
    "append_flow": partial(_dataset, "append"),
    **{name: partial(_expect, outcome) for name, outcome in _EXPECTATIONS.items()},
    **dict.fromkeys(
        ("create_streaming_table", "create_streaming_live_table", "create_target_table"), _streaming_table
    ),
    **dict.fromkeys(("apply_changes", "create_auto_cdc_flow", "apply_changes_from_snapshot"), _apply_changes),
    "create_auto_cdc_from_snapshot_flow": _apply_changes,
    "read": lambda py, name: Session(py, SPARK).table(name),
    **dict.fromkeys(
        ("read_stream", "readStream"), lambda py, name: Session(py, SPARK).read_stream().table(name)
    ),
}
