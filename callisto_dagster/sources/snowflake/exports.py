"""A folder of exported views, as typed frames. What cannot be used is set aside and named."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
from xxhash import xxh3_64_hexdigest

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.secrets import scrub
from callisto_dagster.model.tables.snowflake import ExportRejectRow
from callisto_dagster.sources.folders import list_files
from callisto_dagster.sources.snowflake import cells, views
from callisto_dagster.sources.snowflake.export_text import LINE, REASON, read_text
from callisto_dagster.sources.snowflake.views import View

_READABLE = re.compile(r"\.((csv|tsv|txt)(\.gz)?|parquet|pq)$", re.IGNORECASE)
_WORKBOOKS = (".xlsx", ".xls", ".xlsb", ".ods", ".numbers")
_NULLS = ["", "NULL", "null", "\\N", "None"]
_NO_VALUE = ["n/a", "#n/a", "na", "nan", "nat", "null", "none", "-"]
_DELETED = ("deleted", "object_deleted")
_UNEDITED = "Load the file as Snowflake exported it."
_WORDS = {"id": "an id in full", "count": "a whole number", "ratio": "a number", "time": "a date and time"}


@dataclass
class Exports:
    frames: dict[View, pl.DataFrame] = field(default_factory=dict)
    # The views of which a file or a row was left out.
    partial: set[View] = field(default_factory=set)
    files: list[str] = field(default_factory=list)
    rejects: list[ExportRejectRow] = field(default_factory=list)
    problems: list[InputError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_exports(paths: Sequence[Path]) -> Exports:
    """Raises InputError if no file can be used."""
    exports = Exports()
    for file, view in _files(paths, exports):
        try:
            frame = _read(file, view, exports)
        except InputError as error:
            exports.problems.append(InputError(error.problem, place=str(file), next_step=error.next_step))
            exports.partial.add(view)
            continue
        exports.frames[view] = pl.concat([exports.frames.get(view, frame.clear()), frame])
        exports.files.append(str(file.resolve()))
    if not exports.frames:
        names = ", ".join(f"{view.name}.csv" for view in views.ALL)
        raise next(iter(exports.problems), None) or InputError(
            "no file here is named after a view that Callisto reads",
            place=", ".join(map(str, paths)),
            next_step=f"Name each CSV or Parquet file after its view: {names}.",
        )
    return exports


def stamp_of(folder: Path) -> str:
    """Changes when any of the exported files does."""
    found = Exports()
    files = [(str(file), _stamp(file)) for file, _ in _files([folder], found)]
    return xxh3_64_hexdigest(repr([files, *map(str, found.problems)]).encode())


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "~$", "_"))


def _files(paths: Sequence[Path], exports: Exports) -> Iterator[tuple[Path, View]]:
    for path in paths:
        files, failures = list_files(path, _is_visible) if path.is_dir() else ([path], [])
        for error in failures:
            exports.problems.append(InputError(error.problem, place=error.place, next_step=error.next_step))
            # Rows of any view may be in that folder.
            exports.partial.update(views.ALL)
        for file in files:
            view = _view_named(file.name) or _view_named(file.parent.name, exactly=True)
            is_table = _READABLE.search(file.name) or file.suffix.lower() in _WORKBOOKS
            if view and is_table:
                yield file, view
            elif is_table or view:
                exports.notes.append(
                    f"{file}: skipped, as it is not a CSV or Parquet file named after a view that is read."
                )


def _view_named(name: str, exactly: bool = False) -> View | None:
    """`QUERY_HISTORY (1).csv` and `account_usage.query_history_0_0_0.csv.gz` both name a view."""
    words = re.sub(r"[^a-z]+", "_", f" {name.lower()} ")
    named = [
        view for view in views.ALL if (words == f"_{view.name}_" if exactly else f"_{view.name}_" in words)
    ]
    return max(named, key=lambda view: len(view.name), default=None)


def _read(file: Path, view: View, exports: Exports) -> pl.DataFrame:
    if file.suffix.lower() in _WORKBOOKS:
        raise InputError("it is a workbook", next_step="Save the sheet as CSV UTF-8.")
    text = _tidy(read_text(file, view), view)
    typed = _typed(text, view)
    reasons = _reasons(text, typed, view)
    usable = reasons.is_null()
    exports.notes += [f"{file}:{note}" for note in _doubts(text.filter(usable), typed.filter(usable), view)]
    if usable.all():
        return typed
    aside = list(zip(text[LINE].filter(~usable), reasons.drop_nulls(), strict=True))
    line, reason = aside[0]
    if not usable.any():
        raise InputError(f"no row can be used; at line {line}, {reason}", next_step="Export it again.")
    exports.rejects += [ExportRejectRow(str(file.resolve()), line, reason) for line, reason in aside]
    exports.partial.add(view)
    exports.notes.append(f"{file}:{line}: {reason}. Rows set aside in this file: {len(aside):,}.")
    if view is views.COLUMNS:
        # A list of columns with one missing would make that column look dropped.
        return typed.join(typed.filter(~usable), on=views.TABLE, how="anti", maintain_order="left").filter(
            pl.all_horizontal(pl.col(views.TABLE).is_not_null())
        )
    return typed.filter(usable)


def _tidy(text: pl.DataFrame, view: View) -> pl.DataFrame:
    """Every column of the view, trimmed, with each spelling of "no value" made null."""

    def tidy(name: str) -> pl.Expr:
        if name not in text.columns:
            return pl.lit(None, pl.String).alias(name)
        cell = pl.col(name).str.strip_chars()
        empty = (
            cell.is_in(_NULLS)
            if view.columns[name] == "text"
            else cell.str.to_lowercase().is_in(["", "\\n", *_NO_VALUE])
        )
        return pl.when(~empty).then(cell).alias(name)

    return text.select(LINE, REASON, *map(tidy, view.columns))


def _typed(text: pl.DataFrame, view: View) -> pl.DataFrame:
    dates = [text[name] for name, kind in view.columns.items() if kind == "time"]
    day_first = bool(dates) and cells.day_comes_first(pl.concat(dates).drop_nulls())
    readers = {
        "text": lambda column: column,
        "id": cells.ids,
        "count": cells.counts,
        "ratio": cells.ratios,
        "time": lambda column: cells.times(column, day_first),
    }
    return pl.DataFrame({name: readers[kind](text[name]) for name, kind in view.columns.items()})


def _reasons(text: pl.DataFrame, typed: pl.DataFrame, view: View) -> pl.Series:
    """Why each row cannot be used, or null. A dropped object may have lost its name, which is no fault."""
    deleted = next((name for name in _DELETED if name in view.columns), None)
    dropped = typed[deleted].is_not_null() if deleted else pl.lit(False)
    checks = [
        pl.when(typed[key].is_null() & ~dropped).then(pl.lit(f"{key.upper()} is empty or unreadable"))
        for key in view.keys
    ]
    is_total = text[view.keys[0]].str.contains(r"(?i)^(grand |sub)?totals?:?$") & (len(view.keys) == 1)
    checks.append(pl.when(is_total).then(pl.lit("it is a spreadsheet's row of totals")))
    if deleted:
        unreadable = text[deleted].is_not_null() & typed[deleted].is_null()
        checks.append(pl.when(unreadable).then(pl.lit(f"{deleted.upper()} is not a date and time")))
    return text.select(pl.coalesce(REASON, *checks)).to_series()


def _doubts(text: pl.DataFrame, typed: pl.DataFrame, view: View) -> Iterator[str]:
    """A note for each column with cells that were unreadable or rounded, and one if times have no zone."""
    zoneless = None
    for name, kind in view.columns.items():
        if kind == "text":
            continue
        if found := _first(text, name, text[name].is_not_null() & typed[name].is_null()):
            yield f"{found} is not {_WORDS[kind]}, so it counts as not reported. {_UNEDITED}"
        if kind == "count" and (found := _first(text, name, text[name].str.contains(cells.ROUNDED))):
            yield f"{found} is in a spreadsheet's scientific notation, so it may be rounded."
        if kind == "time":
            zoneless = zoneless or _first(text, name, text[name].str.contains(cells.NO_ZONE))
    names = text[view.database].drop_nulls() if view.database else None
    if names is not None and names.len() and not names.str.contains("[A-Z]").any():
        found = _first(text, names.name, text[names.name].is_not_null())
        yield f"{found} is in lower case, so it matches only SQL that writes it in quotes. {_UNEDITED}"
    if zoneless:
        yield f"{zoneless} has no time zone, and is taken as UTC."


def _first(text: pl.DataFrame, name: str, where: pl.Series) -> str | None:
    found = text.select(LINE, name).filter(where)
    if found.is_empty():
        return None
    line, cell = found.row(0)
    more = f" (and {found.height - 1:,} more)" if found.height > 1 else ""
    return f"{line}: {name.upper()} {scrub(cell)[:40]!r}{more}"
