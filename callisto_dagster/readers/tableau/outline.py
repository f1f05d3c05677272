"""What the cache keeps of a Tableau file, so that one which a change does not reach is not parsed."""

from pathlib import PurePosixPath

from msgspec import Struct

from callisto_dagster.model.code import Skipped
from callisto_dagster.readers.tableau.data_source import TableauConnection
from callisto_dagster.readers.tableau.workbook import Workbook


class RelationOutline(Struct, array_like=True):
    is_custom_sql: bool
    text: str  # the table's name, and any SQL
    warehouse: TableauConnection


class WorkbookOutline(Struct):
    path: str
    line: int
    is_data_source: bool
    names: list[str]  # what Tableau may call it
    dashboards: list[str]
    published_as: dict[str, list[str]]  # by data source; see `DataSource.published_as`
    relations: list[RelationOutline]
    skipped: tuple[Skipped, ...]

    @classmethod
    def of(cls, book: Workbook) -> "WorkbookOutline":
        located = (one["id"] for one in book.root.all("repository-location"))
        labels = (book.root["caption"], book.root["formatted-name"]) if book.is_data_source else ()
        return cls(
            book.path,
            book.root.line,
            book.is_data_source,
            list(filter(None, (PurePosixPath(book.path).stem, *located, *labels))),
            [dashboard["name"] for dashboard in book.dashboards],
            {id: source.published_as for id, source in book.sources.items()},
            [
                RelationOutline(
                    one["type"] == "text", f"{one['table'] or one['name']}\n{one.text}", warehouse
                )
                for one, warehouse in book.relations
            ],
            tuple(book.skipped()),
        )
