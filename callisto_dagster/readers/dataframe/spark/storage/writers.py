"""`df.write`, `df.writeStream` and `df.writeTo`."""

from typing import TYPE_CHECKING, Any, Self

from callisto_dagster.readers.dataframe import fragments, lowering
from callisto_dagster.readers.dataframe.frame import Frame
from callisto_dagster.readers.dataframe.lowering import WriteMode
from callisto_dagster.readers.dataframe.python import strings
from callisto_dagster.readers.dataframe.python.natives import flat, is_known
from callisto_dagster.readers.dataframe.python.values import CannotFollowError, Unknown, operation
from callisto_dagster.readers.dataframe.session_state import SessionState
from callisto_dagster.readers.dataframe.spark.column import as_condition
from callisto_dagster.readers.dataframe.spark.storage.options import Configured

if TYPE_CHECKING:
    from callisto_dagster.readers.dataframe.spark.actions import DataFrame

_MODES: dict[str, WriteMode] = {
    "overwrite": "replace", "complete": "replace", "append": "append", "truncate": "overwrite",
    "ignore": "create once",
}  # fmt: skip
_FILE_FORMATS = ("parquet", "csv", "json", "orc", "text", "xml")


class FrameWriter(Configured):
    def __init__(self, source: "DataFrame", *, is_stream: bool = False) -> None:
        super().__init__(source.py)
        self.source, self.is_stream = source, is_stream
        self.save_mode: Any = "append" if is_stream else "errorifexists"
        self.partitions: list[Any] = []
        self.batch_function: Any = None

    @operation("mode", "outputMode")
    def mode(self, save_mode: Any) -> Self:
        if save_mode is None:
            return self
        is_plain = isinstance(save_mode, str) and is_known(save_mode)
        return self.changed(
            save_mode=save_mode.lower().replace("error", "errorifexists")[:13] if is_plain else save_mode
        )

    @operation("partitionBy", "partitionedBy", "partition_by")
    def partition_by(self, *cols: Any) -> Self:
        return self.changed(partitions=flat(cols))

    @operation("clusterBy", "sortBy", "bucketBy")
    def laid_out_by(self, *cols: Any) -> Self:
        return self.changed(source=self.source.spread(*cols))

    @operation("trigger", "queryName", "using")
    def unchanged(self, *args: Any, **keywords: Any) -> Self:
        return self

    @operation("foreachBatch")
    def for_each_batch(self, func: Any) -> Self:
        return self.changed(batch_function=func)

    def _configure(self, source_format: Any, mode: Any, partition_by: Any, options: dict[str, Any]) -> None:
        self.mode(options.pop("outputMode", mode)).options(options)
        self.changed(
            source_format=source_format or self.source_format,
            partitions=flat([partition_by or self.partitions]),
        )

    @property
    def _replaces_partitions(self) -> bool:
        in_session = self.py.shared(SessionState).conf.get("spark.sql.sources.partitionoverwritemode")
        return str(self.settings.get("partitionoverwritemode", in_session)).lower() == "dynamic"

    def _frame(self, *, of_files: bool = False) -> Frame:
        frame = self.source.spread(*self.partitions).frame
        if self._replaces_partitions and self.save_mode == "overwrite":
            frame = frame.tagged(fragments.constant(self.py, self.partitions))
        if isinstance(where := self.settings.get("replacewhere"), str):
            frame = frame.require([as_condition(self.py, self.source.flavor, where)])
        if of_files or self.save_mode not in _MODES:
            frame = frame.tagged(fragments.constant(self.py, self.save_mode))
        return self.with_options(frame, of_files=of_files, ignoring=lambda key: key == "mergeschema")

    def _write(self, name: Any, mode: WriteMode | None = None) -> Unknown:
        mode = mode or _MODES.get(self.save_mode, "replace")
        if mode == "replace" and ("replacewhere" in self.settings or self._replaces_partitions):
            mode = "overwrite by name"
        evolves = self.is_on("mergeschema") or self.py.shared(SessionState).merges_schemas
        lowering.write_table(self._frame(), name, mode, evolves=evolves and mode != "replace")
        return _finished(self)

    @operation("saveAsTable", "save_as_table", "toTable", "table")
    def save_as_table(
        self, name: Any = None, format: Any = None, mode: Any = None, partition_by: Any = None, **options: Any
    ) -> Unknown:
        name = options.pop("table_name", None) or options.pop("tableName", None) or name
        name = fragments.dotted(self.py, *name) if isinstance(name, list | tuple) else name

        if not self.source.flavor.is_snowpark:
            self._configure(format, mode, partition_by, options)
            return self._write(name)
        if options.pop("table_type", "") in ("temp", "temporary") or options.pop("create_temp_table", False):
            self.source.create_temporary_view(name)
            return _finished(self)
        by_position = options.pop("column_order", "index") == "index"
        self.laid_out_by(options.pop("clustering_keys", None) or [])._configure(None, mode, None, options)
        return self._write(name, "insert" if self.save_mode == "append" and by_position else None)

    @operation("insertInto", "insert_into")
    def insert_into(self, table_name: Any, overwrite: Any = None) -> Unknown:
        replaces = self.save_mode == "overwrite" if overwrite is None else self.py.is_true(overwrite)
        self.mode("overwrite" if replaces else "append")
        return self._write(table_name, "overwrite" if replaces else "insert")

    @operation("save", "start", "copy_into_location")
    def save(
        self, path: Any = None, format: Any = None, mode: Any = None, partition_by: Any = None, **options: Any
    ) -> Unknown:
        self._configure(format, mode, partition_by, options)
        if self.batch_function is not None:
            batch = self.source.same_columns(self._frame())
            self.py.call(self.batch_function, [batch, Unknown(self.py, "the batch's id", is_inert=True)])
        elif (table := self.connector_table()) is not None:
            # Snowflake's connector matches columns by position unless it is told otherwise.
            by_position = (
                "snowflake" in str(self.source_format) and self.settings.get("column_mapping") != "name"
            )
            self._write(table, "insert" if by_position and self.save_mode == "append" else None)
        elif self.source_format not in ("console", "noop"):
            path = (
                path
                or self.settings.get("path")
                or "kafka://" + strings.shown(self.py, self.settings["topic"])
            )
            lowering.write_files(self._frame(of_files=True), path)
        return _finished(self)

    @operation()
    def jdbc(self, url: Any, table: Any, mode: Any = None, properties: Any = None) -> Unknown:
        given = properties if isinstance(properties, dict) else {"**": properties}
        return self.options(given).save(None, "jdbc", mode, url=url, dbtable=table)


