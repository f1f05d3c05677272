"""Reads one tree, or the two sides of a change."""

from dataclasses import dataclass
from types import TracebackType
from typing import Self

from callisto_dagster.model.code import ReadOptions, Unreadable
from callisto_dagster.model.tree import Tree, changed_paths
from callisto_dagster.repo.codebase import Codebase
from callisto_dagster.repo.owners import CodeOwners
from callisto_dagster.repo.scripts import read_scripts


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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        return None

    def read(self, tree: Tree) -> Codebase:
        return Codebase([read_scripts(tree, list(tree.files), self._options)], CodeOwners(tree))

    def compare(self, base_tree: Tree, head_tree: Tree) -> Change:
        base, head = self.read(base_tree), self.read(head_tree)
        before = {id: definition.fingerprint for id, definition in base.definitions.items()}
        after = {id: definition.fingerprint for id, definition in head.definitions.items()}
        differing = sorted({id for id, _ in before.items() ^ after.items()})
        files = [path for path in changed_paths(base_tree, head_tree) if path in base.files | head.files]
        return Change(base, head, differing, files, [found for found in head.problems if found.file in files])
