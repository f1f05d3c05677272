"""Merges the parts of each run's events: its facets, its job's, and its datasets.

A job sends much the same with every run, so each merge of parts is remembered by the hashes of their bytes.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

import msgspec
from msgspec import UNSET, Raw, Struct
from xxhash import xxh3_64_hexdigest, xxh3_128_digest

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.event_parts import ABSENT, DatasetPart, EventParts
from callisto_dagster.model.tables.events import (
    DatasetEventRow,
    EventRow,
    FacetSetRow,
    JobEventRow,
    RunDataset,
    SqlTextRow,
)
from callisto_dagster.openlineage import facets as facet
from callisto_dagster.openlineage.attempts import last_attempt
from callisto_dagster.openlineage.decoding import Facets, split
from callisto_dagster.openlineage.events import datasets_of, decode_event

Result = TypeVar("Result")

_MAX_REMEMBERED = 100_000
_MAPPED = re.compile(rb'"mapped":\s*true')
_SPARK = re.compile(rb'(?i)"integration":\s*"spark"')
_NAME = attrgetter("namespace", "name")
_NO_QUERY = facet.ExternalQuery()
_PARENT, _QUERY, _ERROR = facet.PARENT, facet.EXTERNAL_QUERY, facet.ERROR_MESSAGE
_READ, _WRITTEN = facet.INPUT_STATISTICS, facet.OUTPUT_STATISTICS
_encode = msgspec.json.Encoder(order="sorted").encode


class RunContent(Struct, gc=False):
    """The columns of a `RunRow` that come from its events' JSON, and the places of its start and its end."""

    start: int | None
    end: int | None
    producer: str | None
    parent_namespace: str | None
    parent_name: str | None
    parent_run_id: str | None
    query_id: str | None
    query_source: str | None
    error: str | None
    sql_id: str | None
    job_facets_id: str | None
    # Empty if there are none.
    run_facets_json: str
    inputs: list[RunDataset]
    outputs: list[RunDataset]


class _Job(NamedTuple):
    sql_id: str | None
    facets_id: str | None
    is_spark: bool


