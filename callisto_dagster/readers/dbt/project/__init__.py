"""Loads a dbt project: its packages, resources, target and graph."""
