"""The `CodeReader` for Tableau. The parser is imported only for a tree that has a workbook."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from callisto_dagster.model.code import ReadOptions
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import Part, UnreadableError
from callisto_dagster.readers.patterns import PathFilter
from callisto_dagster.readers.unread import kinds

if TYPE_CHECKING:
    from callisto_dagster.readers.tableau.definitions import Workbooks

SUFFIXES = (".twb", ".twbx", ".tds", ".tdsx")


class TableauReader:
    def __init__(self, options: ReadOptions, sides: Sequence[Tree]) -> None:
        self._options, self._sides = options, sides

    def _paths(self, tree: Tree) -> list[str]:
        is_selected = PathFilter(self._options.include, self._options.exclude)
        found = (path for path in tree.files if path.lower().endswith(SUFFIXES) and is_selected(path))
        return sorted(path for path in found if self._options.include or not kinds.why_ignored(path))

    @cached_property
    def _workbooks(self) -> "Workbooks":
        from callisto_dagster.readers.tableau.definitions import Workbooks, stem_of

        stems: Counter[str] = Counter()
        for tree in self._sides:
            stems |= Counter(map(stem_of, self._paths(tree)))
        return Workbooks(stems, self._options.cache)

    def claims(self, tree: Tree) -> Collection[str]:
        """A file that cannot be parsed is not claimed, so that it is still searched for tables' names."""
        paths = self._paths(tree)
        return [
            path for path in paths if not isinstance(self._workbooks.outline(tree, path), UnreadableError)
        ]

    def read(self, tree: Tree, paths: Collection[str], base: Part | None) -> Part:
        every = self._paths(tree)
        return self._workbooks.part(tree, every) if every else Part()
