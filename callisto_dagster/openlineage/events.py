"""Cuts a stored event into its parts, and lists the datasets in them."""

import msgspec
from msgspec import Raw, Struct

from callisto_dagster.model.event_parts import ABSENT, DatasetPart, EventParts
from callisto_dagster.openlineage.decoding import Facets, decode, split


class _RunFacets(Struct, gc=False):
    facets: Facets = {}


class _JobFacets(Struct, gc=False):
    facets: Raw = ABSENT


class _Outline(Struct, gc=False):
    producer: str | None = None
    run: _RunFacets = msgspec.field(default_factory=_RunFacets)
    job: _JobFacets = msgspec.field(default_factory=_JobFacets)
    inputs: Raw = ABSENT
    outputs: list[DatasetPart] | None = None


_decode_event = msgspec.json.Decoder(_Outline).decode
_decode_datasets = msgspec.json.Decoder(list[DatasetPart] | None).decode


def decode_event(text: str | bytes) -> EventParts:
    """A malformed part counts as absent."""
    try:
        event = _decode_event(text)
    except msgspec.ValidationError:
        members = split(text)
        return EventParts(
            decode(text, str, "producer"),
            decode(text, Facets, "run", "facets") or {},
            split(members.get("job")).get("facets", ABSENT),
            members.get("inputs", ABSENT),
            datasets_of(members.get("outputs", ABSENT)),
        )
    return EventParts(event.producer, event.run.facets, event.job.facets, event.inputs, event.outputs or [])


def datasets_of(side: Raw) -> list[DatasetPart]:
    """The datasets in an event's `inputs`, `outputs` or `dataset`, less any that lacks its names."""
    try:
        return (_decode_datasets(side) or []) if side else []
    except msgspec.ValidationError:
        found = (decode(one, DatasetPart) for one in decode(side, list[Raw]) or [side])
        return [dataset for dataset in found if dataset]
