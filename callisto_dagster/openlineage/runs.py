"""Merges the events of one run into one row, the same whatever order they arrived in."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple, cast

import msgspec
from xxhash import xxh3_64_hexdigest

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.tables.events import (
    DatasetEventRow,
    EventRow,
    FacetSetRow,
    JobEventRow,
    RunDataset,
    RunRow,
    RunState,
    SqlTextRow,
)
from callisto_dagster.openlineage import facets as facet
from callisto_dagster.openlineage.decoding import Facets
from callisto_dagster.openlineage.events import DatasetPart, decode_event
from callisto_dagster.sql import dialect_name

# The order of events with the same time: a run that both completed and failed has failed.
_RANK = {"START": 0, "RUNNING": 1, "OTHER": 2, None: 2, "COMPLETE": 3, "ABORT": 4, "FAIL": 5}
_FAILED = ("FAIL", "ABORT")
_TERMINAL = ("COMPLETE", *_FAILED)
_MAPPED = re.compile(rb'"mapped":\s*true')
_SPARK = re.compile(rb'(?i)"integration":\s*"spark"')
_NAME = attrgetter("namespace", "name")
_MILLISECOND = timedelta(milliseconds=1)
_encode = msgspec.json.Encoder(order="sorted").encode


class RunKey(NamedTuple):
    job_namespace: str
    job_name: str
    run_id: str


class RunBuilder:
    """Builds rows, and collects the distinct facets and SQL that those rows refer to."""

    def __init__(self) -> None:
        self.facet_sets: dict[bytes, FacetSetRow] = {}
        self.sql_texts: dict[bytes, SqlTextRow] = {}

    def run(self, key: RunKey, rows: Sequence[EventRow]) -> RunRow:
        rows = sorted(rows, key=lambda row: (row.event_time, _RANK[row.event_type], row.event_id))
        events = [decode_event(row.event_json) for row in rows]
        # A facet replaces an earlier one of the same name whole.
        run_facets: Facets = {}
        job_facets: Facets = {}
        for event in events:
            run_facets |= event.run.facets
            job_facets |= event.job.facets
        is_spark = "spark" in (events[-1].producer or "") or _SPARK.search(job_facets.get("jobType", b""))
        first, started_at, end = _last_attempt(rows, is_spark=bool(is_spark))
        if first:
            attempt = events[first:]
            for name in ("errorMessage", "externalQuery"):
                if all(name not in event.run.facets for event in attempt):
                    run_facets.pop(name, None)
            # Older Airflow providers give all instances of a mapped task one id, and each has its datasets.
            is_mapped = _MAPPED.search(run_facets.get("airflow", b""))
            if any(event.inputs or event.outputs for event in attempt) and not is_mapped:
                events = attempt
        if old_parent := run_facets.pop("parentRun", None):
            run_facets.setdefault("parent", old_parent)
        parent, query = facet.PARENT.pop(run_facets), facet.EXTERNAL_QUERY.pop(run_facets)
        error, sql_id = facet.ERROR_MESSAGE.pop(run_facets), self._pop_sql(job_facets)
        return RunRow(
            *key,
            batch=max([row.batch for row in rows]),
            state=cast(RunState, end.event_type) if end else "RUNNING",
            started_at=started_at,
            ended_at=end.event_time if end else None,
            duration_ms=_duration_ms(started_at, end.event_time if end else None),
            first_event_at=rows[0].event_time,
            last_event_at=rows[-1].event_time,
            producer=events[-1].producer,
            parent_namespace=parent.job.namespace,
            parent_name=parent.job.name,
            parent_run_id=parent.run.run_id,
            query_id=query.external_query_id,
            query_source=query.source,
            error=error or None,
            sql_id=sql_id,
            job_facets_id=self._facets_id(job_facets),
            run_facets_json=_encode(run_facets).decode() if run_facets else None,
            inputs=sorted(self._datasets([event.inputs for event in events]), key=_NAME),
            outputs=self._datasets([event.outputs for event in events]),
        )

    def job_event(self, row: EventRow) -> JobEventRow:
        event = decode_event(row.event_json)
        return JobEventRow(
            row.event_id,
            row.event_time,
            row.job_namespace or "",
            row.job_name or "",
            sql_id=self._pop_sql(event.job.facets),
            job_facets_id=self._facets_id(event.job.facets),
            inputs=self._datasets([event.inputs]),
            outputs=self._datasets([event.outputs]),
        )

    def dataset_event(self, row: EventRow) -> DatasetEventRow:
        dataset = cast(DatasetPart, decode_event(row.event_json).dataset)
        facets_id = self._facets_id(dataset.facets)
        return DatasetEventRow(row.event_id, row.event_time, dataset.namespace, dataset.name, facets_id)

    def _datasets(self, per_event: Iterable[list[DatasetPart]]) -> list[RunDataset]:
        merged: dict[tuple[str, str], tuple[Facets, Facets]] = {}
        for parts in per_event:
            for part in parts:
                facets, io_facets = merged.setdefault((part.namespace, part.name), ({}, {}))
                facets |= part.facets
                io_facets |= part.input_facets
                io_facets |= part.output_facets
        return [self._dataset(*name, *both) for name, both in merged.items()]

    def _dataset(self, namespace: str, name: str, facets: Facets, io_facets: Facets) -> RunDataset:
        is_input = facet.INPUT_STATISTICS.name in io_facets
        statistics = (facet.INPUT_STATISTICS if is_input else facet.OUTPUT_STATISTICS).pop(io_facets)
        ids = self._facets_id(facets), self._facets_id(io_facets)
        return RunDataset(namespace, name, *ids, row_count=statistics.row_count, size_bytes=statistics.size)

    def _facets_id(self, facets: Facets) -> str | None:
        if not facets:
            return None
        data = _encode(facets)
        if data not in self.facet_sets:
            self.facet_sets[data] = FacetSetRow(xxh3_64_hexdigest(data), data.decode())
        return self.facet_sets[data].facets_id

    def _pop_sql(self, facets: Facets) -> str | None:
        """Takes the `sql` facet out, and returns the id of its text."""
        data = bytes(facets.pop(facet.SQL.name, b"{}"))
        if data not in self.sql_texts:
            sql = facet.SQL.or_empty({facet.SQL.name: msgspec.Raw(data)})
            if not sql.query:
                return None
            text = sql.query, _dialect(sql.dialect)
            self.sql_texts[data] = SqlTextRow(xxh3_64_hexdigest(_encode(text)), *text)
        return self.sql_texts[data].sql_id


def _last_attempt(
    events: Sequence[EventRow], *, is_spark: bool
) -> tuple[int, datetime | None, EventRow | None]:
    """The index of the last attempt's first event, its start and its end. `events` are in time order.

    Airflow sends a cleared run again under its old id. Spark reports the end of an action and of each job in
    it, so within one attempt a COMPLETE may follow a FAIL, which stands, and a START may follow a COMPLETE.
    """
    first = 0
    started_at: datetime | None = None
    end: EventRow | None = None
    for place, event in enumerate(events):
        failed = end is not None and end.event_type in _FAILED
        if event.event_type == "START":
            # One START after one end is a wrong clock or a late event, not a new attempt.
            is_over = failed or (end is not None and not is_spark)
            if is_over and (started_at or any(later.event_type in _TERMINAL for later in events[place:])):
                first, started_at, end = place, None, None
            started_at = started_at or event.event_time
        elif event.event_type == "COMPLETE" and failed:
            if not is_spark:  # Someone marked it as a success, or the next attempt's START is lost.
                first, started_at, end = place, None, event
        elif event.event_type in _TERMINAL:
            end = event
    return first, started_at, end


def _dialect(reported: str) -> str | None:
    """A dialect that the binder lacks, such as db2, counts as none, so that the namespace decides."""
    try:
        return dialect_name(reported) if reported else None
    except InputError:
        return None


def _duration_ms(start: datetime | None, end: datetime | None) -> int | None:
    """None also when a producer's clocks put the end before the start."""
    return round((end - start) / _MILLISECOND) if start and end and end >= start else None
