"""The facets that the graph uses. Each is decoded when asked for; a malformed one counts as absent."""

from collections.abc import Iterator, Mapping
from typing import Generic, TypeVar

import msgspec
from msgspec import Raw, Struct
from xxhash import xxh3_128_hexdigest

Content = TypeVar("Content")

_FACET_SET = msgspec.json.Decoder(dict[str, Raw])


class _Record(Struct, frozen=True, rename="camel", gc=False):
    pass


class Identifier(_Record, frozen=True):
    namespace: str
    name: str
    type: str | None = None


class Symlinks(_Record, frozen=True):
    identifiers: list[Identifier]


class Lifecycle(_Record, frozen=True):
    lifecycle_state_change: str
    previous_identifier: Identifier | None = None


class SchemaField(_Record, frozen=True):
    name: str
    type: str | None = None
    description: str | None = None
    fields: "list[SchemaField] | None" = None


class SchemaFacet(_Record, frozen=True):
    fields: list[SchemaField]

    def flattened(self) -> Iterator[tuple[str, SchemaField, bool]]:
        """Each field with its dotted name and whether it is nested. Wrappers add nothing to a name."""
        waiting = [("", field) for field in reversed(self.fields)]
        while waiting:
            prefix, field = waiting.pop()
            wrapper = bool(prefix) and (field.name == "_element" or field.name[1:].isdigit())
            wrapper = wrapper and field.name.startswith("_")
            if not wrapper:
                yield prefix + field.name, field, bool(prefix)
            inner = prefix if wrapper else f"{prefix}{field.name}."
            waiting += [(inner, child) for child in reversed(field.fields or ())]


class Transformation(_Record, frozen=True):
    type: str | None = None
    subtype: str | None = None
    masking: bool | None = None


class InputField(_Record, frozen=True):
    namespace: str | None = None
    name: str | None = None
    field: str | None = None
    type: str | None = None
    transformations: list[Transformation] | None = None


class FieldLineage(_Record, frozen=True):
    input_fields: list[InputField] | None = None
    inputs: list[InputField] | None = None
    transformation_type: str | None = None


class ColumnLineage(_Record, frozen=True):
    """`columnLineage`, or the newer `lineage`, which calls both lists `inputs`."""

    fields: dict[str, FieldLineage] | None = None
    dataset: list[InputField] | None = None
    inputs: list[InputField] | None = None


class FacetOwner(_Record, frozen=True):
    name: str


class OwnershipFacet(_Record, frozen=True):
    owners: list[FacetOwner]


class FacetTag(_Record, frozen=True):
    key: str
    value: str | bool | int | float | None = None
    field: str | None = None


class Tags(_Record, frozen=True):
    tags: list[FacetTag]


class Documentation(_Record, frozen=True):
    description: str


class DatasetType(_Record, frozen=True):
    dataset_type: str


class JobType(_Record, frozen=True):
    integration: str | None = None
    job_type: str | None = None


class FacetExposure(_Record, frozen=True):
    name: str
    type: str | None = None
    url: str | None = None


class Exposures(_Record, frozen=True):
    exposures: list[FacetExposure]


class Assertion(_Record, frozen=True):
    assertion: str
    success: bool
    column: str | None = None
    severity: str | None = None


class Assertions(_Record, frozen=True):
    assertions: list[Assertion]


class _Header(Struct, frozen=True):
    _producer: str | None = None
    _deleted: bool | None = None


class Facet(Generic[Content]):
    def __init__(self, name: str, content: type[Content]) -> None:
        self.name = name
        self._decoder = msgspec.json.Decoder(content, strict=False)

    def of(self, facets: Mapping[str, Raw]) -> Content | None:
        if self.name not in facets or self.deleted(facets):
            return None
        try:
            return self._decoder.decode(facets[self.name])
        except (msgspec.DecodeError, RecursionError):
            return None

    def deleted(self, facets: Mapping[str, Raw]) -> bool:
        return bool(self._header(facets)._deleted)

    def producer(self, facets: Mapping[str, Raw]) -> str:
        return self._header(facets)._producer or ""

    def digest(self, facets: Mapping[str, Raw]) -> str:
        return xxh3_128_hexdigest(memoryview(facets[self.name])) if self.name in facets else ""

    def _header(self, facets: Mapping[str, Raw]) -> _Header:
        try:
            return msgspec.json.decode(facets.get(self.name, b"{}"), type=_Header)
        except (msgspec.DecodeError, RecursionError):
            return _Header()


SYMLINKS = Facet("symlinks", Symlinks)
LIFECYCLE = Facet("lifecycleStateChange", Lifecycle)
SCHEMA = Facet("schema", SchemaFacet)
COLUMN_LINEAGE = Facet("columnLineage", ColumnLineage)
LINEAGE = Facet("lineage", ColumnLineage)
OWNERSHIP = Facet("ownership", OwnershipFacet)
TAGS = Facet("tags", Tags)
DOCUMENTATION = Facet("documentation", Documentation)
DATASET_TYPE = Facet("datasetType", DatasetType)
JOB_TYPE = Facet("jobType", JobType)
EXPOSURES = Facet("dbt_exposures", Exposures)
ASSERTIONS = Facet("dataQualityAssertions", Assertions)


class FacetSets:
    """Sets of facets by id. An id that is None or unknown gives an empty set."""

    def __init__(self, texts: Mapping[str, bytes]) -> None:
        self._texts = texts
        self._split: dict[str, dict[str, Raw]] = {}

    def __getitem__(self, facets_id: str | None) -> dict[str, Raw]:
        if facets_id is None or facets_id not in self._texts:
            return {}
        if facets_id not in self._split:
            self._split[facets_id] = _FACET_SET.decode(self._texts[facets_id])
        return self._split[facets_id]
