"""Reading Snowflake's metadata, from the live account or from exported files."""
