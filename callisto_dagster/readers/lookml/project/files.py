"""One tree's LookML files, parsed."""

from collections.abc import Sequence

from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.lookml.project.dashboards import Dashboard, parse_dashboards
from callisto_dagster.readers.lookml.project.projects import Projects
from callisto_dagster.readers.lookml.project.syntax import LookmlParameter, parse
from callisto_dagster.readers.part import UnreadableError, read_text


class LookmlFiles:
    """A file that the head breaks is taken as the base has it, so that nothing else seems to change."""

    def __init__(self, tree: Tree, paths: Sequence[str], base: "LookmlFiles | None") -> None:
        self.tree = tree
        self.errors: dict[str, UnreadableError] = {}
        self.blocks: dict[str, LookmlParameter] = {}
        self.dashboards: dict[str, tuple[Dashboard, ...]] = {}
        self.ids = {path: tree.files[path] for path in paths}
        for path in paths:
            if base and base.ids.get(path) == self.ids[path] and path not in base.errors:
                self._take(path, base)
                continue
            try:
                self._parse(path)
            except UnreadableError as error:
                self.errors[path] = error
                if base and path in base.ids:
                    self._take(path, base)
        self.projects: Projects = Projects(
            self.blocks, [*self.dashboards, *self.errors], base.projects if base else None
        )

    def _parse(self, path: str) -> None:
        text = read_text(self.tree, path)
        if path.lower().endswith(".lookml"):
            self.dashboards[path] = parse_dashboards(text, path)
        else:
            self.blocks[path] = parse(text, path)

    def _take(self, path: str, base: "LookmlFiles") -> None:
        self.ids[path] = base.ids[path]
        if path in base.blocks:
            self.blocks[path] = base.blocks[path]
        elif path in base.dashboards:
            self.dashboards[path] = base.dashboards[path]
