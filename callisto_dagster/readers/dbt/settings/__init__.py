"""Sorts dbt's settings into modelled, harmless and unread."""
