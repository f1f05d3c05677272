"""The Delta table of the ConnectRPC lineage service, read as OpenLineage events."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from callisto_dagster.model.errors import SourceError
from callisto_dagster.sources.events.split import JsonItem, decode_json

_NEEDED = {"event_time", "job_name", "run_id", "raw_json"}


def data_files(url: str, options: Mapping[str, str] | None) -> list[str]:
    """The table's current files. They never change, so each needs reading only once."""
    try:
        table = DeltaTable(url, storage_options=dict(options) if options else None)
    except (DeltaError, OSError) as error:
        raise SourceError(
            f"cannot open this Delta table: {error}", place=url, next_step="Check the path."
        ) from error
    if missing := _NEEDED - {field.name for field in table.schema().fields}:
        problem = f"this Delta table does not hold lineage events: it has no {', '.join(sorted(missing))}"
        raise SourceError(problem, place=url, next_step="Name a folder of events instead.")
    return sorted(table.file_uris())


def read_events(file: str, options: Mapping[str, str] | None) -> Iterator[JsonItem]:
    try:
        rows = pl.read_parquet(file, storage_options=dict(options) if options else None, glob=False)
    except pl.exceptions.PolarsError as error:
        raise OSError(str(error)) from error
    for number, row in enumerate(rows.iter_rows(named=True), 1):
        try:
            yield JsonItem(number, _json(row["raw_json"]) or _event(row))
        except (ValueError, RecursionError) as error:
            yield JsonItem(
                number, str(row), f"a column of this row is not valid JSON ({error}). Check its writer"
            )


def _event(row: dict[str, Any]) -> dict[str, Any]:
    """An event from the row's columns, for the usual case that the service kept no `raw_json`."""
    facets = _json(row.get("facets_json"))
    job = {"namespace": row.get("job_namespace"), "name": row["job_name"]}
    dataset = {"namespace": row.get("dataset_namespace"), "name": row.get("dataset_name"), "facets": facets}
    event = {
        "eventType": row.get("event_type"),
        "eventTime": row["event_time"] and row["event_time"].isoformat(),
        "producer": row.get("producer"),
        "schemaURL": row.get("schema_url"),
        "run": row["run_id"] and {"runId": row["run_id"], "facets": facets},
        "job": job["name"] and job,
        "dataset": dataset["name"] and dataset,
        "inputs": _json(row.get("inputs_json")),
        "outputs": _json(row.get("outputs_json")),
    }
    return {key: value for key, value in event.items() if value}


def _json(text: str | None) -> Any:
    return decode_json(text) if text else None
