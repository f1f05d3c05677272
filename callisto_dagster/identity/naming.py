"""What can be told from a namespace or a name alone: its platform, and which spellings mean the same."""

import re
from functools import lru_cache

from callisto_dagster.model.spelling import respell
from callisto_dagster.model.staging import folded_staging

# Starts the namespace of tables that only a repository names, where nothing says which warehouse has them.
IN_CODE = "code://"

_SCHEMES = {
    "s3a": "s3", "s3n": "s3", "gcs": "gs", "postgresql": "postgres", "abfs": "abfss", "wasb": "wasbs",
    "mssql": "sqlserver",
}  # fmt: skip
_PORTS = {
    "postgres": 5432, "mysql": 3306, "redshift": 5439, "sqlserver": 1433, "oracle": 1521, "kafka": 9092,
    "hive": 9083, "hdfs": 8020, "trino": 8080, "presto": 8080, "clickhouse": 8123, "teradata": 1025,
    "cassandra": 9042, "mongodb": 27017, "db2": 50000, "snowflake": 443, "https": 443, "http": 80,
}  # fmt: skip
_DIALECTS = {
    "snowflake": "snowflake", "postgres": "postgres", "redshift": "redshift", "bigquery": "bigquery",
    "duckdb": "duckdb", "mysql": "mysql", "sqlserver": "tsql", "oracle": "oracle", "trino": "trino",
    "presto": "presto", "awsathena": "athena", "hive": "hive", "glue": "spark", "spark": "spark",
    "databricks": "databricks", "unitycatalog": "databricks", "clickhouse": "clickhouse",
    "teradata": "teradata", "sqlite": "sqlite",
}  # fmt: skip
_BUCKETS = frozenset({"s3", "gs", "abfss", "wasbs", "oss"})
_FILE_SYSTEMS = frozenset({"file", "hdfs", "dbfs", "viewfs"})
_STREAMS = frozenset({"kafka", "pubsub", "kinesis", "pulsar"})

_URL = re.compile(r"(?:jdbc:)?([A-Za-z][\w+.-]*)://([^/]*)(.*)", re.DOTALL)
_REGION = re.compile(
    r"[a-z]+(-[a-z]+)*-?\d+(-gov|plus)?|[a-z]+-(europe|north|south|east|west|central|asia|us)"
)
_DAY = r"(19|20)\d\d-?(0[1-9]|1[0-2])-?(0[1-9]|[12]\d|3[01])"
# Airflow's id of a DAG run. Since Airflow 3, one that has no logical date ends in eight random characters.
AIRFLOW_RUN = (
    rf"(?:scheduled|manual|backfill|dataset_triggered|asset_triggered)__{_DAY}"
    r"(?:[T_ ]\d++(?:(?:[:_.+-]|%3A|%2B)\d++(?![A-Za-z]{2}))*+Z?)?(?:_(?=[a-z]{0,7}[A-Z\d])[A-Za-z\d]{8}\b)?"
)
_PARTITION = re.compile(
    rf"[^=]+=.*|{_DAY}([T_ -]?\d\d[\d:.+Z-]*)?|(19|20)\d\d-?(0[1-9]|1[0-2])|1\d{{9}}(\d{{3}})?"
    rf"|{AIRFLOW_RUN}|_delta_log|_temporary|_SUCCESS|part-\d.*|.*\*.*"
)
# `$20261102` is one of a BigQuery table's partitions, and `@1793577600000` the table at some time.
_DECORATOR = re.compile(r"(?:\$(?:-?\d+|__NULL__|__UNPARTITIONED__)|@-?\d+(?:--?\d*)?)(?=`?$)")
_LEGACY_PROJECT = re.compile(r"^([\w-]+):(?=\w+\.[^.]+$)")
_DATE_FOLDERS = re.compile(r"(?<=[^/])/(19|20)\d\d/(0?[1-9]|1[0-2])(/[0-3]?\d(/[0-2]?\d)?)?(/[^/]+\.\w+)?$")
_DATA_FILE = re.compile(r".+\.(avro|parquet|orc|csv|tsv|jsonl?|txt)(\.\w+)?")


@lru_cache(maxsize=4096)
def tidy_namespace(namespace: str) -> str:
    """Normalises a namespace: its scheme, letter case, user name and trailing slash.

    >>> tidy_namespace("S3A://Lake/"), tidy_namespace("snowflake://Org-Acct.snowflakecomputing.com/Table")
    ('s3://lake', 'snowflake://org-acct')
    """
    text = namespace.strip()
    if text.lower().rstrip(":/") == "file":
        return "file"
    if not (found := _URL.fullmatch(text)):
        return text
    scheme = _SCHEMES.get(found[1].lower(), found[1].lower())
    host, path = found[2], found[3].rstrip("/")
    if scheme == "snowflake":
        return "snowflake://" + re.sub(r"\.snowflakecomputing\.(com|cn)(:443)?$", "", host.lower())
    if scheme in ("duckdb", "sqlite"):  # What follows is a file's name.
        return f"{scheme}://{host}{path}"
    if scheme not in _BUCKETS:
        host = host.rpartition("@")[2]
    return f"{scheme}://{','.join(sorted(host.lower().split(',')))}{path}"


