"""Finds the files and nodes of a dbt project that may name something, without rendering any."""
