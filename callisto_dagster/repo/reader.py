"""Reads one tree, or the two sides of a change."""

from dataclasses import dataclass
from types import TracebackType
from typing import Self

from callisto_dagster.model.code import ReadOptions, Unreadable
from callisto_dagster.model.tree import Tree, changed_paths
from callisto_dagster.repo.codebase import Codebase
from callisto_dagster.repo.dbt.definitions import define
from callisto_dagster.repo.dbt.link import link
from callisto_dagster.repo.dbt.manifest import Manifests
from callisto_dagster.repo.dbt.outline import outline
from callisto_dagster.repo.dbt.package import PROJECT_FILE, Package
from callisto_dagster.repo.dbt.project import DbtProject, find_roots
from callisto_dagster.repo.dbt.sides import Sides
from callisto_dagster.repo.owners import CodeOwners
from callisto_dagster.repo.patterns import matcher
from callisto_dagster.repo.relevance import sort_out, unsupported
from callisto_dagster.repo.sandbox.client import Sandbox
from callisto_dagster.repo.scripts import Scripts


@dataclass(frozen=True)
class Change:
    base: Codebase
    head: Codebase
    # Ids of the definitions that were added, deleted or may render differently.
    differing: list[str]
    # The changed files that are pipeline code. With none, a pull request gets no comment.
    files: list[str]
    # Changed files that matter and cannot be read, beyond what `Rendering.unreadable` will say.
    # One that `ReadOptions.known_files` ties to a job (a DataFrame job) is among them.
    unreadable: list[Unreadable]


class Reader:
    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._manifests = Manifests(options.manifests)
        self._sandbox = Sandbox()
        self._scripts = Scripts(options, self._sandbox)
        self._included = matcher(options.include) if options.include else lambda _: True
        self._excluded = matcher(options.exclude) if options.exclude else lambda _: False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._sandbox.close()

    def read(self, tree: Tree) -> Codebase:
        return self._read(tree, Sides(), None, [])[0]

    def compare(self, base_tree: Tree, head_tree: Tree) -> Change:
        sides = Sides()
        base, projects = self._read(base_tree, sides, None, [])
        head, _ = self._read(head_tree, sides, base_tree, projects)
        before = {id: definition.fingerprint for id, definition in base.definitions.items()}
        after = {id: definition.fingerprint for id, definition in head.definitions.items()}
        differing = sorted({id for id, _ in before.items() ^ after.items()})
        known = self._options.known_files
        paths = changed_paths(base_tree, head_tree)
        changed = [
            path
            for path in paths
            if path in base.files or path in head.files or (path in known and self._is_wanted(path))
        ]
        files, unreadable = sort_out(changed, (base_tree, head_tree), base.files | head.files, known)
        unreadable += [problem for problem in dict.fromkeys(head.problems) if problem.file in files]
        listed = set(files)
        others = [path for path in paths if path not in listed and self._is_wanted(path)]
        for problem in unsupported(others, (base_tree, head_tree)):
            files.append(problem.file)
            unreadable.append(problem)
        return Change(base, head, differing, files, unreadable)

    def _read(
        self, tree: Tree, sides: Sides, base: Tree | None, base_projects: list[DbtProject]
    ) -> tuple[Codebase, list[DbtProject]]:
        roots = find_roots(tree, base, self._options)
        # A project is the same one if it keeps its folder, or else its name.
        by_folder = {project.root.root: project for project in base_projects}
        by_name = {project.name: project for project in base_projects}
        projects = []
        for root, used in roots:
            if self._is_wanted_project(root):
                earlier = by_folder.get(root.root) or by_name.get(root.name)
                projects.append(DbtProject(root, used, self._options, self._sandbox, earlier))
        outlines = {project: outline(project) for project in projects}
        link(outlines)

        packages = [package for root, used in roots for package in (root, *used.packages.values())]
        of_dbt = tuple(folder for package in packages if not package.label for folder in package.owned)
        others = [path for path in tree.files if self._scripts.may_read(path) and not path.startswith(of_dbt)]
        dialects = {project.root.root: project.dialect for project in projects}
        scripts = self._scripts.read(tree, list(filter(self._is_wanted, others)), dialects)
        return Codebase([*define(outlines, self._manifests, sides), scripts], CodeOwners(tree)), projects

    def _is_wanted_project(self, root: Package) -> bool:
        """A project is read whole or not at all, since its models need each other."""
        paths = (path for path in root.tree.files if path.startswith(root.owned))
        project_file = root.root + PROJECT_FILE
        return not self._excluded(project_file) and any(map(self._included, (project_file, *paths)))

    def _is_wanted(self, path: str) -> bool:
        return self._included(path) and not self._excluded(path)
