"""The Python files and notebooks of a tree: parsed on demand, and found by the names that import them."""

import ast
import warnings
from functools import cached_property, lru_cache
from posixpath import dirname, normpath

from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dataframe.python.notebooks import is_notebook, parse_notebook
from callisto_dagster.readers.part import UnreadableError, by_file_name, grouped, read_text
from callisto_dagster.readers.patterns import module_path, nearness
from callisto_dagster.readers.scripts.python_sql import MAX_PYTHON_CHARS, PARSE_ERRORS


@lru_cache(maxsize=512)
def parse_source(text: str, is_json: bool = False) -> ast.Module | None:
    """None if it is not Python. The tree is shared, and must not be changed."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if is_json or is_notebook(text):
                return parse_notebook(text, is_json)
            return ast.parse(text) if len(text) <= MAX_PYTHON_CHARS else None
    except PARSE_ERRORS:
        return None


# A method of `PythonSources` by its name, the file that asks if that matters, and what it asks for.
SourceQuery = tuple[str, ...]


class PythonSources:
    """It notes what it is asked, since an evaluation holds for any tree that gives the same answers."""

    def __init__(self, tree: Tree, other_side: "PythonSources | None" = None) -> None:
        self.tree = tree
        self.asked: set[SourceQuery] = set()
        self._texts: dict[str, str] = other_side._texts if other_side else {}  # by content id
        self._found_modules: dict[tuple[str, str], str | None] = {}
        self._found_files: dict[tuple[str, str], str | None] = {}

    def answer(self, query: SourceQuery) -> object:
        """The answer, with a file's id in place of its text."""
        match query:
            case ("find_module", importer, dotted):
                return self.find_module(dotted, importer)
            case ("has_package", dotted):
                return self.has_package(dotted)
            case ("find_file", near, written):
                return self.find_file(written, near)
            case ("names_ending_in", end):
                return self.names_ending_in(end)
        return self.tree.files.get(query[-1])

    def text(self, path: str) -> str:
        self.asked.add(("text", path))
        content = self.tree.files.get(path)
        if content is None:
            return ""
        if content not in self._texts:
            try:
                self._texts[content] = read_text(self.tree, path)
            except UnreadableError:
                self._texts[content] = "\0"
        return self._texts[content]

    def module(self, path: str) -> ast.Module | None:
        return parse_source(self.text(path), path.endswith(".ipynb"))

    def find_module(self, dotted: str, importer: str) -> str | None:
        """The file that an import means. With no search path at hand, it is the nearest that fits."""
        self.asked.add(("find_module", importer, dotted))
        if (dotted, importer) not in self._found_modules:
            self._found_modules[dotted, importer] = self._find_module(dotted, importer)
        return self._found_modules[dotted, importer]

    def _find_module(self, dotted: str, importer: str) -> str | None:
        name = dotted.lstrip(".")
        level = len(dotted) - len(name)
        parts = [*(importer.split("/")[:-level] if level else ()), *filter(None, name.split("."))]
        wanted = "/".join(parts)
        fitting = [
            path
            for path in self._by_name.get(parts[-1] if parts else "", ())
            if module_path(path) == wanted or (not level and self._may_be(path, wanted, importer))
        ]
        return max(fitting, key=lambda path: (nearness(path, importer), -len(path)), default=None)

    def _may_be(self, path: str, wanted: str, importer: str) -> bool:
        if path == importer or not module_path(path).endswith(f"/{wanted}"):
            return False
        # `import json` does not mean `json.py` inside some other package.
        root = module_path(path).removesuffix(wanted)
        return "/" in wanted or importer.startswith(root) or f"{root}__init__.py" not in self.tree.files

    def has_package(self, dotted: str) -> bool:
        """Whether a folder of Python files has this name, with or without an `__init__.py`."""
        self.asked.add(("has_package", dotted))
        ending = "/" + dotted.replace(".", "/")
        return any(f"/{folder}".endswith(ending) for folder in self._folders.get(ending.split("/")[-1], ()))

    def find_file(self, written: str, near: str) -> str | None:
        """The file that a path in the code means, whatever the working folder may be."""
        self.asked.add(("find_file", near, written))
        beside = normpath(f"{dirname(near)}/{written}").lstrip("/")
        if beside in self.tree.files:
            return beside
        if (written, near) not in self._found_files:
            ending = "/" + normpath(written).lstrip("./")
            same_name = self._by_file_name.get(ending.rpartition("/")[2], ())
            fitting = [one for one in same_name if f"/{one}".endswith(ending) or ending.endswith(f"/{one}")]
            self._found_files[written, near] = max(fitting, key=lambda one: nearness(one, near), default=None)
        return self._found_files[written, near]

    def names_ending_in(self, end: str) -> list[str]:
        """The names, without their folders, of the files of any kind that end so."""
        self.asked.add(("names_ending_in", end))
        return sorted(name for name in self._by_file_name if name.endswith(end))

    def files_in_package(self, dotted: str) -> list[str]:
        """The Python files below any folder that an import may mean."""
        ending = "/" + dotted.lstrip(".").replace(".", "/")
        folders = self._folders.get(ending.rpartition("/")[2], ())
        fitting = tuple(f"{folder}/" for folder in folders if f"/{folder}".endswith(ending))
        return [path for path in self._paths if path.startswith(fitting)] if fitting else []

    def code_called(self, name: str) -> list[str]:
        """The modules and notebooks of this name, and all that is in a package of this name."""
        found = (*self._by_name.get(name, ()), *self._by_file_name.get(f"{name}.ipynb", ()))
        return [*found, *self.files_in_package(name)]

    @cached_property
    def _paths(self) -> list[str]:
        return [path for path in self.tree.files if path.endswith(".py")]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        return grouped((module_path(path).rpartition("/")[2], path) for path in self._paths)

    @cached_property
    def _by_file_name(self) -> dict[str, list[str]]:
        return by_file_name(self.tree)

    @cached_property
    def _folders(self) -> dict[str, list[str]]:
        parts = {tuple(path.split("/")[:-1]) for path in self._paths}
        folders = {folder[:depth] for folder in parts for depth in range(1, len(folder) + 1)}
        return grouped((folder[-1], "/".join(folder)) for folder in folders)
