"""One exported file as a typed frame. What cannot be used is set aside and named."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.secrets import scrub
from callisto_dagster.model.tables.snowflake import ExportRejectRow
from callisto_dagster.sources.folders import as_text
from callisto_dagster.sources.warehouses.snowflake import cells, views
from callisto_dagster.sources.warehouses.snowflake.exports.text import (
    CUT_SHORT,
    LINE,
    REASON,
    ends_line,
    read_text,
)
from callisto_dagster.sources.warehouses.snowflake.usage_view import UsageView

WORKBOOKS = (".xlsx", ".xls", ".xlsb", ".ods", ".numbers")

_NULLS = ["", "NULL", "null", "\\N", "None"]
_NO_VALUE = ["n/a", "#n/a", "na", "nan", "nat", "null", "none", "-"]
# One query may have several rows in these.
_SEVERAL_ROWS = (views.ACCESS_HISTORY, views.OPERATOR_STATS)
_UNEDITED = "Load the file as Snowflake exported it."
_WORDS = {"id": "an id in full", "count": "a whole number", "ratio": "a number", "time": "a date and time"}


@dataclass(eq=False)
class ExportFile:
    path: Path
    view: UsageView
    size_bytes: int
    modified_ns: int
    # None if the whole file is refused.
    rows: pl.DataFrame | None = None
    # None for gzip and Parquet, which show by themselves that they are whole.
    ends_line: bool | None = None
    problem: InputError | None = None
    rejects: list[ExportRejectRow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def origin(self) -> str:
        return as_text(self.path.resolve())


def stamp(path: Path) -> tuple[int, int]:
    """Its size and modification time, or zeros where reading it will fail too."""
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns


def read_file(path: Path, view: UsageView, *, whole: bool) -> ExportFile:
    """Reads one file. A cut history still gives its earlier rows, and is a problem only if `whole`."""
    file = ExportFile(path, view, *stamp(path))
    try:
        _read(file, view, whole)
    except OSError as error:
        file.problem = InputError(f"cannot be read: {error.strerror}", place=as_text(path))
    except InputError as error:
        file.problem = InputError(error.problem, place=as_text(path), next_step=error.next_step)
    return file


def without_last(rows: pl.DataFrame, view: UsageView) -> pl.DataFrame:
    """Drops the last query of a history, since a cut may have left only part of it."""
    if view.keys != ["query_id"] or rows.is_empty():
        return rows[:-1]
    return rows.filter(pl.col("query_id") != rows["query_id"][-1])


def _read(file: ExportFile, view: UsageView, whole: bool) -> None:
    if file.path.suffix.lower() in WORKBOOKS:
        raise InputError("it is a workbook", next_step="Save the sheet as CSV UTF-8.")
    text = _tidy(read_text(file.path, view), view)
    file.ends_line = ends_line(file.path)
    typed = _typed(text, view)
    reasons = _reasons(text, typed, view)
    usable = reasons.is_null()
    doubts = _doubts(text.filter(usable), typed.filter(usable), view)
    file.notes += [f"{as_text(file.path)}:{note}" for note in doubts]
    if usable.all():
        file.rows = typed
        return
    aside = list(zip(text[LINE].filter(~usable), reasons.drop_nulls(), strict=True))
    origin, (line, reason) = file.origin, aside[0]
    if not usable.any():
        raise InputError(f"no row can be used; at line {line}, {reason}", next_step="Export it again.")
    file.rejects = [ExportRejectRow(origin, line, reason) for line, reason in aside]
    rows = typed.filter(usable)
    if (reasons[-1] or "").endswith(CUT_SHORT):
        cut = f"at line {text[LINE][-1]}, {reasons[-1]}"
        if view.lists_objects:
            raise InputError(f"{cut}, and its objects stay as they were", next_step="Export it again.")
        file.rows = rows = without_last(rows, view) if view in _SEVERAL_ROWS else rows
        if whole:
            raise InputError(f"{cut}, and only the rows before are read", next_step="Export it again.")
        line, reason = aside[-1]
    file.notes.append(f"{as_text(file.path)}:{line}: {reason}. Rows set aside in this file: {len(aside):,}.")
    file.rows = rows
    if view is views.COLUMNS:
        # Skip each table that has an unusable row, or that column would look dropped.
        file.rows = file.rows.join(typed.filter(~usable), on=views.TABLE, how="anti", maintain_order="left")


def _tidy(text: pl.DataFrame, view: UsageView) -> pl.DataFrame:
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


def _typed(text: pl.DataFrame, view: UsageView) -> pl.DataFrame:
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


def _reasons(text: pl.DataFrame, typed: pl.DataFrame, view: UsageView) -> pl.Series:
    """Why each row cannot be used, or null. A dropped object may have lost its name, which is no fault."""
    deleted = view.deleted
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


def _doubts(text: pl.DataFrame, typed: pl.DataFrame, view: UsageView) -> Iterator[str]:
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
