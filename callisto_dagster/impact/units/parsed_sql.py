"""SQL that is parsed at most once, and only if the cache cannot say what is asked of it."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import replace as changed
from functools import cached_property

from msgspec import Struct

from callisto_dagster import sql
from callisto_dagster.model.cache import Cache, cache_key
from callisto_dagster.model.code import Variant
from callisto_dagster.sql import Bound, Tables
from callisto_dagster.sql.records import ConstantCall, SchemaOrDatabase
from callisto_dagster.sql.rows.study import RowStudy
from callisto_dagster.sql.statements.dispatch import into_of, is_query


class _KeptOutline(Struct, array_like=True):
    tables: Tables
    is_query: bool
    has_bodies: bool


@dataclass(eq=False)
class ParsedSql:
    """SQL with the dialect, default database and default schema that it runs under."""

    variant: Variant
    dialect: str
    database: str | None
    schema: str | None
    # The repository's functions that have the name of another engine's.
    functions: frozenset[str] = frozenset()
    # Off where nothing compares the parts that binding skips, which saves looking for them.
    lists_skipped: bool = True
    # Only for one that stands for the whole of its variant.
    cache: Cache | None = None
    # It was put together by a program, so a credential in it may not show as one.
    is_embedded: bool = False

    @cached_property
    def script(self) -> sql.Script:
        text = self.variant.sql
        return sql.parse(text, self.dialect, functions=self.functions, lists_skipped=self.lists_skipped)

    def forget_script(self) -> None:
        """Frees the syntax tree, which takes a hundred times the memory of the text."""
        vars(self).pop("script", None)

    @cached_property
    def key(self) -> bytes:
        settings = self.dialect, self.database, self.schema, self.functions, self.lists_skipped
        return cache_key("sql", self.variant.sql, settings)

    @cached_property
    def tables(self) -> Tables:
        if self._kept:
            return self._kept.tables
        tables = self.script.tables(database=self.database, schema=self.schema)
        # A call's arguments may be credentials, and a limit may not be reached next time.
        if self.cache and tables.is_complete and not tables.calls:
            self.cache.put(self.key, _KeptOutline(tables, self.is_query, bool(self.bodies)))
        return tables

    @cached_property
    def _kept(self) -> _KeptOutline | None:
        return self.cache.get(self.key, _KeptOutline) if self.cache else None

    def keep(self, key: bytes, bound: Bound) -> None:
        """Keeps a binding of it, unless that met a limit, which may not be reached next time."""
        if self.cache and self.may_be_kept and not any(note.kind == "limit" for note in bound.notes):
            self.cache.put(key, bound, *self.quoted_texts)

    @property
    def may_be_kept(self) -> bool:
        return self.is_query or not self.is_embedded

    @property
    def quoted_texts(self) -> list[str]:
        """The text of which a binding may hold pieces, such as options. A query's holds only names."""
        return [] if self.is_query else [self.variant.sql]

    @cached_property
    def is_query(self) -> bool:
        if self._kept:
            return self._kept.is_query
        trees = (statement.tree for statement in self.script.statements)
        return all(is_query(tree) and not into_of(tree) for tree in trees)

    @cached_property
    def names_its_tables(self) -> bool:
        """False for a bare SELECT. Checking the syntax tree saves binding it twice."""
        return not self.is_query and bool(self.tables.filled or self.tables.owners)

    @cached_property
    def schemaless(self) -> Bound:
        """The result of binding with no known tables, which is enough to tell the kinds of statement."""
        key = cache_key("binding with no tables", self.key)
        if (bound := self.cache.get(key, Bound) if self.cache else None) is None:
            self.keep(key, bound := self.bind(lambda _: None))
        return bound

    @cached_property
    def is_idle(self) -> bool:
        """Whether it builds and returns nothing, as when all of it is commented out."""
        if self.tables.writes or self.tables.reads:
            return False
        return not (self.schemaless.results or self.schemaless.blind_spots or self.schemaless.errors)

    def bind(
        self,
        lookup: sql.Lookup,
        target: str | None = None,
        explain: bool = False,
        bound_per_call: Container[str] = (),
        excerpts: sql.Excerpts | None = None,
        study: RowStudy | None = None,
    ) -> Bound:
        return sql.bind(
            self.script,
            lookup,
            database=self.database,
            schema=self.schema,
            target=target,
            explain=explain,
            bound_per_call=bound_per_call,
            excerpts=excerpts,
            study=study,
        )

    def views(self) -> list["ParsedSql"]:
        """Each statement that creates a view, a function or the like, by itself."""
        return list(map(self._part, self.script.views()))

    @cached_property
    def bodies(self) -> list["ParsedSql"]:
        """The body of each task, procedure or the like, by itself."""
        if self._kept and not self._kept.has_bodies:
            return []
        return list(map(self._part, self.script.bodies()))

    @cached_property
    def without_bodies(self) -> "ParsedSql":
        return self._part(self.script.without_bodies()) if self.bodies else self

    def with_members(self, members: Mapping[SchemaOrDatabase, Sequence[str]]) -> "ParsedSql":
        return self._part(changed(self.script, members=members, _tables={}))

    def with_calls(self, calls: Sequence[ConstantCall]) -> "ParsedSql":
        return self._part(changed(self.script, calls=calls, _tables={}))

    def as_replay(self) -> "ParsedSql":
        return self._part(changed(self.script, is_replay=True, _tables={}))

    def _part(self, script: sql.Script) -> "ParsedSql":
        part = ParsedSql(self.variant, self.dialect, self.database, self.schema)
        part.script = script
        return part
