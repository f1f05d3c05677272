"""Decides which tree a result is worked out from, and so which reviews can share it."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dbt.changes.selection import NodeSelection
from callisto_dagster.readers.dbt.items import ItemMaker
from callisto_dagster.readers.dbt.kept.nodes import KeptNodes
from callisto_dagster.readers.dbt.kept.results import KeptResults
from callisto_dagster.readers.dbt.unlisted import UnlistedNodes
from callisto_dagster.readers.part import Item


class KeptSides:
    """An unlisted node is the same on both sides, so the base can tell of it, whatever the change.

    The head must tell if more than SQL models is edited: in YAML, lines and owners may have changed too.
    """

    def __init__(
        self, of_base: KeptResults, makers: Sequence[Sequence[ItemMaker]], head: Tree, changed: Sequence[str]
    ) -> None:
        """`makers` has those of the base, then those of the head."""
        self._makers = makers
        self._selections = [maker.selection for side in makers for maker in side]
        models = {node.file for one in self._selections for node in one.nodes if node.kind == "model"}
        is_any_whole = any(one.is_whole for one in self._selections)
        self._asks_base = not is_any_whole and all(one.endswith(".sql") and one in models for one in changed)
        projects = [one.graph.project for one in self._selections]
        self._results = of_base.depending_on(
            [(project.root.root, repr(project.target)) for project in projects],
            None if self._asks_base else [(path, head.files.get(path)) for path in changed],
        )

    def unlisted(self, makers_for: Callable[[list[NodeSelection]], list[ItemMaker]]) -> KeptNodes:
        options, (base_makers, head_makers) = self._results.options, self._makers
        head = UnlistedNodes(head_makers, options)
        if not self._asks_base:
            return KeptNodes(head, self._results, head)
        listed = {
            item.definition.id
            for maker in base_makers
            for node in maker.selection.nodes
            for item in (maker.item(node), *maker.checks(node))
        }
        with_none_listed = makers_for([NodeSelection(maker.selection.graph, ()) for maker in base_makers])
        return KeptNodes(UnlistedNodes(with_none_listed, options), self._results, head, listed)

    def listed(self, items: Iterable[Item], side: int) -> list[Item]:
        """Keeps the renderings that read `graph`, since for those a whole project is configured."""
        texts = {
            maker.item(node).definition.id: node.text
            for maker in self._makers[side]
            for node in maker.selection.nodes
            if maker.selection.graph.project.symbols.usage(node.text).reads_graph
        }
        return [
            self._with_selected.with_kept_rendering(item, (side, item.definition, texts[item.definition.id]))
            if item.definition.id in texts
            else item
            for item in items
        ]

    @cached_property
    def _with_selected(self) -> KeptResults:
        """Adds all that a template can learn of the selected nodes, which leaves out their SQL."""
        seen = [
            (place, node.as_model(), node.keys, node.patterns, node.relation, node.enabled_by, node.failure)
            for place, selection in enumerate(self._selections)
            for node in selection.nodes
        ]
        return self._results.depending_on(repr(seen))