class RunBuilder:
    """Merges events, and collects the distinct facets and SQL that the results refer to."""

    def __init__(self) -> None:
        self._facet_sets: dict[str, FacetSetRow] = {}
        self._sql_texts: dict[str, SqlTextRow] = {}
        self._job = _Remembered(self._merge_job).of
        self._inputs = _Remembered(self._sorted_datasets).of
        self._dataset_facets = _Remembered(lambda texts: self._facets_id(_added_up(texts))).of
        self._parent = _Remembered(lambda texts: _PARENT.or_empty({_PARENT.name: texts[0]})).of

    def content(self, events: Sequence[EventParts], types: tuple[str | None, ...]) -> RunContent:
        """Merges the events of one run, which are in time order."""
        facets: Facets = {}
        job_facets, inputs, outputs = [], [], list[DatasetPart]()
        for event in events:
            # A facet replaces an earlier one of the same name whole.
            facets |= event.run_facets
            job_facets.append(event.job_facets)
            inputs.append(event.inputs)
            outputs += event.outputs
        producer, job = events[-1].producer, self._job(job_facets)
        first, start, end = last_attempt(types, job.is_spark or "spark" in (producer or ""))
        if first:
            events = _after_retry(events, first, facets)
            inputs = [event.inputs for event in events]
            outputs = [output for event in events for output in event.outputs]
        parent = self._parent([facets.pop(_PARENT.name, facets.pop("parentRun", ABSENT))])
        query = _QUERY.pop(facets) if _QUERY.name in facets else _NO_QUERY
        error = _ERROR.pop(facets) if _ERROR.name in facets else None
        return RunContent(
            start,
            end,
            producer,
            parent.job.namespace,
            parent.job.name,
            parent.run.run_id,
            query.external_query_id,
            query.source,
            error or None,
            job.sql_id,
            job.facets_id,
            _encode(facets).decode() if facets else "",
            self._inputs(inputs),
            self._datasets(outputs),
        )

    def job_event(self, row: EventRow) -> JobEventRow:
        event = decode_event(row.event_json)
        job = self._job([event.job_facets])
        return JobEventRow(
            row.event_id,
            row.event_time,
            row.job_namespace or "",
            row.job_name or "",
            sql_id=job.sql_id,
            job_facets_id=job.facets_id,
            inputs=self._datasets(datasets_of(event.inputs)),
            outputs=self._datasets(event.outputs),
        )

    def dataset_event(self, row: EventRow) -> DatasetEventRow:
        (dataset,) = datasets_of(split(row.event_json)["dataset"])
        facets_id = self._dataset_facets([dataset.facets])
        return DatasetEventRow(row.event_id, row.event_time, dataset.namespace, dataset.name, facets_id)

    def take_referred(self) -> tuple[list[FacetSetRow], list[SqlTextRow]]:
        """The facets and SQL that the results so far refer to. What one call gives, a later one may not."""
        taken = list(self._facet_sets.values()), list(self._sql_texts.values())
        self._facet_sets, self._sql_texts = {}, {}
        return taken

    def _merge_job(self, texts: Sequence[Raw]) -> _Job:
        facets = _added_up(texts)
        sql_id = self._sql_id(facet.SQL.pop(facets))
        return _Job(sql_id, self._facets_id(facets), bool(_SPARK.search(facets.get("jobType", b""))))

    def _sorted_datasets(self, sides: Sequence[Raw]) -> list[RunDataset]:
        return sorted(self._datasets([part for side in sides for part in datasets_of(side)]), key=_NAME)

    def _datasets(self, parts: Iterable[DatasetPart]) -> list[RunDataset]:
        """Each dataset once, given the inputs, or the outputs, of all events."""
        mentions: dict[tuple[str, str], tuple[list[Raw], Facets]] = {}
        for part in parts:
            if (name := (part.namespace, part.name)) not in mentions:
                mentions[name] = [], {}
            texts, io_facets = mentions[name]
            texts.append(part.facets)
            if part.input_facets:
                io_facets |= split(part.input_facets)
            if part.output_facets:
                io_facets |= split(part.output_facets)
        datasets = []
        for name, (texts, io_facets) in mentions.items():
            counts = (_READ if _READ.name in io_facets else _WRITTEN).pop(io_facets)
            ids = self._dataset_facets(texts), self._facets_id(io_facets) if io_facets else None
            datasets.append(RunDataset(*name, *ids, counts.row_count, counts.size))
        return datasets

    def _facets_id(self, facets: Facets) -> str | None:
        if not facets:
            return None
        facets_id = xxh3_64_hexdigest(data := _encode(facets))
        if facets_id not in self._facet_sets:
            self._facet_sets[facets_id] = FacetSetRow(facets_id, data.decode())
        return facets_id

    def _sql_id(self, sql: facet.SqlFacet) -> str | None:
        if not sql.query:
            return None
        text = sql.query, _dialect(sql.dialect)
        sql_id = xxh3_64_hexdigest(_encode(text))
        self._sql_texts[sql_id] = SqlTextRow(sql_id, *text)
        return sql_id


class _Remembered(Generic[Result]):
    """A function of JSON texts that remembers its results, and forgets all when it is full."""

    def __init__(self, merge: Callable[[Sequence[Raw]], Result]) -> None:
        self._merge = merge
        self._known: dict[bytes, Result] = {}

    def of(self, texts: Sequence[Raw]) -> Result:
        if (found := self._known.get(key := xxh3_128_digest(b"\n".join(texts)), UNSET)) is UNSET:
            if len(self._known) >= _MAX_REMEMBERED:
                self._known.clear()
            self._known[key] = found = self._merge(texts)
        return found


def _added_up(texts: Iterable[Raw]) -> Facets:
    facets: Facets = {}
    last = ABSENT
    for text in texts:
        if text != last:
            facets |= split(last := text)
    return facets


def _after_retry(events: Sequence[EventParts], first: int, facets: Facets) -> Sequence[EventParts]:
    """Takes out of `facets` what only earlier attempts said, and returns the events whose datasets count."""
    attempt = events[first:]
    for name in (_ERROR.name, _QUERY.name):
        if all(name not in event.run_facets for event in attempt):
            facets.pop(name, None)
    # Older Airflow providers give all instances of a mapped task one id, and each has its datasets.
    is_mapped = _MAPPED.search(facets.get("airflow", b""))
    has_datasets = any(event.outputs or datasets_of(event.inputs) for event in attempt)
    return attempt if has_datasets and not is_mapped else events


@lru_cache(maxsize=256)
def _dialect(reported: str) -> str | None:
    """A dialect that the binder lacks, such as db2, counts as none, so that the namespace decides."""
    if not reported:
        return None
    from callisto_dagster.sql import dialect_name

    try:
        return dialect_name(reported)
    except InputError:
        return None
