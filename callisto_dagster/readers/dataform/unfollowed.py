"""Describes JavaScript that cannot be followed, so that an edit to it or to what it uses is still noticed."""

import re
from functools import cache, cached_property
from posixpath import basename, splitext

from callisto_dagster.model.code import Unreadable
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.dataform.session import ProjectFiles
from callisto_dagster.readers.part import grouped, skim
from callisto_dagster.readers.sql_text import without_layout
from callisto_dagster.sql.javascript.syntax import parse_javascript
from callisto_dagster.sql.javascript.values import JavaScriptError

_DEPENDENCY = re.compile(r'"([^"]+)"\s*:\s*"([^"]*)"')
_QUOTES = re.compile(r"[\s'\"`]")
_NAME = re.compile(r"[\w$-]+")


def explained(error: JavaScriptError, file: str) -> Unreadable:
    is_here = error.file in ("", file)
    where = "" if is_here else f" in {code(error.file)}"
    line = (error.line or None) if is_here else None
    if error.is_thrown:
        return Unreadable(file, f"its JavaScript fails{where}: {error.reason}", "Fix it.", line)
    return Unreadable(
        file, f"its JavaScript cannot be followed{where}: {error.reason}", "Review it yourself.", line
    )


class ProjectCode:
    def __init__(self, sources: ProjectFiles) -> None:
        self._sources = sources
        modules = (path for path in sources.paths if not path.endswith(".sqlx"))
        self._by_name = grouped((splitext(basename(path))[0], path) for path in modules)
        self.logic, self._named = cache(self._logic), cache(self._files_named)

    def _files_named(self, path: str) -> list[str]:
        names = sorted(set(_NAME.findall(skim(self._sources.tree, path))) & self._by_name.keys())
        return [other for name in names for other in self._by_name[name]]

    def _used(self, path: str) -> list[str]:
        """The file and all that it may use."""
        return list(reachable([path], self._named)) if path in self._sources.tree.files else []

    def text(self, path: str) -> str:
        return "\n".join(skim(self._sources.tree, one) for one in self._used(path))

    def _logic(self, path: str) -> str:
        """A hash of the file, of all that it may use, and of the settings that these name."""
        settings, text = self._sources.settings, self.text(path)
        words = set(_NAME.findall(text))
        values = {
            name: value for name, value in (settings.values | settings.variables).items() if name != "vars"
        }
        named = {name: value for name, value in values.items() if name in words or name.startswith("default")}
        packages = [pair for pair in self._dependencies if f"require({pair[0]}" in _QUOTES.sub("", text)]
        return repr_digest(list(map(self._own_logic, self._used(path))), named, packages)

    @cached_property
    def _dependencies(self) -> list[tuple[str, str]]:
        """The names and versions in package.json, since another release may write other SQL."""
        tree, path = self._sources.tree, f"{self._sources.root}package.json"
        return _DEPENDENCY.findall(skim(tree, path)) if path in tree.files else []

    def _own_logic(self, path: str) -> str:
        text = skim(self._sources.tree, path)
        try:
            return parse_javascript(text).digest if path.endswith(".js") else without_layout(text)
        except (JavaScriptError, RecursionError):
            return text
