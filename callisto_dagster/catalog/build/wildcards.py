"""BigQuery's wildcard tables. `events_*` reads every table of its dataset whose name starts so."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

from callisto_dagster.catalog.build.draft import CatalogDraft
from callisto_dagster.catalog.build.job_spec import EVERY_COLUMN, ColumnLink, JobSpec
from callisto_dagster.identity.naming import platform_of
from callisto_dagster.model.names import Dataset, Job

_REASON = "its name fits the wildcard"


def wildcard_activities(estate: CatalogDraft) -> Iterator[JobSpec]:
    """Each wildcard table as a view over its shards, which stay datasets of their own."""
    # As in the review of a change, what a job writes is not among the shards that it reads.
    results: dict[Dataset, set[Dataset]] = defaultdict(set)
    for _, reading in estate.readings:
        for dataset in reading.reads:
            if dataset.name.endswith("*") and platform_of(dataset.namespace) == "bigquery":
                results[dataset].update(reading.writes)
    if not results:
        return
    named = {one for _, reading in estate.readings for one in (*reading.reads, *reading.writes)}
    views = {dataset for dataset, facts in estate.datasets.items() if facts.kind == "view"}
    tables = sorted((named | estate.datasets.keys()) - views - results.keys())
    for wildcard, written in sorted(results.items()):
        first, last = (Dataset(wildcard.namespace, wildcard.name[:-1] + end) for end in ("", chr(0x10FFFF)))
        fitting = tables[bisect_left(tables, first) : bisect_left(tables, last)]
        if shards := tuple(one for one in fitting if one not in written):
            estate.datasets[wildcard].kind = "view"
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
