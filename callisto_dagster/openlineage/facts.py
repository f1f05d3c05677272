"""What producers' facets say about a job and a run. A malformed facet reads as an absent one."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from callisto_dagster.model.fingerprint import digest

_REPOSITORY = re.compile(r"(?:://[^/]+/|@[^/:]+:)([^/]+/[^/]+?)(?:\.git)?(?:/|$)")
_BLOB = re.compile(r"/(?:blob|tree)/([^/]+)/(.+)")
_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_PULL_REF = re.compile(r"(?:refs/)?(?:pull/)?(\d+)/(?:merge|head)")
_MAX_COUNT = 2**62


class JobFacts(msgspec.Struct, frozen=True):
    integration: str | None = None
    job_type: str | None = None
    processing_type: str | None = None
    dbt_unique_id: str | None = None
    dbt_alias: str | None = None
    repository: str | None = None
    commit: str | None = None
    branch: str | None = None
    pull_request: int | None = None
    path: str | None = None
    # A hash of the `sourceCode` facet.
    code_id: str | None = None

    @property
    def is_streaming(self) -> bool:
        """Flink tells the type only on START, which may have been sent before anyone listened."""
        return self.processing_type == "STREAMING" or (
            self.integration == "flink" and not self.processing_type
        )


class RunFacets(msgspec.Struct):
    """The few run facets that matter here; decoding skips the rest unread."""

    trino: Any = msgspec.field(default=None, name="trino_query_statistics")
    bigquery: Any = msgspec.field(default=None, name="bigQueryJob")
    old_bigquery: Any = msgspec.field(default=None, name="bigQuery_job")
    dbt_run: Any = None
    airflow: msgspec.Raw = msgspec.Raw(b"null")
    # The ConnectRPC Spark plugin sends plain strings in place of facets.
    duration_ns: Any = msgspec.field(default=None, name="durationNs")
    records_written: Any = msgspec.field(default=None, name="recordsWritten")
    bytes_written: Any = msgspec.field(default=None, name="bytesWritten")
    records_read: Any = msgspec.field(default=None, name="recordsRead")
    bytes_read: Any = msgspec.field(default=None, name="bytesRead")


_decode_run = msgspec.json.Decoder(RunFacets).decode
_FILE_LOCATION = re.compile(rb'"fileloc":\s*"([^"\\]+)"')

_MAP_INDEX = re.compile(rb'"map_index":\s*"?\d')


def run_facets(text: str | None) -> RunFacets:
    try:
        return _decode_run(text or "{}")
    except msgspec.ValidationError:  # A number too large to read.
        return RunFacets()


def dag_file(facets: RunFacets) -> str | None:
    found = _FILE_LOCATION.search(facets.airflow)
    return found[1].decode() if found else None


def map_index(facets: RunFacets) -> int | None:
    """Airflow leaves it out, or sends -1, for a task that is not mapped."""
    if not _MAP_INDEX.search(facets.airflow):
        return None
    return count_at(decode(bytes(facets.airflow).decode()), "taskInstance", "map_index")


def decode(text: Any) -> Any:
    try:
        return msgspec.json.decode(text) if isinstance(text, str) else text
    except (msgspec.DecodeError, RecursionError):
        return None


def at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) and not value.get("_deleted") else None
    return value


def text_at(value: Any, *path: str) -> str | None:
    found = at(value, *path)
    return found if isinstance(found, str) and found else None


def count_at(value: Any, *path: str) -> int | None:
    """Several producers send numbers as strings, and -1 for unknown."""
    found = at(value, *path)
    if found is None:
        return None
    try:
        number = int(found) if str(found).isdigit() else int(float(found))
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number < _MAX_COUNT else None


@lru_cache(maxsize=65_536)
def job_facts(text: str | None) -> JobFacts:
    facets = decode(text)
    location = at(facets, "sourceCodeLocation")
    url, branch = text_at(location, "url") or "", text_at(location, "branch")
    repository = _REPOSITORY.search(text_at(location, "repoUrl") or url)
    blob, pull_ref = _BLOB.search(url), _PULL_REF.fullmatch(branch or "")
    linked_commit = blob[1] if blob and _COMMIT.fullmatch(blob[1]) else None
    code = text_at(facets, "sourceCode", "sourceCode") or text_at(facets, "sourceCode", "source")
    return JobFacts(
        integration=(text_at(facets, "jobType", "integration") or "").lower() or None,
        job_type=(text_at(facets, "jobType", "jobType") or "").upper() or None,
        processing_type=(text_at(facets, "jobType", "processingType") or "").upper() or None,
        dbt_unique_id=text_at(facets, "dbt_node", "unique_id"),
        dbt_alias=text_at(facets, "dbt_node", "alias"),
        repository=repository[1] if repository else None,
        commit=text_at(location, "version") or linked_commit,
        branch=branch,
        pull_request=count_at(location, "pullRequestNumber") or count_at(pull_ref and pull_ref[1]),
        path=text_at(facets, "dbt_node", "original_file_path")
        or text_at(location, "path")
        or (blob[2] if blob else None),
        code_id=_code_id(code) if code else None,
    )


def _code_id(code: str) -> str:
    lines = (line.rstrip() for line in code.splitlines())
    return digest(*(line for line in lines if line and not line.lstrip().startswith(("#", "//"))))


class DatasetFacts(msgspec.Struct, frozen=True):
    materialization: str | None = None
    # Whether it has a schema in which every column has a type.
    typed: bool = False
    added_records: int | None = None
    added_bytes: int | None = None
    scanned_bytes: int | None = None


@lru_cache(maxsize=65_536)
def dataset_facts(text: str | None) -> DatasetFacts:
    facets = decode(text)
    commit = at(facets, "icebergCommitReport", "commitMetrics")
    fields = at(facets, "schema", "fields")
    return DatasetFacts(
        typed=isinstance(fields, list) and bool(fields) and all(text_at(one, "type") for one in fields),
        materialization=text_at(facets, "dbt_model", "config", "materialized"),
        added_records=count_at(commit, "addedRecords"),
        added_bytes=count_at(commit, "addedFilesSizeInBytes"),
        scanned_bytes=count_at(facets, "icebergScanReport", "scanMetrics", "totalFileSizeInBytes"),
    )
