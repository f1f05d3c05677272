"""Matches names to datasets, and files to jobs."""
