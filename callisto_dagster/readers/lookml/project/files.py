"""One tree's LookML files, parsed."""

from collections.abc import Sequence

from msgspec import Struct

from callisto_dagster.model.cache import Cache, cache_key
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.lookml.project.dashboards import Dashboard, parse_dashboards
from callisto_dagster.readers.lookml.project.projects import Projects
from callisto_dagster.readers.lookml.project.syntax import LookmlParameter, parse
from callisto_dagster.readers.part import UnreadableError, read_text


class _KeptParameter(Struct, array_like=True, gc=False):
    """A `LookmlParameter` as the cache keeps it, without its file."""

    key: str
    line: int
    value: str
    items: tuple[str, ...]
    children: list["_KeptParameter"]
    is_block: bool

    @classmethod
    def of(cls, one: LookmlParameter) -> "_KeptParameter":
        return cls(one.key, one.line, one.value, one.items, list(map(cls.of, one.children)), one.is_block)

    def in_file(self, file: str) -> LookmlParameter:
        children = tuple(child.in_file(file) for child in self.children) if self.children else ()
        return LookmlParameter(self.key, file, self.line, self.value, self.items, children, self.is_block)


class LookmlFiles:
    """A file that the head breaks is taken as the base has it, so that nothing else seems to change."""

    def __init__(self, tree: Tree, paths: Sequence[str], cache: Cache, base: "LookmlFiles | None") -> None:
        self.tree, self._cache = tree, cache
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
        if path.lower().endswith(".lookml"):
            self.dashboards[path] = parse_dashboards(read_text(self.tree, path), path)
        elif kept := self._cache.get(key := cache_key("LookML", self.ids[path]), _KeptParameter):
            self.blocks[path] = kept.in_file(path)
        else:
            text = read_text(self.tree, path)
            self.blocks[path] = parse(text, path)
            self._cache.put(key, _KeptParameter.of(self.blocks[path]), text)

    def _take(self, path: str, base: "LookmlFiles") -> None:
        self.ids[path] = base.ids[path]
        if path in base.blocks:
            self.blocks[path] = base.blocks[path]
        elif path in base.dashboards:
            self.dashboards[path] = base.dashboards[path]
