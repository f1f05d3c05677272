"""Answers where the graph's knowledge stops."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
from msgspec.structs import replace

from callisto_dagster.catalog.graph.coverage import bucket_of, configured_namespaces, empty_coverage
from callisto_dagster.catalog.graph.edge_frames import as_edges, design_gaps
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.coverage import Coverage, QuietJob, SourceGap, UnreadSql
from callisto_dagster.model.tables.avro import AVRO_FILES
from callisto_dagster.model.tables.catalog import CoverageRow
from callisto_dagster.model.tables.control import STEP_STATE
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.snowflake import ACCOUNTS, HISTORIES, OBJECTS
from callisto_dagster.services.catalog import Catalog
from callisto_dagster.services.workspace import Workspace


def coverage(catalog: Catalog, workspace: Workspace) -> Coverage:
    code_only, runtime_only = design_gaps(catalog.table_lineage)
    accounts = sorted(catalog.snapshot.rows(ACCOUNTS), key=lambda row: row.namespace)
    return Coverage(
        namespaces=namespaces(catalog, workspace.config),
        unparsed=[
            UnreadSql(job.job, job.code_path, job.problem)
            for job in catalog.jobs(pl.col("problem").is_not_null())
            if job.problem
        ],
        stale=[QuietJob(job.job, job.last_seen, job.cadence_s) for job in catalog.jobs(pl.col("stale"))],
        code_only=as_edges(code_only),
        runtime_only=as_edges(runtime_only),
        gaps=[SourceGap(row.namespace, gap) for row in accounts for gap in row.gaps],
        never_read=list(never_read(catalog, workspace)),
    )


def namespaces(catalog: Catalog, config: Config) -> list[CoverageRow]:
    """An entry of the config counts at once, and not only after the next refresh."""
    entries = configured_namespaces(config).items()
    mapped = {catalog.identities.namespace(namespace): section for namespace, section in entries}
    rows = {namespace: empty_coverage(namespace, mapped) for namespace in mapped}
    for row in catalog.coverage:
        section = mapped.get(row.namespace)
        rows[row.namespace] = (
            replace(row, status="mapped", mapped_by=section, config=None) if section else row
        )
    return sorted(rows.values(), key=lambda row: (row.status == "mapped", row.namespace))


def never_read(catalog: Catalog, workspace: Workspace) -> Iterator[SourceGap]:
    """The configured accounts and buckets of which the store holds nothing, each with the cause."""
    config = workspace.config
    sources: list[tuple[str, set[str], Sequence[Table[Any]]]] = [
        ("snowflake", {account.namespace for account in config.snowflake}, (*OBJECTS, *HISTORIES)),
        ("avro", {bucket_of(one.namespace or one.path) for one in config.avro if one.path}, (AVRO_FILES,)),
    ]
    for step, configured, tables in sources:
        for namespace in sorted(configured):
            held = (catalog.snapshot.scan(table).filter(namespace=namespace).head(1) for table in tables)
            if all(rows.collect().is_empty() for rows in held):
                yield SourceGap(catalog.identities.namespace(namespace), _cause(workspace, step, namespace))


def _cause(workspace: Workspace, step: str, namespace: str) -> str:
    states = workspace.store.rows(STEP_STATE, pl.col("step") == step)
    problems = [problem for state in states for problem in state.problems]
    own = [problem for problem in problems if namespace.rpartition("/")[2] in problem]
    return next(iter(own or problems), "Run `callisto refresh` to read it, or `callisto doctor` to check it.")
