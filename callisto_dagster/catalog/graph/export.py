"""Our lineage as OpenLineage job events, one for each job."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from callisto_dagster.catalog.build.job_spec import EVERY_COLUMN
from callisto_dagster.model.graph import Edge
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.tables.catalog import ColumnRow, JobRow

PRODUCER = "urn:callisto"

_SPEC = "https://openlineage.io/spec"
_SCHEMAS = {
    "schema": f"{_SPEC}/facets/1-2-0/SchemaDatasetFacet.json#/$defs/SchemaDatasetFacet",
    "columnLineage": f"{_SPEC}/facets/1-2-0/ColumnLineageDatasetFacet.json#/$defs/ColumnLineageDatasetFacet",
}

Json = dict[str, Any]


def job_event(
    job: JobRow, edges: Sequence[Edge], columns: Callable[[Dataset], list[ColumnRow]], at: datetime
) -> Json:
    """`edges` are the job's column edges, and `columns` gives a dataset's schema where all of it is known."""

    def dataset(one: Dataset, into: Sequence[Edge]) -> Json:
        fields = [
            {"name": row.column} | ({"type": row.type} if row.type else {})
            for row in columns(one)
            if not row.nested
        ]
        facets = {"schema": {"fields": fields} if fields else None, "columnLineage": _lineage(into)}
        signed = {
            name: {"_producer": PRODUCER, "_schemaURL": _SCHEMAS[name], **facet}
            for name, facet in facets.items()
            if facet
        }
        return {"namespace": one.namespace, "name": one.name, "facets": signed}

    return {
        "eventTime": (job.last_seen or at).isoformat(),
        "producer": PRODUCER,
        "schemaURL": f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/JobEvent",
        "job": {"namespace": job.namespace, "name": job.name},
        "inputs": [dataset(one, ()) for one in job.inputs],
        "outputs": [dataset(one, [edge for edge in edges if edge.to.dataset == one]) for one in job.outputs],
    }


def _lineage(edges: Sequence[Edge]) -> Json | None:
    ways: dict[str | None, dict[tuple[str, str, str], list[Json]]] = defaultdict(lambda: defaultdict(list))
    for edge in edges:
        source = edge.from_
        if source.column and source.column != EVERY_COLUMN:
            way = {
                "type": edge.type,
                "description": f"{edge.evidence}: {edge.reason}",
                "masking": edge.masked,
            }
            way |= {"subtype": edge.subtype} if edge.subtype else {}
            ways[edge.to.column][source.namespace, source.name, source.column].append(way)
    inputs = {
        column: [
            {"namespace": namespace, "name": name, "field": field, "transformations": sorted(found, key=str)}
            for (namespace, name, field), found in sorted(sources.items())
        ]
        for column, sources in ways.items()
    }
    if not inputs:
        return None
    every_row = inputs.pop(None, [])
    return {
        "fields": {column: {"inputFields": found} for column, found in inputs.items()},
        "dataset": every_row,
    }
