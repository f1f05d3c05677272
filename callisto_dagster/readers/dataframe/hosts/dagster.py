"""Dagster's assets that take and return frames. An asset's key stands for the table that stores it."""

import ast
from functools import partial
from typing import Any

from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.dataframe import fragments, lowering
from callisto_dagster.readers.dataframe.frame import Engine, Frame
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.functions import Yielded
from callisto_dagster.readers.dataframe.python.libraries import Library
from callisto_dagster.readers.dataframe.python.marks import FRAMES
from callisto_dagster.readers.dataframe.python.objects import Class, PythonFunction
from callisto_dagster.readers.dataframe.python.outside_calls import (
    annotation_of,
    call_from_outside,
    call_later,
)
from callisto_dagster.readers.dataframe.python.values import Builtin, PythonValue, Unknown, describe
from callisto_dagster.readers.dataframe.spark.flavors import SNOWPARK, SPARK

# These describe, group or schedule an asset.
_HARMLESS = frozenset({
    "description", "group_name", "owners", "tags", "op_tags", "kinds", "compute_kind", "retry_policy", "pool",
    "code_version", "deps", "non_argument_deps", "automation_condition", "auto_materialize_policy", "name",
    "freshness_policy", "check_specs", "required_resource_keys", "dagster_type", "key", "key_prefix",
    "is_required",
})  # fmt: skip
# The entries of an asset's metadata that IO managers act on.
_ACTIVE_METADATA = ("schema", "partition_expr", "columns", "database", "table")
_FRAME_LIBRARIES = {
    "pandas": None,
    "polars": None,
    "pyspark": SPARK.engine,
    "snowflake.snowpark": SNOWPARK.engine,
}


class _Tables(dict[str, str]):
    """The table of each asset that is defined so far, by the asset's name."""


class Spec(PythonValue):
    """`AssetIn`, `AssetOut` or the arguments of `@asset`."""

    def __init__(self, py: Evaluator, key: Any = None, **options: Any) -> None:
        super().__init__(py)
        self.key, self.options = key, options

    @property
    def metadata(self) -> dict[str, Any]:
        given = self.options.get("metadata")
        return (
            {key: given[key] for key in _ACTIVE_METADATA if key in given} if isinstance(given, dict) else {}
        )

    def table(self, name: str) -> str:
        """Database IO managers take the last part of the key's prefix for the schema."""
        prefix = self.options.get("key_prefix") or []
        key = self.key or [
            *([prefix] if isinstance(prefix, str) else prefix),
            self.options.get("name") or name,
        ]
        parts = key.split("/") if isinstance(key, str) else list(key)
        return ".".join([self.metadata["schema"], parts[-1]] if "schema" in self.metadata else parts[-2:])

    def shaping(self) -> dict[str, Any]:
        kept = {key: one for key, one in self.options.items() if key not in (*_HARMLESS, "metadata", "ins")}
        return kept | {key: one for key, one in self.metadata.items() if key != "schema"}


class AssetOutput(PythonValue):
    def __init__(self, py: Evaluator, value: Any = None, output_name: str = "result", **notes: Any) -> None:
        super().__init__(py)
        self.value, self.name = value, output_name


def _library_of(py: Evaluator, function: PythonFunction, parameter: ast.arg) -> str | None:
    """The library whose frame the parameter is, by its annotation or else by what the file imports."""
    if parameter.annotation is None:
        fitting = [name for name in _FRAME_LIBRARIES if name in py.imported]
        return fitting[0] if len(fitting) == 1 and parameter.arg not in ("context", "config") else None
    dotted = getattr(annotation_of(py, function, parameter), "dotted", "")
    is_frame = dotted.endswith(("DataFrame", "LazyFrame"))
    return next((name for name in _FRAME_LIBRARIES if is_frame and dotted.startswith(name)), None)


