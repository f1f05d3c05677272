"""dbt's Python models: what `model(dbt, session)` returns is the model's SELECT."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from dataclasses import replace as changed
from functools import partial
from typing import Any

from msgspec.structs import replace

from callisto_dagster.model.code import Rendering, Unreadable, Variant
from callisto_dagster.readers.dataframe import lowering
from callisto_dagster.readers.dataframe.frame import Engine, Frame
from callisto_dagster.readers.dataframe.hosts.single_file import read_single_file
from callisto_dagster.readers.dataframe.jobs.job import FrameJob
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.objects import PythonModule
from callisto_dagster.readers.dataframe.python.values import (
    Arguments,
    CannotFollowError,
    Keywords,
    PythonValue,
    Unknown,
    attribute,
    describe,
    operation,
)
from callisto_dagster.readers.dataframe.spark.actions import DataFrame
from callisto_dagster.readers.dataframe.spark.flavors import SNOWPARK, SPARK
from callisto_dagster.readers.dataframe.spark.session import Session
from callisto_dagster.readers.part import REVIEW_OR_EXCLUDE

_MODEL = "the model"


@dataclass(frozen=True)
class PythonModel:
    file: str
    text: str
    dialect: str
    config: Mapping[str, Any]
    own_table: str  # in SQL
    is_incremental: bool
    # Takes `ref` or `source`, and the arguments of the call. Gives the table in SQL, or None.
    table_of: Callable[[str, list[Any], dict[str, Any]], str | None]


class _DuckRelation(PythonValue):
    """What `dbt.ref` gives on DuckDB. Its own methods are not followed."""

    def __init__(self, frame: Frame) -> None:
        super().__init__(frame.py)
        self.frame = frame

    @operation("df", "to_df", "fetchdf")
    def to_pandas(self) -> Any:
        return self.frame.wrapped("pandas")

    @operation("pl")
    def to_polars(self, lazy: bool = False) -> Any:
        return self.frame.wrapped("polars")


class _Config(PythonValue):
    def __init__(self, py: Evaluator, config: Mapping[str, Any]) -> None:
        super().__init__(py)
        self._config = config

    def call(self, args: Arguments, keywords: Keywords) -> None:
        """The project has read these settings already."""

    @operation("get", "meta_get")
    def get(self, key: str, default: Any = None) -> Any:
        value = self._config.get(key, (self._config.get("meta") or {}).get(key, default))
        return self.py.setting("config", key, value) if "{{" in str(value) else value


class _Dbt(PythonValue):
    def __init__(self, py: Evaluator, model: PythonModel, *, is_incremental: bool) -> None:
        super().__init__(py)
        self._model, self._is_incremental = model, is_incremental
        flavor = SNOWPARK if model.dialect == "snowflake" else SPARK
        self.flavor = changed(flavor, engine=changed(flavor.engine, dialect=model.dialect))

    def describe(self, inner: Callable[[Any], str]) -> str:
        return "dbt"

    def _read(self, function: str, args: Arguments, keywords: Keywords) -> PythonValue:
        table = self._model.table_of(function, list(args), dict(keywords))
        if table is None:
            raise CannotFollowError
        is_duck = self._model.dialect == "duckdb"
        frame = Frame(self.py, Engine("duckdb") if is_duck else self.flavor.engine, f"SELECT * FROM {table}")
        return _DuckRelation(frame) if is_duck else DataFrame(frame, self.flavor)

    @operation()
    def ref(self, *args: Any, **keywords: Any) -> PythonValue:
        return self._read("ref", args, keywords)

    @operation()
    def source(self, *args: Any, **keywords: Any) -> PythonValue:
        return self._read("source", args, keywords)

    @attribute()
    def config(self) -> _Config:
        return _Config(self.py, self._model.config)

    @attribute()
    def is_incremental(self) -> bool:
        return self._is_incremental

    @attribute()
    def this(self) -> str:
        return self._model.own_table


def _build(model: PythonModel, is_incremental: bool, py: Evaluator, module: PythonModule) -> None:
    dbt = _Dbt(py, model, is_incremental=is_incremental)
    py.imported["snowflake" if dbt.flavor.is_snowpark else "pyspark"] = None
    session = Unknown(py, "the connection") if model.dialect == "duckdb" else Session(py, dbt.flavor)
    result = py.call(module.get_attribute("model"), [dbt, session])
    frame = getattr(result, "frame", None)
    if not isinstance(frame, Frame):
        frame = Frame.of_unknown(Unknown(py, describe(result)), dbt.flavor.engine)
        py.effect("what the model returns", describe(result))
    lowering.write_query(frame, _MODEL)


def render_python_model(model: PythonModel) -> Rendering | None:
    """None if it is not Python, or never returns."""
    modes = [False, True] if model.is_incremental and "is_incremental" in model.text else [False]
    found = [
        read_single_file(model.file, model.text, model.dialect, partial(_build, model, one)) for one in modes
    ]
    jobs = [job for job in found if job is not None]
    if refusal := next((job.refusal for job in jobs if job.refusal), None):
        return Rendering(
            unreadable=Unreadable(model.file, f"it {refusal}, so it is not read", REVIEW_OR_EXCLUDE)
        )
    builds = [variant for job in jobs for sql in job.sql if sql.target == _MODEL for variant in sql.variants]
    if not builds:
        return None
    first, *others = dict.fromkeys(builds)
    variants = [first, *(replace(one, mode="incremental") for one in others)]
    variants += dict.fromkeys(variant for job in jobs for variant in _beside(job))
    skipped = dict.fromkeys(replace(piece, table=None) for job in jobs for piece in job.skipped)
    guessed = tuple(dict.fromkeys(name for job in jobs for sql in job.sql for name in sql.guessed_reads))
    return Rendering(tuple(variants), skipped=tuple(skipped), guessed_reads=guessed)


def _beside(job: FrameJob) -> list[Variant]:
    """What else the model runs."""
    others = (sql for sql in job.sql if sql.target != _MODEL)
    return [
        replace(one, mode="hook" if sql.kind == "write" else "check")
        for sql in others
        for one in sql.variants
    ]
