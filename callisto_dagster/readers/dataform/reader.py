"""Finds a tree's Dataform projects, and accounts for each of their files."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from posixpath import basename, splitext

from msgspec.structs import replace

from callisto_dagster.model.code import ChosenDialect, Definition, ReadOptions, Rendering, Skipped
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dataform.project import DataformProject
from callisto_dagster.readers.dataform.session import COMPILED, ProjectFiles
from callisto_dagster.readers.dataform.settings import FILES, WorkflowSettings, read_settings
from callisto_dagster.readers.dataform.unfollowed import explained
from callisto_dagster.readers.dataform.untried import unreached
from callisto_dagster.readers.dialects import Dialects
from callisto_dagster.readers.part import Item, Part, UnreadableError, prerendered, refused
from callisto_dagster.readers.patterns import PathFilter
from callisto_dagster.readers.projects import refusals

_CODE = (".sqlx", ".js", ".json", ".yaml", ".yml")


@dataclass
class _DataformPart(Part):
    projects: dict[str, DataformProject] = field(default_factory=dict)  # by root
    pieces: dict[str, list[Skipped]] = field(default_factory=lambda: defaultdict(list))  # by file


class DataformReader:
    def __init__(self, options: ReadOptions, dialects: Dialects) -> None:
        self._options, self._dialects = options, dialects
        self._selection = PathFilter(options.include, options.exclude)

    def claims(self, tree: Tree) -> Collection[str]:
        return [path for root in self._roots(tree) for path in _files(tree, root)]

    def _roots(self, tree: Tree) -> list[str]:
        roots = set()
        for path in tree.files:
            if path.endswith(FILES) and basename(path) in FILES:
                roots.add(path.removesuffix(basename(path)))
            elif path.endswith(".sqlx") and "/definitions/" in f"/{path}":
                roots.add(path[: f"/{path}".index("/definitions/")])
        wanted = (root for root in sorted(roots) if "node_modules/" not in root)
        return [root for root in wanted if any(map(self._selection, _files(tree, root)))]

    def read(self, tree: Tree, paths: Collection[str], base: Part | None) -> Part:
        part = _DataformPart()
        part.skipped = lambda path: part.pieces[path] if self._selection(path) else ()
        owned = set(paths)
        for root in self._roots(tree) if paths else ():
            before = base.projects.get(root) if isinstance(base, _DataformPart) else None
            files = [path for path in _files(tree, root) if path in owned]
            settings = self._settings(tree, root, part) or (
                before.sources.settings if before else WorkflowSettings()
            )
            if base and not before:  # the settings of a new project change nothing that was there
                part.pieces.update({root + name: [] for name in FILES})
            dialect = self._options.dialect or settings.dialect
            self._dialects.note_project(root, ChosenDialect(dialect, "profile"))
            sources = ProjectFiles(tree, root, tuple(files), settings, dialect, self._options.variables)
            project = part.projects[root] = (
                before if before and _is_same(before, sources) else DataformProject(sources, before)
            )
            items = project.items + list(_unfollowed(project, before, part))
            part.items += [*items, *refusals(items, "Dataform")]
            sessions = [one.session for one in project.tried.values()]
            read = [path for path in files if path.endswith((*COMPILED, *FILES))]
            part.files.update(read, *(one.required for one in sessions))
            if project.untried:
                pieces = list(unreached(sessions, min(project.untried)))
                for path in read:
                    part.pieces[path] += pieces
        return part

    def _settings(self, tree: Tree, root: str, part: _DataformPart) -> WorkflowSettings | None:
        for path in (root + name for name in FILES if root + name in tree.files):
            try:
                settings = read_settings(tree, path)
            except UnreadableError as error:
                part.problems.append(error.unreadable)
                if error.is_malformed:
                    part.items.append(refused(path, "settings", error.unreadable, "bigquery"))
                return None
            part.pieces[path] += settings.skipped
            return settings
        return None


def _files(tree: Tree, root: str) -> list[str]:
    """The project's settings and code. A `.sql` file counts only in a project that lists its actions."""
    folders = (f"{root}definitions/", f"{root}includes/")
    inside = sorted(path for path in tree.files if path.startswith(folders))
    suffixes = (*_CODE, ".sql") if any(path.endswith("/actions.yaml") for path in inside) else _CODE
    return [root + name for name in FILES if root + name in tree.files] + [
        path for path in inside if path.endswith(suffixes)
    ]


def _is_same(base: DataformProject, head: ProjectFiles) -> bool:
    used = {
        f"{head.root}package.json",
        *head.paths,
        *(path for one in base.tried.values() for path in one.session.required),
    }
    files = base.sources.tree.files
    return base.sources.paths == head.paths and all(
        files.get(path) == head.tree.files.get(path) for path in used
    )


def _unfollowed(
    project: DataformProject, base: DataformProject | None, part: _DataformPart
) -> Iterator[Item]:
    """For each file that cannot be followed to its end: the file, and the actions that it had at the base."""
    failures = {
        path: error
        for one in reversed(project.tried.values())
        for path, error in one.session.failures.items()
        if one is project.own or not error.is_thrown  # a value that the project refuses is not production's
    }
    # An error that follows code which could not be followed may come from our misreading.
    thrown = dict(takewhile(lambda pair: pair[1].is_thrown, project.own.session.failures.items()))
    ids = {item.definition.id for item in project.items}
    for path, error in failures.items():
        why, logic = explained(error, path), project.code.logic(path)
        is_broken = path in thrown
        rendering = (
            Rendering(broken=why, logic=logic) if is_broken else Rendering(unreadable=why, logic=logic)
        )
        text, dialect = project.code.text(path), project.sources.dialect
        earlier = [item.definition for item in (base.items if base else ())]
        lost = [one for one in earlier if one.file == path and one.id not in ids and one.target]
        for one in lost:
            yield Item(replace(one, fingerprint=logic), prerendered(rendering), text)
        # An include matters through the actions that use it, unless it stops the whole compilation.
        is_definition = path.startswith(f"{project.sources.root}definitions/")
        if (is_definition or is_broken) and not any(one.kind != "source" for one in lost):
            name = splitext(basename(path))[0]
            whole = Definition(
                id=f"{path}::unread", kind="test", name=name, file=path, fingerprint=logic, dialect=dialect
            )
            yield Item(whole, prerendered(rendering), text)
        if is_definition and not is_broken:
            part.pieces[path].append(
                Skipped(what="JavaScript that cannot be followed", digest=logic, line=why.line)
            )
