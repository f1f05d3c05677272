"""Detects a truncated export that still parses, by comparing it with the previous export.

Such a file could also be whole, so it is only held back, until it is saved again with the same size.
"""

from collections.abc import Mapping, Sequence

import polars as pl
from msgspec.structs import replace

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.tables.snowflake import ExportEnd, ExportFileRow
from callisto_dagster.sources.folders import as_text
from callisto_dagster.sources.warehouses.snowflake import views
from callisto_dagster.sources.warehouses.snowflake.exports.file import ExportFile, without_last
from callisto_dagster.sources.warehouses.snowflake.usage_view import UsageView

_CONFIRM = "Export it again. If it is whole, save or touch it once more, and it is read."
# If rows have no fixed order, a cut shows as the loss of both this share and this many rows.
_SHARE_LOST, _ROWS_LOST = 0.2, 20


class CutDetector:
    def __init__(
        self,
        namespace: str,
        files: Mapping[UsageView, list[ExportFile]],
        earlier: Sequence[ExportFileRow],
        *,
        whole: bool,
    ) -> None:
        self._namespace, self._files, self._whole = namespace, files, whole
        self._earlier = {row.origin: row for row in earlier}
        self._doubted: set[UsageView] = set()

    def earlier(self, view: UsageView) -> list[ExportFileRow]:
        return [row for row in self._earlier.values() if row.view == view.name]

    def replaces(self, view: UsageView) -> bool:
        """Whether both this load and an earlier one have the view."""
        return bool(self._files.get(view) and self.earlier(view))

    def knows(self, file: ExportFile) -> bool:
        return file.origin in self._earlier

    def has_changed(self, file: ExportFile) -> bool:
        row = self._earlier.get(file.origin)
        return not row or (row.size_bytes, row.modified_ns) != (file.size_bytes, file.modified_ns)

    def mark_cuts(self, view: UsageView) -> None:
        """Sets `problem` on each file that seems cut, and removes the rows that cannot be trusted."""
        files = self._files[view]
        if not self.replaces(view) or any(file.problem for file in files) or self._is_confirmed(view):
            return
        signs = {
            file: "does not end with a line break as before" for file in files if self._lost_line_end(file)
        }
        if not signs and self._whole and (sign := self._lost_rows(view)):
            signs = {next(filter(self.has_changed, reversed(files)), files[-1]): sign}
        for file, sign in signs.items():
            kept = "its objects stay as they were" if view.lists_objects else "its last rows are left out"
            problem = f"it {sign}, so it may be cut short, and {kept}"
            file.problem = InputError(problem, place=as_text(file.path), next_step=_CONFIRM)
            self._doubted.add(view)
            if not view.lists_objects and file.rows is not None:
                file.rows = without_last(file.rows, view)
        if signs and view.lists_objects:
            for file in files:
                file.rows = None

    def rows_after(self, view: UsageView, stored: Sequence[ExportFile]) -> list[ExportFileRow]:
        """The `raw_snowflake_files` rows for this view after the `stored` files are loaded."""
        files, rows = self._files[view], {row.origin: row for row in self.earlier(view)}
        if view in self._doubted:
            size, time = _stamp(files)
            return [replace(row, doubted_bytes=size, doubted_ns=time) for row in rows.values()]
        if self._whole and len(stored) == len(files):
            rows = {}
        return list((rows | {file.origin: self._row(file) for file in stored}).values())

    def _row(self, file: ExportFile) -> ExportFileRow:
        assert file.rows is not None
        return ExportFileRow(
            self._namespace,
            file.origin,
            self._whole,
            file.view.name,
            file.size_bytes,
            file.modified_ns,
            file.ends_line,
            file.rows.height,
            _ends(file.rows, file.view),
        )

    def _is_confirmed(self, view: UsageView) -> bool:
        size, time = _stamp(self._files[view])
        return any(row.doubted_bytes == size and row.doubted_ns != time for row in self.earlier(view))

    def _lost_line_end(self, file: ExportFile) -> bool:
        """Whether the file lacks the final line break that the same program's earlier exports had."""
        peers = (row for row in self.earlier(file.view) if self._whole or row.origin == file.origin)
        return file.ends_line is False and {row.ends_line for row in peers} - {None} == {True}

    def _lost_rows(self, view: UsageView) -> str | None:
        earlier, rows = self.earlier(view), self._rows(view)
        before = sum(row.row_count for row in earlier)
        if not view.lists_objects:
            # A newer window of history loses its first row. A cut keeps the first and loses the last.
            there = _present(rows, view.row_name, [end.row for row in earlier for end in row.ends])
            is_start = any([end.row in there for end in row.ends] == [True, False] for row in earlier)
            return "is the first part of the last export" if rows.height < before and is_start else None
        if rows.is_empty() and before:
            return "has no rows"
        if lost := self._lost_end(view, rows):
            return f"stops before {lost}, with which the last export ended"
        ends = [_ends(file.rows, view)[-1:] for file in self._files[view] if file.rows is not None]
        is_reordered = any(row.ends[-1:] not in ends for row in earlier if row.ends)
        if is_reordered and before - rows.height > max(_ROWS_LOST, before * _SHARE_LOST):
            return f"has {rows.height:,} rows where the last export had {before:,}"
        return None

    def _lost_end(self, view: UsageView, rows: pl.DataFrame) -> str | None:
        """The missing last object, if more than it is lost or another view lists it. Else it was dropped."""
        ends = [end for row in self.earlier(view) for end in row.ends]
        objects = [end.object for end in ends]
        rows_there = _present(rows, view.row_name, [end.row for end in ends])
        objects_there = _present(rows, view.object_name, objects)
        listed, dropped = self._witnessed(view, objects)
        for row in self.earlier(view):
            lost = [end.object for end in row.ends if end.row not in rows_there and end.object not in dropped]
            if row.ends and (last := row.ends[-1].object) not in objects_there:
                is_listed = last in listed and view in (views.TABLES, views.COLUMNS, views.VIEWS)
                if len(lost) > 1 or is_listed:
                    return last
        return None

    def _witnessed(self, view: UsageView, objects: list[str]) -> tuple[set[str], set[str]]:
        """Which of the objects another view still lists, and which its new export no longer does."""
        other = views.COLUMNS if view is views.TABLES else views.TABLES
        files = self._files.get(other, [])
        is_of_tables = view.object_columns == views.TABLE or view in (
            views.OBJECT_DEPENDENCIES,
            views.TAG_REFERENCES,
        )
        if not is_of_tables or not files or any(file.problem for file in files):
            return set(), set()
        listed = _present(self._rows(other).filter(other.is_live), other.object_name, objects)
        return listed, set(objects) - listed if any(map(self.has_changed, files)) else set()

    def _rows(self, view: UsageView) -> pl.DataFrame:
        return pl.concat(file.rows for file in self._files[view] if file.rows is not None)


def _stamp(files: Sequence[ExportFile]) -> tuple[int, int]:
    return sum(file.size_bytes for file in files), max(file.modified_ns for file in files)


def _present(rows: pl.DataFrame, name: pl.Expr, wanted: list[str]) -> set[str]:
    return set(rows.select(name.filter(name.is_in(wanted)).unique()).to_series())


def _ends(rows: pl.DataFrame, view: UsageView) -> list[ExportEnd]:
    if not view.lists_objects:
        rows = pl.concat([rows.head(1), rows.tail(1)])
    names = rows.filter(view.is_live).select(object=view.object_name, row=view.row_name)
    ends = names.unique("object", keep="last", maintain_order=True).tail(2) if view.lists_objects else names
    return [ExportEnd(*end) for end in ends.iter_rows()]
