"""Reads every dbt project of a tree."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from callisto_dagster.model.code import Definition, ReadOptions, Rendering, Skipped, Unreadable
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dbt.definitions import define
from callisto_dagster.readers.dbt.project.graph import link
from callisto_dagster.readers.dbt.project.manifest import Manifests
from callisto_dagster.readers.dbt.project.package import (
    DEPENDENCY_FILES,
    LOCK_FILE,
    PROJECT_FILE,
    Dependencies,
    Package,
    find_roots,
    sample_projects,
)
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.project.resources import list_resources
from callisto_dagster.readers.dbt.project.sides import SideValues
from callisto_dagster.readers.dbt.settings.unrendered import SELECTORS_FILE, unrendered_code
from callisto_dagster.readers.dbt.templates.usage import literals
from callisto_dagster.readers.dialects import Dialects
from callisto_dagster.readers.part import Item, Part, prerendered, refused
from callisto_dagster.readers.patterns import PathFilter
from callisto_dagster.readers.sandbox.client import Sandbox
from callisto_dagster.readers.sandbox.opaque import PROVIDE_PACKAGE

_SUFFIXES = (".sql", ".py", ".yml", ".yaml", ".csv")
_QUICKSTART = ".quickstart/quickstart.yml"
_BESIDE_PROJECT_FILE = (PROJECT_FILE, *DEPENDENCY_FILES, LOCK_FILE, SELECTORS_FILE, "vars.yml", ".dbtignore")


@dataclass
class _Projects(Part):
    """What the head of a change needs to know of its base."""

    tree: Tree | None = None
    projects: list[DbtProject] = field(default_factory=list)
    sides: SideValues | None = None


class DbtReader:
    def __init__(
        self, options: ReadOptions, sandbox: Sandbox, dialects: Dialects, trees: Sequence[Tree]
    ) -> None:
        """`trees` are all the trees that it will read: one, or the base and the head."""
        self._options, self._sandbox, self._dialects, self._trees = options, sandbox, dialects, trees
        self._manifests = Manifests(options.manifests)
        self._selection = PathFilter(options.include, options.exclude)

    def claims(self, tree: Tree) -> Collection[str]:
        packages = [
            package
            for root, used in find_roots(tree, None, self._options)
            for package in (root, *used.packages.values())
            if not package.label
        ]
        folders = tuple(folder for package in packages for folder in package.owned)
        generated = tuple(folder for package in packages for folder in package.generated)
        samples = sample_projects(tree)
        settings = {package.root + name for package in packages for name in _BESIDE_PROJECT_FILE}
        return {
            path
            for path in (tree.files if packages else ())
            if (path.startswith(folders) and path.lower().endswith(_SUFFIXES))
            or path.startswith((*generated, *samples))
            or path in settings
            or path.endswith(_QUICKSTART)
            or path.rpartition("/")[2] in ("profiles.yml", "profiles.yaml")
        }

    def read(self, tree: Tree, paths: Collection[str], base: Part | None) -> Part:
        before = base if isinstance(base, _Projects) else _Projects()
        projects = self._projects(find_roots(tree, before.tree, self._options), before.projects)
        resources = {project: list_resources(project) for project in projects}
        link(resources)
        sides = SideValues(before.sides)
        parts = list(define(resources, self._manifests, sides))

        def skipped(path: str) -> Iterator[Skipped]:
            yield from (piece for part in parts if path in part.files for piece in part.skipped(path))
            yield from unrendered_code(projects, path)

        files = {path for part in parts for path in part.files}
        files |= {path for project in projects for path in _other_files(project)}
        items = [item for part in parts for item in part.items]
        return _Projects(
            items=[*items, *(item for project in projects for item in _other_items(project))],
            exposures=[exposure for part in parts for exposure in part.exposures],
            problems=[problem for part in parts for problem in part.problems],
            files=files,
            skipped=skipped,
            why_ignored=lambda path: _why_ignored(projects, tree, path),
            tree=tree,
            projects=projects,
            sides=sides,
        )

    def _projects(
        self, roots: list[tuple[Package, Dependencies]], base: list[DbtProject]
    ) -> list[DbtProject]:
        # A project is the same one if it keeps its folder, or else its name.
        by_folder = {project.root.root: project for project in base}
        by_name = {project.name: project for project in base}
        projects = []
        for root, used in roots:
            if self._is_wanted(root):
                before = by_folder.get(root.root) or by_name.get(root.name)
                projects.append(DbtProject(root, used, self._options, self._sandbox, before))
                self._dialects.note_project(root.root, projects[-1].target.chosen)
        return projects

    def _is_wanted(self, root: Package) -> bool:
        """A project is read whole, and on both sides of a change, if any of its files is included."""
        paths = (path for tree in self._trees for path in tree.files if path.startswith(root.owned))
        project_file, selection = root.root + PROJECT_FILE, self._selection
        return not selection.excludes(project_file) and any(map(selection.includes, (project_file, *paths)))


def _other_files(project: DbtProject) -> Iterator[str]:
    yield from project.alternatives
    yield from (function.file for function in project.functions.values())
    yield from filter(None, [project.own_target.file, project.root.root + SELECTORS_FILE])
    yield from (package.root + LOCK_FILE for package in project.packages.values() if not package.label)


def _other_items(project: DbtProject) -> Iterator[Item]:
    """Checks for code with no table: invalid macro files, and functions or packages that read a model."""

    def stem(file: str) -> str:
        return file.rpartition("/")[2].partition(".")[0]

    def reader(id: str, name: str, why: Unreadable, **fields: Any) -> Item:
        check = Definition(
            id=id, kind="test", name=name, file=why.file, fingerprint="", dialect=project.dialect, **fields
        )
        return Item(check, prerendered(Rendering(unreadable=why)))

    for problem in project.refused_files():
        yield refused(problem.file, stem(problem.file), problem, project.dialect)
    for function in project.functions.values():
        found = map(project.relations.get, literals(function.text).keys)
        if reads := tuple(name.spelled(project.dialect) for name in found if name):
            why = Unreadable(function.file, "the body of a function is not followed", "Review it yourself.")
            yield reader(function.file, stem(function.file), why, depends_on=reads)
    known = (project.base.relations if project.base else {}) | project.relations
    file = project.root.root + PROJECT_FILE
    for name, value in project.scope.variables[project.name].items() if project.missing else ():
        found = map(known.get, literals(str(value).replace("\\'", "'")).keys)
        reads = tuple(one.spelled(project.dialect) for one in found if one)
        if reads and (name in project.missing or not project.symbols.is_reached(name)):
            reason = f"the variable `{name}` hands a model to a package that we lack"
            why = Unreadable(file, reason, PROVIDE_PACKAGE)
            yield reader(f"{file} {name}", name, why, depends_on=reads, subject=reads[0])


def _why_ignored(projects: list[DbtProject], tree: Tree, path: str) -> str:
    if path.endswith(_QUICKSTART):
        return "it tells Fivetran how to run the package, whose branches are compared for any variables"
    if path.startswith(sample_projects(tree)):
        return "it only tests the package, on sample data"
    packages = [package for project in projects for package in project.packages.values()]
    if any(path in project.disabled for project in projects):
        return "it is disabled, whatever the variables and the target"
    if any(path.startswith(tuple(package.folders("analysis"))) for package in packages):
        return "dbt never runs an analysis"
    return "dbt does not read it for production"
