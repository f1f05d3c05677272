"""The tags on tables and columns, from dbt, from SQL, from the registry file and from the catalog."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property

from callisto_dagster.impact.propagate.dependency_index import DependencyIndex
from callisto_dagster.impact.propagate.propagation import Propagation
from callisto_dagster.impact.propagate.writer_index import BASE, HEAD
from callisto_dagster.impact.units.definitions import DefinedUnit
from callisto_dagster.model.objects import plain_name
from callisto_dagster.model.spelling import ends_with, last_part
from callisto_dagster.model.tags import is_sensitive, is_switched_off, tag_words
from callisto_dagster.readers.part import grouped

# From a tag to the tables and the `table.column`s that have it, as the registry file writes them.
RegisteredTags = Mapping[str, Sequence[str]]


class Tags:
    """A tag on either side counts for both, so that tagging old data is not taken for a new flow."""

    def __init__(self, propagation: Propagation, index: DependencyIndex, registered: RegisteredTags) -> None:
        self._propagation, self._index = propagation, index
        self._registered = [
            (text.lower(), tag_words(tag)) for tag, texts in registered.items() for text in texts
        ]
        self._of_table = cache(self._find)

    def of(self, table: str, column: str) -> list[str]:
        """The column's tags. The table's own count for every column, unless some have a sensitive one."""
        found = self._of_table(table)
        return [*found.get(_folded(column), ()), *found.get("", ())]

    @cached_property
    def exist(self) -> bool:
        in_sql = (
            one for output in self._propagation.head.order for one in output.relation.constraints.policies
        )
        return bool(self._registered or self._in_code or self._index.catalog.has_tags or any(in_sql))

    @cached_property
    def column_names(self) -> set[str]:
        """Every name that a tagged column has. A `*` over an unknown schema may bring one of these."""
        names = {*self._in_code, *self._index.catalog.tagged_columns()}
        return (names | {text.rpartition(".")[2] for text, _ in self._registered}) - {""}

    @cached_property
    def _in_code(self) -> set[str]:
        """The tagged columns of what has been bound, which is all upstream of new SQL, and of its sources."""
        outputs = self._propagation.head.order
        built = [one.unit.definition for one in outputs if isinstance(one.unit, DefinedUnit)]
        read = {table for one in outputs for table in one.reads}.difference(one.table for one in outputs)
        sources = [one for table in read for one in self._index.repository.sources(HEAD, table)]
        return {column for definition in (*built, *sources) for column, _ in definition.tags}

    def _find(self, table: str) -> dict[str, list[str]]:
        stated = [(column, tag) for column, tag in self._stated(table) if not is_switched_off(tag)]
        # On a whole table most tags are about something else, such as when it is built.
        tags = [(column, tag) for column, tag in stated if column or is_sensitive(tag)]
        if any(column and is_sensitive(tag) for column, tag in tags):
            tags = [(column, tag) for column, tag in tags if column]
        tags += self._in_registry(table)
        return grouped(dict.fromkeys((_folded(column), tag) for column, tag in tags))

    def _stated(self, table: str) -> Iterator[tuple[str, str]]:
        index = self._index
        if known := index.names.known(table):
            yield from (
                (row.column or "", tag_words(row.tag, row.value)) for row in index.catalog.tags(known)
            )
        for side, state in ((HEAD, self._propagation.head), (BASE, self._propagation.base)):
            outputs = state.state(table).outputs
            definitions = [one.unit.definition for one in outputs if isinstance(one.unit, DefinedUnit)]
            for definition in (*definitions, *index.repository.sources(side, table)):
                yield from definition.tags
            for one in state.state(table).relation.constraints.policies:
                if one.kind == "tag":
                    yield one.column, tag_words(last_part(plain_name(one.name)), one.value)

    def _in_registry(self, table: str) -> Iterator[tuple[str, str]]:
        name = self._index.names.name(table).lower()

        def is_meant(written: str) -> bool:
            return bool(written) and (ends_with(name, written) or ends_with(written, name))

        for text, tag in self._registered:
            start, _, column = text.rpartition(".")
            if is_meant(start) or is_meant(text):
                yield column if is_meant(start) else "", tag


def _folded(column: str) -> str:
    return column.strip('"').lower()
