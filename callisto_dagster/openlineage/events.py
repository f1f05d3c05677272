"""The parts of a stored event that runs are built from. Each stays undecoded until something needs it."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from callisto_dagster.openlineage.decoding import Facets, decode, split

_NONE, _EMPTY = Raw(b"null"), Raw(b"{}")


class DatasetPart(Struct, rename="camel", gc=False):
    namespace: str
    name: str
    facets: Raw = _EMPTY
    input_facets: Raw = _EMPTY
    output_facets: Raw = _EMPTY


class RunPart(Struct, gc=False):
    facets: Facets = {}


class Event(Struct, gc=False):
    producer: str | None = None
    run: RunPart = msgspec.field(default_factory=RunPart)
    job: Raw = _NONE
    dataset: Raw = _NONE
    inputs: Raw = _NONE
    outputs: Raw = _NONE


_decode_event = msgspec.json.Decoder(Event).decode
_decode_datasets = msgspec.json.Decoder(list[DatasetPart] | None).decode


def decode_event(text: str | bytes) -> Event:
    """A malformed part counts as absent."""
    try:
        return _decode_event(text)
    except msgspec.ValidationError:
        parts: dict[str, Any] = split(text)
        parts["producer"] = decode(text, str, "producer")
        parts["run"] = RunPart(facets_of(parts.get("run", _NONE)))
        return _decode_event(msgspec.json.encode(parts))


def facets_of(holder: Raw) -> Facets:
    """The facets of a job or a run."""
    return decode(holder, Facets, "facets") or {}


def datasets_of(side: Raw) -> list[DatasetPart]:
    """The datasets in an event's `inputs`, `outputs` or `dataset`, less any that lacks its names."""
    try:
        return _decode_datasets(side) or []
    except msgspec.ValidationError:
        found = (decode(one, DatasetPart) for one in decode(side, list[Raw]) or [side])
        return [dataset for dataset in found if dataset]
