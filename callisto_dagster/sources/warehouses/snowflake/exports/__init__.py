"""Reads views that were exported as CSV or Parquet files."""
