"""Procedural SQL: Snowflake Scripting, PL/pgSQL, and the scripts of BigQuery, Databricks and MySQL.

Nothing is run. Every branch is bound once, and the conditions under which a statement runs go into the row
fingerprint of the table that it writes. A variable holds a value like any other, with its sources.
"""
