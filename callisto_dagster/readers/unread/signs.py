"""Signs of data work in the text of a file: a library, SQL, or the name of a known table."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_PYTHON_IMPORT = r"""(?m)^[ \t"']*+(?:from|import)[ \t]++(?:[\w.]++(?: as \w++)?,[ \t]*+)*?({})\b"""
# Code that uses one of these builds or moves tables, or tells other code to.
_PIPELINE_LIBRARY = re.compile(
    _PYTHON_IMPORT.format(
        r"pyspark|pandas|polars|dask|modin|ibis|duckdb|pyarrow|snowflake|databricks|dlt|delta|deltalake|daft"
        r"|pyiceberg|awsglue|awswrangler|apache_beam|pyflink|bigframes|pandas_gbq|geopandas|petl|ray\.data"
        r"|airflow|dagster\w*|prefect|luigi|kedro|metaflow|mage_ai|cosmos|sqlmesh|dbt|singer\w*|airbyte\w*"
        r"|google\.cloud(?:\.| import (?:\w+, )*)bigquery|trino|pyhive|pyathena|redshift_connector"
        r"|clickhouse\w*"
    )
)
# Notebooks and jobs on a cluster are given a session, and import nothing.
_SESSION = re.compile(
    r"\b(spark)\s*+\.(?:sql|table|read|readStream|createDataFrame)\b|\.(saveAsTable|save_as_table|insertInto"
    r"|withColumn|with_column|to_sql|to_gbq|write_database)\s*\("
    r"|(Databricks) notebook source|^[\s\"]*%%?(sql|bigquery)\b",
    re.MULTILINE,
)
_OTHER_LIBRARY = re.compile(
    r"\b(org\.apache\.(?:spark|flink|beam|iceberg|kafka\.streams)|com\.snowflake|io\.delta|com\.spotify\.scio"
    r"|com\.google\.cloud\.bigquery|cloud\.google\.com/go/bigquery|gosnowflake|snowflake-sdk|Microsoft\.Spark)\b"
    r"|@(google-cloud/bigquery|dataform/core)\b|^(cube)\s*\(|\blibrary\(\W?(d[bt]?plyr|tidyverse|DBI|sparklyr"
    r"|SparkR|data\.table|bigrquery|arrow)\b",
    re.MULTILINE,
)
_DATA_TOOL = re.compile(
    r"\bresource\s+\"((?:snowflake|google_bigquery|google_dataform|aws_glue|aws_athena|aws_dms|fivetran|airbyte"
    r"|dbtcloud|databricks_(?:sql|table|job|pipeline|grant|schema|catalog)|redshift|postgresql)\w*)"
    r"|\b(AWS::(?:Glue|Athena|DMS))::"
    r"|(?:^|[\s;&|\"'])(spark-submit|spark-sql|snowsql|beeline|sqoop|bteq|snow sql"
    r"|bq (?:query|load|mk|rm|cp|update)|dbt (?:run|build|seed|snapshot))\b"
    r"|^[ \t\"-]*+(model_defaults|defaultDataset|defaultSchema|extractors|connector\.class|databaseChangeLog"
    r"|notebook_task|spark_python_task|sql_table|dataset_id|destination_table|destination_project_dataset_table"
    r"|table\.include\.list|syncCatalog|flyway\.\w+|root-folder)\"?\s*[:=]|<(databaseChangeLog)\b",
    re.MULTILINE,
)
_NAME = r"[\w.$#@{}%\"`\[\]<>:-]++"
_SQL = re.compile(
    rf"""\b(?:SELECT\s[^;]{{1,4000}}?\bFROM\s+\S
    | select\s++(?:distinct\s++)?(?:\*|[\w.]++(?:\(|\s*+,|\s++as\s))[^;]{{0,4000}}?\bfrom\s++{_NAME}
    | select\s++[\w.]++\s++from\s++(?:\S*\w\.\w|\S*_|\w++\s*+(?:where\b|[;"'`]|$))
    | (?i:insert\s++(?:overwrite\s++)?(?:into|table)\s++{_NAME}\s*+(?:\(|select\b|with\b|values\b|partition\b)
    | create\s++(?:or\s++\w++\s++)?(?:\w++\s++){{0,2}}?(?:table|view)\s++(?:if\s++not\s++exists\s++)?{_NAME}
      \s*+(?:\(|(?:as|like|clone|using)\s)
    | merge\s++into\s++{_NAME}[^;]{{0,100}}?\busing\b | update\s++{_NAME}\s++set\s++{_NAME}\s*+=
    | delete\s++from\s++{_NAME}\s*+(?:;|where\b) | copy\s++into\s++{_NAME}[^;]{{0,400}}?\bfrom\b
    | alter\s++(?:table|view)\s++(?:if\s++exists\s++)?{_NAME}\s++(?:add|drop|rename|alter|modify|swap|set)\b
    | (?:drop|truncate)\s++(?:table|view)\s++(?:if\s++exists\b|\S*\w[._]\w))
    | (?:DROP|TRUNCATE)\s++(?:TABLE|VIEW)\s | DELETE\s++FROM\s | REVOKE\s[^;]{{1,200}}?\sFROM\s)""",
    re.VERBOSE | re.MULTILINE,
)
_FIRST_KEYWORD = re.compile(r"select|insert|create|merge|update|delete|copy|alter|drop|truncate|revoke")
_DOTTED = r"[A-Za-z_][\w-]*+(?:\.[A-Za-z_]\w*+){0,2}"
_UNDER_A_KEY = re.compile(
    rf"""(?i)(?:table|model|relation|dataset|stream|view)s?(?:_?(?:name|id))?['"]?\s*+[:=(]\s*+['"]?({_DOTTED})"""
    r"""(?=['"]|\s*+$|\s*+[,}])""",
    re.MULTILINE,
)
_QUOTED = re.compile(rf"""['"`]({_DOTTED})['"`]""")
_BARE = re.compile(rf"(?<![\w./-])({_DOTTED})(?![\w./(-])")


class Sign(NamedTuple):
    words: str  # they complete "it ...", as in "uses `pyspark`"
    start: int = 0


def python_library(text: str) -> Sign | None:
    return _named(_PIPELINE_LIBRARY.search(text) or _SESSION.search(text))


def other_library(text: str) -> Sign | None:
    return _named(_OTHER_LIBRARY.search(text) or _SESSION.search(text))


def data_tool(text: str) -> Sign | None:
    return _named(_DATA_TOOL.search(text))


def sql_in(text: str) -> Iterator[Sign]:
    # Trying the whole pattern at every place would take many seconds for a large file of data.
    lowered, end = text.replace("İ", "I").lower(), 0  # That letter alone gets longer in lower case.
    for keyword in _FIRST_KEYWORD.finditer(lowered):
        if keyword.start() >= end and (found := _SQL.match(text, keyword.start())):
            end = found.end()
            yield Sign("holds SQL that is not read", found.start())


def tables_in(text: str, is_known: Callable[[str], bool], *, quoted: bool) -> Iterator[Sign]:
    """The known tables in the text. A plain word such as `users` counts only under a key like `table`."""
    telling = (
        found for found in (_QUOTED if quoted else _BARE).finditer(text) if _is_telling(found[1], quoted)
    )
    for found in (*_UNDER_A_KEY.finditer(text), *telling):
        if is_known(found[1].lower()):
            yield Sign(f"names the table `{found[1]}`", found.start(1))


def _is_telling(name: str, in_code: bool) -> bool:
    return "." in name or ("_" in name and not in_code)


def _named(found: re.Match[str] | None) -> Sign | None:
    return Sign(f"uses `{next(filter(None, found.groups())).split()[-1]}`", found.start()) if found else None
