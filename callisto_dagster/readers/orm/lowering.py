"""Works out the SQL of a tree's migrations, in order."""

from functools import cached_property

from msgspec.structs import replace

from callisto_dagster.model.code import Rendering
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dataframe.python.sources import Sources
from callisto_dagster.readers.lines import concatenated
from callisto_dagster.readers.orm.alembic import lower_revision
from callisto_dagster.readers.orm.ddl import Ddl
from callisto_dagster.readers.orm.django import lower_migration
from callisto_dagster.readers.orm.django_state import State
from callisto_dagster.readers.orm.history import History
from callisto_dagster.readers.orm.revisions import Revision
from callisto_dagster.readers.part import WORD, skim
from callisto_dagster.readers.sql_text import created_names, without_layout
from callisto_dagster.readers.unread import kinds


class Lowering:
    """The SQL of one tree's migrations. A head starts from what its base's migrations leave."""

    def __init__(self, tree: Tree, history: History, dialect: str, base: "Lowering | None") -> None:
        self.tree, self.history, self.dialect, self._base = tree, history, dialect, base

    @cached_property
    def _replayed(self) -> tuple[dict[Revision, Ddl], State]:
        has_models = self._base and any(one.tool == "Django" for one in self.history.new)
        state = self._base._replayed[1].copy() if self._base and has_models else State(self.dialect)
        dropped: set[object] | None = set() if self._base else None
        return {one: self._lowered(one, state, Ddl(self.dialect, dropped)) for one in self.history.new}, state

    @property
    def ddl(self) -> dict[Revision, Ddl]:
        """Of the migrations that are new on this side."""
        return self._replayed[0]

    def _lowered(self, revision: Revision, state: State, ddl: Ddl) -> Ddl:
        if revision.tool == "Alembic":
            lower_revision(self._importable, revision.path, ddl)
        else:
            lower_migration(self._alone, revision.path, revision.scope, state, ddl, self._is_written)
        return ddl

    @cached_property
    def _importable(self) -> Sources:
        return Sources(self.tree)

    @cached_property
    def _alone(self) -> Sources:
        """Django's migrations import the application only for classes and functions that they name."""
        return Sources(self.tree, ())

    def _is_written(self, table: str) -> bool:
        return self._base is not None and table.lower() in self._filled_by_sql

    @cached_property
    def _filled_by_sql(self) -> set[str]:
        paths = (path for path in self.tree.files if path.endswith(".sql") and not kinds.why_ignored(path))
        return {
            WORD.findall(f"_ {name}")[-1] for path in paths for name in created_names(skim(self.tree, path))
        }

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
            is_open = not is_new and not self._in_doubt.isdisjoint((name, name.partition("_")[2]))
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
