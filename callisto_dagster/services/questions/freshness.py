"""When a dataset was last updated, and what decides when it lands."""

from collections import defaultdict

from callisto_dagster.catalog.questions.landing import Upstream, chain_to, oldest_input
from callisto_dagster.model.answers import Freshness
from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.services.questions.runs import writer_timelines
from callisto_dagster.services.questions.trace import find_node, trace_from


def freshness(catalog: Catalog, name: str) -> Freshness:
    dataset, now = find_node(catalog, name).dataset, catalog.now
    upstream = _upstream(catalog, dataset)
    chain = chain_to(upstream, dataset)
    # A view is as fresh as the last thing that landed under it.
    last = next((link for link in reversed(chain) if not upstream.is_view(link.dataset)), chain[-1])
    timeline = next((one for one in upstream.writers[last.dataset] if one.job == last.job), None)
    cadence = timeline.cadence if timeline else None
    began = last.started_at or last.landed_at
    inputs = [upstream.landing(path[-1].dataset, None) for path in upstream.taken_in(last, None)]
    return Freshness(
        dataset=dataset,
        now=now,
        updated_at=last.landed_at,
        cadence_s=cadence.total_seconds() if cadence else None,
        next_expected_at=last.landed_at + cadence if last.landed_at and cadence else None,
        late=bool(timeline and began and now and timeline.is_overdue(began, now)),
        chain=chain,
        oldest_input=oldest_input(upstream, dataset),
        newer_inputs=[one.dataset for one in inputs if began and one.landed_at and one.landed_at > began],
    )


def _upstream(catalog: Catalog, dataset: Dataset) -> Upstream:
    graph = trace_from(catalog, Node(dataset.namespace, dataset.name), upstream=True)
    inputs: dict[Dataset, list[Dataset]] = defaultdict(list)
    for edge in graph.edges:
        inputs[edge.to.dataset].append(edge.from_.dataset)
    datasets = {dataset, *(edge.from_.dataset for edge in graph.edges)}
    rows = {one: row for one in datasets if (row := catalog.dataset(one))}
    return Upstream(rows, inputs, writer_timelines(catalog, datasets))