@lru_cache(maxsize=4096)
def namespace_key(namespace: str) -> str:
    """Equal for two spellings only if they are the same account, bucket or cluster.

    >>> namespace_key("postgresql://DB:5432"), namespace_key("snowflake://My_Acct.us-west-1.aws")
    ('postgres://db', 'snowflake://my-acct')
    """
    tidy = tidy_namespace(namespace)
    scheme, _, rest = tidy.partition("://")
    if scheme == "snowflake":
        return f"snowflake://{_account_key(rest)}"
    return re.sub(rf":{_PORTS[scheme]}(?=$|[,/])", "", tidy) if scheme in _PORTS else tidy


def _account_key(account: str) -> str:
    first, *rest = account.replace("_", "-").split(".")
    rest = [part for part in rest if part not in ("privatelink", "aws", "azure", "gcp")]
    if rest and not _REGION.fullmatch(rest[0]):  # `org.account`, as SQL writes it
        return "-".join([first, *rest])
    # A bare locator is in us-west-2, and OpenLineage's producers append us-west-1 to it. An organisation's
    # account name is unique without a region; a locator is not.
    if "-" in first or rest in (["us-west-1"], ["us-west-2"]):
        return first
    return ".".join([first, *rest])


@lru_cache(maxsize=4096)
def platform_of(namespace: str) -> str:
    """
    >>> [platform_of(text) for text in ("s3a://lake", "bigquery", "arn:aws:glue:eu-west-1:1")]
    ['s3', 'bigquery', 'glue']
    """
    tidy = tidy_namespace(namespace).lower()
    return tidy.split(":")[2] if tidy.startswith("arn:aws:") else tidy.partition(":")[0]


@lru_cache(maxsize=4096)
def dialect_of(namespace: str) -> str | None:
    """The SQL dialect of a namespace that holds tables."""
    return _DIALECTS.get(platform_of(namespace))


def holds_files(namespace: str) -> bool:
    return platform_of(namespace) in _BUCKETS or platform_of(namespace) in _FILE_SYSTEMS


def holds_topics(namespace: str) -> bool:
    return platform_of(namespace) in _STREAMS


def holds_files_or_topics(namespace: str) -> bool:
    return holds_files(namespace) or holds_topics(namespace)


def is_data_file(name: str) -> bool:
    return bool(_DATA_FILE.fullmatch(name))


def split_location(namespace: str, name: str) -> tuple[str, str]:
    """Moves a folder out of a bucket's namespace, and a bucket out of a name.

    >>> split_location("s3a://lake/raw", "orders"), split_location("s3://lake", "s3://lake/raw")
    (('s3://lake', '/raw/orders'), ('s3://lake', '/raw'))
    """
    if not holds_files(namespace):
        return tidy_namespace(namespace), name
    if holds_files(name) and _URL.fullmatch(name):
        namespace, name = name, ""
    found = _URL.fullmatch(re.sub(r"^file:/(?!/)", "file:///", namespace.strip()))
    if not found or not found[3].strip("/"):
        return tidy_namespace(namespace), name
    return tidy_namespace(f"{found[1]}://{found[2]}"), found[3] + (f"/{name}" if name else "")


def tidy_name(namespace: str, name: str) -> str:
    """The one spelling of a dataset's name on its platform. Names on an unknown platform stay as they are.

    >>> tidy_name("s3://lake", "/raw//orders/dt=2026-01-02/"), tidy_name("snowflake://a", 'DB."S"."Orders"')
    ('raw/orders', 'db.s."Orders"')
    """
    platform = platform_of(namespace)
    if platform in _BUCKETS:
        return _folder(name) or "/"
    if platform in _FILE_SYSTEMS:
        return "/" + _folder(name.removeprefix("file:"))
    if platform == "glue":
        return name.lower()
    dialect = _DIALECTS.get(platform)
    if not dialect or "/" in name:
        return name
    if dialect == "bigquery":
        name = _LEGACY_PROJECT.sub(r"\1.", _DECORATOR.sub("", name.strip()))
    return folded_staging(respell(name.strip(), dialect) or name)


def _folder(path: str) -> str:
    """The path without its partitions. The first folder always stays, or all of a bucket would be one."""
    parts = [part for part in path.split("/") if part]
    while True:
        if len(parts) > 2 and is_data_file(parts[-1]) and _PARTITION.fullmatch(parts[-2]):
            parts.pop()
        while len(parts) > 1 and _PARTITION.fullmatch(parts[-1]):
            parts.pop()
        joined = "/".join(parts)
        if not (dated := _DATE_FOLDERS.search(joined)):
            return joined
        parts = joined[: dated.start()].split("/")
