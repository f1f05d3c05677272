"""The parts of a stored event that runs are built from. Facets stay undecoded until something needs them."""

from typing import Any

import msgspec
from msgspec import Struct

from callisto_dagster.openlineage.decoding import Facets


class DatasetPart(Struct, rename="camel", gc=False):
    namespace: str
    name: str
    facets: Facets = {}
    input_facets: Facets = {}
    output_facets: Facets = {}


class FacetHolder(Struct, gc=False):
    facets: Facets = {}


class Event(Struct, gc=False):
    producer: str | None = None
    run: FacetHolder = msgspec.field(default_factory=FacetHolder)
    job: FacetHolder = msgspec.field(default_factory=FacetHolder)
    dataset: DatasetPart | None = None
    inputs: list[DatasetPart] = []
    outputs: list[DatasetPart] = []


_decode = msgspec.json.Decoder(Event).decode


def decode_event(text: str) -> Event:
    try:
        return _decode(text)
    except msgspec.ValidationError:
        return _decode(msgspec.json.encode(_well_formed(msgspec.json.decode(text))))


def _well_formed(event: dict[str, Any]) -> dict[str, Any]:
    """The event without its malformed parts, such as a null list or an input with no name."""
    producer = event.get("producer")
    return {
        "producer": producer if isinstance(producer, str) else None,
        "run": _facets_of(event.get("run")),
        "job": _facets_of(event.get("job")),
        "dataset": next(iter(_datasets(event.get("dataset"))), None),
        "inputs": _datasets(event.get("inputs")),
        "outputs": _datasets(event.get("outputs")),
    }


def _facets_of(part: Any) -> dict[str, Any]:
    keys = ("facets", "inputFacets", "outputFacets") if isinstance(part, dict) else ()
    return {key: part[key] for key in keys if isinstance(part.get(key), dict)}


def _datasets(parts: Any) -> list[dict[str, Any]]:
    return [
        {"namespace": part["namespace"], "name": part["name"], **_facets_of(part)}
        for part in (parts if isinstance(parts, list) else [parts])
        if isinstance(part, dict)
        and isinstance(part.get("namespace"), str)
        and isinstance(part.get("name"), str)
    ]
