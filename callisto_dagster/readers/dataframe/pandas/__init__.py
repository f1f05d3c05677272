"""The operations of pandas, and those of numpy that take its columns."""
