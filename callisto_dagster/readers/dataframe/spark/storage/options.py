"""What readers and writers share: a format, options, and the connectors that those name."""

import re
from collections.abc import Callable
from typing import Any, Self

from callisto_dagster.readers.dataframe.frame import Frame
from callisto_dagster.readers.dataframe.python import strings
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.values import PythonValue, describe, operation

# These tune how rows are moved, or sign in. They never change which rows or values arrive.
_HARMLESS = re.compile(
    r"(?:sf)?(?:user|password|role|warehouse)|pem_private_key|\w*token|driver|fetchsize|batchsize|numpartitions"
    r"|partitioncolumn|lowerbound|upperbound|querytimeout|compression|maxrecordsperfile|overwriteschema"
    r"|(?:cloudfiles\.)?max(?:files|bytes|offsets)pertrigger|optimizewrite|autopushdown|tempdir|temporarygcsbucket"
    r"|kafka\.(?:sasl|security|ssl)\..*|delta\.(?:autooptimize\..*|columnmapping\.mode)|usermetadata|comment"
)
# An edit to these moves the job's data or its progress elsewhere.
_PLACES = ("url", "sfurl", "sfaccount", "host", "port", "checkpointlocation", "cloudfiles.schemalocation")
_NAMING = (
    "dbtable",
    "table",
    "query",
    "path",
    "sfdatabase",
    "sfschema",
    "database",
    "schema",
    "subscribe",
    "topic",
)
_DEFAULT_FORMATS = ("delta", "parquet", "iceberg", "hive", "")


class Configured(PythonValue):
    def __init__(self, py: Evaluator) -> None:
        super().__init__(py)
        self.source_format: Any = ""
        self.settings: dict[str, Any] = {}

    def changed(self, **changes: Any) -> Self:
        """The libraries change a reader or a writer in place, and return it."""
        vars(self).update(changes)
        return self

    @operation()
    def format(self, source: Any) -> Self:
        return self.changed(source_format=source.lower() if isinstance(source, str) else source)

    @operation()
    def option(self, key: str, value: Any) -> Self:
        self.settings[key.lower()] = str(value).lower() if isinstance(value, bool | int) else value
        return self

    @operation()
    def options(self, configs: dict[str, Any] | None = None, /, **options: Any) -> Self:
        for key, value in {**(configs or {}), **options}.items():
            if value is not None:
                self.option(key, value)
        return self

    def is_on(self, key: str) -> bool:
        return str(self.settings.get(key, "")).lower() == "true"

    def connector_table(self) -> str | None:
        """The table that the options of a JDBC, Snowflake or BigQuery connector name."""
        name = self.settings.get("dbtable") or self.settings.get("table")
        if name is None:
            return None
        text = strings.shown(self.py, name)
        defaults = self.connector_defaults()
        missing = [] if text.lstrip().startswith("(") else defaults[: max(3 - len(text.split(".")), 0)]
        is_complete = len(missing) + len(text.split(".")) == 3 and all(missing)
        return ".".join([*(missing if is_complete else filter(None, missing[1:])), text]) if missing else name

    def connector_defaults(self) -> list[str]:
        given = (
            self.settings.get(f"sf{key}") or self.settings.get(key) or "" for key in ("database", "schema")
        )
        return [strings.shown(self.py, one) for one in given]

    def with_options(
        self, frame: Frame, *, of_files: bool, ignoring: Callable[[str], object] = lambda key: False
    ) -> Frame:
        """Puts the format and the options that may shape data into the frame's fingerprint."""
        settings = {key: value for key, value in sorted(self.settings.items()) if not ignoring(key)}
        for key in (key for key in settings if key in (*_PLACES, "kafka.bootstrap.servers", "**")):
            self.py.effect(
                "an option that says where data is", describe([key, settings[key]]), only_if_lost=True
            )
        shaping = {
            key: value
            for key, value in settings.items()
            if key not in (*_PLACES, *_NAMING, "kafka.bootstrap.servers", "**")
            and not _HARMLESS.fullmatch(key)
        }
        if (replaces := settings.get("overwriteschema")) is not None:
            # It decides whether a write with other columns fails.
            self.py.note_detail("the option `overwriteSchema`", describe(replaces).lower())
        if of_files or self.source_format not in _DEFAULT_FORMATS:
            shaping["format"] = self.source_format
        return frame.with_options(shaping)
