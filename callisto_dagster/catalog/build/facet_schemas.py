"""The schemas in producers' facets, and whether each lists all of a dataset's columns."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache, partial
from typing import Literal, NamedTuple

from msgspec import Raw

from callisto_dagster.catalog.build.job_spec import LONG_AGO
from callisto_dagster.catalog.build.schemas import Schema, SchemaField, reported_column
from callisto_dagster.identity.identities import Identities
from callisto_dagster.identity.naming import dialect_of, platform_of
from callisto_dagster.model.fingerprint import packed_digest
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.tables.runtime import JobVariantRow
from callisto_dagster.openlineage.decoding import FacetSets
from callisto_dagster.openlineage.facets import SCHEMA

# Spark reads these through its catalog. Any other database it may read with a query of its own.
_SPARK_TABLES = (None, "spark", "hive", "databricks", "bigquery")
_NAME = r'(?:"[^"]*"|[\w.])+'
_FILLS_EVERY_COLUMN = re.compile(
    rf"(?is)(?:\s|--[^\n]*|/\*.*?\*/)*+(?:create\s|insert\s+into\s+{_NAME}[\s(]+(?:select|with|values)\b)"
)

# A dataset with the id of its facets.
ReportedKey = tuple[Dataset, str | None]


class FacetUse(NamedTuple):
    """The production runs or static events that name a dataset, by its identity, with one set of facets."""

    namespace: str
    name: str
    facets_id: str | None
    role: Literal["inputs", "outputs", "described", "designed"]
    first_seen: datetime
    last_seen: datetime
    last_success: datetime | None
    successes: int
    integration: str | None = None


def whole_outputs(variants: Iterable[JobVariantRow], identities: Identities) -> set[ReportedKey]:
    """The outputs that Trino created, or inserted into with no list of columns."""
    return {
        (identities.dataset(output.namespace, output.name), output.facets_id)
        for variant in variants
        if variant.integration == "trino"
        and any(_FILLS_EVERY_COLUMN.match(s.text) for s in variant.statements)
        for output in variant.outputs
    }


def facet_schemas(
    dataset: Dataset, uses: Iterable[FacetUse], facet_sets: FacetSets, whole: Collection[ReportedKey]
) -> Iterator[Schema]:
    """`uses` come in the order in which they were last seen, and `whole` is what `whole_outputs` gives."""
    lists: list[tuple[FacetUse, Schema]] = []
    parts: list[Schema] = []
    # The schemas that runs reported for the dataset as an input.
    found: list[tuple[FacetUse, Schema]] = []
    for use in uses:
        facets = facet_sets[use.facets_id]
        if "schema" not in facets or b'"name"' not in bytes(facets["schema"]) or SCHEMA.deleted(facets):
            continue
        producer = f"{use.integration or ''} {SCHEMA.producer(facets)}".lower()
        # dbt lists only the documented columns, or those of an earlier build.
        by_dbt = "dbt" in producer or has_dbt_facet(facets)
        load, seen = partial(_fields, dataset, facets), (use.first_seen, use.last_seen)
        schema = Schema(SCHEMA.digest(facets), "facet", not by_dbt, load, *seen, use.role != "inputs")
        if _lists_what_it_used(dataset, use, producer) and (dataset, use.facets_id) not in whole:
            parts.append(schema)
        else:
            lists.append((use, schema))
        if use.role == "inputs" and not by_dbt:
            found.append((use, schema))
    _open_if_contradicted([schema for _, schema in lists], found)
    yield from (schema for _, schema in lists)
    if parts:
        yield _union_of(parts)


def has_dbt_facet(facets: dict[str, Raw]) -> bool:
    return any(name.startswith("dbt_") for name in facets)


def _lists_what_it_used(dataset: Dataset, use: FacetUse, producer: str) -> bool:
    """Trino lists the columns that a query read or wrote, and Flink those that the job declared."""
    if "trino" in producer or (platform_of(dataset.namespace) == "trino" and not use.integration):
        return use.role in ("inputs", "outputs")
    by_query = "spark" in producer and dialect_of(dataset.namespace) not in _SPARK_TABLES
    return use.role == "inputs" and (by_query or "flink" in producer)


def _open_if_contradicted(lists: Sequence[Schema], found: Sequence[tuple[FacetUse, Schema]]) -> None:
    """Marks the latest schema as open if a later run read a column that it lacks.

    For a reader's schema, "later" counts from its first run: readers that list only what they use alternate.
    """
    for schema in {one.by_writer: one for one in lists}.values():
        since = (schema.last_seen if schema.by_writer else schema.first_seen) or LONG_AGO
        later = {
            one.id: one
            for use, one in found
            if one.id != schema.id and (use.last_success or LONG_AGO) > since
        }
        if schema.closed and later:
            listed = _names(schema)
            schema.closed = all(_names(one) <= listed for one in later.values())


def _names(schema: Schema) -> set[str]:
    return {one.name.lower() for one in schema.load() if not one.nested}


def _union_of(parts: Sequence[Schema]) -> Schema:
    """An open schema with every column that any of these partial ones names."""
    by_age = sorted(parts, key=lambda one: (one.first_seen or LONG_AGO, one.id))
    distinct = {one.id: one for one in by_age}

    @cache
    def load() -> list[SchemaField]:
        fields: dict[str, SchemaField] = {}
        for field in (field for part in distinct.values() for field in part.load()):
            fields[field.name] = field if field.type else fields.get(field.name, field)
        return list(fields.values())

    seen = by_age[0].first_seen, parts[-1].last_seen
    return Schema(
        packed_digest(list(distinct)), "facet", False, load, *seen, by_writer=False, is_partial=True
    )


def _fields(dataset: Dataset, facets: dict[str, Raw]) -> list[SchemaField]:
    schema = SCHEMA.of(facets)
    fields: dict[str, SchemaField] = {}
    for written, one, nested in schema.flattened() if schema else ():
        name = reported_column(dataset, written)
        fields[name] = SchemaField(name, one.type or None, one.description or None, nested)
    return list(fields.values())
