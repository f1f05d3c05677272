"""The assets of the refresh: one for each table that a step writes, the shards, and the final snapshot."""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from callisto_dagster.defs.figures import table_figures
from callisto_dagster.defs.metadata import (
    SNAPSHOT_KEY,
    as_text,
    bullets,
    cause_entries,
    key_of,
    outcome_metadata,
    table_spec_metadata,
)
from callisto_dagster.defs.resources import CallistoResource, plain_failures
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.shard import Shard
from callisto_dagster.model.tables.control import INGESTED_NAMESPACES, SNAPSHOT
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.runtime import JOB_VERSIONS
from callisto_dagster.model.traversal import reachable
from callisto_dagster.services.admin.health import TableFacts, table_facts
from callisto_dagster.services.derive.refresh import all_steps, snapshot_tables, take_snapshot
from callisto_dagster.services.derive.step import Step, run_shard, run_step
from callisto_dagster.services.workspace import Workspace

_STORE_KIND = "deltalake"
_SOURCE_KINDS = {
    "events": "openlineage",
    "snowflake": "snowflake",
    "avro": "s3",
    "registry": "yaml",
    "code": "github",
    "pull_requests": "github",
}

_REPEATED = "repeated rows"


def step_definitions(count: int) -> dg.Definitions:
    """`count` is the number of shards of each heavy step."""
    # `callisto ingest` writes this table, so in Dagster it is an external asset.
    external = dg.AssetSpec(
        key_of(INGESTED_NAMESPACES),
        description=INGESTED_NAMESPACES.meaning,
        group_name="sources",
        kinds={_STORE_KIND},
        metadata=table_spec_metadata(INGESTED_NAMESPACES),
    )
    assets = [_snapshot_asset()]
    for step in all_steps():
        numbers = range(count if step.run_shard and count > 1 else 0)
        shards = [_shard_asset(step, Shard(number, count)) for number in numbers]
        assets += [*shards, _step_assets(step, [shard.key for shard in shards])]
    return dg.Definitions(assets=[external, *assets])


def _step_assets(step: Step, shards: list[dg.AssetKey]) -> dg.AssetsDefinition:
    checks = [_unique_key_spec(table) for table in step.writes]
    if step.is_source:
        description = "Fails if a configured part of the source could not be read. Its earlier rows stay."
        checks.append(dg.AssetCheckSpec("source_read", asset=key_of(step.writes[0]), description=description))

    @dg.multi_asset(
        name=f"refresh_{step.name}",
        specs=[_spec(step, table).merge_attributes(deps=shards) for table in step.writes],
        check_specs=checks,
        op_tags=_priority(step),
    )
    def assets(
        context: dg.AssetExecutionContext, callisto: CallistoResource
    ) -> Iterator[dg.MaterializeResult[None]]:
        with plain_failures():
            workspace = callisto.workspace()
            outcome = run_step(workspace, step)
            keys = [key_of(table) for table in (*step.writes, JOB_VERSIONS)]
            latest = context.instance.get_latest_materialization_events(keys)
            facts = [_facts(workspace, table, latest.get(key_of(table))) for table in step.writes]
            versioned = latest.get(key_of(JOB_VERSIONS))
            shown = _metadata_of(versioned) if versioned and versioned.run_id == context.run.run_id else None
            figures = {table.name: table_figures(workspace.store, table, shown) for table in step.writes}
        for message in outcome.problems + outcome.notes:
            context.log.warning(message)
        for table, found in zip(step.writes, facts, strict=True):
            results = [_unique_key(table, found)]
            if step.is_source and table is step.writes[0]:
                results.append(_source_read(table, outcome))
            yield dg.MaterializeResult(
                asset_key=key_of(table),
                metadata=_table_metadata(found) | _of_step(step, table, outcome) | figures[table.name],
                data_version=dg.DataVersion(str(found.version)),
                check_results=results,
            )

    return assets


def _shard_asset(step: Step, shard: Shard) -> dg.AssetsDefinition:
    """Does part of a heavy step's work before the step, so that several workers can divide it."""

    @dg.asset(
        key=["shards", f"{step.name}_{shard.number + 1}"],
        deps=_inputs(step),
        description=f"Share {shard.number + 1} of {shard.of} of the heavy work in the {step.name} step.",
        group_name="shards",
        op_tags=_priority(step),
    )
    def asset(context: dg.AssetExecutionContext, callisto: CallistoResource) -> dg.MaterializeResult[None]:
        with plain_failures():
            outcome = run_shard(callisto.workspace(), step, shard)
        for message in outcome.problems + outcome.notes:
            context.log.warning(message)
        return dg.MaterializeResult(metadata=outcome_metadata(outcome))

    return asset


