"""The tools that run DataFrame code, and hand it its inputs: Airflow, Dagster, dbt, Snowflake procedures."""
