"""Whether, and by which way, data gets from one dataset or column to another."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Struct

from callisto_dagster.model.graph import Edge
from callisto_dagster.model.names import Node
from callisto_dagster.model.units import plural
from callisto_dagster.render.blocks.document import Block, ShortNames, code, grid, lead
from callisto_dagster.render.blocks.lineage import unmapped_blocks
from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster.services.questions.question import Question, Text, about


class Route(Struct, kw_only=True):
    source: Node
    target: Node
    # The shortest path from the source to the target; empty if none is known.
    edges: list[Edge]
    not_yet_mapped: list[str]


class FindRoute(Question[Route], frozen=True):
    """Say whether data flows from one dataset or column to another, and by which way."""

    called = "route"
    source: Annotated[Text, about("Where it starts: a dataset, or a column as `dataset.column`.")]
    target: Annotated[Text, about("Where it ends: a dataset, or a column as `dataset.column`.")]

    def answer(self, context: QueryContext) -> Route:
        from callisto_dagster.services.questions.trace import trace

        catalog = context.catalog
        (start,), (end,) = (trace(catalog, name, depth=0).roots for name in (self.source, self.target))
        # Only a trace that begins at a column follows columns, so begin at the end that has one.
        upstream = start.column is None and end.column is not None
        edges = trace(catalog, self.target if upstream else self.source, upstream=upstream).edges
        goal, path = start if upstream else end, list[Edge]()
        depth = len(edges) + 1
        while step := next((e for e in edges if e.depth < depth and _arrives(e, goal, upstream)), None):
            path.append(step)
            goal, depth = step.to if upstream else step.from_, step.depth
        path = path if upstream else path[::-1]
        return Route(source=start, target=end, edges=path, not_yet_mapped=catalog.unmapped_namespaces)

    def blocks(self, answer: Route, context: QueryContext) -> Iterable[Block]:
        ends = (answer.source, answer.target)
        names = ShortNames(node.dataset for node in (*ends, *(edge.to for edge in answer.edges)))
        source, target = (code(names.of_node(end)) for end in ends)
        if not answer.edges:
            return [
                lead(f"No way is known from {source} to {target}."),
                *unmapped_blocks(answer.not_yet_mapped),
            ]
        rows = [
            [
                code(names.of_node(e.from_)),
                code(names.of_node(e.to)),
                code(e.job.name) if e.job else "",
                e.evidence,
            ]
            for e in answer.edges
        ]
        said = f"{source} feeds {target}, in {plural(len(rows), 'hop')}."
        return [lead(said), *grid(["From", "To", "Job", "Evidence"], rows)]


def _arrives(edge: Edge, goal: Node, upstream: bool) -> bool:
    """Whether the edge leads to `goal`. A dataset matches all its columns, and a column its fields."""
    far = edge.from_ if upstream else edge.to
    if far.dataset != goal.dataset or not (far.column and goal.column):
        return far.dataset == goal.dataset
    return f"{far.column}.".startswith(f"{goal.column}.") or goal.column.startswith(f"{far.column}.")