def _priority(step: Step) -> dict[str, str]:
    """A free worker takes the step that most others wait for, and of two such the heavy one."""

    def readers(name: str) -> list[str]:
        written = {table.name for one in all_steps() if one.name == name for table in one.writes}
        return [one.name for one in all_steps() if any(table.name in written for table in one.reads)]

    waiting = len(list(reachable([step.name], readers)))
    # Celery warns unless its own tag is set too, which stays at its default.
    return {"dagster/priority": str(2 * waiting + bool(step.run_shard)), "dagster-celery/priority": "5"}


def _inputs(step: Step) -> list[dg.AssetKey]:
    return [key_of(table) for table in step.reads if table not in step.writes]


def _spec(step: Step, table: Table[Any]) -> dg.AssetSpec:
    return dg.AssetSpec(
        key_of(table),
        deps=_inputs(step),
        description=table.meaning,
        group_name=f"{step.group}/{step.name}" if step.is_source else step.group,
        kinds={_STORE_KIND, _SOURCE_KINDS.get(step.name, "polars")},
        metadata=table_spec_metadata(table),
    )


def _snapshot_asset() -> dg.AssetsDefinition:
    read = {key for step in all_steps() for key in _inputs(step)}

    # Depending only on the tables that no step reads still puts it last, and draws far fewer edges.
    @dg.asset(
        key=SNAPSHOT_KEY,
        deps=[key_of(table) for table in snapshot_tables() if key_of(table) not in read],
        description=SNAPSHOT.meaning,
        group_name="snapshot",
        kinds={_STORE_KIND},
        metadata=table_spec_metadata(SNAPSHOT),
    )
    def snapshot(callisto: CallistoResource) -> dg.MaterializeResult[None]:
        with plain_failures():
            row = take_snapshot(callisto.workspace())
        return dg.MaterializeResult(
            metadata={
                "dagster/row_count": 1,
                "number": row.number,
                "format version": row.format_version,
                "binder version": row.binder_version,
                "Delta versions": {table.name: table.version for table in row.tables},
            },
            data_version=dg.DataVersion(str(row.number)),
        )

    return snapshot


def _table_metadata(facts: TableFacts) -> dict[str, Any]:
    stored = {} if facts.version is None else {"dagster/uri": facts.url, "Delta version": facts.version}
    return {"dagster/row_count": facts.rows, _REPEATED: facts.repeated, **stored}


def _of_step(step: Step, table: Table[Any], outcome: Outcome) -> dict[str, Any]:
    """A step's counts and notes are not about each of its tables, so they stand on the first alone."""
    if table is not step.writes[0]:
        return outcome_metadata(Outcome(skipped=outcome.skipped))
    return outcome_metadata(outcome)


def _unique_key_spec(table: Table[Any]) -> dg.AssetCheckSpec:
    description = f"No two rows have the same {', '.join(table.key)}."
    return dg.AssetCheckSpec("unique_key", asset=key_of(table), description=description)


def _metadata_of(event: dg.EventLogEntry | None) -> Mapping[str, Any]:
    return event.asset_materialization.metadata if event and event.asset_materialization else {}


def _facts(workspace: Workspace, table: Table[Any], materialised: dg.EventLogEntry | None) -> TableFacts:
    """If its keys were unique when it was last materialised, only those of the later files are checked."""
    last = _metadata_of(materialised)
    url, version, repeated = (
        last[name].value if name in last else None for name in ("dagster/uri", "Delta version", _REPEATED)
    )
    was_unique = url == f"{workspace.store.url}/tables/{table.name}" and repeated == 0
    return table_facts(workspace, table, version if was_unique and isinstance(version, int) else None)


def _unique_key(table: Table[Any], facts: TableFacts) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        asset_key=key_of(table),
        check_name="unique_key",
        passed=not facts.repeated,
        metadata={_REPEATED: facts.repeated},
    )


def _source_read(table: Table[Any], outcome: Outcome) -> dg.AssetCheckResult:
    problems = outcome.problems + outcome.untried
    return dg.AssetCheckResult(
        asset_key=key_of(table),
        check_name="source_read",
        passed=not problems,
        description=as_text(problems[0]) if problems else outcome.skipped and f"Skipped: {outcome.skipped}",
        metadata=cause_entries(problems) | {"problems": bullets(problems)} if problems else {},
    )
