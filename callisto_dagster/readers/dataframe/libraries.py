"""The libraries whose operations are read. Add a new one here."""

import re

from callisto_dagster.readers.dataframe.python.libraries import Libraries

_SPARK = f"{__package__}.spark.library"
_DATABASES = f"{__package__}.in_memory.library"
# For each package, our module whose `LIBRARY` is its table.
_MODULES = {
    **dict.fromkeys(
        ("pandas", "pandas_gbq", "snowflake.connector.pandas_tools"), f"{__package__}.pandas.library"
    ),
    "numpy": f"{__package__}.pandas.numpy_functions",
    "polars": f"{__package__}.polars.library",
    **dict.fromkeys(
        ("sqlalchemy", "psycopg", "psycopg2", "sqlite3", "pymysql", "pyodbc", "duckdb", "pandasql"),
        _DATABASES,
    ),
    **dict.fromkeys(
        ("snowflake.connector", "redshift_connector", "google", "deltalake", "awswrangler"), _DATABASES
    ),
    "airflow": f"{__package__}.hosts.airflow",
    "click": f"{__package__}.hosts.click",
    "dagster": f"{__package__}.hosts.dagster",
    **dict.fromkeys(("pyspark", "snowflake", "delta", "dlt", "databricks", "awsglue"), _SPARK),
}
LIBRARIES = Libraries(_MODULES, always=[_DATABASES, _SPARK])

# A file is evaluated only if it, or a module that it imports, has both of these signs.
USES_FRAMES = re.compile(
    r"(?:from|import)\s[^\n]*?\b(?:pyspark|snowpark|pandas|polars|dlt|delta|awsglue)\b|\bspark\s*\."
    r"|Databricks notebook source|application/vnd\.databricks|\b(?:DatabricksSession|get_pandas_df)\b"
    r"|\.(?:get_df|fetch_pandas_all|fetch_?df|to_dataframe|to_sql)\(|\.(?:df|pl)\(\)"
)
_TELLING_WORDS = (
    "park", "pandas", "polars", "dlt", "delta", "awsglue", "atabricks", "df(", "to_dataframe", "to_sql",
    ".pl(",
)  # fmt: skip
READS_OR_WRITES = re.compile(
    r"\.\s*(?:table|sql|(?:read|write)(?!\()|readStream|writeStream|writeTo|forName|forPath|create_dynamic_frame"
    r"|(?:read|scan|write|sink)_\w+|to_(?:sql|csv|parquet|gbq|json|excel|feather|orc))\b"
    r"|%sql|@[\w.]*asset\b|\b(?:dlt|dp|pipelines)\.|\b(?:write_pandas|get_pandas_df|get_df)\b"
    r"|\b(?:read_(?:sql\w*|csv|parquet)|write_deltalake|load_table_from_dataframe|fetch_pandas_all|duckdb)\b"
)
# The libraries and operations that take the name of a table, or SQL. Code without any reaches only files.
_REACHES_TABLES = re.compile(
    r"park|atabricks|snowflake|awsglue|dagster|(?i:duckdb)|pandasql|sqlContext|%sql|\b(?:dlt|delta)\b"
    r"|\b(?:read_(?:sql|gbq|database)|to_(?:sql|gbq)|write_(?:pandas|database)|load_table_from_dataframe"
    r"|get_(?:pandas_)?df|fetch_?(?:df|all|pandas_all)|to_(?:df|dataframe|pandas)|toPandas|getattr"
    r"|(?:read|write)Stream|writeTo|withColumn|with_column\b|selectExpr|groupBy|orderBy|unionByName"
    r"|createOrReplaceTempView|dropDuplicates|create_?[Dd]ata[Ff]rame|use_schema)"
    r"|\.\s*(?:table|sql|df|pl|all(?=\(\)))\b"
)


def reaches_tables(text: str) -> bool:
    return _REACHES_TABLES.search(text) is not None


def runs_on_spark(texts: list[str]) -> bool:
    """Whether these jobs use Spark and no warehouse, which suggests that the SQL beside them is Spark's."""
    on_spark = any("pyspark" in text or "spark.sql" in text or "Databricks" in text for text in texts)
    return on_spark and not any(re.search(r"(?i)snowflake|bigquery|jdbc", text) for text in texts)


def names_a_library(text: str) -> bool:
    """Looking for plain words first is much quicker, and most of an application has none."""
    return any(word in text for word in _TELLING_WORDS) and USES_FRAMES.search(text) is not None
