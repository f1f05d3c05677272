"""From the views that list objects to the rows of our tables."""

import polars as pl

from callisto_dagster.sources.warehouses.snowflake.definition_views import DATA_PRIVILEGES
from callisto_dagster.sources.warehouses.snowflake.definitions import listed_names
from callisto_dagster.sources.warehouses.snowflake.names import (
    each_distinct,
    full_name,
    location,
    part,
    scrubbed,
    stored_column,
)
from callisto_dagster.sources.warehouses.snowflake.views import TABLE

NAME = full_name(*TABLE).alias("name")
STAGE_NAME = ("@" + full_name("stage_catalog", "stage_schema", "stage_name")).alias("name")
PIPE_NAME = full_name("pipe_catalog", "pipe_schema", "pipe_name").alias("name")
TAGGED_NAME = pl.concat_str(
    map(part, ("object_database", "object_schema", "object_name")), separator=".", ignore_nulls=True
).alias("name")

PROTECTED_NAME = full_name("ref_database_name", "ref_schema_name", "ref_entity_name").alias("name")

_GRANTED_ON = pl.col("granted_on").str.to_lowercase().str.replace_all("_", " ").fill_null("table")
# For a database or a schema, the view repeats the object's own name in the columns of its containers.
GRANTED_NAME = (
    pl.when(_GRANTED_ON.is_in(["role", "database role"]))
    .then("name")
    .when(_GRANTED_ON == "database")
    .then(part("name"))
    .when(_GRANTED_ON == "schema")
    .then(full_name("table_catalog", "name"))
    .otherwise(full_name("table_catalog", "table_schema", "name"))
    .alias("name")
)

_EXISTS = pl.col("deleted").is_null()
_TABLE_TYPE = pl.col("table_type").str.to_uppercase().fill_null("")
_TEMPORARY = _TABLE_TYPE.str.contains("TEMPORARY")
_TABLE_ID = pl.col("table_id").cast(pl.Int64, strict=False)
_MOMENT = pl.duration(seconds=5)
# LAST_ALTERED also moves on DDL. The statement that creates a table may well fill it.
_ONLY_DDL = (
    (pl.col("last_altered") <= pl.col("last_ddl") + _MOMENT)
    & (pl.col("last_ddl") > pl.col("created") + _MOMENT).fill_null(True)
).fill_null(False)
_KINDS = {
    "VIEW": "view", "MATERIALIZED VIEW": "materialized_view", "EXTERNAL TABLE": "external_table",
    "EVENT TABLE": "event_table", "DYNAMIC TABLE": "dynamic_table",
}  # fmt: skip
_FLAGS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)


def _flag(column: str) -> pl.Expr:
    return pl.col(column).str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)


def tables(view: pl.DataFrame) -> pl.DataFrame:
    """One row for each name: the live table, else the last dropped. CREATE OR REPLACE leaves old rows."""
    rows = view.filter(~_TEMPORARY).select(
        NAME,
        kind=pl.when(_flag("is_dynamic"))
        .then(pl.lit("dynamic_table"))
        .otherwise(_TABLE_TYPE.replace_strict(_KINDS, default="table")),
        table_id=_TABLE_ID,
        owner="table_owner",
        comment=scrubbed("comment"),
        row_count="row_count",
        size_bytes="bytes",
        created_at="created",
        altered_at="last_altered",
        written_at=pl.when(~_ONLY_DDL).then("last_altered"),
        write_seen=False,
        ddl_at="last_ddl",
        ddl_by="last_ddl_by",
        dropped_at="deleted",
    )
    oldest_first = rows.drop_nulls("name").sort(
        pl.col("dropped_at").is_null(), "dropped_at", "created_at", "table_id"
    )
    return oldest_first.unique("name", keep="last")


def _of_live_tables(view: pl.DataFrame, listed: pl.DataFrame | None) -> pl.DataFrame:
    """The rows of tables that exist. The views lag separately, so TABLES may know of a drop first."""
    rows = view.filter(_EXISTS).with_columns(NAME, _TABLE_ID).drop_nulls("name")
    if listed is not None:
        known = listed.select(NAME, _TABLE_ID, lasting=_EXISTS & ~_TEMPORARY)
        has_ids = rows["table_id"].is_not_null().all() and known["table_id"].is_not_null().all()
        key = "table_id" if has_ids else "name"
        gone = known.group_by(key).agg(pl.col("lasting").any()).filter(~pl.col("lasting"))
        rows = rows.join(gone, on=key, how="anti", maintain_order="left")
    return rows.filter(pl.col("table_id").eq_missing(pl.col("table_id").max().over("name")))


