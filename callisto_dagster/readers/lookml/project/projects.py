"""Finds a tree's LookML projects and models, and the files that each model includes."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property

from callisto_dagster.readers.lookml.project.scope import LookmlProject, ModelScope
from callisto_dagster.readers.lookml.project.syntax import LookmlParameter
from callisto_dagster.readers.part import grouped
from callisto_dagster.readers.patterns import matcher

_MANIFEST = "manifest.lkml"
_KEPT = ("view", "explore", "datagroup", "test")
_SUFFIXES = ("", ".lkml", ".lookml")


class Projects:
    """`files` are the parsed `.lkml` files. `others` are the dashboards, and the files that did not parse."""

    def __init__(
        self, files: Mapping[str, LookmlParameter], others: list[str], base: "Projects | None"
    ) -> None:
        self.files, self._paths = files, dict.fromkeys(sorted([*files, *others]))
        self._matching = cache(self._find_matching)
        manifests = [files[path] for path in files if posixpath.basename(path) == _MANIFEST]
        self._projects = {found.folder: found for found in map(_project, manifests)}
        self._unnamed = LookmlProject("", "")
        for path, file in files.items():
            for block in file.all("view") + file.all("explore"):
                self.project_of(path).definitions.setdefault((block.key, block.value), []).append(block)
        self.scopes = self._scopes()
        earlier = {(scope.project.name, scope.name): scope for scope in base.scopes} if base else {}
        for scope in self.scopes:
            scope.earlier = earlier.get((scope.project.name, scope.name))
            scope.sees_project = not scope.model or self._is_loose(scope, is_head=base is not None)
        self._models = grouped((scope.model, scope) for scope in self.scopes if scope.model)
        self._base = base

    def project_of(self, path: str) -> LookmlProject:
        folders = (folder for folder in _folders_above(path)[::-1] if folder in self._projects)
        return self._projects.get(next(folders, None) or "", self._unnamed)

    def model(self, name: str, path: str) -> ModelScope | None:
        """The model that a dashboard in this file means."""
        found = self._models.get(name, [])
        own = (scope for scope in found if scope.project is self.project_of(path))
        return next(own, found[0] if found else None)

    def had_model(self, name: str) -> bool:
        return self._base is not None and name in self._base._models

    def leaves_out(self, path: str) -> bool:
        """Whether the change takes a file out of every model, so that Looker no longer shows it."""
        return self._base is not None and path in self._base._in_models and path not in self._in_models

    @cached_property
    def _in_models(self) -> set[str]:
        return {path for scope in self.scopes if scope.model for path in scope.files}

    def _scopes(self) -> list[ModelScope]:
        scopes = [self._scope(path) for path in self.files if path.lower().endswith(".model.lkml")]
        included = {path for scope in scopes for path in scope.files}
        loose = [self._scope(path) for path in self.files if path not in included]
        # Of the files that no model includes, those that no other such file does stand in for models.
        for scope in sorted(loose, key=lambda scope: -len(scope.files)):
            if scope.root.file not in included and scope.blocks:
                scopes.append(scope)
                included.update(scope.files)
        return sorted(scopes, key=lambda scope: (not scope.model, scope.root.file))

    def _is_loose(self, scope: ModelScope, *, is_head: bool) -> bool:
        """Whether its explores already used views that it does not include, as far as we can tell.

        Then we have misread its includes, since the base is in production.
        """
        if is_head:
            return scope.earlier is not None and scope.earlier.sees_project
        strict = self._scope(scope.root.file)
        return any(not strict.view(name) and strict.elsewhere(("view", name)) for name in strict.used_views)

    def _scope(self, root: str) -> ModelScope:
        seen, blocks, is_open = {root: None}, [], False
        waiting: list[Iterator[LookmlParameter | str]] = [iter(self.files[root].children)]
        while waiting:
            item = next(waiting[-1], None)
            if item is None:
                waiting.pop()
            elif isinstance(item, LookmlParameter) and item.key == "include":
                paths = self._included(item)
                is_open |= paths is None
                waiting.append(iter(paths or ()))
            elif isinstance(item, LookmlParameter):
                blocks += [item] if item.is_block and item.key in _KEPT else []
            elif item not in seen:
                seen[item] = None
                is_open |= item not in self.files and item.endswith(".lkml")
                waiting.append(iter(self.files[item].children if item in self.files else ()))
        return ModelScope(self.project_of(root), self.files[root], blocks, list(seen), is_open)

    def _included(self, include: LookmlParameter) -> list[str] | None:
        """None if the files are in a project that we do not have."""
        project = self.project_of(include.file)
        pattern = re.sub(r"\*\*(?=[^/])", "**/*", project.with_constants(include.value))
        if pattern.startswith("//"):
            name, _, pattern = pattern[2:].partition("/")
            folders = [one.folder for one in self._projects.values() if one.name == name]
            if not folders:
                return None
        elif not pattern.startswith("/"):
            folders = [posixpath.dirname(include.file)]
        else:
            # With no manifest to mark it, the project's folder is the first in which the pattern fits.
            folders = _folders_above(include.file) if project is self._unnamed else [project.folder]
        found = (self._matching(posixpath.normpath(f"/{folder}/{pattern}").lstrip("/")) for folder in folders)
        return next(filter(None, found), [])

    def _find_matching(self, pattern: str) -> list[str]:
        patterns = [pattern + suffix for suffix in _SUFFIXES]
        if "*" not in pattern:
            return [path for path in patterns if path in self._paths]
        fits, start = matcher(f"/{one}" for one in patterns), pattern.partition("*")[0]
        found = (path for path in self._paths if path.startswith(start) and fits(path))
        return [path for path in found if not path.endswith(".model.lkml") or ".model" in pattern]


def _project(manifest: LookmlParameter) -> LookmlProject:
    folder = posixpath.dirname(manifest.file)
    constants = {constant.value: constant.text("value") for constant in manifest.all("constant")}
    return LookmlProject(manifest.text("project_name", posixpath.basename(folder)), folder, constants)


def _folders_above(path: str) -> list[str]:
    """
    >>> _folders_above("bi/views/a.lkml")
    ['', 'bi', 'bi/views']
    """
    parts = path.split("/")[:-1]
    return ["/".join(parts[:count]) for count in range(len(parts) + 1)]
