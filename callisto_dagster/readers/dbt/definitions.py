"""Turns the selected nodes of a dbt project, and all that only its YAML defines, into a `Part`."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

from msgspec.structs import replace

from callisto_dagster.model.code import (
    Definition,
    Exposure,
    Rendering,
    Unreadable,
)
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.readers.dbt.items import ItemMaker, people
from callisto_dagster.readers.dbt.project.locations import is_enabled
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.package import DEPENDENCY_FILES, PROJECT_FILE
from callisto_dagster.readers.dbt.project.sides import SideValues
from callisto_dagster.readers.dbt.semantic.items import SemanticItems, metrics_in
from callisto_dagster.readers.dbt.semantic.layer import SemanticLayer
from callisto_dagster.readers.dbt.semantic.records import YamlPlace
from callisto_dagster.readers.dbt.settings.file_settings import skipped_in_file
from callisto_dagster.readers.dbt.templates.usage import keys_in
from callisto_dagster.readers.dbt.validation.rules import Violation
from callisto_dagster.readers.part import Item, Part, prerendered, refused
from callisto_dagster.readers.yaml_file import entry, listed

_SETTINGS_FILES = (PROJECT_FILE, *DEPENDENCY_FILES, "vars.yml", ".dbtignore")
_DEFAULTS = ("view", "seed", "snapshot")


class PartBuilder:
    def __init__(self, maker: ItemMaker, sides: SideValues) -> None:
        self._maker, self._sides = maker, sides
        self._selection, self._graph = maker.selection, maker.selection.graph
        self._project = self._graph.project

    def part(self, violations: list[Violation], changed: Collection[str]) -> Part:
        """`changed` has the paths that differ between the two sides."""
        maker, project, selection = self._maker, self._project, self._selection
        part = Part(items=[*self._operations(), *self._materializations()], exposures=list(self._exposures()))
        semantic = SemanticLayer(self._graph)
        part.items += SemanticItems(semantic, self._entry_definition).items()
        part.skipped = lambda path: (
            *skipped_in_file(self._graph, maker.locations, path),
            *(piece for piece in semantic.skipped if piece.file == path),
        )
        by_node = {violation.node: violation for violation in reversed(violations)}
        for node in selection.nodes:
            item = maker.item(node)
            part.items.append(self._refused(item, by_node[node]) if node in by_node else item)
        part.items += (check for node in selection.nodes for check in maker.checks(node))
        for one in (one for one in violations if one.node is None):
            id = f"{maker.id_prefix}refusal.{project.name}.{repr_digest(one.name, one.why.reason)}"
            part.items.append(refused(id, one.name, one.why, project.dialect, one.why.line or 1))
        for package, unit_tests in zip(project.packages.values(), maker.unit_tests, strict=True):
            if not package.label:
                part.problems += package.problems_in(
                    package.property_files if selection.is_whole else changed
                )
                part.files |= {*package.macro_files, *package.property_files, *unit_tests.fixtures.values()}
                part.files |= {package.root + name for name in _SETTINGS_FILES}
        part.files |= selection.files
        return part

    def _refused(self, item: Item, violation: Violation) -> Item:
        """Marks the item as broken. Edges within a cycle are dropped, so that each of its models fails."""
        cycle = {self._graph.spelled(node.relation) for node in violation.cycle if node.relation}
        definition = replace(
            item.definition,
            fingerprint=repr_digest(item.definition.fingerprint, violation.why.reason),
            depends_on=tuple(name for name in item.definition.depends_on if name not in cycle),
        )
        return Item(definition, prerendered(Rendering(broken=violation.why)))

    def _entry_definition(self, kind: str, name: str, place: YamlPlace) -> Definition:
        """For something that only YAML defines."""
        node = DbtNode(
            kind, place.package, name, place.path, [place.package.name, name], line=place.entry.line
        )
        node.properties, node.config = place.entry, entry(place.entry.get("config"))
        return self._maker.definition(node, "consumer", "")

    def _operations(self) -> Iterator[Item]:
        root = self._project.root
        for name in ("on-run-start", "on-run-end"):
            if text := ";\n".join(map(str, listed(root.settings.get(name)))):
                node = DbtNode(
                    "operation", root, name, root.root + PROJECT_FILE, [root.name, name], text=text
                )
                definition = self._maker.definition(node, "script", self._maker.renderer.fingerprint(node))
                self._sides.note(definition.id, definition.fingerprint)
                yield Item(definition, partial(self._maker.renderer.render, node, definition))

    def _materializations(self) -> Iterator[Item]:
        """The custom materializations in use. They cannot be rendered, so an edit to one is unread."""
        root = self._project.root
        for path, macros in root.macros_by_file.items():
            for macro, text in sorted(macros.items()):
                if (name := macro.removeprefix("materialization__")) != macro and self._is_used(name):
                    node = DbtNode("materialization", root, name, path, [root.name, name])
                    fingerprint = repr_digest(text.split(), self._project.symbols.usage(text).digest)
                    reason = f"it is the materialization `{name}`, which only dbt can run"
                    why = Unreadable(path, reason, "Check the models that use it by hand.")
                    definition = self._maker.definition(node, "script", fingerprint)
                    yield Item(definition, prerendered(Rendering(unreadable=why)))

    def _is_used(self, materialization: str) -> bool:
        graph = self._graph
        searches: tuple[Callable[[], list[DbtNode]], ...] = (
            lambda: graph.search.holding([materialization]),
            lambda: graph.search.using(frozenset({materialization})),
            # A default needs no naming.
            lambda: graph.resources.all(sources=False) if materialization in _DEFAULTS else [],
        )
        candidates = (node for search in searches for node in sorted(search(), key=lambda node: node.rank))
        return any(
            one.materialization == materialization for node in candidates for one in graph.in_use([node])
        )

    def _exposures(self) -> Iterator[Exposure]:
        for package, path, found in self._project.properties("exposures"):
            if is_enabled(self._project, package, "exposures", path, found):
                yield Exposure(
                    id=f"exposure.{package.name}.{found['name']}",
                    name=str(found["name"]),
                    kind=str(found.get("type") or "dashboard"),
                    file=package.label + path,
                    depends_on=(
                        *self._maker.relations(keys_in(found.get("depends_on"))),
                        *metrics_in(found.get("depends_on")),
                    ),
                    owners=people(found.get("owner")),
                    url=str(found["url"]) if found.get("url") else None,
                )
