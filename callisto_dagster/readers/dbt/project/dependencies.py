"""Finds a tree's root dbt projects, and the packages that each installs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from callisto_dagster.model.cache import Cache
from callisto_dagster.model.code import ReadOptions
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dbt.project.package import DEPENDENCY_FILES, PROJECT_FILE, Package, folder_at
from callisto_dagster.readers.dbt.project.releases import is_wanted, release_number
from callisto_dagster.readers.dbt.project.shared_files import SharedFiles
from callisto_dagster.readers.yaml_file import Entry, entry, listed

_TEST_PROJECT = "integration_tests/"
_INSTALLED = re.compile(r"(^|/)(dbt_packages|dbt_modules|node_modules|site-packages|target)/")


@dataclass
class NodeDependencies:
    packages: dict[str, Package] = field(default_factory=dict)
    # Available but not listed as dependencies: their macros can be called, and their models are not built.
    unrequested: dict[str, Package] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)  # name to version


def find_roots(
    tree: Tree, base_tree: Tree | None, options: ReadOptions, shared: SharedFiles
) -> list[tuple[Package, NodeDependencies]]:
    """Every project in the tree that no other installs, each with what it installs."""
    local = {root: Package(tree, root, shared, base_tree) for root in _project_folders(tree)}
    harnesses = sample_projects(tree)
    offered = [
        Package(options.packages, root, shared, label="dbt_packages/")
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
    shared = SharedFiles(Cache())
    return tuple(root for root in inside if not any(Package(tree, root, shared).files("model", ".sql")))


def _project_folders(tree: Tree) -> list[str]:
    folders = (path.removesuffix(PROJECT_FILE) for path in tree.files if path.endswith(PROJECT_FILE))
    return sorted(folder for folder in folders if not folder or folder.endswith("/"))


def _dependencies(root: Package, local: dict[str, Package], offered: list[Package]) -> NodeDependencies:
    vendored = re.compile(rf"{re.escape(root.root)}dbt_(packages|modules)/[^/]+/")
    offered = sorted(offered, key=lambda package: release_number(package.version))
    at_hand = [*offered, *(package for folder, package in local.items() if vendored.fullmatch(folder))]
    found = NodeDependencies(unrequested={package.name: package for package in at_hand})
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
