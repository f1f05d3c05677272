"""What the dbt projects of both sides would each work out from the same files."""

import sys
from bisect import bisect_left
from functools import cache

from callisto_dagster.model.cache import Cache
from callisto_dagster.model.tree import Tree, changed_paths
from callisto_dagster.readers.dbt.search.file_index import FolderIndex
from callisto_dagster.readers.dbt.templates.blocks import macros_in
from callisto_dagster.readers.part import UnreadableError, read_text


class SharedFiles:
    def __init__(self, kept: Cache) -> None:
        self._cache = kept
        self.changed = cache(changed_paths)
        self.shown = cache(self._shown)
        self._sorted = cache(lambda tree: sorted(tree.files))
        self._macros: dict[str, dict[str, str]] = {}
        self._indexes: dict[object, FolderIndex] = {}

    def under(self, tree: Tree, folder: str) -> list[str]:
        paths: list[str] = self._sorted(tree)
        return paths[bisect_left(paths, folder) : bisect_left(paths, folder + chr(sys.maxunicode))]

    def _shown(self, tree: Tree, folder: str, suffixes: tuple[str, ...]) -> list[str]:
        """The files under a folder that dbt does not take for an editor's own. Do not edit the list."""
        paths = (path for path in self.under(tree, folder) if path.lower().endswith(suffixes))
        return [path for path in paths if path[path.rfind("/") + 1] not in ".#~"]

    def index(self, tree: Tree, paths: list[str], *, is_yaml: bool) -> FolderIndex:
        key = is_yaml, *paths, *map(tree.files.get, paths)
        return self._indexes.setdefault(key, FolderIndex(tree, paths, self._cache, is_yaml=is_yaml))

    def macros(self, tree: Tree, path: str) -> dict[str, str]:
        if (id := tree.files[path]) not in self._macros:
            try:
                self._macros[id] = macros_in(read_text(tree, path))
            except ValueError as error:
                raise UnreadableError(path, str(error), "Fix the template.", is_malformed=True) from error
        return self._macros[id]