def columns(view: pl.DataFrame, listed: pl.DataFrame | None) -> pl.DataFrame:
    kind = pl.col("data_type").str.to_uppercase()
    sized = pl.coalesce(
        pl.when(kind == "NUMBER").then(pl.format("NUMBER({},{})", "numeric_precision", "numeric_scale")),
        pl.when(kind == "TEXT").then(pl.format("VARCHAR({})", "character_maximum_length")),
        kind,
    )
    rows = _of_live_tables(view, listed).unique(["name", "column_name"], keep="last", maintain_order=True)
    return rows.sort("name", "ordinal_position", nulls_last=True, maintain_order=True).select(
        "name",
        column=each_distinct(pl.col("column_name"), stored_column),
        position=pl.int_range(1, pl.len() + 1).over("name"),
        type=sized,
        nullable=_flag("is_nullable"),
        comment=scrubbed("comment"),
    )


def views(view: pl.DataFrame, listed: pl.DataFrame | None) -> pl.DataFrame:
    return _of_live_tables(view, listed).select("name", definition=scrubbed("view_definition"), dynamic=False)


def dynamic_tables(view: pl.DataFrame) -> pl.DataFrame:
    return view.select(NAME, definition=scrubbed("text"), dynamic=True)


def external_tables(view: pl.DataFrame) -> pl.DataFrame:
    return view.select(
        NAME,
        location=each_distinct(pl.col("location"), location),
        file_format=pl.col("file_format_type").str.to_lowercase(),
    )


def dependencies(view: pl.DataFrame) -> pl.DataFrame:
    def end(prefix: str, alias: str) -> list[pl.Expr]:
        domain = pl.col(f"{prefix}_object_domain").str.to_lowercase()
        name = full_name(f"{prefix}_database", f"{prefix}_schema", f"{prefix}_object_name")
        return [
            pl.when(domain == "stage").then("@" + name).otherwise(name).alias(alias),
            domain.alias(f"{alias}_domain"),
        ]

    rows = view.select(*end("referenced", "upstream"), *end("referencing", "downstream"))
    return rows.drop_nulls(["upstream", "downstream"])


def stages(view: pl.DataFrame) -> pl.DataFrame:
    return view.filter(_EXISTS).select(STAGE_NAME, url=scrubbed("stage_url"))


def pipes(view: pl.DataFrame) -> pl.DataFrame:
    return view.filter(_EXISTS).select(PIPE_NAME, definition=scrubbed("definition"))


def tags(view: pl.DataFrame) -> pl.DataFrame:
    return view.filter(pl.col("object_deleted").is_null()).select(
        TAGGED_NAME,
        column=each_distinct(pl.col("column_name"), stored_column),
        tag=each_distinct(pl.col("tag_name"), stored_column),
        value=scrubbed("tag_value"),
        domain=pl.col("domain").str.to_lowercase(),
    )


def policy_references(view: pl.DataFrame) -> pl.DataFrame:
    """The masking and row access policies in force. One that a tag sets has a row for each column."""
    # An export may lack POLICY_KIND, and only a masking policy is set on a column.
    by_place = pl.when(pl.col("ref_column_name").is_null()).then(pl.lit("row access policy"))
    stated = pl.col("policy_kind").str.to_lowercase().str.replace_all("_", " ")
    arguments = [list(map(stored_column, listed_names(text))) for text in view["ref_arg_column_names"]]
    rows = view.with_columns(arguments=pl.Series(arguments, dtype=pl.List(pl.String))).select(
        PROTECTED_NAME,
        "arguments",
        column=each_distinct(pl.col("ref_column_name"), stored_column),
        policy=pl.concat_str(
            map(part, ("policy_db", "policy_schema", "policy_name")), separator=".", ignore_nulls=True
        ),
        kind=pl.coalesce(stated, by_place, pl.lit("masking policy")),
        domain=pl.col("ref_entity_domain").str.to_lowercase().str.replace_all("_", " "),
        tag=each_distinct(pl.col("tag_name"), stored_column),
    )
    return rows.drop_nulls("name").filter(pl.col("kind").is_in(["masking policy", "row access policy"]))


def grants(view: pl.DataFrame) -> pl.DataFrame:
    privilege = pl.col("privilege").str.to_uppercase()
    rows = view.filter(pl.col("deleted_on").is_null(), privilege.is_in(DATA_PRIVILEGES)).select(
        GRANTED_NAME, domain=_GRANTED_ON, privilege=privilege.str.to_lowercase(), grantee="grantee_name"
    )
    return rows.drop_nulls()
