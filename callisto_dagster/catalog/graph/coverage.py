"""How much is known of each namespace, and where that knowledge stops."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

import polars as pl

from callisto_dagster.catalog.build.draft import latest
from callisto_dagster.catalog.graph.edge_frames import ENDS, alive, design_gaps
from callisto_dagster.identity.naming import IN_CODE, platform_of
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.config.sources import dataset_at
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.tables.catalog import CoverageRow, DatasetRow, JobRow


def configured_namespaces(config: Config) -> dict[str, str]:
    """Each namespace that the config covers, as it is written there, with the section that does."""
    covered = {entry.namespace: "[[namespaces]]" for entry in config.namespaces}
    for source in config.avro:
        urls = [url for url in (source.namespace or source.path, *source.schemas.values()) if url]
        covered |= {bucket_of(url): "[[avro]]" for url in urls}
    return covered | {account.namespace: "[[snowflake]]" for account in config.snowflake}


def bucket_of(url_or_folder: str) -> str:
    return dataset_at(url_or_folder).namespace if "://" in url_or_folder else "file"


def _config_lines(namespace: str) -> str:
    """Lines that work as they stand. A source needs credentials too, so its entry is only a comment."""

    def setting(key: str, value: str) -> str:
        return f"{key} = {json.dumps(value, ensure_ascii=False)}"

    source = []
    if platform_of(namespace) == "snowflake":
        source = [
            "To read its tables and queries too, fill this in, set SNOWFLAKE_PRIVATE_KEY",
            "and run `callisto doctor`:",
            "[[snowflake]]",
            setting("account", namespace.partition("://")[2]),
            *(setting(key, "") for key in ("user", "role", "warehouse")),
        ]
    elif platform_of(namespace) == "s3":
        source = ["If it holds Avro, this reads the schemas too:", "[[avro]]", setting("path", namespace)]
    return "\n".join(["[[namespaces]]", setting("namespace", namespace), *(f"# {line}" for line in source)])


def coverage_rows(
    datasets: Iterable[DatasetRow], jobs: Iterable[JobRow], edges: pl.DataFrame, mapped: Mapping[str, str]
) -> Iterator[CoverageRow]:
    held: dict[str, list[DatasetRow]] = {namespace: [] for namespace in mapped}
    homes: dict[Dataset, set[str]] = defaultdict(set)
    for row in datasets:
        # A table also counts in the namespaces of its aliases, such as the bucket that holds its files.
        homes[row.dataset] = {row.namespace, *(alias.namespace for alias in row.aliases)}
        for namespace in () if row.ended_at else homes[row.dataset]:
            held.setdefault(namespace, []).append(row)
    users: dict[str, list[JobRow]] = defaultdict(list)
    for job in jobs:
        touched = set().union(*(homes[dataset] for dataset in (*job.inputs, *job.outputs)))
        for namespace in () if job.ended_at else touched or {job.namespace}:
            users[namespace].append(job)
    current = edges.filter(alive(None)).select(*ENDS[:4], "column_evidence")
    evidence = Counter(
        (namespace, best)
        for *ends, best in current.iter_rows()
        for namespace in homes[Dataset(*ends[:2])] | homes[Dataset(*ends[2:])]
    )
    code_only, runtime_only = (Counter(gaps["to_namespace"]) for gaps in design_gaps(edges))
    for namespace, own in sorted(held.items()):
        seen = [time for row in own for time in (row.first_seen, row.last_written_at, row.last_read_at)]
        mapped_by = "[[repositories]]" if namespace.startswith(IN_CODE) else mapped.get(namespace)
        yield CoverageRow(
            namespace=namespace,
            status="mapped" if mapped_by else "not_yet_mapped",
            mapped_by=mapped_by,
            datasets=len(own),
            datasets_with_columns=sum(row.schema_closed for row in own),
            jobs=len(users[namespace]),
            stale_jobs=sum(job.stale for job in users[namespace]),
            last_event_at=latest(*(job.last_seen for job in users[namespace])) or latest(*seen),
            parsed_edges=evidence[namespace, "parsed"],
            declared_edges=evidence[namespace, "declared"],
            inferred_edges=evidence[namespace, "inferred"],
            table_only_edges=evidence[namespace, None],
            unparsed_jobs=sum(bool(job.problem) for job in users[namespace]),
            code_only_edges=code_only[namespace],
            runtime_only_edges=runtime_only[namespace],
            config=None if mapped_by else _config_lines(namespace),
        )
