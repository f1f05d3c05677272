"""Makes a definition of each workbook and data source in a tree."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from callisto_dagster.identity.consumer_tables import loose_name
from callisto_dagster.identity.naming import tidy_namespace
from callisto_dagster.model.cache import Cache, cache_key
from callisto_dagster.model.code import Consumer, ConsumerSql, Definition, Rendering
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import Item, Part, UnreadableError, refused
from callisto_dagster.readers.tableau.data_source import TableauConnection
from callisto_dagster.readers.tableau.document import read_document
from callisto_dagster.readers.tableau.outline import RelationOutline, WorkbookOutline
from callisto_dagster.readers.tableau.workbook import FieldWriter, Workbook

TOOL = "tableau"


@dataclass
class Workbooks:
    """The files of every side, each parsed at most once."""

    # How many files, on any one side, have each name. A name that several have does not tell them apart.
    stems: Counter[str]
    cache: Cache
    _parsed: dict[tuple[str, str], Workbook | UnreadableError] = field(default_factory=dict)

    def outline(self, tree: Tree, path: str) -> WorkbookOutline | UnreadableError:
        key = cache_key("Tableau file", path, tree.files[path])
        try:
            return self.cache.remember(
                key, WorkbookOutline, lambda: WorkbookOutline.of(self._book(tree, path))
            )
        except UnreadableError as error:
            return error

    def _book(self, tree: Tree, path: str) -> Workbook:
        """Raises UnreadableError."""
        if (key := (path, tree.files[path])) not in self._parsed:
            try:
                self._parsed[key] = Workbook(path, read_document(tree.read(path), path))
            except InputError as error:
                self._parsed[key] = UnreadableError(path, error.problem, "Save it without its extract.")
            except UnreadableError as error:
                self._parsed[key] = error
        if isinstance(found := self._parsed[key], UnreadableError):
            raise found
        return found

    def part(self, tree: Tree, paths: Collection[str]) -> Part:
        found = {path: self.outline(tree, path) for path in paths}
        books = [one for one in found.values() if isinstance(one, WorkbookOutline)]
        errors = [one for one in found.values() if isinstance(one, UnreadableError)]
        published = {loose_name(name): one for one in books if one.is_data_source for name in one.names}
        items = [self._item(one, published, tree) for one in books]
        for why in (error.unreadable for error in errors if error.is_malformed):
            items.append(refused(f"tableau error {why.file}", why.file, why, "snowflake"))
        return Part(items, problems=[error.unreadable for error in errors], files={one.path for one in books})

    def _item(self, book: WorkbookOutline, published: Mapping[str, WorkbookOutline], tree: Tree) -> Item:
        pointed = {
            id: published[name]
            for id, names in book.published_as.items()
            for name in reversed(list(map(loose_name, names)))
            if name in published and not book.is_data_source
        }
        files = [book, *pointed.values()]
        relations = [relation for one in files for relation in one.relations]
        warehouse = _main_warehouse(relations)
        custom = {(one.warehouse.database, one.warehouse.schema) for one in relations if one.is_custom_sql}
        database, schema = (warehouse.database, warehouse.schema) if len(custom) <= 1 else (None, None)
        servers = {one.warehouse.server for one in relations}
        is_one_account = warehouse.dialect == "snowflake" and len(servers) == 1 and warehouse.server
        name = self._name(book)
        definition = Definition(
            id=f"tableau {name}",
            kind="consumer",
            name=name,
            file=book.path,
            line=book.line,
            fingerprint=digest(book.path, *(tree.files[one.path] for one in files)),
            dialect=warehouse.dialect,
            dialect_source="guess" if warehouse.dialect == "ansi" else "profile",
            # A table's name is written in full, so only custom SQL has any use for these.
            default_db=database if custom else None,
            default_schema=schema if custom else None,
            skipped=book.skipped,
            consumer=Consumer(
                TOOL,
                "data_source" if book.is_data_source else "workbook",
                (*book.names, *book.dashboards),
                connection=warehouse.server or None,
                namespace=tidy_namespace(f"snowflake://{warehouse.server}") if is_one_account else None,
            ),
        )
        key = cache_key(
            "Tableau fields", name, [(one.path, tree.files[one.path]) for one in files], [*pointed]
        )

        def fields() -> ConsumerSql:
            books = {id: self._book(tree, one.path) for id, one in pointed.items()}
            sources = {id: next(iter(one.sources.values())) for id, one in books.items()}
            return FieldWriter(self._book(tree, book.path), name, warehouse.dialect, sources).sql()

        def render(_: object) -> Rendering:
            try:
                return Rendering(consumer=self.cache.remember(key, ConsumerSql, fields))
            except UnreadableError as error:  # It could be read when its outline was made.
                return Rendering(unreadable=error.unreadable)

        return Item(definition, render, "\n".join(one.text for one in relations))

    def _name(self, book: WorkbookOutline) -> str:
        path = PurePosixPath(book.path)
        name = path.stem if self.stems[stem_of(book.path)] == 1 else book.path
        return f"data source {name}" if book.is_data_source else name


def stem_of(path: str) -> str:
    """Its name and whether it is a workbook, which is all that Tableau knows a file by."""
    return PurePosixPath(path.lower()).name.removesuffix("x")


def _main_warehouse(relations: list[RelationOutline]) -> TableauConnection:
    """The connection in whose dialect a file is read: that of most of its custom SQL, else of most tables."""
    custom = Counter(one.warehouse for one in relations if one.is_custom_sql)
    counts = custom or Counter(one.warehouse for one in relations)
    return max(counts, key=counts.__getitem__, default=TableauConnection("snowflake", "", None, None))
