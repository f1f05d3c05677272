"""Snowflake's objects besides tables and routines: streams, tasks, stages, semantic views and grants."""
