"""Derives the name of the table that a bare SELECT builds from the path of its file."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from callisto_dagster.model.cache import Cache, cache_key
from callisto_dagster.model.config.repositories import table_path_pattern
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import grouped, skim

# A file with one of these generic names builds the table that its folder is named after.
_OF_THE_FOLDER = frozenset({
    "query", "view", "materialized_view", "select", "main", "model", "table", "script", "init", "definition",
    "ddl", "create", "transform",
})  # fmt: skip
_CHECKS = frozenset({"check", "checks", "test", "tests", "assertions"})
# Matched backwards from the start of a table's own name: its qualifiers, and FROM or JOIN.
_BEFORE_TABLE = re.compile(r"(?:\.[\w-]+)*\s+(?:morf|nioj)")
_MOST_BEFORE = 500


class NamesInSql:
    """Searches all of a tree's SQL for a name."""

    def __init__(self, tree: Tree, paths: Sequence[str], cache: Cache) -> None:
        self._tree, self._paths, self._cache = tree, paths, cache

    def is_named(self, qualifier: str, name: str) -> bool:
        dotted = f"{qualifier}.{name}".lower()
        key = cache_key("is named", self._key, dotted)
        return self._cache.remember(
            key, bool, lambda: dotted in (self._sql if " " in dotted else self._dotted)
        )

    def is_read(self, name: str) -> bool:
        return self._cache.remember(cache_key("is read", self._key, name), bool, lambda: self._is_read(name))

    def _is_read(self, name: str) -> bool:
        starts = (found.start() for found in re.finditer(rf"{re.escape(name)}\b", self._sql))
        return any(_BEFORE_TABLE.match(self._sql[max(at - _MOST_BEFORE, 0) : at][::-1]) for at in starts)

    @cached_property
    def _key(self) -> bytes:
        return cache_key("all SQL", [self._tree.files[path] for path in self._paths])

    @cached_property
    def _sql(self) -> str:
        return (
            "\n".join(skim(self._tree, path) for path in self._paths)
            .lower()
            .replace("`", "")
            .replace('"', "")
        )

    @cached_property
    def _dotted(self) -> str:
        """A tenth of `_sql` to search."""
        return " ".join(piece for piece in set(self._sql.split()) if "." in piece)


class Layout:
    """The table names in the tree's SQL show which folders are databases and schemas."""

    def __init__(
        self, paths: Sequence[str], patterns: Iterable[str], names: NamesInSql, base: "Layout | None"
    ) -> None:
        self._paths, self._is_named, self._is_read = paths, names.is_named, names.is_read
        self._patterns = [table_path_pattern(pattern) for pattern in patterns]
        # What was decided for the base of a change holds for its head, so that no table changes its name.
        self._depths: dict[str, bool] = base._depths if base else {}
        self._stems: dict[str, bool] = base._stems if base else {}
        self._tables: dict[str, list[str] | None] = base._tables if base else {}

    def table_of(self, path: str) -> list[str] | None:
        """The parts of the table's name, where a pattern or the file's folder gives them."""
        if path not in self._tables:
            self._tables[path] = self._table_of(path)
        return self._tables[path]

    def _table_of(self, path: str) -> list[str] | None:
        for pattern in self._patterns:
            if found := pattern.search(path):
                named = found.groupdict()
                return [named[part] for part in ("database", "schema", "table") if part in named]
        *folders, file = path.split("/")
        if not (folders and self._names_its_folder(_stem(file))):
            return None
        return folders[-self._depth(folders) :]

    def is_check(self, path: str) -> bool:
        """Whether it holds queries that test the table of its folder."""
        folder, _, file = path.rpartition("/")
        return _stem(file) in _CHECKS and folder in self.table_folders

    @cached_property
    def table_folders(self) -> set[str]:
        """The folders that each stand for one table."""
        return {
            path.rpartition("/")[0]
            for path in self._paths
            if (parts := self.table_of(path)) and path.split("/")[-2:-1] == parts[-1:]
        }

    def _names_its_folder(self, stem: str) -> bool:
        if stem not in self._stems:
            folders = self._folders_by_stem[stem]
            if stem in _CHECKS:
                self._stems[stem] = False
            elif stem in _OF_THE_FOLDER:
                self._stems[stem] = len(folders) > 1 or not self._is_read(stem)
            else:
                are_read = (self._is_named(*found[-2:]) for found in folders[:5] if len(found) > 1)
                self._stems[stem] = len(folders) > 1 and any(are_read) and not self._is_read(stem)
        return self._stems[stem]

    def _depth(self, folders: list[str]) -> int:
        """How many of the last folders make up the table's name. Sibling tables get the same answer."""
        for depth in (3, 2):
            if len(folders) >= depth and self._is_qualifier(folders[:-depth], len(folders)):
                return depth
        return 1

    def _is_qualifier(self, above: list[str], length: int) -> bool:
        key = f"{'/'.join(above)} {length}"
        if key not in self._depths:
            at = len(above)
            pairs = dict.fromkeys(
                (found[at], found[at + 1])
                for stem in sorted(_OF_THE_FOLDER | self._stems.keys())
                for found in self._folders_by_stem.get(stem, ())
                if len(found) == length and found[:at] == above
            )
            self._depths[key] = any(self._is_named(*pair) for pair in list(pairs)[:200])
        return self._depths[key]

    @cached_property
    def _folders_by_stem(self) -> dict[str, list[list[str]]]:
        return grouped((_stem(path.rpartition("/")[2]), path.split("/")[:-1]) for path in self._paths)


def _stem(file: str) -> str:
    return file.partition(".")[0].lower()
