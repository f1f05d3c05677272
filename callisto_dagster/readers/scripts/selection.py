"""Which files outside a tool's project may be scripts, by their paths and the config."""

from collections.abc import Iterable

from callisto_dagster.model.code import ReadOptions
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.patterns import PathFilter
from callisto_dagster.readers.scripts import migrations
from callisto_dagster.readers.unread import kinds

SQL_SUFFIXES = (".sql", ".hql", ".ddl", ".sql.jinja", ".sql.j2")


class ScriptSelection:
    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self.selects = PathFilter(options.include, options.exclude)

    def why_ignored(self, tree: Tree, path: str) -> str | None:
        if path in self._options.known_files:
            return None
        if migrations.is_undo(path):
            return "it runs only when someone rolls back"
        return None if self._options.include else kinds.why_ignored(path, tree)

    def sql_files(self, tree: Tree, paths: Iterable[str]) -> list[str]:
        return [
            one for one in paths if one.lower().endswith(SQL_SUFFIXES) and not self.why_ignored(tree, one)
        ]
