"""The operations of PySpark, and of Snowpark, which copies its API."""
