"""Reads every dbt project of a tree."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any

from callisto_dagster.model.code import Definition, ReadOptions, Rendering, Skipped, Unreadable
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dbt.changes.selection import NodeSelection
from callisto_dagster.readers.dbt.changes.spread import select
from callisto_dagster.readers.dbt.definitions import PartBuilder
from callisto_dagster.readers.dbt.items import ItemMaker
from callisto_dagster.readers.dbt.kept.results import KeptResults
from callisto_dagster.readers.dbt.kept.sides import KeptSides
from callisto_dagster.readers.dbt.project.dependencies import find_roots, sample_projects
from callisto_dagster.readers.dbt.project.graph import RefGraph
from callisto_dagster.readers.dbt.project.manifest import Manifests
from callisto_dagster.readers.dbt.project.package import DEPENDENCY_FILES, LOCK_FILE, PROJECT_FILE, Package
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.project.shared_files import SharedFiles
from callisto_dagster.readers.dbt.project.sides import SideValues
from callisto_dagster.readers.dbt.search.mentions import is_reached
from callisto_dagster.readers.dbt.settings.unrendered import SELECTORS_FILE, unrendered_code
from callisto_dagster.readers.dbt.templates.usage import literals
from callisto_dagster.readers.dbt.validation.violations import new_violations
from callisto_dagster.readers.dialects import Dialects
from callisto_dagster.readers.part import Item, Part, UnlistedItems, prerendered, refused
from callisto_dagster.readers.patterns import PathFilter
from callisto_dagster.readers.sandbox.client import Sandbox
from callisto_dagster.readers.sandbox.messages import PROVIDE_PACKAGE

_SUFFIXES = (".sql", ".py", ".yml", ".yaml", ".csv")
_QUICKSTART = ".quickstart/quickstart.yml"
_BESIDE_PROJECT_FILE = (PROJECT_FILE, *DEPENDENCY_FILES, LOCK_FILE, SELECTORS_FILE, "vars.yml", ".dbtignore")


class DbtReader:
    def __init__(
        self, options: ReadOptions, sandbox: Sandbox, dialects: Dialects, trees: Sequence[Tree]
    ) -> None:
        """`trees` are all the trees that it will read: one, or the base and the head."""
        self._options, self._sandbox, self._dialects, self._trees = options, sandbox, dialects, trees
        self._manifests = Manifests(options.manifests)
        self._sides = SideValues()
        self._files = SharedFiles(options.cache)
        self._filter = PathFilter(options.include, options.exclude)

    def claims(self, tree: Tree) -> Collection[str]:
        packages = [
            package
            for root, used in find_roots(tree, None, self._options, self._files)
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
        """Of two trees, it lists only the nodes that the change may alter."""
        makers = self._makers[base is not None]
        selections = [maker.selection for maker in makers]
        parts = []
        for maker in makers:
            graph = maker.selection.graph
            self._dialects.note_project(graph.project.root.root, graph.project.target.chosen)
            before = self._selections[graph.base] if graph.base else None
            violations = new_violations(maker.selection, before) if base is not None else []
            parts.append(PartBuilder(maker, self._sides).part(violations, self._changed))

        def skipped(path: str) -> Iterator[Skipped]:
            yield from (piece for part in parts if path in part.files for piece in part.skipped(path))
            yield from unrendered_code(selections, path)

        files = {path for part in parts for path in part.files}
        files |= {path for selection in selections for path in _other_files(selection)}
        items = [item for part in parts for item in part.items]
        items = self._kept.listed(items, base is not None) if self._kept else items
        return Part(
            items=[*items, *(item for selection in selections for item in _other_items(selection.graph))],
            exposures=[exposure for part in parts for exposure in part.exposures],
            problems=[problem for part in parts for problem in part.problems],
            files=files,
            skipped=skipped,
            why_ignored=lambda path: _why_ignored(selections, tree, path),
            unlisted=self._unlisted,
        )

    @cached_property
    def _graphs(self) -> list[list[RefGraph]]:
        """For each tree, those of its projects."""
        base = self._read_projects(self._trees[0], None, [])
        return [base, *(self._read_projects(tree, self._trees[0], base) for tree in self._trees[1:])]

    @cached_property
    def _selections(self) -> dict[RefGraph, NodeSelection]:
        if self._options.reads_everything or len(self._trees) == 1:
            return {graph: NodeSelection(graph) for graphs in self._graphs for graph in graphs}
        return select(*self._graphs)

    @cached_property
    def _makers(self) -> list[list[ItemMaker]]:
        selections = ([self._selections[graph] for graph in graphs] for graphs in self._graphs)
        return [self._makers_for(side, self._sides) for side in selections]

    def _makers_for(self, selections: list[NodeSelection], sides: SideValues) -> list[ItemMaker]:
        projects = [one.graph.project for one in selections]
        names = Counter(project.name for project in projects)
        return [
            ItemMaker(one, self._manifests, sides, project.root.root if names[project.name] > 1 else "")
            for one, project in zip(selections, projects, strict=True)
        ]

    @cached_property
    def _changed(self) -> list[str]:
        return self._files.changed(self._trees[0], self._trees[-1])

    @cached_property
    def _kept(self) -> KeptSides | None:
        """None if every node is listed."""
        if all(selection.is_whole for selection in self._selections.values()):
            return None
        of_base = KeptResults.of(self._trees[0], self._options, self._sandbox)
        return KeptSides(of_base, self._makers, self._trees[-1], self._changed)

    @cached_property
    def _unlisted(self) -> UnlistedItems | None:
        return self._kept.unlisted(partial(self._makers_for, sides=SideValues())) if self._kept else None

    def _read_projects(self, tree: Tree, base_tree: Tree | None, base: list[RefGraph]) -> list[RefGraph]:
        # A project is the same one if it keeps its folder, or else its name.
        by_folder = {graph.project.root.root: graph for graph in base}
        by_name = {graph.project.name: graph for graph in base}
        graphs: list[RefGraph] = []
        for root, used in find_roots(tree, base_tree, self._options, self._files):
            if self._is_wanted(root):
                before = by_folder.get(root.root) or by_name.get(root.name)
                project = DbtProject(
                    root, used, self._options, self._sandbox, before.project if before else None
                )
                graphs.append(RefGraph(project, before, graphs))
        return graphs

    def _is_wanted(self, root: Package) -> bool:
        """A project is read whole, and on both sides of a change, if any of its files is included."""
        paths = (path for tree in self._trees for path in tree.files if path.startswith(root.owned))
        project_file = root.root + PROJECT_FILE
        return not self._filter.excludes(project_file) and any(
            map(self._filter.includes, chain([project_file], paths))
        )


def _other_files(selection: NodeSelection) -> Iterator[str]:
    project = selection.graph.project
    yield from selection.alternatives
    yield from (function.file for function in project.functions.values())
    yield from filter(None, [project.own_target.file, project.root.root + SELECTORS_FILE])
    yield from (package.root + LOCK_FILE for package in project.packages.values() if not package.label)


def _other_items(graph: RefGraph) -> Iterator[Item]:
    """Checks for code with no table: invalid macro files, and functions or packages that read a model."""
    project = graph.project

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
        found = map(graph.relation, literals(function.text).keys)
        if reads := tuple(name.spelled(project.dialect) for name in found if name):
            why = Unreadable(function.file, "the body of a function is not followed", "Review it yourself.")
            yield reader(function.file, stem(function.file), why, depends_on=reads)
    file = project.root.root + PROJECT_FILE
    for name, value in project.scope.variables[project.name].items() if project.missing else ():
        found = map(graph.last_relation, literals(str(value).replace("\\'", "'")).keys)
        reads = tuple(one.spelled(project.dialect) for one in found if one)
        if reads and (name in project.missing or not is_reached(project, name)):
            reason = f"the variable `{name}` hands a model to a package that we lack"
            why = Unreadable(file, reason, PROVIDE_PACKAGE)
            yield reader(f"{file} {name}", name, why, depends_on=reads, subject=reads[0])


def _why_ignored(selections: list[NodeSelection], tree: Tree, path: str) -> str:
    if path.endswith(_QUICKSTART):
        return "it tells Fivetran how to run the package, whose branches are compared for any variables"
    if path.startswith(sample_projects(tree)):
        return "it only tests the package, on sample data"
    packages = [package for one in selections for package in one.graph.project.packages.values()]
    if any(path in selection.disabled for selection in selections):
        return "it is disabled, whatever the variables and the target"
    if any(path.startswith(tuple(package.folders("analysis"))) for package in packages):
        return "dbt never runs an analysis"
    return "dbt does not read it for production"
