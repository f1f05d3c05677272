"""Builds the lineage graph from production jobs, platform metadata and code."""

from callisto_dagster.model.config.root import Config
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.shard import Shard
from callisto_dagster.model.tables import avro, catalog, code, events, runtime, snowflake
from callisto_dagster.model.tables.control import INGESTED_NAMESPACES, REGISTRY_FILE
from callisto_dagster.services.derive.step import Step
from callisto_dagster.services.workspace import Workspace


def _run(workspace: Workspace, cursor: str | None) -> Outcome:
    from callisto_dagster.services.derive.catalog_refresh import refresh_catalog

    return refresh_catalog(workspace, anew=cursor is None)


def _run_shard(workspace: Workspace, shard: Shard) -> Outcome:
    from callisto_dagster.services.derive.catalog_refresh import bind_catalog_shard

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
        *(catalog.LINEAGE_INDEX, catalog.LINEAGE_CACHE),
    ),
    run=_run,
    settings=_settings,
    run_shard=_run_shard,
)
