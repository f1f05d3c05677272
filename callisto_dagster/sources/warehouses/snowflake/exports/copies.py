"""Sorts out several files of one view: parts of one export, or an earlier and a later export."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

import polars as pl

from callisto_dagster.sources.avro.layout import natural
from callisto_dagster.sources.folders import as_text
from callisto_dagster.sources.warehouses.snowflake import views
from callisto_dagster.sources.warehouses.snowflake.exports.file import ExportFile

_DATE = re.compile(
    r"(?<!\d)20\d\d[-_./]?(?:0[1-9]|1[0-2])[-_./]?[0-3]\d(?:[-_T ]?\d\d(?:[-_:.]?\d\d){1,2})?(?!\d)"
)
# What browsers, file managers and people add to the name of a later copy.
_COPY_MARK = re.compile(
    rf"{_DATE.pattern}|\(\d+\)| \d+(?=\.)|copy(?: \d+)?|old|new|latest|backup|v\d+", re.IGNORECASE
)
# How COPY INTO and Spark number the files that they write together.
_PART_NUMBER = re.compile(r"_\d+_\d+_\d+(?=\.)|(?<=^part)-\d+")
# Files modified this close together were probably copied together, so their order means nothing.
_TOGETHER_NS = 1_000_000_000


def oldest_first(files: Sequence[ExportFile]) -> list[ExportFile]:
    """By the date in their paths if all have one, then by their times, then by the number of the copy."""
    by_time = sorted(files, key=lambda file: file.modified_ns)
    gaps = (later.modified_ns - first.modified_ns >= _TOGETHER_NS for first, later in pairwise(by_time))
    moments = dict(zip(by_time, accumulate(gaps, initial=0), strict=True))
    dates = {file: _DATE.findall(file.path.as_posix()) for file in files}
    dated = len({len(found) for found in dates.values()}) == 1

    def order(file: ExportFile) -> tuple[object, ...]:
        date = [re.sub(r"\D", "", found) for found in dates[file]] if dated else []
        return date, moments[file], natural(file.path.name.partition(".")[0].lower()), file.modified_ns

    return sorted(files, key=order)


def drop_outdated(files: Sequence[ExportFile], *, whole: bool) -> None:
    """Takes out of each file the objects that a later export lists again. The files come oldest first."""
    exports: dict[object, list[ExportFile]] = {}
    for file in files:
        if file.rows is not None:
            exports.setdefault(_export_of(file), []).append(file)
    if len(exports) < 2:
        return
    newest_first = sorted(exports.values(), key=lambda parts: -files.index(parts[-1]))
    standing: list[tuple[ExportFile, pl.DataFrame]] = []
    for parts in newest_first:
        listed = pl.concat(map(_identities, parts))
        for later, relisted in standing:
            is_copy = whole and _copy_name(later) == _copy_name(parts[0])
            if (outdated := _outdated(listed, relisted, is_copy)).is_empty():
                continue
            listed = listed.filter(~pl.col("object").is_in(outdated.implode()))
            for file in parts:
                assert file.rows is not None
                file.rows = file.rows.filter(~file.view.object_name.is_in(outdated.implode()))
            both = f"{as_text(later.path)}: it is later than {as_text(parts[0].path)}"
            later.notes.append(f"{both}, and counts in its place for what both list.")
        if listed.height:
            standing.append((parts[0], listed))


def _outdated(earlier: pl.DataFrame, later: pl.DataFrame, is_copy: bool) -> pl.Series:
    """The objects that `later` replaces. Parts of one export may share a table, but never a column."""
    first, second = earlier.filter("live"), later.filter("live")
    shared = pl.concat(first.join(second, on=key, how="semi")["object"] for key in ("row", "place")).unique()
    if shared.is_empty() or shared.len() * 2 < second["object"].n_unique():
        return shared
    # A later copy also says what is gone from its databases.
    scope = "database" if is_copy else "object"
    return pl.concat([shared, earlier.join(later, on=scope, how="semi")["object"]])


def usable_beside(refused: Sequence[ExportFile], files: Sequence[ExportFile]) -> list[ExportFile]:
    """Leaves out what may be another part, or an earlier copy, of a file that is refused."""

    def is_spoilt(file: ExportFile, by: ExportFile) -> bool:
        is_later_copy = files.index(file) > files.index(by) and _export_of(file) != _export_of(by)
        if _copy_name(file) == _copy_name(by):
            return not is_later_copy
        return re.sub(r"\d", "", _copy_name(file)) == re.sub(r"\d", "", _copy_name(by))

    return [file for file in files if not any(file is by or is_spoilt(file, by) for by in refused)]


def _export_of(file: ExportFile) -> object:
    return file.path.parent, _PART_NUMBER.sub("", file.path.name)


def _copy_name(file: ExportFile) -> str:
    """The file's name without dates and copy marks, so that it is equal for all its copies."""
    return re.sub(r"[\W_]", "", _COPY_MARK.sub("", _PART_NUMBER.sub("", file.path.name))).lower()


def _identities(file: ExportFile) -> pl.DataFrame:
    assert file.rows is not None
    view = file.view
    position = pl.col("ordinal_position") if view is views.COLUMNS else pl.lit(None, pl.Int64)
    return file.rows.select(
        database=view.object_columns[0],
        object=view.object_name,
        row=view.row_name,
        place=pl.format("{} {}", view.object_name, position),
        live=view.is_live,
    )
