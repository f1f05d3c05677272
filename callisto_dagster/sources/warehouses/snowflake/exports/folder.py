"""A folder of exported views, as one typed frame for each view."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
from xxhash import xxh3_64_hexdigest

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.tables.snowflake import ExportFileRow, ExportRejectRow
from callisto_dagster.sources.folders import list_files
from callisto_dagster.sources.warehouses.snowflake import views
from callisto_dagster.sources.warehouses.snowflake.exports.copies import (
    drop_outdated,
    oldest_first,
    usable_beside,
)
from callisto_dagster.sources.warehouses.snowflake.exports.cuts import CutDetector
from callisto_dagster.sources.warehouses.snowflake.exports.file import WORKBOOKS, ExportFile, read_file, stamp
from callisto_dagster.sources.warehouses.snowflake.usage_view import UsageView

_READABLE = re.compile(r"\.((csv|tsv|txt)(\.gz)?|parquet|pq)$", re.IGNORECASE)
# These are loaded only with TABLES, which says which rows are of temporary or dropped tables.
_NEED_TABLES = (views.COLUMNS, views.VIEWS)


@dataclass
class Exports:
    frames: dict[UsageView, pl.DataFrame] = field(default_factory=dict)
    # The views of which a file or a row was left out.
    partial: set[UsageView] = field(default_factory=set)
    files: list[str] = field(default_factory=list)
    # The files as loaded, against which the next load is checked for cuts.
    seen: list[ExportFileRow] = field(default_factory=list)
    rejects: list[ExportRejectRow] = field(default_factory=list)
    problems: list[InputError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_exports(
    paths: Sequence[Path], namespace: str = "", earlier: Sequence[ExportFileRow] = (), *, whole: bool = False
) -> Exports:
    """`whole` says that the files stand for all of the account. Raises InputError if none can be read."""
    exports = Exports()
    by_view: dict[UsageView, list[ExportFile]] = defaultdict(list)
    for path, view in _files(paths, exports):
        by_view[view].append(read_file(path, view, whole=whole))
    every = [file for files in by_view.values() for file in files]
    if all(file.rows is None for file in every):
        names = ", ".join(f"{view.name}.csv" for view in views.ALL)
        raise next(iter([*exports.problems, *(file.problem for file in every)]), None) or InputError(
            "no file here is named after a view that Callisto reads",
            place=", ".join(map(str, paths)),
            next_step=f"Name each CSV or Parquet file after its view: {names}.",
        )
    for view, files in by_view.items():
        by_view[view] = oldest_first(files)
        if view.lists_objects:
            drop_outdated(by_view[view], whole=whole)
    cuts = CutDetector(namespace, by_view, earlier, whole=whole)
    for view in views.ALL:
        _add(exports, view, by_view.get(view, []), cuts)
    exports.files = [file.origin for file in every]
    exports.rejects = [reject for file in every for reject in file.rejects]
    exports.problems += [file.problem for file in every if file.problem]
    exports.notes += [note for file in every for note in file.notes]
    return exports


def _add(exports: Exports, view: UsageView, files: list[ExportFile], cuts: CutDetector) -> None:
    lacks_tables = cuts.replaces(views.TABLES) and views.TABLES not in exports.frames
    if not files or (view in _NEED_TABLES and lacks_tables):
        exports.seen += cuts.earlier(view)
        return
    cuts.mark_cuts(view)
    usable = [file for file in files if file.rows is not None]
    if view.lists_objects and (refused := [file for file in files if file.problem]):
        usable = usable_beside(refused, files)
        if any(map(cuts.knows, refused)):
            # An unchanged file may be older than the one that was stored before it was cut.
            usable = list(filter(cuts.has_changed, usable))
    if any(file.problem or file.rejects for file in files):
        exports.partial.add(view)
    if frames := [file.rows for file in usable if file.rows is not None]:
        exports.frames[view] = pl.concat(frames)
    exports.seen += cuts.rows_after(view, [file for file in usable if not file.problem])


def stamp_of(folder: Path) -> str:
    """Changes when any of the exported files does."""
    found = Exports()
    files = [(str(file), stamp(file)) for file, _ in _files([folder], found)]
    return xxh3_64_hexdigest(repr([files, *map(str, found.problems)]).encode())


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "~$", "_"))


def _files(paths: Sequence[Path], exports: Exports) -> Iterator[tuple[Path, UsageView]]:
    for path in paths:
        files, failures = list_files(path, _is_visible) if path.is_dir() else ([path], [])
        for error in failures:
            exports.problems.append(InputError(error.problem, place=error.place, next_step=error.next_step))
            # Rows of any view may be in that folder.
            exports.partial.update(views.ALL)
        for file in files:
            view = _view_named(file.name) or _view_named(file.parent.name, exactly=True)
            is_table = _READABLE.search(file.name) or file.suffix.lower() in WORKBOOKS
            if view and is_table:
                yield file, view
            elif is_table or view:
                exports.notes.append(
                    f"{file}: skipped, as it is not a CSV or Parquet file named after a view that is read."
                )


def _view_named(name: str, exactly: bool = False) -> UsageView | None:
    """`QUERY_HISTORY (1).csv` and `account_usage.query_history_0_0_0.csv.gz` both name a view."""
    words = re.sub(r"[^a-z]+", "_", f" {name.lower()} ")
    named = [
        view for view in views.ALL if (words == f"_{view.name}_" if exactly else f"_{view.name}_" in words)
    ]
    return max(named, key=lambda view: len(view.name), default=None)