def _finished(writer: Configured) -> Unknown:
    return Unknown(writer.py, "the finished write", is_inert=True)


for _format in _FILE_FORMATS:
    FrameWriter.operations[_format] = lambda self, path, mode=None, _format=_format, **options: self.save(
        path, _format, mode, options.pop("partitionBy", None), **options
    )


class TableWriter(FrameWriter):
    """`df.writeTo(table)`."""

    def __init__(self, source: "DataFrame", table: Any) -> None:
        super().__init__(source)
        self.table = table

    @operation("tableProperty")
    def table_property(self, key: str, value: Any) -> Self:
        return self.option(key, value)

    @operation("createOrReplace", "replace")
    def create_or_replace(self) -> Unknown:
        return self.mode("overwrite")._write(self.table)

    @operation()
    def create(self) -> Unknown:
        return self._write(self.table)

    @operation()
    def append(self) -> Unknown:
        return self.mode("append")._write(self.table)

    @operation("overwritePartitions")
    def overwrite_partitions(self) -> Unknown:
        return self.option("partitionOverwriteMode", "dynamic").create_or_replace()

    @operation()
    def overwrite(self, condition: Any) -> Unknown:
        if isinstance(condition, str):
            raise CannotFollowError
        frame = self.source.frame.tagged(as_condition(self.py, self.source.flavor, condition))
        return (
            self.changed(source=self.source.same_columns(frame))
            .mode("overwrite")
            ._write(self.table, "overwrite by name")
        )
