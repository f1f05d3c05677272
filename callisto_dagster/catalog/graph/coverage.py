"""How much is known of each namespace, and where that knowledge stops."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import polars as pl
from msgspec.structs import replace

from callisto_dagster.catalog.graph.edge_frames import alive, design_gaps
from callisto_dagster.identity.naming import IN_CODE, platform_of
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.config.sources import dataset_at
from callisto_dagster.model.tables.catalog import NAMESPACE_COVERAGE, CoverageRow

_NAME = ("namespace", "name")
_EDGES = {
    "parsed_edges": "parsed",
    "declared_edges": "declared",
    "inferred_edges": "inferred",
    "table_only_edges": None,
}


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


def coverage_of(
    datasets: pl.DataFrame, jobs: pl.DataFrame, edges: pl.DataFrame, mapped: Mapping[str, str]
) -> list[CoverageRow]:
    """The frames have the columns of `datasets`, `jobs` and `table_lineage`."""
    # A table also counts in the namespaces of its aliases, such as the bucket that holds its files.
    aliased = (
        datasets.explode("aliases")
        .drop_nulls("aliases")
        .with_columns(home=pl.col("aliases").struct["namespace"])
    )
    aliased = aliased.filter(pl.col("home") != pl.col("namespace")).unique((*_NAME, "home"))
    housed = pl.concat(
        [datasets.with_columns(home="namespace").drop("aliases"), aliased.drop("aliases")]
    ).lazy()
    homes = housed.select(*_NAME, "home")
    held = (
        housed.filter(alive(None))
        .group_by("home")
        .agg(
            datasets=pl.len(),
            datasets_with_columns=pl.sum("schema_closed"),
            seen_at=pl.max_horizontal("first_seen", "last_written_at", "last_read_at").max(),
        )
    )
    counts = (held, _users(jobs.lazy(), homes), _evidence(edges.lazy(), homes))
    held_in, used_in, linked_in = (
        rows.rows_by_key("home", named=True, unique=True) for rows in pl.collect_all(counts)
    )
    coded = edges if (edges["seen_in"] != "runtime").any() else edges.clear()
    code_only, runtime_only = (Counter(gaps["to_namespace"]) for gaps in design_gaps(coded))
    rows = []
    for namespace in sorted({*mapped, *held_in}):
        found = held_in.get(namespace, {}) | used_in.get(namespace, {}) | linked_in.get(namespace, {})
        ran_at, seen_at = found.pop("ran_at", None), found.pop("seen_at", None)
        found |= {"code_only_edges": code_only[namespace], "runtime_only_edges": runtime_only[namespace]}
        rows.append(replace(empty_coverage(namespace, mapped), last_event_at=ran_at or seen_at, **found))
    return rows


def empty_coverage(namespace: str, mapped: Mapping[str, str]) -> CoverageRow:
    mapped_by = "[[repositories]]" if namespace.startswith(IN_CODE) else mapped.get(namespace)
    counts: dict[str, Any] = {field.name: 0 for field in NAMESPACE_COVERAGE.columns if field.type is int}
    return CoverageRow(
        namespace=namespace,
        status="mapped" if mapped_by else "not_yet_mapped",
        mapped_by=mapped_by,
        last_event_at=None,
        config=None if mapped_by else _config_lines(namespace),
        **counts,
    )


def _users(jobs: pl.LazyFrame, homes: pl.LazyFrame) -> pl.LazyFrame:
    """A job counts where its datasets are, or in its own namespace if it has none."""
    jobs = jobs.filter(alive(None)).with_row_index()
    sides = (jobs.select("index", side).explode(side).unnest(side) for side in ("inputs", "outputs"))
    touched = pl.concat(sides).join(homes, on=_NAME).select("index", "home").unique()
    groups = jobs.join(touched, on="index", how="left").group_by(home=pl.coalesce("home", "namespace"))
    return groups.agg(
        jobs=pl.len(),
        stale_jobs=pl.sum("stale"),
        unparsed_jobs=(pl.col("problem") != "").sum(),
        ran_at=pl.max("last_seen"),
    )


def _evidence(edges: pl.LazyFrame, homes: pl.LazyFrame) -> pl.LazyFrame:
    edges = edges.filter(alive(None)).with_row_index()
    ends = (
        edges.select("index", "column_evidence", namespace=f"{end}_namespace", name=f"{end}_name")
        for end in ("from", "to")
    )
    housed = pl.concat(ends).join(homes, on=_NAME).unique(("index", "home"))
    return housed.group_by("home").agg(
        pl.col("column_evidence").eq_missing(evidence).sum().alias(name) for name, evidence in _EDGES.items()
    )
