"""Builds the lineage graph from production jobs, platform metadata and code."""

from callisto_dagster.model.config.root import Config
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.shard import Shard
from callisto_dagster.model.tables import avro, catalog, code, events, runtime, snowflake, summaries
from callisto_dagster.model.tables.control import INGESTED_NAMESPACES, REGISTRY_FILE
from callisto_dagster.services.derive.step import Step, since_last_run
from callisto_dagster.services.workspace import Workspace

_CACHES = (catalog.LINEAGE_INDEX, catalog.LINEAGE_CACHE)
# With fewer new variants than this, a shard would take longer to read the graph than to bind its SQL.
_FEWEST_FOR_SHARDS = 500


def _run(workspace: Workspace, cursor: str | None) -> Outcome:
    from callisto_dagster.services.derive.catalog.changes import has_only_runs
    from callisto_dagster.services.derive.catalog.refresh import refresh_catalog

    since = since_last_run(workspace, STEP)
    # Shards write to the caches. Any other table that has changed was written by a run that was killed.
    if since and not since.is_unchanged(table for table in STEP.writes if table not in _CACHES):
        since = None
    only_runs = since is not None and has_only_runs(since, STEP.reads + _CACHES)
    return refresh_catalog(workspace, cursor, since, only_runs=only_runs)


def _run_shard(workspace: Workspace, shard: Shard) -> Outcome:
    from callisto_dagster.services.derive.catalog.changes import has_only_runs
    from callisto_dagster.services.derive.catalog.refresh import bind_catalog_shard

    if (since := since_last_run(workspace, STEP)) and has_only_runs(since, STEP.reads):
        variants = since.changes(runtime.JOB_VARIANTS, [])
        if variants is not None and variants.added.collect().height < _FEWEST_FOR_SHARDS:
            return Outcome(skipped="too little is new to divide")
    return bind_catalog_shard(workspace, workspace.store.pinned(STEP.reads + STEP.writes), shard)


def _settings(config: Config) -> object:
    return config.catalog, config.namespaces, config.avro, [account.namespace for account in config.snowflake]


STEP = Step(
    "catalog",
    "catalog",
    reads=(
        *(catalog.NAMESPACE_IDENTITIES, catalog.DATASET_IDENTITIES, INGESTED_NAMESPACES, REGISTRY_FILE),
        *(runtime.JOB_VARIANTS, runtime.EXECUTIONS, runtime.FOLDED_RUNS),
        *(events.DATASET_EVENTS, events.FACET_SETS),
        *(snowflake.ACCOUNTS, *snowflake.OBJECTS, snowflake.SCHEMA_HISTORY),
        *(snowflake.QUERIES, snowflake.ACCESSES, snowflake.LOADS, snowflake.SESSIONS),
        *(avro.AVRO_DATASETS, avro.AVRO_SCHEMA_HISTORY),
        *(code.CODE_DEFINITIONS, code.CODE_EXPOSURES, code.CODE_BRANCHES),
        *(code.CODE_CONSUMERS, code.WORKBOOKS),
    ),
    writes=(
        *(catalog.JOBS, catalog.JOB_SCRIPTS, catalog.DATASETS, catalog.COLUMNS, catalog.SCHEMA_VERSIONS),
        *(catalog.TABLE_LINEAGE, catalog.COLUMN_LINEAGE, catalog.CONSUMERS, catalog.TAGS),
        *(catalog.QUALITY_ASSERTIONS, catalog.NAMESPACE_COVERAGE),
        *_CACHES,
        *(summaries.DATASET_USES, summaries.DATASET_CHECKS, summaries.UNCLAIMED_QUERIES, summaries.CADENCES),
        *(summaries.GRAPH_JOBS, summaries.GRAPH_DATASETS),
    ),
    run=_run,
    settings=_settings,
    run_shard=_run_shard,
)
