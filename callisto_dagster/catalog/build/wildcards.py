"""BigQuery's wildcard tables. `events_*` reads every table of its dataset whose name starts so."""

from collections import defaultdict
from collections.abc import Iterator

from callisto_dagster.catalog.build.draft import CatalogDraft
from callisto_dagster.catalog.build.job_spec import EVERY_COLUMN, ColumnLink, JobSpec
from callisto_dagster.identity.naming import platform_of
from callisto_dagster.identity.search import starting_with
from callisto_dagster.model.names import Dataset, Job

_REASON = "its name fits the wildcard"


def is_wildcard(dataset: Dataset) -> bool:
    return dataset.name.endswith("*") and platform_of(dataset.namespace) == "bigquery"


def wildcard_specs(draft: CatalogDraft) -> Iterator[JobSpec]:
    """Each wildcard table as a view over its shards, which stay datasets of their own."""
    # As in the review of a change, what a job writes is not among the shards that it reads.
    results: dict[Dataset, set[Dataset]] = defaultdict(set)
    for _, lineage in draft.lineages:
        for dataset in lineage.reads:
            if is_wildcard(dataset):
                results[dataset].update(lineage.writes)
    if not results:
        return
    views = {dataset for dataset, facts in draft.datasets.items() if facts.kind == "view"}
    tables = sorted(draft.named_datasets() - views - results.keys())
    for wildcard, written in sorted(results.items()):
        fitting = starting_with(tables, wildcard.namespace, wildcard.name[:-1])
        if shards := tuple(one for one in fitting if one not in written):
            draft.datasets[wildcard].kind = "view"
            yield JobSpec(
                job=Job(wildcard.namespace, wildcard.name),
                kind="wildcard",
                reason=_REASON,
                inputs=shards,
                outputs=(wildcard,),
                stated=tuple(
                    ColumnLink(
                        one, EVERY_COLUMN, wildcard, EVERY_COLUMN, "declared", _REASON, subtype="IDENTITY"
                    )
                    for one in shards
                ),
            )
