"""Makes a definition of each workbook and data source in a tree."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from callisto_dagster.identity.consumer_tables import loose_name
from callisto_dagster.identity.naming import tidy_namespace
from callisto_dagster.model.code import Consumer, Definition, Rendering
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import Item, Part, UnreadableError, refused
from callisto_dagster.readers.tableau.data_source import TableauConnection
from callisto_dagster.readers.tableau.document import read_document
from callisto_dagster.readers.tableau.workbook import FieldWriter, Workbook, main_warehouse

TOOL = "tableau"


@dataclass
class Workbooks:
    """The files of every side, each parsed once."""

    # How many files, on any one side, have each name. A name that several have does not tell them apart.
    stems: Counter[str]
    _parsed: dict[tuple[str, str], Workbook | UnreadableError] = field(default_factory=dict)

    def parsed(self, tree: Tree, path: str) -> Workbook | UnreadableError:
        if (key := (path, tree.files[path])) not in self._parsed:
            try:
                self._parsed[key] = Workbook(path, read_document(tree.read(path), path))
            except InputError as error:
                self._parsed[key] = UnreadableError(path, error.problem, "Save it without its extract.")
            except UnreadableError as error:
                self._parsed[key] = error
        return self._parsed[key]

    def part(self, tree: Tree, paths: Collection[str]) -> Part:
        found = {path: self.parsed(tree, path) for path in paths}
        books = [one for one in found.values() if isinstance(one, Workbook)]
        errors = [one for one in found.values() if isinstance(one, UnreadableError)]
        published = {loose_name(name): one for one in books if one.is_data_source for name in _names(one)}
        items = [self._item(one, published, tree) for one in books]
        for why in (error.unreadable for error in errors if error.is_malformed):
            items.append(refused(f"tableau error {why.file}", why.file, why, "snowflake"))
        return Part(items, problems=[error.unreadable for error in errors], files={one.path for one in books})

    def _item(self, book: Workbook, published: Mapping[str, Workbook], tree: Tree) -> Item:
        pointed = {
            id: published[name]
            for id, source in book.sources.items()
            for name in reversed(list(map(loose_name, source.published_as)))
            if name in published and not book.is_data_source
        }
        files = [book, *pointed.values()]
        relations = [relation for one in files for relation in one.relations]
        warehouse = main_warehouse(relations) or TableauConnection("snowflake", "", None, None)
        custom = {(one.database, one.schema) for relation, one in relations if relation["type"] == "text"}
        database, schema = (warehouse.database, warehouse.schema) if len(custom) <= 1 else (None, None)
        servers = {one.server for _, one in relations}
        is_one_account = warehouse.dialect == "snowflake" and len(servers) == 1 and warehouse.server
        name = self._name(book)
        definition = Definition(
            id=f"tableau {name}",
            kind="consumer",
            name=name,
            file=book.path,
            line=book.root.line,
            fingerprint=digest(book.path, *(tree.files[one.path] for one in files)),
            dialect=warehouse.dialect,
            dialect_source="guess" if warehouse.dialect == "ansi" else "profile",
            # A table's name is written in full, so only custom SQL has any use for these.
            default_db=database if custom else None,
            default_schema=schema if custom else None,
            skipped=tuple(book.skipped()),
            consumer=Consumer(
                TOOL,
                "data_source" if book.is_data_source else "workbook",
                (*_names(book), *(dashboard["name"] for dashboard in book.dashboards)),
                connection=warehouse.server or None,
                namespace=tidy_namespace(f"snowflake://{warehouse.server}") if is_one_account else None,
            ),
        )
        sources = {id: next(iter(one.sources.values())) for id, one in pointed.items()}

        def render(_: object) -> Rendering:
            return Rendering(consumer=FieldWriter(book, name, warehouse.dialect, sources).sql())

        tables = (f"{relation['table'] or relation['name']}\n{relation.text}" for relation, _ in relations)
        return Item(definition, render, "\n".join(tables))

    def _name(self, book: Workbook) -> str:
        path = PurePosixPath(book.path)
        name = path.stem if self.stems[stem_of(book.path)] == 1 else book.path
        return f"data source {name}" if book.is_data_source else name


def stem_of(path: str) -> str:
    """Its name and whether it is a workbook, which is all that Tableau knows a file by."""
    return PurePosixPath(path.lower()).name.removesuffix("x")


def _names(book: Workbook) -> list[str]:
    located = (one["id"] for one in book.root.all("repository-location"))
    labels = (book.root["caption"], book.root["formatted-name"]) if book.is_data_source else ()
    return list(filter(None, (PurePosixPath(book.path).stem, *located, *labels)))
