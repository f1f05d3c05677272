"""Sums up what a job's, a run's or a dataset's facets say, for the runtime tables."""

import re
from functools import lru_cache

import msgspec

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.openlineage import facets as facet
from callisto_dagster.openlineage.decoding import Count, Facets, decode, split

_REPOSITORY = re.compile(r"(?:://[^/]+/|@[^/:]+:)([^/]+/[^/]+?)(?:\.git)?(?:/|$)")
_BLOB = re.compile(r"/(?:blob|tree)/([^/]+)/(.+)")
_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_PULL_REF = re.compile(r"(?:refs/)?(?:pull/)?(\d{1,18})/(?:merge|head)")
# Airflow's facet is large, so it is searched rather than decoded.
_FILE_LOCATION = re.compile(rb'"fileloc":\s*"([^"\\]+)"')
_MAP_INDEX = re.compile(rb'"map_index":\s*"?\d')
# Patterns for polars, over a run's facets. The first matches each fact that is read from them, and the second
# what says whose fact it is, and whether it counts. The third matches if they hold a figure, or anything else
# that differs with every run.
RUN_FACTS = r'"(?:fileloc|full_refresh)":[^,}]*'
RUN_FACT_HOLDERS = r'"(?:airflow|dbt_run)":|"_deleted":[^,}]*'
RUN_FIGURES = (
    r'"(?:trino_query_statistics|bigQueryJob|bigQuery_job|durationNs|bytesRead|recordsWritten)":'
    r'|"map_index":\s*"?[0-9]'
)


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
        """Flink reports the type only on START, which may have been sent before anyone listened."""
        return self.processing_type == "STREAMING" or (
            self.integration == "flink" and not self.processing_type
        )


def dag_file(facets: Facets) -> str | None:
    found = _FILE_LOCATION.search(facets.get("airflow", b""))
    return found[1].decode() if found else None


def map_index(facets: Facets) -> int | None:
    """Airflow leaves it out, or sends -1, for a task that is not mapped."""
    is_mapped = _MAP_INDEX.search(facets.get("airflow", b""))
    return decode(facets["airflow"], Count, "taskInstance", "map_index") if is_mapped else None


def spark_metrics(facets: Facets) -> facet.SparkMetrics | None:
    is_sent = facets.keys() & {"durationNs", "bytesRead", "recordsWritten"}
    return decode(msgspec.json.encode(facets), facet.SparkMetrics) if is_sent else None


def partitions_in(text: str) -> frozenset[str] | None:
    """The partitions, or else the locations, that an output's facets list."""
    facets = split(text)
    listed = facet.PARTITIONS.of(facets)
    listed = facet.LOCATIONS.of(facets) if listed is None else listed
    return None if listed is None else frozenset(map(str, listed))


@lru_cache(maxsize=65_536)
def job_facts(text: str | None) -> JobFacts:
    facets = split(text)
    job_type, node = facet.JOB_TYPE.or_empty(facets), facet.DBT_NODE.or_empty(facets)
    location = facet.SOURCE_CODE_LOCATION.or_empty(facets)
    repository = _REPOSITORY.search(location.repo_url or location.url)
    blob, pull_ref = _BLOB.search(location.url), _PULL_REF.fullmatch(location.branch or "")
    linked_commit = blob[1] if blob and _COMMIT.fullmatch(blob[1]) else None
    code = facet.SOURCE_CODE.of(facets) or facet.OLD_SOURCE_CODE.of(facets)
    return JobFacts(
        integration=job_type.integration.lower() or None,
        job_type=job_type.job_type.upper() or None,
        processing_type=job_type.processing_type.upper() or None,
        dbt_unique_id=node.unique_id,
        dbt_alias=node.alias,
        repository=repository[1] if repository else None,
        commit=location.version or linked_commit,
        branch=location.branch,
        pull_request=location.pull_request_number or (int(pull_ref[1]) if pull_ref else None),
        path=node.original_file_path or location.path or (blob[2] if blob else None),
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
    facets = split(text)
    schema, commit = facet.SCHEMA.of(facets), facet.ICEBERG_COMMIT.or_empty(facets)
    return DatasetFacts(
        typed=bool(schema and schema.fields and all(one.type for one in schema.fields)),
        materialization=facet.MATERIALIZATION.of(facets) or None,
        added_records=commit.added_records,
        added_bytes=commit.added_files_size_in_bytes,
        scanned_bytes=facet.ICEBERG_SCAN.or_empty(facets).total_file_size_in_bytes,
    )
