"""The `CodeReader` for LookML. The parser is imported only for a tree that has some."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from callisto_dagster.model.code import ReadOptions
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dialects import Dialects
from callisto_dagster.readers.part import Part
from callisto_dagster.readers.patterns import PathFilter
from callisto_dagster.readers.unread import kinds

if TYPE_CHECKING:
    from callisto_dagster.readers.lookml.definitions import LookmlSides


class LookmlReader:
    def __init__(self, options: ReadOptions, dialects: Dialects, sides: Sequence[Tree]) -> None:
        self._options, self._dialects, self._trees = options, dialects, sides
        self._sides: LookmlSides | None = None

    def _paths(self, tree: Tree) -> list[str]:
        """A model may include a file in any folder, even one that is called `tests`."""
        is_selected = PathFilter(self._options.include, self._options.exclude)
        found = (path for path in tree.files if path.lower().endswith((".lkml", ".lookml")))
        return sorted(path for path in found if is_selected(path) and not kinds.is_vendored(path))

    def claims(self, tree: Tree) -> Collection[str]:
        """A file that cannot be parsed is not claimed, so that it is still searched for tables' names."""
        if self._sides is None and any(paths := list(map(self._paths, self._trees))):
            from callisto_dagster.readers.lookml.definitions import LookmlSides

            self._sides = LookmlSides(self._trees, paths, self._options, self._dialects)
        return self._sides.parsed(tree) if self._sides else ()

    def read(self, tree: Tree, paths: Collection[str], base: Part | None) -> Part:
        return self._sides.part(is_head=base is not None) if self._sides else Part()
