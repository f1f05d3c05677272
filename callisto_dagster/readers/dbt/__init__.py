"""dbt projects, read from their files alone."""
