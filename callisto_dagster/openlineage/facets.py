"""The facets that Callisto reads, with the fields that it uses."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw

from callisto_dagster.openlineage.decoding import Count, Facet, LenientRecord, Record, Text, decode


class Identifier(Record, frozen=True):
    namespace: str
    name: str
    type: str | None = None


class Lifecycle(Record, frozen=True):
    lifecycle_state_change: str
    previous_identifier: Identifier | None = None


class FacetField(Record, frozen=True):
    name: str
    type: str | None = None
    description: str | None = None
    fields: "list[FacetField] | None" = None


class SchemaFacet(Record, frozen=True):
    fields: list[FacetField]

    def flattened(self) -> Iterator[tuple[str, FacetField, bool]]:
        """Each field, its dotted name and whether it is nested. `_element` and `_0` add nothing to names."""
        waiting = [("", field) for field in reversed(self.fields)]
        while waiting:
            prefix, field = waiting.pop()
            wrapper = bool(prefix) and (field.name == "_element" or field.name[1:].isdigit())
            wrapper = wrapper and field.name.startswith("_")
            if not wrapper:
                yield prefix + field.name, field, bool(prefix)
            inner = prefix if wrapper else f"{prefix}{field.name}."
            waiting += [(inner, child) for child in reversed(field.fields or ())]


class Transformation(Record, frozen=True):
    type: str | None = None
    subtype: str | None = None
    masking: bool | None = None


class InputField(Record, frozen=True):
    namespace: str | None = None
    name: str | None = None
    field: str | None = None
    type: str | None = None
    transformations: list[Transformation] | None = None


class FieldLineage(Record, frozen=True):
    input_fields: list[InputField] | None = None
    inputs: list[InputField] | None = None
    transformation_type: str | None = None


class ColumnLineage(Record, frozen=True):
    """`columnLineage`, or the newer `lineage`, which calls both lists `inputs`."""

    fields: dict[str, FieldLineage] | None = None
    dataset: list[InputField] | None = None
    inputs: list[InputField] | None = None


class FacetOwner(Record, frozen=True):
    name: str


class FacetTag(Record, frozen=True):
    key: str
    value: str | bool | int | float | None = None
    field: str | None = None


class FacetExposure(Record, frozen=True):
    name: str
    type: str | None = None
    url: str | None = None


class Assertion(Record, frozen=True):
    assertion: str
    success: bool
    column: str | None = None
    severity: str | None = None


class JobType(LenientRecord, frozen=True):
    integration: str = ""
    job_type: str = ""
    processing_type: str = ""


class SourceCodeLocation(LenientRecord, frozen=True):
    url: str = ""
    repo_url: str = ""
    path: Text | None = None
    version: Text | None = None
    branch: Text | None = None
    pull_request_number: Count | None = None


class DbtNodeFacet(LenientRecord, frozen=True, rename=None):
    unique_id: Text | None = None
    alias: Text | None = None
    original_file_path: Text | None = None


class SqlFacet(LenientRecord, frozen=True):
    query: str = ""
    dialect: str = ""


class _Reference(LenientRecord, frozen=True):
    """To a job by its name, or to a run by its id."""

    namespace: Text | None = None
    name: Text | None = None
    run_id: Text | None = None


class ParentFacet(LenientRecord, frozen=True):
    job: _Reference = _Reference()
    run: _Reference = _Reference()


class ExternalQuery(LenientRecord, frozen=True):
    external_query_id: Text | None = None
    source: Text | None = None


class DatasetStatistics(LenientRecord, frozen=True):
    row_count: Count | None = None
    size: Count | None = None


class IcebergMetrics(LenientRecord, frozen=True):
    added_records: Count | None = None
    added_files_size_in_bytes: Count | None = None
    total_file_size_in_bytes: Count | None = None


class TrinoStatistics(LenientRecord, frozen=True):
    written_rows: Count | None = None
    written_bytes: Count | None = None
    output_rows: Count | None = None
    output_bytes: Count | None = None
    physical_input_rows: Count | None = None
    physical_input_bytes: Count | None = None


class SparkMetrics(LenientRecord, frozen=True):
    """The ConnectRPC Spark plugin sends each of these among a run's facets, as a plain string."""

    duration_ns: Count | None = None
    records_written: Count | None = None
    bytes_written: Count | None = None
    records_read: Count | None = None
    bytes_read: Count | None = None


class BigQueryJob(LenientRecord, frozen=True):
    cached: bool = False
    billed_bytes: Count | None = None
    # An object, or a string that holds one.
    properties: Raw = Raw(b"{}")

    @property
    def scanned_bytes(self) -> int | None:
        properties = decode(self.properties, str) or self.properties
        processed = decode(properties, Count, "statistics", "query", "totalBytesProcessed")
        return self.billed_bytes if processed is None else processed


SYMLINKS = Facet("symlinks", list[Identifier], "identifiers")
LIFECYCLE = Facet("lifecycleStateChange", Lifecycle)
SCHEMA = Facet("schema", SchemaFacet)
COLUMN_LINEAGE = Facet("columnLineage", ColumnLineage)
LINEAGE = Facet("lineage", ColumnLineage)
OWNERS = Facet("ownership", list[FacetOwner], "owners")
TAGS = Facet("tags", list[FacetTag], "tags")
DESCRIPTION = Facet("documentation", str, "description")
DATASET_TYPE = Facet("datasetType", str, "datasetType")
EXPOSURES = Facet("dbt_exposures", list[FacetExposure], "exposures")
MATERIALIZATION = Facet("dbt_model", str, "config", "materialized")
ASSERTIONS = Facet("dataQualityAssertions", list[Assertion], "assertions")
INPUT_STATISTICS = Facet("inputStatistics", DatasetStatistics)
OUTPUT_STATISTICS = Facet("outputStatistics", DatasetStatistics)
PARTITIONS = Facet("subset", list[Any], "outputCondition", "partitions")
LOCATIONS = Facet("subset", list[Any], "outputCondition", "locations")
ICEBERG_COMMIT = Facet("icebergCommitReport", IcebergMetrics, "commitMetrics")
ICEBERG_SCAN = Facet("icebergScanReport", IcebergMetrics, "scanMetrics")

JOB_TYPE = Facet("jobType", JobType)
SQL = Facet("sql", SqlFacet)
SOURCE_CODE = Facet("sourceCode", str, "sourceCode")
OLD_SOURCE_CODE = Facet("sourceCode", str, "source")
SOURCE_CODE_LOCATION = Facet("sourceCodeLocation", SourceCodeLocation)
DBT_NODE = Facet("dbt_node", DbtNodeFacet)

PARENT = Facet("parent", ParentFacet)
EXTERNAL_QUERY = Facet("externalQuery", ExternalQuery)
ERROR_MESSAGE = Facet("errorMessage", str, "message")
FULL_REFRESH = Facet("dbt_run", bool, "full_refresh")
TRINO_STATISTICS = Facet("trino_query_statistics", TrinoStatistics)
BIGQUERY_JOB = Facet("bigQueryJob", BigQueryJob)
OLD_BIGQUERY_JOB = Facet("bigQuery_job", BigQueryJob)
