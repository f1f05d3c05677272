"""Generates the demo's data: an invented company's repository, events, Snowflake exports and Avro files."""
