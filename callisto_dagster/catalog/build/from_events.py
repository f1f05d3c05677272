"""What events say about datasets: columns, kind, owners, tags, and when they were used or dropped."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from msgspec import Raw

from callisto_dagster.catalog.build.draft import CatalogDraft, earliest, latest
from callisto_dagster.catalog.build.facet_schemas import (
    FacetUse,
    ReportedKey,
    facet_schemas,
    has_dbt_facet,
    whole_outputs,
)
from callisto_dagster.catalog.build.registry import consumer_kind
from callisto_dagster.catalog.build.schemas import reported_column
from callisto_dagster.identity.naming import platform_of
from callisto_dagster.model.graph import DatasetKind
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.tables.catalog import TagRow
from callisto_dagster.model.tables.runtime import JobVariantRow
from callisto_dagster.openlineage import facets as facet

_KINDS: dict[str, DatasetKind] = {
    "TABLE": "table", "VIEW": "view", "FILE": "files", "TOPIC": "topic", "STREAM": "topic",
}  # fmt: skip
# The facets of which a dataset's latest is read.
_DESCRIBING = [
    one.name
    for one in (
        facet.SCHEMA,
        facet.OWNERS,
        facet.DESCRIPTION,
        facet.DATASET_TYPE,
        facet.TAGS,
        facet.EXPOSURES,
    )
]


def is_dropped(facets: dict[str, Raw]) -> bool:
    change = facet.LIFECYCLE.of(facets)
    return change is not None and change.lifecycle_state_change.upper() == "DROP"


def owners_in(facets: dict[str, Raw]) -> tuple[str, ...]:
    return tuple(sorted({owner.name for owner in facet.OWNERS.or_empty(facets) if owner.name}))


def add_uses(
    draft: CatalogDraft, uses: Iterable[FacetUse], variants: Iterable[JobVariantRow] = ()
) -> dict[Dataset, dict[str, Raw]]:
    """Adds the datasets that events name. Returns each one's facets, the latest of each name."""
    by_dataset: dict[Dataset, list[FacetUse]] = defaultdict(list)
    for use in sorted(
        uses, key=lambda use: (use.last_seen, use.role, use.facets_id or "", use.integration or "")
    ):
        by_dataset[Dataset(use.namespace, use.name)].append(use)
    merged, whole = {}, whole_outputs(variants, draft.identities)
    for dataset, own in sorted(by_dataset.items()):
        merged[dataset] = {name: raw for use in own for name, raw in draft.facets[use.facets_id].items()}
        for use in own:
            _add_times(draft, dataset, use)
        if not facet.SCHEMA.deleted(merged[dataset]):
            for schema in facet_schemas(dataset, own, draft.facets, whole):
                draft.schemas.offer(dataset, schema)
        _describe(draft, dataset, merged[dataset])
        if own[1:] and (contested := _contested_until(draft, dataset, own, whole)):
            draft.dependencies.contested_until[dataset] = contested
    return merged


def _contested_until(
    draft: CatalogDraft, dataset: Dataset, uses: Sequence[FacetUse], whole: Collection[ReportedKey]
) -> datetime | None:
    """The time of the latest use that disagrees with later ones. The order of those changes nothing."""
    said: dict[object, object] = {}
    has_reader = False
    has_several = len({facet.SCHEMA.digest(draft.facets[use.facets_id]) for use in uses} - {""}) > 1
    for use in reversed(uses):
        facets, is_reader = draft.facets[use.facets_id], use.role == "inputs"
        claims: dict[object, object] = {name: facets[name] for name in _DESCRIBING if name in facets}
        if "schema" in facets:
            # Only the schema of the latest reader is checked against the others.
            if is_reader and has_reader and has_several:
                return use.last_seen
            has_reader |= is_reader
            claims[is_reader] = (
                use.role,
                use.integration,
                has_dbt_facet(facets),
                (dataset, use.facets_id) in whole,
            )
        if any(said.setdefault(name, claim) != claim for name, claim in claims.items()):
            return use.last_seen
    return None


def _add_times(draft: CatalogDraft, dataset: Dataset, use: FacetUse) -> None:
    facts = draft.datasets[dataset]
    facts.first_seen = earliest(facts.first_seen, use.first_seen)
    facts.in_code |= use.role == "designed"
    facts.exists |= use.role != "designed"
    if use.role in ("outputs", "described") and is_dropped(draft.facets[use.facets_id]):
        draft.dependencies.volatile.add(dataset)
        facts.dropped_at = latest(facts.dropped_at, use.last_success)
        facts.drops += use.successes if use.role == "outputs" else 0
    elif use.role == "outputs":
        facts.last_written_at = latest(facts.last_written_at, use.last_success)
    elif use.role == "inputs":
        facts.last_read_at = latest(facts.last_read_at, use.last_success)
    elif use.role == "described" and facts.dropped_at and use.last_seen > facts.dropped_at:
        facts.dropped_at = None


def _describe(draft: CatalogDraft, dataset: Dataset, facets: dict[str, Raw]) -> None:
    facts = draft.datasets[dataset]
    facts.owners = owners_in(facets)
    facts.description = facet.DESCRIPTION.of(facets) or None
    if dataset_type := facet.DATASET_TYPE.of(facets):
        # In a warehouse, the type MODEL means a dbt model and not an ML model.
        in_warehouse = draft.dialect(dataset.namespace) and platform_of(dataset.namespace) != "databricks"
        consumer = None if in_warehouse else consumer_kind(dataset_type)
        facts.kind = _KINDS.get(dataset_type.upper()) or consumer
    for tag in facet.TAGS.or_empty(facets):
        column = reported_column(dataset, tag.field) if tag.field else None
        value = tag.value if isinstance(tag.value, str | None) else str(tag.value).lower()
        draft.tags.add(TagRow(dataset.namespace, dataset.name, column, tag.key, value, "facet"))
