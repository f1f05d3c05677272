"""Chooses the dialect of SQL whose tool does not state one."""

from collections.abc import Iterable, Sequence

from callisto_dagster.model.cache import cache_key
from callisto_dagster.model.code import ChosenDialect, KnownFile, ReadOptions
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import grouped, skim
from callisto_dagster.readers.patterns import nearness
from callisto_dagster.sql import detect_dialect

DEFAULT = ChosenDialect("snowflake", "default")
_SAMPLE = 200


def shown_by(tree: Tree, paths: Sequence[str]) -> ChosenDialect | None:
    """The dialect detected in an evenly spaced sample of these files."""
    return _shown_in(skim(tree, path) for path in _sample(paths))


def _sample(paths: Sequence[str]) -> Sequence[str]:
    return paths[:: len(paths) // _SAMPLE + 1]


def _shown_in(texts: Iterable[str]) -> ChosenDialect | None:
    found = detect_dialect(texts)
    return ChosenDialect(found.dialect, "sql" if found.proved else "guess") if found else None


class Dialects:
    """Picks each file's dialect. A choice made for the base also holds for the head."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._projects: dict[str, ChosenDialect] = {}
        self._by_folder: dict[str, ChosenDialect] = {}
        self._usual: ChosenDialect | None = None
        self._fallback = DEFAULT

    def expect(self, dialect: str) -> None:
        """The dialect to guess if no SQL shows one, as when the repository's jobs run on Spark."""
        self._fallback = self._fallback if self._by_folder else ChosenDialect(dialect, "guess")

    def note_project(self, folder: str, dialect: ChosenDialect) -> None:
        if dialect != DEFAULT:
            self._projects.setdefault(folder, dialect)

    def look_at(self, tree: Tree, paths: Sequence[str]) -> None:
        """Detects a dialect for each top folder, as an application's migrations may sit beside analytics."""
        if self._options.dialect or self._projects:
            return
        folders = grouped((_top_folder(path), path) for path in paths)
        shown = {
            name: self._shown_by(tree, found)
            for name, found in folders.items()
            if name not in self._by_folder
        }
        by_size = sorted(shown, key=lambda name: -len(folders[name]))
        self._usual = self._usual or next(filter(None, map(shown.get, by_size)), None)
        for name, dialect in shown.items():
            self._by_folder[name] = dialect or self._elsewhere

    def _shown_by(self, tree: Tree, paths: Sequence[str]) -> ChosenDialect | None:
        key = cache_key("dialect", [tree.files[path] for path in _sample(paths)])
        shown = self._options.cache.remember(key, ChosenDialect, lambda: shown_by(tree, paths) or DEFAULT)
        return None if shown == DEFAULT else shown

    def of(self, path: str) -> ChosenDialect:
        if self._options.dialect:
            return ChosenDialect(self._options.dialect, "option")
        if dialect := self._options.known_files.get(path, KnownFile()).dialect:
            return ChosenDialect(dialect, "catalog")
        if self._projects:
            return self._projects[max(self._projects, key=lambda folder: nearness(folder, path))]
        return self._by_folder.setdefault(_top_folder(path), self._elsewhere)

    def of_embedded(self, path: str, texts: Iterable[str]) -> ChosenDialect:
        """The dialect of a program's SQL strings, detected from them if nothing else gives one."""
        if not (self._options.dialect or self._projects or self._usual):
            if path not in self._by_folder:
                self._by_folder[path] = _shown_in(texts) or self._fallback
            if self.of(path) == self._fallback:
                return self._by_folder[path]
        return self.of(path)

    @property
    def _elsewhere(self) -> ChosenDialect:
        return ChosenDialect(self._usual.dialect, "guess") if self._usual else self._fallback


def _top_folder(path: str) -> str:
    return path.partition("/")[0] + "/" if "/" in path else ""
