"""dbt packages: the files of one folder with a dbt_project.yml. Its YAML is parsed on demand."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, partial
from itertools import takewhile
from pathlib import PurePosixPath
from posixpath import normpath
from typing import Any, TypeVar

from callisto_dagster.model.code import Unreadable
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dbt.project.shared_files import SharedFiles
from callisto_dagster.readers.dbt.search.file_index import FileIndex
from callisto_dagster.readers.dbt.search.outline import YAML_KEYS
from callisto_dagster.readers.part import WORD, UnreadableError, grouped, read_text, skim
from callisto_dagster.readers.patterns import matcher
from callisto_dagster.readers.yaml_file import Entry, entries, entry, listed, read_yaml

PROJECT_FILE = "dbt_project.yml"
_FOLDERS = {
    "model": (("model-paths", "source-paths"), ["models"]),
    "seed": (("seed-paths", "data-paths"), ["seeds", "data"]),
    "snapshot": (("snapshot-paths",), ["snapshots"]),
    "test": (("test-paths",), ["tests"]),
    "macro": (("macro-paths",), ["macros"]),
    "function": (("function-paths",), ["functions"]),
    "analysis": (("analysis-paths",), ["analyses", "analysis"]),
}
_SECTIONS = {"model": ["models"], "seed": ["seeds"], "snapshot": ["snapshots"], "source": ["sources"]}
_SECTIONS["test"] = ["tests", "data_tests"]

_DESCRIPTION = re.compile(r"""\{[{%][^}]*?(?:\.|[\[(]["'])description\b""")
_SETTING = re.compile(r"""config\.(?:get|require)\(\s*['"](\w+)""")
_DOCS = re.compile(
    r"(?s)\{#.*?(?:#\}|\Z)|\{%-?\s*+raw\b.*?(?:endraw|\Z)|\{%-?\s*+docs\s++(\w++).*?(?:enddocs|\Z)"
)

T = TypeVar("T")
DEPENDENCY_FILES = ("packages.yml", "dependencies.yml")
LOCK_FILE = "package-lock.yml"
_IGNORE_FILE = ".dbtignore"
_YAML_SUFFIXES = (".yml", ".yaml")
_DOCS_SUFFIXES = (".md", ".md.j2", ".md.jinja", ".md.jinja2")


class InnerPath(str):
    """A file's path inside its resource folder. `pathlib` is too slow for thousands of them."""

    @property
    def parts(self) -> list[str]:
        return self.split("/")

    @property
    def stem(self) -> str:
        return self.rpartition("/")[2].rpartition(".")[0]


class Package:
    def __init__(
        self, tree: Tree, root: str, shared: SharedFiles, base_tree: Tree | None = None, label: str = ""
    ) -> None:
        """`base_tree` is given for a head. `label` prefixes the paths of a package outside the tree."""
        self.tree = tree
        self.root = root  # empty, or ends with a slash
        self.label = label
        # Files are parsed on demand, so these two hold what has been found so far.
        self.problems: list[Unreadable] = []
        self.malformed: list[Unreadable] = []  # the problems that dbt would also reject
        self.base_tree = base_tree
        self._shared = shared
        self.content = cache(lambda path: self._parsed(path, read_yaml, Entry()))
        self._by_name = cache(self._entries_by_name)
        self.settings = self.yaml(PROJECT_FILE)
        self.name = str(self.settings.get("name") or PurePosixPath(root).name or "project")
        # Not every package keeps its `version` up to date, so a folder such as `name@1.2.0` can state it.
        self.version = (label and root.strip("/").partition("@")[2]) or str(self.settings.get("version"))

    def yaml(self, name: str) -> Entry:
        path = self.root + name
        return self.content(path) if path in self.tree.files else Entry()

    def folders(self, kind: str) -> list[str]:
        keys, default = _FOLDERS[kind]
        written = next((self.settings[key] for key in keys if key in self.settings), default)
        return [folder_at(self.root, str(folder)) for folder in listed(written)]

    def files(self, kind: str, *suffixes: str) -> Iterator[tuple[str, InnerPath]]:
        """The files of one kind of resource: each path, and the same path relative to its folder."""
        for folder in self.folders(kind):
            for path in self._read_under(folder, suffixes):
                yield path, InnerPath(path[len(folder) :])

    def _read_under(self, folder: str, suffixes: tuple[str, ...]) -> list[str]:
        shown = self._shared.shown(self.tree, folder, suffixes)
        if self.root + _IGNORE_FILE not in self.tree.files:
            return shown
        return [path for path in shown if not self._is_ignored(path.removeprefix(self.root))]

    @cached_property
    def templates(self) -> FileIndex:
        """Searches the files of the models, snapshots and tests."""
        return self._index(("model", "snapshot", "test"), (".sql", ".py"))

    @cached_property
    def yaml_files(self) -> FileIndex:
        return self._index(_FOLDERS, _YAML_SUFFIXES)

    def _index(self, kinds: Iterable[str], suffixes: tuple[str, ...]) -> FileIndex:
        folders = dict.fromkeys(folder for kind in kinds for folder in self.folders(kind))
        index = partial(self._shared.index, self.tree, is_yaml=suffixes == _YAML_SUFFIXES)
        return FileIndex(
            [index(paths) for folder in folders if (paths := self._read_under(folder, suffixes))]
        )

    @cached_property
    def property_files(self) -> dict[str, InnerPath]:
        return {path: inner for kind in _FOLDERS for path, inner in self.files(kind, *_YAML_SUFFIXES)}

    @cached_property
    def changed(self) -> list[str]:
        """For a head, the paths in the whole tree that differ from the base's."""
        return self._shared.changed(self.base_tree, self.tree) if self.base_tree else []

    @property
    def has_changed_docs(self) -> bool:
        return any(path.lower().endswith(_DOCS_SUFFIXES) for path in self.changed)

    def to_search(self, found: Iterable[str]) -> list[str]:
        """The YAML files that the index found, in order. A file that the change breaks is always among them,
        since its entries are the base's."""
        return sorted({*found, *self._broken_by_change}, key=self.places.__getitem__)

    def with_words(self, name: str) -> frozenset[str]:
        """The YAML files that hold every word of the name."""
        first, *others = WORD.findall(name) or [""]
        found = self.yaml_files.holding(first) if first else frozenset(self.property_files)
        for word in others:
            found = found and found & self.yaml_files.holding(word)
        return found

    def properties(self, section: str, key: str = "") -> Iterator[tuple[str, InnerPath, Entry]]:
        """The entries of a section; if a key is given, at least those that have it."""
        key = key or section
        paths = self.yaml_files.holding(f"{key}:") if key in YAML_KEYS else self.property_files
        for path in self.to_search(paths):
            for found in entries(self.content(path).get(section)):
                yield path, self.property_files[path], found

    def entries_named(self, section: str, name: str) -> list[tuple[str, Entry]]:
        paths = self.to_search(self.with_words(name) & self.yaml_files.holding(section))
        return [(path, found) for path in paths for found in self._by_name(path, section).get(name, ())]

    def _entries_by_name(self, path: str, section: str) -> dict[str, list[Entry]]:
        return grouped((str(found["name"]), found) for found in entries(self.content(path).get(section)))

    def problems_in(self, paths: Iterable[str]) -> list[Unreadable]:
        """What is wrong with these files, or with any that is no YAML file of a resource."""
        wanted = set(paths)
        for path in wanted & self.property_files.keys():
            self.content(path)
        found = (one for one in self.problems if one.file in wanted or one.file not in self.property_files)
        return sorted(found, key=lambda one: one.file)

    @cached_property
    def _broken_by_change(self) -> list[str]:
        return [one.file for one in self.problems_in(self.changed) if one.file in self.property_files]

    @cached_property
    def places(self) -> dict[str, int]:
        """The order in which dbt reads the YAML files."""
        return {path: place for place, path in enumerate(self.property_files)}

    @cached_property
    def macro_files(self) -> list[str]:
        generic = [path for path, inner in self.files("test", ".sql") if inner.parts[0] == "generic"]
        return [path for path, _ in self.files("macro", ".sql")] + generic

    @cached_property
    def macros_by_file(self) -> dict[str, dict[str, str]]:
        return {path: self._parsed(path, self._shared.macros, {}) for path in self.macro_files}

    @cached_property
    def macros(self) -> dict[str, str]:
        return {name: text for found in self.macros_by_file.values() for name, text in found.items()}

    @cached_property
    def doc_blocks(self) -> dict[str, list[str]]:
        """The Markdown files that define each block."""
        stated = [folder_at(self.root, str(folder)) for folder in listed(self.settings.get("docs-paths"))]
        folders = stated or [folder for kind in _FOLDERS for folder in self.folders(kind)]
        found: dict[str, list[str]] = {}
        for path in dict.fromkeys(
            path for folder in folders for path in self._shared.under(self.tree, folder)
        ):
            if path.lower().endswith(_DOCS_SUFFIXES):
                is_read = not self._is_ignored(path.removeprefix(self.root))
                for name in filter(None, _DOCS.findall(skim(self.tree, path)) if is_read else ()):
                    found.setdefault(name, []).append(path)
        return found

    @cached_property
    def reads_descriptions(self) -> bool:
        return any(map(reads_descriptions, self.macros.values()))

    @cached_property
    def settings_read_by_macros(self) -> set[str]:
        return {name for text in self.macros.values() for name in _SETTING.findall(text)}

    def config_layers(self, kind: str, fqn: list[str]) -> Iterator[dict[str, Any]]:
        """What dbt_project.yml sets for a resource, from the widest folder to the narrowest."""
        for section in _SECTIONS[kind]:
            for level in takewhile(bool, folder_levels(self, section, fqn)):
                yield {
                    key.lstrip("+").strip(): value
                    for key, value in level.items()
                    if key.startswith("+") or not isinstance(value, dict)
                }

    @cached_property
    def owned(self) -> tuple[str, ...]:
        """The folders whose files are dbt's."""
        return (*(folder for kind in _FOLDERS for folder in self.folders(kind)), *self.generated)

    @property
    def generated(self) -> tuple[str, ...]:
        return tuple(self.root + name for name in ("target/", "dbt_packages/", "dbt_modules/"))

    @cached_property
    def _is_ignored(self) -> Callable[[str], bool]:
        ignore_file = self.root + _IGNORE_FILE
        if ignore_file not in self.tree.files:
            return lambda _: False
        return matcher(self._parsed(ignore_file, read_text, "").splitlines())

    def _parsed(self, path: str, parse: Callable[[Tree, str], T], empty: T) -> T:
        """If the change breaks the file, reports that and parses the base's, so nothing seems deleted."""
        for tree in (self.tree, self.base_tree):
            if tree is not None and path in tree.files:
                try:
                    return parse(tree, path)
                except UnreadableError as error:
                    if tree is self.tree:
                        self.problems.append(error.unreadable)
                        self.malformed += [error.unreadable] * error.is_malformed
        return empty


def reads_descriptions(template: str) -> bool:
    return "description" in template and _DESCRIPTION.search(template) is not None


def folder_at(root: str, relative: str) -> str:
    path = normpath(root + relative.replace("\\", "/"))
    return "" if path == "." else f"{path}/"


def folder_levels(package: Package, section: str, fqn: list[str]) -> Iterator[Entry]:
    """The mappings of dbt_project.yml that lead to a resource, from the widest to the narrowest."""
    level = entry(package.settings.get(section))
    for step in fqn:
        yield level
        level = entry(level.get(step))
    yield level
