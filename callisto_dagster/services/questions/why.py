"""Root cause: what upstream of a dataset or a column may have made it late or wrong."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta

import polars as pl
from msgspec.structs import replace

from callisto_dagster.catalog.questions.data_suspects import Relevant, failed_assertions, schema_changes
from callisto_dagster.catalog.questions.ranking import ranked
from callisto_dagster.catalog.questions.run_suspects import Writer, run_suspects
from callisto_dagster.catalog.questions.timeline import Timeline, landed_at, summary_of
from callisto_dagster.model.answers import RootCause, Suspect
from callisto_dagster.model.graph import Graph
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.tables.catalog import QUALITY_ASSERTIONS, SCHEMA_VERSIONS
from callisto_dagster.model.tables.events import FACET_SETS
from callisto_dagster.model.tables.runtime import FOLDED_RUNS, JOB_VERSIONS, JobVersionRow
from callisto_dagster.model.units import moment
from callisto_dagster.openlineage.facts import partitions_in
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.services.questions.runs import errors_of, writer_timelines
from callisto_dagster.services.questions.trace import trace

# How far back a change is a suspect; further for a job that runs rarely.
LOOKS_BACK = timedelta(days=7)

Writers = Mapping[Dataset, Sequence[Timeline]]


def why(catalog: Catalog, name: str, column: str | None = None) -> RootCause:
    """As of the catalog's time, which by default is that of the store's newest event."""
    upstream = trace(catalog, name, column=column, upstream=True)
    (subject,), at = upstream.roots, catalog.as_of or catalog.newest_event
    relevant = _relevant_columns(upstream)
    writers = writer_timelines(catalog, relevant, at)
    fed = {edge.to.dataset for edge in upstream.edges if edge.from_.dataset != edge.to.dataset}
    suspects: list[Suspect] = []
    if at:
        cadences = [one.cadence for found in writers.values() for one in found if one.cadence]
        window = max(LOOKS_BACK, 2 * max(cadences, default=timedelta(0)))
        suspects += _from_runs(catalog, writers, fed, at - window, at)
        suspects += _from_data(catalog, relevant, writers, at - window, at)
        suspects += _stalled_loads(catalog, upstream, writers, at)
        suspects = _with_errors(catalog, ranked(suspects, upstream, at, window), writers)
    unseen = sorted(dataset for dataset in relevant if not writers[dataset] and dataset not in fed)
    return RootCause(subject=subject, at=at, suspects=suspects, datasets_checked=len(relevant), unseen=unseen)


def _relevant_columns(upstream: Graph) -> dict[Dataset, Relevant]:
    columns: dict[Dataset, set[str | None]] = defaultdict(set)
    for node in (*upstream.roots, *(edge.from_ for edge in upstream.edges)):
        columns[node.dataset].add(node.column)
    return {
        dataset: None if None in names else set(filter(None, names)) for dataset, names in columns.items()
    }


def _from_runs(
    catalog: Catalog, writers: Writers, fed: set[Dataset], since: datetime, at: datetime
) -> Iterator[Suspect]:
    ours = pl.col("job_name").is_in([one.job.name for found in writers.values() for one in found])
    versions: dict[Job, dict[str, JobVersionRow]] = defaultdict(dict)
    for row in catalog.snapshot.rows(JOB_VERSIONS, ours):
        versions[Job(row.job_namespace, row.job_name)][row.version_id] = row
    partitions = _partitions(catalog, ours)
    for dataset, found in writers.items():
        for timeline in found:
            writer = Writer(dataset, timeline, dataset not in fed, versions[timeline.job], partitions)
            yield from run_suspects(writer, since, at)


def _partitions(catalog: Catalog, ours: pl.Expr) -> dict[str, frozenset[str]]:
    """The partitions that each execution wrote to its first output."""
    facets_id = pl.col("outputs").list.first().struct.field("io_facets_id")
    runs = catalog.snapshot.scan(FOLDED_RUNS).filter(ours).select("execution_id", facets_id=facets_id)
    subsets = catalog.snapshot.scan(FACET_SETS).filter(
        pl.col("facets_json").str.contains('"outputCondition"')
    )
    pairs = runs.join(subsets, on="facets_id").select("execution_id", "facets_json").collect().iter_rows()
    return {run: written for run, text in pairs if (written := partitions_in(text)) is not None}


def _from_data(
    catalog: Catalog, relevant: Mapping[Dataset, Relevant], writers: Writers, since: datetime, at: datetime
) -> Iterator[Suspect]:
    ours = pl.col("name").is_in([dataset.name for dataset in relevant])
    assertions, schemas = defaultdict(list), defaultdict(list)
    for result in catalog.snapshot.rows(QUALITY_ASSERTIONS, ours):
        assertions[Dataset(result.namespace, result.name)].append(result)
    for schema in catalog.snapshot.rows(SCHEMA_VERSIONS, ours):
        schemas[Dataset(schema.namespace, schema.name)].append(schema)
    for dataset, columns in relevant.items():
        yield from failed_assertions(dataset, assertions[dataset], columns, at)
        for change in schema_changes(dataset, schemas[dataset], columns, since, at):
            runs = (run for timeline in writers[dataset] for run in timeline.runs)
            made_by = next((run for run in runs if run.started_at <= change.at <= landed_at(run)), None)
            yield replace(change, run=summary_of(made_by) if made_by else None)


def _stalled_loads(catalog: Catalog, upstream: Graph, writers: Writers, at: datetime) -> Iterator[Suspect]:
    """A pipe reports no runs, but it has stalled if its files have gone on arriving without it."""
    for source, target in dict.fromkeys((edge.from_.dataset, edge.to.dataset) for edge in upstream.edges):
        row = catalog.dataset(target)
        if writers[target] or not row or not row.last_written_at or row.kind != "table":
            continue
        runs = [run for timeline in writers[source] for run in timeline.successes]
        missed = [run for run in runs if row.last_written_at < run.started_at < at - timedelta(hours=3)]
        if len(missed) >= 2:
            words = f"`{source.name}` has grown, but nothing was loaded since {moment(row.last_written_at)}"
            yield Suspect(
                kind="stale_source", dataset=target, summary=words, at=row.last_written_at, score=85
            )


def _with_errors(catalog: Catalog, suspects: list[Suspect], writers: Writers) -> list[Suspect]:
    runs = [run for found in writers.values() for timeline in found for run in timeline.runs]
    errors = errors_of(catalog, runs)
    by_run = {summary_of(run): errors[run.execution_id] for run in runs if run.execution_id in errors}
    return [replace(one, error=by_run.get(one.run)) if one.run else one for one in suspects]
