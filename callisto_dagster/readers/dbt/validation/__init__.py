"""Finds what dbt itself would refuse in a project."""
