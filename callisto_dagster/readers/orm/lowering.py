"""Works out the SQL of a tree's migrations, in order."""

import re
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from callisto_dagster.model.cache import Cache, cache_key
from callisto_dagster.model.code import Rendering
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dataframe.python.kept_results import KeptResult
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.lines import concatenated
from callisto_dagster.readers.orm.alembic import lower_revision
from callisto_dagster.readers.orm.ddl import Ddl
from callisto_dagster.readers.orm.django import lower_migration
from callisto_dagster.readers.orm.django_state import State
from callisto_dagster.readers.orm.history import OrmHistory
from callisto_dagster.readers.orm.revisions import Revision
from callisto_dagster.readers.part import WORD, skim
from callisto_dagster.readers.sql_text import created_names, without_layout
from callisto_dagster.readers.unread import kinds

_LOADER_COLUMN = re.compile(
    r"(?i)\b(?:_(?:fivetran|airbyte|ab_cdc|sdc|dlt|peerdb)_|__(?:deleted|hevo)|datastream_metadata)"
)


def _sql_files(tree: Tree) -> Iterator[str]:
    return (path for path in tree.files if path.endswith((".sql", ".sqlx")) and not kinds.why_ignored(path))


class _WithoutImports(PythonSources):
    """Django's migrations import the application only for classes and functions that they name."""

    def find_module(self, dotted: str, importer: str) -> None:
        return None

    def has_package(self, dotted: str) -> bool:
        return False


class MigrationSql:
    """The SQL of one tree's migrations. A head starts from what its base's migrations leave."""

    def __init__(
        self, tree: Tree, history: OrmHistory, dialect: str, base: "MigrationSql | None", cache: Cache
    ) -> None:
        self._cache = cache
        self.tree, self.history, self.dialect, self._base = tree, history, dialect, base
        self._importable, self._alone = PythonSources(tree), _WithoutImports(tree)
        self._alone.asked = self._importable.asked  # so that one list has what any migration asked
        self._trees = [tree]  # with the head's, once that is read
        if base:
            base._trees.append(tree)

    @cached_property
    def _replayed(self) -> tuple[dict[Revision, Ddl], State]:
        has_models = self._base and any(one.tool == "Django" for one in self.history.new)
        state = self._base._replayed[1].copy() if self._base and has_models else State(self.dialect)
        dropped: set[object] | None = set() if self._base else None
        return {one: self._lowered(one, state, Ddl(self.dialect, dropped)) for one in self.history.new}, state

    @cached_property
    def ddl(self) -> dict[Revision, Ddl]:
        """Of the migrations that are new on this side. Those of a base are kept for later reviews."""
        new, sources = self.history.new, self._importable
        # Once they are replayed, what they asked is mixed with what others did.
        if self._base or not new or "_replayed" in vars(self):
            return self._replayed[0]
        start = cache_key("migrations", self.dialect, [(one, self.tree.files[one.path]) for one in new])
        kept = KeptResult(self._cache, sources, start, list[Ddl])
        if (found := kept.find()) is None:
            found = list(self._replayed[0].values())
            opened = [query[1] for query in sources.asked if query[0] == "text"]
            kept.keep(found, *map(sources.text, opened))
        return dict(zip(new, found, strict=True))

    def _lowered(self, revision: Revision, state: State, ddl: Ddl) -> Ddl:
        if revision.tool == "Alembic":
            lower_revision(self._importable, revision.path, ddl)
        else:
            lower_migration(self._alone, revision.path, revision.scope, state, ddl, self._is_written)
        return ddl

    def _is_written(self, table: str) -> bool:
        return self._base is not None and table.lower() in self._filled_by_sql

    @cached_property
    def _filled_by_sql(self) -> set[str]:
        texts = (skim(self.tree, path) for path in _sql_files(self.tree))
        return {WORD.findall(f"_ {name}")[-1] for text in texts for name in created_names(text)}

    @cached_property
    def _has_replicas(self) -> bool:
        """Whether SQL reads a loader's own columns. A name may then mean a copy, which has more columns."""
        return any(self._reads_loader_column(tree, path) for tree in self._trees for path in _sql_files(tree))

    def _reads_loader_column(self, tree: Tree, path: str) -> bool:
        key = cache_key("reads a loader's column", tree.files[path])
        return self._cache.remember(key, bool, lambda: _LOADER_COLUMN.search(skim(tree, path)) is not None)

    @cached_property
    def _in_doubt(self) -> set[str]:
        """The words of the migrations that may do more to tables than their SQL shows."""
        texts = (skim(self.tree, one.path) for one, ddl in self.ddl.items() if ddl.is_incomplete)
        return {word for text in texts for word in WORD.findall(text.lower())}

    def rendering(self, revision: Revision) -> Rendering:
        ddl, is_new = self.ddl[revision], self._base is not None
        scripts = []
        for statement in ddl.statements[: ddl.certain if is_new else None]:
            name = statement.creates.name.lower() if statement.creates else ""
            is_in_doubt = not self._in_doubt.isdisjoint((name, name.partition("_")[2]))
            is_open = name and not is_new and (is_in_doubt or self._has_replicas)
            scripts.append(statement.as_additions if is_open and statement.as_additions else statement.sql)
        created = (
            {one.creates.name for other in self.ddl.values() for one in other.statements if one.creates}
            if ddl.skipped
            else ()
        )
        skipped = (
            replace(one, table=None, digest=revision.name + one.digest)
            for one in ddl.skipped
            if one.table not in created
        )
        return Rendering((concatenated(scripts, separator="\n;\n"),), skipped=tuple(skipped))

    def logic(self, revision: Revision) -> object:
        """What the migration does by itself, blind to layout and to what it would undo."""
        ddl = self._lowered(revision, State(self.dialect), Ddl(self.dialect))
        return [without_layout(one.sql.sql) for one in ddl.statements], [one.digest for one in ddl.skipped]
