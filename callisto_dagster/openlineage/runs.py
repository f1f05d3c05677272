"""Merges the events of one run, with the same result whatever order they arrived in.

A job sends much the same with every run, so each merge of parts is remembered by the hashes of their bytes.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain, islice
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

import msgspec
import polars as pl
from msgspec import Raw, Struct
from xxhash import xxh3_64_hexdigest, xxh3_128_digest

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.tables.events import (
    RUNS,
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
from callisto_dagster.openlineage.events import Event, datasets_of, decode_event, facets_of

Merged = TypeVar("Merged")

# The order of events with the same time: a run that both completed and failed has failed.
_RANK = {"START": 0, "RUNNING": 1, "COMPLETE": 3, "ABORT": 4, "FAIL": 5}
_RANK_OF_OTHERS = 2
# Events become Python objects this many at a time, which stay in the processor's cache.
_CHUNK_EVENTS = 200
_MAX_REMEMBERED = 100_000
_MAPPED = re.compile(rb'"mapped":\s*true')
_SPARK = re.compile(rb'(?i)"integration":\s*"spark"')
_NAME = attrgetter("namespace", "name")
_NO_PARENT, _NO_QUERY = facet.ParentFacet(), facet.ExternalQuery()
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
    run_facets_json: str | None
    inputs: list[RunDataset]
    outputs: list[RunDataset]


class _Job(NamedTuple):
    sql_id: str | None
    facets_id: str | None
    is_spark: bool


def by_run(events: pl.DataFrame) -> pl.DataFrame:
    """Raw events, with each run's together and in time order. They share a number in `run`."""
    rank = pl.col("event_type").replace_strict(_RANK, default=_RANK_OF_OTHERS)
    numbered = events.with_row_index("run").with_columns(pl.col("run").first().over(RUNS.key))
    return numbered.sort("run", "event_time", rank.fill_null(_RANK_OF_OTHERS), "event_id")


