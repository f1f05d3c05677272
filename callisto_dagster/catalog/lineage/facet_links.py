"""Column edges that a producer states in a facet."""

from collections.abc import Callable, Iterator, Mapping

from msgspec import Raw

from callisto_dagster.catalog.build.job_spec import ColumnLink
from callisto_dagster.catalog.build.schemas import Columns
from callisto_dagster.model.names import EdgeType
from callisto_dagster.openlineage.facets import COLUMN_LINEAGE, LINEAGE, InputField, Transformation

_REASON = "the producer's column lineage"


def facet_links(
    facets: Mapping[str, Raw], target: Columns, source_of: Callable[[str, str], Columns | None]
) -> Iterator[ColumnLink]:
    """`source_of` gives None for a name that is no dataset: producers mistake CTEs for tables."""
    lineage = COLUMN_LINEAGE.of(facets) or LINEAGE.of(facets)
    if lineage is None:
        return
    for used in lineage.dataset or lineage.inputs or ():
        yield from _links(used, source_of, target, None, False)
    for name, stated in (lineage.fields or {}).items():
        masked = (stated.transformation_type or "").upper() == "MASKED"
        # A name such as `_0` is no column; what feeds it still feeds the dataset.
        column = target.find(name) if target.closed else target.spell(name)
        for used in stated.input_fields or stated.inputs or ():
            yield from _links(used, source_of, target, column, masked)


def _links(
    used: InputField,
    source_of: Callable[[str, str], Columns | None],
    target: Columns,
    to_column: str | None,
    masked: bool,
) -> Iterator[ColumnLink]:
    if not (used.namespace and used.name and used.field and (source := source_of(used.namespace, used.name))):
        return
    for how in used.transformations or [Transformation()]:
        is_indirect = to_column is None or (how.type or "").upper() == "INDIRECT"
        kind: EdgeType = "INDIRECT" if is_indirect else "DIRECT"
        subtype = how.subtype.upper() if how.subtype else None
        column = source.spell(used.field)
        hidden = masked or bool(how.masking)
        yield ColumnLink(
            source.dataset, column, target.dataset, to_column, "declared", _REASON, kind, subtype, hidden
        )
