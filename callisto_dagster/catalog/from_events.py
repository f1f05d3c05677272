"""What events say about datasets: columns, kind, owners, tags, and when they were used or dropped."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import Literal, NamedTuple

from msgspec import Raw

from callisto_dagster.catalog import facets as facet
from callisto_dagster.catalog.estate import Estate, earliest, latest
from callisto_dagster.catalog.naming import platform_of
from callisto_dagster.catalog.registry import consumer_kind
from callisto_dagster.catalog.schemas import Field, Schema, reported_column
from callisto_dagster.model.graph import DatasetKind
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.tables.catalog import TagRow

_KINDS: dict[str, DatasetKind] = {
    "TABLE": "table", "VIEW": "view", "FILE": "files", "TOPIC": "topic", "STREAM": "topic",
}  # fmt: skip


class Use(NamedTuple):
    """The production runs, job events or dataset events that name a dataset with one set of facets."""

    namespace: str
    name: str
    facets_id: str | None
    role: Literal["inputs", "outputs", "described", "designed"]
    first_seen: datetime
    last_seen: datetime
    last_success: datetime | None
    successes: int


def is_dropped(facets: dict[str, Raw]) -> bool:
    change = facet.LIFECYCLE.of(facets)
    return change is not None and change.lifecycle_state_change.upper() == "DROP"


def owners_in(facets: dict[str, Raw]) -> tuple[str, ...]:
    ownership = facet.OWNERSHIP.of(facets)
    return tuple(sorted({owner.name for owner in ownership.owners if owner.name})) if ownership else ()


def add_uses(estate: Estate, uses: Iterable[Use]) -> dict[Dataset, dict[str, Raw]]:
    """Returns each dataset's facets: of each name, the one that was reported last."""
    by_dataset: dict[Dataset, list[Use]] = defaultdict(list)
    for use in sorted(uses, key=lambda use: (use.last_seen, use.role, use.facets_id or "")):
        by_dataset[estate.identities.dataset(use.namespace, use.name)].append(use)
    merged = {}
    for dataset, own in sorted(by_dataset.items()):
        merged[dataset] = {name: raw for use in own for name, raw in estate.facets[use.facets_id].items()}
        for use in own:
            _add_times(estate, dataset, use)
        if not facet.SCHEMA.deleted(merged[dataset]):
            for schema in _schemas(estate, dataset, own):
                estate.schemas.offer(dataset, schema)
        _describe(estate, dataset, merged[dataset])
    return merged


def _add_times(estate: Estate, dataset: Dataset, use: Use) -> None:
    facts = estate.datasets[dataset]
    facts.first_seen = earliest(facts.first_seen, use.first_seen)
    facts.in_code |= use.role == "designed"
    facts.exists |= use.role != "designed"
    if use.role in ("outputs", "described") and is_dropped(estate.facets[use.facets_id]):
        facts.dropped_at = latest(facts.dropped_at, use.last_success)
        facts.drops += use.successes if use.role == "outputs" else 0
    elif use.role == "outputs":
        facts.last_written_at = latest(facts.last_written_at, use.last_success)
    elif use.role == "inputs":
        facts.last_read_at = latest(facts.last_read_at, use.last_success)
    elif use.role == "described" and facts.dropped_at and use.last_seen > facts.dropped_at:
        facts.dropped_at = None


def _schemas(estate: Estate, dataset: Dataset, uses: Iterable[Use]) -> Iterator[Schema]:
    for use in uses:
        facets = estate.facets[use.facets_id]
        if "schema" in facets and b'"name"' in bytes(facets["schema"]) and not facet.SCHEMA.deleted(facets):
            # dbt lists only the documented columns, or those of an earlier build.
            by_dbt = "dbt" in facet.SCHEMA.producer(facets) or any(name.startswith("dbt_") for name in facets)
            load = partial(_fields, dataset, facets)
            seen = (use.first_seen, use.last_seen)
            yield Schema(facet.SCHEMA.digest(facets), "facet", not by_dbt, load, *seen, use.role != "inputs")


def _fields(dataset: Dataset, facets: dict[str, Raw]) -> list[Field]:
    schema = facet.SCHEMA.of(facets)
    fields = {
        reported_column(dataset, name): (one.type or None, one.description or None, nested)
        for name, one, nested in (schema.flattened() if schema else ())
    }
    return [Field(name, *rest) for name, rest in fields.items()]


def _describe(estate: Estate, dataset: Dataset, facets: dict[str, Raw]) -> None:
    facts = estate.datasets[dataset]
    facts.owners = owners_in(facets)
    if documentation := facet.DOCUMENTATION.of(facets):
        facts.description = documentation.description or None
    if told := facet.DATASET_TYPE.of(facets):
        # In a warehouse, a model is a dbt model.
        in_warehouse = estate.dialect(dataset.namespace) and platform_of(dataset.namespace) != "databricks"
        consumer = None if in_warehouse else consumer_kind(told.dataset_type)
        facts.kind = _KINDS.get(told.dataset_type.upper()) or consumer
    tags = facet.TAGS.of(facets)
    for tag in tags.tags if tags else ():
        column = reported_column(dataset, tag.field) if tag.field else None
        value = (
            None if tag.value is None else tag.value if isinstance(tag.value, str) else str(tag.value).lower()
        )
        estate.tags.add(TagRow(dataset.namespace, dataset.name, column, tag.key, value, "facet"))