def run_rows(events: pl.DataFrame, contents: pl.DataFrame) -> pl.DataFrame:
    """The rows of `runs`, given events from `by_run` and each run's `RunContent`."""
    time = pl.col("event_time")
    runs = events.group_by("run", maintain_order=True).agg(
        pl.first(*RUNS.key),
        pl.max("batch"),
        first_event_at=time.first(),
        last_event_at=time.last(),
        size=pl.len(),
    )
    offsets = runs["size"].cum_sum() - runs["size"]
    starts, ends = offsets + contents["start"], offsets + contents["end"]
    started_at, ended_at = events["event_time"].gather(starts), events["event_time"].gather(ends)
    microseconds = (ended_at - started_at).dt.total_microseconds()
    # A half is rounded to the even number, as Python does.
    milliseconds = (microseconds + 499 + microseconds // 1000 % 2) // 1000
    return runs.hstack(contents).with_columns(
        state=events["event_type"].gather(ends).fill_null("RUNNING"),
        started_at=started_at,
        ended_at=ended_at,
        # A producer's clocks may put the end before the start.
        duration_ms=pl.when(microseconds >= 0).then(milliseconds),
    )


class RunBuilder:
    """Merges events, and collects the distinct facets and SQL that the results refer to."""

    def __init__(self) -> None:
        # The caller stores and clears these.
        self.facet_sets: dict[str, FacetSetRow] = {}
        self.sql_texts: dict[str, SqlTextRow] = {}
        self._job = _Remembered(self._merge_job).of
        self._inputs = _Remembered(lambda sides: sorted(self._datasets(sides), key=_NAME)).of
        self._outputs = _Remembered(self._datasets).of
        self._dataset_facets = _Remembered(lambda texts: self._facets_id(_added_up(texts))).of
        self._parent = _Remembered(lambda texts: facet.PARENT.or_empty({facet.PARENT.name: texts[0]})).of

    def contents(self, events: pl.DataFrame) -> list[RunContent]:
        """One for each run. The events come from `by_run`."""
        chunks = events["event_json"].cast(pl.Binary).to_frame().iter_slices(_CHUNK_EVENTS)
        texts = chain.from_iterable(chunk.to_series().to_list() for chunk in chunks)
        decoded, types = map(decode_event, texts), iter(events["event_type"].to_list())
        return [
            self._content(list(islice(decoded, size)), tuple(islice(types, size)))
            for size in events["run"].rle().struct.field("len").to_list()
        ]

    def job_event(self, row: EventRow) -> JobEventRow:
        event = decode_event(row.event_json)
        job = self._job([event.job])
        return JobEventRow(
            row.event_id,
            row.event_time,
            row.job_namespace or "",
            row.job_name or "",
            sql_id=job.sql_id,
            job_facets_id=job.facets_id,
            inputs=self._datasets([event.inputs]),
            outputs=self._datasets([event.outputs]),
        )

    def dataset_event(self, row: EventRow) -> DatasetEventRow:
        (dataset,) = datasets_of(decode_event(row.event_json).dataset)
        facets_id = self._dataset_facets([dataset.facets])
        return DatasetEventRow(row.event_id, row.event_time, dataset.namespace, dataset.name, facets_id)

    def _content(self, events: list[Event], types: tuple[str | None, ...]) -> RunContent:
        # A facet replaces an earlier one of the same name whole.
        facets: Facets = {}
        for event in events:
            facets |= event.run.facets
        producer, job = events[-1].producer, self._job([event.job for event in events])
        first, start, end = last_attempt(types, job.is_spark or "spark" in (producer or ""))
        if first:
            events = _after_retry(events, first, facets)
        old_parent = facets.pop("parentRun", None)
        parent_text = facets.pop(facet.PARENT.name, old_parent)
        parent = self._parent([parent_text]) if parent_text else _NO_PARENT
        query = facet.EXTERNAL_QUERY.pop(facets) if facet.EXTERNAL_QUERY.name in facets else _NO_QUERY
        error = facet.ERROR_MESSAGE.pop(facets) if facet.ERROR_MESSAGE.name in facets else None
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
            _encode(facets).decode() if facets else None,
            self._inputs([event.inputs for event in events]),
            self._outputs([event.outputs for event in events]),
        )

    def _merge_job(self, jobs: Sequence[Raw]) -> _Job:
        facets = {name: text for job in jobs for name, text in facets_of(job).items()}
        sql_id = self._sql_id(facet.SQL.pop(facets))
        return _Job(sql_id, self._facets_id(facets), bool(_SPARK.search(facets.get("jobType", b""))))

    def _datasets(self, sides: Sequence[Raw]) -> list[RunDataset]:
        """Each dataset once, given the inputs, or the outputs, of each event."""
        merged: dict[tuple[str, str], tuple[list[Raw], list[Raw]]] = {}
        for side in sides:
            for part in datasets_of(side):
                facets, io_facets = merged.setdefault((part.namespace, part.name), ([], []))
                facets.append(part.facets)
                io_facets += part.input_facets, part.output_facets
        return [self._dataset(*name, *both) for name, both in merged.items()]

    def _dataset(self, namespace: str, name: str, facets: list[Raw], io_texts: list[Raw]) -> RunDataset:
        io_facets = _added_up(io_texts)
        is_input = facet.INPUT_STATISTICS.name in io_facets
        statistics = (facet.INPUT_STATISTICS if is_input else facet.OUTPUT_STATISTICS).pop(io_facets)
        ids = self._dataset_facets(facets), self._facets_id(io_facets)
        return RunDataset(namespace, name, *ids, statistics.row_count, statistics.size)

    def _facets_id(self, facets: Facets) -> str | None:
        if not facets:
            return None
        facets_id = xxh3_64_hexdigest(data := _encode(facets))
        if facets_id not in self.facet_sets:
            self.facet_sets[facets_id] = FacetSetRow(facets_id, data.decode())
        return facets_id

    def _sql_id(self, sql: facet.SqlFacet) -> str | None:
        if not sql.query:
            return None
        text = sql.query, _dialect(sql.dialect)
        sql_id = xxh3_64_hexdigest(_encode(text))
        self.sql_texts[sql_id] = SqlTextRow(sql_id, *text)
        return sql_id


class _Remembered(Generic[Merged]):
    """A function of JSON texts that remembers its results, and forgets all when it is full."""

    def __init__(self, merge: Callable[[Sequence[Raw]], Merged]) -> None:
        self._merge = merge
        self._known: dict[bytes, Merged] = {}

    def of(self, texts: Sequence[Raw]) -> Merged:
        key = xxh3_128_digest(b"\n".join(texts))
        if key not in self._known:
            if len(self._known) >= _MAX_REMEMBERED:
                self._known.clear()
            self._known[key] = self._merge(texts)
        return self._known[key]


def _added_up(texts: Sequence[Raw]) -> Facets:
    facets: Facets = {}
    for text in texts:
        if len(text) > 2:
            facets |= split(text)
    return facets


def _after_retry(events: list[Event], first: int, facets: Facets) -> list[Event]:
    """Takes out of `facets` what only earlier attempts said, and returns the events whose datasets count."""
    attempt = events[first:]
    for name in (facet.ERROR_MESSAGE.name, facet.EXTERNAL_QUERY.name):
        if all(name not in event.run.facets for event in attempt):
            facets.pop(name, None)
    # Older Airflow providers give all instances of a mapped task one id, and each has its datasets.
    is_mapped = _MAPPED.search(facets.get("airflow", b""))
    has_datasets = any(datasets_of(event.inputs) or datasets_of(event.outputs) for event in attempt)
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
