"""Reads and writes tables and files, for both libraries."""

import re
from typing import Any

from callisto_dagster.model.code_spans import code
from callisto_dagster.model.spelling import last_part
from callisto_dagster.readers.dataframe import fragments, lowering
from callisto_dagster.readers.dataframe.frame import DIALECT_WORDS, EACH_COLUMN, Engine, Frame
from callisto_dagster.readers.dataframe.in_memory import functions
from callisto_dagster.readers.dataframe.in_memory.state import FrameState
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.marks import plain
from callisto_dagster.readers.dataframe.python.values import Keywords, Unknown, describe

# These options tune speed, memory or the login. They change no value that is read or written.
HARMLESS_OPTIONS = frozenset({
    "low_memory", "memory_map", "rechunk", "cache", "n_threads", "parallel", "use_statistics", "statistics",
    "batch_size", "chunk_size", "row_group_size", "data_page_size", "compression_level", "retries",
    "storage_options", "credential_provider", "progress_bar", "progress_bar_type", "use_pyarrow", "engine",
    "mkdir", "maintain_order",
})  # fmt: skip
# A file of these formats keeps its columns' types. For any other, the reader works them out from the text.
TYPED_FORMATS = ("parquet", "delta", "ipc", "feather", "orc", "avro", "pickle")
_MODES: dict[str, lowering.WriteMode] = {
    "replace": "replace", "fail": "create once", "append": "append", "delete_rows": "overwrite by name",
}  # fmt: skip
_ENGINE_WORD = re.compile(
    rf"(?i)(?:^\[?|')(?:airflow\.providers\.[\w.]*?|dagster_|py|google\.cloud\.)?({'|'.join(DIALECT_WORDS)})"
)


def stated_dialect(connection: Any) -> str | None:
    found = _ENGINE_WORD.search(describe(connection))
    return DIALECT_WORDS[found[1].lower()] if found else None


def write_mode(py: Evaluator, given: Any) -> lowering.WriteMode:
    """A mode that only a run knows is taken to be its default, or else `replace`."""
    if isinstance(given, Unknown):
        py.effect("the mode of a write", given.text)
        return _MODES.get(given.default, "replace")
    return _MODES[given]


def note_connection(py: Evaluator, table: str, connection: Any) -> None:
    """Which database a connection reaches is not known, so an edit to it is unread."""
    py.note_detail(
        f"the connection for {code(last_part(plain(table)) if table else 'a query')}", describe(connection)
    )


def _file_name(py: Evaluator, path: Any) -> str:
    """The rest of a URL may hold a credential."""
    return fragments.location(py, path).partition("?")[0].rpartition("/")[2]


def _shaping(py: Evaluator, file_format: str, options: Keywords, defaults: str) -> list[str]:
    ignored = HARMLESS_OPTIONS | ({"compression"} if file_format in TYPED_FORMATS else set())
    return functions.named_options(
        py, {key: one for key, one in options.items() if key not in ignored}, defaults
    )


def read_files(
    py: Evaluator, path: Any, file_format: str, options: Keywords, defaults: str = ""
) -> FrameState:
    """`defaults` is a signature, as `functions.options` takes."""
    engine = Engine(py.environment.dialect, is_eager=False)
    paths = path if isinstance(path, list) else [path]
    frame = Frame.of_files(py, engine, paths)

    if file_format not in TYPED_FORMATS:
        frame = frame.each(functions.call(f"read.{file_format}", EACH_COLUMN))
    py.note_detail(f"the format of {code(_file_name(py, paths[0]))}", file_format)
    shaping = _shaping(py, file_format, options, defaults)
    return FrameState.of_frame(frame.tagged(", ".join(shaping)) if shaping else frame)


def write_files(
    state: FrameState, path: Any, file_format: str, options: Keywords, defaults: str = ""
) -> None:
    py = state.py
    target = _file_name(py, path)
    shaping = _shaping(py, file_format, options, defaults)
    py.note_detail(f"the format of {code(target)}", file_format)
    _note_names(state, target)
    frame = state.stored()
    lowering.write_files(frame.tagged(", ".join(shaping)) if shaping else frame, path)


def write_table(state: FrameState, table: str, mode: lowering.WriteMode, connection: Any) -> None:
    keeps_case = stated_dialect(connection) in ("postgres", "snowflake")
    lowering.write_table(state.stored(keeps_case=keeps_case), table, mode)
    note_connection(state.py, table, connection)
    _note_names(state, last_part(plain(table)))


def _note_names(state: FrameState, target: str) -> None:
    """Whether the case of a written name matters depends on the database and on whoever reads it."""
    py, names = state.py, state.names
    for key, text in names.spelled.items():
        py.note_detail(f"the letter case of column {code(key)} in {code(target)}", text)
    if names.order is None:
        py.note_detail(f"the letter case of the columns of {code(target)}", names.case)