def _inputs(py: Evaluator, function: PythonFunction, ins: dict[str, Spec]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for parameter in function.parameters:
        name, library = parameter.arg, _library_of(py, function, parameter)
        if library:
            spec = ins.get(name) or Spec(py)
            engine = _FRAME_LIBRARIES[library] or Engine(py.environment.dialect)

            # A parameter that gives no key means the asset of its name, whatever prefix that has.
            beside = None if spec.key or spec.options.get("key_prefix") else py.shared(_Tables).get(name)
            frame = Frame.of_table(py, engine, beside or spec.table(name))
            if isinstance(columns := spec.metadata.get("columns"), list):
                frame = frame.select(fragments.column(py, column) for column in columns)
            shaping = {key: one for key, one in spec.shaping().items() if key != "columns"}
            given[name] = frame.with_options(shaping).wrapped(library)
        elif isinstance(kind := annotation_of(py, function, parameter), Class) and kind.is_settings:
            given[name] = py.call(kind)
    return given


def _store(py: Evaluator, spec: Spec, name: str, value: Any) -> None:
    frame = getattr(value, "frame", None)
    if isinstance(value, Unknown) and not value.is_inert and (found := FRAMES.search(value.text)):
        frame = Frame.of_unknown(value, py.trace.frames[int(found[1])].engine)
    if isinstance(frame, Frame):
        lowering.write_table(frame.with_options(spec.shaping()), spec.table(name), "replace")

    elif value is not None or spec.shaping():
        py.effect(
            "what an asset returns", describe([spec.table(name), spec.shaping(), value]), takes_rows=True
        )


def _materialize(py: Evaluator, function: PythonFunction, spec: Spec, outs: dict[str, Spec] | None) -> None:
    result = call_from_outside(py, function, _inputs(py, function, spec.options.get("ins") or {}))
    is_several = isinstance(result, Yielded) or (outs is not None and isinstance(result, tuple))
    names = list(outs or [function.name])
    for at, value in enumerate(result if is_several else [result]):
        name = (
            value.name
            if isinstance(value, AssetOutput) and value.name in names
            else names[min(at, len(names) - 1)]
        )
        _store(
            py, outs[name] if outs else spec, name, value.value if isinstance(value, AssetOutput) else value
        )


def _asset(py: Evaluator, function: Any = None, /, outs: Any = None, **options: Any) -> Any:
    if function is None:
        return Builtin(py, "asset", partial(_asset, py, outs=outs, **options))
    spec = Spec(py, options.pop("key", None), **options)
    table = spec.table(function.name)
    py.shared(_Tables)[table.rpartition(".")[2]] = table
    call_later(py, partial(_materialize, py, function, spec, outs))
    return Unknown(py, f"asset {table}", is_inert=True)


def _definitions(py: Evaluator, assets: Any = None, asset_checks: Any = None, **others: Any) -> Unknown:
    listed = {getattr(one, "text", "") for one in assets} if isinstance(assets, list) else {""}
    if all(text.startswith("asset ") for text in listed):
        for table in py.shared(_Tables).values():
            py.note_detail(f"whether the definitions list {code(table)}", str(f"asset {table}" in listed))
    if others:
        py.effect("Dagster's definitions", describe(sorted(others.items())))
    return Unknown(py, "definitions", is_inert=True)


LIBRARY = Library(
    inert=r"dagster\.(?:MetadataValue|get_dagster_logger|RetryPolicy|AutomationCondition|EnvVar|Backoff"
    r"|(?:Daily|Monthly|Static)PartitionsDefinition)\b"
)

LIBRARY.functions |= {
    **dict.fromkeys(("dagster.asset", "dagster.multi_asset"), _asset),
    **dict.fromkeys(("dagster.AssetIn", "dagster.AssetOut"), Spec),
    "dagster.AssetKey": lambda py, path: path,
    "dagster.Output": AssetOutput,
    "dagster.MaterializeResult": lambda py, value=None, **notes: value,
    "dagster.Definitions": _definitions,
    **{
        f"dagster.load_assets_from_{source}": lambda py, *modules, **options: Unknown(py, describe(options))
        for source in ("modules", "package_module", "current_module", "package_name")
    },
}
