"""dbt packages: the files of one folder with a dbt_project.yml, and the packages that it installs."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, takewhile
from pathlib import PurePosixPath
from posixpath import normpath
from typing import Any, TypeVar

from callisto_dagster.model.code import ReadOptions, Unreadable
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dbt.project.releases import is_wanted, release_number
from callisto_dagster.readers.dbt.templates.blocks import macros_in
from callisto_dagster.readers.part import UnreadableError, read_text, skim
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
_DOCS = re.compile(
    r"(?s)\{#.*?(?:#\}|\Z)|\{%-?\s*+raw\b.*?(?:endraw|\Z)|\{%-?\s*+docs\s++(\w++).*?(?:enddocs|\Z)"
)

T = TypeVar("T")
DEPENDENCY_FILES = ("packages.yml", "dependencies.yml")
LOCK_FILE = "package-lock.yml"
_TEST_PROJECT = "integration_tests/"
_INSTALLED = re.compile(r"(^|/)(dbt_packages|dbt_modules|node_modules|site-packages|target)/")


class Package:
    def __init__(self, tree: Tree, root: str, base_tree: Tree | None = None, label: str = "") -> None:
        """`base_tree` is given for a head. `label` prefixes the paths of a package outside the tree."""
        self.tree = tree
        self.root = root  # empty, or ends with a slash
        self.label = label
        self.problems: list[Unreadable] = []
        self.malformed: list[Unreadable] = []  # the problems that dbt would also reject
        self.base_tree = base_tree
        self.settings = self.yaml(PROJECT_FILE)
        self.name = str(self.settings.get("name") or PurePosixPath(root).name or "project")
        # Not every package keeps its `version` up to date, so a folder such as `name@1.2.0` can state it.
        self.version = (label and root.strip("/").partition("@")[2]) or str(self.settings.get("version"))

    def yaml(self, name: str) -> Entry:
        path = self.root + name
        return self._parsed(path, read_yaml, Entry()) if path in self.tree.files else Entry()

    def folders(self, kind: str) -> list[str]:
        keys, default = _FOLDERS[kind]
        written = next((self.settings[key] for key in keys if key in self.settings), default)
        return [folder_at(self.root, str(folder)) for folder in listed(written)]

    def files(self, kind: str, *suffixes: str) -> Iterator[tuple[str, PurePosixPath]]:
        """The files of one kind of resource: each path, and the same path relative to its folder."""
        for folder in self.folders(kind):
            for path in self._under(folder):
                if path.lower().endswith(suffixes) and not self._is_ignored(path.removeprefix(self.root)):
                    inner = PurePosixPath(path.removeprefix(folder))
                    if not inner.name.startswith((".", "#", "~")):
                        yield path, inner

    @cached_property
    def property_files(self) -> dict[str, tuple[PurePosixPath, Entry]]:
        return {
            path: (inner, self._parsed(path, read_yaml, Entry()))
            for kind in _FOLDERS
            for path, inner in self.files(kind, ".yml", ".yaml")
        }

    def properties(self, section: str) -> Iterator[tuple[str, PurePosixPath, Entry]]:
        for path, (inner, content) in self.property_files.items():
            for found in entries(content.get(section)):
                yield path, inner, found

    @cached_property
    def macro_files(self) -> list[str]:
        generic = [path for path, inner in self.files("test", ".sql") if inner.parts[0] == "generic"]
        return [path for path, _ in self.files("macro", ".sql")] + generic

    @cached_property
    def macros_by_file(self) -> dict[str, dict[str, str]]:
        return {path: self._parsed(path, _read_macros, {}) for path in self.macro_files}

    @cached_property
    def macros(self) -> dict[str, str]:
        return {name: text for found in self.macros_by_file.values() for name, text in found.items()}

    @cached_property
    def doc_blocks(self) -> dict[str, list[str]]:
        """The Markdown files that define each block."""
        stated = [folder_at(self.root, str(folder)) for folder in listed(self.settings.get("docs-paths"))]
        folders = stated or [folder for kind in _FOLDERS for folder in self.folders(kind)]
        found: dict[str, list[str]] = {}
        for path in dict.fromkeys(path for folder in folders for path in self._under(folder)):
            if path.lower().endswith((".md", ".md.j2", ".md.jinja", ".md.jinja2")):
                is_read = not self._is_ignored(path.removeprefix(self.root))
                for name in filter(None, _DOCS.findall(skim(self.tree, path)) if is_read else ()):
                    found.setdefault(name, []).append(path)
        return found

    @cached_property
    def reads_descriptions(self) -> bool:
        return any(map(reads_descriptions, self.macros.values()))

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

    def _under(self, folder: str) -> Iterator[str]:
        """The paths under a folder, which may lie outside the project, as `../shared/macros` does."""
        paths = islice(self._paths, bisect_left(self._paths, folder), None)
        return takewhile(lambda path: path.startswith(folder), paths)

    @cached_property
    def _paths(self) -> list[str]:
        return sorted(self.tree.files)

    @cached_property
    def _is_ignored(self) -> Callable[[str], bool]:
        ignore_file = f"{self.root}.dbtignore"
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


def _read_macros(tree: Tree, path: str) -> dict[str, str]:
    try:
        return macros_in(read_text(tree, path))
    except ValueError as error:
        raise UnreadableError(path, str(error), "Fix the template.", is_malformed=True) from error


@dataclass
class Dependencies:
    packages: dict[str, Package] = field(default_factory=dict)
    # Available but not listed as dependencies: their macros can be called, and their models are not built.
    unrequested: dict[str, Package] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)  # name to version


def find_roots(
    tree: Tree, base_tree: Tree | None, options: ReadOptions
) -> list[tuple[Package, Dependencies]]:
    """Every project in the tree that no other installs, each with what it installs."""
    local = {root: Package(tree, root, base_tree) for root in _project_folders(tree)}
    harnesses = sample_projects(tree)
    offered = [
        Package(options.packages, root, label="dbt_packages/")
        for root in (_project_folders(options.packages) if options.packages else ())
        if options.packages and root.count("/") <= 1
    ]
    found = [
        (package, _dependencies(package, local, offered))
        for root, package in local.items()
        if not (_INSTALLED.search(root) or root in harnesses)
    ]
    installed = {package.root for _, used in found for package in used.packages.values() if not package.label}
    return [(package, used) for package, used in found if package.root not in installed] or found


def sample_projects(tree: Tree) -> tuple[str, ...]:
    """The folders of the projects that only run the package around them on sample data."""
    folders = _project_folders(tree)
    named = (root for root in folders if root.endswith(_TEST_PROJECT))
    inside = (root for root in named if root.removesuffix(_TEST_PROJECT) in folders)
    return tuple(root for root in inside if not any(Package(tree, root).files("model", ".sql")))


def _project_folders(tree: Tree) -> list[str]:
    return sorted(
        path.removesuffix(PROJECT_FILE) for path in tree.files if f"/{path}".endswith(f"/{PROJECT_FILE}")
    )


def _dependencies(root: Package, local: dict[str, Package], offered: list[Package]) -> Dependencies:
    vendored = re.compile(rf"{re.escape(root.root)}dbt_(packages|modules)/[^/]+/")
    offered = sorted(offered, key=lambda package: release_number(package.version))
    at_hand = [*offered, *(package for folder, package in local.items() if vendored.fullmatch(folder))]
    found = Dependencies(unrequested={package.name: package for package in at_hand})
    pending = [root]
    while pending:
        owner = pending.pop()
        for name, version, wanted in wanted_in(owner, *DEPENDENCY_FILES):
            if "local" in wanted:
                package = local.get(folder_at(owner.root, str(wanted["local"])))
            else:
                package = found.unrequested.get(name) or found.unrequested.get(name.removeprefix("dbt_"))
                if package and package.label:  # the folder may hold several releases of it
                    releases = (one for one in reversed(offered) if one.name == package.name)
                    package = next((one for one in releases if is_wanted(one.version, version)), package)
            if package is None:
                found.absent[name] = version
            elif package.name not in (root.name, *found.packages):
                found.packages[package.name] = package
                pending.append(package)
    return found


def wanted_in(package: Package, *files: str) -> Iterator[tuple[str, str, Entry]]:
    """The name, version and YAML entry of each package that these files ask for."""
    for file in files:
        for wanted in map(entry, listed(package.yaml(file).get("packages"))):
            version = wanted.get("version") or wanted.get("revision") or wanted.get("tarball")
            yield _package_name(wanted), str(version or ""), wanted


def _package_name(wanted: Entry) -> str:
    address = next(
        (wanted[key] for key in ("name", "package", "git", "private", "local") if key in wanted), ""
    )
    return str(address).rstrip("/").rpartition("/")[2].removesuffix(".git").replace("-", "_").lower()


def folder_levels(package: Package, section: str, fqn: list[str]) -> Iterator[Entry]:
    """The mappings of dbt_project.yml that lead to a resource, from the widest to the narrowest."""
    level = entry(package.settings.get(section))
    for step in fqn:
        yield level
        level = entry(level.get(step))
    yield level
