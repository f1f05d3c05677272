"""The nodes that a change edits: by their file or YAML entry, a folder's config, a macro or a variable."""

from collections import Counter
from collections.abc import Iterator

from callisto_dagster.readers.dbt.project.graph import RefGraph
from callisto_dagster.readers.dbt.project.node import folder_config
from callisto_dagster.readers.dbt.project.package import DEPENDENCY_FILES, InnerPath, Package
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.resources.listing import Described, Listing
from callisto_dagster.readers.dbt.resources.naming import NAMING_MACROS
from callisto_dagster.readers.dbt.settings.names import TABLE_SECTIONS
from callisto_dagster.readers.part import WORD

# The keys of dbt_project.yml whose edits are followed to the nodes that they reach.
_FOLLOWED = (*TABLE_SECTIONS, "vars", "version", "on-run-start", "on-run-end")


def edited_handles(base: RefGraph, head: RefGraph) -> set[str] | None:
    """None if the change may alter any node of the project."""
    changed = head.project.root.changed
    if _outline(base.project) != _outline(head.project) or _mends_a_file(base.project, changed):
        return None
    words = frozenset(_changed_words(base.project, head.project))
    if any(not graph.search.leading_to(words).isdisjoint(NAMING_MACROS) for graph in (base, head)):
        return None
    found = {node.handle for graph in (base, head) if words for node in graph.search.using(words)}
    for name, after in head.resources.listings.items():
        before = base.resources.listings[name]
        if not after.package.label:
            found.update(node.handle for one in (before, after) for node in one.in_files(changed))
            found.update(_of_entries(before, after, changed))
    return found | set(_of_folders(base, head))


def _outline(project: DbtProject) -> list[object]:
    """All about a project that decides which nodes it has and how any of them is read."""
    return [
        project.scope.package_versions,
        *(
            (
                package.name,
                package.label + package.root,
                {key: value for key, value in package.settings.items() if key not in _FOLLOWED},
                [package.yaml(file) for file in DEPENDENCY_FILES],
                package.tree.files.get(f"{package.root}.dbtignore"),
                package.reads_descriptions,
            )
            for package in project.packages.values()
        ),
    ]


def _mends_a_file(base: DbtProject, changed: list[str]) -> bool:
    """A file that cannot be read may hold anything, which hides what is missing elsewhere."""
    return any(
        one.file in changed for package in base.packages.values() for one in package.problems_in(changed)
    )


def _changed_words(base: DbtProject, head: DbtProject) -> Iterator[str]:
    """The names of the macros, variables, groups, `docs` blocks and fixtures that differ."""
    yield from head.symbols.changed_since(base.symbols)
    names = [*base.groups.keys() ^ head.groups.keys()]
    for name, after in head.packages.items():
        before = base.packages[name]
        if after.has_changed_docs:
            names += before.doc_blocks.keys() ^ after.doc_blocks.keys()
        names += _changed_fixtures(after)
    names += base.root.settings_read_by_macros ^ head.root.settings_read_by_macros
    yield from (word for name in names for word in WORD.findall(name))


def _changed_fixtures(package: Package) -> list[str]:
    folders = tuple(f"{folder}fixtures/" for folder in package.folders("test"))
    return [InnerPath(path).stem for path in package.changed if path.startswith(folders)]


def _of_entries(before: Listing, after: Listing, changed: list[str]) -> Iterator[str]:
    old, new = (
        Counter[tuple[str, Described]](
            (path, found)
            for path in changed
            if path in one.package.property_files
            for found in one.described(path)
        )
        for one in (before, after)
    )
    return (handle for _, found in (old - new) + (new - old) for handle in found.handles)


def _of_folders(base: RefGraph, head: RefGraph) -> Iterator[str]:
    old, new = (
        [
            repr(package.settings.get(key))
            for package in graph.project.packages.values()
            for key in TABLE_SECTIONS
        ]
        for graph in (base, head)
    )
    for node in head.resources.all(sources=False) if old != new else ():
        before, after = (
            folder_config(graph.project, graph.project.packages[node.package.name], node.kind, node.fqn)
            for graph in (base, head)
        )
        if repr(before) != repr(after):
            yield node.handle
