"""The operations of polars."""
